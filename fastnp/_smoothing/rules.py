"""Rules that choose the bandwidth of a density in one dimension.

They are Silverman's (1986) and Scott's (1992) rules of thumb, the plug-in rules of Sheather and
Jones (1991) and of Botev, Grotowski and Kroese (2010), and cross-validation by least squares
(Rudemo, 1982; Bowman, 1984) or by likelihood (Duin, 1976).

All are worked out for the Gaussian kernel. A bandwidth is a standard deviation, so it suits the
other kernels too. Below, ψ_r is the integral of p·p^(r), which is ±∫(p^(r/2))².
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fastnp._core.sample import Sample
from fastnp._core.spread import interquartile_range, robust_scale
from fastnp._loops.kernels.cells import cell_width
from fastnp._loops.kernels.plug_in import (
    LEAST_OCCUPIED,
    NARROWEST,
    ROUGHNESS,
    WIDEST,
    optimal_bandwidth,
    plain_bandwidths,
    sheather_jones,
)
from fastnp._smoothing.bandwidth import LEAST_BANDWIDTH, checked_bandwidth
from fastnp._smoothing.circle import Circle, CirclePairs, circular_scale, cycle_shifts
from fastnp._smoothing.kernels import GAUSSIAN
from fastnp._smoothing.pairs import Pairs
from fastnp._smoothing.points import Points
from fastnp._smoothing.search import fixed_point, search_bandwidth
from fastnp._smoothing.sums import TRUSTED, KernelSums
from fastnp._smoothing.ties import resolution, smooth_part
from fastnp._types import Floats

# Factors of the robust scale times n^(-1/5), as in R's bw.nrd0 and bw.nrd.
THUMB_RULES = {"silverman": 0.9, "scott": 1.06}
# With these rules, up to this many rows of equal weight are searched in compiled code.
PLAIN_RULES, FEW_ROWS = ("auto", "sj"), 2000
# On a circle, a Gaussian of this share of the period leaves little but the mean.
_WIDEST_IN_PERIODS = 0.4
# Cross-validation scans down by this factor, and again for as long as the score still falls.
_SCAN_DEPTH = 16
# The most nats that one row can cost the likelihood, so that an outlier cannot set the bandwidth.
_MOST_SURPRISE = 100.0
_WEIGHT_ROUNDING = 1e-12


def rule_bandwidth(
    sample: Sample, rule: str, points: Points, circle: Circle | None = None
) -> float:
    """The bandwidth that one of `RULES` gives for a sample with one column, and its points.

    With a `circle` the sample holds phases, as `cut_at_gaps` leaves them.
    """
    if sample.low[0] == sample.high[0]:
        raise ValueError(
            f"x has only one distinct value, so bandwidth={rule!r} has no spread to go by; "
            "give bandwidth as a number"
        )
    if rule in THUMB_RULES:
        scale = _scale(sample, circle, divisor=1.34)
        return checked_bandwidth(THUMB_RULES[rule] * scale * sample.effective_size**-0.2)
    if rule in PLAIN_RULES and sample.n <= FEW_ROWS and sample.weights is None and circle is None:
        found, ends, size = np.empty(1), np.array([0, 1]), np.array([sample.n])
        plain_bandwidths(0, 0, 1, ends, np.sort(sample.values), ends, size, found)
        if not math.isnan(found[0]):
            return found.item()
    sample, points, step = smooth_part(sample, points)
    pairs = Pairs(points) if circle is None else CirclePairs(points, circle.period)
    selector = _Selector(sample, pairs, step, _scale(sample, circle, divisor=1.349), circle)
    # Quartiles on two sides of a gap say nothing of the clusters' widths. "sj" keeps to them, as
    # R does, unless they coincide.
    while selector.occupied < LEAST_OCCUPIED and not (rule == "sj" and interquartile_range(sample)):
        selector = _Selector(sample, pairs, step, selector.scale * selector.occupied, circle)
    choose = {
        "isj": selector.improved_sheather_jones,
        "lscv": selector.least_squares,
        "mlcv": selector.likelihood,
    }.get(rule)
    h = selector.scale * (choose() if choose else selector.sheather_jones)
    return checked_bandwidth(h if circle is None else min(h, _WIDEST_IN_PERIODS * circle.period))


def derivative_roughness(sample: Sample, order: int) -> tuple[float, float]:
    """A two-stage plug-in estimate of ∫(p^(order))² for x / scale, and that scale.

    The sample has one column, which is not constant.
    """
    points = Points.of(sample)
    scale = robust_scale(sample, divisor=1.349)
    selector = _Selector(sample, Pairs(points), resolution(sample, points), scale)
    top = 2 * order + 4
    estimate = _odd_factorial(top) / (2 ** (top / 2 + 1) * math.sqrt(math.pi))  # if normal
    for stage in (top - 2, top - 4):
        pilot = 2 * _odd_factorial(stage) * GAUSSIAN.height / (selector.n * estimate)
        estimate = selector.psi(stage, max(pilot ** (1 / (stage + 3)), selector.floor))
    return estimate, selector.scale


def _scale(sample: Sample, circle: Circle | None, divisor: float) -> float:
    if circle is None:
        return robust_scale(sample, divisor=divisor)
    return circular_scale(sample, circle.period, divisor)


def _odd_factorial(order: int) -> int:
    return math.prod(range(1, order, 2))


class _Selector:
    """The rules that look at the data's shape. Bandwidths here are in units of `scale`."""

    def __init__(
        self, sample: Sample, pairs: Pairs, step: float, scale: float, circle: Circle | None = None
    ) -> None:
        self.sample, self.pairs, self.circle = sample, pairs, circle
        self.scale = checked_bandwidth(scale)
        self.widest = WIDEST
        if circle is not None:
            self.widest = min(WIDEST, _WIDEST_IN_PERIODS * circle.period / self.scale)
        self.n = max(sample.effective_size, 2.0)
        # Under half the data's resolution, an estimate would show the rounding.
        half_step = min(step / 2 / self.scale, self.widest)
        self.floor = max(half_step, NARROWEST, LEAST_BANDWIDTH / self.scale)
        width = cell_width(self.scale * self.n**-0.2 / 2)  # which serves most searches throughout
        pairs.points.prepare(width, width)

    def psi(self, order: int, h: float) -> float:
        """The estimate of |ψ_order| at pilot bandwidth h."""
        if self.circle is not None:  # a wider pilot would see a flat density, and no curvature
            h = min(h, self.widest)
        return abs(self.pairs.mean(self.scale * h, order)) / h ** (order + 1)

    @cached_property
    def sheather_jones(self) -> float:
        """Their plug-in rule."""
        return sheather_jones(_Selector.psi, self, self.n, self.floor, self.widest)

    @cached_property
    def occupied(self) -> float:
        """The deviation of the normal with the estimate's ∫p², which no gap can widen."""
        return ROUGHNESS / self.psi(0, 2 * self.sheather_jones)

    def improved_sheather_jones(self) -> float:
        """The fixed point of Botev, Grotowski and Kroese (2010), in their five stages."""

        def update(h: float) -> float:
            for order in range(14, 4, -2):
                factor = (1 + 2 ** (-(order - 1) / 2)) / 3 * _odd_factorial(order - 2)
                estimate = self.psi(order, math.sqrt(2) * h)
                h = (2 * factor * GAUSSIAN.height / (self.n * estimate)) ** (1 / (order + 1))
            return optimal_bandwidth(self.n, self.psi(4, math.sqrt(2) * h))

        plug_in = self.sheather_jones
        # The smallest fixed point is the one wanted. A few rows may have none.
        h = fixed_point(update, max(plug_in / 2, self.floor), self.floor / 2, self.widest)
        return h if self.floor <= h <= self.widest else plug_in

    def least_squares(self) -> float:
        """Minimise ∫p̂² less twice the mean of the leave-one-out density at the data."""
        n, pairs = self.n, self.pairs

        def score(h: float) -> float:
            square = pairs.mean(math.sqrt(2) * self.scale * h) / math.sqrt(2)
            others = (n * pairs.mean(self.scale * h) - GAUSSIAN.height) / (n - 1)
            return (square - 2 * others) / h

        return self._cross_validate(score)

    def likelihood(self) -> float:
        """Maximise the mean log of the leave-one-out density at the data."""
        sample, points = self.sample, self.pairs.points
        weights = np.ones(sample.n) if points.vectors[0] is None else points.vectors[0]
        left_out = weights
        if sample.weight_type == "frequency":
            left_out = np.full(sample.n, points.mass / sample.total_weight)

        def score(h: float) -> float:
            logs = _log_leave_one_out(points, left_out, self.scale * h)
            if self.circle is not None:
                logs = _add_other_cycles(logs, points, left_out, self.scale * h, self.circle)
            logs -= math.log(points.mass * h)
            return -float((weights * np.maximum(logs, -_MOST_SURPRISE)).sum()) / points.mass

        return self._cross_validate(score)

    def _cross_validate(self, score: Callable[[float], float]) -> float:
        """Ties make a score fall without end as h shrinks, so only its dips count."""
        plug_in = self.sheather_jones
        low, high = plug_in, min(self.widest, max(4 * plug_in, 6 * self.n**-0.2))
        while True:
            wanted = low / _SCAN_DEPTH
            low = max(wanted, self.floor)
            h = search_bandwidth(score, low, high, dips_only=True)
            if h > low:
                return h
            if low > wanted:
                return plug_in
            high = 2 * low


def _log_leave_one_out(points: Points, left_out: Floats, bandwidth: float) -> Floats:
    """The log of the Gaussian sum at each row, without the weight of one observation of it."""
    sums = KernelSums(points, GAUSSIAN, bandwidth)
    found, error = sums.with_error(points.x)
    others = found[0, 0] - GAUSSIAN.height * left_out
    isolated = np.flatnonzero(error >= TRUSTED * others)
    others[isolated] = 1.0
    logs = np.log(others, out=others)
    if isolated.size:
        x, distinct = points.x[isolated], points.sorted
        apart, log_scale, _ = sums.relative(x, without_ties=True)
        tied = distinct.vectors()[0, distinct.x.searchsorted(x)] - left_out[isolated]
        tied[tied < _WEIGHT_ROUNDING * left_out[isolated]] = 0.0
        with np.errstate(divide="ignore"):
            logs[isolated] = np.logaddexp(
                np.log(apart[0, 0]) + log_scale, np.log(GAUSSIAN.height * tied)
            )
    return logs


def _add_other_cycles(
    logs: Floats, points: Points, left_out: Floats, bandwidth: float, circle: Circle
) -> Floats:
    """What `_log_leave_one_out` gave, with the sums from the other ways round the circle."""
    sums = KernelSums(points, GAUSSIAN, bandwidth)
    for (shift,) in cycle_shifts((circle,), [GAUSSIAN.reach * bandwidth])[1:]:
        found, error = sums.with_error(points.x + shift)
        others = found[0, 0] - GAUSSIAN(shift / bandwidth) * left_out
        (known,) = (others > error + _WEIGHT_ROUNDING * found[0, 0]).nonzero()
        logs[known] = np.logaddexp(logs[known], np.log(others[known]))
    return logs
