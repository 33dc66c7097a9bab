"""The criterion for the strengths of quantile curves.

A rule scores a whole grid of strengths at once, and all the curves share the choice.
"""

from __future__ import annotations

import dataclasses
import math
import statistics
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._core.spread import quantiles
from fastnp._regression.influence import Influence, term_df
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.sparsity import Noise, estimate_noise
from fastnp._regression.selection.quantile_scores import read_rule
from fastnp._regression.selection.search import (
    Criterion,
    akaike_mean,
    choose_strengths,
    log_strength_for_df,
)
from fastnp._types import Floats

# Neighbouring levels say nearly the same about smoothness, so a few stand for many.
_MOST_LEVELS = 3
# The grid runs from this many times what leaves no freedom to this many times too weak to matter.
_MARGIN = 20.0
# Between neighbours on the grid, the penalty's curvature changes by this factor or more.
_STEP = 5.0
_MOST_STEPS = 20
_DF_REACH = 100.0  # how far past the grid a strength for given degrees of freedom may lie
_FIRST_GUESS = 0.6  # of the way down the grid
_MOST_SWEEPS = 3
# A sweep that changes the size of the residuals by more than this had the wrong noise.
_NOISE_CHANGE = 1.5
# Only an outlier's side moves a fit. Past this many spreads, its loss would round the others away.
_FURTHEST = 1e8
_PLENTY = 100  # observations for each coefficient


def quantile_strengths(loss: CheckLoss, levels: Floats) -> Floats:
    """One strength for each penalty, in the programme's units: as given, or by its rule."""
    strengths = [0.0 if block.open else float(block.strength) for block in loss.penalties]
    if any(block.open and block.bound is None for block in loss.penalties):
        criterion = QuantileCriterion(loss, levels, strengths)
        strengths = choose_strengths(criterion, criterion.start)
    return np.array(strengths)


class QuantileCriterion(Criterion):
    """The grid and the scores need the noise, and that needs a fit.

    With plenty of rows, the weakest penalty gives a good one. With few it would overfit, so the
    noise and the strengths are found in turn.
    """

    def __init__(self, loss: CheckLoss, levels: Floats, given: Sequence[float]) -> None:
        self._loss = loss
        self._scores = {
            index: read_rule(str(block.strength), loss.sample)
            for index, block in enumerate(loss.penalties)
            if block.open and block.bound is None
        }
        self.open, self.start, self._sweeps = list(self._scores), list(given), 0
        if levels.size > _MOST_LEVELS:
            middles = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
            levels = levels[(middles * levels.size).astype(int)]
        self._approximations = _rough_approximations(loss, levels)
        self._plenty = loss.size >= _PLENTY * loss.basis.size
        for index in self.open:
            grid = _grid(self._approximations, index)
            self.start[index] = grid[-1 if self._plenty else int(_FIRST_GUESS * grid.size)]
        self.most_sweeps = 0  # any strength fits a constant y
        if self._approximations[0].noise.unit:
            self.most_sweeps = _MOST_SWEEPS
            self._approximations = _refitted(self._approximations, np.array(self.start))

    def best(self, index: int, strengths: Sequence[float]) -> float:
        grid = _grid(self._approximations, index)
        if (target := self._loss.penalties[index].given.df) is not None:
            span = math.log(grid[-1] / _DF_REACH), math.log(grid[0] * _DF_REACH)
            return math.exp(log_strength_for_df(partial(self._df, index, strengths), target, span))
        trials = np.tile(strengths, (grid.size, 1))
        trials[:, index] = grid
        while True:
            try:
                scores = self._scores[index](self._approximations, trials)
                break
            except ConvergenceError:  # so weak a penalty leaves the fit undetermined: the grid ends
                trials = trials[:-1]
                if not len(trials):
                    raise
        scores /= [local.dispersion for local in self._approximations]
        return math.exp(akaike_mean(np.log(trials[:, index]), scores.mean(axis=1)))

    def _df(self, index: int, strengths: Sequence[float], log: float) -> float:
        """A term's degrees of freedom, averaged over the levels, at a strength of exp(`log`)."""
        trial = np.array([*strengths[:index], math.exp(log), *strengths[index + 1 :]])
        model, place = self._loss.model, self._loss.penalties[index].place
        fits = _refitted(self._approximations, trial)
        return statistics.fmean(
            term_df(model, Influence.of_quantile(local, trial), place, local.noise.coef)
            for local in fits
        )

    def converged(self, before: Sequence[float], after: Sequence[float]) -> bool:
        self._sweeps += 1
        unit = self._approximations[0].noise.unit
        if not self._plenty:
            self._approximations = _refitted(self._approximations, np.array(after))
        steady = 1 / _NOISE_CHANGE <= self._approximations[0].noise.unit / unit <= _NOISE_CHANGE
        return steady and self._sweeps >= min(len(self.open), 2)


def _rough_approximations(loss: CheckLoss, levels: Floats) -> list[QuadraticApproximation]:
    """The losses if y were all noise, and normal. Wild values of y are drawn in."""
    sample, y = loss.sample, loss.y
    quartiles = quantiles(y, (0.25, 0.5, 0.75), sample.weights, sample.effective_size)
    low, middle, high = quartiles.tolist()
    unit = float(high / 2 - low / 2 or np.abs(y - middle).max())
    ends = middle - _FURTHEST * unit, middle + _FURTHEST * unit
    if sample.y_extremes[0] < ends[0] or sample.y_extremes[1] > ends[1]:
        y = y.clip(*ends)
        loss = CheckLoss(dataclasses.replace(sample, y=y), loss.model, loss.solver)
    residuals = (y - middle) / (unit or 1.0)
    flat = np.zeros(loss.basis.size)
    normal = NormalDist(0, 1 / NormalDist().inv_cdf(0.75))  # its quartiles lie one unit out
    heights = [normal.pdf(normal.inv_cdf(level)) for level in levels.tolist()]
    return [
        QuadraticApproximation(
            loss, level, Noise(flat, unit, residuals, np.full(y.size, height)), flat == 0
        )
        for level, height in zip(levels.tolist(), heights, strict=True)
    ]


def _refitted(
    approximations: Sequence[QuadraticApproximation], strengths: Floats
) -> list[QuadraticApproximation]:
    """The losses about the fit with these strengths, except where it leaves no noise to read."""
    loss, levels = approximations[0].loss, np.array([local.level for local in approximations])
    try:
        solution = loss.trial_fits(levels, strengths[None])
    except ConvergenceError:  # too weak a penalty, as at the end of a grid
        return list(approximations)
    noises = (
        estimate_noise(loss, *fit) for fit in zip(levels.tolist(), solution.coef, strict=True)
    )
    return [
        QuadraticApproximation(loss, old.level, noise, ~solution.aliased) if noise.unit else old
        for noise, old in zip(noises, approximations, strict=True)
    ]


def _grid(approximations: Sequence[QuadraticApproximation], index: int) -> Floats:
    """Falling strengths, from leaving only the null space to barely moving the fit."""
    local = approximations[len(approximations) // 2]
    loss = local.loss
    # The share of each joint eigenvector's curvature that comes from the penalty, once the two
    # are about equal overall. Shares of 0 and 1 stay the same at every strength.
    balance = (np.trace(local.curvature) or 1.0) / np.square(loss.penalty_rows[index]).sum()
    rows = loss.penalty_rows[index] * math.sqrt(balance)
    shares = np.linalg.svd(rows @ local.bread(rows), compute_uv=False) ** 2
    shares = shares[(shares > 1e-12) & (shares < 1 - 1e-6)]
    halving = (1 - shares) / shares if shares.size else np.ones(1)
    # A signal far above the noise is bent by less: by a prior that is narrower than it is.
    signal = float(np.square(rows @ local.noise.coef / (local.noise.unit or 1)).mean())
    high, low = halving.max(), 1 / max(1 / halving.min(), signal / local.dispersion)
    high, low = high * _MARGIN, low / _MARGIN
    steps = min(_MOST_STEPS, math.log(high / low, _STEP))
    curvatures = balance * high * (low / high) ** (np.arange(round(steps) + 1) / steps)
    if not loss.penalties[index].squared:
        return np.sqrt(curvatures * local.dispersion) * loss.weight_unit
    with np.errstate(over="ignore"):
        return np.clip(curvatures / 2 * loss.weight_unit / (local.noise.unit or 1), 1e-300, 1e300)
