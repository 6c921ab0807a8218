"""F1@k, F1@M and F1@O, against cases computed by hand and against a second implementation with NLTK's stemmer."""

import json
import random

import pytest
from nltk.stem import PorterStemmer

from kpray.corpora.document import Document, Span
from kpray.metrics.base import ScoringInput
from kpray.metrics.files import score_files
from kpray.metrics.ranked import score_rankings

WORDS = "kettle kettles Kettle oven ovens pan lid whisk grill bowl fork spoon tray jar mug sieve ladle tongs peeler cup"
VOCABULARY = WORDS.split()


def score_trial(cases):
    """Score (gold phrases, ranked words, selected word count) as a trial does. The text is the ranking, reversed."""
    documents, selected, span_scores = [], [], []
    for gold, ranking, selected_count in cases:
        documents.append(Document("", " ".join(ranking[::-1]), tuple(ranking[::-1]), (), tuple(gold)))
        spans = [Span(index, index + 1) for index in range(len(ranking))]
        span_scores.append({span: span.end / len(spans) for span in spans})
        selected.append(spans[len(spans) - selected_count :])
    return score_rankings(ScoringInput(documents, selected, span_scores=span_scores))


def score_rows(directory, gold_rows, predicted_rows):
    for name, rows in ("gold", gold_rows), ("predicted", predicted_rows):
        (directory / f"{name}.jsonl").write_text("\n".join(json.dumps({"text": WORDS} | row) for row in rows))
    scores = score_files(directory / "gold.jsonl", directory / "predicted.jsonl")
    return {name: score for name, score in scores.items() if "@" in name}


def test_scores_equal_those_computed_by_hand():
    # The 7 distinct stems are kettl, pan, lid, oven, jar, mug and cup. Ranks 1, 4 and 6 are correct, of 4 gold stems.
    ranking = ["kettle", "kettles", "pan", "lid", "oven", "jar", "mug", "cup"]
    first = ["Kettles", "oven", "ovens", "mug", "gas stove"], ranking, 3
    second = ["fork"], ["tray", "fork"], 0  # With fewer than 5 predictions, precision is 1/2 and F1 is 2/3.
    expected = {
        "f1@5": (4 / 9 + 2 / 3) / 2,  # P = 2/5, R = 2/4
        "f1@10": (6 / 11 + 2 / 3) / 2,  # P = 3/7, R = 3/4
        "f1@15": (6 / 11 + 2 / 3) / 2,
        "f1@m": (1 / 3 + 0) / 2,  # P = 1/2, R = 1/4
        "f1@o": (1 / 2 + 0) / 2,  # P = R = 2/4
    }
    expected = pytest.approx({name: 100 * score for name, score in expected.items()})
    assert score_trial([first, second]) == expected
    assert score_trial([first, ([], ["pan"], 1), second]) == expected, "a document without gold phrases is excluded"


def test_gold_spans_are_the_phrases_of_a_corpus_that_lists_none_and_unscored_spans_have_only_f1_at_m():
    document = Document("", "green tea or milk", ("green", "tea", "or", "milk"), (Span(0, 2), Span(3, 4)))
    assert score_rankings(ScoringInput([document], [[Span(3, 4)]])) == {"f1@m": pytest.approx(200 / 3)}


def compute_reference_f1(cases, get_cutoff):
    total = 0
    for gold, ranking, _ in cases:
        gold_stems, stems = set(map(PorterStemmer().stem, gold)), []
        for stem in map(PorterStemmer().stem, ranking):
            stems += [stem] * (stem not in stems)
        stems = stems[: get_cutoff(gold_stems)]
        if hit_count := sum(stem in gold_stems for stem in stems):
            precision, recall = hit_count / len(stems), hit_count / len(gold_stems)
            total += 2 * precision * recall / (precision + recall)
    return 100 * total / len(cases)


def test_trials_and_files_agree_with_a_second_implementation(tmp_path):
    rng, cases = random.Random(0), []
    for _ in range(60):
        ranking = rng.sample(VOCABULARY, rng.randint(0, len(VOCABULARY)))
        cases.append((rng.sample([*VOCABULARY, "absent", "missing"], rng.randint(1, 18)), ranking, len(ranking)))
    expected = {f"f1@{k}": compute_reference_f1(cases, lambda _, k=k: k) for k in (5, 10, 15)}
    expected |= {"f1@m": compute_reference_f1(cases, lambda _: None), "f1@o": compute_reference_f1(cases, len)}
    assert score_trial(cases) == pytest.approx(expected)
    rows = ([{"keyphrases": case[index]} for case in cases] for index in (0, 1))
    assert score_rows(tmp_path, *rows) == pytest.approx(expected)


def test_phrases_beside_spans_are_a_ranking_only_if_they_have_scores(tmp_path):
    gold, row = [{"keyphrases": ["kettle"]}], {"keyphrases": ["kettle"], "spans": [{"start": 0, "end": 6}]}
    assert score_rows(tmp_path, gold, [row]) == {"f1@m": 100}
    assert score_rows(tmp_path, gold, [row | {"scores": [0.9]}])["f1@5"] == 100
