"""deploy/prepare_aws.py and Ray's real AWS provider, against moto on a machine that has only a loopback interface."""

import json
import shutil

import pytest

from tests.cluster.machines import CHECKOUT, Machine, wait_until

VARIABLES = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:5000",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_EC2_METADATA_DISABLED": "true",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    "PATH": "$HOME/bin:$PATH",
}
# Moto's instances do not exist, so this replaces ssh and rsync. It keeps the cluster file that the head would get.
TRANSPORT_STUB = """#!/bin/bash
echo "$*" >>~/remote-commands
for argument; do case $argument in /*ray-bootstrap-*) cp "$argument" ~/head-config.json; esac; done
"""
DESCRIBE_ACCOUNT = """
import boto3, json
session = boto3.Session(region_name="us-west-2")
ec2, iam = session.client("ec2"), session.client("iam")
reservations = ec2.describe_instances(Filters=[{"Name": "instance-state-name", "Values": ["running"]}])["Reservations"]
print(json.dumps({
    "groups": [group for group in ec2.describe_security_groups()["SecurityGroups"] if group["GroupName"] != "default"],
    "instances": [instance for reservation in reservations for instance in reservation["Instances"]],
    "profiles": [profile["InstanceProfileName"] for profile in iam.list_instance_profiles()["InstanceProfiles"]],
    "policies": [
        iam.get_role_policy(RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
        for role in iam.list_roles()["Roles"]
        for name in iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
    ],
    "keys": ec2.describe_key_pairs()["KeyPairs"],
}, default=str))
"""
# What the head's autoscaler does when a trial needs a GPU.
LAUNCH_WORKER = """
import json
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
config = json.load(open("head-config.json"))
provider = AWSNodeProvider(config["provider"], config["cluster_name"])
provider.create_node(config["available_node_types"]["gpu"]["node_config"], {"ray-node-type": "worker"}, 1)
"""
PREPARE_WITH_ADDRESS_LOOKUP = """
import pathlib, sys
sys.path.insert(0, "kpray/deploy")
import prepare_aws
pathlib.Path("address").write_text("203.0.113.7\\n")
prepare_aws.ADDRESS_LOOKUP_URL = pathlib.Path("address").resolve().as_uri()
sys.argv += ["--bucket", "my-results"]
prepare_aws.main()
"""


@pytest.fixture
def laptop(tmp_path, require_namespaces):
    machine = Machine(tmp_path, "laptop")
    try:
        (machine.home / "kpray").symlink_to(CHECKOUT)
        with (machine.home / ".bashrc").open("a") as bashrc:
            bashrc.writelines(f"export {name}={value}\n" for name, value in VARIABLES.items())
        (stub := machine.home / "bin" / "ssh").parent.mkdir()
        stub.write_text(TRANSPORT_STUB)
        stub.chmod(0o755)
        shutil.copy(stub, stub.with_name("rsync"))
        machine.run_command("moto_server --host 127.0.0.1 --port 5000 >moto.log 2>&1 &")
        wait_until(lambda: machine.run_command("ss -Hltn sport = :5000"))
        yield machine
    finally:
        machine.power_off()


def test_the_unedited_cluster_file_launches_only_into_a_prepared_account_and_the_preparation_can_be_removed(laptop):
    def run_python(source):
        (laptop.home / "program.py").write_text(source)
        return laptop.run_command("python program.py")

    def describe_account():
        return json.loads(run_python(DESCRIBE_ACCOUNT))

    def run_in_checkout(command, check=True):
        return laptop.run_command(f"cd kpray && {command}", check)

    prepare = "python deploy/prepare_aws.py"
    output = run_in_checkout("ray up --yes cluster.yaml", check=False)
    assert "kpray-run-deploy/prepare_aws.py-first" in output.splitlines()[-1]
    assert "no wider than /16" in run_in_checkout(f"{prepare} --ssh-from 0.0.0.0/0", check=False)
    assert not any(describe_account().values())

    assert "allows ssh from 203.0.113.7/32" in run_python(PREPARE_WITH_ADDRESS_LOOKUP)
    run_in_checkout("ray up --yes cluster.yaml")
    assert "cluster-install.sh head" in (laptop.home / "remote-commands").read_text()
    run_python(LAUNCH_WORKER)

    account = describe_account()
    [group], (head, worker) = account["groups"], account["instances"]
    rules = group["IpPermissions"]
    assert [(rule["ToPort"], item["CidrIp"]) for rule in rules for item in rule["IpRanges"]] == [(22, "203.0.113.7/32")]
    assert [pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]] == [group["GroupId"]]
    for instance in (head, worker):
        assert [item["GroupId"] for item in instance["SecurityGroups"]] == [group["GroupId"]]
    assert "arn:aws:s3:::my-results/*" in str(account["policies"])
    assert account["profiles"] == ["kpray-head"]
    assert head["IamInstanceProfile"]["Arn"].endswith("/kpray-head")
    assert "IamInstanceProfile" not in worker
    assert (worker["InstanceType"], worker["InstanceLifecycle"]) == ("g5.2xlarge", "spot")

    assert "run `ray down cluster.yaml` first" in run_in_checkout(f"{prepare} --remove", check=False)
    run_in_checkout("ray down --yes cluster.yaml")
    # Moto's update replaces the security group but not the launch template's reference to it, so no launch follows.
    run_in_checkout(f"{prepare} --ssh-from 198.51.100.9/24")
    [group] = describe_account()["groups"]
    assert [item["CidrIp"] for rule in group["IpPermissions"] for item in rule["IpRanges"]] == ["198.51.100.0/24"]
    run_in_checkout(f"{prepare} --remove")
    assert [name for name, items in describe_account().items() if items] == ["keys"]
    assert laptop.run_command("find /run/tmp -name 'ray-config-*'") == ""
