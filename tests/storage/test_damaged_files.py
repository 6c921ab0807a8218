"""Manifests and records that lack keys or have values of the wrong type."""

import copy
import json
import shutil
from contextlib import suppress
from random import Random

import pytest

import kpray
from tests.sweep.projects import create_project, finish_sweep

MISSING = object()


def generate_mutations(value):
    """Yield copies of the JSON `value` in which one member is removed or has another type."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for replacement in (MISSING, None, "text", 7, [{}], {}, *generate_mutations(value[key])):
            mutation = copy.copy(value)
            if replacement is MISSING:
                del mutation[key]
            else:
                mutation[key] = replacement
            yield mutation


@pytest.mark.parametrize("pattern", ["sweep/manifest.json", "store/records/*.json"])
def test_a_damaged_member_gives_a_result_or_an_input_error(tmp_path, pattern):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    [stored_path] = out.glob(pattern)
    mutations = list(generate_mutations(json.loads(stored_path.read_text())))
    for mutation in Random(0).sample(mutations, 60):
        stored_path.write_text(json.dumps(mutation))
        with suppress(kpray.InputError):
            kpray.table(path, out)


@pytest.mark.parametrize(
    "change",
    [{"scores": MISSING}, {"seconds": "1"}, {"provenance": None}, {"scores": {"test": {"f1": "5"}}}, {"id": "other"}],
    ids=lambda change: next(iter(change)),
)
def test_an_incomplete_record_is_missing(tmp_path, change):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    [record_path] = out.glob("store/records/*.json")
    record = json.loads(record_path.read_text()) | change
    record_path.write_text(json.dumps({key: value for key, value in record.items() if value is not MISSING}))
    assert kpray.plan(path, out).attrs["missing"] == 1
    assert kpray.run(path, out, limit=0)["status"].tolist() == ["missing"]


@pytest.mark.parametrize("content", ['{"format": 1}', '{\n "format": 1,\n "gri', ""])
def test_run_replaces_a_damaged_manifest(tmp_path, content):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    (out / "sweep" / "manifest.json").write_text(content)
    with pytest.raises(kpray.InputError, match="absent or damaged"):
        kpray.table(path, out)
    assert kpray.run(path, out)["f1"].tolist() == [50]


def test_table_without_the_store_keeps_finished_tables(tmp_path):
    finish_sweep(path := create_project(tmp_path), out := tmp_path / "out")
    shutil.rmtree(out / "store")
    expected = {file: file.read_bytes() for file in (out / "sweep").iterdir()}
    with pytest.raises(kpray.InputError, match="holds no record of this sweep"):
        kpray.table(path, out)
    assert {file: file.read_bytes() for file in (out / "sweep").iterdir()} == expected
