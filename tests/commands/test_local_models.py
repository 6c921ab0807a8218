"""If all models are local, no request is sent to the Hugging Face Hub."""

import pytest
from huggingface_hub import constants

import kpray


@pytest.fixture(autouse=True)
def empty_offline_hub_cache(tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.mark.parametrize(("method", "key"), [("blend", "embedder"), ("finetune", "model")])
def test_train_and_its_baseline_need_no_default_model(method, key, sweep_file, tiny_model, tmp_path):
    settings = {key: str(tiny_model)} | ({"epochs": 1, "min_steps": 0} if method == "finetune" else {})
    result = kpray.train(tmp_path / "dev.jsonl", tmp_path / "model", method=method, settings=settings, folds=2)
    assert "zero_label_f1" in result


def test_a_blend_without_a_tagger_plans_no_download(sweep_file, tiny_model, tmp_path):
    sweep = sweep_file()
    sweep.write_text(
        "corpora: {own: {train: train.jsonl, dev: dev.jsonl, test: test.jsonl}}\n"
        f"grid: [{{target: own, method: blend, sampler: random, k: 4, embedder: '{tiny_model}'}}]\n"
    )
    assert not kpray.plan(sweep, tmp_path / "results").attrs["to_download"]
