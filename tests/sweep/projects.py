"""A project directory with a sweep file, a corpus and a plug-in, whose trials need no model."""

import json
from pathlib import Path

import kpray
from tests.sweep.records import store_results

PLUGIN = '''"""Tags the first word."""
from kpray.methods.base import Prediction

def fit(training, hardware):
    return None

def predict(fitted, evaluation):
    return Prediction([[(0, 1)] for _ in evaluation.documents])
'''


def write_corpus(directory, topic="tea", label_index=0, splits=("train", "test")):
    """Write six documents per split, whose keyphrase is the word at `label_index`."""
    for split in splits:
        texts = [f"{topic}{index} grows in {split} plot {index}" for index in range(6)]
        rows = [{"text": text, "keyphrases": [text.split()[label_index]]} for text in texts]
        (directory / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_sweep(directory, name="sweep", tables=None, **block):
    content = {
        "plugins": {"first": "first.py"},
        "corpora": {"own": {"train": "train.jsonl", "test": "test.jsonl"}},
        "grid": [{"target": "own", "method": "first", "sampler": "random", "k": 2} | block],
    }
    (path := directory / f"{name}.yaml").write_text(json.dumps(content | ({"tables": tables} if tables else {})))
    return path


def create_project(directory, topic="tea", **sweep_options):
    """Write a plug-in, a corpus and a sweep file, and return the path of the sweep file."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "first.py").write_text(PLUGIN)
    write_corpus(directory, topic)
    return write_sweep(directory, **sweep_options)


def finish_sweep(sweep_path, output_directory, f1=50):
    """Store the score `f1` for the missing trials, and run the sweep."""
    store_results(sweep_path, output_directory, f1)
    return kpray.run(sweep_path, output_directory, limit=0)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
