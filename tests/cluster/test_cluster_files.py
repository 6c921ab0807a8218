"""The cluster files, checked offline."""

from pathlib import Path

import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config

from kpray.distributed.autoscaler import JOIN_TIMEOUT_SECONDS, AutoscalerConfig

ROOT = Path(__file__).parents[2]


def read_yaml(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.mark.parametrize("name", ["cluster.yaml", "deploy/cluster-lab.yaml"])
def test_a_cluster_file_is_valid_private_and_installs_this_checkout_on_the_projects_python(name):
    validate_config(config := prepare_config(read_yaml(name)))
    python_version = (ROOT / ".python-version").read_text().strip()
    assert config["head_setup_commands"][-1].endswith(f"cluster-install.sh head {python_version}")
    assert config["worker_setup_commands"][-1].endswith("cluster-install.sh worker")
    assert config["cluster_synced_files"] == ["~/kpray/versions"]
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())
    assert config["auth_mode"] == "token"
    assert "--dashboard-host=127.0.0.1 " in config["head_start_ray_commands"][-1]


def test_aws_has_minimal_permissions_and_gpus_that_scale_from_zero():
    config, iam_resources = read_yaml("cluster.yaml"), read_yaml("deploy/cluster-rights.yaml")["Resources"]
    head, gpu = config["available_node_types"].values()
    assert (
        head["node_config"]["IamInstanceProfile"]["Name"]
        == iam_resources["HeadProfile"]["Properties"]["InstanceProfileName"]
    )
    assert "IamInstanceProfile" not in gpu["node_config"]
    rules = iam_resources["HeadRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]
    [terminate_rule] = [rule for rule in rules if "ec2:TerminateInstances" in rule["Action"]]
    assert terminate_rule["Condition"] == {"StringEquals": {"aws:ResourceTag/ray-cluster-name": config["cluster_name"]}}
    assert gpu["min_workers"] == 0
    worker_nodes = AutoscalerConfig(prepare_config(config)).list_worker_nodes()
    assert [(node.cpus, node.gpus) for node in worker_nodes] == [(8, 1)] * 4


def test_rays_autoscaler_reads_the_rayjob_as_a_head_without_cpus_and_gpus_that_scale_from_zero():
    spec = read_yaml("deploy/kuberay.yaml")["spec"]["rayClusterSpec"]
    config = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "kpray", "namespace": "test"}, "spec": spec})
    head, worker = config["available_node_types"].values()
    assert (head["resources"]["CPU"], worker["resources"]["GPU"], worker["min_workers"]) == (0, 1, 0)
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-" in (ROOT / "deploy/Dockerfile").read_text()


def test_on_premises_nodes_are_awaited_only_until_the_join_timeout():
    config = prepare_config(read_yaml("deploy/cluster-lab.yaml"))
    assert [AutoscalerConfig(config).count_pending_nodes(joined_count) for joined_count in (1, 3)] == [2, 0]
    assert AutoscalerConfig(config, age_seconds=JOIN_TIMEOUT_SECONDS).count_pending_nodes(joined_count=1) == 0
