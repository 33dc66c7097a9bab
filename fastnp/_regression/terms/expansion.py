"""A basis placed on data: a basis expansion.

Fits work in coordinates that keep their digits whatever the units of x. `raw` turns those working
coefficients into the ones that the user sees. All that differs between bases is a method or an
attribute of `Expansion`, so no solver asks which basis it has.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.design import BandedDesign, DenseDesign, Design, PaddedDesign
from fastnp._core.encoding import Levels, is_time, read_position, read_span
from fastnp._core.options import read_count
from fastnp._core.rank import COLUMN_ERROR
from fastnp._core.sample import Sample
from fastnp._regression.sufficient import PieceMoments
from fastnp._regression.terms.specification import Specification
from fastnp._types import Floats, Ints, Matrix

if TYPE_CHECKING:
    from fastnp._regression.terms.penalties import Penalty

_CHUNK_VALUES = 1 << 19  # stored at one time
# Where more than this share of a design is filled, dense products beat sparse ones.
_DENSE_SHARE = 0.4
NO_FUNCTIONS = np.empty(0, dtype=np.int64)


class Diagonalised(NamedTuple):
    """With c = `change` u, a penalty is Σ `weights` u². One term's penalties share `change`."""

    change: Floats
    weights: Floats


class PenaltyMatrix(NamedTuple):
    """A penalty on working coefficients c: `unit` times the sum of (rows c)² or of |rows c|.

    The columns of `null` span exactly the coefficients on which it is zero.
    """

    rows: Design
    null: Floats
    unit: float = 1.0
    direction: int = 0  # which of a tensor product's
    spectrum: Diagonalised | None = None  # given if the term has other penalties too


class Placement(NamedTuple):
    """What a basis needs to know of the fit that it is placed for."""

    robust: bool = False  # whether the loss ignores how far out a wild value lies
    most_pieces: int | None = None  # of a spline by default; None if no penalty will smooth it
    margin: bool = False  # whether it is one basis of a tensor product


class Basis(Specification):
    """What `basis=` takes: a `TermBasis`, or a sum of them."""

    @property
    def names(self) -> tuple[str, ...] | None:
        """The only columns of x that it reads, if it names them."""
        return None

    @property
    def factors(self) -> tuple[int, ...]:
        """The positions of the columns that it takes as factors, whatever they hold."""
        return ()


class TermBasis(Basis):
    """A basis that can stand alone, or be one term of a sum."""

    curved: ClassVar[bool] = False  # whether it is a curve in one column

    @property
    def width(self) -> int:
        """How many columns it takes as a term of a sum."""
        return 1

    @abstractmethod
    def place(self, sample: Sample, placement: Placement) -> TermExpansion:
        """Fix the functions for this data."""

    @abstractmethod
    def default_penalty(self, robust: bool) -> Any:
        """What `penalty="auto"` means."""

    def takes(self, penalty: Penalty | None, shape: Any) -> bool:
        """Whether a penalty, or else a shape, given for a whole sum applies to this term."""
        return True

    def in_sum(self, sample: Sample) -> TermBasis:
        """This basis as a term of a sum or a product, on the `sample` of its own columns."""
        return self

    def spread(self, sample: Sample) -> Sequence[TermBasis] | None:
        """A basis for each column, if this one alone on such data stands for their sum."""
        return None


@dataclass(eq=False)
class Expansion:
    """Functions of x, of which a fit is a linear combination."""

    label: str  # for messages and summaries
    low: Floats  # the range of each column of x
    high: Floats
    size: int  # the number of working coefficients

    # Whether the functions are the columns of x, so that each coefficient is a slope.
    parametric = False
    # Whether each function is never negative and is zero on most of x. Its coefficient is then raw.
    local = False
    # Whether the first few functions make a basis of their own, so that later ones should yield.
    nested = False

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

    @property
    def offsets(self) -> Floats | float:
        """What was taken off each working function to centre it."""
        return 0.0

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

    def points_at(self, shares: Floats) -> Floats:
        """Points that lie these shares of the way along the range of each column."""
        return (self.low * (1 - shares) + self.high * shares).clip(self.low, self.high)

    def grid(self) -> Floats | None:
        """Sorted points that resolve every combination, if these are smooth curves in one x."""
        return None


class TermExpansion(Expansion):
    """A placed `TermBasis`."""

    directions = 1  # each has a strength of its own
    # Whether a penalty on the coefficients is to treat them all alike, the first included.
    exchangeable = False

    @property
    def smooth(self) -> bool:
        """Whether it is a curve or a surface, whose single coefficients mean little."""
        return not (self.parametric or self.exchangeable)

    @property
    def by_column(self) -> Sequence[TermExpansion]:
        """The basis in each of its columns."""
        return [self]

    @property
    def cycle(self) -> float:
        """The distance after which it repeats."""
        return math.inf

    def nearest(self, x: Floats) -> Floats:
        """The nearest values of its one column at which it is defined."""
        return x

    def points_at(self, shares: Floats) -> Floats:
        pairs = zip(self.by_column, super().points_at(shares).T, strict=True)
        return np.column_stack([own.nearest(x) for own, x in pairs])

    def names_in_sum(self, term: str) -> list[str]:
        """`names`, told apart from those of other terms."""
        return [name if name == term else f"{term}:{name}" for name in self.names]

    def entries(self, points: Matrix, derivative: int = 0, column: int = 0) -> tuple[Floats, Ints]:
        """The values that each row of the design stores, and their columns."""
        design = self.design(points, derivative, column)
        if isinstance(design, BandedDesign):
            return design.values, design.columns()
        return design.dense(), np.broadcast_to(np.arange(self.size), design.shape)

    def chosen(self, basis: TermBasis) -> TermBasis:
        """The `basis` that this was placed from, with what the data chose filled in."""
        return basis

    def lines(self) -> Floats:
        """Working coefficients that span the functions linear in x, the constant among them."""
        raise ValueError(
            f"against='linear' needs a basis that holds a line, and {self.label} has none"
        )

    def penalty_matrices(self, penalty: Any, sample: Sample) -> list[tuple[Penalty, PenaltyMatrix]]:
        """A penalty, or one for each direction, on the working coefficients."""
        if isinstance(penalty, list | tuple):
            raise ValueError(
                f"penalty must be a single one for {self.label}; a list is for Additive"
            )
        return [(penalty, penalty.on(self, sample))]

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


def design_of_entries(values: Floats, columns: Ints, size: int) -> Design:
    """The design whose rows hold `values` at `columns`."""
    design = PaddedDesign(values, columns, size)
    return DenseDesign(design.dense()) if values.shape[1] > _DENSE_SHARE * size else design


def sample_of_columns(sample: Sample, positions: Sequence[int]) -> Sample:
    """Some columns of x, with the weights."""
    if not isinstance(sample.x, np.ndarray):
        raise TypeError("x is a sparse matrix, which only Linear takes; pass x.toarray()")
    x, low, high = (values.take(positions, -1) for values in (sample.x, sample.low, sample.high))
    columns, distinct = columns_at(sample.columns, positions), sample.distinct
    distinct = distinct and tuple(distinct[position] for position in positions)
    return Sample(x, low, high, columns, weights=sample.weights, distinct=distinct)


def columns_at(columns: Columns, positions: Sequence[int]) -> Columns:
    """Some of the columns, which keep their labels."""
    labels, encodings = columns.labels, tuple(map(columns.encoding, positions))
    names = tuple(labels[position] for position in positions)
    return Columns(len(names), names, encodings if any(encodings) else None, columns.backend)


def read_days(value: Any, sample: Sample, name: str, *, span: bool = False) -> Any:
    """An option in the units of the one column of x. For dates, plain numbers count days."""
    read = read_span if span else read_position
    return read(value, sample.columns.encoding(), name) if is_time(value) else value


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
    name = "x" if sample.columns.names is None else f"column {sample.columns.names[0]!r} of x"
    if isinstance(sample.columns.encoding(), Levels):
        raise TypeError(
            f"{name} holds categories, and basis {label} needs numbers; use Categorical()"
        )
    if low == high:
        raise ValueError(f"{name} is constant, and basis {label} needs two values; use Linear()")
    return low, high


def power(base: float, exponent: float) -> float:
    """A power that overflows to infinity in silence."""
    return math.inf if exponent * math.log2(base) > 1023 else base**exponent
