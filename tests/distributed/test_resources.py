"""The CPUs, GPUs and memory that a trial reserves."""

import pytest
import ray

import kpray
from kpray.distributed.resources import (
    NodeResources,
    ResourceConfig,
    compute_cpu_resources,
    compute_gpu_resources,
    compute_inference_resources,
    validate_resources,
)
from kpray.engine import memory

GB = 10**9
BASE_PARAMETERS, LARGE_PARAMETERS = 125 * 10**6, 355 * 10**6
PLUGIN = """
import pathlib, ray
from kpray.methods.base import Prediction
from kpray.settings import Settings

class Options(Settings):
    path: str

def fit(training, hardware):
    [bundle] = ray.util.get_current_placement_group().bundle_specs
    pathlib.Path(training.options.path).write_text(str(bundle["memory"]))

def predict(fitted, evaluation):
    return Prediction([[] for _ in evaluation.documents])
"""


@pytest.mark.parametrize(
    ("memory_bytes", "parameter_count", "trial_count", "cpus", "concurrency"),
    [
        (64 * GB, BASE_PARAMETERS, 100, 1, 8),
        (64 * GB, BASE_PARAMETERS, 2, 4, 2),
        (24 * GB, LARGE_PARAMETERS, 100, 4, 2),
        (4 * GB, LARGE_PARAMETERS, 100, 8, 1),
    ],
)
def test_a_trial_gets_one_core_unless_cores_would_be_idle(
    memory_bytes, parameter_count, trial_count, cpus, concurrency
):
    resources = compute_cpu_resources(
        [NodeResources(8, 0, memory_bytes)], parameter_count, trial_count, ResourceConfig()
    )
    assert (resources.cpus, resources.gpus, resources.concurrency) == (cpus, 0, concurrency)


@pytest.mark.parametrize(
    ("gpu_bytes", "parameter_count", "trial_count", "expected_gpus"),
    [
        (11 * GB, LARGE_PARAMETERS, 100, 1),
        (24 * GB, BASE_PARAMETERS, 100, 0.33),
        (80 * GB, BASE_PARAMETERS, 100, 0.25),
        (80 * GB, BASE_PARAMETERS, 2, 1),
    ],
)
def test_trials_share_a_gpu_according_to_their_memory(gpu_bytes, parameter_count, trial_count, expected_gpus):
    nodes = [NodeResources(4, 0, GB), NodeResources(16, 2, 64 * GB)]
    assert compute_gpu_resources(nodes, parameter_count, trial_count, gpu_bytes, ResourceConfig()).gpus == expected_gpus


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([NodeResources(8, 0, GB)], {"gpus_per_trial": 0.5}, "finds none"),
        ([NodeResources(0, 0, GB)], {}, "the largest node has 0"),
        ([NodeResources(64, 0, GB), NodeResources(8, 1, GB)], {"cpus_per_trial": 16}, "largest node with a GPU has 8"),
    ],
)
def test_a_request_that_no_node_can_satisfy_is_rejected(nodes, options, message):
    with pytest.raises(kpray.InputError, match=message):
        validate_resources(nodes, ResourceConfig(**options))


@pytest.mark.parametrize("cpus_per_trial", [None, 1])
def test_a_small_node_does_not_raise_the_concurrency_of_a_large_one(cpus_per_trial):
    nodes = [NodeResources(2, 0, 8 * GB), NodeResources(64, 0, 32 * GB)]
    resources = compute_cpu_resources(nodes, LARGE_PARAMETERS, 100, ResourceConfig(cpus_per_trial=cpus_per_trial))
    assert (resources.concurrency, resources.memory_bytes) == (2, memory.estimate_cpu_memory(LARGE_PARAMETERS))


def test_host_memory_limits_gpu_trials_and_inference_workers():
    nodes = [NodeResources(32, 1, 10 * GB)]
    resources = compute_gpu_resources(nodes, LARGE_PARAMETERS, 100, 140 * GB, ResourceConfig())
    assert (resources.concurrency, resources.gpus) == (2, 0.5)
    assert compute_inference_resources(nodes, LARGE_PARAMETERS, gpus=0).concurrency == 2


def test_a_trial_larger_than_every_node_reserves_all_of_the_largest(
    shared_ray, write_plugin_sweep, tmp_path, monkeypatch
):
    monkeypatch.setattr(memory, "RESERVED_BYTES", 10**15)
    path = write_plugin_sweep(PLUGIN, {"path": str(tmp_path / "reserved")})
    kpray.run(path, tmp_path / "out", gpus_per_trial=0, cpus_per_trial=1, quiet=True)
    assert float((tmp_path / "reserved").read_text()) == ray.cluster_resources()["memory"]
