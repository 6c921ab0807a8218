"""The documents that a trial trains on and is scored on."""

import json
from dataclasses import replace

import pytest

import kpray
from kpray.commands.plan import Plan
from kpray.methods import finetune
from kpray.storage.store import Store
from kpray.trials.data import TrialDataBuilder
from tests.sweep.records import make_record


def make_texts(prefix, count):
    return [f"{prefix} {index}" for index in range(count)]


def get_ids(documents):
    return [document.id for document in documents]


def write_corpus(directory, name, **splits):
    """Write spec split's texts, whose keyphrase is their first word, and return the entry for `corpora`."""
    for split, split_texts in splits.items():
        rows = (json.dumps({"id": text, "text": text, "keyphrases": text.split()[:1]}) for text in split_texts)
        (directory / f"{name}-{split}.jsonl").write_text("\n".join(rows))
    return {split: f"{name}-{split}.jsonl" for split in splits}


@pytest.fixture
def corpora(tmp_path):
    return {
        "own": write_corpus(
            tmp_path, "own", train=make_texts("pool", 20), dev=make_texts("dev", 2), test=make_texts("test", 3)
        ),
        "papers": write_corpus(
            tmp_path, "papers", train=[*make_texts("paper", 9), "held 0"], test=make_texts("held", 2)
        ),
        "leaky": write_corpus(
            tmp_path, "leaky", train=["unused"], test=["POOL 3!", "dev 1", "paper 8", "test 0", "new 0"]
        ),
        "copy": write_corpus(tmp_path, "copy", train=["unused"], test=make_texts("pool", 2)),
    }


def test_a_method_that_learns_from_nothing_gets_no_label_and_has_no_k(sweep_file, plan_jobs, monkeypatch, tmp_path):
    monkeypatch.setattr(finetune, "spec", replace(finetune.spec, learns_from="nothing"))
    path = sweep_file({"k": [4, 5], "source": "demo-abstracts", "recipe": "paper"})
    assert not {"k", "sampler", "source"} & set(kpray.plan(path, tmp_path))
    assert Plan(path, tmp_path, download=False).trials[0].notes == ()  # no note that early stopping reads dev labels
    [job] = plan_jobs(path).jobs
    assert (job.training.picks, job.training.source, job.training.dev) == ((), (), ())
    assert len(job.training.unlabelled) == 30
    assert [list(spec.splits) for spec in job.evaluations.values()] == [["dev", "test"]]


def test_gradual_stages_hold_a_growing_prefix_of_the_samples(sweep_file, corpora, tmp_path):
    plan = Plan(sweep_file({"k": 5, "source": "papers"}, corpora=corpora), tmp_path, download=False)
    builder, trial = TrialDataBuilder(plan.inputs, {}), plan.trials[0].config
    sample_ids, source_ids = (
        get_ids(builder.build_train_documents(trial)),
        get_ids(builder.sample_source_documents(trial)),
    )
    assert sample_ids == [f"pool {index}" for index in builder.get_sample_indices(trial)]
    assert list(map(get_ids, builder.build_stages(trial))) == [
        sample_ids[:count] + source_ids[: 5 - count] for count in (1, 2, 3, 5)
    ]


def test_test_corpora_share_one_training_and_the_source_may_be_one(sweep_file, corpora, plan_jobs):
    job_plan = plan_jobs(sweep_file({"k": 10, "source": "papers", "test": [None, "own", "papers"]}, corpora=corpora))
    [job] = job_plan.jobs
    own, papers = (spec.splits for spec in job.evaluations.values())
    assert (get_ids(own["test"]), get_ids(papers["test"])) == (make_texts("test", 3), make_texts("held", 2))
    assert get_ids(papers["dev"]) == make_texts("dev", 2)
    assert "held 0" not in get_ids(job.training.source)
    assert [record.notes for records in job_plan.pending_records.values() for record in records] == [[], [], []]


def test_naming_the_target_as_test_is_the_same_trial_and_other_test_data_is_another(sweep_file, corpora, tmp_path):
    def compute_ids(**block):
        return list(kpray.plan(sweep_file(block, corpora=corpora), tmp_path)["id"])

    [default], (null, own, papers) = compute_ids(), compute_ids(test=[None, "own", "papers"])
    assert default == null == own != papers
    write_corpus(tmp_path, "papers", test=make_texts("held", 3))
    assert compute_ids(test="papers") != [papers]


@pytest.mark.parametrize(
    ("source", "expected_ids"), [(None, ["paper 8", "test 0", "new 0"]), ("papers", ["test 0", "new 0"])]
)
def test_test_documents_that_overlap_training_data_are_excluded_with_a_caption_note(
    sweep_file, corpora, plan_jobs, tmp_path, source, expected_ids
):
    path = sweep_file({"k": [1, 5], "source": source, "test": "leaky"}, corpora=corpora)
    job_plan = plan_jobs(path)
    assert [get_ids(spec.splits["test"]) for job in job_plan.jobs for spec in job.evaluations.values()] == [
        expected_ids
    ] * 2

    for [record] in job_plan.pending_records.values():
        Store(tmp_path).save_record(record.with_result(make_record(record.result.id).result))
    kpray.run(path, tmp_path, limit=0)
    assert f"5 test documents, {len(expected_ids)} are scored" in (tmp_path / "sweep" / "summary.md").read_text()


def test_a_test_corpus_inside_the_targets_pool_is_rejected(sweep_file, corpora, plan_jobs):
    with pytest.raises(kpray.InputError, match=r"line \d+: every test document of 'copy' is also a pool or dev"):
        plan_jobs(sweep_file({"test": "copy"}, corpora=corpora))


def test_a_test_corpus_with_other_types_is_rejected_unless_types_are_dropped(sweep_file, corpora, tmp_path):
    (tmp_path / "typed.conll").write_text("BERT B-tool\nworks O\n")
    corpora["typed"] = {"train": "typed.conll", "test": "typed.conll"}
    with pytest.raises(kpray.InputError, match="'own' and 'typed' have no type of span in common"):
        kpray.plan(sweep_file({"test": "typed"}, corpora=corpora), tmp_path)
    assert len(kpray.plan(sweep_file({"test": "typed", "labels": "span"}, corpora=corpora), tmp_path)) == 1
