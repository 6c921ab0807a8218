"""Sweeps that are planned and reported by the real code, with stub records in the store instead of training."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from kpray.commands.plan import Plan
from kpray.commands.run import run_sweep
from kpray.distributed.resources import ResourceConfig
from tests.sweep.records import make_record

INJECTED_MARKUP = "<script>document.title='hacked'</script><img src=x onerror=alert(1)> </p></svg> {{ 7*7 }} &amp;"
TRACEBACK = f"""Traceback (most recent call last):
  File "/home/someone/a.py", line 1, in fit
KeyError: 'first'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/home/someone/a.py", line 3, in fit
    raise MemoryError
MemoryError: {INJECTED_MARKUP}
and a second line
"""
DOCUMENT_BLOCK = {"target": "own", "method": "finetune", "sampler": "random", "k": [2, 4], "data_seed": [1, 2, 3]}
EPISODE_BLOCK = {"target": "typed", "method": "nnshot", "split": "inter", "ways": 2, "model_seed": [1, 2]}
EPISODE_BLOCK |= {"dev_episodes": 0, "test_episodes": 3}


@dataclass
class StubSweep:
    path: Path
    output_directory: Path
    injected_markup = INJECTED_MARKUP

    @property
    def report_path(self):
        return self.output_directory / "mine" / "report.html"

    @property
    def html(self):
        return self.report_path.read_text("utf-8")


@pytest.fixture
def run_stub_sweep(tmp_path, tiny_model):
    """Return a function that runs a sweep. The trials at the indices in `failed` and `missing` get no record."""
    corpora = write_corpora(tmp_path)
    (tmp_path / "model").symlink_to(tiny_model)

    def run(documents=None, episodes=None, failed=(), missing=(), tables=None):
        blocks = [
            base | update
            for base, update in [(DOCUMENT_BLOCK, documents), (EPISODE_BLOCK, episodes)]
            if update is not None
        ]
        grid = [block | {"model": "model"} for block in blocks]
        (sweep := tmp_path / "mine.yaml").write_text(json.dumps({"corpora": corpora, "grid": grid, "tables": tables}))
        plan = Plan(sweep, tmp_path / "out", download=False)
        for index, trial in enumerate(plan.trials):
            if index in failed:
                plan.store.get_failure_path(trial.id).parent.mkdir(parents=True, exist_ok=True)
                plan.store.get_failure_path(trial.id).write_text(TRACEBACK)
            elif index not in missing:
                save_result(plan, trial, f1=20 + 3 * index)
        run_sweep(sweep, tmp_path / "out", ResourceConfig(), limit=0)
        return StubSweep(sweep, tmp_path / "out")

    return run


def write_corpora(directory):
    train = [{"text": f"Brew pot {number} of green tea.", "keyphrases": ["green tea"]} for number in range(6)]
    text = f"Green tea, oat milk and cake. {INJECTED_MARKUP} {'long' * 40}"
    test = [{"id": "<i>1</i>", "text": text, "keyphrases": ["green tea", "oat milk", "cake"]}]
    for name, rows in {"train": train, "test": test}.items():
        (directory / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for part, types in {"train": ["city", "river"], "dev": ["ore", "gem"], "test": ["drink", "dish"]}.items():
        sentences = [f"Try O\n{name}{number} B-{name}\ntoday O\n" for name in types for number in range(8)]
        (directory / f"inter-{part}.conll").write_text("\n".join(sentences))
    return {"own": {"train": "train.jsonl", "test": "test.jsonl"}, "typed": {"type_splits": "{split}-{part}.conll"}}


def save_result(plan, planned, f1):
    trial = planned.config
    if trial.episodes:
        episodes = enumerate(plan.inputs.load_episodic_data(trial, "test"))
        predictions = {index: [[[1, 2, "drink"]] for _ in episode.query] for index, episode in episodes}
    else:
        predictions = {"<i>1</i>": [[0, 2, "KEY"], [4, 6, "KEY"]]}
    scores = {"f1": f1, "f1_unseen": f1 - 10} if trial.episodes else {"f1": f1}
    record = {"id": planned.id, "result": planned.id, "settings": trial.settings, "scores": {"test": scores}}
    plan.store.save_record(make_record(**record, provenance={"processor": "Abacus 9", "torch": "2.99"}))
    plan.store.save_predictions(planned.id, {"test": predictions})
