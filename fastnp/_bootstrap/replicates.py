"""The distribution of one column of replicates, read in chunks so that it is never copied."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastnp._bootstrap.scaling import between
from fastnp._types import Floats

# Values read at once: they stay in the cache, and sorting this many takes half a millisecond.
CHUNK = 1 << 16


class Distribution:
    """The finite values of a column, of which there are `size`."""

    def __init__(self, column: Floats, size: int) -> None:
        self._column = column
        self.size = size

    def mean_and_deviation(self, origin: float) -> tuple[float, float]:
        """The mean less `origin`, and the standard deviation with `ddof=1`."""
        if self.size == 0:
            return math.nan, math.nan
        # In units of a power of two near the largest value, so that no square overflows.
        exponent = math.frexp(max(np.abs(chunk).max(initial=0) for chunk in self._chunks()))[1]
        unit = math.ldexp(1, max(exponent - 1, -1022))
        first = next(float(chunk[0]) for chunk in self._chunks() if chunk.size) / unit
        shift = sum(float((chunk / unit - first).sum()) for chunk in self._chunks()) / self.size
        squares = sum(
            float(np.square(chunk / unit - first - shift).sum()) for chunk in self._chunks()
        )
        deviation = math.sqrt(squares / (self.size - 1)) if self.size > 1 else math.nan
        return (first - origin / unit + shift) * unit, deviation * unit

    def middle_spread(self) -> float:
        """Roughly half the distance between the quartiles."""
        pilot, quarter = self.pilot, self.pilot.size // 4
        return float(pilot[-1 - quarter]) / 2 - float(pilot[quarter]) / 2 if pilot.size else 0.0

    def counts(self, low: float, high: float) -> tuple[int, int]:
        """How many values lie under `low`, and how many at or under `high`."""
        under = through = 0
        for chunk in self._chunks():
            under += int(np.count_nonzero(chunk < low))
            through += int(np.count_nonzero(chunk <= high))
        return under, through

    def quantile(self, level: float) -> float:
        """NumPy's default quantile."""
        place = level * (self.size - 1)
        below, above = self._at_ranks(math.floor(place), math.ceil(place))
        return float(between(below, above, place % 1))

    def levels(self, value: float) -> tuple[float, float]:
        """The least and the greatest level whose quantile is `value`; 0 or 1 beyond the ends."""
        under, through = self.counts(value, value)
        if through == 0 or under == self.size:
            return (0.0, 0.0) if through == 0 else (1.0, 1.0)
        if through > under:
            last = self.size - 1
            return (under / last, (through - 1) / last) if last else (0.0, 1.0)
        below, above = self._at_ranks(under - 1, under)
        unit = max(abs(below), abs(above))
        level = under - 1 + (value / unit - below / unit) / (above / unit - below / unit)
        return level / (self.size - 1), level / (self.size - 1)

    @cached_property
    def pilot(self) -> Floats:
        """The first chunk, sorted. Replicates are independent, so it is a random sample."""
        return np.sort(next(self._chunks()))

    def _chunks(self) -> Iterator[Floats]:
        for start in range(0, self._column.size, CHUNK):
            chunk = self._column[start : start + CHUNK]
            yield chunk if self.size == self._column.size else chunk[np.isfinite(chunk)]

    def _at_ranks(self, first: int, second: int) -> tuple[float, float]:
        pilot = self.pilot
        if pilot.size == self.size:
            return float(pilot[first]), float(pilot[second])
        # Bracket the ranks by the pilot, and sort only what lies strictly inside the bracket.
        guess, margin = first * pilot.size // self.size, 2 + 2 * math.isqrt(pilot.size)
        while True:
            low = float(pilot[guess - margin]) if guess >= margin else -math.inf
            high = float(pilot[guess + margin]) if guess + margin < pilot.size else math.inf
            under, through = self.counts(low, high)
            if under <= first and second < through:
                break
            margin *= 4
        inside = np.concatenate([chunk[(chunk > low) & (chunk < high)] for chunk in self._chunks()])
        inside.sort()
        start = self.counts(low, low)[1]
        below, above = (
            low if place < 0 else high if place >= inside.size else float(inside[place])
            for place in (first - start, second - start)
        )
        return below, above
