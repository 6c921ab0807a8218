"""What changes a trial ID, and what does not."""

import json
import shutil

import pytest

import kpray
from kpray.methods import finetune


@pytest.fixture
def compute_id(sweep_file, tmp_path):
    return lambda **block: kpray.plan(sweep_file(block), tmp_path)["id"].item()


def test_every_setting_in_use_changes_the_trial_id(compute_id):
    gradual = {"sampler": "stratified", "source": "demo-abstracts", "early_stopping": True, "lora_rank": 2}
    changes = {
        **{"k": 5, "sampler": "cluster", "source": None, "data_seed": 1, "kmeans_seed": 1, "model_seed": 1},
        **{"clusters": 4, "allocation": "equal", "pool_size": 20, "dev_size": 2, "test_size": 2, "recipe": "paper"},
        **{"learning_rate": 1e-5, "batch_size": 32, "epochs": 50, "min_steps": 9, "warmup": 0.01, "patience": 1},
        **{"adam_epsilon": 1e-8, "weight_decay": 0.1, "max_grad_norm": 2, "keyphrase_weight": 1, "check_every": 1},
        **{"early_stopping": False, "target_shares": [0.5, 1], "max_length": 64, "long_documents": "cut"},
        **{"threshold": "argmax", "mark_repeats": False, "head_factor": 7},
        **{"schedule": "cosine", "dropout": 0.2, "trainable_layers": 1, "lora_rank": 4, "lora_alpha": 8},
    }
    assert set(finetune.Options.model_fields) | set(finetune.Decoding.model_fields) <= {*changes, "model"}
    trial_ids = {compute_id(**gradual), *(compute_id(**gradual | {key: value}) for key, value in changes.items())}
    assert len(trial_ids) == 1 + len(changes)


def test_unused_settings_and_notation_keep_the_trial_id(compute_id):
    assert compute_id() == compute_id(kmeans_seed=1, batch_size=4, recipe="calibrated", source=None, lora_alpha=8)
    assert compute_id(learning_rate="1e-5") == compute_id(learning_rate=0.00001)


def test_a_model_is_hashed_by_content_not_by_name(compute_id, tiny_model, tmp_path):
    copy = shutil.copytree(tiny_model, tmp_path / "copy")
    assert compute_id(model="copy") == compute_id()
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"hidden_dropout_prob": 0.3}))
    assert compute_id(model="copy") != compute_id()


def test_a_corpus_is_hashed_by_content_not_by_bytes(compute_id, tmp_path):
    original_id, path = compute_id(), tmp_path / "test.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert compute_id() == original_id
    path.write_bytes(path.read_bytes() + b'{"id": "new", "text": "One more", "keyphrases": ["more"]}')
    assert compute_id() != original_id


def test_trial_ids_are_stable_so_that_stored_results_stay_valid(compute_id, tmp_path):
    """A new option must not change this ID. Only a new version may."""
    (directory := tmp_path / "fixed").mkdir()
    for name in ("config.json", "model.safetensors", "vocab.txt"):
        (directory / name).write_text("{}")
    assert (
        compute_id(model="fixed", embedder="fixed", sampler="stratified", source="demo-abstracts")
        == "a2dde88691d763d974fb5b97"
    )
