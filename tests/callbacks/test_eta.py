"""The ETA, against simulated runs whose true remaining time is known."""

import heapq
from random import Random

import pytest

from kpray.callbacks.eta import EtaEstimator, JobClass


def simulate_run(jobs, worker_count, startup_seconds):
    """Run (class, seconds) jobs in order. Return the ETA and the true remaining seconds after each job."""
    estimator = EtaEstimator({str(index): job_class for index, (job_class, _) in enumerate(jobs)})
    running, estimates, now = [], [], 0
    queue = [
        (str(index), seconds + startup_seconds * (index < worker_count)) for index, (_, seconds) in enumerate(jobs)
    ]
    while queue or running:
        while queue and len(running) < worker_count:
            key, seconds = queue.pop(0)
            heapq.heappush(running, (now + seconds, key))
        estimator.set_running([key for _, key in running], now)
        estimates.append((estimator.estimate_seconds(now), now))
        now, key = heapq.heappop(running)
        estimator.finish_job(key, now, is_failure=False)
    return [(estimate, now - time) for estimate, time in estimates]


@pytest.mark.parametrize("worker_count", [1, 2, 8])
@pytest.mark.parametrize("seed", range(5))
def test_every_eta_is_near_the_truth_despite_slow_startup_and_unequal_costs(worker_count, seed):
    rng = Random(seed)
    jobs = [
        (JobClass(method, cost), rate * (cost + 5) * rng.uniform(0.85, 1.15))
        for method, rate in {"slow": 0.2, "fast": 0.02}.items()
        for cost in (100, 50, 10)
        for _ in range(16)
    ]
    estimates = [item for item in simulate_run(jobs, worker_count, startup_seconds=30) if item[0] is not None]
    assert len(estimates) > 10
    assert all(estimate == pytest.approx(truth, rel=0.5, abs=3) for estimate, truth in estimates)


def test_there_is_no_eta_while_most_of_the_work_is_of_an_unmeasured_method():
    jobs = [(JobClass("fast", 10), 1)] * 6 + [(JobClass("slow", 10), 100)] * 6
    assert [estimate for estimate, _ in simulate_run(jobs, 1, startup_seconds=0)[:8]] == [None] * 8


def test_an_overdue_job_withdraws_the_eta():
    estimator = EtaEstimator(dict.fromkeys("abcd", JobClass("method", 1)))
    for index, key in enumerate("abc"):
        estimator.set_running([key], 10 * index)
        estimator.finish_job(key, 10 * index + 10, is_failure=False)
    estimator.set_running(["d"], 30)
    assert (estimator.estimate_seconds(34), estimator.estimate_seconds(90)) == (6, None)
