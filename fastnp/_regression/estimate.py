"""Least squares as users get it: a default spline is fitted, and then its defaults are checked.

Where the residuals ask for it, the spline takes more knots, the noise is taken as correlated, or
the smoothness varies along x. Restricted likelihood (Wood, 2011) decides each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastnp._core.sample import Sample
from fastnp._loops.splines.knots import graded_tails, tails
from fastnp._regression.influence import Influence
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.minimum import Estimate, minimum
from fastnp._regression.selection.gaussian import information
from fastnp._regression.selection.search import smooth_minimum
from fastnp._regression.selection.serial import has_cycle, serial_noise
from fastnp._regression.selection.spread import changing_spread, equalised
from fastnp._regression.solvers.banded import BandedSystem
from fastnp._regression.solvers.dual import DualSystem
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.terms.build import build_model
from fastnp._regression.terms.expansion import Basis, TermBasis
from fastnp._regression.terms.growth import (
    CROWDED,
    GROWTH,
    PATTERN,
    automatic_splines,
    finer,
    has_pattern,
    spline_of,
    with_bases,
)
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.penalties import Roughness
from fastnp._regression.terms.spline_expansion import Stiffness
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

Rebuild = Callable[[Mapping[int, TermBasis]], Model]

# Pieces, of one spline on the banded solver, and of all that grow on any other.
MOST_BANDED, MOST_DENSE = 3000, 400
# The falls in deviance that more knots and a varying smoothness must bring.
FOR_KNOTS, FOR_STIFFNESS = 2.0, 4.0
_EXACT = 1e-9  # residuals with less of the sum of squares are mostly its rounding
_MOST_CHECKED = 1 << 15  # rows, whose residuals are looked at for a pattern
MANY_ROWS = 4000
_FOR_CYCLE = 10.0  # the fall in n log GCV that overrules the likelihood
LOUD = 3.0  # a strength so many times greater takes a quarter off the degrees of freedom
_RIGID = 1e100  # a strength that leaves only the null space


def estimate(
    sample: Sample, basis: Basis, penalty: Any, shape: Any = None
) -> tuple[SquaredLoss, Solution]:
    """Minimise the weighted sum of squares plus the penalties, under the shape."""
    model = build_model(sample, basis, penalty, shape)
    fit, indexes = minimum(sample, model), automatic_splines(model)
    if not (indexes and has_noise(fit)):
        return fit[:2]

    def rebuilt(bases: Mapping[int, TermBasis]) -> Model:
        return build_model(sample, with_bases(model, bases), penalty, shape)

    patterned = _patterned(fit, indexes)
    grown, bases, finest = _grown(fit, indexes, patterned, rebuilt)
    indexes = [index for index in indexes if _is_smoothing_spline(model, index)]
    for index in indexes:
        if index in patterned and (found := _beside_serial_noise(grown, index, bases, rebuilt)):
            return found[:2]
    if patterned and (found := _with_faint_cycle(grown, finest)):
        return found[:2]
    varying = {j: each for j in indexes if (each := _varying(grown, j, _may_grow(model, j)))}
    if varying:
        model = rebuilt(bases | varying)
        is_same = model.basis.size == grown.loss.basis.size
        grown = minimum(sample, model, grown.loss.reduced if is_same else None)
    return under_changing_spread(grown)[:2]


def has_noise(fit: Estimate) -> bool:
    """Whether it is a smooth fit, whose residuals are more than rounding."""
    return fit.system is not None and fit.solution.squares > _EXACT * fit.loss.reduced.total


def under_changing_spread(
    fit: Estimate, make_loss: Callable[..., SquaredLoss] = SquaredLoss
) -> Estimate:
    """A lone spline, smoothed more if its strength was set by a loud stretch of the noise."""
    loss, solution, system = fit
    solution.spread = spread = changing_spread(loss, solution)
    if not (spread and isinstance(system, BandedSystem)):
        return fit
    path = equalised(loss, spread.variances)

    def deviance(logs: Floats) -> Floats:
        determinants, squares = path.likelihood(logs)
        return (loss.size - path.nullity) * np.log(squares) + determinants

    strength = math.exp(smooth_minimum(deviance, path.span, path.step))
    if not strength > LOUD * solution.strengths[0]:
        return fit
    fixed = loss.penalties[0].place, strength
    fit = minimum(loss.sample, loss.model, loss.reduced, fixed, make_loss)
    fit.solution.spread = changing_spread(*fit[:2])
    return fit


def _patterned(fit: Estimate, indexes: list[int]) -> list[int]:
    """The splines along which the residuals hold a pattern."""
    loss, solution, reduced = fit.loss, fit.solution, fit.loss.reduced
    extra, left = reduced.y.size - solution.df, loss.size - reduced.y.size
    if (
        reduced.by_piece is not None
        and left > max(MANY_ROWS, reduced.y.size)
        and extra > 1
        and reduced.rest > 0
    ):
        # The sums hold a separate polynomial for each piece, so an F test needs no second pass.
        # Its ratio is low beside a cycle too fast for those.
        ratio = (solution.squares / reduced.rest - 1) * left / extra
        if abs(ratio - 1) < PATTERN * math.sqrt(2 / extra + 2 / left):
            return []
    rows = slice(None, None, 1 + loss.sample.n // _MOST_CHECKED)
    x, weights = loss.sample.x[rows], None if loss.weights is None else loss.weights[rows].copy()
    residuals = loss.y(rows)
    for some, design in loss.basis.chunks(x):
        residuals[some] -= design.times(solution.coef)
    df = solution.df / len(loss.model.terms)
    return [j for j in indexes if has_pattern(loss.model.terms[j], x, residuals, weights, df)]


def _may_grow(model: Model, index: int) -> bool:
    given = spline_of(model, index)[0]
    return given.size is None and given.knots is None


def _is_crowded(fit: Estimate, index: int) -> bool:
    term, df = fit.loss.model.terms[index], fit.solution.df
    limit = CROWDED * term.expansion.size
    return df > limit and Influence.of_least_squares(*fit[:2]).df(term.place) > limit


def _grown(
    fit: Estimate, indexes: list[int], patterned: list[int], rebuilt: Rebuild
) -> tuple[Estimate, dict[int, TermBasis], Estimate]:
    """The best fit on more knots, its new bases, and the last fit tried.

    A step may gain nothing, and the next much.
    """
    sample, model = fit.loss.sample, fit.loss.model
    pieces = {j: spline_of(model, j)[1].breaks.size - 1 for j in indexes if _may_grow(model, j)}
    long = [j for j in pieces if tails(spline_of(model, j)[1].breaks) > 1]
    best, best_bases, bases = fit, dict[int, TermBasis](), dict[int, TermBasis]()
    while True:
        short = [j for j in pieces if j in patterned or _is_crowded(fit, j)]
        for index in short:
            most = MOST_BANDED if isinstance(fit.system, BandedSystem) else MOST_DENSE // len(short)
            pieces[index] = max(pieces[index], min(GROWTH * pieces[index], most))
        more = {
            j: each
            for j in {*short, *long}
            if (each := finer(fit.loss.model, j, sample, pieces[j]))
        }
        if not more:
            return best, best_bases, fit
        bases, long = bases | more, []
        model = rebuilt(bases)
        if model.basis.size <= fit.loss.basis.size:  # the new knots were so close that they merged
            return best, best_bases, fit
        fit = minimum(sample, model)
        if _deviance(fit) < _deviance(best) - FOR_KNOTS:
            best, best_bases = fit, bases
        if not fit.solution.squares > _EXACT * fit.loss.reduced.total:
            return best, best_bases, fit
        patterned = _patterned(fit, list(more))


def _deviance(fit: Estimate) -> float:
    """REML's, less a constant that is the same for all models with one null space."""
    loss, solution, system = fit
    strengths = [each for each in solution.strengths if each]
    assert system is not None
    assert not isinstance(system, DualSystem)
    if isinstance(system, BandedSystem):
        determinant = system.determinant(strengths[0])
    else:
        determinant = (
            system.likelihood(strengths)[0] - system.likelihood([_RIGID] * len(strengths))[0]
        )
    squares = max(solution.squares + solution.penalty, 1e-300)
    return (loss.size - solution.nullity) * math.log(squares) + determinant


def _is_smoothing_spline(model: Model, index: int) -> bool:
    placed, penalty = spline_of(model, index)[1], model.terms[index].penalties[0].given
    return placed.period is None and isinstance(penalty, Roughness) and penalty.order == 2


def _partial_residuals(fit: Estimate, index: int) -> tuple[Floats, Floats]:
    """A term's column of x, and working y less the other terms."""
    loss, coef, term = fit.loss, fit.solution.coef.copy(), fit.loss.model.terms[index]
    coef[term.place] = 0.0
    return loss.sample.x[:, term.columns[0]], loss.residuals(coef) if coef.any() else loss.y()


def _beside_serial_noise(
    fit: Estimate, index: int, bases: dict[int, TermBasis], rebuilt: Rebuild
) -> Estimate | None:
    """The fit at the strength that correlated noise calls for, if the noise is so."""
    loss = fit.loss
    noise = serial_noise(
        spline_of(loss.model, index)[1], *_partial_residuals(fit, index), loss.weights
    )
    if noise is None:
        return None
    for kept in ({j: each for j, each in bases.items() if j != index}, bases):
        model = rebuilt(kept)
        fit = minimum(loss.sample, model, fixed=(model.terms[index].place, noise.strength))
        if not _is_crowded(fit, index):
            break
    fit.solution.serial = noise, model.terms[index].penalties[0]
    return fit


def _with_faint_cycle(best: Estimate, finest: Estimate) -> Estimate | None:
    """A lone spline by GCV, if the likelihood has left a pattern that this follows.

    The prior expects slow turns to be the largest, so it can take a faint, fast cycle for noise.
    """
    loss, _, system = finest
    if not isinstance(system, BandedSystem):
        return None

    def score(logs: Floats) -> Floats:
        return loss.size * information("gcv", *system.fit(logs), loss)

    log, (df, squares) = (
        smooth_minimum(score, system.span, system.step),
        (best.solution.df, best.solution.squares),
    )
    if (
        not score(np.array([log])).item()
        < loss.size * information("gcv", df, squares, loss) - _FOR_CYCLE
    ):
        return None
    residuals = best.loss.residuals(best.solution.coef)
    if not (_patterned(best, [0]) and has_cycle(loss.sample.values, residuals, loss.weights)):
        return None
    return minimum(loss.sample, loss.model, loss.reduced, (loss.penalties[0].place, math.exp(log)))


def _varying(fit: Estimate, index: int, may_grow: bool) -> TermBasis | None:
    """A term's spline with a smoothness that varies, if that is much more likely.

    Beside other terms it takes another pass over the data, which only heavy tails repay.
    """
    loss, solution, system = fit
    (given, placed), term = spline_of(loss.model, index), loss.model.terms[index]
    if placed.stiffness is not None:
        return None
    if not isinstance(system, BandedSystem):
        if not tails(placed.breaks) > 1:
            return None
        x, y = _partial_residuals(fit, index)
        if not (sums := placed.piece_moments(x[:, None], y, 0.0, 1.0, loss.weights)):
            return None
        (block,) = PenaltyBlock.of(Roughness(), placed.roughness(2), slice(0, placed.size))
        system = BandedSystem(sums.reduced(), placed.knots, block)
    position = [block.place for block in loss.penalties].index(term.place)
    near = placed.breaks, math.log(solution.strengths[position]), loss.size
    gain, found = system.best_stiffness(*near)
    if gain > FOR_STIFFNESS and (spread := changing_spread(loss, solution)):
        gain, found = equalised(loss, spread.variances).best_stiffness(*near)
    if not gain > FOR_STIFFNESS:
        return None
    pole, offset, scale = (found[:3] / placed.factor).tolist()
    stiffness = Stiffness(pole, offset, scale, found.item(3))
    breaks = graded_tails(placed.breaks) if may_grow else placed.breaks
    return given.like(size=None, knots=breaks / placed.factor, stiffness=stiffness)
