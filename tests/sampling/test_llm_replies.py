"""SC-ChatGPT's handling of reasoning, truncated replies, refusals and HTTP errors, through the real openai client."""

import json
import time
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path

import pytest
import yaml

import kpray
from kpray.files import compute_digest
from kpray.sampling import SAMPLERS, generation, stratified_llm
from kpray.sampling.reply_parsing import extract_items
from tests.sampling import test_llm
from tests.sampling.test_llm import KEY, make_reply

server, isolate_environment, write_sweep, plan_jobs = (
    test_llm.server,
    test_llm.isolate_environment,
    test_llm.write_sweep,
    test_llm.plan_jobs,
)

SAMPLE = make_reply("A sample zither")
DRAFTS = make_reply(*(f"Draft zither {index}" for index in range(12)))
ANSWER_TEXTS = ["The first zither", "The second zither"]
ANSWER = make_reply(*ANSWER_TEXTS)
TRUNCATED_ANSWER = make_reply(*ANSWER_TEXTS, "The third zither")[:-30]


def build_response(content, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return 200, json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}]}), {}


@pytest.fixture
def generate_texts(server, demo):
    """Call the sampler without a sweep, with one example document."""
    options = stratified_llm.Options(llm_endpoint=server.url, llm_model="writer-7b")
    return lambda count: [
        document.text for document in stratified_llm.generate_documents(demo.pool[:1], count, options, ())
    ]


@pytest.fixture
def delays(monkeypatch):
    monkeypatch.setattr(time, "sleep", (recorded_delays := []).append)
    return recorded_delays


@pytest.mark.parametrize(
    "reply",
    [
        build_response(f"<think>Like {DRAFTS}</think>{ANSWER}"),
        build_response(f"Like {DRAFTS}\n</think>\n{ANSWER}"),
        build_response(f"<Thinking>{DRAFTS}</Thinking>{ANSWER}<think>{DRAFTS}"),
        build_response(f"[THINK]{DRAFTS}[/THINK]{ANSWER}"),
        build_response(f"<|channel|>analysis<|message|>{DRAFTS}<|end|><|channel|>final<|message|>{ANSWER}"),
        build_response(f"<|channel>thought\n{DRAFTS}<channel|>{ANSWER}"),
        build_response(f"The format is {SAMPLE}. Here they are: {ANSWER}. For more, extend {SAMPLE}."),
        build_response([{"type": "thinking", "thinking": DRAFTS}, {"type": "text", "text": ANSWER}]),
        build_response(ANSWER, reasoning_content=DRAFTS),
        build_response(TRUNCATED_ANSWER, "length"),
        build_response(f"{TRUNCATED_ANSWER}\ud83d", "length"),
        build_response(TRUNCATED_ANSWER, "content_filter"),
        build_response(TRUNCATED_ANSWER, None),
        build_response(f'```json\n{{"documents": {TRUNCATED_ANSWER}', "length"),
        build_response(f"<think>{SAMPLE}{' Hmm.' * 200}</think>{TRUNCATED_ANSWER}", "length"),
        build_response(f"Here they are: {ANSWER} Tell me if", "length"),
    ],
)
def test_only_the_complete_documents_of_the_answer_become_data(generate_texts, server, reply):
    server.script += [reply]
    assert generate_texts(3) == [*ANSWER_TEXTS, "A Zither, number 2 of kind 0"]
    assert (generate_texts(2), len(server.requests)) == (ANSWER_TEXTS, 2)


def test_a_reply_truncated_at_any_character_yields_exactly_its_complete_documents():
    items = [{"text": f'A "zither" [{{é😀\\ </think> <think> {index}', "keyphrases": ["zither"]} for index in range(3)]
    reasoning = f"<think>As in {SAMPLE}</think>\n"
    reply = reasoning + json.dumps(items)
    item_ends = [len(reasoning + json.dumps(items[:count])) - 1 for count in (1, 2, 3)]
    for length in range(len(reply) + 1):
        assert extract_items(reply[:length], is_finished=False) == items[: sum(end <= length for end in item_ends)]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (build_response(f"<think>As in {SAMPLE}, I", "length"), "truncated .finish_reason: length.; raise"),
        (build_response(f"As in {SAMPLE}, I", "length"), "truncated"),
        (build_response(f"{'Hmm. ' * 100}{DRAFTS[:-30]}", "length"), "truncated"),
        (build_response(f"As in {SAMPLE}: {ANSWER[:20]}", "length"), "truncated"),
        (build_response(None, "length", reasoning_content=SAMPLE), "truncated"),
        (build_response(None, "content_filter"), "finish_reason: content_filter"),
        (build_response(None, refusal="I cannot write these."), "the model refused: I cannot write these."),
        (build_response("Sorry,\x1b no."), "no JSON list .* 'Sorry, no.'"),
        (build_response(f"<think>{SAMPLE}</think>Sorry."), "no JSON list"),
        (build_response(f"As in {SAMPLE}: {make_reply('No such word')}"), "that all occur in that text"),
        ((200, '{"error": {"message": "upstream is down"}}', {}), "not a chat completion: upstream is down"),
    ],
)
def test_an_unusable_reply_is_reported_with_its_cause(generate_texts, server, reply, cause):
    server.script += [reply] * generation.MAX_ATTEMPTS
    with pytest.raises(kpray.InputError, match=cause):
        generate_texts(1)


def test_replies_and_trials_of_version_1_are_reused_only_without_generated_documents(
    plan_jobs, server, monkeypatch, tmp_path
):
    def get_ids(k):
        [[record]] = plan_jobs(k=k)[1].pending_records.values()
        return record.id, record.result.id

    server.script += [build_response(SAMPLE)]
    with monkeypatch.context() as patch:
        patch.setitem(SAMPLERS, "stratified-llm", replace(SAMPLERS["stratified-llm"], version=1))
        (_, old_real_result), (old_trial, old_result) = get_ids(3), get_ids(4)
    [cache_file] = (tmp_path / "cache" / "replies").iterdir()
    prompt = json.loads(server.requests[0][2])["messages"][0]["content"]
    cache_file.rename(
        cache_file.with_stem(compute_digest([server.url, "writer-7b", prompt]))
    )  # Version 1 used this key.
    new_trial, new_result = get_ids(4)
    assert (new_trial != old_trial, new_result != old_result, len(server.requests)) == (True, True, 2)
    assert get_ids(3)[1] == old_real_result


@pytest.mark.parametrize("status", [401, 403])
def test_a_denial_gives_the_servers_reason_without_any_part_of_the_key(generate_texts, server, status):
    message = f"Region not supported for {KEY[:5]}****{KEY[-4:]}, ...{KEY[-4:]} or {KEY[:12]}"
    server.script += [(status, json.dumps({"error": {"message": message}}), {})]
    with pytest.raises(kpray.InputError, match=r"Region not supported for \[key\], \[key\] or \[key\]") as raised:
        generate_texts(1)
    assert ("KPRAY_LLM_KEY" in str(raised.value)) == (status == 401)


def test_retry_after_is_followed_and_logged_and_an_invalid_one_gives_backoff(generate_texts, server, delays, caplog):
    values = ["600", formatdate(time.time() + 7200, usegmt=True), "soon", "-1", "nan"]
    server.script += [(429, "slow down", {"Retry-After": value}) for value in values]
    assert len(generate_texts(1)) == 1
    assert delays == [600, pytest.approx(7200, abs=600), 2, 4, 8]
    assert "answered 429: slow down. Retry 1 of 5 in 600 s" in caplog.text


def test_a_retry_after_above_one_day_is_an_error(generate_texts, server, delays):
    server.script += [(429, "monthly quota", {"Retry-After": "2000000"})]
    with pytest.raises(kpray.InputError, match=r"monthly quota; its Retry-After of 2e\+06 s exceeds"):
        generate_texts(1)
    assert delays == []


def test_the_builtin_sweep_names_no_retired_model():
    [block] = yaml.safe_load((Path(__file__).parents[2] / "sweeps" / "sampling-table4-llm.yaml").read_text())["grid"]
    assert not block["llm_model"].startswith(("gpt-3", "gpt-4"))
