"""The time to a dev F1 within 1 of the best of a 36-point grid, for kpray's search and `Trainer.hyperparameter_search`.

Each stage saves its results in DIRECTORY, and is skipped when the command runs again. One single-threaded process
computes at a time, in bf16 if the hardware has it.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from benchmarks import search_workload as workload
from kpray.files import write_atomically

# kpray's TPE starts at the method's defaults. The last two stacks show how much of its lead is due to that.
STACKS = ("kpray", "trainer", "kpray-random", "trainer-defaults")
SEARCH_SEEDS = (0, 1, 2)
TOLERANCE = 1  # in points of dev F1


def measure_grid(directory: Path) -> list[dict]:
    """Return the dev F1 and the time of each grid point, without start-up or test scores. Saved points are reused."""
    path = directory / "grid.json"
    rows = json.loads(path.read_text()) if path.exists() else []
    for values in list(product(*workload.GRID.values()))[len(rows) :]:
        from kpray.engine.hardware import Hardware
        from kpray.methods.common.training import load_encoder
        from kpray.trials.execution import execute_job

        settings, hardware = dict(zip(workload.GRID, values, strict=True)), Hardware.detect(threads=1)
        jobs, scores = workload.build_jobs(directory, settings), []
        load_encoder(jobs[0].training, hardware)
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        for job in jobs:
            specs = {key: replace(spec, splits={"dev": spec.splits["dev"]}) for key, spec in job.evaluations.items()}
            scores += [result.scores["dev"]["f1"] for result in execute_job(replace(job, evaluations=specs), hardware)]
        times = {"wall_seconds": time.perf_counter() - start_time, "cpu_seconds": time.process_time() - start_cpu_time}
        rows.append({"settings": settings, "scores": scores, "score": statistics.fmean(scores), **times})
        write_atomically(path, json.dumps(rows))
    return rows


def search_with_kpray(log: workload.SearchLog, seed: int, algorithm: str) -> None:
    """Run the search as `kpray run` does, on an empty store and a Ray instance with one CPU."""
    from kpray.callbacks.base import Callback
    from kpray.commands.run import run_sweep
    from kpray.distributed.resources import ResourceConfig
    from kpray.distributed.session import start_local_ray

    class Recorder(Callback):
        def on_search_update(self, search):
            for configuration in search.configurations[len(log.rows) :]:
                score = configuration.dev_score if configuration.status == "done" else None
                if configuration.status != "missing" and log.add_configuration(configuration.settings, score):
                    raise KeyboardInterrupt

    search = {"space": workload.SPACE, "configurations": 100, "seed": seed, "algorithm": algorithm, "max_concurrent": 1}
    with tempfile.TemporaryDirectory() as directory, start_local_ray(num_cpus=1, num_gpus=0):
        sweep = workload.write_sweep(Path(directory, "search.yaml"), {"search": search})
        run_sweep(sweep, Path(directory, "out"), ResourceConfig(), quiet=True, callbacks=[Recorder()])


def measure_search(directory: Path, stack: str, seed: int, target: float, cap: float) -> dict:
    """Return the last row of a search's log. The search runs in a new process, so that its start-up is included."""
    path = directory / f"{stack}-{seed}.json"
    if not path.exists():
        arguments = [str(directory), "--child", json.dumps([stack, seed, target, cap])]
        subprocess.run([sys.executable, "-m", "benchmarks.search", *arguments], check=True)
    rows = json.loads(path.read_text())
    return rows[-1] | {"count": len(rows), "best": max(row["score"] or 0 for row in rows)}


def run_child(directory: Path, stack: str, seed: int, target: float, cap: float) -> None:
    log = workload.SearchLog(target, cap)
    if stack.startswith("kpray"):
        search_with_kpray(log, seed, "random" if stack == "kpray-random" else "tpe")
    else:
        from benchmarks.search_trainer import search_with_trainer

        search_with_trainer(log, seed, directory, starts_at_defaults=stack == "trainer-defaults")
    write_atomically(directory / f"{stack}-{seed}.json", json.dumps(log.rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--stacks", nargs="*", choices=STACKS, default=STACKS)
    parser.add_argument("--cap", type=float, default=1, help="end a search after this multiple of the grid's CPU time")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    if options.child:
        return run_child(options.directory, *options.child)
    grid = measure_grid(options.directory)
    best, grid_seconds = max(row["score"] for row in grid), sum(row["cpu_seconds"] for row in grid)
    target, wall_seconds = best - TOLERANCE, sum(row["wall_seconds"] for row in grid)
    print(f"grid: best dev F1 {best:.1f}, {grid_seconds:.0f} CPU s, {wall_seconds:.0f} wall s", flush=True)
    for stack in options.stacks:
        times = []
        for seed in SEARCH_SEEDS:
            row = measure_search(options.directory, stack, seed, target, options.cap * grid_seconds)
            times.append(row["cpu_seconds"] if row["best"] >= target else math.inf)
            print(
                f"{stack}, seed {seed}: {'reached' if row['best'] >= target else 'stopped at'} {row['best']:.1f} after "
                f"{row['count']} configurations, {row['cpu_seconds']:.0f} CPU s, {row['wall_seconds']:.0f} wall s",
                flush=True,
            )
        median = statistics.median(times)
        print(f"{stack}: median {median:.0f} CPU s, {median / grid_seconds:.0%} of the grid's", flush=True)


if __name__ == "__main__":
    main()
