"""Corrections to a model's input change the IDs of its trials, and of no others."""

import shutil
import subprocess
import sys

import pytest

import kpray
from tests.conftest import MINILM
from tests.engine.tokenizer_families import FAMILIES, write_model

MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
RELEASED_TRIAL_IDS = [
    "54fc6327315cc40bb84c3497",
    "11cb282462ba7c54b0532086",
    "057bea1a638e715da349a719",
    "f3825319b04dd478d34ccab4",
]


def test_minilm_trials_keep_their_released_ids(minilm, tmp_path):
    if minilm.revision != MINILM_REVISION:
        pytest.skip(f"the IDs are those of MiniLM's revision {MINILM_REVISION}")
    (tmp_path / "sweep.yaml").write_text(f"""
        grid:
          - {{target: demo, method: finetune, model: {MINILM}, sampler: [random, stratified], k: 10,
              mark_repeats: false}}
          - {{target: demo, method: finetune, model: {MINILM}, source: demo-abstracts, k: 10, recipe: paper}}
          - {{target: demo, method: zero-shot, model: {MINILM}}}
    """)
    assert kpray.plan(tmp_path / "sweep.yaml", tmp_path / "out")["id"].tolist() == RELEASED_TRIAL_IDS


def test_word_spacing_enters_trial_training_and_result_ids(sweep_file, plan_jobs, tmp_path, monkeypatch):
    path = sweep_file({"model": str(write_model(tmp_path / "modern", *FAMILIES["modernbert"][:2]))})

    def compute_ids():
        [[record]] = plan_jobs(path).pending_records.values()
        return {record.id, record.training_id, record.result.id}

    corrected_ids = compute_ids()
    monkeypatch.setattr("kpray.models.ModelFiles.encoder_identity", property(lambda model: model.revision))
    assert len(corrected_ids | compute_ids()) == 6


@pytest.mark.parametrize("block", [{"sampler": "stratified"}, {"method": "patternrank"}, {"method": "blend", "k": 20}])
def test_effective_prefix_enters_the_trial_id(block, sweep_file, tiny_model, tmp_path):
    shutil.copytree(tiny_model, tmp_path / "e5-small-v2")

    def compute_id(embedder, **settings):
        return kpray.plan(sweep_file(block | {"embedder": str(embedder)} | settings), tmp_path / "out")["id"].item()

    unprefixed_id, prefixed_id = compute_id(tiny_model), compute_id("e5-small-v2")
    assert unprefixed_id != prefixed_id
    assert compute_id("e5-small-v2", embedder_prefix="") == unprefixed_id
    assert compute_id(tiny_model, embedder_prefix="query: ") == prefixed_id


def test_planning_imports_no_torch(sweep_file, tmp_path):
    from tests.engine.test_pickled_weights import replace_safetensors

    replace_safetensors(directory := write_model(tmp_path / "legacy", *FAMILIES["modernbert"][:2]))
    path = sweep_file({"model": str(directory), "embedder": str(directory), "sampler": "stratified", "max_length": 64})
    program = "import kpray, sys; kpray.plan(*sys.argv[1:]); print({'torch', 'transformers'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program, path, tmp_path / "out"], text=True) == "set()\n"


def test_editing_a_pos_tagger_changes_the_trial_id(sweep_file, tiny_model, tmp_path, monkeypatch):
    (tmp_path / "own_taggers").mkdir()
    (module := tmp_path / "own_taggers" / "english.py").write_text("raise SystemExit('imported at planning')")
    monkeypatch.syspath_prepend(tmp_path)
    path = sweep_file({"method": "patternrank", "embedder": str(tiny_model), "pos_tagger": "own_taggers.english:tag"})
    original_id = kpray.plan(path, tmp_path / "out")["id"].item()
    module.write_text("def tag(words): return ['NN'] * len(words)")
    assert kpray.plan(path, tmp_path / "out")["id"].item() != original_id
