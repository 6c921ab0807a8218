"""A sweep with the sampler `active`, on real Ray."""

import json
import os

import kpray

# A method that logs every label that it receives, and is unsure about the first word of each document.
METHOD = """
import json, os
from kpray.corpora.document import Span
from kpray.methods.base import Prediction

def write_event(**event):
    with open(LOG_PATH, "a") as file:
        file.write(json.dumps(event | {"pid": os.getpid()}) + "\\n")

def fit(training, hardware):
    others = [*training.dev, *training.source, *training.unlabelled]
    write_event(picks=[row.id for row in training.picks], labels=sum(len(row.phrases) for row in others))
    return len(training.picks)

def predict(fitted, evaluation):
    documents = evaluation.documents
    write_event(scored=[row.id for row in documents], labels=sum(len(row.spans + row.phrases) for row in documents))
    scores = [{Span(0, 1): len(row.text) * fitted % 97 / 97} for row in documents]
    return Prediction([[] for _ in documents], span_scores=scores)
"""


def test_rounds_run_once_on_a_worker_and_see_only_the_labels_of_selected_documents(tmp_path):
    log_path = tmp_path / "events.jsonl"
    (tmp_path / "logged.py").write_text(f"LOG_PATH = {str(log_path)!r}{METHOD}")
    block = {"target": "demo", "method": "logged", "sampler": "active", "k": [5, 9], "round_size": 3}
    sweep = {"plugins": {"logged": "logged.py"}, "grid": [block | {"shortlist_size": 7}]}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    kpray.run(tmp_path / "sweep.yaml", tmp_path / "out")

    events = [json.loads(line) for line in log_path.read_text().splitlines()]
    (first_fit, first_scoring, second_fit, second_scoring), trial_events = events[:4], events[4:]
    small, large = sorted((event["picks"] for event in trial_events if "picks" in event), key=len)
    assert (small, len(set(large))) == (large[:5], 9)
    assert (first_fit["picks"], second_fit["picks"]) == (large[:3], large[:6])
    assert set(large[3:6]) < set(first_scoring["scored"]) and set(large[6:]) < set(second_scoring["scored"])
    assert [event["labels"] for event in events[:4]] == [0] * 4
    assert os.getpid() not in {event["pid"] for event in events}
