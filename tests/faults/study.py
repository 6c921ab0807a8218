"""A small sweep with its own corpus, model and plug-in, and helpers that run it and read its results."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

DEMO = Path(__file__).parents[2] / "kpray" / "corpora" / "demo"
TRIAL_COUNT = 8


def write_demo_splits(directory, **row_counts):
    """Write the first rows of each named split of the demo corpus to SPLIT.jsonl."""
    for split, row_count in row_counts.items():
        lines = (DEMO / f"{split}.jsonl").read_text("utf-8").splitlines(keepends=True)
        (directory / f"{split}.jsonl").write_text("".join(lines[:row_count]), "utf-8")


def write_study(directory, model_directory):
    shutil.copytree(model_directory, directory / "model")
    shutil.copy(Path(__file__).with_name("fault_injection.py"), directory)
    write_demo_splits(directory, train=30, test=10)
    block = {"target": "own", "method": "faulty", "model": "model", "embedder": "model", "sampler": "stratified"}
    sweep = {
        "corpora": {"own": {"train": "train.jsonl", "test": "test.jsonl", "clusters": 3}},
        "plugins": {"faulty": "fault_injection.py"},
        "grid": [block | {"k": 4, "min_steps": 10, "learning_rate": 1e-2, "model_seed": list(range(TRIAL_COUNT))}],
    }
    (directory / "sweep.yaml").write_text(json.dumps(sweep))


def start_run(study, output_uri, *arguments, command_prefix=(), **popen_options):
    """Start `kpray run` on the study in a subprocess, whose `stdout` has both output streams."""
    command = [*command_prefix, sys.executable, "-m", "kpray", "run", study / "sweep.yaml", "--out", output_uri]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*command, *arguments], **streams | popen_options)


def read_scores(output_directory):
    """Return the contents of the study's tables, without the timings."""
    trials, cells = (pd.read_csv(output_directory / "sweep" / name) for name in ("trials.csv", "summary.csv"))
    return trials.drop(columns="seconds").join(cells[["mean", "variance", "n"]])


def read_records(output_directory):
    """Return the bytes of each stored record, by path."""
    return {path: path.read_bytes() for path in output_directory.glob("store/records/*.json")}
