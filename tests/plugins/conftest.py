"""Fixtures that plan a sweep with plug-ins, without Ray."""

import pytest

from tests.sweep import records


@pytest.fixture
def build_job_plan(tmp_path):
    return lambda sweep_path: records.build_job_plan(sweep_path, tmp_path / "out")
