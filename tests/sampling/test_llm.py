"""SC-ChatGPT, against servers on loopback that these tests start."""

import json
import logging
import re
import sys
import traceback
from collections import deque
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

import kpray
from kpray.commands.plan import Plan
from kpray.engine.hardware import Hardware
from kpray.sampling import chat, generation
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import Clustering
from kpray.trials.data import collect_clustering_texts
from kpray.trials.execution import execute_job

KEY = "sk-made-up-0123456789"
RATE_LIMIT = 429, '{"error": {"message": "slow down"}}', {"retry-after-ms": "1"}
DISCONNECT = None


def make_completion(read_all_files):
    return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": read_all_files}}]}), {}


def make_reply(*texts, phrase="zither"):
    return json.dumps([{"text": text, "keyphrases": [phrase]} for text in texts])


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        default_reply = make_completion(
            make_reply(*(f"A Zither, number {len(server.requests)} of kind {kind}" for kind in range(10)))
        )
        if reply := server.script.popleft() if server.script else default_reply:
            status, body, headers = reply
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def run_server():
    """Run a server that returns the replies in its `script`, and then ten new documents for each request."""
    with HTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.requests, server.script, server.url = [], deque(), f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


server, other_server = pytest.fixture(run_server, name="server"), pytest.fixture(run_server, name="other_server")


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("KPRAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KPRAY_LLM_KEY", KEY)


@pytest.fixture
def write_sweep(sweep_file, server, tiny_model):
    defaults = {"sampler": "stratified-llm", "llm_endpoint": server.url, "llm_model": "writer-7b"}
    return lambda **block: sweep_file(defaults | {"embedder": str(tiny_model)} | block)


@pytest.fixture
def plan_jobs(write_sweep, tmp_path):
    """The pool's clusters have 5, 15 and 10 documents, and later documents score higher."""

    def plan_jobs(**block):
        plan = Plan(write_sweep(**block), tmp_path / "out", download=False)
        clustering = Clustering(np.repeat([0, 1, 2], [5, 15, 10]), np.arange(30.0), 0)
        texts_by_spec = collect_clustering_texts([planned.config for planned in plan.trials], plan.inputs)
        pools = {spec: Pool(texts, None, clustering) for spec, texts in texts_by_spec.items()}
        return plan, plan.build_jobs(plan.missing, pools)

    return plan_jobs


@pytest.fixture
def get_train_documents(plan_jobs):
    return lambda k, **block: plan_jobs(k=k, **block)[1].jobs[0].training.picks


def test_each_clusters_top_scorer_is_selected_and_is_the_only_text_sent(get_train_documents, server, demo):
    documents, top_scorers = get_train_documents(8), [demo.pool[index] for index in (19, 29, 4)]
    assert list(documents[:3]) == top_scorers
    assert [document.text[10:] for document in documents[3:]] == [
        f"number {number} of kind {kind}" for number, kind in [(1, 0), (2, 0), (3, 0), (1, 1), (2, 1)]
    ]
    assert {document.spans for document in documents[3:]} == {((1, 2, "KEY"),)}
    for (path, headers, body), top_scorer in zip(server.requests, top_scorers, strict=True):
        [message] = json.loads(body)["messages"]
        assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        assert [
            document for document in demo.pool if json.dumps(document.text, ensure_ascii=False) in message["content"]
        ] == [top_scorer]


def test_replies_are_cached_and_a_smaller_k_is_a_prefix(get_train_documents, server, tmp_path):
    documents = get_train_documents(30)
    assert (get_train_documents(30), get_train_documents(7), len(server.requests)) == (documents, documents[:7], 3)
    get_train_documents(4, llm_model="another")
    assert len(server.requests) == 4
    for file in (tmp_path / "cache" / "replies").iterdir():
        file.write_text("[{")
    assert (len(get_train_documents(4)), len(server.requests)) == (4, 5)


def test_planning_and_a_k_within_the_clusters_send_nothing(write_sweep, get_train_documents, server, tmp_path):
    assert len(kpray.plan(write_sweep(k=[5, 20]), tmp_path)) == 2
    assert (len(get_train_documents(3)), server.requests) == (3, [])


def test_rate_limits_and_malformed_replies_are_retried(get_train_documents, server):
    valid_reply = make_completion(f"Sure [1]:\n```json\n{make_reply('One zither')}\n```")
    server.script += [
        RATE_LIMIT,
        RATE_LIMIT,
        (200, "<html>", {}),
        (503, "", RATE_LIMIT[2]),
        make_completion(None),
        valid_reply,
    ]
    assert (get_train_documents(4)[-1].text, len(server.requests)) == ("One zither", 6)


def test_only_new_documents_that_contain_all_their_phrases_are_kept(get_train_documents, server, demo):
    copied = demo.test[0]
    items = [
        {"text": "Zithers, in the plural", "keyphrases": ["zither"]},
        {"text": "A zither alone", "keyphrases": ["zither", "harp"]},
        {"text": "A zither without labels", "keyphrases": []},
        {"text": "A zither and a blank", "keyphrases": [" "]},
        {"text": "A broken \ud83d zither", "keyphrases": ["zither"]},
        {"text": "A zither with a string", "keyphrases": "zither"},
        {"text": copied.text.upper(), "keyphrases": copied.words[:1]},
        "a zither",
        *json.loads(make_reply("The one zither", "the ONE zither!")),
    ]
    server.script += [make_completion(json.dumps({"documents": items}))]
    assert get_train_documents(4)[-1].text == "The one zither"
    assert get_train_documents(7)[-1].text == "A Zither, number 4 of kind 0"  # The first reply has no second document.


@pytest.mark.parametrize(
    ("reply", "request_count", "message"),
    [
        (RATE_LIMIT, chat.MAX_RETRIES + 1, "answered 429: .*slow down"),
        (make_completion(make_reply("No such word")), generation.MAX_ATTEMPTS, "3 replies without a usable document"),
        (
            make_completion(make_reply("A zither, cut short")[:-9]),
            generation.MAX_ATTEMPTS,
            "3 replies without a usable document",
        ),
        ((401, f"wrong key {KEY[:12]}***", {}), 1, r"answered 401: wrong key \[key\] .*KPRAY_LLM_KEY"),
        ((404, f"no such model for {KEY}", {}), 1, r"answered 404: no such model for \[key\]"),
    ],
)
def test_final_error_names_the_line_but_not_the_key(get_train_documents, server, caplog, reply, request_count, message):
    caplog.set_level(logging.DEBUG)
    server.script += [reply] * 20
    with pytest.raises(kpray.InputError, match=rf"sweep\.yaml, line \d+: .*{message}") as error_info:
        get_train_documents(4)
    assert len(server.requests) == request_count
    assert KEY[:12] not in "".join(traceback.format_exception(error_info.value)) + caplog.text
    server.script.clear()
    assert len(get_train_documents(4)) == 4  # No failure was cached.


def test_model_that_only_repeats_documents_is_an_error(get_train_documents, server):
    server.script += [make_completion(make_reply("The same zither"))] * 20
    with pytest.raises(kpray.InputError, match="without a usable document"):
        get_train_documents(5)
    assert len(server.requests) == 1 + generation.MAX_ATTEMPTS


def test_disconnect_invalid_key_and_missing_package_are_reported(get_train_documents, server, monkeypatch):
    monkeypatch.setattr(chat, "MAX_RETRIES", 0)
    server.script += [DISCONNECT]
    with pytest.raises(kpray.InputError, match=f"{re.escape(server.url)} gave no answer"):
        get_train_documents(4)
    monkeypatch.setenv("KPRAY_LLM_KEY", f"{KEY}\nmore")
    with pytest.raises(
        kpray.InputError,
        match=r"KPRAY_LLM_KEY must contain only printable ASCII, but has a line break or another character$",
    ):
        get_train_documents(4)
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(kpray.InputError, match="its `llm` extra"):
        get_train_documents(4)


def test_only_the_named_server_receives_text_and_no_other_credential_is_sent(
    get_train_documents, server, other_server, monkeypatch
):
    for name in ("KPRAY_LLM_KEY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_BASE_URL", "http_proxy", "all_proxy"):
        monkeypatch.setenv(name, other_server.url)
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private\nauthorization: private")
    server.script += [(307, "", {"Location": f"{other_server.url}/chat/completions"})]
    with pytest.raises(kpray.InputError, match="follows no redirect"):
        get_train_documents(4)
    [(_, headers, _)] = server.requests
    assert ("private" in str(headers), "Authorization" in headers, other_server.requests) == (False, False, [])


def test_sweep_must_name_its_endpoint_regardless_of_the_environment(sweep_file, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(kpray.InputError, match="this block needs `llm_endpoint`"):
        kpray.run(sweep_file({"sampler": "stratified-llm", "llm_model": "writer-7b"}), tmp_path)
    assert server.requests == []


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "expected a URL"),
        ("localhost:8000", "expected a URL"),
        ("http://me:word@localhost/v1", "no password"),
        ("http://localhost/v1?key=word", "no query"),
    ],
)
def test_an_endpoint_is_a_url_without_credentials(write_sweep, tmp_path, url, message):
    with pytest.raises(kpray.InputError, match=rf"line \d+: llm_endpoint cannot be .*{message}"):
        kpray.plan(write_sweep(llm_endpoint=url), tmp_path)


def test_typed_target_is_rejected(write_sweep, tmp_path):
    (tmp_path / "train.jsonl").write_text(json.dumps({"tokens": ["BERT"], "tags": ["B-tool"]}))
    with pytest.raises(kpray.InputError, match="generated keyphrases have no types"):
        kpray.plan(write_sweep(k=1, clusters=1), tmp_path)


def test_records_and_captions_identify_model_labels_and_contain_no_text_or_key(plan_jobs, demo, tmp_path):
    plan, job_plan = plan_jobs(k=8)
    [[record]] = job_plan.pending_records.values()
    [result] = execute_job(job_plan.jobs[0], Hardware())
    plan.store.save_record(record.with_result(result))
    kpray.run(plan.sweep.file.path, out := tmp_path / "out", limit=0)
    assert record.to_dict()["picks"] == [demo.pool[index].id for index in (19, 29, 4)]
    assert len(set(record.to_dict()["model_labelled"])) == 5
    caption = (out / "sweep" / "summary.md").read_text()
    assert re.search("uses 3 real target labels.* model-labelled, written by writer-7b", caption)

    def read_all_files(directory):
        return b"".join(file.read_bytes() for file in directory.rglob("*") if file.is_file())

    assert b"Zither" in read_all_files(tmp_path / "cache")
    assert not re.search(b"(?i)zither|" + re.escape(demo.pool[19].text[:30].encode()), read_all_files(out))
    assert KEY.encode() not in read_all_files(tmp_path)
