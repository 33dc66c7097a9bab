"""B-splines (de Boor, 1978), with O'Sullivan's (1986) exact penalties for any knots."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.encoding import Levels, decode_position, is_time
from fastnp._core.options import read_choice, read_count, read_positive, require_memory
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import (
    Placement,
    TermBasis,
    curve_range,
    read_days,
)
from fastnp._regression.terms.knots import TIED, default_pieces, distinct, even_breaks, is_crowded
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Penalty, Ridge, Roughness, TotalVariation
from fastnp._regression.terms.spline_expansion import SplineExpansion, Stiffness
from fastnp._types import Data, Floats

_MOST_DEGREE = 10
# Phases this close, as a share of the period, differ by the rounding of the wrap alone.
_PHASE_RESOLUTION = 2.0**-26
# If the middle knots fill less of the range, the square of a penalty on derivatives overflows.
_LEAST_BULK = 1e-50


class BSpline(TermBasis):
    """Piecewise polynomials that join smoothly.

    Alone on several columns, it smooths each numeric one and takes the others as factors.

    Parameters
    ----------
    size : int, optional
        The number of functions. By default it grows with the number of distinct x: generously
        under a penalty, which then sets the smoothness, and slowly without one. A default fit
        takes more if the curve needs them.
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

    def like(self, **changes: Any) -> BSpline:
        """This basis with some fields changed, of which `stiffness` may be one."""
        fields = {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}
        return (VaryingBSpline if "stiffness" in fields | changes else BSpline)(**fields | changes)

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
        sites = self.sites(sample) if self.knots is None else self.knots
        breaks = self._breaks(sites, sample, placement)
        if placement.most_pieces is not None and period is None:
            bulk = breaks.item(-1 - breaks.size // 4) - breaks.item(breaks.size // 4)
            if bulk < _LEAST_BULK * (breaks.item(-1) - breaks.item(0)):
                raise ValueError(
                    f"{sample.columns.labels[0]} spans too many orders of magnitude for a penalty; "
                    "take its logarithm, or clip its extreme values"
                )
            tolerance = TIED * bulk
            if is_crowded(breaks, degree, tolerance):
                apart = np.diff(sites, prepend=-np.inf) > tolerance
                sites = np.append(sites[apart][:-1], sites[-1])
                breaks = self._breaks(sites, sample, placement)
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
            knots * factor, factor, period, 0.0 if period is None else start, self._stiffness,
            self.extrapolate, sample.columns,
        )  # fmt: skip

    def sites(self, sample: Sample) -> Floats:
        """The distinct values of x or of its phase, among which default knots are spread."""
        if self.period is None:
            return distinct(sample.sites.values)
        turns = (sample.sites.values - sample.low[0]) % self.period / self.period
        turns = np.rint(turns / _PHASE_RESOLUTION) * _PHASE_RESOLUTION % 1
        return sample.low[0] + self.period * np.append(distinct(turns), 1.0)

    def _breaks(self, sites: Floats, sample: Sample, placement: Placement) -> Floats:
        """The breakpoints, from the given knots or the distinct values of x."""
        if self.knots is not None:
            return sites
        if self.size is not None:
            return even_breaks(sites, self.size - self._surplus)
        least = self.degree + 1 - self._surplus
        values, share = sample.sites  # of which a few phases are all that there are
        count = round(sites.size / share) if 2 * sites.size > values.size else sites.size
        return even_breaks(sites, max(default_pieces(count, placement.most_pieces), least))

    @property
    def _stiffness(self) -> Stiffness | None:
        return None


class VaryingBSpline(BSpline):
    """A `BSpline` whose `Roughness` is weighted along x. It is what a fit chose, as its `basis`."""

    _: KW_ONLY
    stiffness: Stiffness | None = None

    @property
    def _stiffness(self) -> Stiffness | None:
        return self.stiffness


@functools.cache
def _default_penalty(degree: int, robust: bool) -> Penalty:
    if robust:
        return TotalVariation(order=min(2, degree + 1))
    return Roughness(order=min(2, degree)) if degree else Ridge()
