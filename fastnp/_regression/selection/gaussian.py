"""Criteria for least squares under quadratic penalties.

They are restricted likelihood (Wood, 2011), generalised cross-validation (Craven and Wahba, 1979),
Schwarz's (1978) criterion, cross-validation, and a bound on the penalty.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._regression.influence import Influence
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.selection.folds import held_out_shares
from fastnp._regression.selection.search import Criterion, log_strength_for_df, smooth_minimum
from fastnp._regression.solvers.absorbing import AbsorbingSystem
from fastnp._regression.solvers.dense import DenseSystem
from fastnp._regression.solvers.projection import project
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.solvers.system import Path, System, build_system
from fastnp._regression.sufficient import Reduced, sum_of_squares
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats, Matrix

# Strengths have converged when none moves by more than this share, under a rule and under a bound.
_TOLERANCE, _BOUND_TOLERANCE = 1e-3, 1e-9
_SWEEPS, _BOUND_SWEEPS = 30, 2000
_ROOT_TOLERANCE = 1e-11
_VALIDATION_STEP = 2.0  # each of these scores is a pass over the data, or a refit
# In log strength, before a path's span there is as good as no penalty, and past it only rounding.
_BEFORE_SPAN, _PAST_SPAN = 10.0, 20.0
# A sum of squares below this share of the total is rounding error.
_ROUNDING = 1e-15


class QuadraticCriterion(Criterion):
    """Each penalty's own rule or bound.

    Bounds are met by the solution's projection on the `shape`, of which rules take no notice.
    """

    def __init__(
        self,
        loss: SquaredLoss,
        system: System,
        penalties: Sequence[PenaltyBlock],
        shape: Matrix | None,
    ) -> None:
        self._loss, self._system, self._penalties, self._shape = loss, system, penalties, shape
        self.open = [index for index, block in enumerate(penalties) if block.open]
        self.slack: set[int] = set()  # the bounds that do not bind
        bounded = [penalties[index].bound is not None for index in self.open]
        self.most_sweeps = _BOUND_SWEEPS if any(bounded) else _SWEEPS
        self.must_converge = all(bounded)
        self._joint: list[int] = []
        if len(self.open) > 1 and isinstance(system, DenseSystem | AbsorbingSystem):
            self._joint = [index for index in self.open if _is_plain_reml(penalties[index])]
            if isinstance(system, AbsorbingSystem) and system.factor in self._joint:
                self._joint.remove(system.factor)  # its strength changes the other terms' data
            self._reml = system.restricted_likelihood(loss.size, _least_sum(loss))
            self._started = False
        self._folds = []
        if loss.clusters is not None and any(block.strength == "cv" for block in penalties):
            self._folds = [
                (build_system(training, loss.basis, penalties), test)
                for training, test in split_into_folds(loss)
            ]

    def best_jointly(self, strengths: list[float]) -> list[float]:
        if not self._joint:
            return strengths
        if not self._started:
            strengths, self._started = self._flexible(strengths), True
        found = self._reml.minimise(strengths, self._joint)
        others = [index for index in self.open if index not in self._joint]
        if found is None:  # the scan of one strength at a time reaches further
            self.open, self._joint = sorted(others + self._joint), []
            return strengths
        self.open = others
        return found

    def _flexible(self, strengths: list[float]) -> list[float]:
        """A start at which each open penalty weighs as much as the data on a typical function."""
        zeros, strengths = np.zeros(self._loss.basis.size), strengths.copy()
        data = self._loss.reduced.normal_equations(zeros).diagonal
        for index in self.open:
            rows, place = self._penalties[index].rows, self._penalties[index].place
            prior = rows.normal_equations(zeros[place], np.zeros(rows.shape[0])).diagonal
            ratios = np.sort(data[place][prior > 0] / prior[prior > 0])
            strengths[index] = ratios.item(ratios.size // 2) or strengths[index]
        return strengths

    def converged(self, before: Sequence[float], after: Sequence[float]) -> bool:
        def still(index: int) -> bool:
            tolerance = _TOLERANCE if self._penalties[index].bound is None else _BOUND_TOLERANCE
            return math.isclose(before[index], after[index], rel_tol=tolerance)

        steps = len(self.open) + bool(self._joint)
        return steps <= 1 or all(i in self.slack or still(i) for i in self.open)

    def best(self, index: int, strengths: Sequence[float]) -> float:
        block, path = self._penalties[index], self._system.path(index, strengths)

        def varied(log: float) -> list[float]:
            return [*strengths[:index], math.exp(log), *strengths[index + 1 :]]

        def validated(logs: Floats) -> Floats:
            errors = [self._prediction_error(varied(log)) for log in logs]
            return self._loss.size * np.log(np.add(errors, 1e-300))

        def penalty(log: float) -> float:
            if self._shape is None:
                return path.penalty(log)
            if log > path.span[1] + _PAST_SPAN:
                raise ConvergenceError("bound is lost in the rounding of the coefficients")
            coef = project(self._loss.reduced, self._system.solve(varied(log)), self._shape)
            return sum_of_squares(block.rows.times(coef[block.place]))

        if block.bound is not None:
            log = _least_within(block.bound, penalty, path.span)
            self.slack.discard(index)
            if log == path.span[0] - _BEFORE_SPAN and path.determined:
                self.slack.add(index)
        elif block.given.df is not None:
            log = log_strength_for_df(
                lambda log: self._df(block, varied(log)), block.given.df, path.span
            )
        elif block.strength == "auto":
            log = self._best_by_rule("reml", path, path.span)
        elif block.strength == "cv":
            log = smooth_minimum(validated, path.span, max(path.step, _VALIDATION_STEP))
        else:
            log = self._best_by_rule(str(block.strength), path, path.span)
        return math.exp(log)

    def _best_by_rule(self, rule: str, path: Path, span: tuple[float, float]) -> float:
        loss = self._loss

        def score(logs: Floats) -> Floats:
            if rule != "reml":
                return loss.size * information(rule, *path.fit(logs), loss)
            # Minus twice the restricted log-likelihood, with the noise variance profiled out.
            determinants, squares = path.likelihood(logs)
            return max(loss.size - path.nullity, 0.0) * _log_squares(squares, loss) + determinants

        return smooth_minimum(score, span, path.step)

    def _df(self, block: PenaltyBlock, strengths: Sequence[float]) -> float:
        solution = self._system.solve(strengths)
        if block.place.start == 0:
            return solution.df
        return Influence.of_least_squares(self._loss, solution).df(block.place)

    def _prediction_error(self, strengths: Sequence[float]) -> float:
        if not self._folds:
            return _leave_one_out(self._loss, self._system.solve(strengths))
        return sum(test.sum_of_squares(fold.solve(strengths).coef) for fold, test in self._folds)


def information(rule: str, df: Any, squares: Any, loss: SquaredLoss) -> Floats:
    """The logarithm of GCV, or the Schwarz criterion for each observation."""
    fit, size = _log_squares(squares, loss), loss.size
    if rule == "sic":  # it falls without limit near interpolation, so stay well away
        return np.where(df <= size / 2, fit + df * math.log(size) / size, np.inf)
    return np.where(df <= size - 1, fit - 2 * np.log(np.maximum(size - df, 1e-3)), np.inf)


def split_into_folds(loss: SquaredLoss) -> list[tuple[Reduced, Reduced]]:
    """Training and test data for each fold."""
    return [
        (loss.reduce(loss.weighted(1 - share)), loss.reduce(loss.weighted(share)))
        for share in held_out_shares(loss.sample)
    ]


def _log_squares(squares: Any, loss: SquaredLoss) -> Floats:
    return np.log(squares + _least_sum(loss))


def _least_sum(loss: SquaredLoss) -> float:
    return _ROUNDING * loss.reduced.total + 1e-300


def _is_plain_reml(block: PenaltyBlock) -> bool:
    automatic = block.strength == "auto" and block.bound is None
    return automatic or block.strength == "reml"


def _leave_one_out(loss: SquaredLoss, solution: Solution) -> float:
    """The summed squared error of each observation, predicted from the others."""
    errors = loss.y()
    for rows, design in loss.chunks(solution.covariance.width):
        loadings = solution.covariance.loadings(design)
        leverages = np.einsum("ij,ij->i", loadings, loadings)
        if loss.weights is not None and not loss.counted:
            leverages *= loss.weights[rows]
        errors[rows] -= design.times(solution.coef)
        errors[rows] /= np.maximum(1 - leverages, 1e-8)
    return sum_of_squares(errors, loss.weights)


def _least_within(
    bound: float, penalty: Callable[[float], float], span: tuple[float, float]
) -> float:
    """The least log strength at which `penalty`, a function of it, is within `bound`."""
    if bound == 0:
        return math.inf

    def excess(log: float) -> float:
        return math.log(penalty(log) / bound + 1e-300)

    low, high = span[0] - _BEFORE_SPAN, span[1]
    if excess(low) <= 0:
        return low
    while (above := excess(high)) > 0:
        high += above / 2 + 1  # out here the penalty falls as 1/λ²
    root = scipy.optimize.brentq(excess, low, high, xtol=_ROOT_TOLERANCE, maxiter=500)
    return root + 2 * _ROOT_TOLERANCE
