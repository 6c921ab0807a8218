import json
import subprocess
import sys
from pathlib import Path


def test_the_gpu_benchmark_runs_every_stage_on_tiny_shapes():
    command = [sys.executable, "-m", "benchmarks.gpu", "--tiny", "--stages", "tests", "sweep", "predict", "compare"]
    output = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True)
    _, tests, sweep, _, prediction, kpray, tuned, _ = map(json.loads, output.stdout.splitlines())
    assert "passed" in tests["summary"]
    assert sweep["trials"] == 5
    assert 0 < sweep["seconds_to_first_trial"] < sweep["seconds"]
    assert prediction["documents"] == 2100
    assert kpray["steps"] == tuned["steps"]
