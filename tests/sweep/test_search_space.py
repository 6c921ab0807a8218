"""The `search` key of a grid block, and what planning makes of it."""

import pytest

from kpray.commands.plan import Plan
from kpray.errors import InputError

RATES = {"learning_rate": {"log_uniform": ["1e-5", "1e-3"]}}


def test_each_combination_of_non_seed_axes_is_a_search_whose_id_survives_extension(sweep_file, tmp_path):
    def plan_sweep(**options):
        block = {"k": [4, 6], "model_seed": [1, 2]}
        path = sweep_file(block | {"search": {"space": RATES, **options}}, block | {"learning_rate": 1e-5})
        return Plan(path, tmp_path / "out", download=False)

    plan = plan_sweep()
    assert [(search.axes["k"], list(search.indices)) for search in plan.searches] == [(4, [0, 1]), (6, [2, 3])]
    assert [trial.axes.get("search") for trial in plan.trials] == ["tpe"] * 4 + [None] * 4
    assert len({trial.id for trial in plan.trials}) == 8 and "learning_rate" not in plan.trials[0].axes
    assert plan.summarize()["configurations_left"] == 60
    assert plan_sweep(configurations=50).searches[0].id == plan.searches[0].id != plan_sweep(seed=1).searches[0].id


@pytest.mark.parametrize(
    ("block", "search", "message"),
    [
        ({}, {"space": {}}, "space needs a setting"),
        ({}, {"space": RATES, "configurations": 0}, "configurations: .*greater than or equal to 1"),
        ({}, {"space": RATES, "trials": 3}, "unknown key 'trials'"),
        ({}, {"space": RATES, "metric": "f2"}, "no metric 'f2'"),
        ({}, {"space": {"learning_rat": {"uniform": [1, 2]}}}, "unknown key 'learning_rat'.*learning_rate"),
        ({}, {"space": {"warmup": [0, 0.3]}}, "expected one distribution"),
        ({}, {"space": {"warmup": {"loguniform": [0.1, 0.3]}}}, "unknown distribution.*log_uniform"),
        ({}, {"space": {"warmup": {"uniform": [0.3]}}}, "a lower and an upper bound"),
        ({}, {"space": {"warmup": {"uniform": [0.3, 0.1]}}}, "lower bound must be less"),
        ({}, {"space": {"warmup": {"uniform": [0, 2]}}}, "warmup cannot be 2"),
        ({}, {"space": {"warmup": {"log_uniform": [0, 1]}}}, "above 0"),
        ({}, {"space": {"batch_size": {"uniform": [2, 8]}}}, "needs `int` or `choice`"),
        ({}, {"space": {"learning_rate": {"uniform": ["auto", 1]}}}, "two numbers"),
        ({}, {"space": {"max_length": {"int": [16, 9000]}}}, "max_length must be at most 512"),
        ({}, {"space": {"epochs": {"int": [1, 3]}}}, "both searched and set"),
        ({}, {"space": {"model_seed": {"int": [1, 3]}}}, "cannot be searched"),
        ({}, {"space": {"dev_size": {"int": [1, 3]}}}, "only a method's settings"),
        ({}, {"space": {"patience": {"int": [1, 3]}}}, "no trial of this block uses `patience`"),
        ({}, {"space": {"long_documents": {"choice": ["windows", "cut"]}}}, "changes the dev spans"),
        ({"dev_size": 0}, {"space": RATES}, "`dev_size` is 0"),
        ({"sampler": "active"}, {"space": RATES}, "other labels for each configuration"),
    ],
)
def test_an_invalid_search_is_refused_with_its_line(block, search, message, sweep_file, tmp_path):
    with pytest.raises(InputError, match=rf"sweep.yaml, line \d+: .*{message}"):
        Plan(sweep_file(block | {"search": search}), tmp_path / "out", download=False)
