"""Which files are downloaded from a hub on loopback, and how its refusals are reported."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from kpray.engine import pretrained
from kpray.engine.hardware import Hardware
from kpray.errors import InputError
from kpray.models import find_model
from tests.engine.test_pickled_weights import replace_safetensors
from tests.engine.tokenizer_families import write_model, write_wordpiece

COMMIT = "1" * 40
ZIP = b"PK\x03\x04"
BASE_FILES = {"config.json": b"{}", "vocab.txt": b"a"}
DENSE_MODULES = json.dumps([{"path": ""}, {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]).encode()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, is_api = self.server.files, self.path.startswith("/api")
        listing = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        content = json.dumps(listing).encode() if is_api else files.get(self.path.split("/", 5)[-1], b"")
        status_code, error_code = (200, "") if content else (404, "")  # as a mirror answers
        if error := self.server.errors.get("api" if is_api else "file"):
            (status_code, error_code), content = error, b""
        self.send_response(status_code)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("X-Error-Code", error_code)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import hf_api

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.errors = BASE_FILES | {"model.safetensors": b"w"}, {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("needed", "unneeded"),
    [
        (
            ["model.safetensors"],
            ["pytorch_model.bin", "checkpoint-5/model.safetensors", "checkpoint-5/config.json", "eval/results.json"],
        ),
        (["model.safetensors"], ["model.fp16.safetensors", "consolidated.safetensors", "onnx/config.json"]),
        (["pytorch_model.bin"], ["checkpoint-5/model.safetensors", "adapter_model.safetensors", "training_args.bin"]),
        (["modules.json", "pytorch_model.bin", "2_Dense/model.safetensors"], ["2_Dense/pytorch_model.bin"]),
        (["modules.json", "model.safetensors", "2_Dense/config.json", "2_Dense/pytorch_model.bin"], []),
    ],
)
def test_only_loaded_files_are_downloaded(needed, unneeded, hub, tmp_path):
    expected = BASE_FILES | {name: DENSE_MODULES if name == "modules.json" else ZIP for name in needed}
    hub.files = expected | dict.fromkeys(unneeded, ZIP)
    assert read_files(find_model("a/b", tmp_path, download=True).folder()) == expected


def test_missing_module_weights_are_downloaded_for_an_embedder(hub, tmp_path):
    hub.files |= {"modules.json": DENSE_MODULES, "2_Dense/config.json": b"{}", "2_Dense/pytorch_model.bin": ZIP}
    model = find_model("a/b", tmp_path, download=True)
    (model.folder() / "2_Dense" / "pytorch_model.bin").unlink()
    assert read_files(model.get_embedder_directory()) == hub.files


def test_downloaded_model_without_modules_embeds_without_the_hub(hub, tmp_path):
    model = find_model("a/b", tmp_path, download=True)
    hub.errors = {"api": (403, ""), "file": (403, "")}
    assert model.get_embedder_directory() == model.folder()


def test_legacy_weights_load_from_the_hub(hub, tmp_path):
    replace_safetensors(directory := write_model(tmp_path / "model", "bert", write_wordpiece))
    hub.files = read_files(directory)
    model = find_model("a/b", tmp_path, download=True)
    assert pretrained.load_pretrained(str(model.folder()), Hardware("cpu", "fp32", 8 << 30)).hidden_size == 16


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"file": (401, "GatedRepo")}, "is gated .*401.*HF_TOKEN"),
        ({"file": (403, "GatedRepo")}, "is gated .*403.*HF_TOKEN"),
        ({"api": (401, "")}, "does not exist or is private .*HF_TOKEN"),
        ({"api": (404, "RepoNotFound")}, "does not exist or is private .*HF_TOKEN"),
        ({"file": (403, "")}, "access was denied .*403.*HF_TOKEN"),
        ({"api": (404, "RevisionNotFound")}, "has no revision 'v2'"),
    ],
)
def test_refusal_names_its_cause(errors, message, hub, tmp_path):
    hub.errors = errors
    with pytest.raises(InputError, match=f"model 'a/b'.*{message}"):
        find_model("a/b@v2", tmp_path, download=True)
