"""A value that the user sets is the value that runs, and equivalent settings train once."""

import json

import pytest
import transformers

import kpray
from kpray.engine.hardware import Hardware
from kpray.methods import finetune


@pytest.fixture
def write_sweep(sweep_file, tiny_model):
    """Like `sweep_file`, but the blocks leave `epochs` and `min_steps` at their defaults."""

    def write(*blocks):
        content = json.loads((path := sweep_file()).read_text())
        base = {"target": "own", "method": "finetune", "model": str(tiny_model), "sampler": "random", "k": 8}
        path.write_text(json.dumps(content | {"grid": [base | block for block in blocks]}, indent=1))
        return path

    return write


@pytest.fixture
def plan_sweep(write_sweep, tmp_path):
    return lambda *blocks: kpray.plan(write_sweep(*blocks), tmp_path / "out")


def test_epochs_give_the_number_of_steps(write_sweep, plan_jobs):
    jobs = plan_jobs(write_sweep({"epochs": [1, 3]})).jobs
    assert [len(finetune.fit(job.training, Hardware()).report["losses"][0]) for job in jobs] == [2, 6]


@pytest.mark.parametrize("method", ["finetune", "blend", "full-finetune", "span-tagger"])
def test_epochs_disable_only_the_default_min_steps(method):
    options_class = kpray.methods.METHODS[method].spec.options_class
    assert options_class.from_config({"epochs": 2}).min_steps == 0 < options_class.from_config({}).min_steps
    assert options_class.from_config({"epochs": 2, "min_steps": 7}).min_steps == 7


def test_train_runs_the_given_epochs(sweep_file, tiny_model, tmp_path):
    settings = {"model": str(tiny_model), "epochs": 2}
    kpray.train(tmp_path / "dev.jsonl", tmp_path / "model", method="finetune", folds=0, settings=settings)
    assert len(json.loads((tmp_path / "model" / "kpray.json").read_text())["fit"]["losses"][0]) == 4


@pytest.mark.parametrize(
    "setting", [{"max_length": 600}, {"early_stopping": True}, {"patience": 9}, {"target_shares": [0.5, 1]}], ids=str
)
def test_train_rejects_a_setting_that_it_would_ignore(sweep_file, tiny_model, tmp_path, setting):
    settings = {"model": str(tiny_model), **setting}
    with pytest.raises(kpray.InputError, match=next(iter(setting))):
        kpray.train(tmp_path / "dev.jsonl", tmp_path / "model", method="finetune", folds=0, settings=settings)


@pytest.mark.parametrize(
    ("block", "keeps_id"),
    [
        ({"epochs": 22}, False),
        ({"epochs": 23}, True),
        ({"epochs": 2, "recipe": "paper", "min_steps": 0}, True),
        ({"epochs": 22, "method": "full-finetune"}, False),
        ({"epochs": 23, "method": "full-finetune"}, True),
        ({"epochs": 44, "method": "blend", "tagger_from": 8}, False),  # each half is one batch
        ({"epochs": 45, "method": "blend", "tagger_from": 8}, True),
    ],
    ids=str,
)
def test_an_id_changes_only_where_min_steps_would_add_epochs(plan_sweep, tiny_model, block, keeps_id):
    block = block | {"embedder": str(tiny_model)}
    assert (plan_sweep(block)["id"].item() == plan_sweep({"min_steps": 45} | block)["id"].item()) == keeps_id


@pytest.mark.parametrize(
    ("block", "job_count"),
    [
        ({"epochs": [2, 5], "min_steps": 45}, 1),
        ({"min_steps": [0, 10, 11, 12]}, 2),
        ({"learning_rate": ["auto", 2e-4, 5e-5]}, 2),
        ({"batch_size": [4, 8, 16, 32]}, 2),
        ({"recipe": "paper", "patience": [1, 2], "dev_size": 0}, 1),
        ({"recipe": "paper", "patience": [1, 2]}, 2),
        ({"method": "manner", "support_size": [None, 8, 9, 2]}, 2),
        ({"method": "blend", "tagger_from": [2, 8, 9, 20]}, 2),
        ({"method": "blend", "tagger_from": 8, "epochs": 23, "min_steps": [0, 45]}, 2),
    ],
    ids=str,
)
def test_equivalent_settings_share_one_training(write_sweep, plan_jobs, tiny_model, block, job_count):
    jobs = plan_jobs(write_sweep(block | {"embedder": str(tiny_model)})).jobs
    assert [len(job.evaluations) for job in jobs] == [1] * job_count


def test_a_trial_does_not_list_a_source_that_it_ignores(plan_sweep):
    trials = plan_sweep({"method": "blend", "k": [8, 20], "source": [None, "demo-abstracts"]})
    assert list(zip(trials["k"], trials["source"].notna(), strict=True)) == [(8, False), (20, False), (20, True)]


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"method": "blend", "source": "demo-abstracts"}, "no trial trains on `source`"),
        ({"method": "manner", "source": "demo-abstracts", "steps": 0}, "no trial trains on `source`"),
        ({"method": "tagger", "steps": 3, "epochs": 2}, "`steps` overrides `epochs`"),
        ({"max_length": [512, 513]}, "max_length must be at most 512"),
        ({"method": "zero-shot", "max_length": 1024}, "max_length must be at most 512"),
        ({"early_stopping": True, "dev_size": 0}, "early_stopping needs dev documents"),
        ({"method": "span-match", "split": "inter", "ways": 2, "train_episodes": 1001}, "at most 1000"),
    ],
    ids=str,
)
def test_a_value_that_cannot_run_is_rejected(plan_sweep, block, message):
    with pytest.raises(kpray.InputError, match=rf"line \d+: .*{message}"):
        plan_sweep(block)


@pytest.mark.parametrize("model_type", ["bert", "roberta", "xlm-roberta", "mpnet", "distilbert", "deberta-v2"])
def test_planning_reads_the_limits_that_the_engine_applies(tmp_path, model_type):
    import torch

    from kpray.engine.pretrained import Pretrained
    from kpray.methods.common.validation import read_encoder_shape
    from kpray.models import ModelFiles

    config = transformers.AutoConfig.for_model(model_type, max_position_embeddings=66)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        encoder = Pretrained(transformers.AutoModel.from_config(config), None)
    expected = encoder.hidden_size, config.num_hidden_layers, encoder.max_length
    assert read_encoder_shape(ModelFiles("local", "revision", 0, tmp_path)) == expected
