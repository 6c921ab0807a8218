"""The separator between phrases is the one that the texts support."""

import csv
import io

import pytest

from kpray.corpora.loading import read_unlabelled_pool
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

COMMA_ROWS = [(f"Tea and {food}", f"tea, {food}") for food in ("bread", "cake", "rice")]


@pytest.fixture
def write_sheet(write_file):
    def write_sheet(rows):
        content = io.StringIO()
        csv.writer(content).writerows([("text", "keyphrases"), *rows])
        return write_file("sheet.csv", content.getvalue())

    return write_sheet


@pytest.mark.parametrize(
    ("other_rows", "text", "cell", "expected_phrases"),
    [
        ([], "Off to Athens, Georgia", "Athens, Georgia", ("Athens, Georgia",)),
        ([], "Add 2,4-dinitrophenol", "2,4-dinitrophenol", ("2,4-dinitrophenol",)),
        ([], "Run a|b twice", "a|b", ("a|b",)),
        ([], "Over TCP/IP", "TCP/IP", ("TCP/IP",)),
        (COMMA_ROWS, "Add 2,4-D to water", "water,2,4-D", ("water", "2,4-D")),
        (COMMA_ROWS, "A Q&A on jam", "Q&amp;A, jam", ("Q&A", "jam")),
        (COMMA_ROWS, "Salt, pepper and oil", "salt, pepper", ("salt", "pepper")),
        (COMMA_ROWS, "Salt and oil", "salt; oil", ("salt", "oil")),
        ([("Tea and jam", "tea; jam")] * 3, "Salt and oil", "salt, oil", ("salt", "oil")),
        ([("Tea and jam", "tea; jam")] * 3, "A Q&amp;A on jam", "Q&amp;A; jam", ("Q&amp;A", "jam")),
        ([("Tea and jam", "tea / jam")] * 3, "Salt and oil", "salt / oil", ("salt", "oil")),
        ([("Tea", "tea")] * 250, "Salt and oil", "salt | oil | sugar", ("salt", "oil", "sugar")),
        ([("Later", "")] * 250, "Salt and oil", "salt, oil, sugar", ("salt", "oil", "sugar")),
        ([], "Salt and oil", "'- salt\n- oil", ("salt", "oil")),
        ([], "Salt and oil", "[salt, oil]", ("salt", "oil")),
        ([], "On seasoning. Keywords: salt; oil", "salt; oil", ("salt", "oil")),
        ([], "Salt and oil. Keywords: salt, oil", "salt, oil", ("salt", "oil")),
        ([], "Athens, Georgia is not Athens", "Athens, Georgia", ("Athens, Georgia",)),
        ([("Green tea", "green_tea")] * 3, "Olive oil", "olive_oil", ("olive_oil",)),
        ([("绿茶和面包", "绿茶_面包")] * 3, "食盐和大米", "食盐_大米", ("食盐", "大米")),
    ],
)
def test_a_cell_is_split_as_the_texts_support(write_sheet, other_rows, text, cell, expected_phrases):
    assert read_documents(write_sheet([*other_rows, (text, cell)]))[-1].phrases == expected_phrases


@pytest.mark.parametrize("rows", [[COMMA_ROWS[0], ("A big, red bus", "big, red bus")], [("Tea", "drink, beverage")]])
def test_inconclusive_evidence_is_refused_until_the_separator_is_given(write_sheet, rows):
    path = write_sheet(rows)
    with pytest.raises(InputError, match=r"sheet.csv, line 2: .*`separator`"):
        read_documents(path)
    assert len(read_documents(path, separator=",")[0].phrases) == 2
    assert len(read_unlabelled_pool(path, {})[0]) == len(rows)


def test_splitting_a_cell_that_occurs_whole_logs_a_warning(write_sheet, caplog):
    assert read_documents(write_sheet([*COMMA_ROWS, ("A big, red bus", "big, red bus")]))[-1].phrases[0] == "big"
    assert "line 5: 'big, red bus' occurs whole in its text" in caplog.text


@pytest.mark.parametrize(
    ("text", "cell", "expected_phrases"),
    [
        ("Off to Athens, Georgia", "Athens, Georgia", ("Athens, Georgia",)),
        ("A bus to Athens, Georgia by night", "bus, Athens, Georgia, night", ("bus", "Athens, Georgia", "night")),
        ("We saw Peru, Chile and Cuba", "Peru, Chile", ("Peru", "Chile")),
        ("We saw Cuba, Peru, Chile.", "Peru, Chile", ("Peru", "Chile")),
        ("Unlike Peru, Chile is long. Chile exports copper", "Peru, Chile", ("Peru", "Chile")),
    ],
)
def test_a_qualified_name_keeps_its_comma_among_comma_separated_cells(write_sheet, text, cell, expected_phrases):
    assert read_documents(write_sheet([*COMMA_ROWS, (text, cell)]))[-1].phrases == expected_phrases


def test_tags_beside_html_keep_their_spaces_if_the_text_has_them(write_file):
    rows = [{"text": "<p>Some green tea</p>", "tags": "green tea"}]
    assert read_documents(write_file("a.jsonl", rows))[0].phrases == ("green tea",)
