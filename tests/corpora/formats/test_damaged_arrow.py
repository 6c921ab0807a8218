"""Damaged Arrow files and `save_to_disk` directories."""

import json

import pyarrow.ipc
import pytest

from kpray.corpora.reading import read_documents
from kpray.errors import InputError


@pytest.mark.parametrize("items", [None, 3, "train", [3], [{}], [{"filename": 3}]])
@pytest.mark.parametrize(("name", "key"), [("state.json", "_data_files"), ("dataset_dict.json", "splits")])
def test_an_index_in_the_wrong_shape_is_named(write_file, name, key, items):
    write_file("saved/data.arrow", b"")
    with pytest.raises(InputError, match=f"{name}: expected a JSON object with a list '{key}'"):
        read_documents(write_file(f"saved/{name}", json.dumps({key: items})).parent)


def test_a_string_that_is_not_utf8_is_an_input_error(tmp_path):
    table = pyarrow.table({"text": ["green tea"]})
    with pyarrow.ipc.new_stream(path := tmp_path / "data.arrow", table.schema) as writer:
        writer.write_table(table)
    path.write_bytes(path.read_bytes().replace(b"green", b"gr\xffen"))
    with pytest.raises(InputError, match=r"data\.arrow: not a readable Arrow stream: 'utf-8'"):
        read_documents(path, labelled=False)
