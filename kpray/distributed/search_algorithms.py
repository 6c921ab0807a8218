"""Tune's searcher and scheduler for one search.

A Tune run takes one of each, whereas a sweep's searches share one run and its actors. kpray therefore calls them
itself. Their answers depend only on their arguments, so a search resumes from its stored configurations.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from optuna.samplers import RandomSampler, TPESampler
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search.optuna import OptunaSearch

from kpray.process import disable_loggers
from kpray.reporting.importance import build_distribution, encode_value
from kpray.storage.searches import ConfigurationRecord

REDUCTION_FACTOR = 3  # Each rung has this many times the training of the last, and as small a share of configurations.
TPE_STARTUP_COUNT = 4  # TPE samples at random until it knows this many configurations.
TPE_ATTEMPTS, RANDOM_ATTEMPTS = 5, 1000  # The numbers of suggestions that may all be rejected as duplicates.
SIGNIFICANT_DIGITS = 3

type Space = Mapping[str, Mapping[str, Sequence[Any]]]


class Searcher:
    """Suggests configurations from `space` with Tune's `OptunaSearch`. Without a history, TPE samples at random."""

    def __init__(self, space: Space, higher_is_better: bool, seed: int) -> None:
        self._space = {key: next(iter(space[key].items())) for key in sorted(space)}
        self._distributions = {key: build_distribution(*entry) for key, entry in self._space.items()}
        self._mode, self._seed = "max" if higher_is_better else "min", seed

    def generate_candidates(self, index: int, history: Sequence[ConfigurationRecord]) -> Iterator[dict[str, Any]]:
        """Yield settings for the configuration `index`, given the ended ones in `history`, until one is accepted."""
        seed = int(np.random.SeedSequence([self._seed, index]).generate_state(1)[0])
        if len(history) >= TPE_STARTUP_COUNT:
            sampler = TPESampler(seed=seed, n_startup_trials=TPE_STARTUP_COUNT)
            yield from islice(self._generate_suggestions(sampler, history), TPE_ATTEMPTS)
        yield from islice(self._generate_suggestions(RandomSampler(seed), ()), RANDOM_ATTEMPTS)

    def _generate_suggestions(self, sampler: Any, history: Sequence[ConfigurationRecord]) -> Iterator[dict[str, Any]]:
        with disable_loggers("optuna"):
            searcher = OptunaSearch(self._distributions, metric="score", mode=self._mode, sampler=sampler)
        for configuration in history:
            parameters = {key: encode_value(*self._space[key], configuration.settings[key]) for key in self._space}
            # TPE ranks pruned trials by their last rung and its score, and ignores failed ones. A failure is therefore
            # passed as a pruned trial without a score, which ranks last.
            score = None if configuration.status == "failed" else configuration.score
            rung_scores = None if score is None else [score] * len(configuration.scores)
            is_pruned = configuration.status != "done"
            searcher.add_evaluated_point(parameters, score, pruned=is_pruned, intermediate_values=rung_scores)  # type: ignore[arg-type]
        for attempt in count():
            parameters = searcher.suggest(str(attempt)) or {}
            yield {key: self._decode_value(key, parameters[key]) for key in self._space}

    def _decode_value(self, key: str, value: Any) -> Any:
        """Round a float, so that a user can type it into a grid and get the same trial."""
        kind, arguments = self._space[key]
        if kind in ("choice", "int"):
            return arguments[value] if kind == "choice" else int(value)
        low, high = arguments
        extra_digits = max(0, math.floor(math.log10(max(-low, high) / (high - low))))  # for a narrow range
        return min(max(float(f"{value:.{SIGNIFICANT_DIGITS + extra_digits}g}"), low), high)


class Pruner:
    """Decides with Tune's `ASHAScheduler` which configurations go on. Its unit of time is one seed's full training."""

    def __init__(self, seed_count: int, higher_is_better: bool) -> None:
        self._scheduler = ASHAScheduler(
            time_attr="time",
            metric="score",
            mode="max" if higher_is_better else "min",
            max_t=REDUCTION_FACTOR * seed_count + 1,
            reduction_factor=REDUCTION_FACTOR,
        )
        self._trials: dict[int, Any] = {}
        seed_rungs = (REDUCTION_FACTOR**power for power in range(seed_count.bit_length()))
        self.rungs: list[float] = [1 / REDUCTION_FACTOR, *(rung for rung in seed_rungs if rung < seed_count)]

    def report_score(self, index: int, rung: float, score: float) -> bool:
        """Record the `score` of the configuration `index` at one of `rungs`, and return whether it should go on."""
        controller: Any = None  # ASHA does not use it.
        if index not in self._trials:
            self._trials[index] = SimpleNamespace(trial_id=str(index))
            self._scheduler.on_trial_add(controller, self._trials[index])
        result = {"time": round(rung * REDUCTION_FACTOR), "score": score}
        return self._scheduler.on_trial_result(controller, self._trials[index], result) == TrialScheduler.CONTINUE
