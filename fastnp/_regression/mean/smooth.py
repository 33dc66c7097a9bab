"""Least squares under quadratic penalties alone, with strengths given, bounded or chosen."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastnp._core.design import BandedDesign
from fastnp._core.errors import ConvergenceError
from fastnp._regression.bases.expansion import Expansion
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.mean import criteria
from fastnp._regression.mean.banded import BandedSystem
from fastnp._regression.mean.dense import DenseSystem
from fastnp._regression.mean.problem import Problem, Reduced, Solution
from fastnp._regression.mean.projection import project
from fastnp._regression.model import Block
from fastnp._types import Floats, Matrix

# Terms are tuned in turn until no term's log strength moves by more than this.
_SETTLED, _BOUND_SETTLED = 1e-3, 1e-9
_SWEEPS, _BOUND_SWEEPS = 30, 2000
_VALIDATION_STEP = 2.0  # each of these scores is a pass over the data, or a refit
_ROUNDING_REACH = 20.0  # in log strength, past the end of a path

System = BandedSystem | DenseSystem  # a reduced problem, ready for any positive strengths


def fit_smooth(problem: Problem, blocks: Sequence[Block], shape: Matrix | None = None) -> Solution:
    """The solution without any shape.

    Bounds are met by the solution's projection on the `shape`, of which rules take no notice.
    """
    active = [block for block in blocks if block.strength != 0]
    system = build_system(problem.reduced, problem.basis, active)
    found = _settle(system, problem, active, shape) if active else []
    if 0 in found:  # a bound that does not bind
        binding = [block for block, strength in zip(active, found, strict=True) if strength]
        system = build_system(problem.reduced, problem.basis, binding)
    solution, chosen = system.solve([strength for strength in found if strength]), iter(found)
    solution.strengths = [next(chosen) if block.strength != 0 else 0.0 for block in blocks]
    return solution


def build_system(reduced: Reduced, basis: Expansion, blocks: Sequence[Block]) -> System:
    """The banded solver where it applies, and the dense one otherwise."""
    if (
        isinstance(basis, SplineExpansion)
        and basis.period is None
        and isinstance(reduced.design, BandedDesign)
        and all(_is_banded(block, reduced.design) for block in blocks)
    ):
        system = BandedSystem(reduced, basis, blocks[0] if blocks else None)
        if blocks or system.determined:
            return system
    return DenseSystem(reduced, basis, blocks)


def _is_banded(block: Block, data: BandedDesign) -> bool:
    """Whether the rows fit in the band, and the data surely fixes the null space."""
    rows, width = data.values.shape
    fixed = block.null.shape[1] <= min(rows, 2) or rows > 4 * width**2
    return isinstance(block.rows, BandedDesign) and block.rows.values.shape[1] <= width and fixed


def _settle(
    system: System, problem: Problem, blocks: Sequence[Block], shape: Matrix | None
) -> list[float]:
    """Choose each open strength in turn, with the others fixed, until none moves."""
    unknown = [index for index, block in enumerate(blocks) if isinstance(block.strength, str)]
    strengths = [1e-6 if isinstance(block.strength, str) else block.strength for block in blocks]
    bounded = any(block.bound is not None for block in blocks)
    folds = []
    if "clusters" in problem.sample.labels and any(block.strength == "cv" for block in blocks):
        folds = [
            (build_system(training, problem.basis, blocks), test)
            for training, test in criteria.split_into_folds(problem)
        ]

    def varied(index: int, log: float) -> list[float]:
        return [*strengths[:index], math.exp(log), *strengths[index + 1 :]]

    def validate(index: int, logs: Floats) -> Floats:
        trials = [varied(index, log) for log in logs]
        errors = [
            sum(test.sum_of_squares(own.solve(trial).coef) for own, test in folds)
            if folds
            else criteria.leave_one_out(problem, system.solve(trial))
            for trial in trials
        ]
        return problem.size * np.log(np.add(errors, 1e-300))

    def choose(index: int) -> float:
        block, path = blocks[index], system.path(index, strengths)

        def penalty(log: float) -> float:
            if shape is None:
                return path.penalty(log)
            if log > path.span[1] + _ROUNDING_REACH:
                raise ConvergenceError("bound is lost in the rounding of the coefficients")
            coef = project(problem.reduced, system.solve(varied(index, log)), shape)
            return float(np.square(block.rows.times(coef[block.columns])).sum())

        if block.bound is not None:
            strength = criteria.strength_for_bound(path, penalty, block.bound)
            slack[index] = strength == 0
            return strength or math.exp(path.span[0] - 10)
        if block.strength == "auto":
            return math.exp(criteria.automatic(path, problem, block.tails))
        if block.strength == "cv":
            step = max(path.step, _VALIDATION_STEP)
            return math.exp(criteria.minimise(lambda logs: validate(index, logs), path.span, step))
        return math.exp(criteria.best_on_path(str(block.strength), path, problem, path.span))

    slack = [False] * len(blocks)
    for _ in range(_BOUND_SWEEPS if bounded else _SWEEPS):
        settled = True
        for index in unknown:
            before, strengths[index] = strengths[index], choose(index)
            tolerance = _SETTLED if blocks[index].bound is None else _BOUND_SETTLED
            settled &= slack[index] or math.isclose(before, strengths[index], rel_tol=tolerance)
        if settled or len(unknown) == 1:
            break
    else:
        # A rule's last sweep is as good as any on so flat a score, but a bound must hold.
        if all(blocks[index].bound is not None for index in unknown):
            raise ConvergenceError("the terms' bounds could not be met together; give strengths")
    return [0.0 if idle else strength for idle, strength in zip(slack, strengths, strict=True)]
