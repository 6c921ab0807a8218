"""Known statistics of the public corpora. These tests need KPRAY_DATA."""

import pytest

from kpray.corpora.catalog import CATALOG
from kpray.corpora.episodes.loading import EpisodeSpec, SplitSpec, load_episodes, load_sentences
from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus


@pytest.fixture
def require_corpus(real_data):
    def require_corpus(name):
        if not (real_data / name).is_dir() or not CATALOG[name].is_available_locally():
            pytest.skip(f"KPRAY_DATA lacks {name}")
        return real_data / name

    return require_corpus


def test_labels_without_a_prefix_keep_their_full_name(require_corpus):
    report = inspect_file(require_corpus("fewtk") / "supervised/test.txt")
    assert [report[key] for key in ("documents", "words", "spans", "types")] == [739, 20736, 1445, 37]


@pytest.mark.parametrize(
    ("name", "file", "percent"),
    [("stackexchange-takg", "test_src.txt", 37), ("stackexchange-cooking", "cooking.csv.zip", 56)],
)
def test_known_percentage_of_tags_occurs_in_the_text(require_corpus, name, file, percent):
    report = inspect_file(require_corpus(name) / file)
    assert round(100 - 100 * report["absent_phrases"] / report["phrases"]) == percent


@pytest.mark.parametrize(
    ("name", "dev", "test"),
    [
        ("scierc", 50, 100),
        ("inspec", 500, 500),
        ("kp20k-small", 1000, 1000),
        ("stackexchange-takg", 500, 1000),
        ("csl", 200, 1000),
        ("duc", 50, 108),
        ("inspec-ranked", 500, 500),
    ],
)
def test_a_catalog_corpus_has_its_published_splits(require_corpus, name, dev, test):
    require_corpus(name)
    assert load_corpus(CATALOG[name], SubsampleConfig(pool_size=10)).summary.counts == {
        "pool": 10,
        "dev": dev,
        "test": test,
    }


def test_cooking_is_split_by_the_last_digit_of_the_id(require_corpus):
    require_corpus("stackexchange-cooking")
    corpus = load_corpus(CATALOG["stackexchange-cooking"], SubsampleConfig(200, 20, 20))
    digits = [{document.id[-1] for document in split} for split in (corpus.pool, corpus.dev, corpus.test)]
    assert digits == [set("23456789"), {"1"}, {"0"}]


@pytest.mark.parametrize(
    ("split", "part", "counts"),
    [
        ("intra", "train", [3607, 2586, 8150, 23]),
        ("intra", "dev", [550, 536, 662, 6]),
        ("intra", "test", [1095, 1058, 1416, 9]),
        ("inter", "train", [2507, 1897, 4870, 22]),
        ("inter", "dev", [2053, 1693, 3540, 8]),
        ("inter", "test", [1121, 959, 1764, 8]),
    ],
)
def test_fewtk_type_splits_are_read_as_released(require_corpus, split, part, counts):
    require_corpus("fewtk")
    sentences = load_sentences(CATALOG["fewtk"], SplitSpec(split, part))
    types = [span.type for sentence in sentences for span in sentence.spans]
    assert [len(sentences), len({sentence.words for sentence in sentences}), len(types), len(set(types))] == counts


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("intra/test_5", [34, 340, 299, 15, 201]),
        ("intra/test_3", [94, 564, 493, 26, 338]),
        ("inter/test_5", [87, 870, 542, 121, 516]),
        ("inter/test_3", [145, 870, 539, 117, 517]),
    ],
)
def test_fewtk_test_episodes_have_their_known_counts(require_corpus, name, counts):
    report = inspect_file(require_corpus("fewtk") / f"episode-data/{name}_1.jsonl")
    keys = "episodes", "documents", "distinct_documents", "queries_in_support", "query_spans"
    assert [report[key] for key in keys] == counts


@pytest.mark.parametrize(
    ("split", "ways", "counts"),
    [("intra", 5, [455, 14]), ("intra", 3, [683, 60]), ("inter", 5, [249, 132]), ("inter", 3, [433, 186])],
)
def test_fewtk_has_its_released_train_and_dev_episodes(require_corpus, split, ways, counts):
    require_corpus("fewtk")
    requests = [EpisodeSpec(SplitSpec(split, part), ways, 1, "released") for part in ("train", "dev")]
    assert [len(load_episodes(CATALOG["fewtk"], request)) for request in requests] == counts


def test_fewtk_has_38_fine_and_9_coarse_types(require_corpus):
    require_corpus("fewtk")
    types = [
        load_corpus(CATALOG["fewtk"], SubsampleConfig(labels=labels)).summary.types for labels in ("fine", "coarse")
    ]
    assert list(map(len, types)) == [38, 9]


def test_scierc_gives_two_way_episodes_of_disjoint_types(require_corpus):
    require_corpus("scierc")
    requests = [EpisodeSpec(SplitSpec("inter", part), 2, 5, "sampled", count=1) for part in ("train", "dev", "test")]
    assert (
        len({span_type for request in requests for span_type in load_episodes(CATALOG["scierc"], request)[0].types})
        == 6
    )
