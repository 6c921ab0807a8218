"""A real slurmctld and two slurmd daemons, on simulated machines that share one directory."""

import os

from tests.cluster.machines import CHECKOUT, wait_until

# No plug-in confines a job, so only kpray keeps it within its allocation. The GPUs are character devices.
SLURM_CONFIG = """
ClusterName=test
SlurmctldHost=controller(10.77.0.1)
SlurmUser=root
AuthInfo=cred_expire=5
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=/run/home/slurm.log
SlurmdLogFile=/run/home/slurm.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
KillWait=120
GresTypes=gpu
NodeName=node1 NodeAddr=10.77.0.11 CPUs=4 RealMemory=16000 Gres=gpu:2
NodeName=node2 NodeAddr=10.77.0.12 CPUs=4 RealMemory=16000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """The lab's laptop is the controller and the login node."""

    def __init__(self, lab, directory):
        self.directory, self._login_node = directory, lab.laptop
        self.nodes = [lab.add_machine(address) for address in ("10.77.0.11", "10.77.0.12")]
        (directory / "slurm.conf").write_text(SLURM_CONFIG)
        (directory / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (directory / "hosts").write_text(
            "127.0.0.1 localhost\n10.77.0.1 controller\n10.77.0.11 node1\n10.77.0.12 node2\n"
        )
        (key := directory / "munge.key").write_bytes(os.urandom(128))
        files = "--log-file /run/munge/log --pid-file /run/munge/pid --seed-file /run/munge/seed"
        for name, machine in {"controller": lab.laptop, "node1": self.nodes[0], "node2": self.nodes[1]}.items():
            with (machine.home / ".bashrc").open("a") as bashrc:
                bashrc.write(f"export SLURM_CONF={directory}/slurm.conf PYTHONPATH={CHECKOUT}\n")
            machine.run_command(
                f"hostname {name}; mount --bind {directory}/hosts /etc/hosts; mkdir /run/munge /run/slurm-spool; "
                f"munged --force --key-file {key} {files} && {'slurmctld' if name == 'controller' else 'slurmd'}"
            )
        wait_until(lambda: self.run_command("sinfo --noheader --format '%D %t'").strip() == "2 idle", timeout=60)

    def run_command(self, command, check=True):
        return self._login_node.run_command(f"cd {self.directory}; {command}", check)

    def submit_job(self, options, arguments):
        """Submit deploy/slurm.sh, and return the job's ID."""
        return self.run_command(f"sbatch --parsable {options} {CHECKOUT}/deploy/slurm.sh {arguments}").strip()

    def get_job_field(self, job_id, field):
        return self.run_command(f"squeue --noheader --states all --jobs {job_id} --Format {field}").strip()

    def read_log(self, job_id):
        path = self.directory / f"kpray-{job_id}.log"
        return path.read_text() if path.exists() else ""

    def wait_during_job(self, job_id, condition):
        """Wait for `condition`, and fail with the job's log if the job ends first."""
        wait_until(lambda: condition() or self.get_job_field(job_id, "State") in ("COMPLETED", "FAILED", "CANCELLED"))
        assert condition(), self.read_log(job_id)
