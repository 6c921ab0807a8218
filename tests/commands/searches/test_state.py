"""The decisions of a search, with Tune's searcher and scheduler, on a known objective whose results come late."""

import json
import math
from random import Random

import pytest

from kpray.commands.plan import Plan
from kpray.commands.searches.state import DevOutcome, SearchState
from kpray.storage.searches import SearchRecord

SPACE = {"learning_rate": {"log_uniform": [1e-6, 1]}, "batch_size": {"choice": [1, 2]}}


class DelayedEvaluator:
    """Scores a trial by its distance from a learning rate of 0.01, but only once `finish_one` has picked it."""

    def __init__(self, is_failing=lambda settings, fraction: False):
        self.pending, self.outcomes, self._is_failing = {}, {}, is_failing

    def is_stored(self, point):
        return False

    def request_outcome(self, point, fraction):
        settings = point.trial.settings
        key = f"{settings['learning_rate']} {settings['batch_size']} {settings['model_seed']} {fraction}"
        score = 50 * fraction - abs(math.log10(settings["learning_rate"]) + 2) + Random(key).random() / 10
        if key not in self.outcomes:
            self.pending[key] = DevOutcome(key, None if self._is_failing(settings, fraction) else {"f1": score}, 1)
        return self.outcomes.get(key)

    def finish_one(self, rng):
        key = rng.choice(list(self.pending))
        self.outcomes[key] = self.pending.pop(key)


@pytest.fixture
def run_search(sweep_file, tmp_path):
    def run(evaluator, worker_count=1, restart_probability=0, **options):
        path = sweep_file({"model_seed": [1, 2, 3, 4], "search": {"space": SPACE, **options}})
        plan, rng = Plan(path, tmp_path / "out", download=False), Random(worker_count)
        state = SearchState(plan.searches[0], SearchRecord(), plan.inputs, evaluator)
        while not state.is_finished:
            while len(evaluator.pending) < worker_count and state.start_configuration():
                state.advance()
            if evaluator.pending:
                evaluator.finish_one(rng)
            state.advance()
            if rng.random() < restart_probability:
                record = SearchRecord.from_dict(json.loads(json.dumps(state.record.to_dict())))
                state = SearchState(state.search, record, plan.inputs, evaluator)
                evaluator.pending.clear()
        return state.record

    return run


@pytest.mark.parametrize("algorithm", ["tpe", "random"])
def test_the_outcome_does_not_depend_on_workers_or_restarts(algorithm, run_search):
    expected = run_search(DelayedEvaluator(), algorithm=algorithm, configurations=16)
    assert {configuration.trained_seeds for configuration in expected.configurations} >= {1 / 3, 4}
    for worker_count, restart_probability in [(3, 0), (20, 0), (2, 0.3)]:
        record = run_search(
            DelayedEvaluator(), worker_count, restart_probability, algorithm=algorithm, configurations=16
        )
        assert record == expected
    assert run_search(DelayedEvaluator(), algorithm=algorithm, configurations=16, seed=1) != expected


def test_tpe_concentrates_on_the_optimum_and_no_scheduler_prunes_nothing(run_search):
    def compute_median_distance(record):
        rates = [configuration.settings["learning_rate"] for configuration in record.configurations[15:]]
        return sorted(abs(math.log10(rate) + 2) for rate in rates)[len(rates) // 2]

    random = run_search(DelayedEvaluator(), algorithm="random", scheduler="none")
    assert {configuration.status for configuration in random.configurations} == {"done"}
    assert compute_median_distance(run_search(DelayedEvaluator())) < 0.6 * compute_median_distance(random)


def test_a_pruned_configuration_goes_on_if_all_better_ones_fail(run_search):
    def is_failing(settings, fraction):
        return fraction == 1 and (settings["learning_rate"], settings["batch_size"]) in survivors

    reference = run_search(DelayedEvaluator(), algorithm="random", configurations=8).configurations
    survivors = {
        (item.settings["learning_rate"], item.settings["batch_size"]) for item in reference if item.trained_seeds >= 1
    }
    record = run_search(DelayedEvaluator(is_failing), algorithm="random", configurations=8)
    statuses = [configuration.status for configuration in record.configurations]
    assert (statuses.count("failed"), statuses.count("done")) == (len(survivors), 1)


def test_tpe_starts_at_the_effective_defaults(sweep_file, tmp_path):
    space = {"learning_rate": {"log_uniform": [1e-6, 1]}, "keyphrase_weight": {"int": [1, 3]}}
    plan = Plan(sweep_file({"search": {"space": space}}), tmp_path / "out", download=False)
    state = SearchState(plan.searches[0], SearchRecord(), plan.inputs, DelayedEvaluator())
    assert state.start_configuration()
    assert state.record.configurations[0].settings == {"learning_rate": 2e-4, "keyphrase_weight": 3}
