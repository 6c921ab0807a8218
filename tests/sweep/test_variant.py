"""`--set`, `--where`, and sweeps that are written as dicts."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import kpray
from kpray.errors import InputError
from kpray.sweep.spec import SweepSpec
from kpray.sweep.variant import Variant, parse_assignments
from tests.sweep.projects import create_project, finish_sweep, read_files

BLOCK = {"target": "demo", "method": "finetune", "sampler": "random", "k": [5, 10], "learning_rate": 1e-5}
BLOCK |= {"data_seed": [1, 2], "model_seed": [3, 4], "zip": ["data_seed", "model_seed"]}


def list_settings(keys, overrides=(), where=()):
    variant = Variant(parse_assignments("--set", overrides), parse_assignments("--where", where))
    points = SweepSpec.read({"grid": BLOCK}, variant).expand_grid()
    return [tuple(point.trial.settings[key] for key in keys) for point in points]


def test_values_are_parsed_by_the_type_of_their_setting_and_a_repeated_key_is_a_list():
    where = ["learning_rate=0.00001", "data_seed=02", "k=7", "k=8", "source=none", "labels=fine"]
    assert list_settings(["k", "epochs"], ["k=[6, 7]", "k=8", "epochs = 3"], where) == [(7, 3), (8, 3)]


@pytest.mark.parametrize(
    ("condition", "expected_methods"),
    [
        ("k=none", ["zero-shot"]),
        ("k=null", ["zero-shot"]),
        ("k=[None, 5]", ["finetune", "zero-shot"]),
        ("search=none", ["finetune", "zero-shot"]),
    ],
)
def test_none_matches_a_setting_that_a_trial_does_not_use(condition, expected_methods):
    grid = [{"target": "demo", "method": "finetune", "k": 5}, {"target": "demo", "method": "zero-shot"}]
    points = SweepSpec.read({"grid": grid}, Variant(where=parse_assignments("--where", [condition]))).expand_grid()
    assert [point.trial.data.method for point in points] == expected_methods


def test_an_override_leaves_its_zip_group_only_if_its_length_differs():
    seeds = ["data_seed", "model_seed"]
    assert list_settings(seeds, ["k=5", "data_seed=9"]) == [(9, 3), (9, 4)]
    assert list_settings(seeds, ["k=5", "data_seed=[8, 9]"]) == [(8, 3), (9, 4)]


@pytest.mark.parametrize(
    ("overrides", "where", "message"),
    [
        (["k"], [], "--set takes KEY=VALUE"),
        (["k=[5"], [], "--set k: '[5' is not a YAML value"),
        (["k=5,10"], [], "--set k: k cannot be '5,10'"),
        (["lr=1"], [], "--set lr: unknown key 'lr'; did you mean 'learning_rate'"),
        (["search.seed=1"], [], "--set search.seed: no block"),
        ([], ["sampeler=random"], "did you mean 'sampler'"),
        ([], ["k=many"], "--where: k cannot be 'many'"),
        ([], ["k=5", "k=7"], "no trial has k = 7; choose from 5, 10"),
        ([], ["data_seed=1", "model_seed=4"], "no trial that matches data_seed has model_seed = 4; choose from 3"),
    ],
)
def test_an_invalid_option_is_named(overrides, where, message):
    with pytest.raises(InputError, match=re.escape(message)):
        list_settings([], overrides, where)


def test_variants_keep_the_full_tables_and_reuse_the_full_results(tmp_path):
    path, out = create_project(tmp_path, k=[2, 3], tables={"main": {"where": {"k": 3}}}), tmp_path / "out"
    finish_sweep(path, out)
    full_files = read_files(out / "sweep")
    assert kpray.run(path, out, where={"k": 2}).attrs == {"trained": 0, "reused": 1, "failed": 0}
    assert kpray.run(path, out, overrides={"k": range(3, 5)}, limit=0)["status"].tolist() == ["done", "missing"]
    assert kpray.table(path, out, where={"k": 2})["n"].tolist() == [1]
    assert full_files.items() <= read_files(out / "sweep").items()
    assert len(list(out.glob("sweep/variants/*/summary.csv"))) == 2


def test_a_label_is_one_directory_name_that_differs_between_variants():
    values = ["../../a", "../../a/", "é" * 500, "a\nb"]
    labels = {variant.label for value in values for variant in (Variant({"k": value}), Variant({}, {"k": value}))}
    assert len(labels) == 8
    assert all(re.fullmatch(r"\w[\w=.-]{1,70}", label, re.ASCII) for label in labels)


def test_a_dict_with_corpora_in_memory_has_the_trials_of_the_file(tmp_path):
    path, out = create_project(tmp_path, k=[2, 3]), tmp_path / "out"
    finish_sweep(path, out)
    train, test = (
        [*map(json.loads, (tmp_path / f"{name}.jsonl").read_text().splitlines())] for name in ("train", "test")
    )
    block = {"target": "own", "method": "first", "sampler": "random", "k": np.array([2, 3])}
    corpora = {"own": {"train": pd.DataFrame(train), "test": test}}
    sweep = {"name": "notebook", "plugins": {"first": tmp_path / "first.py"}, "corpora": corpora, "grid": (block,)}
    assert kpray.run(sweep, out).attrs["reused"] == 2
    assert kpray.table(sweep, out).equals(kpray.table(path, out))
    with pytest.raises(InputError, match="holds the results of"):
        kpray.run(sweep | {"name": "sweep"}, out)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({}, "needs a `grid`"),
        ({"grid": [BLOCK | {"k": 0}]}, "sweep['grid'][0]['k']: k cannot be 0"),
        ({"grid": BLOCK | {"k": object()}}, "sweep['grid']['k']: expected a number"),
        ({"grid": BLOCK | {"k": range(10**12)}}, "may have up to 250,000 values"),
        ({"name": "../other", "grid": BLOCK}, "sweep['name'] must be"),
    ],
)
def test_an_error_in_a_dict_names_its_keys(sweep, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        kpray.plan(sweep, tmp_path)


@pytest.mark.parametrize(
    ("assignment", "trial_count"),
    [("search=none", 2), ("search=null", 2), ("search=tpe", 1), ("lora_rank=searched", 1), ("lora_alpha=null", 3)],
)
def test_where_accepts_the_values_of_unused_and_searched_settings(assignment, trial_count):
    block = {"target": "demo", "method": "finetune", "k": 4}
    grid = [block | {"epochs": [1, 2]}, block | {"search": {"space": {"lora_rank": {"choice": [0, 2]}}}}]
    variant = Variant(where=parse_assignments("--where", [assignment]))
    assert len(SweepSpec.read({"grid": grid}, variant).expand_grid()) == trial_count
