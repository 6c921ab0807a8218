"""Headers, quotes, line ends and other tools' rows are read correctly or refused."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from kpray.corpora.inspection import inspect_file
from kpray.corpora.loading import open_unlabelled_file, read_unlabelled_pool
from kpray.corpora.reading import read_documents
from kpray.errors import InputError


def get_spans(documents):
    return [
        [(" ".join(document.words[start:end]), span_type) for start, end, span_type in document.spans]
        for document in documents
    ]


@pytest.mark.parametrize(
    "content",
    [
        "nr,kind,mail\n1,bug,It broke.\n2,question,Why?\n3,bug,Again.\n",
        ",kind,mail\n0,question,Why?\n1,bug,It broke.\n2,bug,Again.\n",
        "kind;area;mail\nbug;ui;It broke\nquestion;content;Why\nbug;ui;Again\n",
        "kind,mail\nbug,It broke\n\nquestion,Why\nbug,Again\n",
        "kind,mail\nbug,It broke\ntext,Why\nbug,Again\n",
        "kind,mail\ntext,Hello there\nimage,Look\nimage,Again\n",
        "Report\nkind,mail\nbug,It broke.\nquestion,Why?\nbug,Again.\n",
        "kind,area,mail\nbug,ui,Jam\n\nquestion,content,Why\nbug,ui,Again\n",
        "mail\nIt broke\nquestion\nAgain\n",
    ],
)
def test_a_data_row_with_a_known_name_is_not_the_header(write_file, content):
    path = write_file("a.csv", content)
    with pytest.raises(InputError, match=r"no text column among: .*mail"):
        inspect_file(path)
    assert inspect_file(path, text="mail")["documents"] == 3


@pytest.mark.parametrize("content", ["1,question,Why?\n2,bug,It broke.\n", "question,Why\nbug,Oh\nquestion,How\n"])
def test_a_file_without_a_header_is_refused(write_file, content):
    with pytest.raises(InputError, match="line 1: no text column"):
        inspect_file(write_file("a.csv", content))


@pytest.mark.parametrize("title", ["Mail\n", "Mail,,\n,,\n", "Exported by,Ann,today\n\n", "Title,Mail of May\n"])
def test_a_title_may_precede_the_header(write_file, title):
    assert inspect_file(write_file("a.csv", f"{title}id,question,keywords\n1,Why tea?,tea\n"))["spans"] == 1


@pytest.mark.parametrize(
    "texts",
    [
        ['"Tea is hot', "Bread is not", 'A pan of 12"'],
        ['"Tea" is hot', '"Bread is not', '"Pan'],
    ],
)
def test_a_stray_quote_in_tsv_is_literal(write_file, texts):
    content = "".join(f"{text}\t{phrase}\n" for text, phrase in zip(texts, ["tea", "bread", "pan"], strict=True))
    assert [document.text for document in read_documents(write_file("a.tsv", f"text\tkeyphrases\n{content}"))] == texts


def test_a_quoted_tsv_cell_may_have_several_lines(write_file):
    [document] = read_documents(write_file("a.tsv", 'text\tkeyphrases\n"Tea\nand jam"\t"tea\njam"\n'))
    assert (document.text, document.phrases) == ("Tea\nand jam", ("tea", "jam"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,keyphrases\n"Tea is hot,tea\nA pan of 12",pan\n'),
        ("a.csv", 'id,text,keyphrases\n1,"Tea is hot,-\n2,A pan of 12",pan\n'),
        ("a.tsv", 'text\tkeyphrases\tnote\n"Tea is hot\ttea\nA pan of 12"\tpan\n'),
    ],
)
def test_a_quote_that_may_join_rows_is_refused(write_file, name, content):
    path = write_file(name, content)
    with pytest.raises(InputError, match=r"line 2: .*`quoting`"):
        read_documents(path)
    assert [len(read_documents(path, quoting=quoting)) for quoting in (False, True)] == [2, 1]


def test_a_csv_cell_keeps_its_line_ends_for_predict_but_not_for_training(write_file):
    path = write_file("a.csv", 'text\r\n"Hi,\r\n\r\ntea"\r\n')
    assert [row.fields["text"] for row in open_unlabelled_file(path, {}).read_rows()] == ["Hi,\r\n\r\ntea"]
    assert read_unlabelled_pool(path, {})[0][0].text == "Hi,\n\ntea"


@pytest.mark.parametrize(
    "row",
    [
        {"id": "\ud83d", "text": "tea \ud83d", "keyphrases": ["tea", "\ude00"]},
        {"tokens": ["tea", "\ud83d"], "tags": ["B", "O"]},
        {"text": "tea \ud83d", "spans": [[0, 3, "\ud83d"]]},
    ],
)
def test_a_lone_surrogate_is_replaced(write_file, row):
    [document] = read_documents(write_file("a.jsonl", [row]))
    assert document.words == ("tea", "\ufffd")
    assert "".join([document.id, document.text, *document.phrases, document.spans[0].type]).encode()


@pytest.mark.parametrize("cell", [[["green tea", 0.7]], [[4.0, "green tea"]], "[('green tea', 0.7)]"])
def test_scores_beside_phrases_are_dropped(write_file, cell):
    assert read_documents(write_file("a.jsonl", [{"text": "Green tea", "keywords": cell}]))[0].phrases == ("green tea",)


@pytest.mark.parametrize("cell", [[["tea", 0.7, 3]], ["tea", 0.7], [["tea", "DRINK"]]])
def test_an_item_that_is_not_a_phrase_is_refused(write_file, cell):
    with pytest.raises(InputError, match=r"line 1: the item .* is not a phrase"):
        read_documents(write_file("a.jsonl", [{"text": "Green tea", "keywords": cell}]))


def make_label_studio_task(text, *annotations):
    return {"data": {"text": text}, "annotations": list(annotations), "predictions": []}


TEA_RESULT = {"type": "labels", "value": {"start": 0, "end": 9, "text": "green tea", "labels": ["Drink"]}}
TOOL_FILES = {
    "words.csv": "sentence_id,words,labels\n0,green,B-Drink\n0,tea,I-Drink\n1,hi,O\n",
    "kaggle.csv": "Sentence #,Word,POS,Tag\nSentence: 1,green,JJ,B-Drink\n,tea,NN,I-Drink\nSentence: 2,hi,UH,O\n",
    "suffixes.jsonl": [{"tokens": ["green", "tea"], "tags": ["Drink-B", "Drink-I"]}, {"tokens": ["hi"], "tags": ["O"]}],
    "doccano.jsonl": [{"text": "green tea", "label": [[0, 9, "Drink"]]}, {"text": "hi", "label": []}],
    "prodigy.jsonl": [
        {"text": "green tea", "tokens": [{"text": "green"}], "spans": [[0, 9, "Drink"]], "answer": "accept"},
        {"text": "hi", "answer": "accept"},
        {"text": "rye", "spans": [[0, 3, "Drink"]], "answer": "reject"},
    ],
    "label_studio.json": json.dumps(
        [
            make_label_studio_task("green tea", {"result": [TEA_RESULT]}),
            make_label_studio_task("hi", {"result": []}),
            make_label_studio_task("rye", {"result": [], "was_cancelled": True}),
        ]
    ),
    "gliner.jsonl": [
        {"tokenized_text": ["green", "tea"], "ner": [[0, 1, "Drink"]]},
        {"tokenized_text": ["hi"], "ner": []},
    ],
}


@pytest.mark.parametrize("name", TOOL_FILES)
def test_other_tools_files_need_no_options(write_file, name):
    path = write_file(name, TOOL_FILES[name])
    assert get_spans(read_documents(path)) == [[("green tea", "Drink")], []]
    assert [document.text for document in read_unlabelled_pool(path, {})[0]][:2] == ["green tea", "hi"]


def test_words_without_a_sentence_column_are_refused(write_file):
    with pytest.raises(InputError, match="line 2: each row contains one word"):
        read_documents(write_file("a.csv", "tokens,tags\ngreen,B\ntea,I\n"))


def test_a_word_in_each_row_may_have_an_integer_tag(write_file):
    path = write_file("a.csv", "sentence_id,word,tag\n0,green,1\n0,tea,2\n1,hi,0\n")
    assert get_spans(read_documents(path, tag_names=["O", "B-X", "I-X"])) == [[("green tea", "X")], []]


def test_conflicting_annotations_are_refused(write_file):
    task = make_label_studio_task("green tea", {"result": [TEA_RESULT]}, {"result": []})
    with pytest.raises(InputError, match="2 annotations that differ"):
        read_documents(write_file("a.jsonl", [task]))


def test_integer_tags_take_their_names_from_an_option_or_a_label_file(write_file):
    path = write_file("a.jsonl", [{"tokens": ["green", "tea", "!"], "ner_tags": [1, 2, 0]}])
    with pytest.raises(InputError, match="`tag_names`"):
        read_documents(path)
    assert get_spans(read_documents(path, tag_names=["O", "B-X", "I-X"])) == [[("green tea", "X")]]
    write_file("label.json", json.dumps({"O": 0, "B-Y": 1, "I-Y": 2}))
    assert get_spans(read_documents(path)) == [[("green tea", "Y")]]


def test_integer_tags_take_their_names_from_parquet_metadata(tmp_path):
    features = {"ner_tags": {"feature": {"names": ["O", "B-X"], "_type": "ClassLabel"}, "_type": "List"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table({"tokens": [["tea", "!"]], "ner_tags": [[1, 0]]}, metadata=metadata)
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert get_spans(read_documents(tmp_path / "a.parquet")) == [[("tea", "X")]]


@pytest.mark.parametrize("first_row", [{"text": "Later"}, {"text": "Rye", "keyphrases": ["rye"]}])
def test_labels_under_a_key_that_the_first_rows_lack_are_not_ignored(write_file, first_row):
    path = write_file("a.jsonl", [first_row] * 250 + [{"text": "Tea", "keywords": ["tea"]}])
    with pytest.raises(InputError, match="line 251: the labels are in 'keywords'"):
        inspect_file(path)
    assert inspect_file(path, keyphrases="keywords")["spans"] == 1


def test_a_quoted_tsv_cell_may_contain_indented_lines(write_file):
    path = write_file("code.tsv", 'id\ttext\tkeyphrases\n1\t"Run:\n\tprint(x)\nThanks"\tprint\n2\tTea\ttea\n')
    assert [document.text for document in read_documents(path)] == ["Run:\n\tprint(x)\nThanks", "Tea"]
