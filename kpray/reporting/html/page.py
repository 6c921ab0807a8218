"""Rendering and writing report.html."""

import re
from collections import Counter
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from kpray.files import add_ignore_rules, write_atomically
from kpray.reporting.axes import collapse_whitespace, collect_axis_values, format_settings, format_value, group_by
from kpray.reporting.html.configurations import list_scored_configurations
from kpray.reporting.html.examples import ExampleLoader, select_example_trials
from kpray.reporting.html.loss_plots import MAX_TRAININGS_PER_CONFIGURATION, build_loss_plots
from kpray.reporting.html.plots import build_curve_panels, build_strip_plot
from kpray.reporting.html.provenance import InputProvenance, summarize_environment
from kpray.reporting.html.search_plots import build_search_plots
from kpray.reporting.importance import MIN_CONFIGURATIONS
from kpray.reporting.render.formatted_table import format_table
from kpray.reporting.results import SweepResults
from kpray.reporting.table import Table
from kpray.reporting.trial_summary import TrialSummary

REPORT_FILE = "report.html"
_TRACEBACK_HEADER = "Traceback (most recent call last):\n"

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "format_value": lambda value: collapse_whitespace(format_value(value)),
    "format_settings": format_settings,
    "pluralize": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
}


def write_report(
    directory: Path, tables: list[Table], results: SweepResults, inputs: InputProvenance, load_examples: ExampleLoader
) -> None:
    """Write report.html, and add it to the directory's .gitignore because it contains corpus text and tracebacks.

    Args:
        directory: The sweep's output directory, whose name is the report's title.
        tables: The sweep's tables.
        results: The sweep's results. The plots and examples use all trials, regardless of the tables' filters.
        inputs: The sweep's inputs.
        load_examples: Reads the example documents and predictions of a trial.
    """
    configurations, axis_values = list_scored_configurations(results.trials), collect_axis_values(results.trials)
    failures = group_by((trial for trial in results.trials if trial.status == "failed"), _extract_error_message)
    page = _TEMPLATES.get_template("page.html").render(
        sweep_name=directory.name,
        status_counts=Counter(trial.status for trial in results.trials),
        axis_values=axis_values,
        varying_axes=[axis for axis, values in axis_values.items() if len(values) > 1],
        tables={table.name: format_table(table) for table in tables},
        curve_panels=build_curve_panels(configurations),
        strip_plot=build_strip_plot(configurations),
        loss_plots=build_loss_plots(configurations),
        max_loss_trainings=MAX_TRAININGS_PER_CONFIGURATION,
        searches=list(map(build_search_plots, results.searches)),
        min_importance_configurations=MIN_CONFIGURATIONS,
        example_trials=select_example_trials(configurations, load_examples),
        has_predictions=any(trial.predictions_id for trial in results.trials),
        failure_groups=sorted(failures.items(), key=lambda item: -len(item[1])),
        environment=summarize_environment(results.trials),
        provenance=inputs,
    )
    add_ignore_rules(directory / ".gitignore", "It quotes corpora and tracebacks.", [REPORT_FILE])
    write_atomically(directory / REPORT_FILE, page.encode(errors="replace"))  # A corpus can contain a lone surrogate.


def _extract_error_message(trial: TrialSummary) -> str:
    """Return the first line of the last exception in the traceback, or the first unindented line of any other text."""
    text = trial.traceback
    last_exception = text.rpartition(_TRACEBACK_HEADER)[2] if text.startswith(_TRACEBACK_HEADER) else text
    return match[0] if (match := re.search(r"^\S.*", last_exception, re.MULTILINE)) else "No cause was recorded"
