"""Fixtures for the tests of trials."""

from functools import partial

import pytest

from tests.sweep.records import build_job_plan


@pytest.fixture
def plan_jobs(tmp_path):
    """Return a function that builds the `JobPlan` of a sweep file."""
    return partial(build_job_plan, output_directory=tmp_path / "out")
