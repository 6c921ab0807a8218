"""The GPU tests, a whole sweep through Ray and `predict` through Ray Data, on random weights and with no network.

python -m benchmarks.gpu
python -m benchmarks.gpu --stages compare    # the sampling paper's sweep on kpray and on the tuned stack
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

from benchmarks import sweep
from benchmarks.gpu.monitor import monitor_gpus
from benchmarks.gpu.workload import FULL, TINY, Size, write_inputs
from benchmarks.measure import measure_command
from kpray.storage.store import Store

REPOSITORY = Path(__file__).parents[2]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def run_tests(directory: Path, size: Size) -> list[dict]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "pytest", "-q", *size.tests, f"--tokenizer={directory / size.encoder}"]
    finished = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True)
    if finished.returncode:
        sys.exit(finished.stdout)
    return [{"seconds": round(time.perf_counter() - start, 1), "summary": finished.stdout.splitlines()[-1]}]


def run_sweep(directory: Path, size: Size) -> list[dict]:
    start, store = time.time(), Store(directory / "results")
    statistics = measure_kpray("run", directory / "mixed.yaml", "--out", directory / "results")
    records = list(store.read_records())
    if (devices := {record.result.provenance["device"] for record in records}) != {DEVICE}:
        sys.exit(f"the trials ran on {sorted(devices)}, expected {DEVICE}")
    written = {path.stem: path.stat().st_mtime for path in store.directory.glob("records/*.json")}
    first_start = min(written[record.id] - record.result.seconds for record in records)
    counts = {"trials": len(records), "concurrent": max(record.result.provenance["concurrent"] for record in records)}
    return [statistics | {"seconds_to_first_trial": round(first_start - start, 1)} | counts]


def run_prediction(directory: Path, size: Size) -> list[dict]:
    model, output = directory / "model", directory / "predictions.jsonl"
    options = ["--method", "finetune", "--with", f"model={directory / size.encoder}", "--folds", "0"]
    training = measure_kpray("train", directory / "labelled.jsonl", "-o", model, *options)
    prediction = measure_kpray("predict", model, directory / "unlabelled.jsonl", "-o", output)
    document_count = len(output.read_bytes().splitlines())
    return [{"command": "train"} | training, {"command": "predict"} | prediction | {"documents": document_count}]


def compare_stacks(directory: Path, size: Size) -> list[dict]:
    sweep.export_workload(directory / "paper.yaml", directory / "work.json")
    rows = []
    for stack in ("kpray", "tuned"):
        with monitor_gpus() as statistics:
            row = sweep.run_stack(stack, directory / "paper.yaml", directory / "work.json")
        rows.append(row | statistics)
    return rows


def measure_kpray(*arguments: str | Path) -> dict:
    with monitor_gpus() as statistics:
        seconds, gigabytes = measure_command([sys.executable, "-m", "kpray", *map(str, arguments)], dict(os.environ))
    return {"seconds": round(seconds, 1), "peak_host_gb": round(gigabytes, 1)} | statistics


STAGES = {"tests": run_tests, "sweep": run_sweep, "predict": run_prediction, "compare": compare_stacks}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=["tests", "sweep", "predict"])
    parser.add_argument("--tiny", action="store_true", help="use tiny models and corpora, which also run on a CPU")
    options = parser.parse_args()
    if DEVICE == "cpu" and not options.tiny:
        parser.error("torch finds no GPU; add --tiny to run on the CPU")

    size, start = TINY if options.tiny else FULL, time.perf_counter()
    device_name = torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu"
    versions = {"torch": torch.__version__, "transformers": transformers.__version__}
    print(json.dumps({"device": device_name, "cores": os.cpu_count(), **versions}), flush=True)
    with tempfile.TemporaryDirectory() as name:
        os.environ |= {"KPRAY_CACHE": str(Path(name, "cache")), "HF_HUB_OFFLINE": "1"}
        write_inputs(Path(name), size)
        for stage in options.stages:
            for row in STAGES[stage](Path(name), size):
                print(json.dumps({"stage": stage} | row), flush=True)
    print(json.dumps({"stage": "total", "seconds": round(time.perf_counter() - start, 1)}))


if __name__ == "__main__":
    main()
