"""Reading released episode files, and loading the sentences and episodes of a type split."""

import gzip
from dataclasses import replace

import pytest
from pydantic import ValidationError

from kpray.corpora.catalog import CATALOG
from kpray.corpora.document import Span
from kpray.corpora.downloads import WebOrigin
from kpray.corpora.episodes import loading
from kpray.corpora.episodes.loading import (
    EpisodeSpec,
    SplitSpec,
    has_released_episodes,
    load_episodes,
    load_sentences,
    summarize_episodes,
)
from kpray.corpora.episodes.reading import read_episodes
from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError

EPISODE = {
    "types": ["z-tea", "B-cell"],
    "support": {"word": [["green", "tea", "cells"]], "label": [["z-tea", "z-tea", "B-cell"]]},
    "query": {"word": [["green", "tea", "cells"], ["x", "y"]], "label": [["O", "O", "B-cell"], ["B-cell", "B-cell"]]},
}
TEST_SPLIT = SplitSpec("inter", "test")
RELEASED_EPISODES = EpisodeSpec(TEST_SPLIT, 2, 1, "released")


def make_conll(name, types, count=3):
    return "".join(
        f"{name}{index}{span_type}\tO\nword\t{span_type}\n\n" for span_type in types for index in range(count)
    )


@pytest.fixture
def released_corpus(write_file, tmp_path):
    """A corpus with only type splits and episodes, in a directory whose name looks like a placeholder."""
    queries = [{"word": [[str(number)]], "label": [["z-tea"]]} for number in range(20)]
    write_file("{x}/inter/test_2_1.jsonl", [EPISODE | {"query": query} for query in queries])
    write_file("{x}/inter/test.txt", make_conll("s", ["a-x", "a-y"]) * 2 + make_conll("s", ["c-z"], count=1))
    patterns = {"type_splits": "{split}/{part}.txt", "episodes": "{split}/{part}_{ways}_{shots}.jsonl"}
    return CorpusSpec(**patterns, coarse="prefix").resolve_paths(tmp_path / "{x}")


def test_types_are_sorted_and_labels_have_no_prefix(write_file):
    (episode,) = read_episodes(write_file("a.jsonl", [EPISODE]))
    assert episode.types == ("B-cell", "z-tea")
    assert episode.support[0].spans == (Span(0, 2, "z-tea"), Span(2, 3, "B-cell"))
    assert episode.query[1].spans == (Span(0, 2, "B-cell"),)


def test_equal_sentences_are_shared(write_file):
    first, second = read_episodes(write_file("a.jsonl.gz", gzip.compress(write_file("a", [EPISODE] * 2).read_bytes())))
    assert first.support[0] is second.support[0]
    assert first.support[0].words is first.query[0].words
    assert first.support[0].id != first.query[0].id


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": {"word": [["a", "b"]], "label": [["O"]]}}, "query sentence 1 has 2 words but 1 labels"),
        ({"query": {"word": [["a"]], "label": []}}, "the query has 1 lists of words but 0 lists of labels"),
        ({"query": {"word": [["a"]], "label": [["I-z-tea"]]}}, "query sentence 1 has the label 'I-z-tea'"),
        ({"query": {"word": [[]], "label": [[]]}}, "query sentence 1 is empty"),
        ({"support": {"word": [], "label": []}}, "the support is empty"),
        ({"support": {"word": [["a"]], "label": [["z-tea"]]}}, "the support has no span of the type 'B-cell'"),
        ({"query": {"word": ["a"], "label": ["O"]}}, "query.word.0 is malformed"),
        ({"query": {"word": [["a"]]}}, "query.label is missing"),
        ({"types": []}, "`types` must list"),
    ],
)
def test_invalid_episode_is_reported_with_its_line_and_cause(write_file, change, message):
    with pytest.raises(InputError, match=rf"a\.jsonl, line 2: {message}"):
        read_episodes(write_file("a.jsonl", [EPISODE, EPISODE | change]))


def test_episode_file_can_be_inspected_but_not_read_as_a_corpus(write_file):
    path = write_file("a.jsonl", [EPISODE] * 2)
    report = inspect_file(path)
    keys = "episodes", "documents", "words", "spans", "types", "distinct_documents", "queries_in_support"
    assert [report[key] for key in keys] == [2, 6, 16, 8, 2, 2, 2]
    with pytest.raises(InputError, match="line 1: this is an episode, not a document"):
        read_documents(path)


def test_only_episodes_with_a_file_are_released(released_corpus):
    for source, ways in ((released_corpus, 2), (CATALOG["fewtk"], 3)):
        assert has_released_episodes(source, "inter", ways, 1)
        assert not has_released_episodes(source, "inter", ways, 5)
    assert not has_released_episodes(CATALOG["scierc"], "inter", 3, 1)
    with pytest.raises(InputError, match=r"no released 2-way 5-shot episodes.*`episodes: sampled`"):
        load_episodes(released_corpus, replace(RELEASED_EPISODES, shots=5))


def test_count_of_released_episodes_gives_a_seeded_nested_sample(released_corpus):
    small, large, other, complete = (
        [
            int(episode.query[0].text)
            for episode in load_episodes(released_corpus, replace(RELEASED_EPISODES, count=count, seed=seed))
        ]
        for count, seed in [(5, 1), (10, 1), (5, 2), (99, 1)]
    )
    assert len(small) == 5 and set(small) < set(large) and small != other
    assert complete == list(range(20))


def test_a_count_of_zero_needs_no_file(released_corpus):
    empty_request = EpisodeSpec(SplitSpec("intra", "dev"), 2, 1, "released", count=0)
    assert (
        load_episodes(released_corpus, empty_request),
        summarize_episodes(released_corpus, empty_request, download=False).count,
    ) == ((), 0)


def test_episodes_are_sampled_on_fine_types_from_the_released_sentences(released_corpus):
    assert len(load_sentences(released_corpus, TEST_SPLIT)) == 13
    request = EpisodeSpec(replace(TEST_SPLIT, labels="coarse"), 2, 1, "sampled")
    assert {(episode.types, len(episode.support)) for episode in load_episodes(released_corpus, request)} == {
        (("a",), 2)
    }
    summary = summarize_episodes(released_corpus, request, download=False)
    assert summary.count == 1000
    assert [warning.split(": it has")[0] for warning in summary.warnings] == ["inter test: the type 'c-z' is left out"]


def test_a_summary_is_cached_until_its_file_changes(released_corpus, write_file, monkeypatch):
    before = summarize_episodes(released_corpus, RELEASED_EPISODES, download=False)
    with monkeypatch.context() as patch:
        patch.delattr(loading, "_load_request")
        assert summarize_episodes(released_corpus, RELEASED_EPISODES, download=False) == before
    write_file("{x}/inter/test_2_1.jsonl", [EPISODE] * 20)
    assert summarize_episodes(released_corpus, RELEASED_EPISODES, download=False).digest != before.digest


def test_a_corpus_without_dev_documents_gets_a_built_split_and_no_dev_episodes(write_file):
    spec = CorpusSpec(
        train=write_file("train.txt", make_conll("p", "wxyz")), test=write_file("test.txt", make_conll("t", "wxyz"))
    )
    train, dev, test = (
        load_episodes(spec, EpisodeSpec(SplitSpec("inter", part), 2, 1, "sampled", count=3))
        for part in ("train", "dev", "test")
    )
    assert (len(train), len(dev), len(test)) == (3, 0, 3)
    assert sorted(train[0].types + test[0].types) == list("wxyz")
    with pytest.raises(InputError, match="inter test: 3-way episodes need 3 types, and 2 can"):
        load_episodes(spec, EpisodeSpec(TEST_SPLIT, 3, 1, "sampled"))


def test_a_catalog_entry_fetches_only_the_file_that_is_needed(write_file, monkeypatch):
    downloaded_names = []

    def download(self, name, sha256, directory):
        downloaded_names.append(name)
        write_file(directory / name, [EPISODE])

    monkeypatch.delenv("KPRAY_DATA", raising=False)
    monkeypatch.setattr(WebOrigin, "download", download)
    request = EpisodeSpec(TEST_SPLIT, 3, 1, "released")
    assert summarize_episodes(CATALOG["fewtk"], request, download=False) is None and not downloaded_names
    assert summarize_episodes(CATALOG["fewtk"], request, download=True).count == 1
    assert set(downloaded_names) == {"episode-data/inter/test_3_1.jsonl"}


def test_missing_files_of_an_episode_corpus_are_named(released_corpus):
    with pytest.raises(InputError, match="no `train` file"):
        load_corpus(released_corpus, SubsampleConfig())
    with pytest.raises(InputError, match="sets `episodes` but not `type_splits`"):
        load_sentences(released_corpus.model_copy(update={"type_splits": None}), TEST_SPLIT)
    with pytest.raises(InputError, match=r"intra/test\.txt: .*o such file"):
        load_sentences(released_corpus, SplitSpec("intra", "test"))


@pytest.mark.parametrize(
    ("fields", "message"), [({}, "`train` is missing"), ({"type_splits": "inter/{part}.txt"}, "each of {split}")]
)
def test_entry_needs_a_train_file_or_complete_patterns(fields, message):
    with pytest.raises(ValidationError, match=message):
        CorpusSpec(**fields)
