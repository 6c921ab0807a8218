import os
import stat

import pytest

from kpray.files import get_cache_directory, open_atomic, write_atomically


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o775])
def test_a_replaced_file_and_its_temporary_file_have_the_original_mode(tmp_path, mode):
    (path := tmp_path / "sheet.csv").write_text("old")
    path.chmod(mode)
    with open_atomic(path) as file:
        assert {stat.S_IMODE(entry.stat().st_mode) for entry in tmp_path.iterdir()} == {mode}
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


@pytest.mark.parametrize("target_exists", [True, False])
def test_a_symlink_is_kept_and_its_target_is_written(tmp_path, target_exists):
    (tmp_path / "shared").mkdir()
    target, link = tmp_path / "shared" / "sheet.csv", tmp_path / "link.csv"
    if target_exists:
        target.write_text("old")
    link.symlink_to("shared/sheet.csv")
    write_atomically(link, "new")
    assert link.is_symlink() and target.read_text() == "new"


def test_a_fifo_is_written_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, "row")
        assert reader.read() == b"row" and path.is_fifo()


def test_a_tilde_in_kpray_cache_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KPRAY_CACHE", "~/cache")
    assert get_cache_directory() == tmp_path / "cache"
