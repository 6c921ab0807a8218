"""Finding, verifying and downloading catalog corpora, from a server on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from kpray.corpora.catalog import CATALOG
from kpray.corpora.downloads import CatalogEntry, WebOrigin
from kpray.corpora.loading import SubsampleConfig, load_corpus, summarize_corpus
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError

CONTENT = b'{"title": "Tea", "question": "Is it hot?", "tags": "tea;heat"}\n'


class FileHandler(BaseHTTPRequestHandler):
    """Serves the same file at every path, with the headers that the Hub sends."""

    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.send_header("ETag", '"1"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def isolate_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("KPRAY_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.requests, server.status, server.content = [], 200, CONTENT
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def entry(server):
    spec = CorpusSpec(train="part/a.jsonl", test_share=0, dev_share=0)
    return CatalogEntry("tea", "", spec, WebOrigin(server.url), {"part/a.jsonl": hashlib.sha256(CONTENT).hexdigest()})


def test_a_corpus_is_downloaded_once_and_only_when_allowed(entry, server):
    assert summarize_corpus(entry, SubsampleConfig(), download=False) is None
    assert server.requests == []
    assert summarize_corpus(entry, SubsampleConfig(), download=True) == load_corpus(entry, SubsampleConfig()).summary
    assert server.requests == ["/part/a.jsonl"]


def test_data_directory_takes_precedence_and_its_checksums_are_verified(entry, server, write_file):
    write_file("data/tea/part/a.jsonl", CONTENT)
    assert len(load_corpus(entry, SubsampleConfig()).pool) == 1
    write_file("data/tea/part/a.jsonl", CONTENT * 2)
    with pytest.raises(InputError, match="not the published file"):
        load_corpus(entry, SubsampleConfig())
    assert server.requests == []


@pytest.mark.parametrize(("status", "content"), [(404, b""), (200, CONTENT[:20])])
def test_failed_download_leaves_no_file_and_names_the_destination(entry, server, status, content):
    server.status, server.content = status, content
    with pytest.raises(InputError, match=r"Put part/a\.jsonl in \$KPRAY_DATA/tea/"):
        load_corpus(entry, SubsampleConfig())
    assert not entry.is_available_locally()


def test_corrupt_cached_file_is_downloaded_again_only_when_allowed(entry, server, write_file):
    write_file("cache/corpora/tea/part/a.jsonl", CONTENT[:20])
    assert summarize_corpus(entry, SubsampleConfig(), download=False) is None
    assert server.requests == []
    assert len(load_corpus(entry, SubsampleConfig()).pool) == 1


def test_a_hub_corpus_is_downloaded_from_its_dataset_repository(server, tmp_path):
    hub_variables = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    code = "from kpray.corpora.catalog import CATALOG; CATALOG['stackex'].fetch_spec()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | hub_variables, check=True)
    assert "/datasets/memray/stackexchange/resolve/main/valid.json" in server.requests
    assert CATALOG["stackex"].is_available_locally()
    assert load_corpus(CATALOG["stackex"], SubsampleConfig()).test[0].phrases == ("tea", "heat")


def test_manual_corpus_gives_instructions_and_loads_once_present(write_file):
    with pytest.raises(InputError, match=r"(?s)11234/1-3062.*\$KPRAY_DATA/oagkx/"):
        load_corpus(CATALOG["oagkx"], SubsampleConfig())
    with zipfile.ZipFile(write_file("data/oagkx/oagkx.zip", ""), "w") as archive:
        archive.writestr("oagkx/README.txt", "About")
        for part in "12":
            archive.writestr(f"oagkx/{part}.txt", json.dumps({"title": "Tea", "abstract": part, "keywords": "a, b"}))
    assert [document.phrases for document in load_corpus(CATALOG["oagkx"], SubsampleConfig()).pool] == [("a", "b")] * 2


def test_every_file_from_the_web_has_a_checksum():
    for entry in CATALOG.values():
        if isinstance(entry.origin, WebOrigin):
            assert {file.as_posix() for file in entry.spec.files} <= set(entry.checksums)


def test_the_demo_needs_no_download_and_has_no_duplicates():
    demo, abstracts = (
        summarize_corpus(CATALOG[name], SubsampleConfig(), download=False) for name in ("demo", "demo-abstracts")
    )
    assert all(demo.counts.values()) and not demo.dropped
    assert abstracts.counts == {"pool": 40, "dev": 0, "test": 0}


def test_loading_imports_no_heavy_library():
    code = "import sys, kpray.corpora.loading, kpray.metrics.files; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pyarrow", "pooch", "huggingface_hub", "snowballstemmer", "numpy"} & set(modules)
