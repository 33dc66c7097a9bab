"""Scores for trial strengths: a row for each trial and a column for each level; lower is better.

They are in the units of each level's `LocalLoss`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fastnp._core.sample import Sample
from fastnp._programs.least_squares import solve_least_squares
from fastnp._programs.program import Term
from fastnp._regression.folds import held_out_shares
from fastnp._regression.quantile.local import LocalLoss
from fastnp._types import Floats

Criterion = Callable[[Sequence[LocalLoss], Floats], Floats]
_Fit = tuple[Floats, Floats, float]  # coefficients, strengths and loss

# With this many observations beyond the curve for each coefficient, the loss is a quadratic.
_QUADRATIC_TAIL = 200


def read_rule(name: str, sample: Sample) -> Criterion:
    """The criterion that a rule names."""
    if name == "reml":
        raise ValueError(
            "strength 'reml' needs a Gaussian likelihood, which quantile regression lacks; "
            "use 'auto', 'cv', 'gcv' or 'sic'"
        )
    # Overfitting hides the dependence within clusters from the residuals, but not from folds.
    if name == "cv" or (name == "auto" and "clusters" in sample.labels):
        return functools.partial(_cross_validated, held_out_shares(sample))
    return _schwarz if name == "sic" else _generalised


def _cross_validated(folds: Floats, losses: Sequence[LocalLoss], trials: Floats) -> Floats:
    """The check loss of each fold under the fits to the others, which start from the last ones."""
    problem, levels = losses[0].problem, np.array([loss.level for loss in losses])
    scores, start = np.zeros((len(trials), len(losses))), None
    for shares in folds:
        kept = (1 - shares) * problem.weights * problem.weight_unit
        start = problem.trial_fits(levels, trials, start, weights=kept).coef
        coef = start.reshape(*scores.shape, -1)
        held = np.flatnonzero(shares)
        design, y = problem.design.take(held), problem.y[held]
        weights = problem.weights[held] * shares[held]
        for trial, j in np.ndindex(scores.shape):
            residuals = (y - design.times(coef[trial, j])) / losses[j].noise.unit
            scores[trial, j] += (weights * residuals * (levels[j] - (residuals < 0))).sum()
    return scores


def _generalised(losses: Sequence[LocalLoss], trials: Floats) -> Floats:
    """What leaving out each row would give, to second order and with no refit."""
    loss, freedom, optimism = _fits_with_freedom(losses, trials)
    return loss + optimism / np.maximum(1 - freedom / losses[0].problem.sample.effective_size, 1e-3)


def _schwarz(losses: Sequence[LocalLoss], trials: Floats) -> Floats:
    """log(loss) + df log(n) / 2n, scaled to rise with the loss as the other criteria do."""
    loss, freedom, _ = _fits_with_freedom(losses, trials)
    size = losses[0].problem.sample.effective_size
    usual = np.array([each.height for each in losses])
    # A fit through every point has no loss, and would win whatever its freedom.
    relative = np.where(freedom < size / 2, np.maximum(loss / usual, 1e-12), 1e12)
    return usual * (np.log(relative) + freedom * math.log(size) / (2 * size))


def _fits_with_freedom(losses: Sequence[LocalLoss], trials: Floats) -> Floats:
    """Each fit's loss, its degrees of freedom tr(A⁻¹H), and the optimism tr(A⁻¹J) of that loss."""
    quadratic = all(map(_nearly_quadratic, losses))
    if quadratic:
        by_trial = zip(*(_quadratic_fits(loss, trials) for loss in losses), strict=True)
        fits: Iterator[_Fit] = itertools.chain.from_iterable(by_trial)
    else:
        fits = _exact_fits(losses, trials)
    found = []
    for loss, (coef, strengths, cost) in zip(itertools.cycle(losses), fits):
        bread = loss.bread(*loss.penalty_roots(coef, strengths))
        freedom = np.square(loss.factor.root() @ bread[loss.live]).sum()
        found.append((cost, freedom, np.square(loss.slope_root @ bread).sum()))
    return np.transpose(found).reshape(3, len(trials), len(losses))


def _nearly_quadratic(loss: LocalLoss) -> bool:
    model, tail = loss.problem.model, min(loss.level, 1 - loss.level)
    free = model.shape is None and all(block.bound is None for block in model.blocks)
    plenty = tail * loss.problem.sample.effective_size >= _QUADRATIC_TAIL * model.basis.size
    return free and plenty and loss.noise.window.size > 0


def _exact_fits(losses: Sequence[LocalLoss], trials: Floats) -> Iterator[_Fit]:
    problem = losses[0].problem
    solution = problem.trial_fits(np.array([loss.level for loss in losses]), trials)
    units = np.tile([loss.noise.unit for loss in losses], len(trials)) * problem.weight_unit
    return zip(solution.coef, solution.strengths.T, solution.loss / units, strict=True)


def _quadratic_fits(loss: LocalLoss, trials: Floats) -> Iterator[_Fit]:
    """Fits that touch no data. With so many rows, the loss is about a barely penalised fit."""
    problem, centre = loss.problem, loss.noise.coef / loss.noise.unit
    if (level := problem.model.free_level()) is not None:  # y may lie far from zero
        centre -= level * (level @ problem.gram @ centre / problem.sample.effective_size)
    penalties = problem.penalty_rows, problem.model.blocks, 2 * loss.own_strengths(trials).T
    terms = [Term(rows, block.squared, own) for rows, block, own in zip(*penalties, strict=True)]
    coef = solve_least_squares(loss.curvature, loss.curvature @ centre, terms)[0]
    rises = np.vecdot(coef - centre, (coef - centre) @ loss.curvature) / 2
    return zip(coef * loss.noise.unit, trials, loss.height + rises, strict=True)
