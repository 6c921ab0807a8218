"""A table's short caption, and the note that explains its numbers, markers and significance tests.

Both are part of the table files, so a change of wording here changes every user's committed tables.
"""

from collections.abc import Iterable, Iterator, Sequence

from kpray.reporting.axes import SEED_AXES, UNUSED, group_by
from kpray.reporting.metrics import METRIC_DESCRIPTIONS
from kpray.reporting.names import join_names
from kpray.reporting.significance.pairing import PairedDifferences
from kpray.reporting.significance.statistics import MAX_FLIP_BLOCKS, compute_min_p_value
from kpray.reporting.table import Comparison, Table
from kpray.reporting.trial_summary import TrialSummary

TOO_FEW_SEEDS = "too few seeds"
BEST_ON_DEV = "best on dev"
SPREAD_DESCRIPTIONS = {
    "variance": "sample variance",
    "std": "sample standard deviation",
    "ci95": "half-width of the 95% confidence interval (Student's t)",
}


def build_caption(table: Table) -> str:
    """Return the user's caption, or else one like "Test F1 on Inspec by sampler and k"."""
    names, layout = table.names, table.layout
    corpus_axis = "test" if any(trial.axes.get("test") for trial in layout.trials) else "target"
    corpus = layout.fixed_values.get(corpus_axis)
    is_one_corpus = corpus and all(trial.axes.get(corpus_axis) == corpus for trial in layout.trials)
    scope = f" on {names.format_value(corpus_axis, corpus)}" if is_one_corpus else ""
    axes = _join_axes(table, layout.row_axes + layout.column_axes)
    default = f"{format_score_name(table, table.metrics)}{scope}{axes and f' by {axes}'}"
    return _join_sentences([table.spec.caption.strip() or default])


def build_note(table: Table) -> str:
    """Return the sentences that explain the table, followed by the trials' notes."""
    sections = (_describe_numbers, _describe_metrics, _describe_paper, _describe_markers, _describe_tests)
    sentences = [sentence for describe in sections for sentence in describe(table)]
    if table.prediction_metrics:
        sentences += dict.fromkeys(note for trial in table.layout.trials for note in trial.notes)
    return _join_sentences(sentences)


def format_score_name(table: Table, metrics: Sequence[str]) -> str:
    """Return `metrics` with the table's split, as in "Test precision and F1". A table of counts names no split."""
    names = join_names([table.names.format_metric(metric) for metric in metrics])
    return f"{table.spec.split.capitalize()} {names}" if table.prediction_metrics else names[:1].upper() + names[1:]


def _describe_numbers(table: Table) -> Iterator[str]:
    selections = [cell.selection for cell in table.cells.values()]
    if table.prediction_metrics:
        yield _describe_averaging(table)
    if table.layout.fixed_values:
        yield f"Fixed: {table.names.format_settings(table.layout.fixed_values)}"
    if axes := _join_axes(table, table.selected_axes):
        metrics = _join_dev_metrics(table, (selection.metric for selection in selections))
        yield f"In brackets: the {axes} that dev labels chose, by the best mean dev {metrics}"
    if any(selection.has_duplicates for selection in selections):
        yield f"Values of {_join_axes(table, table.spec.select)} that give the same training count as one candidate"
    if rankings := table.dev_rankings:
        axes = _join_axes(table, dict.fromkeys(axis for ranking in rankings for axis in ranking.axes))
        metrics = _join_dev_metrics(table, (ranking.metric for ranking in rankings))
        yield f"“{BEST_ON_DEV}”: the {axes} with the best mean dev {metrics}; no other value can be bold"
    selections = [selection for selection in selections if selection.candidate_count > 1]
    selections += [table.cells[ranking.best_cell].selection for ranking in rankings]
    yield from _describe_dev_labels([trial for selection in selections for trial in selection.trials])


def _describe_dev_labels(trials: Sequence[TrialSummary]) -> Iterator[str]:
    groups = group_by((trial for trial in trials if trial.dev_count), lambda trial: trial.episodic)
    counts = [
        _pluralize([trial.dev_count for trial in group], "dev episode" if is_episodic else "dev document")
        for is_episodic, group in groups.items()
    ]
    if counts:
        yield f"Selection used the labels of {' or '.join(counts)}, in addition to the training labels"


def _describe_averaging(table: Table) -> str:
    """The user's caption might not name the scores, so the note then does."""
    spread = table.spec.spread
    interval = "; in parentheses, the 95% bootstrap interval over episodes"
    trial_counts = _format_range([len(cell.selection.trials) for cell in table.cells.values()] or [0])
    seeds = f"{_join_axes(table, table.layout.averaged_axes)} ({trial_counts} trials per cell)"
    if not table.layout.averaged_axes:
        text = f"one trial per cell{interval if spread == 'episodes' else ', so there is no spread'}"
    elif spread == "episodes":
        text = f"mean over {seeds}{interval}, its bounds averaged likewise"
    else:
        text = f"mean ± {SPREAD_DESCRIPTIONS[spread]} over {seeds}"
    if table.spec.caption.strip():
        return f"{format_score_name(table, table.prediction_metrics)}: {text}"
    return text[0].upper() + text[1:]


def _describe_metrics(table: Table) -> Iterator[str]:
    format_title = table.names.format_metric_title
    if "f1_unseen" in table.metrics:
        prefix = f"{format_title('f1')} is over every query of the episodes; " if "f1" in table.metrics else ""
        name = format_title("f1_unseen")
        yield f"{prefix}{name} leaves out the queries that repeat a support sentence of their episode"
    if table.spec.is_per_type and any(trial.episodic for trial in table.layout.trials):
        yield "Scores by type include the queries that repeat a support sentence"
    for description, metrics in group_by(table.metrics, METRIC_DESCRIPTIONS.get).items():
        if description:
            yield f"{join_names(list(map(format_title, metrics)))}: {description}"


def _describe_paper(table: Table) -> Iterator[str]:
    published_scores = [score.published for score in table.list_scores(*table.metrics) if score.published]
    if (paper := table.spec.paper) and published_scores:
        description = SPREAD_DESCRIPTIONS[paper.spread] if paper.spread else "the spread given there"
        spread = f" (± {description})" if any(score.spread is not None for score in published_scores) else ""
        yield f"Rows marked “paper” quote {paper.source.strip()}{spread}"
        yield paper.note


def _describe_markers(table: Table) -> Iterator[str]:
    cells, scores = table.cells.values(), table.list_scores(*table.prediction_metrics)
    if len(table.rows) > len(groups := table.group_comparable_rows()) and any(score.values for score in scores):
        undirected = [
            table.names.format_metric(name) for name in table.prediction_metrics if not table.metric_signs[name]
        ]
        if signs := set(table.metric_signs.values()) - {0}:
            superlative = "best" if len(signs) > 1 else "highest" if 1 in signs else "lowest"
            scope = ", among rows scored on the same data" if len(groups) > 1 else ""
            yield f"Bold: {'our' if table.spec.paper else 'the'} {superlative} in each column{scope}"
        if undirected:
            yield f"No direction is declared for {join_names(undirected)}, so no value of it is bold"
    if example := next((score for score in scores if score.trial_count < score.expected_count), None):
        yield f"“{example.trial_count} of {example.expected_count}” counts the planned trials that have a score"
    if example := next((score for score in scores if score.training_count < score.trial_count), None):
        yield f"“{example.training_count} distinct” counts the trainings where several seeds gave the same one"
    if selection := next((cell.selection for cell in cells if cell.is_provisional), None):
        counts = f"{selection.finished_candidate_count} of {selection.candidate_count}"
        yield f"“{counts} candidates” counts the settings that have finished, so the choice may change"
    if any(UNUSED in cell.axes.values() for cell in cells):
        yield "A dash stands for an axis that the trials do not use"
    if not all(score.expected_count for score in table.list_scores(*table.metrics)):
        reason = "the split has no gold span of the type, or " if table.spec.is_per_type else ""
        yield f"A dash in place of a score: {reason}the trials have no such metric"


def _describe_tests(table: Table) -> Iterator[str]:
    if not (family := table.comparison_family):
        return
    qualifier = " and the same other row values" if len(family.baseline_rows) > 1 else ""
    baseline = f"the baseline, the row with {table.names.format_settings(table.spec.baseline)}{qualifier}"
    correction = f"Holm's correction over {_pluralize([family.planned_count], 'comparison')}"
    yield f"Each row is tested against {baseline}, by a two-sided exact sign-flip test, with {correction}"
    if comparisons := table.comparisons:
        yield from _describe_pairing(table, [comparison.pairs for comparison in comparisons])
        yield from _describe_significance(comparisons, family.planned_count, table.spec.level)
    if pending_count := family.planned_count - len(comparisons):
        yield f"Not tested until all their trials have a score: {_pluralize([pending_count], 'comparison')}"
    if family.has_untested_cells:
        yield "A cell is not tested where the baseline has no score in its column"


def _describe_pairing(table: Table, pairings: Sequence[PairedDifferences]) -> Iterator[str]:
    counts = [pairs.count for pairs in pairings]
    pairing_seeds = [seed for seed in SEED_AXES if any(seed in pairs.pairing_seeds for pairs in pairings)]
    is_rule_used = {
        f"by {_join_axes(table, pairing_seeds)}": bool(pairing_seeds),
        "in grid order where two rows share no redrawn seed": any(pairs.uses_grid_order for pairs in pairings),
        "with the one score of a row that has no seeds": any(pairs.has_constant for pairs in pairings),
    }
    rules = ", or ".join(filter(is_rule_used.get, is_rule_used)) or "by their training"
    blocks = f", and flipped in at most {MAX_FLIP_BLOCKS} blocks" if max(counts) > MAX_FLIP_BLOCKS else ""
    yield f"A test has {_pluralize(counts, 'pair')} of independent seed draws, paired {rules}{blocks}"
    if any(pairs.has_unpaired for pairs in pairings):
        yield "Draws without a partner are left out"
    if fixed_seeds := [seed for seed in SEED_AXES if any(seed in pairs.fixed_seeds for pairs in pairings)]:
        seed_names = " or ".join(map(table.names.format_axis, fixed_seeds))
        yield f"Where {seed_names} is fixed or crossed with the draws, the test holds only for the values run"


def _describe_significance(comparisons: Sequence[Comparison], test_count: int, level: float) -> Iterator[str]:
    underpowered = [comparison for comparison in comparisons if not comparison.has_enough_pairs]
    if has_testable := len(underpowered) < len(comparisons):
        yield f"↑ and ↓: higher and lower than the baseline, at adjusted p < {level:g}"
    if underpowered:
        subject = f"“{TOO_FEW_SEEDS}”: these" if has_testable else "No difference is marked, since so few"
        min_p_value = min(compute_min_p_value(comparison.pairs.count) for comparison in underpowered)
        min_adjusted = min(comparison.min_adjusted_p_value for comparison in underpowered)
        counts = [count for count in range(MAX_FLIP_BLOCKS + 1) if test_count * compute_min_p_value(count) < level]
        yield (
            f"{subject} seeds cannot reach p < {level:g}: the smallest attainable p is {min_p_value:.3g}, or "
            f"{min_adjusted:.3g} after correction{f'; it takes {counts[0]} pairs' if counts else ''}"
        )


def _join_sentences(sentences: Iterable[str]) -> str:
    return " ".join(text if text[-1] in ".!?。" else f"{text}." for text in map(str.strip, sentences) if text)


def _join_axes(table: Table, axes: Iterable[str]) -> str:
    return join_names([table.names.format_axis(axis) for axis in axes])


def _join_dev_metrics(table: Table, metrics: Iterable[str]) -> str:
    return " or else ".join(map(table.names.format_metric, sorted(set(metrics), reverse=True)))


def _format_range(counts: Sequence[int]) -> str:
    """Return "3" if all `counts` are equal, and otherwise their range, as in "3 to 5"."""
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))


def _pluralize(counts: Sequence[int], noun: str) -> str:
    """Return the range of `counts` and `noun`, as in "1 pair" or "3 to 5 pairs"."""
    return f"{_format_range(counts)} {noun}{'' if set(counts) == {1} else 's'}"
