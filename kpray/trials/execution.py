"""A job, which is one training and its evaluations. It is the work of one Ray Tune trial, but runs without Ray."""

import math
import time
import traceback
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Self

from kpray.methods.base import FittedModel, Training
from kpray.metrics.spans import MATCHING_MODE
from kpray.storage.records import EvaluationResult as EvaluationResult
from kpray.trials.evaluation import EvaluationSpec, MethodReference, get_method, score_split

if TYPE_CHECKING:
    from kpray.engine.hardware import Hardware

_OUT_OF_MEMORY_MESSAGES = ("MemoryError", "out of memory", "can't allocate memory")  # of Python, CUDA and CPU torch


@dataclass(frozen=True)
class Job:
    """Everything that a worker needs to train once and evaluate.

    Attributes:
        method: The method whose `fit` runs.
        estimated_cost: In arbitrary units, roughly proportional to time.
        pool_digest: Set if the method reads the whole pool, whose statistics a worker caches for its next job.
        evaluations: By result ID.
        micro_batch_divisor: Divides the default micro-batch size, after an attempt has run out of memory.
    """

    method: MethodReference
    training: Training
    estimated_cost: float
    pool_digest: str = ""
    evaluations: dict[str, EvaluationSpec] = field(default_factory=dict)
    micro_batch_divisor: int = 1


@dataclass(frozen=True)
class EvaluationFailure:
    """The error that prevented the result `id`. `cause` is the first line of its message."""

    id: str
    cause: str
    traceback: str
    out_of_memory: bool = False

    @classmethod
    def from_exception(cls, result_id: str, error: BaseException) -> Self:
        """Describe `error`, and detect from its message whether memory ran out."""
        cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
        out_of_memory = any(message in cause for message in _OUT_OF_MEMORY_MESSAGES)
        return cls(result_id, cause, "".join(traceback.format_exception(error)), out_of_memory)


type EvaluationOutcome = EvaluationResult | EvaluationFailure


def execute_job(job: Job, hardware: "Hardware") -> Iterator[EvaluationOutcome]:
    """Train, and yield the result or the failure of each evaluation as it ends. No `Exception` propagates."""
    return filter(None, execute_job_steps(job, hardware))


def execute_job_steps(job: Job, hardware: "Hardware") -> Generator[EvaluationOutcome | None, None, None]:
    """Do as `execute_job`. If there are several evaluations, first yield None when the training ends."""
    start_time, hardware = time.perf_counter(), replace(hardware, micro_batch_divisor=job.micro_batch_divisor)
    try:
        fitted = get_method(job.method).fit(job.training, hardware)
    except Exception as error:
        yield from (EvaluationFailure.from_exception(result_id, error) for result_id in job.evaluations)
        return
    fit_seconds = time.perf_counter() - start_time
    if len(job.evaluations) > 1:
        yield None
    for result_id, spec in job.evaluations.items():
        try:
            outcome: EvaluationOutcome = _evaluate_model(result_id, spec, fitted, fit_seconds, hardware)
        except Exception as error:
            outcome = EvaluationFailure.from_exception(result_id, error)
        yield outcome


def _evaluate_model(
    result_id: str, spec: EvaluationSpec, fitted: FittedModel, fit_seconds: float, hardware: "Hardware"
) -> EvaluationResult:
    start_time = time.perf_counter()
    results = {split: score_split(spec, fitted, items) for split, items in spec.splits.items()}
    evaluate_seconds = time.perf_counter() - start_time
    for name, score in (item for result in results.values() for item in result.scores.items()):
        if not math.isfinite(score):
            raise FloatingPointError(f"the score `{name}` is {score}")
    return EvaluationResult(
        result_id,
        scores={split: result.scores for split, result in results.items()},
        type_scores={split: result.type_scores for split, result in results.items() if result.type_scores},
        matching_mode=MATCHING_MODE,
        seconds=round(fit_seconds + evaluate_seconds, 3),
        timings={"fit": round(fit_seconds, 3), "evaluate": round(evaluate_seconds, 3)},
        fit_report=fitted.report,
        provenance=hardware.describe() | _get_package_versions(),
        predictions={split: result.predictions for split, result in results.items()},
    )


@cache
def _get_package_versions() -> dict[str, str]:
    return {package: version(package) for package in ("kpray", "torch", "transformers")}
