"""From a sample and a model to coefficients: the part that both Gaussian fits share."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._core.intervals import Interval, critical_value
from fastnp._core.sample import Sample
from fastnp._regression.bases.expansion import Basis
from fastnp._regression.fit import BasisFit, Observed, name_aliased
from fastnp._regression.mean.constrained import fit_constrained
from fastnp._regression.mean.criteria import information
from fastnp._regression.mean.problem import Problem, Solution, sum_of_squares
from fastnp._regression.mean.smooth import fit_smooth
from fastnp._regression.model import build_model
from fastnp._types import Data

# Below this share of the total, a sum of squares from the normal equations has lost digits.
_CANCELLED = 1e-4


class GaussianFit(BasisFit):
    """A fit with Gaussian noise."""

    sigma: float
    df: float

    def prediction_interval(self, t: Data, confidence_level: float = 0.95) -> Interval:
        """An interval for a new observation at `t`, of weight 1 if weights are precisions."""
        queries = self._read(t)
        multiple = critical_value(confidence_level, self._residual_df)
        return self._around(queries, multiple * np.hypot(self._errors(queries.points), self.sigma))

    def _describe(self) -> dict[str, Any]:
        facts = {"basis": self._basis.label, "n": self._observed.n, "df": self.df}
        return facts | {"sigma": self.sigma} | super()._describe()

    def _facts(self) -> dict[str, Any]:
        return {"degrees of freedom": self.df, "sigma": self.sigma}


def estimate(
    sample: Sample, basis: Basis, penalty: Any, shape: Any = None
) -> tuple[Problem, Solution]:
    """Minimise the weighted sum of squares plus the penalties, under the shape.

    In a heavy tail of x, a spline's default pieces may be too long to follow the curve, and no band
    allows for that. But long pieces also smooth where data is scarce, so they are cut up only if
    the Schwarz criterion prefers it.
    """
    model = build_model(sample, basis, penalty, shape)
    found = _solve(Problem(sample, model))
    if any(block.tails > 1 for block in model.blocks):
        finer = build_model(sample, basis, penalty, shape, fine_tails=True)
        if finer.basis.size > model.basis.size:
            return min(found, _solve(Problem(sample, finer)), key=lambda each: _schwarz(*each))
    return found


def _schwarz(problem: Problem, solution: Solution) -> float:
    return float(information("sic", solution.df, solution.squares, problem))


def _solve(problem: Problem) -> tuple[Problem, Solution]:
    blocks, total = problem.blocks, problem.reduced.total
    if problem.model.shape is None and all(each.squared or each.strength == 0 for each in blocks):
        solution = fit_smooth(problem, blocks)
    else:
        solution = fit_constrained(problem)
    if solution.squares < _CANCELLED * total or total == 0:
        solution.squares = sum_of_squares(problem.residuals(solution.coef), problem.weights)
    return problem, solution


def in_raw_units(problem: Problem, solution: Solution, residual_df: float) -> dict[str, Any]:
    """The fields of a `GaussianFit`, but for `sigma`. The covariance is rescaled in place."""
    coef = solution.coef * problem.scale
    if problem.level is not None:
        coef += problem.shift * problem.level
    solution.covariance.unit *= problem.scale
    pairs = zip(solution.strengths, problem.blocks, strict=True)
    return {
        "strength": problem.model.reported([own / problem.strength_unit(b) for own, b in pairs]),
        "_basis": problem.basis,
        "_coef": coef,
        "_covariances": [solution.covariance],
        # Near interpolation, a fraction of a degree of freedom would make t overflow.
        "_residual_df": 1.0 if residual_df < 1 else residual_df,
        "_observed": Observed.of(problem.sample),
        "df": solution.df,
        "aliased": name_aliased(problem.basis, solution.aliased),
    }
