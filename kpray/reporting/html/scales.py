"""The scales of the report's plots, which map values to positions from 0 to 1."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from kpray.reporting.axes import format_value

_MAX_INTERVALS = 6


@dataclass(frozen=True)
class LinearScale:
    """A scale with ticks at round numbers."""

    ticks: list[float]

    @classmethod
    def from_values(cls, values: Collection[float], min_step: float = 0.5) -> Self:
        """Return a scale whose range contains all `values`, with ticks at least `min_step` apart."""
        low, high = min(values), max(values)
        required_step = max(high / _MAX_INTERVALS - low / _MAX_INTERVALS, min_step, abs(high) * 1e-5)
        magnitude = 10.0 ** math.floor(math.log10(required_step))
        step = next(factor * magnitude for factor in (1, 2, 5, 10, 20) if factor * magnitude >= required_step)
        start = math.floor(low / step)
        return cls([step * index for index in range(start, max(start + 1, math.ceil(high / step)) + 1)])

    def normalize_value(self, value: float) -> float:
        """Return the position of `value`, from 0 at the first tick to 1 at the last."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def format_tick(self, tick: float) -> str:
        return f"{tick:g}"


@dataclass(frozen=True)
class LogScale(LinearScale):
    """A scale whose ticks are the ends of its range, and powers of ten between them."""

    @classmethod
    def from_range(cls, low: float, high: float) -> Self:
        """Return the scale from `low` to `high`. A power of ten is omitted if its label would touch another."""
        ends, decade_count = cls([low, high]), math.log10(high / low)
        exponents = range(math.ceil(math.log10(low)), math.ceil(math.log10(high)), math.ceil(decade_count / 5))
        powers = [10.0**exponent for exponent in exponents]
        return cls([low, *(power for power in powers if 0.15 < ends.normalize_value(power) < 0.85), high])

    def normalize_value(self, value: float) -> float:
        return math.log(value / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])


@dataclass(frozen=True)
class CategoricalScale:
    """A scale with an interval of equal length for each of `ticks`."""

    ticks: Sequence[Any]

    def normalize_value(self, value: Any) -> float:
        return (self.ticks.index(value) + 0.5) / len(self.ticks)

    def format_tick(self, tick: Any) -> str:
        """Return the end of the value's text, as much of it as fits the interval."""
        text, max_length = format_value(tick), max(3, 48 // len(self.ticks))
        return text if len(text) <= max_length else f"…{text[1 - max_length :]}"


type Scale = LinearScale | CategoricalScale
