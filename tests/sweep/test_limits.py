"""A sweep file that exceeds a limit is rejected within bounds on memory and CPU time."""

import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

SEEDS = list(range(1000))
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20))


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"grid: {{target: demo, k: 5, data_seed: &s {SEEDS}, model_seed: *s, kmeans_seed: *s}}", "limit is 200,000"),
        (f"a0: &a0 [x]\n{ALIASES}", "250,000 values"),
        ("grid: " + "[" * 100_000, "30 levels"),
    ],
    ids=["grid", "aliases", "nesting"],
)
def test_a_sweep_file_over_a_limit_is_rejected_with_its_line(text, cause, tmp_path):
    (path := tmp_path / "sweep.yaml").write_text(text)
    command = [sys.executable, "-m", "kpray", "plan", path]
    process = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=set_resource_limits, env={"OMP_NUM_THREADS": "1"}
    )
    assert (process.returncode, cause in process.stderr, f"{path}, line " in process.stderr) == (2, True, True), (
        process.stderr
    )
