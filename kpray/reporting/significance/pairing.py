"""Reducing the trials of two cells to paired differences that are independent of each other.

A replicate is a set of trials that share a resampled seed or a training, and is independent of the other replicates.
Captions call it a "seed draw".

Rows that share no seed are also paired, in grid order. Their differences are still symmetric about zero if the means
are equal, whereas an unpaired permutation test rejects too often if one row has a higher variance than the other.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from kpray.reporting.axes import find_differing_values, group_trials
from kpray.reporting.trial_summary import TrialSummary

# The first of these that a trial uses determines its training documents.
_SEEDS_BY_PRIORITY = ("kmeans_seed", "data_seed", "model_seed")


class CellScores(NamedTuple):
    """A cell's trials, and the score of each for one metric."""

    trials: Sequence[TrialSummary]
    values: Sequence[float]

    @property
    def used_seeds(self) -> set[str]:
        """The seeds that the trials use, including those left at their defaults."""
        return {key for trial in self.trials for key in (*trial.axes, *trial.settings) if key in _SEEDS_BY_PRIORITY}

    @property
    def resampled_seeds(self) -> set[str]:
        """The first seed that varies and the seeds that are zipped with it, but not those crossed with it."""
        varying = [seed for seed in _SEEDS_BY_PRIORITY if find_differing_values(self.trials, seed)]
        groups = {seed: group_trials(self.trials, [seed]).values() for seed in varying}
        return {seed for seed in varying if not any(find_differing_values(group, varying[0]) for group in groups[seed])}


@dataclass(frozen=True)
class PairedDifferences:
    """The input of one significance test, and how it was paired.

    Attributes:
        differences: The row's score minus the baseline's, for each pair of replicates.
        pairing_seeds: The seeds that both cells resample.
        fixed_seeds: The seeds that either cell uses without resampling them.
        uses_grid_order: Whether some replicates share no seed and were paired in grid order.
        has_unpaired: Whether some replicates had no partner and were dropped.
        has_constant: Whether one of the cells uses no seed at all.
    """

    differences: list[float]
    pairing_seeds: set[str]
    fixed_seeds: set[str]
    uses_grid_order: bool = False
    has_unpaired: bool = False
    has_constant: bool = False

    @property
    def count(self) -> int:
        """The number of pairs."""
        return len(self.differences)


def pair_scores(row: CellScores, baseline: CellScores) -> PairedDifferences:
    """Pair the replicates of `row` with those of `baseline`: by shared seed values, and the rest in grid order."""
    pairing_seeds = row.resampled_seeds & baseline.resampled_seeds
    fixed_seeds = (row.used_seeds - row.resampled_seeds) | (baseline.used_seeds - baseline.resampled_seeds)
    if not baseline.used_seeds or not row.used_seeds:
        row_means = [fmean(values) for [values] in _group_replicates(row)]
        baseline_means = [fmean(values) for [values] in _group_replicates(baseline)]
        differences = [left - right for left in row_means for right in baseline_means]
        return PairedDifferences(differences, pairing_seeds, fixed_seeds, has_constant=True)
    replicates = _group_replicates(row, baseline)
    by_seed = [fmean(left) - fmean(right) for left, right in replicates if left and right]
    row_means = [fmean(left) for left, right in replicates if not right]
    baseline_means = [fmean(right) for left, right in replicates if not left]
    by_order = [left - right for left, right in zip(row_means, baseline_means, strict=False)]
    has_unpaired = len(row_means) != len(baseline_means)
    return PairedDifferences(by_seed + by_order, pairing_seeds, fixed_seeds, bool(by_order), has_unpaired)


def _group_replicates(*cells: CellScores) -> list[list[list[float]]]:
    """Return the scores indexed by replicate and then by cell, using union-find over seed values and training IDs."""
    parents: dict[Hashable, Hashable] = {}

    def find_root(node: Hashable) -> Hashable:
        while parents.setdefault(node, node) != node:
            node = parents[node]
        return node

    scores = []
    for cell_index, cell in enumerate(cells):
        seeds = cell.resampled_seeds
        for trial, value in zip(cell.trials, cell.values, strict=True):
            node, *linked_nodes = [(seed, trial.axes.get(seed)) for seed in seeds] or [("cell", cell_index)]
            for linked_node in [*linked_nodes, trial.training_id] if trial.training_id else linked_nodes:
                parents[find_root(node)] = find_root(linked_node)
            scores.append((node, cell_index, value))
    replicates: dict[Hashable, list[list[float]]] = defaultdict(lambda: [[] for _ in cells])
    for node, cell_index, value in scores:
        replicates[find_root(node)][cell_index].append(value)
    return list(replicates.values())
