"""Machines simulated with Linux namespaces, on an isolated network. Powering one off ends all of its processes."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
UNSHARE_COMMAND = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]

# Each machine has a private /run, which holds its home directory and its temporary files.
MOUNT_SCRIPT = """
mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && mkdir /run/sshd /run/home /run/tmp
mount --bind {home} /run/home && mount --bind {passwd} /etc/passwd && ip link set lo up
"""


def wait_until(condition, timeout=180):
    """Poll `condition`, and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout} seconds"
        time.sleep(0.1)
    return result


class Machine:
    """A machine with only a loopback interface, until a `Lab` connects it."""

    def __init__(self, directory, name, setup_script=""):
        self.home = directory / name
        self.home.mkdir()
        variables = {"PATH": f"{Path(sys.executable).parent}:$PATH", "PYTHONPATH": "$HOME/kpray", "TMPDIR": "/run/tmp"}
        variables |= {"RAY_USAGE_STATS_ENABLED": 0, "HF_HUB_OFFLINE": 1, "AUTOSCALER_UPDATE_INTERVAL_S": 1}
        variables |= {"RAY_worker_niceness": 0}  # Other tests' processes would starve the workers.
        (self.home / ".bashrc").write_text("".join(f"export {key}={value}\n" for key, value in variables.items()))
        # Without this file, Ray queries the cloud metadata addresses.
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        (passwd := directory / "passwd").write_text(
            "root:x:0:0::/run/home:/bin/bash\nsshd:x:99:99::/run/sshd:/bin/false\n"
        )
        mount_script = MOUNT_SCRIPT.format(home=shlex.quote(str(self.home)), passwd=shlex.quote(str(passwd)))
        # As the namespace's init process, the shell must keep waiting in order to reap orphans.
        script = f"{mount_script}\n{setup_script}\ntouch /run/home/ready; while :; do sleep 60 & wait; done"
        self._process = subprocess.Popen([*UNSHARE_COMMAND, "bash", "-ec", script], env={"PATH": os.environ["PATH"]})
        wait_until(lambda: (self.home / "ready").exists() or self._process.poll() is not None)
        self.pid = int(Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children").read_text())

    def run_command(self, command, check=True):
        nsenter = ["nsenter", "--target", str(self.pid), "--net", "--mount", "--uts", "--pid"]
        environment = {"HOME": "/run/home", "PATH": os.environ["PATH"], "USER": "root"}
        process = subprocess.run(
            [*nsenter, "bash", "-c", f"cd; source .bashrc; {command}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert not (check and process.returncode), f"{command}\n{process.stdout}"
        return process.stdout

    def power_off(self):
        self._process.kill()
        self._process.wait()


class Lab:
    """A laptop at 10.77.0.1, and machines that it can reach over SSH."""

    def __init__(self, directory):
        self._directory, self.machines = directory, []
        bridge = "ip link add lab type bridge && ip address add 10.77.0.1/24 dev lab && ip link set lab up"
        self.laptop = Machine(directory, "laptop", f"{bridge}\nssh-keygen -q -t ed25519 -N '' -f /run/home/key")
        (self.laptop.home / "kpray").symlink_to(CHECKOUT)

    def add_machine(self, address):
        key, name = self.laptop.home / "key", f"m{len(self.machines)}"
        options = "-o AuthorizedKeysFile=/run/key.pub -o StrictModes=no -o UsePAM=no -h /run/key -f /dev/null"
        # The tmpfs hides the other machines' files. Ray needs the default route to find the machine's own address.
        setup = f"cp {key} {key}.pub /run; mount -t tmpfs none {self._directory}; /usr/sbin/sshd {options}"
        self.machines.append(machine := Machine(self._directory, name, setup))
        link = ["ip", "link", "add", name, "netns", str(self.laptop.pid), "type", "veth"]
        subprocess.run([*link, "peer", "eth0", "netns", str(machine.pid)], check=True)
        self.laptop.run_command(f"ip link set {name} master lab up")
        machine.run_command(
            f"ip address add {address}/24 dev eth0; ip link set eth0 up; ip route add default via 10.77.0.1"
        )
        return machine

    def close(self):
        for machine in (*self.machines, self.laptop):
            machine.power_off()
