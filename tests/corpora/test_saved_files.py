"""Every format gives the same documents under any Unicode form, line end, letter case and compression."""

import csv
import gzip
import io
import json
import random
import unicodedata
import zipfile

import pytest

from kpray.corpora.document import Span
from kpray.corpora.episodes.reading import read_episodes
from kpray.corpora.formats import json_rows
from kpray.corpora.inspection import inspect_file
from kpray.corpora.reading import read_documents

WORDS = ["tea", "crème", "Việt", "чёрный", "한국어", "नमस्ते", "شاي", "茶", "😀"]
SEEDS = range(12)


@pytest.fixture
def write_variant(write_file):
    def write_variant(name, text, rng):
        text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
        text = rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
        name, compression = rng.choice([name, name.upper()]), rng.choice(["", ".gz", ".zip"])
        path = write_file(name + compression, gzip.compress(text.encode()) if compression == ".gz" else text)
        if compression == ".zip":
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr(name, text)
        return path

    return write_variant


def randomize_case(name, rng):
    return rng.choice([name, name.upper(), name.title()])


def format_table(sentences, rng):
    text = io.StringIO()
    rows = [["Export of March"], []] * rng.randrange(2) + [
        [randomize_case("text", rng), randomize_case("keyphrases", rng), "note"]
    ]
    for words in sentences:
        rows += [[" ".join(words), " ".join(words[1:3]), 'a,b;"c"\nd']] + [["", "", ""]] * rng.randrange(2)
    csv.writer(text, delimiter=rng.choice(",;\t"), lineterminator="\n").writerows(rows)
    return rng.choice(["a.csv", "a.tsv"]), text.getvalue()


def format_json(sentences, rng):
    rows = [
        {randomize_case("text", rng): " ".join(words), randomize_case("keyphrases", rng): [" ".join(words[1:3])]}
        for words in sentences
    ]
    lines = [json.dumps(row, ensure_ascii=rng.random() < 0.5) + "\n" * rng.randint(1, 2) for row in rows]
    return rng.choice(["a.json", "a.jsonl"]), rng.choice(["".join(lines), f"[{','.join(lines)}]"])


def format_conll(sentences, rng):
    delimiter, extra_cells = rng.choice(" \t"), ["NN"] * rng.randrange(3)
    tags = ["O", "B-KEY", rng.choice(["I-KEY", "E-KEY", "L-KEY"]), "O"]
    text = ""
    for words in sentences:
        text += "-DOCSTART- -X- O\n\n" * rng.randrange(2)
        text += "".join(delimiter.join([word, *extra_cells, tag]) + "\n" for word, tag in zip(words, tags, strict=True))
        text += "\n" * rng.randint(1, 2)
    return "a.txt", text


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("format_file", [format_table, format_json, format_conll])
def test_a_corpus_reads_the_same_however_it_was_saved(write_variant, format_file, seed):
    rng = random.Random(seed)
    sentences = [tuple(rng.sample(WORDS, 4)) for _ in range(3)]
    documents = read_documents(write_variant(*format_file(sentences, rng), rng))
    assert [(document.text, document.words, document.spans, document.phrases) for document in documents] == [
        (" ".join(words), words, (Span(1, 3),), (" ".join(words[1:3]),)) for words in sentences
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_episodes_read_the_same_however_they_were_saved(write_variant, seed):
    rng = random.Random(seed)
    words = tuple(rng.sample(WORDS, 2))
    sentences = {randomize_case("word", rng): [words], randomize_case("label", rng): [["O", "thé"]]}
    line = {
        randomize_case("types", rng): ["thé"],
        randomize_case("support", rng): sentences,
        randomize_case("query", rng): sentences,
    }
    path = write_variant("a.json", f"\n{json.dumps(line, ensure_ascii=False)}\n\n", rng)
    (episode,) = read_episodes(path)
    assert (episode.types, episode.query[0].words, episode.query[0].spans) == (("thé",), words, (Span(1, 2, "thé"),))
    assert inspect_file(path)["episodes"] == 1


@pytest.mark.parametrize("suffixes", [(".txt", ".ann"), (".TXT", ".ANN")])
@pytest.mark.parametrize(("form", "offsets"), [("NFC", "6 9"), ("NFD", "6 9"), ("NFC", "7 11"), ("NFD", "7 11")])
def test_brat_offsets_may_count_accents_in_either_form(write_file, suffixes, form, offsets):
    write_file(f"a{suffixes[0]}", unicodedata.normalize(form, "Crème thé vert"))
    path = write_file(f"a{suffixes[1]}", unicodedata.normalize(form, f"T1\tCafé {offsets}\tthé\n"))
    assert read_documents(path) == read_documents(path.parent)
    assert [(document.text, document.spans) for document in read_documents(path)] == [
        ("Crème thé vert", (Span(1, 2, "Café"),))
    ]


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_is_read_across_buffer_refills(write_file, monkeypatch, indent):
    for module in ("streams", "json_rows"):
        monkeypatch.setattr(f"kpray.corpora.formats.{module}.MAX_DOCUMENT_CHARACTERS", 100)
    monkeypatch.setattr(json_rows, "_MIN_LOOKAHEAD", 110)
    texts = ['a], {"' + "é" * (index % 11) for index in range(200)]
    path = write_file("a.json", json.dumps([{"text": text} for text in texts], indent=indent) + " " * 500)
    assert [document.text for document in read_documents(path, labelled=False)] == texts
