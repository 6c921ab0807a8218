"""Exporting from a sweep, and predicting through Ray Data."""

import json

import pandas as pd
import pytest

import kpray
from kpray.commands import predict


def test_the_best_configuration_on_dev_is_exported_and_ray_predicts_as_one_process_does(
    shared_ray, sweep_file, tiny_model, tmp_path, monkeypatch
):
    path = sweep_file(
        {"method": "blend", "embedder": str(tiny_model), "tagger_from": 6, "k": [2, 8], "data_seed": [1, 2]}
    )
    out, model, corpus = tmp_path / "out", tmp_path / "model", tmp_path / "train.jsonl"
    with pytest.raises(kpray.InputError, match="run the sweep first"):
        kpray.export(path, model, out)
    trials = kpray.run(path, out, gpus_per_trial=0, quiet=True)
    records = [json.loads(file.read_text()) for file in out.glob("store/records/*")]
    dev_f1s = {k: [record["scores"]["dev"]["f1"] for record in records if record["settings"]["k"] == k] for k in (2, 8)}
    best = kpray.export(path, model, out).iloc[0]
    assert sum(dev_f1s[best["k"]]) == max(map(sum, dev_f1s.values())) and best["dev_f1"] == max(dev_f1s[best["k"]])

    kpray.predict(model, tmp_path / "test.jsonl", local_output := tmp_path / "local.jsonl")
    trial_f1 = trials.query(f"k == {best['k']} and data_seed == {best['data_seed']}")["f1"].item()
    assert kpray.score(tmp_path / "test.jsonl", local_output)["f1"][0] == pytest.approx(trial_f1, abs=0.01)

    kpray.predict(model, corpus, local_output, top=3, replace=True)
    monkeypatch.setattr(predict, "MAX_BATCH_TEXTS", 4)
    kpray.predict(model, corpus, ray_output := tmp_path / "ray.jsonl", top=3, gpus_per_trial=0)
    ray_rows, local_rows = (pd.read_json(output, lines=True) for output in (ray_output, local_output))
    assert ray_rows[["id", "text", "keyphrases"]].equals(local_rows[["id", "text", "keyphrases"]])
    assert ray_rows["scores"].sum() == pytest.approx(local_rows["scores"].sum(), rel=2e-3)  # Batches affect rounding.

    options = {"format": "transformers", "student": str(tiny_model), "student_tokens": 500}
    converted = kpray.export(path, tmp_path / "classifier", out, **options).iloc[0]
    assert converted["kpray_f1"] == pytest.approx(best["dev_f1"]) and (tmp_path / "classifier/README.md").exists()
