"""Error rates, scores per type, and scores over episodes."""

import random

import pytest

from kpray.corpora.document import Document, Episode, Span
from kpray.corpora.tag_schemes import convert_tags_to_spans
from kpray.metrics import ScoringInput, compute_scores, get_metric_names
from kpray.metrics.episodes import compute_episode_scores, compute_unseen_f1
from kpray.metrics.error_analysis import score_errors
from kpray.metrics.spans import compute_micro_scores, compute_type_scores

TYPES = ("a-x", "a-y", "b-y")
ERROR_NAMES = ("fp_rate", "fn_rate", "within_rate", "outer_rate")
EPISODE_NAMES = (
    *("precision", "recall", "f1", "precision_unseen", "recall_unseen", "f1_unseen"),
    *("f1_low", "f1_high", "f1_unseen_low", "f1_unseen_high"),
)


def compute_error_rates(gold, predicted, coarse):
    return score_errors(ScoringInput(gold, predicted, coarse=coarse))


def make_sentence(text, *spans):
    return Document(text, text, tuple(text.split()), tuple(Span(*span) for span in spans))


def make_random_tags(seed, sentence_count=30):
    rng = random.Random(seed)
    return [rng.choices(["O", "O", *(f"I-{span_type}" for span_type in TYPES)], k=6) for _ in range(sentence_count)]


def make_tagged_sentences(tags):
    return [make_sentence("w " * len(row), *convert_tags_to_spans(row)) for row in tags]


def test_error_rates_equal_a_worked_example():
    gold = make_sentence(
        "0 1 2 3 4 5 6 7 8 9", (0, 1, "a-x"), (1, 2, "a-x"), (2, 3, "a-x"), (3, 4, "a-y"), (5, 8, "a-x")
    )
    predicted = [Span(0, 1, "a-x"), Span(1, 2, "a-y"), Span(2, 3, "b-y"), Span(3, 4, "a-x"), Span(7, 9, "b-y")]
    assert compute_error_rates([gold], [predicted], None) == {"fp_rate": 10, "fn_rate": 20}
    assert compute_error_rates([gold], [predicted], "prefix") == dict(zip(ERROR_NAMES, [10, 20, 50, 25], strict=True))
    assert compute_error_rates([gold], [predicted], "suffix") == dict(zip(ERROR_NAMES, [10, 20, 0, 75], strict=True))


def test_empty_input_scores_zero():
    assert set(compute_error_rates([], [], "prefix").values()) == set(compute_episode_scores([], []).values()) == {0}


@pytest.mark.parametrize("seed", range(5))
def test_word_errors_agree_with_a_count_of_tags(seed):
    gold_tags, predicted_tags = make_random_tags(seed), make_random_tags(seed + 100)
    pairs = [
        (gold != "O", predicted != "O")
        for rows in zip(gold_tags, predicted_tags, strict=True)
        for gold, predicted in zip(*rows, strict=True)
    ]
    error_counts = {"fp_rate": pairs.count((False, True)), "fn_rate": pairs.count((True, False))}
    rates = compute_error_rates(
        make_tagged_sentences(gold_tags), list(map(convert_tags_to_spans, predicted_tags)), None
    )
    assert rates == pytest.approx({name: 100 * count / len(pairs) for name, count in error_counts.items()})


def test_type_scores_equal_a_worked_example():
    gold = [make_sentence("a b c", (0, 1, "x"), (1, 2, "x")), make_sentence("d e", (0, 1, "y"))]
    assert compute_type_scores(gold, [[Span(0, 1, "x")], [Span(0, 1, "z")]]) == {
        "x": {"precision": 100, "recall": 50, "f1": 66.6667, "spans": 2},
        "y": {"precision": 0, "recall": 0, "f1": 0, "spans": 1},
        "z": {"precision": 0, "recall": 0, "f1": 0, "spans": 0},
    }


@pytest.mark.parametrize("seed", range(5))
def test_recall_by_type_weighted_by_spans_is_micro_recall(seed):
    gold, predicted = (
        make_tagged_sentences(make_random_tags(seed)),
        list(map(convert_tags_to_spans, make_random_tags(seed + 100))),
    )
    scores = compute_type_scores(gold, predicted).values()
    weighted = sum(row["recall"] * row["spans"] for row in scores) / sum(row["spans"] for row in scores)
    assert weighted == pytest.approx(
        compute_micro_scores((document.spans for document in gold), predicted).recall, abs=1e-4
    )


def test_a_query_is_seen_only_in_the_episode_whose_support_has_its_words():
    tea, cake = make_sentence("green tea", (0, 2, "x")), make_sentence("cake or pie", (0, 1, "x"), (2, 3, "x"))
    episodes = [Episode(("x",), (make_sentence("green tea"),), (tea, cake)), Episode(("x",), (cake,), (tea,))]
    predicted = [[tea.spans, [Span(0, 1, "x")]], [[Span(0, 1, "x")]]]
    scores = compute_episode_scores(episodes, predicted)
    assert tuple(scores) == EPISODE_NAMES
    assert [scores[name] for name in EPISODE_NAMES[:6]] == pytest.approx([200 / 3, 50, 400 / 7, 50, 100 / 3, 40])
    assert compute_unseen_f1(episodes, predicted) == 40
    scoring_input = ScoringInput([tea, cake, tea], [*predicted[0], *predicted[1]], episodes, "prefix")
    all_scores = compute_scores("episodic", scoring_input)
    assert all_scores == scores | score_errors(scoring_input)
    assert list(all_scores) == get_metric_names("episodic") == [*EPISODE_NAMES, *ERROR_NAMES]


def test_the_interval_resamples_whole_episodes():
    query = make_sentence("tea", (0, 1, "x"))
    episodes, predicted = [Episode(("x",), (), (query,) * 4)] * 100, [[query.spans] * 4, [[Span(0, 1, "y")]] * 4] * 50
    scores = compute_episode_scores(episodes, predicted)
    assert [scores["f1_low"], scores["f1_high"]] == pytest.approx([40, 60], abs=1.5)  # n is 100, not 400.
    assert scores == compute_episode_scores(episodes, predicted)


def test_predictions_must_cover_every_query():
    with pytest.raises(ValueError, match="shorter"):
        compute_episode_scores([Episode(("x",), (), (make_sentence("tea"),))], [[]])
