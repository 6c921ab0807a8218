"""Each analysis on a small data set with known results."""

import csv

import numpy as np
import pytest
from matplotlib.text import Text

from kpray.analysis.data import AnalysisData, NamedClustering, Sample, TrainingStage
from kpray.analysis.figures import ANALYSES, word_clouds
from kpray.analysis.writing import write_analysis
from kpray.commands.analyze import AnalysisResult, write_analyses
from kpray.corpora.document import Document

TEXTS = ["Zebra and the yak", "The oven, the bread and the yak", "Bread in an oven at 200", "bread"]
EMBEDDINGS = [[0, 0, 1], [1, 1, 0], [1, -1, 0], [1, 0, 0]]


def make_data(texts=TEXTS, labels=(0, 2, 2, 2), embeddings=EMBEDDINGS, indices=(1, 3), ids=None, **overrides):
    documents = [Document(document_id, text, ()) for document_id, text in zip(ids or "abcd", texts, strict=False)]
    fields = {
        "target": "own",
        "documents": documents,
        "clusterings": [NamedClustering("first", np.array(embeddings, float), np.array(labels))],
        "silhouettes": {1: -1, 2: 0.5},
        "samples": [Sample("random", "data_seed = 1", list(indices), None)],
        "stages": [TrainingStage("random", "data_seed = 1", 1, len(indices), tuple(texts[index] for index in indices))],
    }
    return AnalysisData(**fields | overrides)


def compute_columns(name, *columns, data=None):
    return ANALYSES[name].compute_rows(data or make_data())[list(columns)].to_numpy().tolist()


def test_clusters_are_numbered_by_descending_size():
    assert compute_columns("picks", "cluster", "documents", "picks", "proportional") == [[1, 3, 2, 1.5], [2, 1, 0, 0.5]]


def test_words_are_sorted_by_count_and_then_alphabetically_without_stop_words():
    expected = [[1, "bread", 3], [1, "oven", 2], [1, "yak", 1], [2, "yak", 1], [2, "zebra", 1]]
    assert compute_columns("words", "cluster", "word", "count") == expected


def test_a_word_that_is_frequent_in_most_clusters_is_a_stop_word_in_any_language():
    russian = make_data(["кот и пёс", "хлеб и соль", "день и ночь", "кот"], labels=range(4))
    expected = {"кот", "пёс", "хлеб", "соль", "день", "ночь"}
    assert {word for (word,) in compute_columns("words", "word", data=russian)} == expected


def test_jaccard_is_shared_words_over_all_words():
    assert compute_columns("jaccard", "cluster", "other", "jaccard") == [[1, 2, 1 / 4]]


def test_distance_is_one_minus_the_cosine_to_the_clusters_mean():
    assert compute_columns("distances", "id", "distance") == [["b", round(1 - 0.5**0.5, 4)], ["d", 0]]


def test_a_sampler_is_measured_in_its_own_clustering_and_random_in_each():
    clusterings = [NamedClustering(name, np.array(EMBEDDINGS), np.array([0, 0, 1, 1])) for name in ("first", "second")]
    samples = [Sample("random", "", [0], None), Sample("cluster", "", [1], "second")]
    pairs = compute_columns(
        "distances", "sampler", "clustering", data=make_data(clusterings=clusterings, samples=samples)
    )
    assert pairs == [["random", "first"], ["random", "second"], ["cluster", "second"]]


def test_the_same_data_gives_the_same_bytes_and_users_text_stays_text(tmp_path):
    name = r"=$\frac{$ 打印"
    data = make_data(
        target="../" + name, ids=["a", "=1+1", "c", "a whole title"], samples=[Sample(name, "", [1, 3], None)]
    )
    write_analyses(data, AnalysisResult(tmp_path / "one"))
    for analysis in ("map", "words", "distances"):  # These use random numbers.
        write_analysis(
            tmp_path / "two" / "own" / analysis,
            ANALYSES[analysis].compute_rows(data),
            data.target,
            ANALYSES[analysis].plot_rows,
        )
    one, two = ({path.name: path.read_bytes() for path in tmp_path.glob(f"{run}/*/*")} for run in ("one", "two"))
    assert (len(one), len(two)) == (21, 9)
    assert two.items() <= one.items()
    rows = csv.DictReader(one["distances.csv"].decode().splitlines())
    assert [(row["sampler"], row["id"]) for row in rows] == [(f"'{name}", "'=1+1"), (f"'{name}", "")]


def test_words_that_no_font_supports_are_listed_and_not_drawn_as_boxes(tmp_path):
    unsupported_word = "\U00018b00"  # Khitan
    result = AnalysisResult(tmp_path)
    write_analyses(make_data([unsupported_word, "ёлка", "ёлка", "ёлка"], samples=[], stages=[]), result)
    words = result.to_dataframes()["words"]
    assert list(words["word"]) == ["ёлка", unsupported_word]
    drawn = {text.get_text() for text in word_clouds.plot_rows(words, "own").findobj(Text)}
    assert "ёлка" in drawn and unsupported_word not in drawn
    assert any("No installed font" in note for note in result.notes)


@pytest.mark.filterwarnings("error")
def test_a_figure_that_one_document_cannot_give_is_explained_and_its_old_files_are_removed(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "jaccard.png").touch()
    result = AnalysisResult(tmp_path)
    write_analyses(make_data(["the"], [0], [[1, 0]], [0], silhouettes={1: -1}), result)
    assert {path.stem for path in tmp_path.glob("own/*")} == set(result.rows) == {"diversity", "picks", "distances"}
    assert len(result.notes) == 4
    assert "own has no `jaccard` figure: the pool has one cluster." in result.notes
