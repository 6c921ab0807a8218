"""Mapping fine span types to coarse types or to none."""

import pytest

from kpray.corpora.document import Document, Episode, Span
from kpray.corpora.labels import get_coarse_type, relabel_episodes
from kpray.corpora.loading import SubsampleConfig, load_corpus
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError

FEW_NERD_TYPES = ["person-actor", "building-hotel", "art-film", "event-attack/battle/war/militaryconflict", "other-god"]


@pytest.mark.parametrize(
    ("span_type", "coarse", "expected"),
    [
        ("AI/ML/DL-algorithm/tool", "suffix", "algorithm/tool"),
        ("person-actor", "prefix", "person"),
        ("a-b-c", "prefix", "a"),
        ("a-b-c", "suffix", "c"),
        ("Method", "prefix", "Method"),
        ("Method", None, "Method"),
    ],
)
def test_coarse_type_is_the_prefix_or_the_suffix(span_type, coarse, expected):
    assert get_coarse_type(span_type, coarse) == expected


def test_few_nerd_labels_keep_their_full_name(write_file):
    path = write_file(
        "train.txt", "".join(f"one\t{span_type}\ntwo\t{span_type}\n" for span_type in FEW_NERD_TYPES) + ".\tO\n"
    )
    assert read_documents(path)[0].spans == tuple(
        Span(2 * index, 2 * index + 2, span_type) for index, span_type in enumerate(FEW_NERD_TYPES)
    )


@pytest.mark.parametrize(
    ("labels", "types"),
    [("fine", {"art-film": 1, "art-music": 1}), ("coarse", {"art": 2}), ("span", {"KEY": 2})],
)
def test_relabelling_does_not_merge_adjacent_spans(write_file, labels, types):
    path = write_file("a.txt", "see\tO\none\tart-film\ntwo\tart-music\n")
    corpus = load_corpus(
        CorpusSpec(train=path, test_share=0, dev_share=0, coarse="prefix"), SubsampleConfig(labels=labels)
    )
    assert [span[:2] for span in corpus.pool[0].spans] == [(1, 2), (2, 3)]
    assert corpus.summary.types == types


def test_missing_coarse_rule_is_rejected_with_both_alternatives(write_file):
    spec = CorpusSpec(train=write_file("a.txt", "see\tO\none\tart-film\n"), test_share=0, dev_share=0)
    with pytest.raises(InputError, match="`coarse: prefix` for 'art' or `coarse: suffix` for 'film'"):
        load_corpus(spec, SubsampleConfig(labels="coarse"))


def test_relabelled_episodes_merge_their_types_and_share_their_documents():
    document = Document("1", "x y", ("x", "y"), (Span(0, 1, "a-z"), Span(1, 2, "b-y")))
    (episode,) = relabel_episodes([Episode(("a-z", "b-y", "c-z"), (document,), (document,))], "coarse", "suffix")
    assert episode.types == ("y", "z")
    assert episode.support[0].spans == (Span(0, 1, "z"), Span(1, 2, "y"))
    assert episode.support[0] is episode.query[0]
