"""Fixtures for the tests of `kpray.corpora`."""

import json
import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KPRAY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def real_data():
    """The directory of downloaded corpora. The test is skipped unless `KPRAY_DATA` names one."""
    if not os.environ.get("KPRAY_DATA"):
        pytest.skip("KPRAY_DATA is not set")
    return Path(os.environ["KPRAY_DATA"])


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text, bytes, or a list of rows as JSON Lines under `tmp_path`, and returns the path."""

    def write_file(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
