"""The stored form of a trial record."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import kpray
from kpray.storage.records import EvaluationResult, TrialRecord
from kpray.storage.store import Store
from tests.sweep.records import make_record

RESULTS = Path(__file__).parents[2] / "results"
STORED_KEYS = [
    *("format", "id", "settings", "training", "result", "picks", "model_labelled", "source_picks", "clusters"),
    *("notes", "plugins", "scores", "scoring", "seconds", "timings", "fit", "provenance"),
]


def test_stored_keys_keep_their_names_and_order():
    assert list(make_record("a").to_dict()) == STORED_KEYS
    assert list(make_record("a", types={"test": {"tool": {"spans": 1}}}).to_dict()) == [*STORED_KEYS, "types"]


def test_published_records_survive_a_round_trip():
    paths = list(RESULTS.glob("store/records/*.json"))
    assert paths
    for path in paths:
        content = json.loads(path.read_bytes())
        assert TrialRecord.from_dict(content).to_dict().items() >= content.items()


def test_a_reused_result_keeps_unknown_keys_but_not_the_samples_of_its_original(tmp_path):
    (store := Store(tmp_path)).save_record(make_record("a", picks=["first"], energy={"joules": 7}))
    original = store.read_record("a")
    pending = TrialRecord("b", {"k": 1}, "a", EvaluationResult("a"), sample_ids=["second"])
    store.save_record(pending.with_result(original.result, original.extra))
    assert store.read_record("b") == replace(original, id="b", settings={"k": 1}, sample_ids=["second"])
    assert store.read_record("b").to_dict()["energy"] == {"joules": 7}


def test_a_damaged_record_is_missing_and_a_newer_one_is_rejected(tmp_path):
    store, path = Store(tmp_path), tmp_path / "store" / "records" / "a.json"
    store.save_record(make_record("a"))
    assert store.read_record("a") == make_record("a")
    for content in (path.read_text()[:10], "[" * 100_000 + '"\\ud800"'):
        path.write_text(content)
        assert store.read_record("a") is None
    path.write_text('{"format": 99}')
    with pytest.raises(kpray.InputError, match="newer kpray"):
        store.read_record("a")
