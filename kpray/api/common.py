"""Argument conversion and DataFrame construction that several API functions share."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from kpray.arguments import KeyValues
from kpray.reporting.axes import build_csv_row, collect_axis_values
from kpray.reporting.trial_summary import TrialSummary
from kpray.sweep.python_values import convert_value
from kpray.sweep.spec import SweepSource, SweepSpec
from kpray.sweep.variant import Variant


def read_sweep(sweep: SweepSource, overrides: KeyValues, where: KeyValues) -> SweepSpec:
    """Parse `sweep`, with the equivalents of `--set` and `--where`."""
    variant = Variant(convert_value(overrides or {}, ["overrides"]), convert_value(where or {}, ["where"]))
    return SweepSpec.read(sweep, variant)


def build_trial_frame(
    trials: Sequence[TrialSummary], columns: Sequence[str], get_values: Callable[[TrialSummary], Sequence[Any]]
) -> pd.DataFrame:
    """Return a row for each of `trials`: its axes, and then `columns`, whose values `get_values` returns."""
    axes = dict.fromkeys(collect_axis_values(trials))
    rows = [build_csv_row({**axes, **item.axes}, dict(zip(columns, get_values(item), strict=True))) for item in trials]
    return pd.DataFrame(rows, columns=None if rows else list(columns))
