"""Factories of trial summaries."""

import pytest

from kpray.reporting.trial_summary import TrialSummary


@pytest.fixture
def make_trials():
    """Return a function that builds a trial for each test score, with consecutive model seeds. None is a failure."""

    def build_trials(*scores, dev=None, metric="f1", training_id=None, notes=(), **axes):
        return [
            TrialSummary({**axes, "model_seed": seed}, "failed")
            if score is None
            else TrialSummary(
                {**axes, "model_seed": seed},
                "done",
                {"test": {metric: score}} | ({} if dev is None else {"dev": {metric: dev}}),
                training_id=training_id,
                notes=notes,
            )
            for seed, score in enumerate(scores)
        ]

    return build_trials


@pytest.fixture
def make_episodic_trials():
    """Return a function that builds an episodic trial for each dict of test scores, with consecutive model seeds."""

    def build_trials(*scores, dev=None, **axes):
        return [
            TrialSummary({**axes, "model_seed": seed}, "done", {"test": test, "dev": dev or {}}, episodic=True)
            for seed, test in enumerate(scores)
        ]

    return build_trials
