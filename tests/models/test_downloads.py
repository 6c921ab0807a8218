"""An interrupted model download, from a mock of the hub on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT = "0" * 40
SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
FILES = {"config.json": b"{}", "vocab.txt": b"a"} | {name: name.encode() * 100 for name in SHARDS}
FIND_MODEL_SCRIPT = (
    "from kpray.models import *; import sys; print(find_model('a/b', Path(), sys.argv[1] == 'download'))"
)


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        listing = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": name} for name in FILES]}
        name = self.path.rpartition("/")[2]
        content = json.dumps(listing).encode() if self.path.startswith("/api") else FILES.get(name, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", "" if content else "EntryNotFound")
        self.end_headers()
        return name, content

    def do_GET(self):
        name, content = self.do_HEAD()
        if name == SHARDS[1] and self.server.process_to_kill:
            self.wfile.write(content[:1000])
            self.wfile.flush()
            self.server.process_to_kill.kill()
        else:
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_interrupted_download_is_not_treated_as_complete(hub, tmp_path):
    variables = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
    variables |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "no_proxy": "127.0.0.1"}

    def start_find_model(mode):
        return subprocess.Popen(
            [sys.executable, "-c", FIND_MODEL_SCRIPT, mode], env=os.environ | variables, stdout=subprocess.PIPE
        )

    hub.process_to_kill = start_find_model("download")
    assert hub.process_to_kill.wait(60) == -9
    hub.process_to_kill = None
    assert start_find_model("no-download").communicate()[0] == b"None\n"
    assert COMMIT.encode() in start_find_model("download").communicate()[0]
    assert {file.name: file.read_bytes() for file in tmp_path.glob(f"*/snapshots/{COMMIT}/*")} == FILES
