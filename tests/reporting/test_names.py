"""Display names of axes, values and metrics."""

import pytest

from kpray.errors import InputError
from kpray.reporting.aggregation import validate_table
from kpray.reporting.render.latex import render_latex
from kpray.reporting.render.markdown import render_markdown
from kpray.reporting.spec import TableSpec
from tests.reporting.helpers import build_table, capture_terminal_output


@pytest.fixture
def trials(make_trials):
    rows = [("finetune", 1e-05, None), ("my_method", 0.001, "kp20k")]
    return [t for m, rate, source in rows for t in make_trials(1, method=m, learning_rate=rate, source=source)]


def test_default_names_apply_to_documents_but_not_to_the_terminal_or_csv(trials):
    table = build_table(trials)
    assert "| Method | Learning rate | Source |" in (markdown := render_markdown(table))
    assert "| Fine-tuning | 1e-5 | none |" in markdown and "| my_method | 0.001 | KP20k |" in markdown
    assert "learning_rate" in (terminal := capture_terminal_output(table)) and "finetune" in terminal
    assert table.to_rows()[0]["method"] == "finetune"


def test_user_names_apply_to_every_format_as_text(trials):
    names = {"learning_rate": "lr", "learning_rate=1e-5": "low", "source = null": "R&D 5%", "f1": "span F", "method": 7}
    table = build_table(trials, names=names)
    assert "| 7 | lr | Source | Test span F |" in render_markdown(table)
    assert r"Fine-tuning & low & R\&D 5\%" in render_latex(table)
    assert "R&D 5%" in capture_terminal_output(table)


def test_models_keep_their_full_names_if_the_short_ones_are_equal(make_trials):
    trials = [trial for model in ("a/bert", "b/bert", "a/t5") for trial in make_trials(1, model=model)]
    rows = render_markdown(build_table(trials)).splitlines()[2:5]
    assert [row.split()[1] for row in rows] == ["a/bert", "b/bert", "t5"]


@pytest.mark.parametrize(("key", "hint"), [("finetune", "method=finetune"), ("methd=finetune", "method"), ("f", "f1")])
def test_an_unknown_key_is_rejected_with_a_suggestion(trials, key, hint):
    with pytest.raises(InputError, match=f"got '{key}'; did you mean '{hint}'"):
        validate_table("main", TableSpec(names={key: "Ours"}), trials, ["f1"])


def test_an_unknown_value_causes_a_warning(trials, caplog):
    validate_table("main", TableSpec(names={"method=finetuned": "Ours"}), trials, ["f1"])
    assert "did you mean 'finetune'" in caplog.text
