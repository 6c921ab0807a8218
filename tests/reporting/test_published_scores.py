"""A table's `paper:` entry."""

from itertools import product

import pytest

from kpray.errors import InputError
from kpray.reporting.aggregation import aggregate_table, validate_table
from kpray.reporting.published_scores import PublishedResults, PublishedScore
from kpray.reporting.render.latex import render_latex
from kpray.reporting.render.markdown import render_markdown
from kpray.reporting.spec import TableSpec
from kpray.sweep.spec import SweepSpec
from tests.reporting.helpers import capture_terminal_output, compile_latex, get_csv_column, requires_pdflatex

BERT = "google-bert/bert-base-uncased"


@pytest.fixture
def parse_spec(tmp_path):
    """Return a function that parses a table spec whose `figures` key is on line 8."""

    def parse(axes, *figures, table="split: test", paper="note: Three runs"):
        header = (
            f"tables:\n main:\n  {table}\n  paper:\n   source: Doe (2024)\n   {paper}\n   axes: {axes}\n   figures:"
        )
        (tmp_path / "sweep.yaml").write_text("\n    ".join([header, *figures]), encoding="utf-8")
        return SweepSpec.read(tmp_path / "sweep.yaml").tables["main"]

    return parse


def compute_column(name, spec, trials):
    return get_csv_column(aggregate_table("main", spec, trials), name)


def test_every_format_labels_a_published_score_and_never_bolds_it(parse_spec, make_trials):
    trials = make_trials(10, 12, sampler="random") + make_trials(20, 20, sampler="cluster")
    table = aggregate_table("main", parse_spec("sampler", "random: 99.5"), trials)
    assert "| Random | 11.00 ± 2.00 |\n| *paper* | *99.50* |\n| Cluster | **20.00** ± 0.00 |" in render_markdown(table)
    assert "Rows marked “paper” quote Doe (2024). Three runs." in render_markdown(table)
    assert r"\textsl{paper} & \textsl{99.50}" in render_latex(table)
    assert [row["paper"] for row in table.to_rows()] == [99.5, None]
    assert "\nrandom   11.00 ± 2.00\npaper    99.50" in capture_terminal_output(table)


def test_published_scores_follow_the_papers_metrics_and_may_have_a_spread(parse_spec, make_episodic_trials):
    spec = parse_spec(
        "k", "5: [1, null, 3 ± 0.5]", table="metric: [f1, recall]", paper="metric: [precision, recall, f1]"
    )
    table = aggregate_table("main", spec, make_episodic_trials({"f1": 7, "recall": 8, "f1_unseen": 9}, k=5))
    assert "| *paper* | *3.00 ± 0.50* |  |  |" in render_markdown(table)
    [row] = table.to_rows()
    assert (row["f1_paper"], row["f1_paper_spread"], row["recall_paper"]) == (3, 0.5, None)


def test_keys_are_parsed_like_grid_values_and_a_dash_is_an_unused_axis(parse_spec, make_trials):
    trials = (
        make_trials(1, source=None, learning_rate=1e-5) + make_trials(1, source=None) + make_trials(1, source="kp20k")
    )
    assert compute_column("paper", parse_spec("[source, learning_rate]", "none: {1e-5: 4, '-': 5}"), trials) == [
        4,
        5,
        None,
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [("rows: model", [4, None]), ("where: {model: tiny}", [None]), ("select: model", [None])],
)
def test_a_published_score_is_shown_only_for_its_model(parse_spec, make_trials, table, expected):
    trials = make_trials(1, dev=1, model=BERT) + make_trials(1, dev=2, model="tiny")
    assert compute_column("paper", parse_spec("model", f"{BERT}: 4", table=table), trials) == expected


@pytest.mark.parametrize(
    ("axes", "figures", "message"),
    [
        ("samplr", ["random: 1"], "line 7: unknown axis 'samplr'; did you mean 'sampler'"),
        ("[k, k]", ["5: {5: 1}"], "line 7: .* more than once"),
        ("sampler", ["random: 1", "clustr: 2"], "line 10: .*did you mean 'cluster'"),
        ("k", ["5: 1", "5: 2"], "line 10: '5' is given twice"),
        ("learning_rate", ["1e-5: 1", "0.00001: 2"], "line 10: the figures for learning_rate 1e-05 are given twice"),
        ("k", ["5: 1", "10: [1, 2]"], "line 10: expected a figure for each of f1, got 2"),
        ("k", ["5: 4.5%"], "line 9: a figure must be a finite number.*got '4.5%'"),
        ("k", ["5: .nan"], "line 9: a figure must be a finite number.*got 'nan'"),
        ("k", ["5: {random: 1}"], "line 9: .* more levels"),
        ("[k, sampler]", ["5: 1"], "line 9: expected figures by sampler"),
    ],
)
def test_an_invalid_entry_is_rejected_with_its_line(parse_spec, axes, figures, message):
    with pytest.raises(InputError, match=message):
        parse_spec(axes, *figures)


def test_published_scores_are_validated_against_the_grid(parse_spec, make_trials, caplog):
    trials = make_trials(1, model=BERT) + make_trials(1, model="tiny")
    validate_table("main", parse_spec("model", f"{BERT}: 4", table="where: {model: tiny}"), trials, ["f1"])
    assert not caplog.text
    validate_table("main", parse_spec("model", "scibert: 4"), trials, ["f1"])
    assert "no trial has: model = scibert" in caplog.text
    with pytest.raises(InputError, match=f"did you mean '{BERT}'"):
        validate_table("main", parse_spec("model", f"{BERT[:-1]}: 4"), trials, ["f1"])
    with pytest.raises(InputError, match="no trial has the axis 'k'"):
        validate_table("main", parse_spec("k", "5: 4"), trials, ["f1"])
    with pytest.raises(InputError, match="which the table does not show"):
        validate_table("main", parse_spec("model", "tiny: 4", paper="metric: recall"), trials, ["f1", "recall"])


@requires_pdflatex
def test_ten_rows_of_four_settings_and_four_metrics_fit_a_page_with_published_scores(make_episodic_trials, tmp_path):
    axes, metrics = ("model", "method", "split", "ways"), ("precision", "recall", "f1")
    keys = list(product([BERT, "R&D_$"], ["maml-protonet", *"abcd"], ["intra", "inter"], [5, 3]))
    scores = [dict.fromkeys([*metrics, "f1_unseen"], score) for score in (40, 48)]
    trials = [trial for key in keys for trial in make_episodic_trials(*scores, **dict(zip(axes, key, strict=True)))]
    paper = PublishedResults(
        "Doe & Roe", axes, metrics, {key: dict.fromkeys(metrics, PublishedScore(33.3)) for key in keys}
    )
    spec = TableSpec(rows=axes[:2], columns=axes[2:], metric=metrics, paper=paper)
    body = render_latex(aggregate_table("main", spec, trials))
    assert body.count("33.30") == 120
    assert "too large" not in compile_latex(body, tmp_path)
