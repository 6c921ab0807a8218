"""The LaTeX, Markdown and terminal formats, and their shared caption."""

import pytest

from kpray.reporting.render.caption import build_caption, build_note
from kpray.reporting.render.latex import escape_latex, render_latex
from kpray.reporting.render.markdown import render_markdown
from tests.reporting.helpers import build_table, capture_terminal_output, compile_latex, requires_pdflatex

SPECIAL_TEXTS = [
    "R&D_5%",
    "[first]",
    "*star",
    '~^\\{}<>|#$"',
    "Érdős façade ß ą ệ",
    "关键词 ключ 🙂",
    "two\n\nlines\x00",
    "",
]


for_each_format = pytest.mark.parametrize("render", [render_latex, render_markdown, capture_terminal_output])


@for_each_format
def test_a_failed_seed_is_counted_in_its_cell(make_trials, render):
    assert "(3 of 4)" in render(build_table(make_trials(1, 2, None, 3)))


@for_each_format
def test_a_cell_shows_how_many_trainings_are_distinct(make_trials, render):
    assert "(1 distinct)" in render(build_table(make_trials(1, 1, training_id="shared")))
    assert "distinct" not in render(build_table(make_trials(1, 1)))


@for_each_format
def test_one_trial_has_no_spread(make_trials, render):
    text = render(build_table(make_trials(12.5)))
    assert "12.50" in text
    assert "±" not in text and r"\pm" not in text


def test_ties_at_the_displayed_precision_are_all_bold(make_trials):
    table = build_table(
        make_trials(20.001, sampler="a") + make_trials(20.004, sampler="b") + make_trials(9, sampler="c")
    )
    assert render_markdown(table).count("**20.00**") == render_latex(table).count(r"\textbf") == 2


def test_only_rows_on_the_same_corpus_are_compared_for_bold(make_trials):
    rows = [(1, "x", "a"), (2, "x", "b"), (9, "y", "a")]
    trials = [trial for f1, target, name in rows for trial in make_trials(f1, target=target, sampler=name)]
    text = render_markdown(build_table(trials))
    assert text.count("**") == 2 and "**2.00**" in text and "on the same data" in text


def test_the_lowest_loss_is_bold(make_trials):
    trials = make_trials(1, metric="loss", sampler="a") + make_trials(2, metric="loss", sampler="b")
    assert "| a | **1.00** |\n| b | 2.00 |" in render_markdown(build_table(trials, metric="loss"))


def test_null_is_rendered_as_none_and_an_unused_axis_as_a_dash(make_trials):
    assert "| none | 1.00 |\n| – |" in render_markdown(
        build_table(make_trials(1, source=None) + make_trials(2), rows="source")
    )


def test_the_caption_is_short_and_the_note_explains_the_numbers(make_trials):
    trials = [trial for k in (5, 10) for trial in make_trials(1, 2, target="inspec", k=k, notes=("Model-labelled.",))]
    details = "± sample standard deviation over model seed (2 trials per cell). Fixed: target = Inspec. Model-labelled."
    default, custom = build_table(trials, spread="std"), build_table(trials, spread="std", caption="Ours")
    assert (build_caption(default), build_note(default)) == ("Test F1 on Inspec by k.", f"Mean {details}")
    assert (build_caption(custom), build_note(custom)) == ("Ours.", f"Test F1: mean {details}")


def test_markdown_keeps_names_as_text(make_trials):
    text = render_markdown(build_table(make_trials(1, name="a|b *c* <i> _d_ e_f"), rows="name", caption="1. First"))
    assert r"| a\|b \*c\* \<i\> \_d\_ e_f |" in text
    assert "\n1\\. First" in text


def test_the_terminal_does_not_parse_names_as_markup(make_trials):
    text = capture_terminal_output(
        build_table(make_trials(1, name="[/red] :smile:"), rows="name", caption="[bold]Ours")
    )
    assert "[/red] :smile:" in text and "[bold]Ours" in text


@pytest.mark.parametrize("width", [10, 30, 45, 60, 80, 200])
def test_a_narrow_terminal_truncates_nothing(make_trials, width):
    model, sizes = "sentence-transformers/all-MiniLM-L6-v2", range(10, 18)
    text = capture_terminal_output(
        build_table([trial for k in sizes for trial in make_trials(k, k + 1, model=model, k=k)], rows="model"), width
    )
    assert all(f"{k}.50" in text for k in sizes)
    assert model in "".join(text.split())


def test_latex_escapes_special_characters_and_accents():
    assert escape_latex("R&D_5% é 中 a--b") == r"R\&D\_5\% \'{e} {[}U+4E2D{]} a-{}-b"


@requires_pdflatex
def test_latex_compiles_with_any_text(make_trials, tmp_path):
    trials = [
        trial
        for name in SPECIAL_TEXTS
        for value in ("f_1", "[x]")
        for trial in make_trials(1, 2, None, notes=(name,), **{"[a_1]": name, "*b&": value})
    ]
    tables = [
        build_table(trials, rows="[a_1]", columns="*b&", caption="".join(map(chr, range(0x180)))[::2]),
        build_table(trials, rows="*b&", columns="[a_1]", caption="".join(map(chr, range(0x180)))[1::2]),
        build_table(make_trials(None), table_name="résumé_1"),
    ]
    body = "".join(map(render_latex, tables))
    compile_latex(body, tmp_path)
