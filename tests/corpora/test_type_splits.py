"""Assigning types to parts, and splitting documents into sentences."""

from collections import Counter

import pytest

from kpray.corpora.document import Document, Span
from kpray.corpora.episodes.type_splits import assign_types_to_parts, build_type_split, split_into_sentences
from kpray.errors import InputError

TYPES = [f"{coarse}-{fine}" for coarse in "abcdefghij" for fine in range(5)]


def make_document(text, *spans):
    return Document("d", text, tuple(text.split()), tuple(Span(*span) for span in spans))


@pytest.mark.parametrize("seed", range(5))
def test_intra_assigns_a_coarse_type_to_one_part_and_inter_distributes_it(seed):
    intra, inter = (assign_types_to_parts(TYPES, split, "prefix", seed) for split in ("intra", "inter"))
    assert Counter(intra.values()) == Counter(inter.values()) == {"train": 30, "dev": 10, "test": 10}
    for coarse in "abcdefghij":
        fine_types = [span_type for span_type in TYPES if span_type[0] == coarse]
        assert len({intra[span_type] for span_type in fine_types}) == 1
        assert Counter(inter[span_type] for span_type in fine_types) == {"train": 3, "dev": 1, "test": 1}


def test_split_depends_on_its_seed_and_not_on_the_order_of_types():
    first = assign_types_to_parts(TYPES, "inter", "prefix", 1)
    assert (
        first
        == assign_types_to_parts(TYPES[::-1], "inter", "prefix", 1)
        != assign_types_to_parts(TYPES, "inter", "prefix", 2)
    )


@pytest.mark.parametrize(("types", "sizes"), [("abc", [1, 1, 1]), ("abcde", [3, 1, 1]), ("abcdef", [2, 2, 2])])
def test_every_part_gets_a_type_when_there_are_few(types, sizes):
    counts = Counter(assign_types_to_parts(types, "intra", None, 0).values())
    assert [counts[part] for part in ("train", "dev", "test")] == sizes


def test_impossible_split_is_rejected_with_its_cause():
    with pytest.raises(InputError, match="needs 3 types, and the corpus has 1: KEY"):
        assign_types_to_parts(["KEY"], "inter", None, 0)
    with pytest.raises(InputError, match="needs 3 coarse types, and the corpus has 2: a, b"):
        assign_types_to_parts(TYPES[:10], "intra", "prefix", 0)
    with pytest.raises(InputError, match="`coarse: prefix`"):
        assign_types_to_parts(TYPES, "intra", None, 0)


def test_parts_share_neither_types_nor_sentences_and_a_missing_dev_takes_no_types():
    spans = (0, 1, "a"), (1, 2, "b")
    shared = make_document("x y shared", *spans)
    documents = {
        "train": [make_document("x y train", *spans), shared, make_document("no span")],
        "dev": [],
        "test": [shared],
    }
    parts = build_type_split(documents, "inter", None, 0)
    assert [[sentence.text for sentence in parts[part]] for part in documents] == [["x y train"], [], ["x y shared"]]
    assert sorted(parts["train"][0].spans + parts["test"][0].spans) == list(spans)
    assert sorted(parts["train"][0].phrases + parts["test"][0].phrases) == ["x", "y"]


def test_long_document_is_split_at_terminators_before_capitals_and_outside_spans():
    text = "We met St . John e.g . here . It rained" + " on" * 60
    first, second = split_into_sentences(make_document(text, (2, 5, "who"), (10, 11, "what")))
    assert (first.id, first.text, first.spans) == ("d/1", "We met St . John e.g . here .", (Span(2, 5, "who"),))
    assert (second.spans, second.phrases) == ((Span(1, 2, "what"),), ("rained",))
    assert len(split_into_sentences(make_document(text.lower()))) == 4
    assert len(split_into_sentences(make_document("Short . Whole ."))) == 1
