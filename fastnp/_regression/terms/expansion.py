"""A basis placed on data: a basis expansion.

Fits work in coordinates that keep their digits whatever the units of x. `raw` turns those working
coefficients into the ones that the user sees. All that differs between bases is a method or an
attribute of `Expansion`, so no solver asks which basis it has.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from fastnp._core.design import Design
from fastnp._core.options import read_count
from fastnp._core.rank import COLUMN_ERROR
from fastnp._core.sample import Sample
from fastnp._regression.sufficient import PieceMoments
from fastnp._regression.terms.specification import Specification
from fastnp._types import Floats, Ints, Matrix

if TYPE_CHECKING:
    from fastnp._regression.terms.penalties import Penalty

_CHUNK_VALUES = 1 << 19  # stored at one time
NO_FUNCTIONS = np.empty(0, dtype=np.int64)


class PenaltyMatrix(NamedTuple):
    """A penalty on working coefficients c: `unit` times the sum of (rows c)² or of |rows c|.

    The columns of `null` span exactly the coefficients on which it is zero.
    """

    rows: Design
    null: Floats
    unit: float = 1.0
    tails: float = 0.0  # for roughness on a spline, as in `SplineExpansion`


class Placement(NamedTuple):
    """What a basis needs to know of the fit that it is placed for."""

    robust: bool = False  # whether the loss ignores how far out a wild value lies
    most_pieces: int | None = None  # of a spline by default; None if no penalty will smooth it
    fine_tails: bool = False  # whether to cut up a spline's wide pieces in a heavy tail


class Basis(Specification):
    """What `basis=` takes: a `TermBasis`, or a sum of them."""


class TermBasis(Basis):
    """A basis that can stand alone, or be one term of a sum."""

    curved: ClassVar[bool] = True  # whether it has a second derivative to penalise or constrain

    @abstractmethod
    def place(self, sample: Sample, placement: Placement) -> TermExpansion:
        """Fix the functions for this data."""

    @abstractmethod
    def default_penalty(self, robust: bool) -> Penalty | None:
        """What `penalty="auto"` means."""

    def with_constant(self) -> TermBasis:
        """This basis as a term of a sum, whose intercept stands for the term's constant."""
        return self


@dataclass(eq=False)
class Expansion:
    """Functions of x, of which a fit is a linear combination."""

    label: str  # for messages and summaries
    low: Floats  # the range of each column of x
    high: Floats
    size: int  # the number of working coefficients

    # Whether the functions are the columns of x, so that each coefficient is a slope.
    parametric: ClassVar[bool] = False
    # Whether each function is zero outside a short stretch of x. Its coefficient is then raw.
    local: ClassVar[bool] = False
    # Whether the first few functions make a basis of their own, so that later ones should yield.
    nested: ClassVar[bool] = False

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """A name for each raw coefficient."""

    @property
    def constant(self) -> Floats | None:
        """The working coefficients of the constant 1, if the basis has it."""
        constant = np.zeros(self.size)
        constant[0] = 1.0
        return constant

    @abstractmethod
    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        """The working functions, or a derivative along one column of x, at points (m, d)."""

    def raw(self, coef: Floats) -> Floats:
        """Working coefficients, along the first axis, as those that the user sees."""
        return coef

    def raw_rows(self) -> Design | None:
        """`raw` as a matrix, if that is sparse."""
        return None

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

    def piece_moments(
        self, x: Matrix, y: Floats, shift: float, scale: float, weights: Floats | None
    ) -> PieceMoments | None:
        """Sufficient statistics for (y - shift) / scale, if there are some that need no design."""
        return None

    @property
    def banded_knots(self) -> Floats | None:
        """The knots, if the design is a band that does not wrap round."""
        return None

    def rounding(self, lengths: Floats) -> Floats:
        """The length of the rounding error in each column of a design with these `lengths`."""
        # The functions are of one size, however little of one the data happens to meet.
        return np.full(lengths.size, COLUMN_ERROR * lengths.max())

    def vanishing(self, x: Matrix) -> Ints:
        """The functions that are zero at every row of x, but for rounding."""
        return NO_FUNCTIONS

    def ordering(self) -> Matrix | Literal["design"] | Callable[[Floats], Matrix]:
        """Where one curve is held above another, in the forms that `QuantileProgram` takes."""
        return "design"

    def contrasts(self, gram: Floats) -> Floats:
        """Rows that measure a fit where a user would look, given Φ'WΦ: its local means."""
        return gram

    def grid(self) -> Floats | None:
        """Sorted points that resolve every combination, if these are smooth curves in one x."""
        return None


class TermExpansion(Expansion):
    """A placed `TermBasis`."""

    @property
    def raw_units(self) -> Floats:
        """What a working coefficient of 1 is as a raw one, for each function but a constant."""
        return self.raw(np.ones(self.size))

    def deviations(self, sample: Sample) -> Floats:
        """The weighted standard deviation of each working function over the data."""
        shares = np.broadcast_to(1.0 if sample.weights is None else sample.weights, sample.n)
        shares = shares / sample.total_weight
        means, variances = np.zeros((2, self.size))
        for rows, design in self.chunks(sample.x):
            means += design.transposed_times(shares[rows])
        width = self.size if isinstance(sample.x, np.ndarray) else 1
        for rows, design in self.chunks(sample.x, width):
            variances += design.squared_deviations(means, shares[rows])
        deviations = np.sqrt(variances)
        return deviations * (deviations > self.rounding(np.hypot(means, deviations)))

    def roughness(self, order: int) -> PenaltyMatrix:
        """The integral of the squared derivative."""
        raise ValueError(
            f"penalty Roughness needs a curve, and {self.label} has no derivative to integrate; "
            "use Ridge or Lasso, or basis=BSpline()"
        )

    def variation(self, order: int) -> PenaltyMatrix:
        """The total variation of the derivative of `order - 1`."""
        raise ValueError(
            "penalty TotalVariation is defined through B-spline coefficients, which "
            f"{self.label} lacks; use basis=BSpline(), or another penalty"
        )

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
