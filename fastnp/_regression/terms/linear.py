"""The columns of x as they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.encoding import Levels
from fastnp._core.options import read_flag, require_memory
from fastnp._core.rank import COLUMN_ERROR
from fastnp._core.sample import Sample
from fastnp._core.standardisation import robust_standardisation, standardisation
from fastnp._regression.terms.categorical import Categorical
from fastnp._regression.terms.expansion import Placement, TermBasis, TermExpansion, columns_at
from fastnp._regression.terms.penalties import Penalty
from fastnp._types import Floats, Matrix

# An outlier of a working column stays under this power of two, so that its square is finite.
_MOST_BITS = 400


class Linear(TermBasis):
    """The columns of x, dense or SciPy sparse: also the way to bring your own basis.

    Parameters
    ----------
    intercept : bool
        Whether to add a constant, whose coefficient comes first.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Linear(intercept=False)
    Linear(intercept=False)
    """

    intercept: bool = True

    def __post_init__(self) -> None:
        read_flag(self.intercept, "intercept")

    def default_penalty(self, robust: bool) -> None:
        return None

    def takes(self, penalty: Penalty | None, shape: Any) -> bool:
        return shape not in ("convex", "concave") if penalty is None else not penalty.zero_on_lines

    def in_sum(self, sample: Sample) -> TermBasis:
        return Categorical() if isinstance(sample.columns.encoding(), Levels) else Linear()

    def spread(self, sample: Sample) -> list[TermBasis] | None:
        if not any(isinstance(each, Levels) for each in sample.columns.encodings or ()):
            return None
        return [Linear()] * sample.columns.width

    def place(self, sample: Sample, placement: Placement) -> LinearExpansion:
        low, high, intercept = sample.low, sample.high, bool(self.intercept)
        if low.size == 0 and not intercept:
            raise ValueError("x has no column, so there is nothing to fit; keep the intercept")
        if placement.margin:  # its penalties depend on these units, so they follow x's exactly
            centre, factor = low / 2 + high / 2, 2 / np.where(high > low, high - low, 2.0)
        elif placement.robust:
            centre, factor = robust_standardisation(sample.x, centred=intercept)
            factor = np.minimum(
                factor, np.ldexp(1.0, _MOST_BITS - np.maximum(np.frexp(high - low)[1], -500))
            )
        else:
            centre, factor = standardisation(sample.x, low, high, centred=intercept)
        return LinearExpansion(
            "Linear", low, high, low.size + intercept, intercept, centre, factor, sample.columns
        )


@dataclass(eq=False)
class LinearExpansion(TermExpansion):
    """Working functions 1 and (x - centre) factor."""

    parametric = nested = True

    intercept: bool
    centre: Floats
    factor: Floats
    columns: Columns

    @property
    def names(self) -> list[str]:
        return ["intercept"] * self.intercept + list(self.columns.labels)

    @property
    def constant(self) -> Floats | None:
        return super().constant if self.intercept else None

    @property
    def row_width(self) -> int:
        return 2  # true of one column, and the design of more is a view of x

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> Design:
        if derivative:
            # Each column's derivative has a design of all the columns.
            require_memory(self.size**2, "derivative", "read the slopes from coef")
            slope = np.eye(1, self.size, column + self.intercept) * self.factor[column]
            missing = (points != points).sum(axis=1).reshape(-1, 1) > 0
            return DenseDesign(np.where(missing, np.nan, slope * (derivative == 1)))
        if isinstance(points, np.ndarray):
            return DenseDesign(points, self.intercept, self.centre, self.factor)
        ones = scipy.sparse.csr_array(np.ones((points.shape[0], 1)))
        centred = points - ones @ scipy.sparse.csr_array(self.centre[None])
        return SparseDesign(self.design_matrix(scipy.sparse.csr_array(centred * self.factor)))

    def raw(self, coef: Floats) -> Floats:
        raw = coef.astype(np.float64)
        slopes = raw[int(self.intercept) :].T
        slopes *= self.factor
        if self.intercept:
            raw[0] -= slopes.dot(self.centre)
        return raw

    def raw_rows(self) -> SparseDesign:
        rows = scipy.sparse.diags_array(self.raw_units, format="csr")
        if self.intercept:
            level = scipy.sparse.csr_array(np.append(1.0, -self.centre * self.factor)[None])
            rows = scipy.sparse.vstack([level, rows[1:]], format="csr")
        return SparseDesign(rows)

    @property
    def raw_units(self) -> Floats:
        return np.concatenate([np.ones(int(self.intercept)), self.factor])

    def deviations(self, sample: Sample) -> Floats:
        """Where columns outnumber rows, those of zeros count as 1: too many to be left free."""
        deviations = super().deviations(sample)
        if self.size > sample.n:
            empty = (self.low == self.high) & (self.low == self.centre)
            deviations[int(self.intercept) :][empty] = 1.0
        return deviations

    @property
    def offsets(self) -> Floats:
        return np.concatenate([np.zeros(int(self.intercept)), self.centre * self.factor])

    def rounding(self, lengths: Floats) -> Floats:
        errors = COLUMN_ERROR * lengths
        if self.intercept:  # x was rounded before it was centred
            errors[1:] += np.spacing(np.abs(self.centre)) * self.factor * lengths[0]
        return errors

    def column(self, index: int) -> LinearExpansion:
        """The constant and one of the columns."""
        one = slice(index, index + 1)
        return LinearExpansion(
            "Linear", self.low[one], self.high[one], 2, True, self.centre[one], self.factor[one],
            columns_at(self.columns, [index]),
        )  # fmt: skip

    def lines(self) -> Floats:
        return np.eye(self.size)

    def contrasts(self, gram: Floats) -> Floats:
        return np.eye(self.size)[self.intercept :]  # the slopes

    def design_matrix(self, points: Matrix) -> Matrix:
        ones = np.ones((points.shape[0], int(self.intercept)))
        if isinstance(points, np.ndarray):
            return np.hstack([ones, points])
        return scipy.sparse.hstack([scipy.sparse.csr_array(ones), points], format="csr")

    def shape_rows(self, derivative: int) -> Design:
        if derivative > 1:
            raise ValueError(
                "shape convex or concave says nothing about Linear, which is both; "
                "use basis=BSpline()"
            )
        return SparseDesign(
            scipy.sparse.eye_array(self.low.size, self.size, k=int(self.intercept), format="csr")
        )

    def grid(self) -> Floats | None:
        if self.low.size != 1:
            return None
        share = np.linspace(0, 1, 101)
        return self.low[0] * (1 - share) + self.high[0] * share
