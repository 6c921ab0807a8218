"""A client for OpenAI-compatible chat endpoints. No other module reads the API key."""

import ipaddress
import json
import logging
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import count
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator

from kpray.errors import InputError

# OPENAI_API_KEY is not read, since someone else's sweep file could have it sent to any server.
KEY_VARIABLE = "KPRAY_LLM_KEY"
MAX_RETRIES = 5  # Rate limits, server errors and lost connections are retried with exponential backoff.
TIMEOUT_SECONDS = 300
INITIAL_BACKOFF_SECONDS = 0.5
MAX_RETRY_AFTER_SECONDS = 24 * 3600
RETRIED_CLIENT_STATUSES = (408, 409, 429)
MAX_QUOTED_CHARACTERS = 300
FORWARDED_HEADERS = ("Accept", "Content-Type", "User-Agent")

logger = logging.getLogger(__name__)


def _validate_endpoint(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as http://localhost:8000/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(f"the URL is stored, so it must have no password and no query; put a key in {KEY_VARIABLE}")
    return url.rstrip("/")


Endpoint = Annotated[str, AfterValidator(_validate_endpoint)]


class Completion(NamedTuple):
    """A model's reply. `error` says why `text` is truncated or empty, and is None if the model finished it."""

    text: str
    error: str | None = None


def request_completion(endpoint: str, model: str, prompt: str) -> Completion:
    """Send `prompt`, retrying transient failures. Raise `InputError` with the server's reason for any other."""
    try:
        import openai
    except ImportError:
        raise InputError("stratified-llm needs the openai package: install kpray with its `llm` extra") from None

    key = _read_key()
    # Only the named server receives the text: redirects are not followed, and loopback bypasses any proxy.
    http_client = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not _is_loopback(endpoint))
    # The client's own retries give up on a Retry-After above 120 s.
    client = openai.OpenAI(base_url=endpoint, api_key="unused", max_retries=0, http_client=http_client)
    # The client adds headers from OPENAI_* variables, which are not meant for this server.
    headers: dict[str, Any] = {name: openai.omit for name in client.default_headers if name not in FORWARDED_HEADERS}
    headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    messages: list[Any] = [{"role": "user", "content": prompt}]
    with client:
        for retry_count in count():
            delay = INITIAL_BACKOFF_SECONDS * 2**retry_count
            try:
                response = client.chat.completions.with_raw_response.create(
                    model=model, messages=messages, extra_headers=headers, timeout=TIMEOUT_SECONDS
                )
                return _parse_completion(response.text)
            except openai.APIStatusError as error:
                status = error.status_code
                cause = f"answered {status}: {_describe_status(status, error.response.text)}"
                if status < 500 and status not in RETRIED_CLIENT_STATUSES:
                    break
                delay = _parse_retry_after(error.response.headers) or delay
            except openai.APIConnectionError as error:
                reason = error.__cause__ or error
                cause = f"gave no answer ({type(reason).__name__}: {quote_server_text(str(reason))})"
            if retry_count == MAX_RETRIES:
                cause += f", after {MAX_RETRIES} retries"
                break
            if delay > MAX_RETRY_AFTER_SECONDS:
                cause += f"; its Retry-After of {delay:g} s exceeds the maximum of {MAX_RETRY_AFTER_SECONDS} s"
                break
            logger.warning("%s %s. Retry %d of %d in %g s", endpoint, cause, retry_count + 1, MAX_RETRIES, delay)
            time.sleep(delay)
    raise InputError(f"{endpoint} {cause}")  # Outside the handler, it has no context that holds the key.


def quote_server_text(text: str) -> str:
    """Return the start of `text` as one printable line, without the key or any word that holds a part of it."""
    key = _read_key()

    def redact_word(match: re.Match[str]) -> str:
        word = match[0]
        # Servers echo a key cut short, or masked as in `sk-ab***wxyz`.
        fragments = re.split(r"\*+|\.{2,}|…", word)
        is_masked_key = len(fragments) > 1 and any(len(fragment) >= 3 and fragment in key for fragment in fragments)
        has_substring = any(key[start : start + 8] in word for start in range(len(key) - 7))
        return "[key]" if is_masked_key or has_substring else word

    if key:
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
    line = " ".join(text.split())[: 2 * MAX_QUOTED_CHARACTERS]
    return "".join(filter(str.isprintable, re.sub(r"[\w*.…+/-]+", redact_word, line)))[:MAX_QUOTED_CHARACTERS]


def _parse_completion(body: str) -> Completion:
    try:
        choice = json.loads(body)["choices"][0]
        message, finish_reason = choice["message"], choice.get("finish_reason")
        content, refusal = message.get("content") or "", message.get("refusal")
        if not isinstance(content, str):  # It is a list of typed parts, which can include reasoning.
            refusal = refusal or "".join(part["refusal"] for part in content if part["type"] == "refusal")
            content = "".join(part["text"] for part in content if part["type"] == "text")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Completion("", f"the response is not a chat completion: {_extract_error_message(body)}")
    if refusal:
        return Completion("", f"the model refused: {quote_server_text(str(refusal))}")
    if finish_reason in ("length", "max_tokens", "model_length"):
        remedy = "raise the server's limit on output tokens or its context length"
        return Completion(content, f"the reply was truncated (finish_reason: {finish_reason}); {remedy}")
    if finish_reason in ("content_filter", "refusal", "error", "abort"):
        return Completion(content, f"the server ended the reply (finish_reason: {finish_reason})")
    return Completion(content)


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the delay in seconds that the server requests, or None without a positive one."""
    delay = 0.0
    with suppress(KeyError, ValueError, OverflowError):
        delay = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    with suppress(KeyError, ValueError):
        delay = float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        delay = float(headers["retry-after-ms"]) / 1000
    return delay if delay > 0 else None


def _read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{KEY_VARIABLE} must contain only printable ASCII, but has a line break or another character")
    return key


def _describe_status(status: int, body: str) -> str:
    if status < 400:
        return "kpray follows no redirect; name the endpoint itself"
    reason = _extract_error_message(body)
    if status in (401, 403) and not _read_key():
        return f"{reason} ({KEY_VARIABLE} is not set)"
    return f"{reason} (check the key in {KEY_VARIABLE})" if status == 401 else reason


def _extract_error_message(body: str) -> str:
    """Return the message of an OpenAI error object, or else the body itself."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        body = json.loads(body)["error"]["message"] or body
    return quote_server_text(str(body)) or "empty body"


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
