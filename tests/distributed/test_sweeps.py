"""Complete sweeps on a real Ray instance, through the Python API."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

import kpray
from kpray.callbacks.base import Callback
from kpray.commands.run import run_sweep
from kpray.distributed.resources import ResourceConfig
from kpray.storage.store import Store
from tests.faults.study import write_demo_splits
from tests.sweep.projects import PLUGIN, create_project, finish_sweep

pytestmark = pytest.mark.usefixtures("shared_ray")

# These blocks are computed by one run, since starting actors takes longer than the trials do.
SHARED_BLOCKS = {
    # With one cluster, every k-means seed and both cluster samplers select the same documents.
    "decodings": {"sampler": "cluster", "clusters": 1, "kmeans_seed": [1, 2], "threshold": ["argmax", "rate"]},
    "gradual": {"source": "mixed", "sampler": "stratified", "clusters": "auto", "k": 5},
    "selection": {"learning_rate": [1e-6, 1e-2]},
    "test_corpora": {"method": ["finetune", "zero-shot"], "sampler": "stratified-jaccard", "test": [None, "demo"]},
    "failure": {"learning_rate": [1e30, 1e-3], "epochs": 4},
}


class RecordingCallback(Callback):
    def __init__(self, store):
        self.store, self.statuses, self.results, self.failures = store, [], [], []

    def on_status(self, message):
        self.statuses.append(message)

    def on_trial_result(self, trial, result):
        assert self.store.read_record(trial.id).result.scores == result.scores
        self.results.append((trial, result))

    def on_trial_failure(self, trial, failure):
        self.failures.append((trial, failure))


class SharedProject:
    """A directory with a corpus and a model. Its `run` has computed all of `SHARED_BLOCKS`, observed by `callback`."""

    def __init__(self, directory, model_directory):
        self.directory, self.store = directory, Store(directory / "out")
        shutil.copytree(model_directory, directory / "model")
        write_demo_splits(directory, train=30, dev=5, test=5)
        target_rows = "".join((directory / f"{split}.jsonl").read_text() for split in ("train", "dev", "test"))
        source_rows = ({"id": f"s{index}", "text": f"paper {index}", "keyphrases": ["paper"]} for index in range(4))
        (directory / "source.jsonl").write_text(target_rows + "".join(json.dumps(row) + "\n" for row in source_rows))
        self.callback, path = RecordingCallback(self.store), self.write_sweep("all", *SHARED_BLOCKS.values())
        self.run = run_sweep(path, directory / "out", ResourceConfig(gpus_per_trial=0), callbacks=[self.callback])

    def write_sweep(self, name, *blocks, **sections):
        defaults = {"target": "own", "method": "finetune", "model": "model", "sampler": "random", "k": 4}
        corpora = {
            "own": {"train": "train.jsonl", "dev": "dev.jsonl", "test": "test.jsonl", "clusters": 3},
            "mixed": {"train": "source.jsonl", "test_share": 0, "dev_share": 0},
        }
        grid = [defaults | {"min_steps": 0, "epochs": 2} | block for block in blocks]
        (path := self.directory / f"{name}.yaml").write_text(json.dumps({"corpora": corpora, "grid": grid, **sections}))
        return path

    def read_block_records(self, name):
        """Write the sweep NAME.yaml with only that block, and return the stored records of its trials."""
        trials = run_on_cpus(self.write_sweep(name, SHARED_BLOCKS[name]))
        assert get_counts(trials) == (0, len(trials), 0)
        return list(map(self.store.read_record, trials["id"]))


@pytest.fixture(scope="module")
def project(shared_ray, tiny_model, tmp_path_factory):
    return SharedProject(tmp_path_factory.mktemp("project"), tiny_model)


def run_on_cpus(path, **options):
    return kpray.run(path, path.with_name("out"), **{"gpus_per_trial": 0, "quiet": True, **options})


def get_counts(trials):
    return trials.attrs["trained"], trials.attrs["reused"], trials.attrs["failed"]


def test_a_callback_receives_each_trial_once_after_it_is_stored(project):
    run, callback = project.run, project.callback
    assert (run.trained, run.reused, run.failed_count) == (2 + 1 + 2 + 4 + 1, 2, 1)
    assert callback.statuses == ["Starting Ray", "Embedding and clustering"]
    reported_ids = [trial.id for trial, _ in callback.results + callback.failures]
    assert sorted(reported_ids) == sorted(trial.id for trial in run.results.trials)
    assert len({result.id for _, result in callback.results}) == run.trained


def test_decodings_and_equal_samples_share_one_training(project):
    records = project.read_block_records("decodings")
    assert (len(records), len({record.result.id for record in records})) == (4, 2)
    assert len({(record.training_id, record.result.timings["fit"]) for record in records}) == 1
    table = kpray.table(project.directory / "decodings.yaml", project.directory / "out")
    assert table[["n", "distinct"]].values.tolist() == [[2, 1], [2, 1]]
    path = project.write_sweep("stratified", SHARED_BLOCKS["decodings"] | {"sampler": "stratified"})
    assert get_counts(run_on_cpus(path)) == (0, 4, 0)


def test_gradual_training_uses_k_target_documents_and_no_source_document_that_the_target_has(project):
    [record] = project.read_block_records("gradual")
    assert (len(set(record.sample_ids)), sorted(record.source_ids)) == (5, ["s0", "s1", "s2", "s3"])
    assert len(record.result.fit_report["losses"]) == 4
    assert record.cluster_count > 1


def test_a_failed_trial_keeps_its_traceback_and_does_not_affect_the_others(project):
    assert [trial.status for trial in project.run.results.trials[-2:]] == ["failed", "done"]
    [(trial, failure)], [description] = project.callback.failures, project.run.describe_failures()
    assert "not finite" in failure.cause and failure.cause in description
    assert "Traceback" in project.store.get_failure_path(trial.id).read_text()


def test_one_training_is_scored_on_each_test_corpus(project):
    own, demo, *untrained = project.read_block_records("test_corpora")
    assert (own.training_id, own.result.timings["fit"]) == (demo.training_id, demo.result.timings["fit"])
    assert own.result.scores["dev"] == demo.result.scores["dev"]
    assert own.result.scores["test"] != demo.result.scores["test"]
    assert [record.sample_ids for record in untrained] == [[], []]


def test_a_table_selects_on_dev_and_is_rebuilt_without_the_corpus_and_the_model(project, tmp_path):
    tables = {"best": {"select": "learning_rate", "metric": "loss"}}
    project.write_sweep("selection", SHARED_BLOCKS["selection"], tables=tables)
    directory = shutil.copytree(project.directory, tmp_path / "copy")
    best = run_on_cpus(path := directory / "selection.yaml").sort_values("dev_loss").iloc[0]
    expected = (latex_path := directory / "out" / "selection" / "best.tex").read_bytes()

    shutil.rmtree(directory / "model")
    for file in [*directory.glob("*.jsonl"), *latex_path.parent.glob("best.*")]:
        file.unlink()
    table = kpray.table(path, directory / "out")
    assert table[["learning_rate", "mean"]].values.tolist() == [[best["learning_rate"], best["loss"]]]
    assert latex_path.read_bytes() == expected


def test_a_rerun_an_extended_grid_and_changed_data_train_only_the_missing_trials(sweep_file, tmp_path):
    path = sweep_file({"model_seed": [1, 2, 3]}, name="extended")
    assert get_counts(run_on_cpus(path, limit=1)) == (1, 0, 0)
    assert kpray.plan(path, tmp_path / "out").attrs["missing"] == 2
    assert kpray.table(path, tmp_path / "out")[["n", "expected"]].values.tolist() == [[1, 3]]
    trials = run_on_cpus(path)
    assert get_counts(trials) == (2, 1, 0)
    pd.testing.assert_frame_equal(run_on_cpus(path), trials)
    assert get_counts(run_on_cpus(sweep_file({"model_seed": [2, 3]}, name="other"))) == (0, 2, 0)

    with (tmp_path / "test.jsonl").open("a") as file:
        file.write(json.dumps({"id": "new", "text": "One more text", "keyphrases": ["text"]}))
    assert get_counts(run_on_cpus(sweep_file({"model_seed": 1}))) == (1, 0, 0)


def test_an_explicit_precision_reruns_other_precisions_and_keeps_a_record_until_it_is_replaced(tmp_path):
    path, store = create_project(tmp_path, k=[2, 3, 4]), Store(tmp_path / "out")
    (tmp_path / "first.py").write_text(PLUGIN.replace("return None", "assert len(training.picks) != 3"))
    trial_ids = finish_sweep(path, tmp_path / "out", f1=50)["id"].tolist()
    for record in map(store.read_record, trial_ids[:2]):
        store.save_record(record.with_result(replace(record.result, provenance={"precision": "bf16"})))
    assert get_counts(run_on_cpus(path)) == (0, 3, 0)

    with pytest.warns(UserWarning, match="AssertionError"):
        trials = run_on_cpus(path, precision="fp32")
    assert get_counts(trials) == (1, 1, 1)
    assert (trials["id"].tolist(), trials["f1"].tolist()) == (trial_ids, [100, 50, 50])
    precisions = [store.read_record(trial_id).result.provenance["precision"] for trial_id in trial_ids]
    assert precisions == ["fp32", "bf16", "fp32"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_trials_share_a_gpu_if_the_cluster_has_one(sweep_file, tmp_path):
    def run_block(block, gpus_per_trial):
        trials = run_on_cpus(sweep_file(block), gpus_per_trial=gpus_per_trial)
        provenances = (Store(tmp_path / "out").read_record(trial_id).result.provenance for trial_id in trials["id"])
        return [(provenance["gpus"], provenance["concurrent"]) for provenance in provenances]

    assert run_block({"model_seed": [1, 2]}, 0.5) == [(0.5, 2)] * 2
    assert run_block({"model_seed": 3, "sampler": "cluster", "pool_size": 9}, None) == [(1, 1)]


def test_plugins_reach_the_workers_as_source_and_an_edit_reruns_only_their_trials(sweep_file, tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    # Each file deletes itself when the driver runs it, so a worker that tried to read it from disk would fail.
    source = (examples / "gazetteer.py").read_text()
    source += f"import os\nif os.getpid() == {os.getpid()}: os.remove(__file__)\n"
    plugins = {"k-medoids": str(examples / "k_medoids.py"), "first": "first.py", "second": "second.py"}
    path = sweep_file({"method": ["first", "second", "finetune"], "sampler": "k-medoids"}, plugins=plugins)

    def run_with_suffixes(first_suffix, second_suffix):
        (tmp_path / "first.py").write_text(source + first_suffix)
        (tmp_path / "second.py").write_text(source + second_suffix)
        return run_on_cpus(path)

    with pytest.warns(UserWarning, match=r"second\.py, line \d+: ModuleNotFoundError"):
        trials = run_with_suffixes("", "else: import missing_on_workers")
    assert list(trials["status"]) == ["done", "failed", "done"]
    assert get_counts(run_with_suffixes("", "# fixed")) == (1, 2, 0)
    assert get_counts(run_with_suffixes("# edited", "# fixed")) == (1, 2, 0)
