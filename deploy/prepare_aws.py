"""Prepare an AWS account for `ray up cluster.yaml`, or remove the preparation.

It deploys cluster-rights.yaml as a CloudFormation stack in the region of cluster.yaml. Run it again when your address
changes. Credentials come from the standard AWS sources.
"""

import argparse
import ipaddress
import re
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import boto3
import yaml
from botocore.exceptions import BotoCoreError, ClientError, WaiterError

STACK_NAME = "kpray"
TEMPLATE_PATH = Path(__file__).with_name("cluster-rights.yaml")
CLUSTER_PATH = Path(__file__).parents[1] / "cluster.yaml"
ADDRESS_LOOKUP_URL = "https://checkip.amazonaws.com"
MIN_PREFIX_LENGTH = 16
SPOT_QUOTA_CODE = "L-3819A6DF"  # The vCPUs of all G and VT spot instances.
WAITER_CONFIG = {"Delay": 5, "MaxAttempts": 240}


def prepare_account(session: boto3.Session, config: dict[str, Any], ssh_from: str | None, bucket: str | None) -> None:
    """Create or update the stack. A `bucket` of None keeps the previous one."""
    network = parse_network(ssh_from or fetch_public_address())
    if bucket and not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", bucket):
        sys.exit(f"error: --bucket must be a bucket's name, without s3:// or a prefix; got '{bucket}'")
    if not session.client("ec2").describe_vpcs(Filters=[{"Name": "is-default", "Values": ["true"]}])["Vpcs"]:
        sys.exit(f"error: {session.region_name} has no default VPC; create it with `aws ec2 create-default-vpc`")
    iam = session.client("iam")
    # The head has no right to create this role. Both errors mean that it exists.
    with suppress(iam.exceptions.InvalidInputException, iam.exceptions.EntityAlreadyExistsException):
        iam.create_service_linked_role(AWSServiceName="spot.amazonaws.com")
    deploy_stack(
        session.client("cloudformation"), {"SshFrom": network} | ({} if bucket is None else {"Bucket": bucket})
    )
    check_spot_quota(session, config)
    print(f"{session.region_name} is prepared, and allows ssh from {network}. Next: ray up cluster.yaml")


def remove_preparation(session: boto3.Session, config: dict[str, Any]) -> None:
    """Delete the stack, unless the cluster still has instances."""
    filters = [
        {"Name": "tag:ray-cluster-name", "Values": [config["cluster_name"]]},
        {"Name": "instance-state-name", "Values": ["pending", "running", "stopping", "stopped"]},
    ]
    if instance_ids := [instance.id for instance in session.resource("ec2").instances.filter(Filters=filters)]:
        sys.exit(
            f"error: the cluster still has instances ({', '.join(instance_ids)}); run `ray down cluster.yaml` first"
        )
    delete_stack(session.client("cloudformation"))
    print(f"{session.region_name} has no stack '{STACK_NAME}' now.")


def fetch_public_address() -> str:
    """Return this machine's IPv4 address as AWS sees it."""
    try:
        with urlopen(ADDRESS_LOOKUP_URL, timeout=20) as response:
            return response.read(100).decode(errors="replace").strip()
    except OSError as error:
        sys.exit(f"error: cannot get your address from {ADDRESS_LOOKUP_URL} ({error}); pass it with --ssh-from")


def parse_network(text: str) -> str:
    """Return an IPv4 address or network in CIDR notation. Exit if it is wider than MIN_PREFIX_LENGTH."""
    with suppress(ValueError):
        if (network := ipaddress.IPv4Network(text, strict=False)).prefixlen >= MIN_PREFIX_LENGTH:
            return str(network)
    sys.exit(
        f"error: --ssh-from must be an IPv4 address, or a network no wider than /{MIN_PREFIX_LENGTH}; got '{text}'"
    )


def find_stack(client: Any) -> dict[str, Any] | None:
    """Return the description of the stack, or None if it does not exist."""
    try:
        return client.describe_stacks(StackName=STACK_NAME)["Stacks"][0]
    except ClientError as error:
        if "does not exist" not in str(error):
            raise
        return None


def deploy_stack(client: Any, parameters: dict[str, str]) -> None:
    """Create the stack, or update it and keep the values of the parameters that `parameters` lacks."""
    stack = find_stack(client)
    if stack and stack["StackStatus"] == "ROLLBACK_COMPLETE":  # Its creation failed, and it cannot be updated.
        delete_stack(client)
        stack = None
    previous = {item["ParameterKey"]: item["ParameterValue"] for item in stack["Parameters"]} if stack else {}
    try:
        (client.update_stack if stack else client.create_stack)(
            StackName=STACK_NAME,
            TemplateBody=TEMPLATE_PATH.read_text(),
            Parameters=[
                {"ParameterKey": key, "ParameterValue": value} for key, value in (previous | parameters).items()
            ],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
    except ClientError as error:
        if "No updates are to be performed" not in str(error):
            raise
    else:
        wait_for_stack(client, "stack_update_complete" if stack else "stack_create_complete")


def delete_stack(client: Any) -> None:
    """Delete the stack if it exists."""
    if find_stack(client):
        client.delete_stack(StackName=STACK_NAME)
        wait_for_stack(client, "stack_delete_complete")


def wait_for_stack(client: Any, waiter_name: str) -> None:
    """Wait for an operation on the stack. If it fails, exit with the latest failure of each resource."""
    print(f"Waiting for CloudFormation's stack '{STACK_NAME}'", flush=True)
    try:
        client.get_waiter(waiter_name).wait(StackName=STACK_NAME, WaiterConfig=WAITER_CONFIG)
    except WaiterError as error:
        events = reversed(client.describe_stack_events(StackName=STACK_NAME)["StackEvents"])
        failures = {event["LogicalResourceId"]: event for event in events if event["ResourceStatus"].endswith("FAILED")}
        causes = [f"  {name}: {event.get('ResourceStatusReason')}" for name, event in failures.items()]
        sys.exit("\n".join([f"error: {error}", *causes]))


def check_spot_quota(session: boto3.Session, config: dict[str, Any]) -> None:
    """Print how to raise the quota for GPU spot instances if it is too low. It is 0 in a new account."""
    node_type = config["available_node_types"].get("gpu")
    if not node_type or "InstanceMarketOptions" not in node_type["node_config"]:
        return
    required_cpus = node_type["resources"]["CPU"] * node_type["max_workers"]
    try:
        response = session.client("service-quotas").get_service_quota(ServiceCode="ec2", QuotaCode=SPOT_QUOTA_CODE)
        if (quota := response["Quota"]["Value"]) >= required_cpus:
            return
        finding = f"it is {quota:g}"
    except ClientError as error:
        finding = f"it could not be read ({error.response['Error']['Code']})"
    print(
        f"warning: the GPU workers need a quota of {required_cpus} vCPUs for G spot instances, and {finding}:\n"
        f"  aws service-quotas request-service-quota-increase --region {session.region_name} --service-code ec2 "
        f"--quota-code {SPOT_QUOTA_CODE} --desired-value {required_cpus}"
    )


def clear_ray_cache(config: dict[str, Any]) -> None:
    """Delete Ray's cached copies of the cluster file, since they hold the security group's previous ID."""
    node_config = config["available_node_types"][config["head_node_type"]]["node_config"]
    for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
        with suppress(OSError):  # It is another user's file.
            if node_config["LaunchTemplate"]["LaunchTemplateName"] in path.read_text(errors="replace"):
                path.unlink()


def main() -> None:
    """Run the command in `sys.argv`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ssh-from", help=f"the address or network that may use ssh (default: from {ADDRESS_LOOKUP_URL})"
    )
    parser.add_argument("--bucket", help="an existing S3 bucket that the head may use for --out, or '' for none")
    parser.add_argument("--remove", action="store_true", help="delete the stack")
    arguments, config = parser.parse_args(), yaml.safe_load(CLUSTER_PATH.read_bytes())
    try:
        session = boto3.Session(region_name=config["provider"]["region"])
        if arguments.remove:
            remove_preparation(session, config)
        else:
            prepare_account(session, config, arguments.ssh_from, arguments.bucket)
    except (BotoCoreError, ClientError) as error:
        sys.exit(f"error: {error}")
    clear_ray_cache(config)


if __name__ == "__main__":
    main()
