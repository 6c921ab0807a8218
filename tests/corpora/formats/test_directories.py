"""Which files of a directory or an archive are documents."""

import shutil

import pytest

from kpray.corpora.reading import read_documents
from kpray.corpora.spec import ReadOptions

HIDDEN_PATHS = [".ipynb_checkpoints/a-checkpoint", "sub/.git/deep/b", "__MACOSX/sub/c", "sub/.d"]
ANNOTATION = "T1\tDrink 6 9\ttea\n"


def list_ids(path, **options):
    return [document.id for document in read_documents(path, labelled=False, **options)]


def test_hidden_directories_contribute_no_texts(write_file, tmp_path):
    for name in ["a", "sub/b", *HIDDEN_PATHS]:
        write_file(f".parent/.texts/{name}.txt", "green tea")
    write_file(".parent/.texts/.backup/a.ann", ANNOTATION)
    assert list_ids(tmp_path / ".parent/.texts") == ["a.txt", "sub/b.txt"]


@pytest.mark.parametrize("is_archive", [False, True])
def test_hidden_directories_contribute_no_brat_documents(write_file, tmp_path, is_archive):
    for name in ["a", *HIDDEN_PATHS]:
        write_file(f"brat/{name}.txt", "green tea")
        write_file(f"brat/{name}.ann", ANNOTATION)
    directory = tmp_path / "brat"
    assert list_ids(shutil.make_archive(directory, "zip", directory) if is_archive else directory) == ["a"]
    assert [path.name for path in ReadOptions().list_source_files(directory)] == ["a.ann", "a.txt"]


def test_hidden_directories_contribute_no_archive_members(write_file, tmp_path):
    for name in ["a", *HIDDEN_PATHS]:
        write_file(f"rows/{name}.jsonl", [{"id": name, "text": "green tea"}])
    assert list_ids(shutil.make_archive(tmp_path / "rows", "zip", tmp_path / "rows")) == ["a"]


def test_a_key_file_lists_the_phrases_of_its_text(write_file, tmp_path):
    write_file("texts/a.v1.md", "Green tea from Paris, Texas")
    write_file("texts/a.v1.key", "green tea\r\n\r\nParis, Texas\r\n")
    [document] = read_documents(tmp_path / "texts")
    assert (document.phrases, len(document.spans)) == (("green tea", "Paris, Texas"), 2)
    assert {path.name for path in ReadOptions().list_source_files(tmp_path / "texts")} == {"a.v1.md", "a.v1.key"}
