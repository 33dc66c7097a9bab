"""A basis placed on data.

Fits work in coordinates that keep their digits whatever the units of x: columns are centred and
scaled. `raw` turns those working coefficients into the ones that the user sees.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.design import Design
from fastnp._core.options import read_count
from fastnp._core.sample import Sample
from fastnp._regression.specification import Specification
from fastnp._types import Floats, Matrix

_CHUNK_VALUES = 1 << 19  # stored at one time


class Measure(NamedTuple):
    """A penalty on working coefficients c: `unit` times the sum of (rows c)² or of |rows c|.

    The columns of `null` span exactly the coefficients on which it is zero.
    """

    rows: Design
    null: Floats
    unit: float = 1.0
    tails: float = 0.0  # for roughness on a spline, as in `SplineExpansion`


class Detail(NamedTuple):
    """How many pieces a spline takes by default, when a penalty will smooth it."""

    most_pieces: int
    fine_tails: bool  # whether to cut up the wide pieces of a heavy tail


class Basis(Specification):
    """What `basis=` takes: a `TermBasis`, or a sum of them."""


class TermBasis(Basis):
    """A basis that can stand alone, or be one term of a sum."""

    @abstractmethod
    def place(self, sample: Sample, detail: Detail | None) -> TermExpansion:
        """Fix the functions for this data. `detail` is `None` when nothing will penalise them."""


@dataclass(eq=False)
class Expansion:
    """Functions of x, of which a fit is a linear combination."""

    label: str  # for messages and summaries
    low: Floats  # the range of each column of x
    high: Floats
    size: int  # the number of working coefficients

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """A name for each raw coefficient."""

    @property
    def level(self) -> Floats | None:
        """The working coefficients of the constant 1, if the basis has it."""
        level = np.zeros(self.size)
        level[0] = 1.0
        return level

    @abstractmethod
    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        """The working functions, or a derivative along one column of x, at points (m, d)."""

    def raw(self, coef: Floats) -> Floats:
        """Working coefficients, along the first axis, as those that the user sees."""
        return coef

    def design_matrix(self, points: Matrix) -> Matrix:
        """The raw functions at points."""
        return self.design(points).dense()

    def chunks(
        self, x: Matrix, width: int = 1, derivative: int = 0, column: int = 0
    ) -> Iterator[tuple[slice, Design]]:
        """The design, a few rows at a time, when the caller makes `width` values from each."""
        for rows in chunk_slices(x.shape[0], max(self.row_width, width)):
            yield rows, self.design(x[rows], derivative, column)

    @property
    def row_width(self) -> int:
        """About how many values a row of the design stores."""
        return self.size

    def order_rows(self) -> scipy.sparse.csr_array | None:
        """Rows R such that R(c - b) >= 0 keeps curve c above b on the whole range, if any do."""
        return None

    def roughness(self, order: int) -> Measure:
        """The integral of the squared derivative."""
        raise ValueError(
            f"penalty Roughness needs a curve, and {self.label} has no derivative to integrate; "
            "use Ridge or Lasso, or basis=BSpline()"
        )

    def variation(self, order: int) -> Measure:
        """The total variation of the derivative of `order - 1`."""
        raise ValueError(
            "penalty TotalVariation is defined through B-spline coefficients, which "
            f"{self.label} lacks; use basis=BSpline(), or another penalty"
        )

    def grid(self) -> Floats | None:
        """Sorted points that resolve every combination, if these are smooth curves in one x."""
        return None


class TermExpansion(Expansion):
    """A placed `TermBasis`."""

    @abstractmethod
    def shape_rows(self, derivative: int) -> Design:
        """Rows R such that Rc >= 0 keeps a derivative at zero or above on the whole range."""


def chunk_slices(rows: int, width: int) -> list[slice]:
    """Split `rows` so that `width` values for each row of a chunk take little memory."""
    step = max(_CHUNK_VALUES // width, 16)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def read_derivative(derivative: int) -> int:
    """The order of a derivative."""
    return read_count(derivative, "derivative", least=0, most=20)


def curve_range(sample: Sample, label: str) -> tuple[float, float]:
    """The ends of the one column that a curve is a function of."""
    if not isinstance(sample.x, np.ndarray):
        raise TypeError(f"x is a sparse matrix, which only Linear takes; for {label} pass an array")
    if sample.columns.width != 1:
        raise ValueError(
            f"basis {label} is a curve in one column, but x has {sample.columns.width}; "
            "use Additive, with one basis for each column"
        )
    low, high = sample.low.item(), sample.high.item()
    if low == high:
        name = "x" if sample.columns.names is None else f"column {sample.columns.names[0]!r} of x"
        raise ValueError(f"{name} is constant, and basis {label} needs two values; use Linear()")
    return low, high


def power(base: float, exponent: float) -> float:
    """A power that overflows to infinity in silence."""
    return math.inf if exponent * math.log2(base) > 1023 else base**exponent
