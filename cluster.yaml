# A CPU head and GPU workers on AWS. Run `python deploy/prepare_aws.py` once, and then `ray up cluster.yaml`.
# It has been launched only against a mock of AWS. See docs/guides/clusters.md.
cluster_name: kpray  # the head's rights are tied to this name
max_workers: 4
idle_timeout_minutes: 10
auth_mode: token

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  cache_stopped_nodes: false  # `ray down` terminates the machines

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: kpray-head}
      # It holds the security group. If it is missing, Ray stops before it creates anything, and prints this name.
      LaunchTemplate: &firewall {LaunchTemplateName: kpray-run-deploy/prepare_aws.py-first, Version: $Latest}
      # The Deep Learning AMI, which has NVIDIA's driver. Ray's default is too old for torch.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}  # remove for on-demand machines
      LaunchTemplate: *firewall
      ImageId: *image
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# Every node installs this checkout's kpray. Run `ray up` from the checkout's root.
file_mounts:
  ~/kpray/kpray: ./kpray
  ~/kpray/sweeps: ./sweeps
  ~/kpray/pyproject.toml: ./pyproject.toml
  ~/kpray/README.md: ./README.md
  ~/kpray/cluster-install.sh: ./deploy/cluster-install.sh
rsync_exclude: ["**/__pycache__"]
cluster_synced_files: [~/kpray/versions]  # the head's versions of Python and every package, for the workers

initialization_commands: []
setup_commands:
  - test -x ~/kpray/uv/bin/uv || python3 -m pip install --quiet --target ~/kpray/uv uv
head_setup_commands:
  - bash ~/kpray/cluster-install.sh head 3.14
worker_setup_commands:
  - bash ~/kpray/cluster-install.sh worker

# Ray Jobs needs the dashboard, which listens on loopback alone.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
