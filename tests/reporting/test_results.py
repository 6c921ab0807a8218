"""`SweepResults` filters trials and selects the best one on dev scores."""

import pytest

from kpray.errors import InputError
from kpray.reporting.results import SweepResults
from kpray.reporting.trial_summary import TrialSummary
from tests.reporting.helpers import build_table, get_csv_column


def make_trial(dev_score, test_score=0, metric="f1", **axes):
    if dev_score is None:
        return TrialSummary(axes)
    return TrialSummary(axes, "done", {"dev": {metric: dev_score}, "test": {metric: test_score}})


@pytest.mark.parametrize(("where", "expected"), [({"k": 5}, [0, 1]), ({"k": "10"}, [2]), ({"source": "none"}, [0, 2])])
def test_filter_matches_values_and_their_formatted_strings(where, expected):
    trials = [make_trial(1, k=5, source=None), make_trial(2, k=5, source="kp20k"), make_trial(3, k=10)]
    assert SweepResults(trials).filter(where).trials == [trials[index] for index in expected]


@pytest.mark.parametrize(
    ("where", "message"), [({"samplr": "random"}, "did you mean 'sampler'"), ({"sampler": "randm"}, "mean 'random'")]
)
def test_filter_rejects_an_unknown_axis_or_value(where, message):
    with pytest.raises(InputError, match=message):
        SweepResults([make_trial(1, sampler="random")]).filter(where)


def test_the_best_trial_belongs_to_the_configuration_that_a_table_selects():
    dev_scores = {(1, 1): 90, (1, 2): None, (2, 1): 20, (2, 2): 30, (3, 1): 40, (3, 2): 0}
    trials = [make_trial(score, epochs, epochs=epochs, model_seed=seed) for (epochs, seed), score in dev_scores.items()]
    assert SweepResults(trials).get_best_trial().axes == {"epochs": 2, "model_seed": 2}
    assert get_csv_column(build_table(trials, select="epochs"), "epochs") == [2]


def test_the_best_trial_follows_the_direction_of_the_metric():
    trials = [make_trial(loss, metric="loss", epochs=epochs) for epochs, loss in [(1, 3), (2, 1), (3, 2)]]
    assert SweepResults(trials).get_best_trial("loss") is trials[1]


@pytest.mark.parametrize(
    ("trials", "metric", "message"),
    [
        ([make_trial(None, k=5)], "f1", "none of these trials has finished"),
        ([make_trial(1, dev_size=size) for size in (2, 4)], "f1", "do not compare across dev_size"),
        ([TrialSummary({"k": k}, "done", {"test": {"f1": k}}) for k in (5, 10)], "f1", "needs dev scores"),
        ([make_trial(k, metric="hit_rate", k=k) for k in (5, 10)], "hit_rate", "needs one direction"),
    ],
)
def test_trials_that_cannot_be_ranked_are_rejected(trials, metric, message):
    with pytest.raises(InputError, match=message):
        SweepResults(trials).get_best_trial(metric)
