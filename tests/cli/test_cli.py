"""The command line as a user runs it, with a Ray of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

KPRAY = [sys.executable, "-m", "kpray"]
NETWORK_WATCHER = Path(__file__).with_name("watch_network.py")


def run_kpray(*arguments, command=KPRAY, **environment):
    arguments = [*command, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment, timeout=300)


def list_imported_modules(*arguments):
    process = run_kpray(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert process.returncode == 0, process.stderr
    return {line.split("|")[-1].strip() for line in process.stderr.splitlines()}


def test_inspect_score_list_and_plan(sweep_file, tmp_path):
    path, corpus = sweep_file({"k": [2, 3]}), tmp_path / "test.jsonl"
    assert json.loads(run_kpray("inspect", corpus, "--json").stdout)["documents"] == 5
    assert json.loads(run_kpray("score", corpus, corpus, "--json").stdout)["f1"] == 100
    assert {"stratified", "finetune", "inspec", "demo"} <= set(run_kpray("list").stdout.split())
    summary = json.loads(run_kpray("plan", path, "--out", tmp_path / "out", "--json").stdout)
    assert (summary["trials"], summary["done"], summary["missing"]) == (2, 0, 2)


def test_bad_input_gives_exit_code_2_and_one_line(sweep_file, tmp_path):
    process = run_kpray("run", sweep_file({"k": 31}), "--out", tmp_path / "out")
    assert (process.returncode, len(process.stderr.splitlines())) == (2, 1)
    assert "k is 31, but the pool of 'own' has 30" in process.stderr


def test_a_missing_gpu_is_refused(sweep_file, tmp_path):
    process = run_kpray("run", sweep_file(), "--out", tmp_path / "out", "--gpus-per-trial", 1, CUDA_VISIBLE_DEVICES="")
    assert process.returncode == 2
    assert "--gpus-per-trial" in process.stderr


def test_address_joins_a_running_cluster_and_a_finished_sweep_needs_no_ray(sweep_file, tmp_path):
    path, out = sweep_file(), tmp_path / "out"
    host = (
        "import subprocess, sys, ray\n"
        "from kpray.distributed.session import start_local_ray\n"
        "with start_local_ray(num_cpus=1):\n"
        "    subprocess.run([*sys.argv[1:], '--address', ray.get_runtime_context().gcs_address], check=True)"
    )
    joined = run_kpray("run", path, "--out", out, command=[sys.executable, "-c", host, *KPRAY])
    assert joined.stdout.splitlines()[-1] == "1 trained, 0 reused, 0 failed", joined.stderr
    for arguments in (["run", path, "--out", out], ["table", path, "--out", out], ["--help"]):
        assert not list_imported_modules(*arguments) & {"ray", "torch", "pandas"}


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="a network namespace needs root on Linux")
def test_a_local_ray_stays_on_loopback_and_a_failure_gives_exit_code_1(sweep_file, minilm, tmp_path):
    path = sweep_file({"sampler": "stratified", "learning_rate": [1e30, 1e-3], "epochs": 4})
    (home := tmp_path / "home").mkdir()  # holds no file that would keep Ray from asking about the cloud
    # The loopback device is the only one, but it has a routed address, which an unguarded Ray would take.
    network = "ip link set lo up && ip address add 10.77.0.1/32 dev lo && ip route add default dev lo src 10.77.0.1"
    isolated = ["unshare", "--net", "sh", "-c", f'{network} && exec "$@"', "sh", sys.executable, str(NETWORK_WATCHER)]
    hub = {"HF_HUB_CACHE": str(minilm.folder().parents[2]), "HOME": str(home), "KPRAY_CACHE": str(home / "cache")}
    observed = json.loads(run_kpray("run", path, "--out", tmp_path / "out", command=[*isolated, *KPRAY], **hub).stdout)

    assert observed["requests"] == ["GET http://127.0.0.2/control HTTP/1.1"]
    assert len(observed["listening"]) > 3
    assert {host.removeprefix("::ffff:") for host, _ in observed["listening"]} <= {"127.0.0.1", "::1"}
    assert (observed["exit_code"], observed["stdout"].splitlines()[-1]) == (1, "1 trained, 0 reused, 1 failed")
    assert "learning_rate=1e+30" in observed["stdout"]
    assert "FloatingPointError" in observed["stdout"]
    expected_prefixes = (
        "own: ",
        "Starting Ray",
        "Embedding",
        "0/2",
        "1/2",
        "2/2",
        "  ",
    )  # Running trials are indented.
    assert [line for line in observed["stderr"].splitlines() if not line.startswith(expected_prefixes)] == []
