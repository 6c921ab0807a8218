"""Corpora in memory and saved Hugging Face datasets give the same documents as the same rows in a file."""

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus, read_unlabelled_pool
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec, expand_corpus_entry
from kpray.errors import InputError

ROWS = [
    {"id": "a", "text": "The kiln cracks wet clay.", "keyphrases": ["kiln", "wet clay"]},
    {"id": "b", "text": "Nothing to see.", "keyphrases": []},
    {"id": "c", "text": "Glaze runs.", "keyphrases": None},
]
TAG_NAMES = ["O", "B-Tool", "I-Tool"]


def make_tagged_dataset(name, row_count=2):
    columns = {
        "tokens": [["A", "wire", "cutter", f"{name}{index}"] for index in range(row_count)],
        "ner_tags": [[0, 1, 2, 0]] * row_count,
    }
    features = {"tokens": datasets.List(datasets.Value("string")), "ner_tags": [datasets.ClassLabel(names=TAG_NAMES)]}
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


@pytest.fixture
def dataset_dict():
    row_counts = {"train": 5, "validation": 2, "test": 3}
    return datasets.DatasetDict({name: make_tagged_dataset(name, count) for name, count in row_counts.items()})


def summarize_entry(entry):
    return load_corpus(CorpusSpec(**expand_corpus_entry(entry)), SubsampleConfig()).summary


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        pd.DataFrame,
        pa.Table.from_pylist,
        lambda rows: pd.DataFrame(rows).set_index("id"),
        lambda rows: pa.Table.from_pylist(rows).to_pandas(),
        lambda rows: pd.DataFrame(rows).convert_dtypes(dtype_backend="pyarrow"),
        datasets.Dataset.from_list,
        lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
        lambda rows: datasets.Dataset.from_list(rows[::-1]).select([2, 1, 0]),
        lambda rows: datasets.Dataset.from_list(rows).to_iterable_dataset(),
    ],
)
def test_rows_in_memory_equal_rows_in_a_file(write_file, convert):
    assert read_documents(convert(ROWS)) == read_documents(write_file("rows.jsonl", ROWS))


@pytest.mark.parametrize("convert", [list, tuple, np.array, pd.Series])
def test_strings_are_texts_with_row_numbers_as_ids(convert):
    documents, skipped_count = read_unlabelled_pool(convert(["wet clay", "", "dry clay"]), {})
    assert [(document.id, document.text) for document in documents] == [("1", "wet clay"), ("3", "dry clay")]
    assert skipped_count == 1


@pytest.mark.parametrize("keep_default_na", [True, False])
def test_a_blank_cell_of_a_data_frame_is_unlabelled_as_in_csv(write_file, keep_default_na):
    path = write_file("sheet.csv", "id,text,keyphrases\n1,The kiln cracks clay,kiln; clay\n2,Hello,-\n3,Glaze runs,\n")
    assert read_documents(pd.read_csv(path, keep_default_na=keep_default_na)) == read_documents(path)


def test_class_labels_become_names_in_every_container(tmp_path):
    dataset = make_tagged_dataset("row")
    dataset.save_to_disk(tmp_path / "saved", num_shards=2)
    dataset.to_parquet(tmp_path / "rows.parquet")
    for source in (dataset, tmp_path / "saved", tmp_path / "rows.parquet"):
        documents = read_documents(source)
        assert [(document.words[-1], document.spans) for document in documents] == [
            (f"row{index}", ((1, 3, "Tool"),)) for index in range(2)
        ]
        assert read_documents(source, tag_names=["O", "B-X", "I-X"])[0].spans == ((1, 3, "X"),)


def test_the_splits_of_a_dataset_dict_are_the_splits_of_a_corpus(dataset_dict, tmp_path, write_file):
    dataset_dict.save_to_disk(tmp_path / "saved")
    files = {
        role: write_file(f"{role}.jsonl", dataset_dict[name].to_list())
        for role, name in {"train": "train", "dev": "validation", "test": "test"}.items()
    }
    expected = summarize_entry(files | {"tag_names": TAG_NAMES})
    assert expected.counts == {"pool": 5, "dev": 2, "test": 3}
    for entry in (dataset_dict, {"train": dataset_dict}, {"train": tmp_path / "saved"}):
        assert summarize_entry(entry) == expected


def test_a_single_table_of_a_dataset_dict_is_its_train_split(dataset_dict, tmp_path):
    dataset_dict.save_to_disk(tmp_path / "saved")
    for source in (dataset_dict, tmp_path / "saved"):
        assert inspect_file(source)["documents"] == 5
        assert inspect_file(source, members="test")["documents"] == 3
        with pytest.raises(InputError, match="has the splits train, validation, test"):
            inspect_file(source, members="dev")


def test_a_changed_label_changes_the_cached_summary():
    rows = [{"text": f"The kiln {index} cracks", "keyphrases": ["kiln"]} for index in range(10)]
    before = summarize_entry(rows)
    assert repr(expand_corpus_entry(rows)) == repr(expand_corpus_entry([*rows]))
    rows[0]["keyphrases"] = ["cracks"]
    assert summarize_entry(rows).digests != before.digests


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "<list>: no documents"),
        (["text", 7], "<list>, row 2: expected a string or a dict, found 7"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "<DataFrame>: two columns are named 'text'"),
        (pd.DataFrame({"review": ["a"]}), "<DataFrame>, row 1: no text column among: review"),
    ],
)
def test_invalid_data_is_refused_with_its_row(data, message):
    with pytest.raises(InputError, match=message):
        inspect_file(data)
