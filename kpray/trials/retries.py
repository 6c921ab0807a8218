"""Retrying evaluations whose worker died or ran out of memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from kpray.trials.execution import EvaluationFailure, EvaluationResult, Job

MAX_ATTEMPTS = 4
MICRO_BATCH_REDUCTION_FACTOR = 4  # Each out-of-memory failure divides the micro-batch size by this.

type ReportResult = Callable[[EvaluationResult | EvaluationFailure], None]


class RetryPolicy:
    """Decides which evaluations of `jobs` run again, and passes each final result or failure to `report_result`.

    Attempts are counted per evaluation, so one that fails does not use up those of the others in its job.
    """

    def __init__(self, jobs: Sequence[Job], report_result: ReportResult) -> None:
        self._jobs, self._report_result = list(jobs), report_result
        self._finished_ids: set[str] = set()
        self._failure_counts: Counter[str] = Counter()
        self._oom_counts: Counter[str] = Counter()

    def add_job(self, job: Job) -> None:
        """Add `job`. An evaluation that has already ended once gets its attempts again."""
        self._jobs = [old for old in self._jobs if not self._finished_ids.issuperset(old.evaluations)] + [job]
        self._finished_ids.difference_update(job.evaluations)
        for result_id in job.evaluations:
            del self._failure_counts[result_id]

    def get_pending_jobs(self) -> list[Job]:
        """Return the jobs for the next attempt, with only their unfinished evaluations, split by micro-batch size."""
        pending_jobs = []
        for job in self._jobs:
            specs_by_divisor: dict[int, dict] = defaultdict(dict)
            for result_id, spec in job.evaluations.items():
                if result_id not in self._finished_ids:
                    specs_by_divisor[MICRO_BATCH_REDUCTION_FACTOR ** self._oom_counts[result_id]][result_id] = spec
            pending_jobs += [
                replace(job, evaluations=specs, micro_batch_divisor=job.micro_batch_divisor * divisor)
                for divisor, specs in specs_by_divisor.items()
            ]
        return pending_jobs

    def report_result(self, result: EvaluationResult | EvaluationFailure) -> None:
        """Record what a worker returned. Only an out-of-memory failure is retried."""
        if isinstance(result, EvaluationFailure) and result.out_of_memory:
            self._retry_or_fail(result, out_of_memory=True)
        else:
            self._finish_evaluation(result)

    def report_worker_death(self, result_id: str, cause: str, details: str, out_of_memory: bool) -> None:
        """Record a worker's death. The kernel's OOM killer reports no cause, so a repeated failure counts as OOM."""
        failure = EvaluationFailure(result_id, f"its worker died, also when tried again: {cause}", details)
        self._retry_or_fail(failure, out_of_memory or self._failure_counts[result_id] > 0)

    def _retry_or_fail(self, failure: EvaluationFailure, out_of_memory: bool) -> None:
        self._failure_counts[failure.id] += 1
        self._oom_counts[failure.id] += out_of_memory
        if self._failure_counts[failure.id] == MAX_ATTEMPTS:
            self._finish_evaluation(failure)

    def _finish_evaluation(self, result: EvaluationResult | EvaluationFailure) -> None:
        if result.id not in self._finished_ids:
            self._finished_ids.add(result.id)
            self._report_result(result)
