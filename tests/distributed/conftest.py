"""Fixtures for the tests that run on a real Ray instance."""

import json

import pytest


@pytest.fixture(scope="package")
def shared_ray(private_cache):
    """One Ray instance, with two CPUs and one logical GPU, for all tests that do not observe its start."""
    from kpray.distributed.session import start_local_ray
    from kpray.distributed.worker_forking import fork_workers

    with fork_workers(), start_local_ray(num_cpus=2, num_gpus=1):
        yield


@pytest.fixture
def write_plugin_sweep(sweep_file, tmp_path):
    """Return a function that writes a sweep whose method is a plug-in with the given source. It loads no model."""

    def write_sweep(source, *blocks):
        (tmp_path / "method.py").write_text(source)
        path = sweep_file(plugins={"plugin": "method.py"})
        grid = [{"target": "own", "method": "plugin", "sampler": "random", "k": 1} | block for block in blocks]
        path.write_text(json.dumps(json.loads(path.read_text()) | {"grid": grid}))
        return path

    return write_sweep
