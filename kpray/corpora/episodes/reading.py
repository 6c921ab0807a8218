"""Reading episode files in the format of FEW-TK and Few-NERD: JSON Lines with `types`, `support` and `query`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from kpray.corpora.document import Document, Episode
from kpray.corpora.formats.json_rows import read_json_rows
from kpray.corpora.formats.streams import Row, list_streams, normalize_column_name, normalize_nfc
from kpray.corpora.records import Record
from kpray.corpora.tag_schemes import convert_tags_to_spans
from kpray.errors import InputError

_Strings = Annotated[tuple[str, ...], AfterValidator(lambda strings: tuple(map(normalize_nfc, strings)))]


class _SentenceSet(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    word: list[_Strings]
    label: list[_Strings]


class _EpisodeRow(BaseModel):
    types: _Strings
    support: _SentenceSet
    query: _SentenceSet


def is_episode(row: Row) -> bool:
    """Return whether `row` has the structure of an episode, rather than that of a document."""
    fields = _normalize_keys(row.fields)
    return any(isinstance(value, dict) and "word" in value for value in map(fields.get, ("support", "query")))


def read_episodes(path: Path | str, members: str | None = None) -> tuple[Episode, ...]:
    """Return the episodes in `path`, or in those members of a zip archive that match the pattern `members`.

    To save memory, equal sentences share one tuple of words, and one `Document` if their labels are equal too.

    Raises:
        InputError: If the file has no episodes or an invalid one.
    """
    documents: dict[tuple[_Strings, _Strings], Document] = {}
    interned_words: dict[_Strings, _Strings] = {}

    def get_document(words: _Strings, labels: _Strings) -> Document:
        if (words, labels) not in documents:
            words = interned_words.setdefault(words, words)
            # Labels have no prefix, so `B-cell` is an ordinary type, and each run of equal labels is one span.
            spans = convert_tags_to_spans([label if label == "O" else f"I-{label}" for label in labels])
            record = Record(str(path), str(len(documents) + 1), " ".join(words), True, [], words, spans)
            documents[words, labels] = record.to_document()
        return documents[words, labels]

    episodes = []
    for stream in list_streams(Path(path), members):
        for row in map(_parse_episode_row, read_json_rows(stream)):
            support = tuple(map(get_document, row.support.word, row.support.label))
            query = tuple(map(get_document, row.query.word, row.query.label))
            episodes.append(Episode(tuple(sorted(set(row.types))), support, query))
    if not episodes:
        raise InputError(f"{path}: no episodes")
    return tuple(episodes)


def _normalize_keys(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        normalize_column_name(key): _normalize_keys(value) if isinstance(value, dict) else value
        for key, value in fields.items()
    }


def _parse_episode_row(row: Row) -> _EpisodeRow:
    try:
        episode_row = _EpisodeRow.model_validate(_normalize_keys(row.fields))
    except ValidationError as error:
        details = error.errors()[0]
        key, state = ".".join(map(str, details["loc"])), "missing" if details["type"] == "missing" else "malformed"
        raise InputError(
            f"{row.location}: {key} is {state}; an episode has a list of `types`, and a `support` and a `query` whose "
            "`word` and `label` hold a list of strings for each sentence"
        ) from None
    if message := next(_find_errors(episode_row), None):
        raise InputError(f"{row.location}: {message}")
    return episode_row


def _find_errors(row: _EpisodeRow) -> Iterator[str]:
    """Yield a message for each inconsistency in `row`."""
    if not row.types or "O" in row.types:
        yield "`types` must list the episode's types, without O"
    for name, sentences in (("support", row.support), ("query", row.query)):
        if len(sentences.word) != len(sentences.label):
            yield f"the {name} has {len(sentences.word)} lists of words but {len(sentences.label)} lists of labels"
        if not sentences.word:
            yield f"the {name} is empty"
        for number, (words, labels) in enumerate(zip(sentences.word, sentences.label, strict=True), 1):
            if len(words) != len(labels):
                yield f"{name} sentence {number} has {len(words)} words but {len(labels)} labels"
            if not words:
                yield f"{name} sentence {number} is empty"
            if unknown := set(labels) - {"O", *row.types}:
                yield f"{name} sentence {number} has the label '{min(unknown)}', which is neither O nor in `types`"
    if missing_types := set(row.types).difference(*row.support.label):
        yield f"the support has no span of the type '{min(missing_types)}'"
