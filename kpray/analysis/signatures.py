"""Recognizing the files that `analyze` writes by their content, so that a user's file is never lost."""

from pathlib import Path

from kpray.reporting.signatures import has_signature

NOTES_FILE = "notes.txt"

# Every note, of this release or an older one, must contain one of these phrases.
_NOTE = rb"(?:is|are) left out: |has several pools|No sampler clusters|is gradual|has no `\w+` figure|No installed font"
_SIGNATURES = {
    ".txt": rb"\A(?:(?=.*(?:" + _NOTE + rb")).*\n)+\Z",
    ".csv": rb"\A(?:sampler,k,seeds,|cluster,other,jaccard|clusters,silhouette,used|cluster,documents,word,count)",
    ".pdf": rb"(?s)\A%PDF(?!.*/CreationDate).*/Creator \(Matplotlib",
    ".png": rb"(?s)\A\x89PNG.{21}\x03.*?pHYs\x00\x00\x17\x12",  # A palette image at 150 dpi.
}


def is_analysis_file(path: Path) -> bool:
    """Return whether `path` has the content that `analyze` writes in a file with its suffix."""
    return has_signature(path, _SIGNATURES[path.suffix])
