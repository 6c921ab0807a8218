"""The report's provenance section: the sweep's inputs, hardware and library versions."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kpray.reporting.axes import format_value
from kpray.reporting.trial_summary import TrialSummary

_DISPLAY_NAMES = {"threads": "threads per trial", "gpus": "GPUs per trial", "concurrent": "concurrent trials"}


@dataclass(frozen=True)
class InputProvenance:
    """The sweep's inputs as its manifest records them.

    Attributes:
        corpora: The manifest's entry for each corpus, with its `name`, and its `counts` and `digests` by split.
        models: The revision of each model, by name.
        outdated: Whether the sweep file's grid has changed since the manifest was written.
    """

    corpora: Sequence[Mapping[str, Any]]
    models: Mapping[str, str]
    outdated: bool = False


def summarize_environment(trials: Sequence[TrialSummary]) -> dict[str, list[tuple[str, int]]]:
    """Return (value, trial count) pairs, most frequent first, for each key of the trials' `provenance`."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for trial in trials:
        for key, value in trial.provenance.items():
            counts[_DISPLAY_NAMES.get(key, key)][format_value(value)] += 1
    return {name: value_counts.most_common() for name, value_counts in counts.items()}
