"""The distribution of one column of replicates, read in chunks so that it is never copied."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._types import Floats

# Values read at once: they stay in the cache, and sorting this many takes half a millisecond.
CHUNK = 1 << 16
# The pilot brackets a rank within this many of its standard errors at first. A miss costs a pass.
_MARGIN = 4


def interpolate(low: Any, high: Any, share: Any) -> Any:
    """A `share` of the way from `low` to `high`, without overflow, and exact if they are equal."""
    return np.minimum(np.maximum(low * (1 - share) + high * share, low), high)


class BootstrapDistribution:
    """The finite values of a column, of which there are `size`."""

    def __init__(self, column: Floats, size: int) -> None:
        self._column = column
        self.size = size

    @cached_property
    def pilot(self) -> Floats:
        """The first chunk, sorted. Replicates are independent, so it is a random sample."""
        return np.sort(self._chunk(0))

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
        return pilot.item(-1 - quarter) / 2 - pilot.item(quarter) / 2 if pilot.size else 0.0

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
        return float(interpolate(below, above, place % 1))

    def tails(self, value: float) -> tuple[float, float]:
        """The greatest level whose quantile is `value`, and 1 less the least."""
        under, through = self.counts(value, value)
        if through == 0 or under == self.size:
            return (0.0, 1.0) if through == 0 else (1.0, 0.0)
        if through > under:
            last = self.size - 1
            return ((through - 1) / last, 1 - under / last) if last else (1.0, 1.0)
        below, above = self._at_ranks(under - 1, under)
        unit = max(abs(below), abs(above))
        level = under - 1 + (value / unit - below / unit) / (above / unit - below / unit)
        return level / (self.size - 1), 1 - level / (self.size - 1)

    def _chunk(self, start: int) -> Floats:
        chunk = self._column[start : start + CHUNK]
        return chunk if self.size == self._column.size else chunk[np.isfinite(chunk)]

    def _chunks(self) -> Iterable[Floats]:
        return map(self._chunk, range(0, self._column.size, CHUNK))

    def _at_ranks(self, first: int, second: int) -> tuple[float, float]:
        """The values at two equal or neighbouring ranks."""
        pilot = self.pilot
        if pilot.size == self.size:
            return pilot.item(first), pilot.item(second)
        # Floyd and Rivest's (1975) selection: bracket the ranks by the pilot, and sort only what
        # lies strictly inside the bracket, which ties cannot swell.
        guess = first * pilot.size // self.size
        margin = 1 + _MARGIN * math.isqrt(pilot.size) // 2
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
