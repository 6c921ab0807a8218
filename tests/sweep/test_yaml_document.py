"""The encodings, line endings and syntax errors of sweep files."""

import gzip
import re
import unicodedata

import pytest

from kpray.errors import InputError
from kpray.sweep.spec import SweepSpec

SWEEP_TEXT = "corpora:\n  thé茶: {train: a.jsonl}\ngrid:\n  - target: thé茶\n    k: [5, 10]\n"
NFD = unicodedata.normalize("NFD", "thé")


@pytest.fixture
def read_sweep(tmp_path):
    def write_and_read(content, name="a.yaml"):
        (tmp_path / "a.jsonl").touch()
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return SweepSpec.read(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("\ufeff" + SWEEP_TEXT.replace("\n", "\r\n"), "a.yaml"),
        ("# March\n---\n" + SWEEP_TEXT.replace("\n", "\n  \n"), "A.YML"),
        (SWEEP_TEXT.replace("thé", NFD), "a.yaml"),
        (SWEEP_TEXT.replace("thé", NFD, 1), "a.yaml"),
        (gzip.compress(SWEEP_TEXT.encode(), mtime=0), "a.yaml.gz"),
    ],
)
def test_encoding_variants_give_the_same_content(read_sweep, content, name):
    assert read_sweep(content, name).file.content == {
        "corpora": {"thé茶": {"train": "a.jsonl"}},
        "grid": [{"target": "thé茶", "k": [5, 10]}],
    }


def test_a_path_keeps_the_accents_that_its_file_has(read_sweep, tmp_path):
    (tmp_path / f"{NFD}.jsonl").touch()
    assert read_sweep(SWEEP_TEXT.replace("a.jsonl", f"{NFD}.jsonl")).corpora["thé茶"].train.name == f"{NFD}.jsonl"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("March\n" + SWEEP_TEXT, 2, "a title without #"),
        ("Title: March\n" + SWEEP_TEXT, 1, "unknown key 'Title'"),
        (SWEEP_TEXT.replace("grid", "Grid"), 3, "did you mean 'grid'?"),
        (SWEEP_TEXT.replace("train", "TRAIN"), 2, "did you mean 'train'?"),
        (SWEEP_TEXT.replace("k:", "K:"), 5, "did you mean 'k'?"),
        (SWEEP_TEXT.replace("5, 10", "5; 10"), 5, "5; 10"),
        (SWEEP_TEXT.replace("    k", "\tk"), 5, "indent with spaces"),
        (SWEEP_TEXT.replace("k: ", "k:\t"), 5, "spaces, not tabs"),
        (SWEEP_TEXT.replace("target: ", "target:\xa0"), 5, "no-break space"),
        (SWEEP_TEXT.replace("grid", f"  {NFD}茶: {{train: b}}\ngrid"), 3, "'thé茶' is given twice"),
        (SWEEP_TEXT + "\x1a", 6, "control character U+001A"),
        (SWEEP_TEXT.encode("cp1252", "ignore"), 2, "not UTF-8"),
        (SWEEP_TEXT.encode("utf-16"), 1, "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_unreadable_file_is_reported_with_its_line_and_cause(read_sweep, content, line, cause):
    with pytest.raises(InputError, match=rf"a\.yaml, line {line}: .*{re.escape(cause)}"):
        read_sweep(content).expand_grid()
