"""Ray's real launcher and autoscaler, on simulated machines."""

import json
import shutil

import pandas as pd
import yaml

from tests.cluster.machines import CHECKOUT, wait_until
from tests.faults.study import read_scores

# A worker pauses in its second training for as long as its home directory contains the file `pause`.
PAUSE_SCRIPT = """
import pathlib, time
home = pathlib.Path.home()
if (home / "pause").exists():
    (home / ("paused" if (home / "trained").exists() else "trained")).touch()
    while (home / "paused").exists() and (home / "pause").exists():
        time.sleep(0.1)
"""


def start_mock_cloud(machine, config_name, head_resources, worker_resources):
    """Start a head whose autoscaler may start one worker. Ray's own mock of a cloud starts each node as a process."""
    worker_resources = worker_resources | {"object_store_memory": 10**8}
    config = {
        "cluster_name": "mock",
        "max_workers": 1,
        "provider": {"type": "fake_multinode", "use_node_id_as_ip": True, "disable_node_updaters": True},
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": head_resources, "node_config": {}, "max_workers": 0},
            "worker": {"resources": worker_resources, "node_config": {}, "max_workers": 1},
        },
    }
    config["provider"]["disable_launch_config_check"] = True
    config |= {"idle_timeout_minutes": 5, "initialization_commands": [], "docker": {}}
    config |= {"auth": {}, "file_mounts": {}, "cluster_synced_files": [], "setup_commands": []}
    config |= {f"{node}_{kind}_commands": [] for node in ("head", "worker") for kind in ("setup", "start_ray")}
    (machine.home / config_name).write_text(yaml.safe_dump(config))
    with (machine.home / ".bashrc").open("a") as bashrc:
        bashrc.write("export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0\n")
    machine.run_command(
        "ray get-auth-token --generate; RAY_FAKE_CLUSTER=1 RAY_enable_autoscaler_v2=0 "
        f"ray start --head --num-cpus={head_resources['CPU']} --include-dashboard=false "
        f"--object-store-memory=100000000 --autoscaling-config=~/{config_name} >head.log 2>&1"
    )


def test_a_sweep_from_a_laptop_uses_both_workers_survives_losing_one_and_scores_as_on_one_machine(
    lab, study, undisturbed
):
    head, *workers = map(lab.add_machine, ("10.77.0.10", "10.77.0.11", "10.77.0.12"))
    config = yaml.safe_load((CHECKOUT / "deploy" / "cluster-lab.yaml").read_text())
    config["provider"] |= {"head_ip": "10.77.0.10", "worker_ips": ["10.77.0.11", "10.77.0.12"]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": "~/key"}
    config["setup_commands"] = ["true"]  # There is no network. PYTHONPATH finds the copy that the launcher makes.
    config["head_setup_commands"] = ["mkdir -p ~/kpray/versions && echo 3.14.1 > ~/kpray/versions/python"]
    config["worker_setup_commands"] = ["cp ~/kpray/versions/python ~/version-at-setup"]
    config["head_start_ray_commands"][-1] += " --num-cpus=0 --object-store-memory=100000000"
    config["worker_start_ray_commands"][-1] += " --num-cpus=1 --object-store-memory=100000000"
    (lab.laptop.home / "cluster.yaml").write_text(yaml.safe_dump(config))
    shutil.copytree(study, lab.laptop.home / "study")
    for worker in workers:
        (worker.home / "pause").touch()
        (worker.home / "fault.py").write_text(PAUSE_SCRIPT)

    def run_ray(command, arguments=""):
        return lab.laptop.run_command(f"cd kpray && ray {command} ~/cluster.yaml {arguments}")

    run_ray("up --yes")
    run_ray("rsync-up", "~/study/ '~/study/'")
    sweep = "kpray run ~/study/sweep.yaml --out ~/results"
    run_ray("exec", f"'ray job submit --submission-id first --no-wait -- {sweep}'")
    wait_until(lambda: all((worker.home / "paused").exists() for worker in workers))
    assert [(worker.home / "version-at-setup").read_text() for worker in workers] == ["3.14.1\n"] * 2
    assert "/8 trials" in run_ray("exec", "'ray job logs first'")
    assert head.run_command("ss -Hltn sport = :8265").split()[3] == "127.0.0.1:8265"
    finished_records = {path: path.read_bytes() for path in head.home.glob("results/store/records/*")}
    workers[1].power_off()
    (workers[0].home / "pause").unlink()

    assert "8 trained, 0 reused, 0 failed" in run_ray("exec", "'ray job logs --follow first'")
    run_ray("rsync-down", "'~/results/' ~/results/")
    records = [json.loads(path.read_bytes()) for path in lab.laptop.home.glob("results/store/records/*")]
    assert len({record["provenance"]["node"] for record in records}) == 2
    assert all(path.read_bytes() == content for path, content in finished_records.items())
    pd.testing.assert_frame_equal(read_scores(lab.laptop.home / "results"), undisturbed)

    head.run_command("pgrep raylet")
    run_ray("down --yes")
    wait_until(lambda: not head.run_command("pgrep raylet", check=False))


def test_trials_wait_for_gpus_that_scale_from_zero_and_a_request_beyond_them_is_rejected(lab, study):
    """The GPU is a logical one, so it fails the probe."""
    start_mock_cloud(lab.laptop, "ray_bootstrap_config.yaml", {"CPU": 2}, {"CPU": 1, "GPU": 1})
    shutil.copytree(study, lab.laptop.home / "study")
    command = "kpray run study/sweep.yaml --address auto --limit 1"
    assert "the largest node with a GPU has 1" in lab.laptop.run_command(f"{command} --cpus-per-trial 2", check=False)
    output = lab.laptop.run_command(command)
    assert "Waiting for a GPU node" in output
    assert "Using the CPUs, since torch cannot use" in output
    [record] = lab.laptop.home.glob("results/store/records/*")
    assert json.loads(record.read_bytes())["provenance"]["gpus"] == 0


def test_a_head_without_cpus_at_ray_address_waits_for_a_worker_of_an_unknown_autoscaler(lab, study):
    """As under KubeRay, the autoscaler's configuration is not where `ray up` would put it."""
    start_mock_cloud(lab.laptop, "autoscaler.yaml", {"CPU": 0}, {"CPU": 1})
    shutil.copytree(study, lab.laptop.home / "study")
    output = lab.laptop.run_command("RAY_ADDRESS=127.0.0.1:6379 kpray run study/sweep.yaml --limit 1")
    assert "Waiting for a worker node with CPU=1, GPU=0" in output
    assert "1 trained, 0 reused, 0 failed" in output
