"""Scores for trial strengths: a row for each trial and a column for each level; lower is better.

Schwarz's is that of Koenker, Ng and Portnoy (1994). They are in the units of each level's
`QuadraticApproximation`.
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
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.selection.folds import held_out_shares
from fastnp._types import Floats

Score = Callable[[Sequence[QuadraticApproximation], Floats], Floats]
_Fit = tuple[Floats, Floats, float]  # coefficients, strengths and loss

# With this many observations beyond the curve for each coefficient, the loss is a quadratic.
_QUADRATIC_TAIL = 200


def read_rule(name: str, sample: Sample) -> Score:
    """The score that a rule names."""
    if name == "reml":
        raise ValueError(
            "strength 'reml' needs a Gaussian likelihood, which quantile regression lacks; "
            "use 'auto', 'cv', 'gcv' or 'sic'"
        )
    # Overfitting hides the dependence within clusters from the residuals, but not from folds.
    if name == "cv" or (name == "auto" and "clusters" in sample.labels):
        return functools.partial(_cross_validated, held_out_shares(sample))
    return _schwarz if name == "sic" else _generalised


def _cross_validated(
    folds: Floats, approximations: Sequence[QuadraticApproximation], trials: Floats
) -> Floats:
    """The check loss of each fold under the fits to the others, which start from the last ones."""
    loss, levels = approximations[0].loss, np.array([local.level for local in approximations])
    scores, start = np.zeros((len(trials), len(approximations))), None
    for shares in folds:
        kept = (1 - shares) * loss.row_weights * loss.weight_unit
        start = loss.trial_fits(levels, trials, start, weights=kept).coef
        coef = start.reshape(*scores.shape, -1)
        held = np.flatnonzero(shares)
        design, y = loss.design.take(held), loss.y[held]
        weights = loss.row_weights[held] * shares[held]
        for trial, j in np.ndindex(scores.shape):
            residuals = (y - design.times(coef[trial, j])) / approximations[j].noise.unit
            scores[trial, j] += (weights * residuals * (levels[j] - (residuals < 0))).sum()
    return scores


def _generalised(approximations: Sequence[QuadraticApproximation], trials: Floats) -> Floats:
    """What leaving out each row would give, to second order and with no refit."""
    heights, df, optimism = _fits_with_freedom(approximations, trials)
    return heights + optimism / np.maximum(1 - df / approximations[0].loss.size, 1e-3)


def _schwarz(approximations: Sequence[QuadraticApproximation], trials: Floats) -> Floats:
    """log(loss) + df log(n) / 2n, scaled to rise with the loss as the other criteria do."""
    heights, df, _ = _fits_with_freedom(approximations, trials)
    size = approximations[0].loss.size
    usual = np.array([each.height for each in approximations])
    # A fit through every point has no loss, and would win whatever its freedom.
    relative = np.where(df < size / 2, np.maximum(heights / usual, 1e-12), 1e12)
    return usual * (np.log(relative) + df * math.log(size) / (2 * size))


def _fits_with_freedom(approximations: Sequence[QuadraticApproximation], trials: Floats) -> Floats:
    """Each fit's loss, its degrees of freedom tr(A⁻¹H), and the optimism tr(A⁻¹J) of that loss."""
    quadratic = all(map(_nearly_quadratic, approximations))
    if quadratic:
        by_trial = zip(*(_quadratic_fits(local, trials) for local in approximations), strict=True)
        fits: Iterator[_Fit] = itertools.chain.from_iterable(by_trial)
    else:
        fits = _exact_fits(approximations, trials)
    found = []
    for local, (coef, strengths, cost) in zip(itertools.cycle(approximations), fits):
        bread = local.bread(*local.penalty_roots(coef, strengths))
        df = np.square(local.factor.root() @ bread[local.live]).sum()
        found.append((cost, df, np.square(local.meat_root @ bread).sum()))
    return np.transpose(found).reshape(3, len(trials), len(approximations))


def _nearly_quadratic(local: QuadraticApproximation) -> bool:
    model, tail = local.loss.model, min(local.level, 1 - local.level)
    free = model.shape is None and all(block.bound is None for block in model.penalties)
    plenty = tail * local.loss.size >= _QUADRATIC_TAIL * model.basis.size
    return free and plenty and local.noise.window.size > 0


def _exact_fits(approximations: Sequence[QuadraticApproximation], trials: Floats) -> Iterator[_Fit]:
    loss = approximations[0].loss
    solution = loss.trial_fits(np.array([local.level for local in approximations]), trials)
    units = np.tile([local.noise.unit for local in approximations], len(trials)) * loss.weight_unit
    return zip(solution.coef, solution.strengths.T, solution.loss / units, strict=True)


def _quadratic_fits(local: QuadraticApproximation, trials: Floats) -> Iterator[_Fit]:
    """Fits that touch no data. With so many rows, the loss is about a barely penalised fit."""
    loss, centre = local.loss, local.noise.coef / local.noise.unit
    if (constant := loss.model.free_constant()) is not None:  # y may lie far from zero
        centre -= constant * (constant @ loss.gram @ centre / loss.size)
    penalties = loss.penalty_rows, loss.penalties, 2 * local.scaled_strengths(trials).T
    terms = [Term(rows, block.squared, each) for rows, block, each in zip(*penalties, strict=True)]
    coef = solve_least_squares(local.curvature, local.curvature @ centre, terms)[0]
    rises = np.vecdot(coef - centre, (coef - centre) @ local.curvature) / 2
    return zip(coef * local.noise.unit, trials, local.height + rises, strict=True)
