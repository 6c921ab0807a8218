#!/usr/bin/env bash
# Runs a kpray command on one node or several. Submit it from a shell that has kpray on its PATH, after `kpray download`:
#   sbatch --nodes=2 --gpus-per-node=1 deploy/slurm.sh run sweep.yaml --out results
# Options of sbatch override the defaults below. See docs/guides/clusters.md.
#SBATCH --job-name=kpray
#SBATCH --output=kpray-%j.log
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
set -u

# The job starts its own Ray, with a token that no other job has.
unset RAY_ADDRESS
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export HF_HUB_OFFLINE=${HF_HUB_OFFLINE:-1}

kpray "$@" &
driver=$!

# SLURM sends USR1 before the time limit and TERM to cancel, and kills what remains once this script exits.
trap 'kill -USR1 $driver' USR1
trap 'kill -TERM $driver 2>/dev/null' TERM
while kill -0 $driver 2>/dev/null; do wait $driver; done
wait $driver
status=$?

# Only `kpray run` resumes. The maximum ends a sweep in which one trial takes longer than the time limit.
if [[ $status == $((128 + $(kill -l USR1))) && $1 == run ]]; then
    if ((${SLURM_RESTART_COUNT:-0} < ${KPRAY_MAX_REQUEUES:=20})); then
        echo "The time limit is near. Requeueing job $SLURM_JOB_ID, which resumes from the store."
        scontrol requeue "$SLURM_JOB_ID"
    else
        echo "The time limit is near, and KPRAY_MAX_REQUEUES is $KPRAY_MAX_REQUEUES. Submit the job again to resume."
    fi
fi
exit $status
