"""The lower and upper bounds: zero-shot and full fine-tuning."""

from pathlib import Path

import pytest

from kpray.corpora.document import Document
from kpray.engine.hardware import Hardware
from kpray.methods import finetune, full_finetune, zero_shot
from kpray.methods.base import Evaluation, Training
from kpray.metrics.spans import compute_micro_scores
from kpray.models import find_model
from kpray.trials.config import TrialConfig

CPU = Hardware()


def create_document(text):
    return Document(text, text, tuple(text.split()))


@pytest.fixture
def model(tiny_model):
    return find_model(str(tiny_model), Path(), False)


def predict_zero_shot(model, documents, picks=(), **options):
    fitted = zero_shot.fit(Training(zero_shot.Options.from_config(options), model, picks), CPU)
    return zero_shot.predict(fitted, Evaluation(zero_shot.spec.decoding_class(), documents))


def test_zero_shot_depends_on_its_seed_and_on_no_label(model, demo):
    spans = predict_zero_shot(model, demo.test).spans
    assert (
        spans
        == predict_zero_shot(model, demo.test, demo.pool).spans
        != predict_zero_shot(model, demo.test, model_seed=1).spans
    )


def test_zero_shot_equals_the_initial_state_of_fine_tuning(model, demo):
    fitted = finetune.fit(Training(finetune.Options(learning_rate=1e-20, epochs=1), model, demo.pool[:1]), CPU)
    assert finetune.predict(fitted, Evaluation(finetune.Decoding(), demo.test)) == predict_zero_shot(model, demo.test)


def test_zero_shot_truncates_documents_and_adds_a_note(model):
    options = {"max_length": 8, "long_documents": "cut"}
    assert predict_zero_shot(model, [create_document("a b c d e f g h i")], **options).words_read == [6]
    assert "cut at 8 pieces" in zero_shot.spec.build_notes(zero_shot.Options.from_config(options), 0)[0]


def test_paper_recipe_of_full_fine_tuning_matches_table_7():
    config = {"target": "x", "method": "full-finetune", "recipe": "paper", "source": "y"}
    settings = TrialConfig.from_config(config, full_finetune, {}).settings
    expected = {"epochs": 5, "batch_size": 32, "learning_rate": 1e-5, "early_stopping": True, "patience": 3}
    expected |= {"check_every": 100, "adam_epsilon": 1e-6, "warmup": 0.01, "weight_decay": 0, "max_length": 512}
    assert {key: settings[key] for key in expected} == expected
    assert settings.keys().isdisjoint({"k", "source", "target_shares"})


def test_full_fine_tuning_learns_the_pool_and_downsamples_its_loss_curve(model, demo):
    options, pool = full_finetune.Options.from_config({"learning_rate": 0.02, "epochs": 30}), demo.pool[:20]
    fitted = full_finetune.fit(Training(options, model, pool, unlabelled=pool), CPU)
    spans = full_finetune.predict(fitted, Evaluation(full_finetune.Decoding.from_config({}), pool)).spans
    assert compute_micro_scores([document.spans for document in pool], spans).f1 > 80
    assert (fitted.report["steps"], len(fitted.report["losses"][0])) == (30 * 2, 50)
