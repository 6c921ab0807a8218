"""The fields of a trial summary reach a table from the manifest and the stored record."""

import json

import pytest

from kpray.commands.table import rebuild_tables
from kpray.storage.store import Store
from kpray.sweep.spec import SweepSpec
from tests.sweep.records import make_record


@pytest.fixture
def rebuild_rows(tmp_path):
    def rebuild(table, entry, record):
        (tmp_path / "mine.yaml").write_text(f"tables: {{main: {table}}}")
        sweep = SweepSpec.read(tmp_path / "mine.yaml")
        trials = [{"id": "a", "axes": {"k": 5}, "notes": [], **entry}]
        corpora = [{"name": "other"}, {"name": "typed", "types": {"task": 7, "tool": 2}}]
        manifest = {"format": 1, "grid": sweep.compute_grid_digest(), "corpora": corpora, "trials": trials}
        (tmp_path / "mine").mkdir()
        (tmp_path / "mine" / "manifest.json").write_text(json.dumps(manifest))
        Store(tmp_path).save_record(make_record("a", **record))
        return rebuild_tables(sweep.file.path, tmp_path)[0].to_rows()

    return rebuild


def test_a_manifest_and_a_record_without_types_are_readable(rebuild_rows):
    assert [row["mean"] for row in rebuild_rows("{}", {}, {})] == [50]


def test_scores_by_type_come_from_the_record_and_counts_from_the_manifest(rebuild_rows):
    table = "{where: {type: task}, rows: type, metric: [f1, corpus_spans]}"
    [row] = rebuild_rows(table, {"corpus": 1}, {"types": {"test": {"task": {"f1": 40, "spans": 3}}}})
    assert (row["type"], row["f1_mean"], row["corpus_spans_mean"]) == ("task", 40, 7)


def test_the_manifest_declares_which_trials_are_episodic(rebuild_rows):
    [row] = rebuild_rows("{}", {"episodic": True}, {"scores": {"test": {"f1": 50, "f1_unseen": 30}}})
    assert row["f1_unseen_mean"] == 30
