"""Orthonormal series: Fourier, cosine and Legendre.

Working functions are those of u = (x - origin) / length, orthonormal on [0, 1].
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design
from fastnp._core.encoding import is_time
from fastnp._core.options import read_count, read_positive
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import (
    PenaltyMatrix,
    Placement,
    TermBasis,
    TermExpansion,
    chunk_slices,
    curve_range,
    power,
    read_days,
)
from fastnp._regression.terms.penalties import Roughness
from fastnp._types import Floats, Ints, Matrix

_MOST_FUNCTIONS = 5000  # every matrix is dense
# A polynomial is positive where its Bernstein coefficients are. On this many pieces, that asks
# for very little more than the shape itself.
_SHAPE_PIECES = 64
_MOST_SHAPED_FUNCTIONS = 200
_NEWTON_STEPS = 4  # from a fine grid, enough to reach rounding
# A wave's phase is rounded, so its zeros are only under this. Most waves pass it in the first rows.
_SILENT, _FIRST_ROWS = 1e-9, 16


class Series(TermBasis):
    """An orthonormal series."""

    curved: ClassVar[bool] = True

    def default_penalty(self, robust: bool) -> Roughness:
        return Roughness()


class Fourier(Series):
    """A constant and waves, orthonormal on the data's range or over one period.

    Parameters
    ----------
    size : int
        The number of functions, the constant included.
    period : float or duration, optional
        With a period the functions are 1, cos, sin, cos, ... of the phase from the least x.
        Without one they are the cosines of kπ(x - low)/(high - low), so the ends are free.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Fourier(7, period=365.25)
    Fourier(size=7, period=365.25)
    """

    size: int
    _: KW_ONLY
    period: Any = None

    def __post_init__(self) -> None:
        self._set(size=read_count(self.size, "size", most=_MOST_FUNCTIONS))
        if self.period is not None and not is_time(self.period):
            self._set(period=read_positive(self.period, "period"))

    def place(self, sample: Sample, placement: Placement) -> FourierExpansion:
        low, high = curve_range(sample, "Fourier")
        length, periodic = high - low, self.period is not None
        if periodic:
            length = read_positive(read_days(self.period, sample, "period", span=True), "period")
        return FourierExpansion("Fourier", sample.low, sample.high, self.size, length, periodic)


class Legendre(Series):
    """Polynomials of degree 0 to ``size - 1``, orthonormal on the data's range.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Legendre(4)
    Legendre(size=4)
    """

    size: int

    def __post_init__(self) -> None:
        self._set(size=read_count(self.size, "size", most=_MOST_FUNCTIONS))

    def place(self, sample: Sample, placement: Placement) -> LegendreExpansion:
        low, high = curve_range(sample, "Legendre")
        return LegendreExpansion("Legendre", sample.low, sample.high, self.size, high - low)


@dataclass(eq=False)
class SeriesExpansion(TermExpansion):
    """What the series share."""

    nested = True

    length: float

    @abstractmethod
    def _functions(self, u: Floats, derivative: int) -> Floats:
        """A derivative in u of each working function, one row for each point."""

    @abstractmethod
    def _roughness(self, order: int) -> Floats:
        """Rows whose squares sum to the integral of a squared derivative in u."""

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        with np.errstate(invalid="ignore", over="ignore"):
            values = self._functions((points[:, 0] - self.low[0]) / self.length, derivative)
            return DenseDesign(values * power(self.length, -derivative) if derivative else values)

    def raw(self, coef: Floats) -> Floats:
        return coef * math.sqrt(self.length)

    def design_matrix(self, points: Matrix) -> Matrix:
        return self.design(points).dense() / math.sqrt(self.length)

    def roughness(self, order: int) -> PenaltyMatrix:
        rows = self._roughness(order)
        null = np.eye(self.size)[:, ~rows.any(axis=0)]
        unit = power(self.length, 1 - 2 * order)
        return PenaltyMatrix(DenseDesign(rows[rows.any(axis=1)]), null, unit)

    def grid(self) -> Floats:
        # Denser at the ends, where polynomials turn fastest.
        angles = np.linspace(0, math.pi, 200 + 16 * self.size)
        return self.low[0] + self.length * (1 - np.cos(angles)) / 2

    def ordering(self) -> Callable[[Floats], Floats]:
        return self._crossings

    def _crossings(self, coef: Floats) -> Floats:
        """The design at each point where a curve dips furthest under the one before it."""
        found = []
        for gap in np.diff(coef, axis=0):
            rows = self.design(self.lowest_points(gap)[:, None]).dense()
            found.append(rows[rows @ gap < 0])
        return np.concatenate(found)

    def lowest_points(self, coef: Floats) -> Floats:
        """The local minima of a curve over the range, with the ends where they are such."""
        grid = self.grid()
        heights = np.pad(self.design(grid[:, None]).times(coef), 1, constant_values=np.inf)
        dips = np.flatnonzero((heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:]))
        left, right = grid[np.maximum(dips - 1, 0)], grid[np.minimum(dips + 1, grid.size - 1)]
        points = grid[dips]
        for _ in range(_NEWTON_STEPS):
            slope, bend = (self.design(points[:, None], k).times(coef) for k in (1, 2))
            step = np.divide(slope, bend, out=np.zeros_like(slope), where=bend > 0)
            points = np.clip(points - step, left, right)
        return points

    def _positive_rows(self, chebyshev: Floats) -> Design:
        """Rows that keep a polynomial positive on [-1, 1], from its Chebyshev coefficients."""
        if self.size > _MOST_SHAPED_FUNCTIONS:
            raise ValueError(
                f"shape takes a series of at most {_MOST_SHAPED_FUNCTIONS} functions; "
                "lower size, or use basis=BSpline()"
            )
        rows = _chebyshev_in_bernstein(len(chebyshev) - 1) @ chebyshev
        rows = rows[rows.any(axis=1)]
        return DenseDesign(rows / np.abs(rows).max(axis=1, keepdims=True))


@dataclass(eq=False)
class FourierExpansion(SeriesExpansion):
    periodic: bool

    @property
    def names(self) -> list[str]:
        if not self.periodic:
            return ["constant"] + [f"cos{k}" for k in range(1, self.size)]
        waves = [f"{'cos' if j % 2 else 'sin'}{(j + 1) // 2}" for j in range(1, self.size)]
        return ["constant", *waves]

    @property
    def cycle(self) -> float:
        return self.length if self.periodic else math.inf

    def vanishing(self, x: Matrix) -> Ints:
        """As the sixth sine does on whole months."""
        silent = np.arange(self.size)
        for rows in (slice(_FIRST_ROWS), *chunk_slices(len(x), self.size)):
            silent = silent[np.abs(self.design(x[rows]).dense()[:, silent]).max(axis=0) < _SILENT]
            if silent.size == 0:
                break
        return silent

    def _frequencies(self) -> Floats:
        index = np.arange(float(self.size))
        return math.pi * ((index + 1) // 2 * 2 if self.periodic else index)

    def _functions(self, u: Floats, derivative: int) -> Floats:
        # Powers of one complex wave cost a product each, far less than a cosine.
        waves = np.empty((u.size, 1 + self.size // 2 if self.periodic else self.size), complex)
        waves[:] = np.exp(1j * math.pi * (2 * (u % 1) if self.periodic else u))[:, None]
        waves[:, 0] = math.sqrt(2) * 1j**derivative + 0 * u
        np.cumprod(waves, axis=1, out=waves)
        if self.periodic:
            waves[:, 0] *= 1j  # moves the constant next to the first cosine
        values = waves.view(np.float64)[:, 1 : self.size + 1] if self.periodic else waves.real
        values = values * self._frequencies() ** derivative
        values[:, 0] = (derivative == 0) + 0 * u
        return values

    def _roughness(self, order: int) -> Floats:
        return np.diag(self._frequencies() ** order)

    def shape_rows(self, derivative: int) -> Design:
        if self.periodic or derivative > 1:
            raise ValueError(
                "shape would make this Fourier curve constant, as it repeats or is flat at both "
                "ends; use basis=BSpline() or Legendre"
            )
        # The cosines are Chebyshev polynomials of cos(πu), which falls as u rises.
        slopes = np.polynomial.chebyshev.chebder(np.eye(self.size))
        return self._positive_rows(-slopes.astype(np.float64))


class LegendreExpansion(SeriesExpansion):
    @property
    def names(self) -> list[str]:
        return ["constant"] + [f"P{k}" for k in range(1, self.size)]

    def lines(self) -> Floats:
        return np.eye(self.size, min(self.size, 2))

    def _norms(self) -> Floats:
        return np.sqrt(2 * np.arange(self.size) + 1.0)

    def _functions(self, u: Floats, derivative: int) -> Floats:
        powers = np.polynomial.legendre.legvander(2 * u - 1, self.size - 1)
        values: Floats = np.multiply(powers, self._norms(), order="C")
        return values @ self._roughness(derivative) if derivative else values

    def _roughness(self, order: int) -> Floats:
        """The derivative of each function, as a combination of the same functions."""
        gap = np.arange(self.size) - np.arange(self.size)[:, None]
        once = 2 * np.outer(self._norms(), self._norms()) * ((gap > 0) & (gap % 2 == 1))
        return np.linalg.matrix_power(once, order)

    def shape_rows(self, derivative: int) -> Design:
        chebyshev = np.polynomial.chebyshev
        nodes = chebyshev.chebpts1(max(self.size - derivative, 1))
        values = self._functions((nodes + 1) / 2, derivative)
        table = chebyshev.chebvander(nodes, nodes.size - 1)
        return self._positive_rows(scipy.linalg.solve(table, values))


def _chebyshev_in_bernstein(degree: int) -> Floats:
    """Bernstein coefficients, on pieces of [-1, 1], of T_0 to T_degree: one column for each."""
    edges = np.cos(np.linspace(math.pi, 0, _SHAPE_PIECES + 1 if degree > 1 else 2))
    left, right = edges[:-1, None, None], edges[1:, None, None]

    def times_line(coef: Floats, start: Floats | float, end: Floats | float) -> Floats:
        rise = (np.arange(coef.shape[1] + 1) / coef.shape[1])[:, None]
        padded = np.pad(coef, ((0, 0), (1, 1), (0, 0)))
        return (1 - rise) * start * padded[:, 1:] + rise * end * padded[:, :-1]

    table = np.ones((left.size, 1, 1))
    for k in range(degree):
        following = times_line(table[:, :, -1:], left, right)
        table = times_line(table, 1.0, 1.0)
        if k:
            following = 2 * following - table[:, :, -2:-1]
        table = np.concatenate([table, following], axis=2)
    # Neighbouring pieces share an end coefficient.
    return np.concatenate([table[0, :1], table[:, 1:].reshape(-1, degree + 1)])
