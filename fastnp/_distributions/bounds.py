"""The ends of a density's support, at which its kernels are reflected (Schuster, 1985)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.encoding import Encoding, read_position
from fastnp._smoothing.circle import Circle
from fastnp._types import Bools, Floats

# Each reflection is another sum over the queries, and the density is flat long before this many.
_MOST_REFLECTIONS = 1000


class Bounds(NamedTuple):
    """An interval, whose ends may be infinite."""

    low: float = -math.inf
    high: float = math.inf

    def excludes(self, t: Floats) -> Bools:
        """Which points are outside."""
        return (t < self.low) | (t > self.high)

    def reflections(self, reach: float) -> int:
        """How many reflections in turn can still be within `reach` of the interval."""
        count = reach / (self.high - self.low)
        if count > _MOST_REFLECTIONS:
            raise ValueError("bandwidth is far wider than bounds; narrow it, or widen bounds")
        return max(1, math.ceil(count))

    def images(self, t: Floats, reflections: int) -> Iterator[tuple[int, bool, Floats]]:
        """The sign of its slope, whether it is above, and each mirror image of points inside."""
        below, above = t, t
        finite = math.isfinite(self.low), math.isfinite(self.high)
        for turn in range(reflections if all(finite) else 1):
            sign = 1 if turn % 2 else -1
            with np.errstate(over="ignore", invalid="ignore"):
                below, above = (
                    self.low - (above - self.low) if finite[0] else t,
                    self.high + (self.high - below) if finite[1] else t,
                )
            if finite[0]:
                yield sign, False, below
            if finite[1]:
                yield sign, True, above

    def fold(self, values: Floats) -> Floats:
        """Reflect values until they are inside."""
        low, high = self
        if math.isfinite(high - low):
            outside = self.excludes(values)
            phase = np.abs(values[outside] - low) % (2 * (high - low))
            values = values.copy()
            values[outside] = np.minimum(low + np.minimum(phase, 2 * (high - low) - phase), high)
            return values
        for _, above, image in self.images(values, 1):
            values = np.minimum(values, image) if above else np.maximum(values, image)
        return values


class Cycle(Bounds):
    """The phases from 0 to a period, whose two ends are one point."""

    __slots__ = ()

    def reflections(self, reach: float) -> int:
        """How many cycles on each side are within `reach`."""
        return Circle(self.high).turns(reach)

    def images(self, t: Floats, reflections: int) -> Iterator[tuple[int, bool, Floats]]:
        """As for `Bounds`: the same phases in the other cycles."""
        for turn in range(1, reflections + 1):
            yield 1, False, t - turn * self.high
            yield 1, True, t + turn * self.high

    def fold(self, values: Floats) -> Floats:
        """The phases of values."""
        return values % self.high


OPEN = Bounds()


def read_bounds(bounds: Any, encoding: Encoding = None) -> Bounds:
    """`None`, or a pair `(low, high)` in which `None` or infinity leaves that side open."""
    if bounds is None:
        return OPEN
    ends = read_position(bounds, encoding, "bounds")
    if ends.shape in ((2,), (1, 2)):
        given = np.asarray(bounds, dtype=object).ravel()
        low, high = (
            open_end if item is None or (encoding and math.isnan(end)) else float(end)
            for item, end, open_end in zip(given, ends.ravel(), OPEN, strict=True)
        )
        if low < high:
            return Bounds(low, high)
    raise ValueError(
        "bounds must be a pair (low, high) with low < high, and None for an open side; "
        f"got {bounds!r}"
    )
