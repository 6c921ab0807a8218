"""The columns and the tag scheme of a CoNLL file follow from its content, or the file is refused."""

import pytest

from kpray.corpora.document import Span
from kpray.corpora.reading import read_documents
from kpray.errors import InputError

SENTENCES = [
    [("Boil", "O"), ("sweet", "B-Food"), ("red", "I-Food"), ("beans", "I-Food")],
    [("Oslo", "B-City"), ("sleeps", "O")],
]
EXPECTED_DOCUMENTS = [
    (("Boil", "sweet", "red", "beans"), (Span(1, 4, "Food"),)),
    (("Oslo", "sleeps"), (Span(0, 1, "City"),)),
]


def format_sentences(template, comment=""):
    def format_line(sentence_index, index, word, tag):
        suffix_tag = "-".join(reversed(tag.split("-")))
        chunk = "B-NP" if index % 2 else "O"
        return template.format(**locals(), annotator="bO"[sentence_index])

    return "\n".join(
        comment + "".join(format_line(number, index, *pair) + "\n" for index, pair in enumerate(sentence, 1))
        for number, sentence in enumerate(SENTENCES)
    )


def read_spans(write_file, text, **options):
    return [
        (document.words, document.spans) for document in read_documents(write_file("corpus.conll", text), **options)
    ]


@pytest.mark.parametrize(
    ("template", "comment"),
    [
        ("{index}\t{word}\t{tag}\t-\te", ""),
        ("{index}\t{word}\t{tag}\t{annotator}", ""),
        ("{word} {tag} s_{sentence_index}", ""),
        ("{word} {tag} O", ""),
        ("{word} {tag} {tag}", ""),
        ("{word} NN {chunk} {tag}", ""),
        ("{word} {tag} {chunk}", ""),
        ("{tag}\t{word}", ""),
        ("news/{sentence_index} 0 {index} {word} NN {tag}", ""),
        ("{sentence_index}-{index}\t{word}\t{tag}", ""),
        ("{word}\t{suffix_tag}", ""),
        ("{index}\t{word}\t{tag}", "#\tsome source\n"),
        ("{index}\t{word}\t_\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No|NE={tag}", "# newpar\n1-2\tboth" + "\t_" * 8 + "\n"),
    ],
)
def test_column_layouts_give_the_same_documents(write_file, template, comment):
    assert read_spans(write_file, format_sentences(template, comment)) == EXPECTED_DOCUMENTS


@pytest.mark.parametrize("template", ["{word} {tag} {chunk}", "{word} {suffix_tag} B-Other"])
def test_an_explicit_column_is_the_only_source_of_labels(write_file, template):
    documents = read_documents(write_file("corpus.conll", format_sentences(template)), tags=2)
    assert [document.phrases for document in documents] == [("sweet red beans",), ("Oslo",)]


@pytest.mark.parametrize("preceding_count", [0, 150])
def test_two_columns_of_different_tags_are_refused_until_tags_is_set(write_file, preceding_count):
    text = "tea B-Drink O\nnow O O\n\n" * preceding_count + "Oslo B-Team B-City\nUnited I-Team O\nwon O O\n"
    with pytest.raises(
        InputError, match=r"line \d+: columns 2 \(B-.*\) and 3 \(B-City\) contain different tags; .*`tags`"
    ):
        read_spans(write_file, text)
    assert read_spans(write_file, text, tags=3)[-1][1] == (Span(0, 1, "City"),)


def test_a_lemma_column_with_an_o_is_not_read_as_tags(write_file):
    text = "".join(f"{word} X {word}\n" for word in "Oabcdefghijk")
    with pytest.raises(InputError, match="no column contains tags"):
        read_spans(write_file, text)


@pytest.mark.parametrize(
    ("tags", "expected_spans"),
    [
        ("B-Food M-Food E-Food S-Food O", [Span(0, 3, "Food"), Span(3, 4, "Food")]),
        ("Food_B Food_M Food_E Food_S O", [Span(0, 3, "Food"), Span(3, 4, "Food")]),
        ("Vitamin-B Vitamin-B Class-I Class-I O", [Span(0, 2, "Vitamin-B"), Span(2, 4, "Class-I")]),
    ],
)
@pytest.mark.parametrize("name", ["corpus.conll", "corpus.jsonl"])
def test_a_tag_scheme_is_converted_only_where_the_file_confirms_it(write_file, tags, expected_spans, name):
    lines = "".join(f"{word} {tag}\n" for word, tag in zip("vwxyz", tags.split(), strict=True))
    [document] = read_documents(
        write_file(name, lines if name.endswith("conll") else [{"tokens": [*"vwxyz"], "tags": tags.split()}])
    )
    assert list(document.spans) == expected_spans


def test_a_type_may_contain_spaces(write_file):
    assert read_spans(write_file, "wok _ B-Kitchen Tool\nlid _ I-Kitchen Tool\nfell _ O\n") == [
        (("wok", "lid", "fell"), (Span(0, 2, "Kitchen Tool"),))
    ]


def test_the_word_hash_is_not_a_comment(write_file):
    assert read_spans(write_file, "# SYM O\n1 CD O\nhit NN B-Song\n")[0][0] == ("#", "1", "hit")
