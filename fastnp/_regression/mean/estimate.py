"""From a sample and a model to coefficients: the part that both Gaussian fits share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.intervals import Interval, critical_value
from fastnp._core.sample import Sample
from fastnp._regression.bases.expansion import Basis
from fastnp._regression.covariance import Covariance
from fastnp._regression.fit import BasisFit, Observed, name_aliased
from fastnp._regression.mean.constrained import fit_constrained
from fastnp._regression.mean.criteria import information
from fastnp._regression.mean.reduction import Problem, Reduced, pose, reduce, sum_of_squares
from fastnp._regression.mean.smooth import fit_smooth
from fastnp._regression.mean.system import Solution
from fastnp._regression.model import Block, Model, build_model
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


class Estimate(NamedTuple):
    """A solved problem, in working units."""

    model: Model
    problem: Problem
    reduced: Reduced
    solution: Solution
    strengths: list[float]

    def spare(self, used: float) -> float:
        """The degrees of freedom that `used` leaves for the noise; NaN if there are none."""
        rows = self.problem.size if self.problem.counted else self.problem.sample.n
        # Very unequal sampling weights can put Kish's size below the number of coefficients.
        left = max(self.problem.size - used, min(rows - used, 1.0))
        return left if left > 1e-8 else math.nan

    @property
    def noise_unit(self) -> float:
        """The noise of an observation of weight 1, in the units of y, for a working noise of 1."""
        precision = self.problem.sample.weight_type == "precision"
        return self.problem.scale / (math.sqrt(self.problem.weight_scale) if precision else 1.0)

    def fields(self, covariance: Covariance, sigma: float, residual_df: float) -> dict[str, Any]:
        """Those of a `GaussianFit`, from a working covariance and a working noise."""
        problem, basis = self.problem, self.model.basis
        coef = self.solution.coef * problem.scale
        if problem.level is not None:
            coef += problem.shift * problem.level
        strengths = [
            strength / _strength_unit(block, problem)
            for block, strength in zip(self.model.blocks, self.strengths, strict=True)
        ]
        return {
            "strength": self.model.reported(strengths),
            "_basis": basis,
            "_coef": coef,
            "_covariances": [covariance.times(problem.scale)],
            # Near interpolation, a fraction of a degree of freedom would make t overflow.
            "_residual_df": 1.0 if residual_df < 1 else residual_df,
            "_observed": Observed.of(self.problem.sample),
            "sigma": sigma * self.noise_unit,
            "df": self.solution.df,
            "aliased": name_aliased(basis, self.solution.aliased),
        }


def estimate(sample: Sample, basis: Basis, penalty: Any, shape: Any = None) -> Estimate:
    """Minimise the weighted sum of squares plus the penalties, under the shape.

    In a heavy tail of x, a spline's default pieces may be too long to follow the curve, and no band
    allows for that. But long pieces also smooth where data is scarce, so they are cut up only if
    the Schwarz criterion prefers it.
    """
    found = _solve(sample, build_model(sample, basis, penalty, shape))
    if not any(block.fences for block in found.model.blocks):
        return found
    finer = build_model(sample, basis, penalty, shape, fine_tails=True)
    if finer.basis.size == found.model.basis.size:
        return found
    return min(found, _solve(sample, finer), key=_schwarz)


def _schwarz(found: Estimate) -> float:
    df, squares = np.array(found.solution.df), np.array(found.solution.squares)
    return float(information("sic", df, squares, found.problem.size, found.reduced.total))


def _solve(sample: Sample, model: Model) -> Estimate:
    problem = pose(sample, model)
    reduced = reduce(problem)
    blocks = [_in_working_units(block, problem) for block in model.blocks]
    if model.shape is None and all(block.squared or block.strength == 0 for block in blocks):
        solution, strengths = fit_smooth(problem, reduced, blocks)
    else:
        solution, strengths = fit_constrained(problem, reduced, blocks, model.shape)
    if solution.squares < _CANCELLED * reduced.total or reduced.total == 0:
        squares = sum_of_squares(problem.residuals(solution.coef), problem.weights)
        solution = solution._replace(squares=squares)
    return Estimate(model, problem, reduced, solution, strengths)


def _strength_unit(block: Block, problem: Problem) -> float:
    return problem.weight_scale / (1.0 if block.squared else problem.scale)


def _in_working_units(block: Block, problem: Problem) -> Block:
    if block.bound is not None:
        bound = block.bound / problem.scale / (problem.scale if block.squared else 1.0)
        return block._replace(bound=bound)
    if isinstance(block.strength, str):
        return block
    return block._replace(strength=block.strength * _strength_unit(block, problem))
