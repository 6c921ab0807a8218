"""Analysis of complete sweeps on the demo corpus. Only the first analysis starts Ray."""

import json
import subprocess
import sys

import numpy as np
import pytest

import kpray
from kpray.analysis.data import collect_analysis_data
from kpray.analysis.diversity import tokenize_text
from kpray.analysis.selection import select_gradual_trials, select_sampling_trials, select_targets
from kpray.analysis.signatures import is_analysis_file
from kpray.commands.plan import Plan
from kpray.distributed.embedding_cache import load_or_cluster_pools
from kpray.distributed.resources import ResourceConfig
from kpray.methods.finetune.training import build_stages
from kpray.sampling.base import Pool
from kpray.sampling.kmeans import Clustering
from kpray.sweep.spec import SweepSpec
from kpray.trials.data import collect_clustering_texts
from kpray.trials.inputs import InputResolver

BLOCK = {"target": "demo", "pool_size": 12, "method": "finetune", "model": "nobody/never-downloaded", "k": 5}
LLM = {"sampler": "stratified-llm", "llm_endpoint": "http://127.0.0.1:1/v1", "llm_model": "none"}
EPISODIC = {"target": "fewtk", "method": "nnshot", "split": "intra", "ways": 3}


def write_sweep(directory, *blocks):
    (path := directory / "sweep.yaml").write_text(json.dumps({"grid": [BLOCK | block for block in blocks]}))
    return path


def select_target(directory, *blocks):
    sweep, notes = SweepSpec.read(write_sweep(directory, *blocks)), []
    (target,) = select_targets(sweep, InputResolver(sweep.corpora, sweep.directory, download=True), notes)
    return target, notes


def list_selected_trials(select_trials, directory, *blocks):
    trials = [point.trial for point in SweepSpec.read(write_sweep(directory, *blocks)).expand_grid()]
    return [(sampler, seeds, trial.few_shot.k) for sampler, seeds, trial in select_trials(trials)]


@pytest.fixture(scope="module")
def analyzed_sweep(minilm, tmp_path_factory):
    directory = tmp_path_factory.mktemp("analyzed_sweep")
    block = {"model": minilm.name, "source": "demo-abstracts", "sampler": ["random", "stratified"], "data_seed": [1, 2]}
    path = write_sweep(directory, block)
    return path, kpray.analyze(path, directory / "out", quiet=True)


def test_the_samples_and_stages_are_those_of_the_trials(analyzed_sweep, tmp_path):
    path, frames = analyzed_sweep
    plan = Plan(path, tmp_path, download=False)
    pools = load_or_cluster_pools(
        collect_clustering_texts([planned.config for planned in plan.trials], plan.inputs), ResourceConfig()
    )
    trainings = [job.training for job in plan.build_jobs(plan.missing, pools).jobs]
    samples = frames["distances"].groupby(["sampler", "seeds"])["id"].agg(tuple)
    assert set(samples) == {tuple(document.id for document in training.picks) for training in trainings}
    stages = [
        stage
        for training in trainings
        for stage in build_stages(training.picks, training.source, training.options.target_shares)
    ]
    words = [sum(len(tokenize_text(document.text)) for document in stage) for stage in stages]
    assert list(frames["diversity"]["words"]) == words
    assert list(frames["diversity"]["target_documents"]) == [1, 2, 3, 5] * 4


def test_every_analysis_is_written_and_nothing_else(analyzed_sweep):
    path, frames = analyzed_sweep
    assert len(frames) == 7
    assert all(set(frame["target"]) == {"demo"} and not frame.attrs["notes"] for frame in frames.values())
    written = {file.relative_to(path.parent).as_posix() for file in path.parent.glob("out/**/*.*")}
    figures = {f"out/sweep/analysis/demo/{name}.{suffix}" for name in frames for suffix in ("csv", "pdf", "png")}
    assert written == {*figures, "out/sweep/manifest.json"}
    assert all(is_analysis_file(path.parent / name) for name in figures)
    (other_directory := path.parent / "other").mkdir()
    with pytest.raises(kpray.InputError, match="holds the results of"):
        kpray.analyze(write_sweep(other_directory, {"sampler": "random"}), path.parent / "out")
    assert frames["silhouette"][["clusters", "used"]].to_numpy().tolist() == [[n, n == 6] for n in range(2, 7)]


def test_with_all_cached_the_command_needs_no_ray_and_reports_what_it_excluded(analyzed_sweep, tmp_path):
    path = write_sweep(tmp_path, {"sampler": "random"}, LLM, EPISODIC)
    unusable_address = ["--address", "ray://refused-if-used"]
    command = [sys.executable, "-m", "kpray", "analyze", path, "--out", tmp_path, *unusable_address]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    notes = (tmp_path / "sweep" / "analysis" / "notes.txt").read_text()
    assert process.stdout.startswith(notes) and is_analysis_file(tmp_path / "sweep" / "analysis" / "notes.txt")
    for expected in ("stratified-llm is left out", "episodes are left out", "No sampler clusters", "is gradual"):
        assert expected in notes


@pytest.mark.parametrize(("block", "reason"), [(EPISODIC, "episodes"), (LLM, "calls no LLM")])
def test_a_sweep_with_nothing_to_analyze_is_rejected(tmp_path, block, reason):
    with pytest.raises(kpray.InputError, match=f"nothing to analyze.*{reason}"):
        kpray.analyze(write_sweep(tmp_path, block), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_of_several_pools_the_largest_is_shown(tmp_path):
    target, notes = select_target(tmp_path, {"pool_size": [10, 20], "test_size": [3, 4]})
    assert (len(target.documents), len(target.trials)) == (20, 2)
    assert "several pools" in notes[0]


@pytest.mark.parametrize("method", ["patternrank", "blend"])
def test_a_method_whose_model_is_its_embedder_can_be_analyzed(minilm, tmp_path, method):
    target, _ = select_target(tmp_path, {"method": method}, {"sampler": "random"})
    assert [trial.data.method for trial in target.trials] == [method, "finetune"]


def test_the_default_clusters_fit_a_tiny_pool(tmp_path):
    target, _ = select_target(tmp_path, {"sampler": "random", "pool_size": 2, "k": 1})
    assert [spec.clusters for spec in target.clustering_specs] == [2]


def test_samplers_are_shown_once_at_the_largest_k_that_they_share(tmp_path):
    random, cluster = {"sampler": "random", "k": [2, 4, 9], "model_seed": [1, 2]}, {"sampler": "cluster", "k": [2, 4]}
    assert list_selected_trials(select_sampling_trials, tmp_path, random, cluster) == [
        ("random", "data_seed = 42", 4),
        ("cluster", "kmeans_seed = 27", 4),
    ]
    assert [k for *_, k in list_selected_trials(select_sampling_trials, tmp_path, random, cluster | {"k": [1, 3]})] == [
        9,
        3,
    ]


def test_a_name_includes_the_settings_that_differ(tmp_path):
    block = {"sampler": "stratified", "allocation": ["equal", "proportional"], "source": [None, "demo-abstracts"]}
    names = ["stratified, allocation = equal", "stratified, allocation = proportional"]
    assert [name for name, *_ in list_selected_trials(select_sampling_trials, tmp_path, block)] == names
    expected = [(f"{name}, source = demo-abstracts", "data_seed = 42, kmeans_seed = 27", 5) for name in names]
    assert list_selected_trials(select_gradual_trials, tmp_path, block) == expected


def test_embedder_prefixes_give_separate_clusterings_and_samples(minilm, tmp_path):
    sweep = SweepSpec.read(
        write_sweep(tmp_path, {"sampler": "cluster", "clusters": 2, "embedder_prefix": ["", "query: "]})
    )
    inputs = InputResolver(sweep.corpora, sweep.directory, download=True)
    (target,) = select_targets(sweep, inputs, [])
    pool = Pool(target.texts, np.eye(12), Clustering(np.arange(12) % 2, np.zeros(12), 0.5))
    data = collect_analysis_data(
        target, inputs, dict.fromkeys([*target.clustering_specs, *target.silhouette_specs], pool), []
    )
    expected = [f"clusters = 2, kmeans_seed = 27, embedder_prefix = {prefix!r}" for prefix in ("", "query: ")]
    assert [clustering.name for clustering in data.clusterings] == expected
    assert [sample.clustering_name for sample in data.samples] == expected
    assert len({sample.sampler for sample in data.samples}) == 2


def test_the_version_option_prints_the_version():
    process = subprocess.run([sys.executable, "-m", "kpray", "--version"], capture_output=True, text=True)
    assert process.stdout.split()[0] == "kpray" and process.stdout.split()[1][0].isdigit()
