"""`kpray extract`: keyphrases with no labels and no saved model."""

import json

import pytest
from typer.testing import CliRunner

import kpray
from kpray.cli import app
from kpray.methods import DEFAULT_METHOD, METHODS

TEXTS = ["The rear brake squeals since I replaced the brake pads.", "", "My chain skips on the small sprocket."]


@pytest.fixture
def settings(tiny_model):
    keys = METHODS[DEFAULT_METHOD].spec.options_class.model_fields.keys() & {"model", "embedder"}
    return dict.fromkeys(keys, str(tiny_model))


def test_the_api_and_the_command_give_the_same_rows_and_ignore_labels(settings, tmp_path):
    rows = kpray.extract(TEXTS, top=2, settings=settings).to_dict("records")
    assert [len(row["keyphrases"]) for row in rows] == [2, 0, 2]
    assert all(phrase in row["text"] for row in rows for phrase in row["keyphrases"])
    corpus, output_path = tmp_path / "corpus.jsonl", tmp_path / "out.jsonl"
    corpus.write_text("\n".join(json.dumps({"text": text, "keyphrases": ["The"]}) for text in TEXTS))
    options = [f"--with={key}={value}" for key, value in settings.items()]
    assert CliRunner().invoke(app, ["extract", str(corpus), "-o", str(output_path), "--top=2", *options]).exit_code == 0
    assert list(map(json.loads, output_path.read_text().splitlines())) == rows


def test_one_short_text_suffices(settings):
    assert len(kpray.extract(["Brake pads"], top=1, settings=settings)["keyphrases"][0]) == 1


def test_a_bare_string_is_rejected_with_the_remedy():
    with pytest.raises(kpray.InputError, match="pass a list"):
        kpray.extract(TEXTS[0] * 10)
