"""Reading brat standoff files."""

import shutil

import pytest

from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import SubsampleConfig, load_corpus, summarize_corpus
from kpray.corpora.reading import read_documents
from kpray.corpora.spec import CorpusSpec
from kpray.errors import InputError


@pytest.fixture
def write_pair(write_file):
    def write_pair(text, annotations, name="notes/a"):
        write_file(f"{name}.txt", text)
        return write_file(f"{name}.ann", annotations)

    return write_pair


def get_spans(document):
    return [(" ".join(document.words[start:end]), span_type) for start, end, span_type in document.spans]


def test_a_directory_an_archive_and_one_file_give_the_same_documents(write_pair, write_file, tmp_path):
    first_path = write_pair("Green tea, hot.\n", "T1\tDrink 0 9\tGreen tea\n")
    write_pair("Rye bread", "T1\tFood 4 9\tbread\n", "notes/more/b")
    write_file("notes/annotation.conf", "[entities]\nDrink\n")
    write_file("notes/README.txt", "About these notes")
    documents = read_documents(first_path.parent)
    assert [(document.id, get_spans(document)) for document in documents] == [
        ("a", [("Green tea", "Drink")]),
        ("more/b", [("bread", "Food")]),
    ]
    archive = shutil.make_archive(tmp_path / "archive", "zip", first_path.parent)
    assert read_documents(archive) == documents
    assert read_documents(archive, members="more/*") == documents[1:]
    assert read_documents(first_path) == documents[:1]


def test_relations_events_attributes_and_notes_are_ignored(write_pair):
    ignored_lines = (
        "R1\tWith Arg1:T1 Arg2:T2\nE1\tPour:T1\nA1\tHot T1\nN1\tRef T1 W:1\ttea\n#1\tAnnotatorNotes T1\tsure\n"
    )
    path = write_pair("tea 12 cakes", f"T1\tDrink 0 3\ttea\n{ignored_lines}*\tEquiv T1 T2\n\nT2\tFood 4 12\t12 cakes")
    assert get_spans(read_documents(path)[0]) == [("tea", "Drink"), ("12 cakes", "Food")]


def test_the_word_between_fragments_is_not_labelled_and_is_reported_once(write_pair, caplog):
    path = write_pair("North Ridge Mills", "#1\tAnnotatorNotes T1\tx\nT1\tOrg 0 5;12 17\tNorth Mills\n")
    assert get_spans(read_documents(path)[0]) == [("North", "Org"), ("Mills", "Org")]
    assert caplog.messages == [f"{path}, line 2: the discontinuous span 'North Mills' is read as 2 spans"]


def test_fragments_join_across_whitespace(write_pair, caplog):
    assert get_spans(read_documents(write_pair("North\nMills", "T1\tOrg 0 5;6 11\tNorth Mills\n"))[0]) == [
        ("North Mills", "Org")
    ]
    assert not caplog.messages


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("ab\r\ncd\r\ntea time", 8),
        ("ab\r\ncd\r\ntea time", 6),
        ("ab\ncd\ntea time", 8),
        ("\ufeffab tea time", 4),
        ("\ufeffab tea time", 3),
        ("🍵🍵 tea time", 3),
        ("🍵🍵 tea time", 5),
        ("cre\u0300me tea time", 7),
    ],
)
def test_offsets_follow_the_convention_in_which_the_quotes_match(write_pair, text, start):
    path = write_pair(text, f"\ufeffT1\tDrink {start} {start + 3}\ttea\r\n")
    assert get_spans(read_documents(path)[0]) == [("tea", "Drink")]


def test_adjacent_spans_stay_separate_and_the_longer_of_nested_spans_is_kept(write_pair):
    path = write_pair("green tea teapots", "T1\tX 6 9\ttea\nT2\tX 0 9\tgreen tea\nT3\tX 10 13\ttea\n")
    assert read_documents(path)[0].words == ("green", "tea", "tea", "pots")
    assert get_spans(read_documents(path)[0]) == [("green tea", "X"), ("tea", "X")]
    assert [inspect_file(path)[key] for key in ("spans", "nested_spans", "format")] == [2, 1, "brat"]


def test_an_empty_annotation_file_means_no_spans_and_a_missing_one_no_labels(write_pair, write_file):
    write_pair("tea", "T1\tX 0 3\ttea\n")
    write_pair("nothing", "", "notes/b")
    report = inspect_file(write_file("notes/c.txt", "not yet").parent)
    assert [report[key] for key in ("documents", "spans", "unlabelled")] == [3, 1, 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("T2\tX 1 4\ttea", "the offsets give 'ree'.*quotes 'tea'"),
        ("T2\tX 6 30\ttea", "a text of 9 characters"),
        ("T2\tX 6\ttea", "expected a span"),
        ("T2\tX 6 9", "expected a span"),
        ("Extra words", "expected a span"),
    ],
)
def test_the_error_names_a_malformed_line(write_pair, line, message):
    with pytest.raises(InputError, match=rf"a\.ann, line 2: .*{message}"):
        read_documents(write_pair("green tea", f"T1\tX 0 5\tgreen\n{line}\n"))


def test_the_error_names_a_missing_file_or_a_wrong_encoding(write_pair, write_file):
    with pytest.raises(InputError, match=r"a\.ann: its text, a\.txt, is missing"):
        read_documents(write_file("lone/a.ann", "").parent)
    with pytest.raises(InputError, match=r"plain: no \.ann file"):
        read_documents(write_file("plain/a.txt", "tea").parent)
    with pytest.raises(InputError, match=r"a\.txt, line 2: not UTF-8"):
        read_documents(write_pair("tea\ncrème".encode("latin-1"), ""))


def test_a_directory_is_a_corpus_whose_digest_follows_its_annotations(write_pair, tmp_path):
    write_pair("green tea", "T1\tX 6 9\ttea\n")
    spec = CorpusSpec(train="notes", test_share=0, dev_share=0).resolve_paths(tmp_path)
    old_summary = load_corpus(spec, SubsampleConfig()).summary
    write_pair("green tea", "T1\tY 6 9\ttea\n")
    new_summary = summarize_corpus(spec, SubsampleConfig(), download=False)
    assert (old_summary.types, new_summary.types) == ({"X": 1}, {"Y": 1})
    assert old_summary.digests["pool"] != new_summary.digests["pool"]
