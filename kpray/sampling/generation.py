"""Generating model-labelled documents: the prompt, the validation of replies, and the reply cache."""

import json
import logging
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from pydantic import BaseModel, ValidationError

from kpray.corpora.document import Document
from kpray.corpora.records import Record
from kpray.corpora.splitting import compute_fingerprint
from kpray.corpora.words import mark_phrases, split_words
from kpray.errors import InputError
from kpray.files import compute_digest, get_cache_directory, write_atomically
from kpray.sampling.chat import Completion, quote_server_text, request_completion
from kpray.sampling.reply_parsing import REQUESTED_DOCUMENTS, extract_items

VERSION = 2  # It covers the parsing of replies, and is part of cache keys and trial IDs.
GENERATED_ID_PREFIX = "model-labelled-"
MAX_ATTEMPTS = 3  # This many replies without a usable document are an error.
MAX_EXAMPLE_CHARACTERS = 4000

PROMPT = """\
I am collecting data to train a keyphrase extractor. Here is one labelled document:

{example}

Write {count} more labelled documents from the same domain, of about the same length, each on a subject of its \
own. This is batch {batch}, so choose subjects that earlier batches are unlikely to have had. Each document needs at \
least one keyphrase, and each keyphrase must occur in its text word for word. Answer with JSON alone: a list of \
objects with the keys "text" and "keyphrases"."""

logger = logging.getLogger(__name__)


class _GeneratedRow(BaseModel):
    text: str
    keyphrases: list[str]


def generate_similar_documents(
    example: Document, endpoint: str, model: str, seen_fingerprints: set[bytes]
) -> Iterator[Document]:
    """Yield generated documents indefinitely, requesting a batch whenever the previous one is exhausted.

    Args:
        example: The labelled document that the prompt shows.
        endpoint: The base URL of an OpenAI-compatible server.
        model: The name of the model on that server.
        seen_fingerprints: Documents with these fingerprints are skipped. The fingerprint of each result is added.
    """
    seen_fingerprints.add(compute_fingerprint(example.text[:MAX_EXAMPLE_CHARACTERS]))  # The model may echo it.
    for batch in count(1):
        prompt = PROMPT.format(example=_format_example(example), count=REQUESTED_DOCUMENTS, batch=batch)
        for document in _request_documents(endpoint, model, prompt, seen_fingerprints):
            if (fingerprint := compute_fingerprint(document.text)) not in seen_fingerprints:
                seen_fingerprints.add(fingerprint)
                yield document


def _format_example(example: Document) -> str:
    text = example.text[:MAX_EXAMPLE_CHARACTERS]
    words = split_words(text)
    present = [phrase for phrase in example.phrases if _is_present(phrase, words)]
    return json.dumps({"text": text, "keyphrases": present}, ensure_ascii=False)


def _request_documents(endpoint: str, model: str, prompt: str, seen_fingerprints: set[bytes]) -> list[Document]:
    """Return the documents of one reply. Only a reply with a new document is cached, so a later run retries."""
    path = get_cache_directory() / "replies" / f"{compute_digest([VERSION, endpoint, model, prompt])}.json"
    with suppress(OSError, ValueError, TypeError):
        if cached := _build_documents(json.loads(path.read_bytes())):
            return cached
    causes = []
    for _ in range(MAX_ATTEMPTS):
        logger.info("Sending one labelled document to %s at %s", model, endpoint)
        completion = request_completion(endpoint, model, prompt)
        items = extract_items(completion.text, is_finished=not completion.error)
        documents = _build_documents(items)
        if any(compute_fingerprint(document.text) not in seen_fingerprints for document in documents):
            rows = [{"text": document.text, "keyphrases": document.phrases} for document in documents]
            write_atomically(path, json.dumps(rows))
            return documents
        causes.append(_describe_unusable_reply(completion, items, documents))
    details = "; ".join(dict.fromkeys(causes))
    raise InputError(f"{model} at {endpoint} gave {MAX_ATTEMPTS} replies without a usable document: {details}")


def _describe_unusable_reply(completion: Completion, items: list[Any], documents: list[Document]) -> str:
    if documents:
        return "every document repeats an earlier one or one of the target's"
    if completion.error:
        return completion.error
    if items:
        return 'no item has a "text" and a list of "keyphrases" that all occur in that text'
    return f"found no JSON list of documents, outside reasoning, in {quote_server_text(completion.text)!r}"


def _build_documents(items: list[Any]) -> list[Document]:
    return list(filter(None, map(_build_document, items)))


def _build_document(item: Any) -> Document | None:
    """Return the document for a JSON `item`, or None if it is malformed or has a phrase that is not in its text."""
    try:
        row = _GeneratedRow.model_validate_json(json.dumps(item))  # Unlike Python's parser, it rejects lone surrogates.
    except ValidationError:
        return None
    text, phrases = unicodedata.normalize("NFC", row.text), [phrase.strip() for phrase in row.keyphrases]
    document = Record("", GENERATED_ID_PREFIX + compute_digest([text, phrases]), text, True, phrases).to_document()
    return document if phrases and all(_is_present(phrase, document.words) for phrase in phrases) else None


def _is_present(phrase: str, words: tuple[str, ...]) -> bool:
    return bool(mark_phrases(words, [split_words(phrase)]))
