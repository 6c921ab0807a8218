"""The fixed work on kpray and on the stock and tuned stacks, one after another, each as a whole process.

python -m benchmarks.sweep
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.measure import measure_command
from kpray.commands.plan import Plan
from kpray.methods.common.decoding import TagSet

FIXED_WORK = Path(__file__).with_name("fixed-work.yaml")
BASELINES = {"tuned": ["--tuned", "--bf16"], "tuned-fp32": ["--tuned"], "stock": []}
KPRAY = {"kpray": [], "kpray-fp32": ["--precision", "fp32"]}


def export_workload(sweep: Path, path: Path) -> None:
    """Write to `path` what the baselines read: kpray's documents, and its trials, the longest first."""
    plan = Plan(sweep, path.parent, download=True)
    data_settings = plan.trials[0].config.data
    (source_name,) = {trial.config.source for trial in plan.trials} - {None}
    target, source = (
        plan.inputs.load_corpus(data_settings.target, data_settings.subsample),
        plan.inputs.load_corpus(source_name, data_settings.source_subsample),
    )
    tags = TagSet.from_documents(target.pool)
    data = {
        name: [
            {"text": document.text, "words": document.words, "labels": tags.encode_labels(document).tolist()}
            for document in documents
        ]
        for name, documents in {"pool": target.pool, "test": target.test, "source": source.pool}.items()
    }
    path.write_text(
        json.dumps({"data": data, "trials": [trial.config.settings for trial in _sort_longest_first(plan)]})
    )


def _sort_longest_first(plan: Plan) -> list:
    return sorted(plan.trials, key=lambda trial: -trial.estimated_cost)


def run_stack(stack: str, sweep: Path, workload_path: Path) -> dict:
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "out")
        environment = os.environ | {"KPRAY_CACHE": str(Path(directory, "cache")), "HF_HUB_OFFLINE": "1"}
        if stack in KPRAY:
            command = ["kpray", "run", str(sweep), "--out", str(output_path), *KPRAY[stack]]
        else:
            command = ["benchmarks.baseline", str(workload_path), str(output_path), *BASELINES[stack]]
        seconds, gigabytes = measure_command([sys.executable, "-m", *command], environment)
        if stack in KPRAY:
            plan = Plan(sweep, output_path, download=False)
            records = [plan.store.read_record(trial.id) for trial in _sort_longest_first(plan)]
            results = [record.result for record in records]
            trials = [
                result.scores["test"] | {"steps": sum(map(len, result.fit_report["losses"]))} for result in results
            ]
        else:
            trials = json.loads(output_path.read_text())
    scores = {key: [round(trial[key], 3) for trial in trials] for key in ("steps", "loss", "f1")}
    return {"stack": stack, "seconds": round(seconds, 1), "peak_gb": round(gigabytes, 2), **scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", nargs="+", choices=[*KPRAY, *BASELINES], default=[*KPRAY, *BASELINES])
    stacks = parser.parse_args().stacks
    print(json.dumps({"processor": torch.cpu.get_capabilities().get("cpu_name"), "cores": os.cpu_count()}))
    with tempfile.TemporaryDirectory() as directory:
        export_workload(FIXED_WORK, workload_path := Path(directory, "work.json"))
        for stack in stacks:
            print(json.dumps(run_stack(stack, FIXED_WORK, workload_path)), flush=True)


if __name__ == "__main__":
    main()
