"""Newton's method on the restricted likelihood, in several log strengths at once (Wood, 2011).

The problem is a ridge regression: |y - Xu|² + rest + Σ_i D_i u_i², with D = Σ_k λ_k weights[k].
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._types import Floats

_MOST_STEPS, _MOST_HALVINGS, _LONGEST_STEP = 60, 12, 4.0
_TOLERANCE = 1e-6  # of the last fall in the score, which leaves about as much in a log strength
# From a strength that halves the term's smoothest function, the fit is the null space's this far
# above. This far below, the normal equations lose their digits.
_ABOVE, _BELOW = 14.0, 30.0
# With less freedom than this left, the score is a quadratic in 1/λ.
_NEARLY_FLAT = 0.3
_ROUNDING = 1e-24  # of a sum of squares that is zero
_NO_FREEDOM = 1e-3
_LEAST_CURVATURE = 1e-3  # in the Hessian scaled to a unit diagonal


class _Point(NamedTuple):
    logs: Floats
    score: float  # minus twice the log-likelihood, with the variance profiled out
    squares: float  # penalised
    shares: Floats  # of each penalty in each D_i
    coef: Floats  # √D u
    factor: Floats  # of I + D^-½ X'X D^-½


class RestrictedLikelihood:
    """`residual_df` counts the observations less the unpenalised coefficients."""

    def __init__(self, triangle: Floats, rest: float, weights: Floats, residual_df: float) -> None:
        """`triangle` is the factor R of [N, X, y], where N is unpenalised."""
        nullity = triangle.shape[1] - 1 - weights.shape[1]
        table = triangle[nullity:, nullity:]
        self._x, self._y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
        self._rest, self._weights, self._df = rest, weights, residual_df
        self._gram, self._moment = self._x.T @ self._x, self._y @ self._x
        inverses = np.divide(1, weights, np.zeros(weights.shape), where=weights > 0)
        left, whole = inverses @ self._gram.diagonal(), inverses @ (triangle**2).sum(0)[nullity:-1]
        self._halving = np.log(left + 1e-300)
        self._informed = left > _ROUNDING * whole  # unless N fits all that the term could

    @np.errstate(all="ignore")  # a point that overflows has no score, and is passed over
    def minimise(self, strengths: Sequence[float], free: list[int]) -> list[float] | None:
        """`strengths` with the `free` ones at a minimum; None if this method cannot reach one."""
        if not self._informed[free].all():
            return None
        low, high = self._halving[free] - _BELOW, self._halving[free] + _ABOVE
        logs = np.log(strengths)
        logs[free] = logs[free].clip(low, high)
        point = self._at(logs)
        for _ in range(_MOST_STEPS):
            if point is None or (point.logs[free] <= low).any():
                return None
            inverse = scipy.linalg.lapack.dpotri(point.factor, lower=True)[0]
            inverse += np.tril(inverse, -1).T
            step = self._step(point, inverse, free, high)
            lower = self._descended(point, free, step, low, high) or point
            if point.score - lower.score > _TOLERANCE:
                point = lower
            elif flatter := self._flattened(point, inverse, free, high):
                point = flatter
            else:
                return np.exp(lower.logs).tolist()
        return None

    def _at(self, logs: Floats) -> _Point | None:
        parts = np.exp(logs.clip(max=600))[:, None] * self._weights
        diagonal = parts.sum(axis=0)
        shrinks = diagonal**-0.5
        matrix = self._gram * shrinks * shrinks[:, None]
        matrix.flat[:: len(matrix) + 1] += 1
        factor, coef, failed = scipy.linalg.lapack.dposv(
            matrix.T, self._moment * shrinks, lower=True, overwrite_a=True
        )
        residuals = self._y - self._x @ (coef * shrinks)
        squares = self._rest + residuals @ residuals + coef @ coef
        score = self._df * np.log(squares) + 2 * np.log(factor.diagonal()).sum()
        if failed or not math.isfinite(score):
            return None
        return _Point(logs, score, squares, parts / diagonal, coef, np.tril(factor))

    def _step(self, point: _Point, inverse: Floats, free: list[int], high: Floats) -> Floats:
        """Newton's step, with the Hessian made positive definite."""
        shares, scale = point.shares[free], self._df / point.squares
        pulls = shares * point.coef
        penalties, df = pulls @ point.coef, shares @ (1 - inverse.diagonal())
        gradient = scale * penalties - df
        hessian = np.diag(gradient) + shares @ (shares - shares @ (inverse * inverse)).T
        hessian -= scale * (
            2 * pulls @ inverse @ pulls.T + np.outer(penalties, penalties) / point.squares
        )
        # On the flat, a term goes straight to its null space, or back to a little freedom.
        flat = (gradient <= 0) & (df < _NEARLY_FLAT) & (hessian.diagonal() <= -2 * gradient)
        step = np.where(
            gradient <= 0, high - point.logs[free], np.log(df.clip(1e-9) / _NEARLY_FLAT)
        )
        moving = np.flatnonzero(~flat & (df > _NO_FREEDOM))
        if moving.size:
            units = np.maximum(np.abs(hessian.diagonal()), np.abs(gradient))[moving] ** -0.5
            values, vectors = np.linalg.eigh(hessian[moving][:, moving] * units * units[:, None])
            turned = (
                (gradient[moving] * units) @ vectors / np.maximum(np.abs(values), _LEAST_CURVATURE)
            )
            step[moving] = -units * (vectors @ turned)
            step[moving] /= max(np.abs(step[moving]).max() / _LONGEST_STEP, 1)
        return step

    def _descended(
        self, point: _Point, free: list[int], step: Floats, low: Floats, high: Floats
    ) -> _Point | None:
        for halvings in range(_MOST_HALVINGS):
            logs = point.logs.copy()
            logs[free] = (logs[free] + step / 2**halvings).clip(low, high)
            trial = self._at(logs)
            if trial and trial.score <= point.score + _TOLERANCE:
                return trial
        return None

    def _flattened(
        self, point: _Point, inverse: Floats, free: list[int], high: Floats
    ) -> _Point | None:
        """A better point with one term in its null space, where the score can dip again."""
        for index, top in zip(free, high, strict=True):
            if point.logs[index] < top:
                held = np.flatnonzero(self._weights[index])
                block, coef = inverse[held[:, None], held], point.coef[held]
                factor, solved, failed = scipy.linalg.lapack.dposv(block, coef)
                change = self._df * np.log1p(coef @ solved / point.squares)
                if not failed and change + 2 * np.log(factor.diagonal()).sum() < -_TOLERANCE:
                    logs = point.logs.copy()
                    logs[index] = top
                    return self._at(logs)
        return None
