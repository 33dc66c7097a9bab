"""From a sample and a model to the certified minimum of the squared loss and its penalties."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._core.sample import Sample
from fastnp._programs.exactness import nudged, zeros_at
from fastnp._regression.absorbed import factor_to_absorb
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.selection.absolute import AbsoluteCriterion
from fastnp._regression.selection.gaussian import QuadraticCriterion
from fastnp._regression.selection.search import choose_strengths
from fastnp._regression.solvers.constrained import MOST_DENSE, SMALL, ConstrainedSystem
from fastnp._regression.solvers.dense import DenseSystem
from fastnp._regression.solvers.dual import DualSystem
from fastnp._regression.solvers.projection import project
from fastnp._regression.solvers.solution import Solution, certify
from fastnp._regression.solvers.system import System, build_system, has_dual_form
from fastnp._regression.sufficient import Reduced
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.penalties import Ridge
from fastnp._regression.terms.term import PenaltyBlock, merged
from fastnp._types import Floats, Matrix

_FIRST_STRENGTH = 1e-6  # of a term whose turn has not yet come: all but none
_ORTHOGONAL_WORK = 1e11  # multiplications: about a minute


class Estimate(NamedTuple):
    """A solution, with the loss that it minimises and, if that is smooth, its solver."""

    loss: SquaredLoss
    solution: Solution
    system: System | None


def minimum(
    sample: Sample,
    model: Model,
    reduced: Reduced | None = None,
    fixed: tuple[slice, float] | None = None,
    make_loss: Callable[..., SquaredLoss] = SquaredLoss,
) -> Estimate:
    """From the normal equations or, if that answer fails its check, an orthogonal factorisation.

    `reduced` is as for `SquaredLoss`. `fixed` gives the working strength of the term at a place.
    """
    smooth = model.shape is None and all(b.squared or b.strength == 0 for b in model.penalties)
    factor = factor_to_absorb(model.basis)
    affordable = (
        sample.n * (model.basis.size - (factor.expansion.size if factor else 0)) ** 2
        < _ORTHOGONAL_WORK
    )
    for orthogonal in (False, True) if affordable else (False,):
        loss = make_loss(
            sample, model, orthogonal=orthogonal, reduced=None if orthogonal else reduced
        )
        if fixed:
            loss.penalties = [
                b._replace(strength=fixed[1]) if b.place == fixed[0] else b for b in loss.penalties
            ]
        solution, system = (
            _fit_smooth(loss, loss.penalties) if smooth else (_fit_constrained(loss), None)
        )
        if certify(loss, solution, smooth=smooth):
            return Estimate(loss, solution, system)
    raise ConvergenceError(
        "the least-squares fit could not be certified; use fewer basis functions, or a penalty"
    )


def _fit_smooth(
    loss: SquaredLoss, penalties: Sequence[PenaltyBlock], shape: Matrix | None = None
) -> tuple[Solution, System]:
    """The solution under quadratic penalties alone. Only bounds take notice of the `shape`."""
    active = [block for block in penalties if block.strength != 0]
    system = build_system(loss.reduced, loss.basis, active)
    found = [_FIRST_STRENGTH if block.open else float(block.strength) for block in active]
    if any(block.open for block in active):
        criterion = QuadraticCriterion(loss, system, active, shape)
        found = choose_strengths(criterion, found)
        if criterion.slack:
            found = [0.0 if index in criterion.slack else each for index, each in enumerate(found)]
            binding = [block for block, strength in zip(active, found, strict=True) if strength]
            system = build_system(loss.reduced, loss.basis, binding)
    solution, chosen = system.solve([strength for strength in found if strength]), iter(found)
    solution.strengths = [next(chosen) if block.strength != 0 else 0.0 for block in penalties]
    return solution, system


def _fit_constrained(loss: SquaredLoss) -> Solution:
    """Quadratic strengths are chosen first, without the shape, and then the absolute ones."""
    reduced, penalties, shape = loss.reduced, loss.penalties, loss.model.shape
    system = ConstrainedSystem(reduced, penalties, shape)
    if shape is not None and all(block.squared for block in penalties):
        with contextlib.suppress(ConvergenceError):  # the interior point takes what this cannot
            return _fit_by_projection(loss, system, shape)
    strengths = [0.0 if block.open else float(block.strength) for block in penalties]
    if any(block.squared for block in penalties):
        squared = [
            b if b.squared else b._replace(strength="auto", bound=None, given=Ridge())
            for b in penalties
        ]
        for index, chosen in enumerate(_fit_smooth(loss, squared)[0].strengths):
            if penalties[index].squared:
                strengths[index] = chosen
    strengths = choose_strengths(AbsoluteCriterion(loss, system), strengths)
    coef, found = system.solve(strengths)
    df = system.degrees_of_freedom(found.tolist(), coef)
    squares = reduced.sum_of_squares(coef)
    variance = max(squares, 1e-16 * reduced.total) / max(loss.size - df, 1)
    priors = merged(
        [
            _quadratic_approximation(block, float(strength), coef, variance)
            for block, strength in zip(penalties, found, strict=True)
            if strength > 0
        ]
    )
    if has_dual_form(reduced, loss.basis, priors):  # which is factored only if errors are asked for
        covariance = DualSystem(reduced, loss.basis, priors[0]).covariance(
            float(priors[0].strength)
        )
        nullity = priors[0].null.shape[1]
        return Solution(coef, covariance, df, squares, 0.0, nullity, strengths=found.tolist())
    # Beside an interior point, the banded solver would cost more to compile than it saves.
    smooth = (DenseSystem if coef.size <= SMALL else build_system)(reduced, loss.basis, priors)
    nearby = smooth.solve([float(prior.strength) for prior in priors])
    if coef.size > MOST_DENSE and any(block.squared for block in penalties):
        df = min(df, nearby.df)
    return replace(nearby, coef=coef, df=df, squares=squares, strengths=found.tolist())


def _fit_by_projection(loss: SquaredLoss, system: ConstrainedSystem, shape: Matrix) -> Solution:
    unshaped = _fit_smooth(loss, loss.penalties, shape)[0]
    if (shape @ unshaped.coef >= 0).all():
        return unshaped
    coef = project(loss.reduced, unshaped, shape)[None]
    coef[zeros_at([(shape, shape, np.zeros(shape.shape[0]))], coef, coef.size)] = 0.0
    coef = nudged(coef, np.ones(coef.size), shape, None, None)[0]
    df = system.degrees_of_freedom(unshaped.strengths, coef)
    squares = loss.reduced.sum_of_squares(coef)
    return replace(unshaped, coef=coef, df=min(df, unshaped.df), squares=squares)


def _quadratic_approximation(
    block: PenaltyBlock, strength: float, coef: Floats, variance: float
) -> PenaltyBlock:
    """A quadratic penalty that allows for about as much uncertainty and bias as this one.

    λ|d| touches λd²/(2|d|) at the fit (Fan and Li, 2001). At zero, the variance of its Laplace
    prior takes over.
    """
    if block.squared:
        return block._replace(strength=strength)
    strength = min(max(strength, 1e-50), 1e50)  # nothing changes beyond these, but squares overflow
    sizes = np.abs(block.rows.times(coef[block.place]))
    sizes = np.maximum(sizes, max(4 * variance / strength, 1e-6 * sizes.max(), 1e-100))
    rows = block.rows.scaled(np.sqrt(sizes.max() / sizes))
    return block._replace(rows=rows, strength=strength / (2 * sizes.max()))
