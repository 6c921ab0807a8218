"""Which failures are retried, and with which micro-batch size."""

from kpray.methods.base import Training
from kpray.trials.execution import EvaluationFailure, EvaluationResult, Job
from kpray.trials.retries import MAX_ATTEMPTS, RetryPolicy


def create_policy(reported):
    return RetryPolicy([Job("finetune", Training(None), 1, evaluations={"a": None, "b": None})], reported.append)


def test_a_worker_that_always_dies_fails_its_unfinished_evaluations_with_the_cause():
    policy, attempts = create_policy(reported := []), []
    while jobs := policy.get_pending_jobs():
        attempts.append((list(jobs[0].evaluations), jobs[0].micro_batch_divisor))
        policy.report_result(EvaluationResult("a"))
        policy.report_worker_death("b", "no module named kpray", "", out_of_memory=False)
    assert attempts == [(["a", "b"], 1), (["b"], 1), (["b"], 4), (["b"], 16)]
    assert [(type(result), result.id) for result in reported] == [(EvaluationResult, "a"), (EvaluationFailure, "b")]
    assert "no module named kpray" in reported[1].cause


def test_only_an_out_of_memory_error_is_retried():
    policy, attempt_count = create_policy(reported := []), 0
    while policy.get_pending_jobs():
        attempt_count += 1
        policy.report_result(EvaluationFailure.from_exception("a", ValueError("invalid")))
        policy.report_result(
            EvaluationFailure.from_exception("b", RuntimeError("CUDA out of memory. Tried to allocate"))
        )
        assert len(reported) == (2 if attempt_count == MAX_ATTEMPTS else 1)
    assert attempt_count == MAX_ATTEMPTS
