# Your own machines, over ssh. Fill in their addresses, the user and the key. See docs/guides/clusters.md.
cluster_name: kpray-lab
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/kpray-lab  # Ray copies it to the head, so make one for this cluster alone

# Every node installs this checkout's kpray. Run `ray up` from the checkout's root.
file_mounts:
  ~/kpray/kpray: ./kpray
  ~/kpray/sweeps: ./sweeps
  ~/kpray/pyproject.toml: ./pyproject.toml
  ~/kpray/README.md: ./README.md
  ~/kpray/cluster-install.sh: ./deploy/cluster-install.sh
rsync_exclude: ["**/__pycache__"]
cluster_synced_files: [~/kpray/versions]  # the head's versions of Python and every package, for the workers

# Every machine needs rsync, and any python3 with venv. uv finds or downloads the Python that kpray needs.
initialization_commands: []
setup_commands:
  - test -x ~/kpray/uv/bin/pip || python3 -m venv --clear ~/kpray/uv
  - ~/kpray/uv/bin/pip install --quiet --upgrade uv
head_setup_commands:
  - bash ~/kpray/cluster-install.sh head 3.14
worker_setup_commands:
  - bash ~/kpray/cluster-install.sh worker

# Ray's newer autoscaler starts no workers on such a cluster. Ray Jobs needs the dashboard, which listens on loopback alone.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
