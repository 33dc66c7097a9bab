"""Criteria for least squares under absolute penalties.

Strengths fall along a path from the least that leaves only the null space (Friedman, Hastie and
Tibshirani, 2010), and degrees of freedom are those of Tibshirani and Taylor (2012).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._regression.influence import Influence, term_df
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.selection.gaussian import information, split_into_folds
from fastnp._regression.selection.search import Criterion, log_strength_for_df
from fastnp._regression.solvers.constrained import ConstrainedSystem
from fastnp._regression.sufficient import Reduced
from fastnp._types import Floats

_STEP = 10**0.2  # between strengths on a path
_PATH_LENGTH = 60
_STEPS_PAST_LAST_ZERO = 3
_LEAST_VALIDATED = 10  # observations
# A fit that leaves this share of the sum of squares interpolates; scores this close are tied.
_INTERPOLATES, _TIED = 1e-8, 1e-9
# A fit that leaves this share of the least validated error has already absorbed the noise.
_OVERFITTED = 0.02


class AbsoluteCriterion(Criterion):
    """The rule of each absolute penalty that has neither a strength nor a bound."""

    def __init__(self, loss: SquaredLoss, system: ConstrainedSystem) -> None:
        self._loss, self._system = loss, system
        self.open = [
            index
            for index, block in enumerate(loss.penalties)
            if block.open and not block.squared and block.bound is None
        ]
        self.most_sweeps = min(len(self.open), 2)

    def best(self, index: int, strengths: Sequence[float]) -> float:
        system, block = self._system, self._loss.penalties[index]
        rule, size = str(block.strength), self._loss.size
        if rule == "reml":
            raise ValueError("strength 'reml' needs a quadratic penalty; use 'gcv', 'cv' or 'sic'")
        # GCV overfits when the coefficients could nearly interpolate the data.
        wide = _LEAST_VALIDATED <= size < 2 * self._loss.basis.size
        validated = rule == "cv" or (rule == "auto" and wide)
        trial = [*strengths[:index], math.inf, *strengths[index + 1 :]]
        strength = system.least_to_flatten(block, system.solve(trial)[0]) * math.sqrt(_STEP)
        if block.given.df is not None:
            span = math.log(strength / _STEP**_PATH_LENGTH), math.log(strength)
            return math.exp(
                log_strength_for_df(partial(self._df, index, trial), block.given.df, span)
            )
        least, best, steps_without_zero = math.inf, strength, 0
        for _ in range(_PATH_LENGTH):
            trial[index] = strength
            try:
                coef = system.solve(trial)[0]
                score = self._validated(trial) if validated else self._informed(rule, trial, coef)
            except ConvergenceError:  # so weak a penalty leaves the fit undetermined
                break
            if score < least - _TIED * abs(score):
                least, best = score, strength
            if not system.has_zero(index, coef):
                steps_without_zero += 1
            squares = system.reduced.sum_of_squares(coef)
            exact = squares < _INTERPOLATES * system.reduced.total
            overfitted = validated and squares < _OVERFITTED * least
            if exact or overfitted or steps_without_zero > _STEPS_PAST_LAST_ZERO:
                break
            strength /= _STEP
        return best

    def _df(self, index: int, strengths: list[float], log: float) -> float:
        coef = self._system.solve([*strengths[:index], math.exp(log), *strengths[index + 1 :]])[0]
        place = self._loss.penalties[index].place
        return term_df(self._loss.model, Influence(np.ones(coef.size, dtype=bool)), place, coef)

    def _validated(self, strengths: Sequence[float]) -> float:
        share = 1 - 1 / max(len(self._folds), 2)  # of the summed loss, so of the strength too
        lighter = [strength * share for strength in strengths]
        return sum(test.sum_of_squares(fold.solve(lighter)[0]) for fold, test in self._folds)

    def _informed(self, rule: str, strengths: Sequence[float], coef: Floats) -> float:
        df = self._system.degrees_of_freedom(strengths, coef)
        return float(information(rule, df, self._system.reduced.sum_of_squares(coef), self._loss))

    @cached_property
    def _folds(self) -> list[tuple[ConstrainedSystem, Reduced]]:
        return [
            (ConstrainedSystem(training, self._loss.penalties, self._system.shape), test)
            for training, test in split_into_folds(self._loss)
        ]
