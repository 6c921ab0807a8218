"""LaTeX tables fit the page, as pdflatex measures it."""

import re
from pathlib import Path

import pytest

from kpray.reporting.render.latex import render_latex
from tests.reporting.helpers import build_table, compile_latex, requires_pdflatex

LABELS = ["a", "WWW MMM " * 9, "/data/" + "checkpoints_0123456789" * 5, "关键词抽取" * 3]


@pytest.fixture
def build_tables(make_trials):
    def build(width):
        def list_trials(names, sizes, groups=("g",)):
            keys = [(group, name, k) for group in groups for name in names for k in sizes]
            return [t for group, name, k in keys for t in make_trials(88.8, 18.8, None, group=group, name=name, k=k)]

        tables = [build_table(list_trials(["a", label], range(100, 100 + n))) for label in LABELS for n in (1, 3, 12)]
        tables += [build_table(list_trials(LABELS, [5]), rows="k", columns="name")]
        tables += [build_table(list_trials(["a", "b"], [5, 10]), metric=["f1", "recall", "precision"])]
        tables += [build_table(list_trials(range(35), range(5), groups=["first", "second"]))]
        return [render_latex(build_table(t.layout.trials, **t.spec.model_dump() | {"width": width})) for t in tables]

    return build


@requires_pdflatex
@pytest.mark.parametrize(
    ("width", "options"), [("page", "10pt"), ("page", "11pt,twocolumn"), ("column", "10pt,twocolumn")]
)
def test_wide_and_long_tables_fit_the_page(build_tables, tmp_path, width, options):
    sources = build_tables(width)
    assert any("table*" in source for source in sources) == (width == "page")
    if width == "page":
        sources += [path.read_text() for path in Path(__file__).parents[3].glob("results/*/*.tex")]
    log = compile_latex(r"\clearpage".join(sources), tmp_path, options)
    assert re.findall(r"Overfull.*|Float too large.*", log) == []


def test_a_long_table_continues_without_losing_a_row(make_trials):
    trials = [trial for index in range(150) for trial in make_trials(index, name=f"row{index}")]
    source = render_latex(build_table(trials))
    assert re.findall(r"row(\d+) &", source) == list(map(str, range(150)))
    assert source.count(r"\caption") == 1 and source.count("(continued)") == source.count(r"\begin{table}") - 1 > 1
