"""Planning trials on episodes. Nothing is trained."""

import json

import pytest

import kpray
from kpray.sweep.spec import list_builtin_sweeps


@pytest.fixture
def plan_block(tmp_path, tiny_model):
    """Return a function that plans one block over a corpus of 15 types in 5 coarse ones, without released episodes."""
    types = [f"{coarse}-{fine}" for coarse in "vwxyz" for fine in "abc"]
    for part in ("train", "dev", "test"):
        sentences = (
            f"{part}{number}\tO\nword{index}\t{name}\n" for number in range(6) for index, name in enumerate(types)
        )
        (tmp_path / f"{part}.txt").write_text("\n".join(sentences))

    def write_and_plan(coarse="prefix", tables=None, **block):
        corpus = {"train": "train.txt", "dev": "dev.txt", "test": "test.txt", "coarse": coarse}
        defaults = {"target": "own", "model": str(tiny_model), "method": "nnshot", "split": "inter", "ways": 2}
        defaults |= {"train_episodes": 5, "dev_episodes": 3, "test_episodes": 3}
        block = {key: value for key, value in (defaults | block).items() if value is not None}
        content = {"corpora": {"own": corpus}, "grid": [block]}
        (path := tmp_path / "sweep.yaml").write_text(json.dumps(content | {"tables": tables}, indent=1))
        return kpray.plan(path, tmp_path)

    return write_and_plan


def test_every_episodic_setting_changes_the_trial_id(plan_block):
    changes = {"split": "intra", "ways": 3, "shots": 2, "train_ways": 3, "train_shots": 2, "labels": "coarse"}
    changes |= {"train_episodes": 6, "dev_episodes": 0, "test_episodes": 4, "data_seed": 1, "type_seed": 1}
    changes |= {"method": "structshot", "steps": 0, "temperature": 1, "layers": 1, "model_seed": 1, "coarse": "suffix"}
    trial_ids = {
        plan_block()["id"].item(),
        *(plan_block(**{key: value})["id"].item() for key, value in changes.items()),
    }
    assert len(trial_ids) == 1 + len(changes)


@pytest.mark.parametrize(
    ("block", "trial_count"),
    [
        ({"steps": [0, 5], "model_seed": [1, 2]}, 3),
        ({"method": ["nnshot", "structshot"], "tau": [0.1, 0.3]}, 3),
        ({"method": "container", "train_ways": [2, 3]}, 1),
        ({"k": [5, 10], "test_size": [1, 2]}, 1),
    ],
)
def test_an_axis_that_a_trial_does_not_use_adds_no_trial(plan_block, block, trial_count):
    assert len(plan_block(**block)) == trial_count


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"ways": None}, "needs `ways`"),
        ({"split": "test"}, "'intra' or 'inter'"),
        ({"ways": 9}, "9"),
        ({"episodes": "released"}, "episodes: sampled"),
        ({"split": "intra", "coarse": None}, "coarse: prefix"),
        ({"dev_episodes": 0, "steps": [1, 2], "tables": {"t": {"select": "steps"}}}, "no dev episodes"),
    ],
)
def test_an_error_is_reported_with_its_line(plan_block, block, message):
    with pytest.raises(kpray.InputError, match=rf"sweep\.yaml, line \d+: .*{message}"):
        plan_block(**block)


@pytest.mark.parametrize("name", list_builtin_sweeps())
def test_a_builtin_sweep_is_planned_without_a_download(name, tmp_path, monkeypatch):
    monkeypatch.setenv("KPRAY_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("KPRAY_DATA", raising=False)
    assert kpray.plan(name, tmp_path).attrs["missing"] > 0
    assert not (tmp_path / "cache" / "corpora").exists()
