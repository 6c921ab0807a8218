"""Fine-tuning a tagger: its labels, windows, stages, determinism and decoding."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModel, AutoTokenizer

from kpray.corpora.document import Document, Span
from kpray.corpora.words import split_words
from kpray.engine.callbacks import TrainerCallback
from kpray.engine.hardware import Hardware
from kpray.engine.pretrained import load_pretrained
from kpray.methods import finetune
from kpray.methods.base import Evaluation, Training
from kpray.methods.common.decoding import TagSet, add_repeated_phrases
from kpray.methods.finetune.settings import build_stages
from kpray.metrics.spans import compute_micro_scores
from kpray.models import find_model
from kpray.trials.evaluation import EvaluationSpec
from kpray.trials.execution import Job, execute_job

CPU = Hardware()
ARGMAX, CALIBRATED = finetune.Decoding(), finetune.Decoding.from_config({})


def create_document(text, *spans):
    return Document(text, text, tuple(text.split(" ")), tuple(Span(*span) for span in spans))


@pytest.fixture
def create_training(tiny_model, demo):
    def create(picks=demo.pool[:4], directory=tiny_model, **options):
        options = finetune.Options.from_config({"learning_rate": 0.02, **options})
        return Training(options, find_model(str(directory), Path(), False), picks, dev=demo.dev, unlabelled=demo.pool)

    return create


def fit_and_predict(training, documents, decoding=ARGMAX):
    return finetune.predict(finetune.fit(training, CPU), Evaluation(decoding, documents))


def test_minilm_learns_the_demo_from_ten_documents(create_training, minilm, demo):
    training = replace(create_training(demo.pool[:10], learning_rate="auto"), model=minilm)
    fitted = finetune.fit(training, Hardware.detect())
    prediction = finetune.predict(fitted, Evaluation(CALIBRATED, demo.test))
    assert compute_micro_scores([document.spans for document in demo.test], prediction.spans).f1 > 40
    assert (fitted.report["learning_rate"], len(fitted.report["losses"][0])) == (2e-4, 45)


def test_labels_beyond_the_first_window_are_learned(create_training):
    document = create_document("a b c d e f g h i j k l m n o p q r s t", (1, 2), (18, 20))
    prediction = fit_and_predict(create_training([document], max_length=8), [document])
    assert (prediction.words_read, prediction.spans) == ([20], [document.spans])


@pytest.mark.parametrize(("long_documents", "recall"), [("windows", 50), ("cut", 100)])
def test_gold_spans_beyond_the_first_window_are_scored_unless_truncated(create_training, long_documents, recall):
    text = "a b c d e f g h i j k l m n o p q r s t"
    training = create_training([create_document(text, (1, 2))], max_length=8, long_documents=long_documents)
    evaluation = EvaluationSpec("finetune", ARGMAX, {"test": [create_document(text, (1, 2), (18, 20))]})
    job = Job("finetune", training, 1, evaluations={"id": evaluation})
    [result] = execute_job(job, CPU)
    assert result.scores["test"]["recall"] == recall


@pytest.mark.parametrize(
    "labelled",
    [
        create_document("a \u200b b", (2, 3)),
        create_document("tokenization error", (0, 2)),
        create_document("a b c d", (0, 2), (2, 4)),
    ],
    ids=["a word without tokens", "a word of several tokens", "adjacent spans"],
)
def test_labels_are_aligned_with_their_words(create_training, labelled):
    assert fit_and_predict(create_training([labelled]), [labelled]).spans == [labelled.spans]


def test_types_are_learned_and_an_unseen_type_keeps_the_loss_finite(create_training):
    typed_document = create_document("a b c d", (0, 1, "x-y"), (2, 4, "z"))
    prediction = fit_and_predict(
        create_training([typed_document]), [typed_document, create_document("a b", (0, 1, "new"))]
    )
    assert prediction.spans[0] == typed_document.spans
    assert np.isfinite(prediction.scores["loss"])


def test_an_empty_document_gets_no_spans(create_training, demo):
    assert fit_and_predict(create_training(), [Document("", "", ()), demo.test[0]], CALIBRATED).spans[0] == ()


def write_model_with_roberta_tokenizer(model_type, directory):
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"):
        roberta = Path(hf_hub_download("FacebookAI/roberta-base", name)).parent
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model(model_type, vocab_size=50368, pad_token_id=1, max_position_embeddings=34, **sizes)
    AutoModel.from_config(config).save_pretrained(directory)
    AutoTokenizer.from_pretrained(roberta).save_pretrained(directory)
    return directory


def test_roberta_words_keep_their_leading_space_and_special_tokens_stay_text(tmp_path):
    tokenizer = load_pretrained(str(write_model_with_roberta_tokenizer("roberta", tmp_path)), CPU).tokenizer
    [[window], [special]] = tokenizer.split_into_windows([["Is", "this", "tokenization", "correct"], ["<pad>"]], 512)
    assert window.ids.tolist() == [0, 1534, 42, 19233, 1938, 4577, 2]
    assert 1 not in special.ids


@pytest.mark.parametrize("model_type", ["roberta", "modernbert", "deberta-v2"])
def test_other_encoders_learn_documents_longer_than_their_positions(model_type, create_training, demo, tmp_path):
    picks = demo.pool[:2]
    prediction = fit_and_predict(
        create_training(picks, write_model_with_roberta_tokenizer(model_type, tmp_path), min_steps=80), picks
    )
    assert min(prediction.words_read) > 34
    assert compute_micro_scores([document.spans for document in picks], prediction.spans).f1 > 70


def test_model_cache_does_not_change_the_result_of_a_seed(create_training, demo):
    load_pretrained.cache_clear()
    uncached = fit_and_predict(create_training(model_seed=2), demo.test, CALIBRATED)
    other = fit_and_predict(create_training(demo.pool[4:8], model_seed=1), demo.test, CALIBRATED)
    assert fit_and_predict(create_training(model_seed=2), demo.test, CALIBRATED) == uncached != other
    assert load_pretrained.cache_info().misses == 1


def test_a_prediction_depends_on_neither_the_other_documents_nor_the_gold_labels(create_training, demo):
    expected = fit_and_predict(create_training(), demo.test, CALIBRATED).spans
    fitted = finetune.fit(create_training(), CPU)
    unlabelled = [replace(document, spans=(), phrases=()) for document in demo.test]
    actual = [finetune.predict(fitted, Evaluation(CALIBRATED, [document])).spans[0] for document in unlabelled]
    assert actual == expected


def test_rate_threshold_tags_the_same_fraction_of_words_as_the_labels(create_training, demo):
    def compute_tagged_fraction(documents, spans):
        tagged_count = sum(end - start for document_spans in spans for start, end, _ in document_spans)
        return tagged_count / sum(len(document.words) for document in documents)

    actual = fit_and_predict(create_training(), demo.pool, finetune.Decoding(threshold="rate")).spans
    expected = compute_tagged_fraction(demo.pool[:4], [document.spans for document in demo.pool[:4]])
    assert compute_tagged_fraction(demo.pool, actual) == pytest.approx(expected, abs=0.002)


def test_dev_labels_matter_only_with_early_stopping(create_training, demo):
    def compute_losses(**options):
        return finetune.fit(create_training(min_steps=200, **options), CPU).report["losses"][0]

    assert len(compute_losses(early_stopping=True)) < len(compute_losses()) == 200
    assert fit_and_predict(replace(create_training(), dev=()), demo.test) == fit_and_predict(
        create_training(), demo.test
    )


def test_callbacks_receive_every_stage_and_the_early_stopping_scores(create_training, demo):
    class ScoreRecorder(TrainerCallback):
        def on_dev_score(self, trainer, score):
            scores.append(score)
            trainer.stop()

    scores, training = [], create_training(target_shares=(0.75, 1), early_stopping=True, check_every=3)
    fitted = finetune.fit(replace(training, source=demo.pool[10:11], callbacks=[ScoreRecorder()]), CPU)
    assert [len(curve) for curve in fitted.report["losses"]] == [3, 3]
    dev_loss = finetune.predict(fitted, Evaluation(ARGMAX, demo.dev)).scores["loss"]
    assert scores[1:] == [pytest.approx(-dev_loss, rel=1e-4)]


def test_gradual_stages_replace_source_documents_with_target_documents():
    actual = ["".join(stage) for stage in build_stages("ABCDE", "vwxyz", (0.2, 0.4, 0.6, 1))]
    assert actual == ["Avwxy", "ABvwx", "ABCvw", "ABCDE"]


def test_each_stage_continues_from_the_previous_weights(create_training, demo):
    gradual = replace(create_training(target_shares=(0.75, 1, 1)), source=demo.pool[10:11])
    curves = finetune.fit(gradual, CPU).report["losses"]
    assert [len(curve) for curve in curves] == [45] * 3
    assert curves[2][0] < 0.2 * curves[0][0]


@pytest.mark.parametrize(
    ("text", "predicted", "expected"),
    [
        ("Soy sauce or soy Sauce and soy", Span(3, 5), [Span(0, 2), Span(3, 5)]),
        ("IT fixed it, as IT does", Span(0, 1), [Span(0, 1), Span(5, 6)]),
        ("C is not C++ or C#, but c is", Span(0, 1), [Span(0, 1), Span(11, 12)]),
        ("A GPU or a gpu", Span(1, 2, "device"), [Span(1, 2, "device"), Span(4, 5, "device")]),
    ],
)
def test_repeats_of_a_predicted_phrase_are_marked_unless_they_mean_something_else(text, predicted, expected):
    assert list(add_repeated_phrases(Document("", text, split_words(text)), [predicted])) == expected


def test_decoding_inverts_label_encoding():
    typed_document = create_document("a b c d e", (0, 2, "x"), (2, 3, "x"), (4, 5, "y"))
    tag_set = TagSet.from_documents([typed_document])
    assert (
        tag_set.decode_greedy(np.eye(len(tag_set.names))[tag_set.encode_labels(typed_document)]) == typed_document.spans
    )


def test_bare_cased_vocabulary_preserves_case(tiny_model, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((tiny_model / name).read_bytes())
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\nThe\n")
    [[window]] = load_pretrained(str(tmp_path), CPU).tokenizer.split_into_windows([["The", "the"]], 8)
    assert window.ids.tolist() == [2, 6, 5, 3]
