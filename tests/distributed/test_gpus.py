"""The shared Ray instance reports a GPU that torch cannot use, as on a Mac or with an old driver."""

import json
import logging
import os
from pathlib import Path

import pytest
import torch

import kpray
from kpray.distributed import prediction
from kpray.distributed.cluster import Cluster
from kpray.distributed.resources import ResourceConfig
from kpray.engine.hardware import Hardware
from kpray.extractor.rows import Cutoff

SAVED_MODEL = Path(__file__).parents[1] / "extractor" / "format-1" / "model"
WITHOUT_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable GPU")


@WITHOUT_GPU
def test_an_unusable_gpu_falls_back_to_all_cpus_and_logs_the_cause(shared_ray, sweep_file, tmp_path, caplog):
    kpray.run(sweep_file({"sampler": "cluster", "pool_size": 9}), tmp_path / "out", quiet=True)
    [record] = tmp_path.glob("out/store/records/*")
    provenance = json.loads(record.read_text())["provenance"]
    assert (provenance["device"], provenance["gpus"], provenance["threads"]) == ("cpu", 0, 2)
    assert "Using the CPUs, since torch cannot use any GPU that Ray found: " in caplog.text


@WITHOUT_GPU
def test_an_explicit_request_for_an_unusable_gpu_is_an_error(shared_ray, sweep_file, tmp_path):
    with pytest.raises(kpray.InputError, match=r"cannot use any that Ray found: .*(driver|CUDA)"):
        kpray.run(sweep_file(), tmp_path / "out", gpus_per_trial=0.5, quiet=True)


@WITHOUT_GPU
def test_a_gpu_that_cuda_reports_but_that_runs_no_kernel_is_not_used(monkeypatch, caplog):
    class Properties:
        name, major, total_memory = "Tesla V100", 7, 16 << 30

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: Properties)
    with caplog.at_level(logging.DEBUG, "kpray"):
        assert Hardware.detect(gpu_fraction=1).device == "cpu"
    assert "cannot run on GPU 0, Tesla V100" in caplog.text
    with pytest.raises(kpray.InputError, match="Tesla V100"):
        Hardware.detect(gpu_fraction=1, require_gpu=True)


def test_each_prediction_worker_loads_the_model_once(shared_ray, monkeypatch):
    class CountingWorker(prediction.PredictionWorker):
        def __call__(self, row):
            super().__call__(row)
            return {"json": json.dumps([json.loads(row["json"]), f"{os.getpid()} {id(self._extractor)}"])}

    monkeypatch.setattr(prediction, "PredictionWorker", CountingWorker)
    batches = [[f"Text {index}"] for index in range(80)]
    cluster = Cluster(ResourceConfig(gpus_per_trial=None if torch.cuda.is_available() else 0))
    texts, loads = zip(*prediction.predict_batches(SAVED_MODEL, batches, Cutoff(), cluster), strict=True)
    assert list(texts) == batches
    assert len(set(loads)) <= 2
