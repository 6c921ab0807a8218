"""The N-way K~2K episode sampler."""

from collections import Counter
from random import Random

import pytest

from kpray.corpora.document import Document, Span
from kpray.corpora.episodes.sampler import EpisodeSampler
from kpray.errors import InputError


def make_sentences(*type_strings):
    """Return one sentence per string, with one span per letter, whose type is that letter."""
    return [
        Document(
            str(number),
            f"{types} {number}",
            (*types, str(number)),
            tuple(Span(index, index + 1, letter) for index, letter in enumerate(types)),
        )
        for number, types in enumerate(type_strings)
    ]


def make_random_sentences(seed):
    rng = Random(seed)
    return make_sentences(*("".join(rng.choices("abcdefg", k=rng.choice([0, 1, 1, 2, 3, 6]))) for _ in range(300)))


@pytest.mark.parametrize(("ways", "shots"), [(1, 1), (2, 1), (5, 1), (3, 5), (7, 2)])
def test_every_type_has_k_to_2k_spans_in_support_and_in_query(ways, shots):
    episodes = EpisodeSampler(make_random_sentences(ways), ways, shots).sample_episodes(40, seed=1)
    assert len(episodes) == 40
    for episode in episodes:
        assert len(episode.types) == ways
        for subset in (episode.support, episode.query):
            counts = Counter(span.type for sentence in subset for span in sentence.spans)
            assert tuple(sorted(counts)) == episode.types
            assert shots <= min(counts.values()) and max(counts.values()) <= 2 * shots
        assert len({*episode.support, *episode.query}) == len(episode.support) + len(episode.query)


def test_episodes_depend_on_the_seed_but_not_on_the_count_or_the_row_order():
    corpus = make_random_sentences(0)
    sampler = EpisodeSampler(corpus, 3, 2)
    assert (
        sampler.sample_episodes(5, 1)
        == sampler.sample_episodes(20, 1)[:5]
        == EpisodeSampler(corpus[::-1], 3, 2).sample_episodes(5, 1)
    )
    assert sampler.sample_episodes(5, 1) != sampler.sample_episodes(5, 2)


def test_usable_sentences_are_equally_likely_and_one_above_2k_is_never_sampled():
    episodes = EpisodeSampler(make_sentences("a", "a", "a", "aa", "aaa"), 1, 1).sample_episodes(2000, seed=1)
    for subset in ("support", "query"):
        sample_counts = Counter(sentence.id for episode in episodes for sentence in getattr(episode, subset))
        assert sample_counts == pytest.approx(dict.fromkeys("0123", 500), abs=70)


def test_duplicate_sentences_count_once():
    with pytest.raises(InputError, match="'a' is left out: it has 1 spans in 1 usable"):
        EpisodeSampler(make_sentences("a") * 5, 1, 1)


def test_excluding_a_rare_type_can_exclude_another():
    sampler = EpisodeSampler(make_sentences("a", "a", "b", "b", "c", "cd", "eee", "eee"), 2, 1)
    assert [warning.split("'")[1] for warning in sampler.warnings] == ["d", "e", "c"]
    assert {episode.types for episode in sampler.sample_episodes(10, 1)} == {("a", "b")}


def test_too_few_types_are_rejected_with_the_counts():
    with pytest.raises(InputError, match=r"need 3 types, and 2 can be sampled \(a, b\)$"):
        EpisodeSampler(make_sentences("a", "a", "b", "b"), 3, 1)
    with pytest.raises(InputError, match=r"1 can be sampled \(a\); the type 'b'.* 3 spans in 3 .* need 2 each"):
        EpisodeSampler(make_sentences("aa", "aa", "b", "b", "b"), 2, 2)


def test_unsatisfiable_request_terminates_and_names_a_type():
    """The types b and c each occur only with two spans of a, so no support set can have both."""
    sampler = EpisodeSampler(make_sentences("aab", "aab", "aac", "aac"), 3, 1)
    with pytest.raises(InputError, match=r"type '[bc]' got 0 of the 1 spans"):
        sampler.sample_episodes(1, seed=1)
