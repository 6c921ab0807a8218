"""Long input is read or refused within limits on memory and CPU time."""

import gzip
import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

from kpray.corpora.formats.streams import MAX_DOCUMENT_CHARACTERS
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

INSPECTION_SCRIPT = """
import resource, sys
from kpray.corpora.inspection import inspect_file
from kpray.errors import InputError

resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        report = inspect_file(path)
        print(report["spans"], report["absent_phrases"])
    except InputError as error:
        print(error)
"""


def inspect_with_resource_limits(paths):
    result = subprocess.run([sys.executable, "-c", INSPECTION_SCRIPT, *map(str, paths)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_gigabytes_in_one_document_are_refused_without_being_read(write_file):
    def write_gzip_bomb(name, start, repeated_text):
        return write_file(
            name,
            gzip.compress(start.encode()) + gzip.compress(repeated_text.encode() * (2**22 // len(repeated_text))) * 500,
        )

    def write_sparse_file(name):
        with (path := write_file(name, "a\n")).open("r+b") as file:
            file.truncate(2**31)
        return path

    line = "a" * 1000
    write_sparse_file("brat/a.txt")
    expected_prefixes = {
        write_gzip_bomb("a.jsonl.gz", '{"text": "a"}\n{"text": "', "a"): "a.jsonl.gz, line 2: the line",
        write_gzip_bomb("a.json.gz", '[{"text": "a"}, {"text": "', "a"): "a.json.gz, line 1, item 2: the item",
        write_gzip_bomb("a.csv.gz", "text\n", "a"): "a.csv.gz, line 2: the line",
        write_gzip_bomb("quote.csv.gz", 'text\n"', f"{line}\n"): "quote.csv.gz, line 2: the row",
        write_gzip_bomb("a.txt.gz", "a O\n\n", "a" * 1021 + " O\n"): "a.txt.gz, line 3: the document",
        write_sparse_file("texts/a.txt").parent: "a.txt, line 2: the line",
        write_file("brat/a.ann", ""): "a.txt, line 2: the file",
    }
    for message, expected_prefix in zip(
        inspect_with_resource_limits(expected_prefixes), expected_prefixes.values(), strict=True
    ):
        assert f"{expected_prefix} is longer than the limit of 10,000,000 characters" in message


def test_long_documents_below_the_limit_take_no_quadratic_time(write_file):
    length, item_count = 1_000_000, 100_000
    rows = [
        {"text": "<p>" + "<a é" * (length // 4) + " tea", "keyphrases": ["tea"]},
        {"text": "a" * length, "keyphrases": "['" + "a" * length},
        {"text": "a" + " " * length + "é" * length, "keyphrases": "[" + "'a' " * item_count},
        {
            "text": " ".join(f"w{index}" for index in range(2 * item_count)),
            "keyphrases": [f"w{index}x" for index in range(item_count)],
        },
    ]
    paths = [write_file(f"{index}.json", json.dumps([row])) for index, row in enumerate(rows)]
    write_file("a.txt", "😀 a " * item_count)
    paths.append(
        write_file(
            "a.ann", "".join(f"T{index}\tX {5 * index + 3} {5 * index + 4}\ta\n" for index in range(0, item_count, 10))
        )
    )
    assert inspect_with_resource_limits(paths) == ["1 0", "0 1", "0 1", f"0 {item_count}", f"{item_count // 10} 0"]


def test_the_limit_applies_to_a_parquet_document(tmp_path):
    pyarrow.parquet.write_table(
        pyarrow.table({"text": ["a", "a" * (MAX_DOCUMENT_CHARACTERS + 1)]}), tmp_path / "a.parquet"
    )
    with pytest.raises(InputError, match="row 2: the document is longer than the limit"):
        read_documents(tmp_path / "a.parquet", labelled=False)


def test_an_array_on_one_line_may_be_longer_than_the_limit(write_file):
    path = write_file("a.json", json.dumps([{"text": "a", "page": "b" * (MAX_DOCUMENT_CHARACTERS // 2)}] * 5))
    assert len(read_documents(path, labelled=False)) == 5
