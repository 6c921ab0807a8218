"""Large grids, pools and files, through the command line. The texts are random words, and the models tiny.

python -m benchmarks.scale grid 10000 | pool 22000 220000 1000000 | file 5
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

import kpray
from benchmarks.measure import measure_seconds
from kpray.commands.plan import Plan
from kpray.models import find_model
from kpray.settings import DEFAULT_EMBEDDER

GAZETTEER = Path(__file__).parents[1] / "examples" / "gazetteer.py"
TOPIC_COUNT = 20


def run_command(directory: Path, command_name: str) -> dict:
    """Run a kpray command. Return its seconds, the driver's peak anonymous memory, and each stage's start."""
    start, peak_bytes = time.perf_counter(), 0
    arguments = [sys.executable, "-m", "kpray", command_name, directory / "sweep.yaml", "--out", directory]
    with (directory / "log").open("w") as log:
        environment = os.environ | {"KPRAY_CACHE": str(directory / "cache")}
        process, stages = psutil.Popen(arguments, env=environment, stdout=subprocess.DEVNULL, stderr=log), {}
        while process.poll() is None:
            memory = process.memory_info()
            peak_bytes = max(peak_bytes, memory.rss - memory.shared)
            for line in (directory / "log").read_text().splitlines():
                stages.setdefault(line[:24], (round(time.perf_counter() - start), round(peak_bytes / 1e9, 2)))
            time.sleep(0.05)
    assert not process.returncode, (directory / "log").read_text()
    return {
        f"{command_name}_s": round(time.perf_counter() - start, 2),
        "driver_gb": round(peak_bytes / 1e9, 2),
        "stages": stages,
    }


def write_sweep(directory: Path, block: dict, **sections) -> None:
    corpora = {"own": {"train": "train.jsonl", "test": "test.jsonl", "clusters": TOPIC_COUNT}}
    sweep = {"corpora": corpora, "plugins": {"gazetteer": str(GAZETTEER)}, "grid": block, **sections}
    (directory / "sweep.yaml").write_text(json.dumps(sweep))


def write_corpus(directory: Path, document_count: int, word_count: int) -> None:
    """Each topic has its own vocabulary."""
    rng = random.Random(0)
    vocabulary = (find_model(DEFAULT_EMBEDDER, Path(), True).folder() / "vocab.txt").read_text().split()
    vocabulary = [word for word in vocabulary if word.isascii() and word.isalpha() and len(word) > 3][
        : 200 * TOPIC_COUNT
    ]
    sentences = [
        [rng.choices(vocabulary[topic::TOPIC_COUNT], k=10) for _ in range(500)] for topic in range(TOPIC_COUNT)
    ]
    sentences = [[" ".join(sentence) + "." for sentence in topic] for topic in sentences]
    for name, count in {"test": 100, "train": document_count}.items():
        with (directory / f"{name}.jsonl").open("w") as file:
            for _ in range(count):
                text = " ".join(rng.choices(rng.choice(sentences), k=word_count // 10))
                print(json.dumps({"text": text, "keyphrases": text.split(None, 2)[:2]}), file=file)


def measure_grid(directory: Path, trial_count: int) -> dict:
    """The records are copies of a committed one with random scores, since nothing is trained."""
    block = {"target": "demo", "method": "finetune", "model": DEFAULT_EMBEDDER, "sampler": ["random", "stratified"]}
    block |= {"k": [5, 10, 20, 50, 100], "learning_rate": [1e-5, 2e-5, 5e-5, 1e-4, 2e-4]}
    block |= {
        "model_seed": list(range(trial_count // 500)),
        "data_seed": list(range(10)),
        "kmeans_seed": list(range(10)),
    }
    block["zip"] = ["data_seed", "kmeans_seed"]
    (directory / "sweep.yaml").write_text(json.dumps({"grid": block}))
    first, plan = run_command(directory, "plan"), Plan(directory / "sweep.yaml", directory, download=True)
    committed_records = map(json.loads, map(Path.read_bytes, Path(__file__).parents[1].glob("results/store/records/*")))
    record = next(
        candidate
        for candidate in committed_records
        if candidate["settings"]["method"] == "finetune" and candidate["settings"].get("k") == 100
    )
    (records := directory / "store" / "records").mkdir(parents=True)
    for trial in plan.trials:
        scores = {split: {name: 100 * random.random() for name in names} for split, names in record["scores"].items()}
        overrides = {"id": trial.id, "training": trial.id, "settings": trial.config.settings, "scores": scores}
        (records / f"{trial.id}.json").write_text(json.dumps(record | overrides))
    statistics = {
        command_name: run_command(directory, command_name)[f"{command_name}_s"]
        for command_name in ("plan", "run", "table")
    }
    return {"first_plan": first["plan_s"], **statistics, **measure_management(directory, str(plan.trials[0].id))}


def measure_management(directory: Path, trial_id: str) -> dict:
    """Return the seconds of each command, and of its Python function. Each `remove` deletes a fifth of the trials."""
    sweep, output = directory / "sweep.yaml", ["--out", directory]
    calls = {
        "status": ([sweep, *output], partial(kpray.status, sweep, directory)),
        "show": ([trial_id, *output], partial(kpray.show, trial_id, directory)),
        "download": ([sweep], partial(kpray.download, sweep)),
        "remove": (
            [sweep, *output, "--where", "k=5", "--yes"],
            partial(kpray.remove, sweep, directory, where={"k": 10}, confirm=True),
        ),
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    return {
        name: [
            round(measure_seconds(run, [sys.executable, "-m", "kpray", name, *arguments]), 2),
            round(measure_seconds(function), 2),
        ]
        for name, (arguments, function) in calls.items()
    }


def measure_pool(directory: Path, document_count: int) -> dict:
    """Texts of 40 words. One layer of width 16 is projected to MiniLM's 384 dimensions."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense
    from transformers import AutoTokenizer, BertConfig, BertModel

    torch.manual_seed(0)
    config = BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16)
    BertModel(config).save_pretrained(directory / "bare")
    AutoTokenizer.from_pretrained(DEFAULT_EMBEDDER).save_pretrained(directory / "bare")
    SentenceTransformer(str(directory / "bare")).append(Dense(16, 384)).save(str(directory / "tiny"))
    write_corpus(directory, document_count, word_count=40)
    block = {"target": "own", "method": "gazetteer", "sampler": ["stratified", "stratified-cosine"], "k": 100}
    write_sweep(directory, block | {"embedder": "tiny", "pool_size": None})
    statistics = run_command(directory, "run")
    return statistics | {
        "embeddings_gb": round(np.load(next(directory.glob("cache/pools/*.npy")), "r").nbytes / 1e9, 2)
    }


def measure_file(directory: Path, gigabytes: float) -> dict:
    """Texts of 250 words, of which the default pool keeps 22,000."""
    write_corpus(directory, int(gigabytes * 1e9 / 1790), word_count=250)
    write_sweep(directory, {"target": "own", "method": "gazetteer", "sampler": "random", "k": 100})
    size = round((directory / "train.jsonl").stat().st_size / 1e9, 2)
    return {"file_gb": size, **run_command(directory, "plan"), "again_s": run_command(directory, "plan")["plan_s"]}


if __name__ == "__main__":
    measure = {"grid": measure_grid, "pool": measure_pool, "file": measure_file}[sys.argv[1]]
    for size in map(json.loads, sys.argv[2:]):
        with tempfile.TemporaryDirectory() as temporary:
            print(sys.argv[1], size, json.dumps(measure(Path(temporary), size)), flush=True)
