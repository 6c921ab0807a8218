"""Costs other than training: start-up, scheduling, a rerun, trials on cached encodings, and embedding.

python -m benchmarks.overheads [startup] [scheduling] [default-trials] [embedding]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sentence_transformers import SentenceTransformer
from transformers import AutoTokenizer, BertConfig, BertModel

from benchmarks.measure import measure_seconds
from kpray.corpora.catalog import CATALOG
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.distributed.cluster import connect_to_cluster
from kpray.distributed.embedding import embed_pool
from kpray.distributed.resources import ResourceConfig
from kpray.engine.hardware import Hardware
from kpray.models import find_model
from kpray.settings import DEFAULT_EMBEDDER

MINILM = find_model(DEFAULT_EMBEDDER, Path(), download=True)
TRIAL_COUNT, EMBEDDED_DOCUMENT_COUNT = 200, 22_000


def time_command(*arguments, **variables: str) -> float:
    """Return the seconds of a kpray command that runs with the additional environment `variables`."""
    command, environment = [sys.executable, "-m", "kpray", *arguments], os.environ | variables
    return round(measure_seconds(subprocess.run, command, env=environment, check=True, capture_output=True), 2)


def time_scheduling(directory: Path) -> dict:
    """Run one-step trials of a tiny model. The time from the first record to the last bounds the scheduler's."""
    config = BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    BertModel(config).save_pretrained(directory / "tiny")
    AutoTokenizer.from_pretrained(MINILM.folder()).save_pretrained(directory / "tiny")
    block = {"target": "demo", "model": "tiny", "recipe": "paper", "sampler": "random", "k": 1, "epochs": 1}
    block |= {"method": "finetune", "dev_size": 0, "test_size": 1, "model_seed": list(range(TRIAL_COUNT))}
    (sweep := directory / "sweep.yaml").write_text(json.dumps({"grid": block}))
    time_command("run", sweep, "--out", directory)
    end_times = [record.stat().st_mtime for record in directory.glob("store/records/*.json")]
    return {
        "per_trial_s": round((max(end_times) - min(end_times)) / (TRIAL_COUNT - 1), 3),
        "rerun_s": time_command("run", sweep, "--out", directory),
        "table_s": time_command("table", sweep, "--out", directory),
        "help_s": time_command("--help"),
    }


def time_startup(directory: Path) -> dict:
    """Return the seconds from the command to the start of the first trial, for two samplers, with empty caches."""
    seconds = {}
    for sampler in ("random", "stratified"):
        block = {"target": "demo", "method": "finetune", "model": DEFAULT_EMBEDDER, "sampler": sampler, "k": 5}
        (sweep := directory / "sweep.yaml").write_text(
            json.dumps({"grid": block | {"epochs": 1, "model_seed": [1, 2]}})
        )
        start_time, output_directory = time.time(), directory / sampler
        time_command("run", sweep, "--out", output_directory, KPRAY_CACHE=str(directory / f"{sampler}-cache"))
        paths = output_directory.glob("store/records/*.json")
        first_start = min(path.stat().st_mtime - json.loads(path.read_bytes())["seconds"] for path in paths)
        seconds[f"{sampler}_startup_s"] = round(first_start - start_time, 1)
    return seconds


def time_default_trials(directory: Path) -> dict:
    """Time 100 trials of the default method on `inspec`, after one trial that encodes its whole pool and test split."""
    block = {"target": "inspec", "dev_size": 0, "sampler": "random"}
    for grid in (block | {"k": 1000}, block | {"k": [5, 10, 20, 50, 100], "data_seed": list(range(20))}):
        (sweep := directory / "sweep.yaml").write_text(json.dumps({"grid": grid}))
        seconds = time_command("run", sweep, "--out", directory)
    return {"hundred_trials_s": seconds}


def time_embedding(_directory: Path) -> dict:
    """Embed the first documents of the cooking, takg and kp20k-small corpora. Times include the model load."""
    corpora = [
        load_corpus(CATALOG[name], SubsampleConfig())
        for name in ("stackexchange-cooking", "stackexchange-takg", "kp20k-small")
    ]
    texts = [document.text for corpus in corpora for document in (*corpus.pool, *corpus.dev, *corpus.test)][
        :EMBEDDED_DOCUMENT_COUNT
    ]
    with connect_to_cluster(ResourceConfig()) as cluster:
        kpray_seconds = measure_seconds(embed_pool, texts, MINILM, cluster)
    precision = {"dtype": Hardware.detect(1).dtype}
    plain_seconds = measure_seconds(
        lambda: SentenceTransformer(str(MINILM.folder()), model_kwargs=precision).encode(texts)
    )
    return {
        "documents": len(texts),
        "ray_data_s": round(kpray_seconds),
        "sentence_transformers_s": round(plain_seconds),
    }


PARTS = {
    "startup": time_startup,
    "scheduling": time_scheduling,
    "default-trials": time_default_trials,
    "embedding": time_embedding,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as temporary:
            print(json.dumps(PARTS[part](Path(temporary))), flush=True)
