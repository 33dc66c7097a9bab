"""The strength of each penalty, chosen from the data.

A rule scores a whole grid of strengths at once, and all the curves share the choice.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from fastnp._core.spread import quantiles
from fastnp._regression.quantile.criteria import Criterion, read_rule
from fastnp._regression.quantile.local import LocalLoss
from fastnp._regression.quantile.noise import Noise, read_noise
from fastnp._regression.quantile.problem import Problem
from fastnp._types import Floats

# Neighbouring levels say nearly the same about smoothness, so a few stand for many.
_MOST_LEVELS = 3
# The grid runs from this many times what leaves no freedom to this many times too weak to matter.
_MARGIN = 20.0
# Between neighbours on the grid, the penalty's curvature changes by this factor or more.
_STEP = 5.0
_MOST_STEPS = 20
_MOST_SWEEPS = 3
# A sweep that changes the size of the residuals by more than this had the wrong noise.
_SETTLED = 1.5
# Only an outlier's side moves a fit. Past this many spreads, its loss would round the others away.
_FURTHEST = 1e8
_PLENTY = 100  # observations for each coefficient


def choose_strengths(problem: Problem, levels: Floats) -> Floats:
    """One strength for each penalty, in the programme's units: as given, or by its rule."""
    given = [block.strength for block in problem.model.blocks]
    strengths = np.array([0.0 if isinstance(each, str) else each for each in given])
    criteria = {
        index: read_rule(block.strength, problem.sample)
        for index, block in enumerate(problem.model.blocks)
        if isinstance(block.strength, str) and block.bound is None
    }
    if not criteria:
        return strengths
    if levels.size > _MOST_LEVELS:
        middles = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
        levels = levels[(middles * levels.size).astype(int)]

    # The grid and the rules need the noise, and that needs a fit. With plenty of rows, the weakest
    # penalty gives a good one. With few it would overfit, so the two are found in turn.
    losses = _rough_losses(problem, levels)
    plenty = problem.sample.effective_size >= _PLENTY * problem.model.basis.size
    for index in criteria:
        grid = _grid(losses, index)
        strengths[index] = grid[-1 if plenty else 3 * grid.size // 5]
    if not losses[0].noise.unit:  # constant y, which any strength fits
        return strengths
    for sweep in range(_MOST_SWEEPS):
        if sweep == 0 or not plenty:
            before, losses = losses[0].noise.unit, _refitted(losses, strengths)
        settled = plenty or before / _SETTLED <= losses[0].noise.unit <= before * _SETTLED
        if settled and sweep >= min(len(criteria), 2):
            break
        for index, criterion in criteria.items():
            strengths[index] = _best(criterion, losses, strengths, index)
    return strengths


def _rough_losses(problem: Problem, levels: Floats) -> list[LocalLoss]:
    """The losses if y were all noise, and normal. Wild values of y are drawn in."""
    sample, y = problem.sample, problem.y
    quartiles = quantiles(y, (0.25, 0.5, 0.75), sample.weights, sample.effective_size)
    low, middle, high = quartiles.tolist()
    unit = float(high / 2 - low / 2 or np.abs(y - middle).max())
    ends = middle - _FURTHEST * unit, middle + _FURTHEST * unit
    if sample.y_extremes[0] < ends[0] or sample.y_extremes[1] > ends[1]:
        y = y.clip(*ends)
        problem = dataclasses.replace(problem, sample=dataclasses.replace(sample, y=y))
    residuals = (y - middle) / (unit or 1.0)
    flat = np.zeros(problem.model.basis.size)
    normal = NormalDist(0, 1 / NormalDist().inv_cdf(0.75))  # its quartiles lie one unit out
    heights = [normal.pdf(normal.inv_cdf(level)) for level in levels.tolist()]
    return [
        LocalLoss(problem, level, Noise(flat, unit, residuals, np.full(y.size, height)), flat == 0)
        for level, height in zip(levels.tolist(), heights, strict=True)
    ]


def _refitted(losses: Sequence[LocalLoss], strengths: Floats) -> list[LocalLoss]:
    """The losses about the fit with these strengths, except where it leaves no noise to read."""
    problem, levels = losses[0].problem, np.array([loss.level for loss in losses])
    solution = problem.trial_fits(levels, strengths[None])
    noises = (read_noise(problem, *fit) for fit in zip(levels.tolist(), solution.coef, strict=True))
    return [
        LocalLoss(problem, old.level, noise, ~solution.aliased) if noise.unit else old
        for noise, old in zip(noises, losses, strict=True)
    ]


def _grid(losses: Sequence[LocalLoss], index: int) -> Floats:
    """Falling strengths, from leaving only the null space to barely moving the fit."""
    loss = losses[len(losses) // 2]
    problem = loss.problem
    # The share of each joint eigenvector's curvature that comes from the penalty, once the two
    # are about equal overall. Shares of 0 and 1 stay the same at every strength.
    balance = (np.trace(loss.curvature) or 1.0) / np.square(problem.penalty_rows[index]).sum()
    rows = problem.penalty_rows[index] * math.sqrt(balance)
    shares = np.linalg.svd(rows @ loss.bread(rows), compute_uv=False) ** 2
    shares = shares[(shares > 1e-12) & (shares < 1 - 1e-6)]
    halving = (1 - shares) / shares if shares.size else np.ones(1)
    # A signal far above the noise is bent by less: by a prior that is narrower than it is.
    signal = float(np.square(rows @ loss.noise.coef / (loss.noise.unit or 1)).mean())
    high, low = halving.max(), 1 / max(1 / halving.min(), signal / loss.temperature)
    high, low = high * _MARGIN, low / _MARGIN
    steps = min(_MOST_STEPS, math.log(high / low, _STEP))
    curvatures = balance * high * (low / high) ** (np.arange(round(steps) + 1) / steps)
    if not problem.model.blocks[index].squared:
        return np.sqrt(curvatures * loss.temperature) * problem.weight_unit
    with np.errstate(over="ignore"):
        return np.clip(curvatures / 2 * problem.weight_unit / (loss.noise.unit or 1), 1e-300, 1e300)


def _best(
    criterion: Criterion, losses: Sequence[LocalLoss], strengths: Floats, index: int
) -> float:
    """The strength of one penalty that `criterion` favours, with the others held."""
    grid = _grid(losses, index)
    trials = np.tile(strengths, (grid.size, 1))
    trials[:, index] = grid
    scores = (criterion(losses, trials) / [loss.temperature for loss in losses]).mean(axis=1)
    # Scores are now minus log-likelihoods, and jagged. Akaike's weights find the middle of their
    # trough, which varies less between samples than its lowest point.
    return math.exp(np.average(np.log(grid), weights=np.exp(scores.min() - scores)))
