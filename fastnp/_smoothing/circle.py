"""Columns that repeat after a period, on which kernels are wrapped (Mardia and Jupp, 2000).

A *phase* is a value's distance past the start of its cycle, from 0 to the period.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.encoding import Time, decode_span, read_span
from fastnp._core.options import for_each_column, read_positive, require_memory
from fastnp._core.sample import Sample
from fastnp._smoothing.bandwidth import MOST_BANDWIDTH
from fastnp._smoothing.pairs import Pairs
from fastnp._smoothing.points import Points
from fastnp._types import Floats

# The phases of one value in different cycles differ by at most this share of the larger.
_ROUNDING = 4 * sys.float_info.epsilon
# Lengths and masses this close, as a share of the whole, are equal but for rounding.
_TIED = 1e-9
# Each turn is another copy of the data, and an estimate is flat long before this many.
_MOST_TURNS = 100
# A Gaussian wider than this share of the period has only so many harmonics; a narrower one
# reaches no further than the next cycle.
_WIDE, _HARMONICS = 0.1, 20


class Circle(NamedTuple):
    """A period, and the value at which the cycle that answers are given in starts."""

    period: float
    start: float = 0.0

    def phases(self, values: Floats) -> Floats:
        """The end of the cycle itself stays at its end. NaN and infinity pass through."""
        offsets, slack = values - self.start, _ROUNDING * abs(self.start)
        with np.errstate(invalid="ignore"):
            wrapped = np.maximum((offsets + slack) % self.period - slack, 0)
        is_inside = (offsets >= 0) & (offsets <= self.period + slack)
        phases = np.where(is_inside, np.minimum(offsets, self.period), wrapped)
        return np.where(np.isinf(offsets), offsets, phases)

    def turns(self, reach: float) -> int:
        """How many cycles on each side are within `reach`."""
        if reach > _MOST_TURNS * self.period:
            raise ValueError("bandwidth is far wider than period; narrow it, or check their units")
        return max(1, math.ceil(reach / self.period))


Circles: TypeAlias = tuple[Circle | None, ...]


def read_circles(period: Any, sample: Sample) -> Circles:
    """The circle of each column, or `None` for a straight one. Empty if there is no `period`."""
    if period is None:
        return ()
    columns = sample.columns
    periods = for_each_column(period, "period", columns.width)
    circles = tuple(
        None if given is None else _read_circle(given, columns.encoding(j), sample.low[j])
        for j, given in enumerate(periods)
    )
    return circles if any(circles) else ()


def decode_periods(circles: Circles, columns: Columns) -> Any:
    """The periods as a result shows them: one, a tuple for several columns, or `None`."""
    periods = [
        circle and decode_span(circle.period, columns.encoding(j))
        for j, circle in enumerate(circles)
    ]
    return tuple(periods) if len(periods) > 1 else next(iter(periods), None)


def _read_circle(period: Any, encoding: Any, least: float) -> Circle:
    length = read_positive(read_span(period, encoding, "period") if encoding else period, "period")
    if not 1 / MOST_BANDWIDTH < length < MOST_BANDWIDTH:
        raise ValueError(f"period is too large or too small, at {length:.3g}; rescale x")
    if not (isinstance(encoding, Time) and encoding.is_date):
        return Circle(length)
    # The cycle that holds the first date, counted from midnight in its zone.
    offset = 0.0
    if encoding.zone is not None:
        offset = encoding.encode_span(encoding.decode(least).utcoffset(), "period")
    return Circle(length, math.floor((least + offset) / length) * length - offset)


def in_phases(sample: Sample, circles: Circles) -> Sample:
    """The sample with phases, each under its period, in place of its values."""
    if not circles:
        return sample
    x = sample.x.copy()
    for j, circle in enumerate(circles):
        if circle is None:
            continue
        period, size = circle.period, max(-sample.low[j], sample.high[j])
        if _ROUNDING * size > period:
            raise ValueError("period is too short to show in values as large as x; check its units")
        x[:, j] = circle.phases(x[:, j]) % period
        if size >= period or sample.low[j] < 0:
            x[:, j] = _with_ties(x[:, j], period, _ROUNDING * max(size, period))
    return _with_rows(sample, x)


def _with_ties(phases: Floats, period: float, rounding: float) -> Floats:
    """Phases that only the rounding of whole cycles tells apart, made equal."""
    distinct, places = np.unique(
        np.where(phases < period - rounding, phases, 0.0), return_inverse=True
    )
    starts = np.append(True, np.diff(distinct) > rounding)
    least = distinct[starts][starts.cumsum() - 1]
    return np.where(distinct - least <= rounding, least, distinct)[places]


def refuse_matrix(bandwidth: str | Floats, circles: Circles) -> None:
    """Refuse a covariance matrix on circles."""
    if circles and not isinstance(bandwidth, str) and bandwidth.ndim == 2:
        raise ValueError("period needs a bandwidth for each column, not a covariance matrix")


def cut_at_gaps(sample: Sample, circles: Circles) -> Sample:
    """A sample of phases, with each circle turned so that it starts after its widest gap.

    The result does not depend on where the circle was cut before, so neither does a bandwidth.
    """
    if not circles:
        return sample
    x, pull = sample.x.copy(), np.ones(sample.n) if sample.weights is None else sample.weights
    if sample.y is not None and sample.y_extremes[1] > sample.y_extremes[0]:
        low, high = np.divide(sample.y_extremes, 2)
        pull = pull * (1 + np.square((sample.y / 2 - low) / (high - low) - 0.5))
    for j, circle in enumerate(circles):
        if circle is not None:
            x[:, j] = (x[:, j] - _first_phase(x[:, j], pull, circle.period)) % circle.period
    return _with_rows(sample, x)


def _first_phase(phases: Floats, pull: Floats, period: float) -> float:
    """The phase after the widest gap. Among equal gaps, the one that faces away from `pull`."""
    distinct = np.unique(phases)
    gaps = np.diff(distinct, prepend=distinct[-1] - period)
    widest = distinct[gaps >= gaps.max() - _TIED * period / distinct.size]
    if widest.size == 1:
        return float(widest[0])
    # Turned by a radian, since symmetric data would leave two gaps equally far from its mean.
    resultant = (pull / pull.max() * np.exp(2j * math.pi / period * phases)).sum()
    return float(widest[np.cos(2 * math.pi / period * widest - np.angle(resultant) - 1).argmin()])


def _with_rows(sample: Sample, x: Floats) -> Sample:
    return dataclasses.replace(sample, x=x, low=x.min(axis=0), high=x.max(axis=0))


def cycle_shifts(circles: Circles, reaches: Sequence[float] | Floats) -> Floats:
    """The offset of each cycle within reach, one to a row. The first is 0."""
    steps = []
    for circle, reach in zip(circles, reaches, strict=True):
        turns = 0 if circle is None else circle.turns(reach)
        period = 0.0 if circle is None else circle.period
        steps.append([turn * period for turn in sorted(range(-turns, turns + 1), key=abs)])
    require_memory(math.prod(map(len, steps)) * len(steps), "period", "give fewer columns one")
    return np.array(list(itertools.product(*steps)))


def unrolled(x: Floats, shifts: Floats) -> Floats:
    """A copy of the rows at each shift in turn."""
    require_memory(4 * x.size * len(shifts), "period", "give fewer columns one, or use fewer rows")
    return (shifts[:, None] + x).reshape(-1, x.shape[1])


def circular_scale(sample: Sample, period: float, divisor: float) -> float:
    """`robust_scale` on a circle, where the shortest arc with half the mass stands for the IQR."""
    x, (mass,) = Points.of(sample).sorted.x, Points.of(sample).sorted.vectors()
    shares, angles = mass / mass.sum(), 2 * math.pi / period * x
    centre = np.angle((shares * np.exp(1j * angles)).sum())
    # The circular standard deviation, √(-2 log R), with 1 - R summed so that it keeps its digits.
    shortfall = min(2 * (shares * np.sin((angles - centre) / 2) ** 2).sum(), 1 - _TIED)
    deviation = math.sqrt(-2 * math.log1p(-shortfall)) * period / (2 * math.pi)
    running = np.tile(shares, 2).cumsum()
    ends = running.searchsorted(running[: x.size] - shares + 0.5 + _TIED)
    shortest = float((np.append(x, x + period)[ends] - x).min())
    return min(deviation, shortest / divisor or period / 2)


class CirclePairs(Pairs):
    """Pairs of phases, each at its distances all the ways round the circle."""

    def __init__(self, points: Points, period: float) -> None:
        super().__init__(points)
        self._period = period
        (weights,) = points.vectors
        twice = np.append(points.x, points.x + period)
        vectors = (None if weights is None else np.tile(weights, 2),)
        self._twice = Pairs(Points(twice, vectors, points.low, points.high + period))
        turn = np.exp(2j * math.pi / period * points.x)
        terms = np.full(turn.size, 1 / points.mass, complex) * (1 if weights is None else weights)
        powers = [1.0]
        for _ in range(_HARMONICS):
            terms *= turn
            powers.append(2 * abs(terms.sum()) ** 2)
        # No sample is flatter than its noise, though an even design has no harmonic at all.
        self._powers = np.maximum(powers, _TIED**2)

    def mean(self, bandwidth: float, order: int = 0) -> float:
        """As for `Pairs`, at an even `order`."""
        if bandwidth < _WIDE * self._period:
            # Two cycles hold each pair within a cycle twice, and each pair across the cut once.
            return 4 * self._twice.mean(bandwidth, order) - super().mean(bandwidth, order)
        share = bandwidth / self._period  # Poisson's summation formula
        frequencies = 2 * math.pi * share * np.arange(_HARMONICS + 1)
        series = self._powers * frequencies**order * np.exp(-(frequencies**2) / 2)
        return (-1) ** (order // 2) * share * float(series.sum())
