"""Penalties P(f), each given by a strength, a rule for one, a bound, or degrees of freedom."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import scipy

from fastnp._core.arrays import as_floats, is_sparse
from fastnp._core.design import BandedDesign, DenseDesign
from fastnp._core.options import read_choice, read_count, read_flag, read_positive, require_memory
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import Expansion, PenaltyMatrix, TermExpansion
from fastnp._regression.terms.specification import Specification
from fastnp._types import Data

RULES = ("auto", "reml", "gcv", "cv", "sic")
_MOST_ORDER = 11
# Eigenvalues below this share of the largest are the rounding of a zero.
_NULL_EIGENVALUE = 1e-14


class Penalty(Specification):
    """What `penalty=` takes. The objective is the summed loss plus ``strength * P(f)``."""

    squared: ClassVar[bool] = True  # or else a sum of absolute values
    on_coefficients: ClassVar[bool] = False  # whether it charges for each coefficient by itself
    on_all_terms: ClassVar[bool] = False  # whether it covers a whole sum, the intercept included

    if TYPE_CHECKING:  # each penalty has these fields, in its own order

        @property
        def strength(self) -> float | str: ...
        @property
        def bound(self) -> float | None: ...
        @property
        def df(self) -> float | None: ...

    def __post_init__(self) -> None:
        strength, bound = self.strength, self.bound
        if isinstance(strength, str):
            read_choice(strength, "strength", RULES)
        else:
            self._set(strength=read_positive(strength, "strength", or_zero=True))
        if bound is not None:
            if strength != "auto":
                raise ValueError("strength and bound each fix the other; give only one of them")
            self._set(bound=read_positive(bound, "bound", or_zero=True))
        if self.df is not None:
            if strength != "auto" or bound is not None:
                raise ValueError("df fixes the strength; leave out strength and bound")
            self._set(df=read_positive(self.df, "df"))

    @property
    def zero_on_lines(self) -> bool:
        """Whether a straight line costs nothing."""
        return False

    @abstractmethod
    def on(self, curve: TermExpansion, sample: Sample) -> PenaltyMatrix:
        """This penalty on the working coefficients of `curve`."""


class CoefficientPenalty(Penalty):
    """A penalty on each raw coefficient. On B-splines, `Term` then frees the constant."""

    on_coefficients: ClassVar[bool] = True

    strength: float | str = "auto"
    standardize: bool = False
    _: KW_ONLY
    bound: float | None = None
    df: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        read_flag(self.standardize, "standardize")

    def on(self, curve: Expansion, sample: Sample) -> PenaltyMatrix:
        scales = curve.deviations(sample) if self.standardize else curve.raw_units
        constant = curve.constant
        if constant is not None and np.count_nonzero(constant) == 1:
            scales = np.where(constant, 0.0, scales)
        held, free = np.flatnonzero(scales), np.flatnonzero(scales == 0)
        null = np.zeros((curve.size, free.size))
        null[free, np.arange(free.size)] = 1.0
        largest = float(scales.max()) or 1.0
        rows = BandedDesign(scales[held, None] / largest, held, curve.size)
        return PenaltyMatrix(rows, null, largest * largest if self.squared else largest)


class Ridge(CoefficientPenalty):
    """The sum of the squared coefficients. The overall level (the intercept) is free.

    Parameters
    ----------
    strength : float or {"auto", "reml", "gcv", "cv", "sic"}
        The multiple of the penalty that is added to the summed loss, or a rule that chooses it.
    standardize : bool
        Whether to multiply each coefficient by its column's standard deviation first, which
        makes the fit independent of the columns' units.
    bound : float, optional
        In place of `strength`: minimise the loss subject to ``P(f) <= bound``.
    df : float, optional
        In place of `strength`: the effective degrees of freedom that the term is to have.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Ridge(2.5)
    Ridge(strength=2.5)
    """


class Lasso(CoefficientPenalty):
    """The sum of the absolute coefficients. The overall level (the intercept) is free.

    The parameters are those of `Ridge`.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Lasso(bound=3, standardize=True)
    Lasso(standardize=True, bound=3)
    """

    squared: ClassVar[bool] = False


class DerivativePenalty(Penalty):
    """A penalty on a derivative of the curve."""

    strength: float | str = "auto"
    order: int = 2
    _: KW_ONLY
    bound: float | None = None
    df: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        least = 0 if self.squared else 1
        self._set(order=read_count(self.order, "order", least=least, most=_MOST_ORDER))

    @property
    def zero_on_lines(self) -> bool:
        return self.order > 1


class Roughness(DerivativePenalty):
    """The integral of the squared derivative of `order`, in the units of x; order 0 is ∫f².

    It runs over the knots of a `BSpline`, and over the range or period of a series. `strength`,
    `bound` and `df` are as for `Ridge`.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Roughness("gcv")
    Roughness(strength='gcv')
    """

    def on(self, curve: TermExpansion, sample: Sample) -> PenaltyMatrix:
        return curve.roughness(self.order)


class TotalVariation(DerivativePenalty):
    """The total variation of the derivative of ``order - 1``, through its B-spline coefficients.

    Order 1 favours steps. Order 2 favours straight pieces, and is zero on a line for any knots.
    `strength`, `bound` and `df` are as for `Ridge`.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.TotalVariation(0.5, order=1)
    TotalVariation(strength=0.5, order=1)
    """

    squared: ClassVar[bool] = False

    def on(self, curve: TermExpansion, sample: Sample) -> PenaltyMatrix:
        return curve.variation(self.order)


class Quadratic(Penalty):
    """``coef @ matrix @ coef``: any Gaussian prior precision.

    `matrix` is symmetric and positive semidefinite, with a row for every coefficient, the
    intercept included. `strength`, `bound` and `df` are as for `Ridge`.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Quadratic([[0, 0], [0, 1]], 10)
    Quadratic(matrix=[[0, 0], [0, 1]], strength=10)
    """

    on_all_terms: ClassVar[bool] = True

    matrix: Data
    strength: float | str = "auto"
    _: KW_ONLY
    bound: float | None = None
    df: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_sparse(self.matrix):
            require_memory(4 * self.matrix.shape[0] ** 2, "matrix", "use fewer coefficients")
        matrix = as_floats(
            self.matrix.toarray() if is_sparse(self.matrix) else self.matrix, "matrix"
        )
        if not (
            matrix.ndim == 2 and len(matrix) == len(matrix.T) > 0 and np.isfinite(matrix).all()
        ):
            raise ValueError(f"matrix must be square and finite; got shape {matrix.shape}")
        if np.abs(matrix - matrix.T).max() > 1e-8 * np.abs(matrix).max():
            raise ValueError("matrix must be symmetric; for a difference matrix D, pass D.T @ D")
        self._set(matrix=matrix / 2 + matrix.T / 2)

    def on(self, curve: Expansion, sample: Sample) -> PenaltyMatrix:
        to_raw = curve.raw(np.eye(curve.size))
        if len(self.matrix) != len(to_raw):
            raise ValueError(
                f"matrix has {len(self.matrix)} rows but the basis has {len(to_raw)} coefficients, "
                "any intercept included; give it one row for each"
            )
        scales = np.sqrt(np.abs(np.diag(self.matrix)))
        scales[scales == 0] = 1.0
        values, vectors = np.linalg.eigh(self.matrix / scales / scales[:, None])
        if values[0] < -1e-8 * values[-1]:
            raise ValueError("matrix must be positive semidefinite, but has a negative eigenvalue")
        held = values > _NULL_EIGENVALUE * values[-1]
        rows = (vectors[:, held] * np.sqrt(values[held])).T * scales @ to_raw
        null = scipy.linalg.lu_solve(
            scipy.linalg.lu_factor(to_raw), vectors[:, ~held] / scales[:, None]
        )
        return PenaltyMatrix(DenseDesign(rows), null)
