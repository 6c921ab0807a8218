"""Splitting, deduplicating, subsampling and summarizing a corpus, and reading an unlabelled pool."""

import shutil
from pathlib import Path

import pytest
from pydantic import ValidationError

from kpray.corpora import loading, summary_cache
from kpray.corpora.loading import SubsampleConfig, load_corpus, read_unlabelled_pool, summarize_corpus
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError


def make_rows(*texts):
    return [{"text": text, "keyphrases": ["tea", "cake"]} for text in texts]


def make_numbered_rows(count):
    return make_rows(*(f"tea number {number}" for number in range(count)))


def get_texts(documents):
    return [document.text for document in documents]


def test_leaks_and_duplicates_are_dropped_and_counted_but_never_from_test(write_file):
    unlabelled = {"text": "tea six", "keyphrases": None}
    spec = CorpusSpec(
        train=write_file(
            "train.jsonl", [*make_rows("TEA,  one…", "tea two", "tea three", "Tea three.", ""), unlabelled]
        ),
        dev=write_file("dev.jsonl", make_rows("tea two", "teaone")),
        test=write_file("test.jsonl", [*make_rows("tea one", "tea one"), {"text": "tea seven"}]),
    )
    corpus = load_corpus(spec, SubsampleConfig())
    assert (get_texts(corpus.pool), get_texts(corpus.dev), len(corpus.test)) == (["tea three"], ["tea two"], 2)
    assert corpus.summary.dropped == {
        "dev duplicates test": 1,
        "pool duplicates test": 1,
        "pool duplicates dev": 1,
        "repeated in pool": 1,
        "pool without text": 1,
        "pool without labels": 1,
        "test without labels": 1,
    }
    assert (corpus.summary.phrases, corpus.summary.absent_phrases) == (8, 4)
    assert load_corpus(spec, SubsampleConfig(dev_size=0, test_size=0)).pool == corpus.pool


def test_one_file_is_split_the_same_way_in_any_row_order(write_file):
    forward = load_corpus(CorpusSpec(train=write_file("a.jsonl", make_numbered_rows(100))), SubsampleConfig())
    backward = load_corpus(CorpusSpec(train=write_file("b.jsonl", make_numbered_rows(100)[::-1])), SubsampleConfig())
    assert forward.summary.counts == {"pool": 70, "dev": 10, "test": 20}
    assert (get_texts(forward.dev), get_texts(forward.test)) == (
        get_texts(backward.dev)[::-1],
        get_texts(backward.test)[::-1],
    )


def test_split_depends_on_its_fractions_and_seed(write_file):
    path = write_file("a.jsonl", make_numbered_rows(100))
    first, second = (
        load_corpus(CorpusSpec(train=path, test_share=0.5, dev_share=0, split_seed=seed), SubsampleConfig())
        for seed in (1, 2)
    )
    assert first.summary.counts == {"pool": 50, "dev": 0, "test": 50}
    assert first.test != second.test


def test_with_a_test_file_dev_is_held_out_only_on_request(write_file):
    files = {"train": write_file("a.jsonl", make_numbered_rows(10)), "test": write_file("b.jsonl", make_rows("tea"))}
    assert len(load_corpus(CorpusSpec(**files), SubsampleConfig()).dev) == 0
    assert len(load_corpus(CorpusSpec(**files, dev_share=0.3), SubsampleConfig()).dev) == 3


def test_subsamples_are_seeded_nested_and_in_file_order(write_file):
    spec = CorpusSpec(train=write_file("a.jsonl", make_numbered_rows(200)))
    small, large, other = (
        [int(document.id) for document in load_corpus(spec, SubsampleConfig(size, subsample_seed=seed)).pool]
        for size, seed in [(20, 1), (40, 1), (20, 2)]
    )
    assert len(small) == 20 and small == sorted(small) and small[0] < 50 and small[-1] > 150
    assert set(small) < set(large)
    assert small != other


def test_a_digest_changes_when_its_file_grows_under_the_same_name(write_file):
    spec = CorpusSpec(
        train=write_file("train.jsonl", make_rows("tea")), test=write_file("test.jsonl", make_numbered_rows(5))
    )
    before = summarize_corpus(spec, SubsampleConfig(), download=False)
    write_file("test.jsonl", make_numbered_rows(40))
    after = summarize_corpus(spec, SubsampleConfig(), download=False)
    assert (before.counts["test"], after.counts["test"]) == (5, 40)
    assert before.digests["test"] != after.digests["test"]
    assert before.digests["pool"] == after.digests["pool"]


def test_a_digest_does_not_depend_on_the_format(write_file):
    files = write_file("a.jsonl", make_rows("tea")), write_file("a.csv", "text,keyphrases\ntea,tea;cake\n")
    first, second = (summarize_corpus(CorpusSpec(train=file), SubsampleConfig(), download=False) for file in files)
    assert first == second


def test_a_second_summary_comes_from_the_cache(write_file, monkeypatch):
    spec = CorpusSpec(train=write_file("a.jsonl", make_numbered_rows(10)))
    summary = load_corpus(spec, SubsampleConfig()).summary
    monkeypatch.delattr(loading, "_load_corpus")
    assert summarize_corpus(spec, SubsampleConfig(), download=False) == summary


def test_corrupt_cached_summary_is_ignored(write_file, tmp_path):
    spec = CorpusSpec(train=write_file("a.jsonl", make_numbered_rows(10)))
    summary = summarize_corpus(spec, SubsampleConfig(), download=False)
    next((tmp_path / "cache").rglob("*.json")).write_text("{")
    assert summarize_corpus(spec, SubsampleConfig(), download=False) == summary


def test_paths_are_resolved_and_must_exist(write_file, tmp_path):
    path = write_file("a_src.txt", "tea\n")
    with pytest.raises(InputError, match=r"a_trg\.txt: no such file"):
        CorpusSpec(train="a_src.txt").resolve_paths(tmp_path)
    write_file("a_trg.txt", "tea\n")
    assert CorpusSpec(train="a_src.txt").resolve_paths(tmp_path).train == path


@pytest.mark.parametrize(
    "fields", [{"tset": "b"}, {"clusters": 0}, {"test": "b", "test_share": 0.1}, {"test_share": 0.5, "dev_share": 0.5}]
)
def test_contradictory_or_misspelled_entry_is_rejected(fields):
    with pytest.raises(ValidationError):
        CorpusSpec(train="a", **fields)


def test_summary_cache_key_covers_the_code_that_parses_tags(tmp_path, monkeypatch):
    package = shutil.copytree(Path(summary_cache.__file__).parent, tmp_path / "corpora")
    monkeypatch.setattr(summary_cache, "__file__", str(package / "summary_cache.py"))
    compute_code_digest = summary_cache._compute_code_digest.__wrapped__
    digests = {compute_code_digest()}
    for name in ("tag_schemes.py", "formats/conll.py"):
        with (package / name).open("a") as file:
            file.write("EDITED = True\n")
        digests.add(compute_code_digest())
    assert len(digests) == 3


def test_serialized_config_and_summary_have_the_keys_of_the_manifest_format(write_file):
    config = SubsampleConfig(3, 2, 1, 7, "span")
    summary = load_corpus(CorpusSpec(train=write_file("a.jsonl", make_numbered_rows(20))), config).summary
    assert list((config.to_dict() | summary.to_dict()).items()) == [
        *{"pool_size": 3, "dev_size": 2, "test_size": 1, "subsample_seed": 7, "labels": "span"}.items(),
        *{"counts": {"pool": 3, "dev": 2, "test": 1}, "digests": summary.digests, "dropped": {}}.items(),
        *{"absent_phrases": 6, "phrases": 12, "unlabelled_test": 0, "types": {"KEY": 6}}.items(),
    ]


def test_unlabelled_pool_has_the_first_copy_of_each_text_and_no_labels(write_file):
    documents, skipped_count = read_unlabelled_pool(write_file("a.jsonl", make_rows("", "tea", "cake", "TEA!")), {})
    assert [(document.id, document.text, document.spans) for document in documents] == [
        ("2", "tea", ()),
        ("3", "cake", ()),
    ]
    assert skipped_count == 2
