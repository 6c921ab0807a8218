"""Reading and writing .xlsx workbooks."""

import datetime

import openpyxl
import pytest

from kpray.corpora.formats.workbook import write_workbook
from kpray.corpora.reading import open_corpus, read_documents
from kpray.errors import InputError


@pytest.fixture
def save_workbook(tmp_path):
    def save_workbook(**rows_by_title):
        book = openpyxl.Workbook()
        for title, rows in rows_by_title.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path := tmp_path / "book.xlsx")
        return path

    return save_workbook


def test_written_cells_are_wrapped_text_and_are_read_back_unchanged(tmp_path):
    texts = ["=1+1", "007", "1/2", "#N/A", "TRUE", "a\r\nb\x0cc", "_x000D_", "<b>&amp;", " 绿茶 🍵"]
    with (path := tmp_path / "book.xlsx").open("wb") as file:
        write_workbook(file, ["text", "keyphrases"], ([text, ""] for text in texts))
    assert [row.fields["text"] for row in open_corpus(path).read_rows()] == texts
    for text_cell, label_cell in openpyxl.load_workbook(path).active.iter_rows(min_row=2):
        assert text_cell.data_type == "s" and text_cell.alignment.wrap_text and label_cell.number_format == "@"


def test_a_row_is_high_enough_for_its_text(tmp_path):
    with (path := tmp_path / "book.xlsx").open("wb") as file:
        write_workbook(file, ["text"], [["short"], ["word " * 200]])
    heights = openpyxl.load_workbook(path).active.row_dimensions
    assert heights[2].height <= 30 and heights[3].height >= 150


def test_a_cell_beyond_the_limit_is_refused(tmp_path):
    with (tmp_path / "book.xlsx").open("wb") as file, pytest.raises(InputError, match=r"row 3 .* 32,767 characters"):
        write_workbook(file, ["text"], [["short"], ["🍵" * 17_000]])


def test_a_typed_workbook_equals_its_csv(save_workbook, write_file):
    rows = [
        ["Labels, second round"],
        [],
        ["ID", "Text", "Key phrases"],
        [7.0, "Error 404 again", 404],
        [],
        [datetime.date(2026, 5, 1), "=Tea and rye", "tea\nrye"],
        ["c", "Hello", "-"],
        ["d", "Later"],
    ]
    path = save_workbook(Instructions=[["Fill in the last column"]], Labels=rows)
    csv_text = "id,text,keyphrases\n7,Error 404 again,404\n2026-05-01,=Tea and rye,tea;rye\nc,Hello,-\nd,Later,\n"
    assert read_documents(path) == read_documents(write_file("a.csv", csv_text))


def test_several_worksheets_of_documents_need_members(save_workbook):
    path = save_workbook(**{title: [["text", "keyphrases"], [f"{title} tea", "tea"]] for title in ("One", "Two")})
    with pytest.raises(InputError, match="the worksheets One, Two all have documents; set `members`"):
        read_documents(path)
    assert read_documents(path, members="Two")[0].text == "Two tea"


def test_a_phrase_beside_the_last_column_is_refused_with_its_row(save_workbook):
    with pytest.raises(InputError, match=r"book\.xlsx, row 2: 3 cells under 2 column names"):
        read_documents(save_workbook(Labels=[["text", "keyphrases"], ["tea and rye", "tea", "rye"]]))
