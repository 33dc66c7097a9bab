"""Effective degrees of freedom, term by term (Hastie and Tibshirani, 1990)."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.design import DenseDesign, Design
from fastnp._regression.covariance import Covariance
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.constrained import at_zero
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.terms.model import Model
from fastnp._types import Bools, Floats

_LEAST_SHRINKAGE = 1e-30  # the square of a singular value that is only rounding


@dataclass(eq=False)
class Influence:
    """How one curve follows its data: the matrix A⁻¹H, for H the curvature of the loss.

    Without a penalty, that is 1 for each coefficient that is `live`, and the others may be absent.
    """

    live: Bools
    bread: Covariance | None = None  # A⁻¹
    curvature: Design | None = None  # rows whose cross-products are H
    # The fit of the linear smoother with that matrix, if the penalties' own fit is not linear.
    smoothed: Floats | None = None

    @classmethod
    def of_least_squares(cls, loss: SquaredLoss, solution: Solution) -> Influence:
        live = np.ones(loss.basis.size, dtype=bool)
        live[last_places(solution.aliased)] = False
        if solution.prior is None:
            return cls(live)
        return cls(live, solution.covariance, loss.reduced.design)

    @classmethod
    def of_quantile(
        cls, local: QuadraticApproximation, strengths: Floats, *, as_in_covariance: bool = False
    ) -> Influence:
        """An absolute penalty holds its zeros fixed, or else curves as it does in the errors."""
        if not (local.noise.unit and local.live.any() and np.any(strengths)):
            return cls(local.live)
        dispersions = local.dispersions if as_in_covariance else None
        bread = local.bread(*local.penalty_roots(local.noise.coef, strengths, dispersions))
        curvature, smoothed = DenseDesign(Cholesky.of(local.curvature).root()), None
        if as_in_covariance and not all(block.squared for block in local.loss.penalties):
            smoothed = local.newton_step(bread)
        return cls(local.live, Covariance(1.0, bread), curvature, smoothed)

    @cached_property
    def _diagonal(self) -> Floats:
        if self.bread is None or self.curvature is None:
            return self.live.astype(np.float64)
        return self.bread.influence(self.curvature)

    def df(self, place: slice) -> float:
        """The trace of the matrix over some coefficients."""
        return float(self._diagonal[place].sum())

    def sampling_root(self, place: slice) -> Floats:
        """Some rows of a root of A⁻¹HA⁻¹, the covariance between samples under the model."""
        assert self.bread is not None
        assert self.curvature is not None
        return self.curvature.times(self.bread.times(self._unit_columns(place))).T

    def test_rank(self, place: slice) -> float:
        """The trace of 2M - M², which allows for smoothing bias."""
        if self.bread is None or self.curvature is None:
            return self.df(place)
        curved = self.curvature.stored().T @ self.curvature.times(self._unit_columns(place))
        squared = np.vdot(
            self.sampling_root(place).T, self.curvature.times(self.bread.times(curved))
        )
        return 2 * self.df(place) - float(squared)

    def _unit_columns(self, place: slice) -> Floats:
        return np.eye(self.live.size, place.stop - place.start, -place.start)


def weakening(shrinkage: Floats, df: float) -> float:
    """What divides a strength so that the matrix with these eigenvalues has a trace of `df`.

    It is 1 if the trace is that already, or more. `df` must be less than their number.
    """
    logits = scipy.special.logit(shrinkage.clip(_LEAST_SHRINKAGE, 1))

    def excess(log: float) -> float:
        return scipy.special.expit(logits + log).sum() - df

    if excess(0.0) >= 0:
        return 1.0
    return math.exp(scipy.optimize.brentq(excess, 0.0, -2 * math.log(_LEAST_SHRINKAGE)))


def last_places(directions: Iterable[Floats]) -> list[int]:
    """For each direction, its last coefficient that does not stand for an earlier one."""
    places: set[int] = set()
    for direction in directions:
        places.update([j for j in np.flatnonzero(direction).tolist() if j not in places][-1:])
    return sorted(places)


def term_df(model: Model, influence: Influence, place: slice, coef: Floats) -> float:
    """The degrees of freedom of `coef[place]`, less any that kinks and shapes hold at zero."""
    size, blocks = place.stop - place.start, model.penalties_on(place)
    edges = [block.embedded(coef.size) for block in blocks if not block.squared]
    edges += [] if model.shape is None else [model.shape]
    if not edges:
        return influence.df(place)
    rows, constant = scipy.sparse.vstack(edges, format="csr"), model.free_constant()
    if constant is not None:  # y may lie far from zero
        coef = coef - constant * (constant @ coef / (constant @ constant))
    tight = rows[at_zero(rows, coef / (np.abs(coef).max() or 1.0))][:, place]
    tight = tight[np.diff(tight.indptr) > 0]
    if np.diff(tight.indptr).max(initial=0) > 1:
        gram = (tight.T @ tight).toarray()
        free = float(size - Cholesky.of(gram, PIVOT_ROUNDING * size).rank)
    else:
        free = float(size - np.unique(tight.indices).size)
    kinked = any(not block.squared for block in blocks)
    return min(free, float(influence.live[place].sum()) if kinked else influence.df(place))
