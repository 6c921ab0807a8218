"""Records that tests store instead of training, and jobs that they build without Ray."""

from kpray.commands.plan import Plan
from kpray.storage.records import TrialRecord
from kpray.storage.store import Store


def make_record(id, **overrides):
    """Return a complete record with a test F1 of 50. `overrides` are by stored key."""
    content = {"id": id, "settings": {}, "training": id, "result": id, "picks": [], "seconds": 1}
    content |= {"scores": {"test": {"f1": 50}}, "provenance": {"precision": "fp32", "concurrent": 1}}
    return TrialRecord.from_dict(content | overrides)


def build_job_plan(sweep_path, output_directory):
    """Return the `JobPlan` of the missing trials of a sweep that needs no clustering."""
    plan = Plan(sweep_path, output_directory, download=False)
    return plan.build_jobs(plan.missing, {})


def store_results(sweep_path, output_directory, f1=50):
    """Store a record with the test score `f1` for each missing trial of a sweep that needs no clustering."""
    for result_id, records in build_job_plan(sweep_path, output_directory).pending_records.items():
        result = make_record(result_id, scores={"test": {"f1": f1}}).result
        for record in records:
            Store(output_directory).save_record(record.with_result(result))
