"""`--format transformers`: the saved directory gives kpray's spans in a process that cannot import kpray."""

import json
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, RobertaConfig, RobertaModel, RobertaTokenizer, set_seed

import kpray
from kpray.corpora.document import Document, Span
from kpray.corpora.words import split_words
from kpray.extractor.distillation import build_examples
from kpray.extractor.student import ENGLISH_STUDENT, MULTILINGUAL_STUDENT, select_default_student
from kpray.methods.common.decoding import TagSet

DEVICES, DISHES = ["kettle", "toaster oven", "thermomixer"], ["green tea", "ratatouille", "pie"]
TEMPLATES = ["My {} ruins {}, sadly.", "Can a {} make {}?", "With this {}, I burnt the {} again"]
ROWS = [
    {"text": f"{template.format(device, dish)} {suffix}".strip(), "DEVICE": device, "side dish": dish}
    for suffix in ("", "Help!", "Any advice?", "Thanks.")
    for template in TEMPLATES
    for device in DEVICES
    for dish in DISHES
]
TEXTS = [row["text"] for row in ROWS]
RUN_MODEL_CARDS = """
import json, pathlib, sys
sys.modules["kpray"] = None
results = []
for directory in sys.argv[1:]:
    code = pathlib.Path(directory, "README.md").read_text().split("```")[1].removeprefix("python")
    exec(code.replace("PATH_OF_THIS_DIRECTORY", directory).replace("print", "list"))
    rows = tagger(json.loads(pathlib.Path("texts.json").read_text()))
    results.append([[[int(item["start"]), int(item["end"]), item["entity_group"]] for item in row] for row in rows])
print(json.dumps(results))
"""


def make_labelled_row(row):
    starts = {name: row["text"].index(row[name]) for name in ("DEVICE", "side dish")}
    spans = [{"start": start, "end": start + len(row[name]), "type": name} for name, start in starts.items()]
    return {"text": row["text"], "spans": spans}


LABELLED = list(map(make_labelled_row, ROWS[::4]))


@pytest.fixture(scope="module")
def tiny_roberta(tmp_path_factory):
    """Its byte-level tokenizer marks no word boundaries for transformers, and splits the longer words."""
    (trainer := ByteLevelBPETokenizer()).train_from_iterator(
        TEXTS, 330, special_tokens=["<s>", "<pad>", "</s>", "<unk>"]
    )
    trainer.save_model(str(directory := tmp_path_factory.mktemp("roberta")))
    RobertaTokenizer.from_pretrained(directory).save_pretrained(directory)
    set_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    RobertaModel(RobertaConfig(vocab_size=340, max_position_embeddings=66, **sizes)).save_pretrained(directory)
    return directory


def test_transformers_alone_gives_kprays_spans_and_types(tiny_model, tiny_roberta, tmp_path):
    tagger_settings = {"learning_rate": 0.01, "mark_repeats": False}
    cases = {
        "copied": ({"method": "finetune", "settings": {"model": str(tiny_model), **tagger_settings}}, {}),
        "continued": ({"method": "finetune", "settings": {"model": str(tiny_roberta), **tagger_settings}}, {}),
        "distilled": (
            {"method": "finetune", "settings": {"model": str(tiny_model), **tagger_settings}},
            {"student_tokens": 5000, "student": ENGLISH_STUDENT},
        ),
    }
    texts, expected = [*TEXTS[1::10], " ".join(TEXTS[:12])], []
    for name, (options, student) in cases.items():
        kpray.train(LABELLED, tmp_path / "model", pool=TEXTS, folds=0, replace=True, **options)
        rows = kpray.load(tmp_path / "model").predict(texts)
        expected.append([[[span[key] for key in Span._fields] for span in row["spans"]] for row in rows])
        scores = kpray.train(
            LABELLED, tmp_path / name, pool=TEXTS, folds=0, format="transformers", **options, **student
        )
        assert scores["agreement_f1"][0] > 90
        assert ModelCard.load(tmp_path / name / "README.md").data.pipeline_tag == "token-classification"
        strategy = "simple" if name == "continued" else "first"  # Only "first" never returns a part of a word.
        assert f'aggregation_strategy="{strategy}"' in (tmp_path / name / "README.md").read_text()
    (tmp_path / "texts.json").write_text(json.dumps(texts))
    command = [sys.executable, "-c", RUN_MODEL_CARDS, *cases]
    copied, *trained = json.loads(subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)
    assert copied == expected[0] and {span[2] for span in copied[0]} == {"DEVICE", "side dish"}
    for actual, expected_rows in zip(trained, expected[1:], strict=True):
        assert actual[:-1] == expected_rows[:-1]
        assert actual[-1][-1][1] > 0.9 * len(texts[-1]), "a text longer than the model's limit is read to its end"


def test_train_reports_the_cost_and_the_directory_is_replaceable_but_not_for_predict(tiny_model, tmp_path):
    options = {"method": "ranker", "settings": {"embedder": str(tiny_model)}, "student": str(tiny_model), "pool": TEXTS}
    options |= {"format": "transformers", "student_tokens": 500}
    scores = kpray.train(LABELLED, tmp_path / "model", **options).iloc[0]
    assert scores["held_out_documents"] == 9 and scores["kpray_f1"] > 0
    card = (tmp_path / "model/README.md").read_text()
    assert f"is {scores['transformers_f1']:.1f}, against {scores['kpray_f1']:.1f}" in card
    assert "It was trained on 18 labelled texts" in card and "It was then trained on 27 labelled texts" in card
    kpray.train(LABELLED, tmp_path / "model", folds=0, replace=True, **options)
    with pytest.raises(kpray.InputError, match="is in the transformers format"):
        kpray.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"), [({"format": "onnx"}, "unknown format"), ({"student": "x"}, "need --format")]
)
def test_invalid_options_are_rejected_before_training(options, message, tmp_path):
    with pytest.raises(kpray.InputError, match=message):
        kpray.train(LABELLED, tmp_path / "model", **options)


def test_every_token_of_a_span_is_labelled_and_adjacent_spans_stay_apart(tiny_model):
    text, tokenizer = "a thermomixer pie, b", AutoTokenizer.from_pretrained(tiny_model)
    document = Document("", text, split_words(text), (Span(1, 2), Span(2, 3)))
    (example,) = build_examples(document, tokenizer, TagSet(["KEY"]), 32)
    continuation = [2] * (len(tokenizer.tokenize("thermomixer")) - 1)
    assert continuation and example.labels.tolist() == [0, 0, 1, *continuation, 1, 0, 0, 0]


@pytest.mark.parametrize(("text", "expected"), [("green tea", ENGLISH_STUDENT), ("机器学习 GPU", MULTILINGUAL_STUDENT)])
def test_the_default_student_can_read_the_script(text, expected):
    assert select_default_student([Document("", text, split_words(text))]) == expected
