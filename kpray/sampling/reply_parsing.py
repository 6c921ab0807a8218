"""Finding the JSON list that answers the prompt, among a reply's reasoning, prose and format samples."""

import json
import re
from typing import Any, NamedTuple

REQUESTED_DOCUMENTS = 10
MAX_PREAMBLE_CHARACTERS = 300

_TAG_NAME = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reasoning|analysis|reflection|scratchpad)"
_REASONING_START = (
    rf"<{_TAG_NAME}>|\[THINK\]|◁think▷|<\|(?:begin_of_thought|start_thinking)\|>|<\|channel\|?>(?:analysis|thought)"
)
_REASONING_END = re.compile(
    rf"</{_TAG_NAME}>|\[/THINK\]|◁/think▷|<\|end_(?:of_thought|thinking)\|>|<channel\|>|<\|channel\|>final"
    "|assistantfinal",  # This is the previous marker, from a server that strips special tokens.
    re.IGNORECASE,
)
_TOKEN = re.compile(
    rf"(?P<start>{_REASONING_START})|(?P<end>{_REASONING_END.pattern})|(?P<list>\[(?=\s*(?:\{{|\Z)))", re.IGNORECASE
)
_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)  # Models put raw line breaks in strings.


class _JsonList(NamedTuple):
    items: list[Any]  # It holds only the complete items.
    start: int
    end: int
    is_truncated: bool  # The reply ends inside the list.


def extract_items(reply: str, is_finished: bool) -> list[Any]:
    """Return the complete items of the list that is the model's answer, or none if `reply` has no such list.

    The answer is the longest list of objects after the reasoning, and the last of equally long ones.
    `is_finished` is false if the server stopped the model before it ended the reply.
    """
    lists, has_reasoning_ended = _scan_lists(reply)
    if not lists:
        return []
    answer = max(reversed(lists), key=_estimate_length)
    if not is_finished and not has_reasoning_ended:
        # Some chat templates put the opening tag in the prompt, so this reply may be reasoning throughout.
        is_sample = len(answer.items) == 1 and not answer.is_truncated and answer.start > 0
        if is_sample or answer.start > MAX_PREAMBLE_CHARACTERS:
            return []
    return answer.items


def _estimate_length(json_list: _JsonList) -> int:
    """Return the item count, assuming that a truncated list would have been longer than a format sample."""
    return REQUESTED_DOCUMENTS - 1 if json_list.is_truncated else len(json_list.items)


def _scan_lists(reply: str) -> tuple[list[_JsonList], bool]:
    """Return the lists outside reasoning, and whether a reasoning block ended. Tags inside a list are text."""
    lists: list[_JsonList] = []
    position, has_reasoning_ended = 0, False
    while token := _TOKEN.search(reply, position):
        if token["list"]:
            lists.append(_parse_list(reply, token.start()))
            position = lists[-1].end
        elif token["end"]:  # The opening tag was in the prompt.
            lists, position, has_reasoning_ended = [], token.end(), True
        elif end_tag := _REASONING_END.search(reply, token.end()):
            position, has_reasoning_ended = end_tag.end(), True
        else:
            break
    return lists, has_reasoning_ended


def _parse_list(reply: str, start: int) -> _JsonList:
    """Parse the list at `reply[start]` up to its closing bracket or its first invalid item."""
    items: list[Any] = []
    position = start + 1
    while True:
        separator = _SEPARATOR.match(reply, position)
        assert separator
        position = separator.end()
        if reply.startswith("]", position):
            return _JsonList(items, start, position + 1, False)
        try:
            item, position = _DECODER.raw_decode(reply, position)
        except json.JSONDecodeError as error:
            is_truncated = error.msg.startswith("Unterminated") or len(reply) - error.pos < len(r"\u0000")
            return _JsonList(items, start, len(reply) if is_truncated else position, is_truncated)
        except (ValueError, RecursionError):  # An integer or the nesting depth exceeds Python's limits.
            return _JsonList(items, start, len(reply), False)
        items.append(item)
