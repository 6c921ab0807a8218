"""The exception for invalid input, and suggestions for misspelled names."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Invalid input that the user can fix. The message names the file, the line and the cause."""


def suggest_choice(name: object, choices: Iterable[str]) -> str:
    """Return the end of an error message about the unknown `name`: the closest of `choices`, or all of them."""
    sorted_choices, query = sorted(choices), str(name).lower()
    matches = [choice for choice in sorted_choices if query in _list_abbreviations(choice)]
    suggestion = " or ".join(f"'{match}'" for match in matches or difflib.get_close_matches(query, sorted_choices, n=1))
    return f"did you mean {suggestion}?" if suggestion else f"choose from {', '.join(sorted_choices)}"


def _list_abbreviations(name: str) -> list[str]:
    """Return the last word and the initials of a compound name: `rate` and `lr` for `learning_rate`."""
    words = name.split("_")
    return [words[-1], "".join(word[:1] for word in words)] if len(words) > 1 else []
