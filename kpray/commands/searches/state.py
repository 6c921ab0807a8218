"""The decisions of one search: which configuration comes next, and which go on after each rung.

A decision about a configuration waits for the earlier configurations that it depends on, and ignores later ones. The
outcome is therefore the same for any number of workers, and after any interruption.
"""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from kpray.commands.searches.planning import PlannedSearch
from kpray.distributed.search_algorithms import Pruner, Searcher
from kpray.errors import InputError
from kpray.methods.common.settings import TrainingSettings
from kpray.methods.common.validation import read_encoder_shape
from kpray.storage.searches import ConfigurationRecord, SearchRecord, find_best
from kpray.sweep.grid import GridPoint
from kpray.trials.dev_jobs import supports_fraction
from kpray.trials.identity import compute_trial_id
from kpray.trials.inputs import InputResolver


class DevOutcome(NamedTuple):
    """The dev scores of one training, which are None if it failed. `trial_id` names its record or its failure."""

    trial_id: str
    scores: Mapping[str, float] | None
    seconds: float = 0


class Evaluator(Protocol):
    """Provides the dev scores of trials."""

    def is_stored(self, point: GridPoint) -> bool:
        """Return whether the store had the dev scores of the full training before this run."""

    def request_outcome(self, point: GridPoint, fraction: float) -> DevOutcome | None:
        """Return the outcome of `fraction` of the training. If it is not known yet, schedule it and return None."""


class SearchState:
    """Advances `record`, the stored state of `search`, as the outcomes of its trials become known."""

    def __init__(
        self, search: PlannedSearch, record: SearchRecord, inputs: InputResolver, evaluator: Evaluator
    ) -> None:
        spec, method = search.spec, search.points[0].trial.method
        if all(configuration.status == "failed" for configuration in record.configurations):
            record = SearchRecord()  # Like a failed trial, a search with nothing but failures is run again.
        self.search, self.record, self._inputs, self._evaluator = search, record, inputs, evaluator
        # Configurations that differ only in decoding share their trainings, provided that they all start together.
        self.shares_trainings = spec.space.keys().isdisjoint(method.spec.options_class.model_fields)
        self._searcher = Searcher(spec.space, search.higher_is_better, spec.seed)
        self._pruner = Pruner(len(search.points), search.higher_is_better)
        prunes = spec.prunes and not self.shares_trainings
        self._rungs: list[float] = [*(self._pruner.rungs if prunes else ()), len(search.points)]
        self._open_points: dict[int, list[GridPoint]] = {}  # The trials of each configuration in progress, by index.
        self._used_ids = {self._identify_settings(configuration.settings) for configuration in self._configurations}
        for index, configuration in enumerate(self._configurations):
            for rung, score in zip(self._rungs[:-1], configuration.scores, strict=False):
                if score is not None:
                    self._pruner.report_score(index, rung, score)

    @property
    def _configurations(self) -> list[ConfigurationRecord]:
        return self.record.configurations[: self.search.spec.configuration_count]

    @property
    def is_finished(self) -> bool:
        """Whether every configuration has ended."""
        return not self.record.count_remaining(self.search.spec.configuration_count)

    @property
    def is_active(self) -> bool:
        """Whether a configuration is in progress in this run."""
        return bool(self._open_points)

    def start_configuration(self) -> bool:
        """Resume an interrupted configuration or add a new one, and return whether that is possible now."""
        configurations, spec = self._configurations, self.search.spec
        for index, configuration in enumerate(configurations):
            if configuration.status == "missing" and index not in self._open_points:
                self._open_points[index] = self.search.build_points(configuration.settings)
                return True
        if (index := len(configurations)) == spec.configuration_count or self.record.is_exhausted:
            return False
        history = [] if self.shares_trainings else configurations[: max(0, index + 1 - spec.max_concurrent)]
        if any(configuration.status == "missing" for configuration in history):
            return False
        for settings in self._generate_candidates(index, history if spec.algorithm == "tpe" else []):
            if (trial_id := self._identify_settings(settings)) and trial_id not in self._used_ids:
                self._used_ids.add(trial_id)
                self.record.configurations.append(ConfigurationRecord(settings))
                self._open_points[index] = self.search.build_points(settings)
                return True
        self.record.is_exhausted = True
        return False

    def advance(self) -> None:
        """Make every decision that the known outcomes allow, and request the outcomes that the next ones need."""
        decided_count = len(self._rungs)  # The number of rungs that every earlier configuration in progress has passed.
        for index, configuration in enumerate(self._configurations):
            while index in self._open_points and self._complete_rung(index, configuration, decided_count):
                if configuration.status != "missing":
                    del self._open_points[index]
            if configuration.status == "missing":
                decided_count = min(decided_count, len(configuration.scores))
        higher_is_better = self.search.higher_is_better
        is_without_winner = self.is_finished and not self.search.find_winner(self.record)
        if is_without_winner and (best := find_best(self._configurations, "pruned", higher_is_better)):
            best.status = "missing"  # All those that outranked it have failed.
            self._open_points[self._configurations.index(best)] = self.search.build_points(best.settings)
            self.advance()

    def _complete_rung(self, index: int, configuration: ConfigurationRecord, decided_count: int) -> bool:
        """Score the configuration at its next rung and decide its status. Return False if that has to wait."""
        rung_index, points = len(configuration.scores), self._open_points[index]
        rung, is_last = self._rungs[rung_index], rung_index == len(self._rungs) - 1
        if rung < 1 and (not supports_fraction(points[0].trial) or self._evaluator.is_stored(points[0])):
            configuration.scores.append(None)
            return True
        requested = [self._evaluator.request_outcome(point, min(rung, 1)) for point in points[: math.ceil(rung)]]
        outcomes = list(filter(None, requested))
        if len(outcomes) < len(requested) or (rung_index >= decided_count and not is_last):
            return False
        self._add_outcomes(configuration, outcomes)
        scores = [(outcome.scores or {}).get(self.search.metric, math.nan) for outcome in outcomes]
        if math.isnan(score := statistics.fmean(scores)):
            configuration.status = "failed"
            return True
        configuration.scores.append(score)
        configuration.trained_seeds = rung
        if is_last:
            configuration.status = "done"
        elif not (self._pruner.report_score(index, rung, score) or all(map(self._evaluator.is_stored, points))):
            configuration.status = "pruned"
        return True

    @staticmethod
    def _add_outcomes(configuration: ConfigurationRecord, outcomes: Sequence[DevOutcome]) -> None:
        for outcome in outcomes:
            if outcome.trial_id not in configuration.trial_ids:
                configuration.trial_ids.append(outcome.trial_id)
                configuration.seconds += outcome.seconds

    def _generate_candidates(self, index: int, history: Sequence[ConfigurationRecord]) -> Iterator[dict[str, Any]]:
        """TPE starts at the method's defaults, which gives the pruner a high threshold from the beginning."""
        for attempt, settings in enumerate(self._searcher.generate_candidates(index, history)):
            if index == attempt == 0 and self.search.spec.algorithm == "tpe":
                yield settings | self._find_defaults()
            yield settings

    def _find_defaults(self) -> dict[str, Any]:
        """Return the effective default of each searched setting, clamped to its range."""
        try:
            trial = self.search.points[0].configure({}).trial
        except InputError:  # A plug-in's setting can have no default.
            return {}
        values, space = vars(trial.options) | vars(trial.decoding), self.search.spec.space
        if trial.is_builtin and isinstance(trial.options, TrainingSettings) and trial.model and "model" not in space:
            hidden_size = read_encoder_shape(self._inputs.get_model(trial.model)).hidden_size
            context = trial.build_training_context(self._inputs.get_counts(trial), hidden_size)
            resolved = trial.options.resolve_values(context)  # such as the epochs that `min_steps` requires
            values |= {key: resolved[key] for key in resolved.keys() & {"learning_rate", "epochs"}}
        return {key: value for key in space if key in values for value in _fit_to_range(values[key], space[key])}

    def _identify_settings(self, settings: Mapping[str, Any]) -> str | None:
        """Return an ID that is equal for settings that give the same trials, or None if they are invalid."""
        try:
            trial = self.search.points[0].configure(settings).trial
            self._inputs.resolve_trial(trial)
        except InputError:
            return None
        return compute_trial_id(trial, self._inputs)


def _fit_to_range(value: Any, distribution: Mapping[str, Sequence[Any]]) -> list[Any]:
    """Return `value` as the distribution's nearest value, in a list that is empty if there is none."""
    ((kind, arguments),) = distribution.items()
    if kind == "choice":
        return [choice for choice in arguments if choice == value]
    if type(value) not in (int, float):
        return []
    value = min(max(value, arguments[0]), arguments[1])
    return [round(value) if kind == "int" else float(value)]
