"""B-splines (de Boor, 1978), with O'Sullivan's (1986) exact penalties for any knots."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy

from fastnp._core.arrays import as_floats
from fastnp._core.columns import Columns
from fastnp._core.design import ABSENT, BandedDesign, Design
from fastnp._core.encoding import Levels, Time, decode_position, is_time
from fastnp._core.options import read_choice, read_count, read_positive, require_memory
from fastnp._core.parts import fill_in_parts, sum_in_parts
from fastnp._core.sample import Sample
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._loops.splines.moments import MOST_DEGREE, SUMS, piece_moments
from fastnp._loops.splines.values import (
    Steps,
    even_quantiles,
    power_coefficients,
    spline_values,
    values_at_nodes,
)
from fastnp._regression.sufficient import PieceMoments
from fastnp._regression.terms.expansion import (
    PenaltyMatrix,
    Placement,
    TermBasis,
    TermExpansion,
    curve_range,
    power,
    read_days,
)
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Penalty, Ridge, Roughness, TotalVariation
from fastnp._types import Bools, Data, Floats, Matrix

_MOST_DEGREE = 10
# Where knots crowd into this share of their interquartile range, rounding would swamp a penalty
# on derivatives, so they count as one.
_TIED = 1e-8
# Phases this close, as a share of the period, differ by the rounding of the wrap alone.
_PHASE_RESOLUTION = 2.0**-26
# Tukey's outer fences, in interquartile ranges past the quartiles; and the width that a tail's
# pieces are cut to, in median widths. Irrational, so that rounded x ties with neither.
_FENCE = _WIDE = math.pi
_MOST_PARTS = 16  # that one piece is cut into
_LEAST_SHARED_SORT = 1 << 17  # values, which take a millisecond


class BSpline(TermBasis):
    """Piecewise polynomials that join smoothly.

    Alone on several columns, it smooths each numeric one and takes the others as factors.

    Parameters
    ----------
    size : int, optional
        The number of functions. By default it grows with the number of distinct x: generously
        under a penalty, which then sets the smoothness, and slowly without one.
    degree : int
        3 is cubic.
    knots : array_like, optional
        Increasing breakpoints with both ends, giving ``len(knots) + degree - 1`` functions, or
        ``len(knots) - 1`` periodic ones. By default, quantiles of the distinct x.
        ``np.unique(x)`` gives the classical smoothing spline.
    period : float or duration, optional
        Makes the curve repeat. Given knots then span one period.
    extrapolate : {"linear", "constant", "raise"}
        What the curve does past the end knots.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.BSpline(12, period=24)
    BSpline(size=12, period=24)
    """

    curved: ClassVar[bool] = True

    size: int | None = None
    _: KW_ONLY
    degree: int = 3
    knots: Data = None
    period: Any = None
    extrapolate: str = "linear"

    def __post_init__(self) -> None:
        self._set(degree=read_count(self.degree, "degree", least=0, most=_MOST_DEGREE))
        read_choice(self.extrapolate, "extrapolate", ("linear", "constant", "raise"))
        if self.period is not None and not is_time(self.period):
            self._set(period=read_positive(self.period, "period"))
        if self.size is not None:
            self._set(size=read_count(self.size, "size", least=self.degree + 1))
            require_memory(32 * self.size * (self.degree + 1), "size", "use fewer functions")
        if self.knots is not None and not is_time(self.knots):
            self._set(knots=as_floats(self.knots, "knots").copy())
            if not is_time(self.period):
                self._check_knots()

    @property
    def _surplus(self) -> int:
        """How many more functions there are than pieces."""
        return self.degree if self.period is None else 0

    def _check_knots(self) -> None:
        knots = self.knots
        if not (knots.ndim == 1 and knots.size > 1 and np.isfinite(knots).all()):
            raise ValueError("knots must be a sequence of finite numbers that includes both ends")
        if not (knots[1:] > knots[:-1]).all():
            raise ValueError("knots must increase strictly; pass np.unique(knots)")
        size = knots.size - 1 + self._surplus
        if self.size not in (None, size):
            raise ValueError(f"size is {self.size}, but these knots give {size}; leave size out")
        if self.period is None:
            return
        if abs(knots[-1] - knots[0] - self.period) > 1e-9 * self.period + np.spacing(abs(knots[0])):
            raise ValueError("knots must span exactly one period; end them at knots[0] + period")
        if size <= self.degree:
            raise ValueError(f"knots must number at least {self.degree + 2} to be periodic")

    def default_penalty(self, robust: bool) -> Penalty:
        return _default_penalty(self.degree, robust)

    def spread(self, sample: Sample) -> list[TermBasis] | None:
        columns = sample.columns
        factors = [isinstance(columns.encoding(j), Levels) for j in range(columns.width)]
        if columns.width < 2 and not any(factors):
            return None
        constant = (sample.low == sample.high).tolist()
        return [Linear() if any(flags) else self for flags in zip(factors, constant, strict=True)]

    def place(self, sample: Sample, placement: Placement) -> SplineExpansion:
        low, high = curve_range(sample, "BSpline")
        if is_time(self.knots) or is_time(self.period):
            knots = read_days(self.knots, sample, "knots")
            period = read_days(self.period, sample, "period", span=True)
            return dataclasses.replace(self, knots=knots, period=period).place(sample, placement)
        degree, period = self.degree, self.period
        sites = self._distinct_values(sample) if self.knots is None else self.knots
        tails = _tails(sites) if period is None else 0.0
        breaks = self._breaks(sites, placement, tails > 1)
        if placement.most_pieces is not None and period is None:
            tolerance = _TIED * (breaks.item(-1 - breaks.size // 4) - breaks.item(breaks.size // 4))
            if _is_crowded(breaks, degree, tolerance):
                apart = np.diff(sites, prepend=-np.inf) > tolerance
                sites = np.append(sites[apart][:-1], sites[-1])
                breaks = self._breaks(sites, placement, tails > 1)
        start, end = breaks.item(0), breaks.item(-1)
        if period is None and (low < start or high > end):
            ends = decode_position(np.array([start, end, low, high]), sample.columns.encoding())
            raise ValueError(
                f"knots span [{ends[0]}, {ends[1]}] but {sample.columns.labels[0]} spans "
                f"[{ends[2]}, {ends[3]}]; include both ends of the data"
            )
        if period is None:
            knots = breaks.take(np.arange(-degree, breaks.size + degree), mode="clip")
        else:
            breaks = np.append(breaks[:-1] - start, period)
            before, after = breaks[-1 - degree : -1] - period, breaks[1 : degree + 1] + period
            knots = np.concatenate([before, breaks, after])
        # A power of two scales exactly, so a point on a knot stays on it.
        factor = math.ldexp(1.0, -math.frexp(end - start)[1])
        return SplineExpansion(
            "BSpline", sample.low, sample.high, breaks.size - 1 + self._surplus, degree,
            knots * factor, factor, period, 0.0 if period is None else start, tails,
            self.extrapolate, sample.columns,
        )  # fmt: skip

    def _distinct_values(self, sample: Sample) -> Floats:
        if self.period is None:
            return _distinct(sample.values)
        turns = (sample.values - sample.low[0]) % self.period / self.period
        turns = np.rint(turns / _PHASE_RESOLUTION) * _PHASE_RESOLUTION % 1
        return sample.low[0] + self.period * np.append(_distinct(turns), 1.0)

    def _breaks(self, sites: Floats, placement: Placement, heavy_tails: bool) -> Floats:
        """The breakpoints, from the given knots or the distinct values of x."""
        if self.knots is not None:
            return sites
        if self.size is not None:
            return _quantiles(sites, self.size - self._surplus)
        pieces = max(_default_pieces(sites.size, placement), self.degree + 1 - self._surplus)
        if placement.most_pieces is None or not (placement.fine_tails and heavy_tails):
            return _quantiles(sites, pieces)
        parts = max(1, min(_MOST_PARTS, (sites.size - 1) // pieces))
        finer = _quantiles(sites, pieces * parts)
        coarse = finer[::parts]
        strides = (finer - coarse.repeat(parts)[: finer.size]) // (
            _WIDE * np.median(np.diff(coarse))
        )
        kept = np.diff(strides, prepend=0) > 0
        kept[::parts] = True
        return finer[kept]


@functools.cache
def _default_penalty(degree: int, robust: bool) -> Penalty:
    if robust:
        return TotalVariation(order=min(2, degree + 1))
    return Roughness(order=min(2, degree)) if degree else Ridge()


def _distinct(values: Floats) -> Floats:
    # The package's own sort is a little quicker, but would nearly double the time to compile.
    ordered, half = values.copy(), values.size // 2
    if values.size < _LEAST_SHARED_SORT:
        ordered.sort()
    else:
        ordered.partition(half)
        map_in_threads(np.ndarray.sort, [ordered[:half], ordered[half:]])
    rises = ordered[1:] != ordered[:-1]
    tied = np.count_nonzero(rises) < rises.size
    return np.append(ordered[0], ordered[1:][rises]) if tied else ordered


def _quantiles(distinct: Floats, pieces: int) -> Floats:
    breaks = np.empty(pieces + 1)
    if not even_quantiles(distinct, breaks):
        raise ValueError("x varies too little for so many knots; centre x, or lower size")
    return breaks


def _tails(sites: Floats) -> float:
    """How far sorted values reach past their quartiles, where the outer fences are at 1."""
    lower, upper = sites.item(sites.size // 4), sites.item(-1 - sites.size // 4)
    return max(lower - sites.item(0), sites.item(-1) - upper) / (upper - lower) / _FENCE


def _is_crowded(breaks: Floats, degree: int, tolerance: float) -> bool:
    """Whether a slope is anywhere a difference of coefficients over less than `tolerance`."""
    spans = breaks[degree:] - breaks[: max(breaks.size - degree, 0)]
    ends = min(breaks.item(1) - breaks.item(0), breaks.item(-1) - breaks.item(-2))
    return degree > 1 and bool(ends < tolerance or np.count_nonzero(spans < tolerance))


def _default_pieces(distinct: int, placement: Placement) -> int:
    if (
        placement.most_pieces is None
    ):  # the size alone smooths, and this is the rate of the best size
        return max(1, min(round(distinct**0.2), distinct // 4))
    # Enough that the penalty, not the size, sets the smoothness.
    enough = max(12, min(distinct // 4, round(4 * distinct ** (1 / 3))))
    return min(distinct - 1, placement.most_pieces, enough)


@dataclass(eq=False)
class SplineExpansion(TermExpansion):
    """B-splines in the position (x - origin) factor, wrapped if there is a period."""

    local = True

    degree: int
    knots: Floats  # positions of the breakpoints, with `degree` more on each side
    factor: float
    period: float | None
    origin: float
    tails: float  # how far x reaches; above 1, its tails are heavy
    extrapolate: str
    columns: Columns

    @property
    def names(self) -> list[str]:
        return [f"B{j}" for j in range(self.size)]

    @property
    def cycle(self) -> float:
        return self.period or np.inf

    @functools.cached_property
    def constant(self) -> Floats:
        return np.ones(self.size)

    @property
    def row_width(self) -> int:
        return self.degree + 1

    @property
    def breaks(self) -> Floats:
        """The positions of the breakpoints."""
        return self.knots[self.degree : self.knots.size - self.degree]

    @property
    def steps(self) -> Steps:
        """The degree, in the form that loops take."""
        return (0,) * (self.degree + 1)

    def phases(self, x: Floats) -> Floats:
        """Values of x, as distances into the period if there is one."""
        if self.period is None:
            return np.ascontiguousarray(x)
        with np.errstate(invalid="ignore", over="ignore"):
            return (x - self.origin) % self.period

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> BandedDesign:
        x, beyond = self.phases(points[:, 0]), None
        if self.extrapolate != "linear" and self.period is None:
            x, beyond = self._within_knots(x)
        values, first = np.empty((x.size, self.degree + 1)), np.zeros(x.size, dtype=np.int64)
        given = self.knots, self.steps, x, self.factor, derivative
        fill_in_parts(spline_values, x.size, 4 * (self.degree + 1), *given, values, first)
        if derivative:
            values *= power(self.factor, derivative)
            if beyond is not None:
                values[beyond] = 0.0
        return BandedDesign(values, first, self.size)

    def raw_rows(self) -> BandedDesign:
        return BandedDesign(np.ones((self.size, 1)), np.arange(self.size), self.size)

    def _within_knots(self, x: Floats) -> tuple[Floats, Bools]:
        """x moved to the nearest point between the end knots, and which of it lay beyond them."""
        ends = self.breaks[[0, -1]] / self.factor
        beyond = (x < ends[0]) | (x > ends[1])
        if self.extrapolate == "raise" and beyond.any():
            shown, encoding = np.append(x[beyond][0], ends), self.columns.encoding()
            point, low, high = shown if encoding is None else encoding.decode(shown)
            raise ValueError(
                f"{self.columns.labels[0]} = {point} lies outside the knots, which span {low} to "
                f"{high}; leave that point out, or use extrapolate='linear' or 'constant'"
            )
        return x.clip(*ends), beyond

    def chosen(self, basis: TermBasis) -> BSpline:
        knots, period = self.origin + self.breaks / self.factor, self.period
        if isinstance(time := self.columns.encoding(), Time):
            knots, period = time.decode(knots), period and time.decode_span(period)
        return BSpline(degree=self.degree, knots=knots, period=period, extrapolate=self.extrapolate)

    def lines(self) -> Floats:
        return self._polynomials(2) if self.degree and self.period is None else super().lines()

    def piece_moments(
        self, x: Matrix, y: Floats, shift: float, scale: float, weights: Floats | None
    ) -> PieceMoments | None:
        if self.degree > MOST_DEGREE:
            return None
        breaks, units = self.breaks, (self.factor, shift, 1 / scale)
        data = self.phases(x[:, 0]), y, ABSENT if weights is None else weights
        shape = ((breaks.size - 1) * SUMS + 1,)
        sums = sum_in_parts(piece_moments, y.size, 4, shape, breaks, self.steps, units, *data)
        return PieceMoments(self.knots, self.degree, self.size, sums)

    @property
    def banded_knots(self) -> Floats | None:
        return self.knots if self.period is None else None

    def ordering(self) -> scipy.sparse.csr_array:
        return scipy.sparse.eye_array(self.size, format="csr")

    def roughness(self, order: int) -> PenaltyMatrix:
        if order > self.degree:
            raise ValueError(
                f"penalty Roughness of order {order} needs a BSpline of degree {order} or more; "
                "raise degree, or lower order"
            )
        rule = _gauss_rule(self.degree - order + 1)
        first = np.empty((self.breaks.size - 1) * rule.shape[1], dtype=np.int64)
        values = np.empty((first.size, self.degree + 1))
        values_at_nodes(self.knots, self.steps, rule, order, values, first)
        rows = BandedDesign(values, first, self.size)
        return PenaltyMatrix(
            rows, self._polynomials(order), power(self.factor, 2 * order - 1), self.tails
        )

    def variation(self, order: int) -> PenaltyMatrix:
        if order > self.degree + 1:
            raise ValueError(
                f"penalty TotalVariation of order {order} needs a BSpline of degree {order - 1} "
                "or more; raise degree, or lower order"
            )
        rows = self._differences(order)
        return PenaltyMatrix(rows, self._polynomials(order), power(self.factor, order - 1))

    def shape_rows(self, derivative: int) -> Design:
        if self.period is not None:
            raise ValueError("shape would make a periodic curve constant; drop shape or period")
        if derivative > self.degree + 1:
            raise ValueError("shape convex or concave needs a BSpline of degree 1 or more")
        rows = self._differences(derivative)
        largest = np.abs(rows.values).max(axis=1, keepdims=True)
        return BandedDesign(rows.values / largest, rows.first, self.size)

    def grid(self) -> Floats | None:
        if self.degree == 0:
            return None
        steps = max(3, 400 // self.size)
        inner = self.breaks[:-1, None] + np.diff(self.breaks)[:, None] * np.arange(steps) / steps
        points = self.origin + np.append(inner, self.breaks[-1]) / self.factor
        return points if self.period is not None else np.clip(points, self.low[0], self.high[0])

    def _differences(self, order: int) -> BandedDesign:
        """Steps between the B-spline coefficients of the derivative of `order - 1`."""
        knots = self.knots
        if self.period is not None:  # one more function, to close the circle
            knots = np.append(knots, self.breaks[-1] + self.breaks[self.degree + 1])
        values = np.ones((knots.size - self.degree - 1, 1))
        for step in range(1, order + 1):
            previous, values = values, np.zeros((len(values) - 1, step + 1))
            values[:, 1:] = previous[1:]
            values[:, :-1] -= previous[:-1]
            if step < order:
                spans = knots[self.degree + 1 :][: len(values)] - knots[step:][: len(values)]
                values *= ((self.degree + 1 - step) / spans)[:, None]
        values = values[: self.size]
        return BandedDesign(values, np.arange(len(values)), self.size)

    def _polynomials(self, order: int) -> Floats:
        """Coefficients of the powers below `order` that the basis holds."""
        powers = np.zeros((self.size, order if self.period is None else min(order, 1)))
        power_coefficients(self.knots, self.steps, powers)
        return powers


@functools.cache
def _gauss_rule(count: int) -> Floats:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([nodes + 1, weights]) / 2
