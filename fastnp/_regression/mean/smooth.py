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
from fastnp._regression.mean.projection import project
from fastnp._regression.mean.reduction import Problem, Reduced, reduce
from fastnp._regression.mean.system import Solution, System
from fastnp._regression.model import Block
from fastnp._types import Floats, Matrix

# Terms are tuned in turn until no term's log strength moves by more than this.
_SETTLED, _BOUND_SETTLED = 1e-3, 1e-9
_SWEEPS, _BOUND_SWEEPS = 30, 2000
_VALIDATION_STEP = 2.0  # each of these scores is a pass over the data, or a refit
_ROUNDING_REACH = 20.0  # in log strength, past the end of a path
_LEAST_BULK = 20  # observations, below which their own choice of strength is mostly noise


def fit_smooth(
    problem: Problem, reduced: Reduced, blocks: Sequence[Block], shape: Matrix | None = None
) -> tuple[Solution, list[float]]:
    """The solution without any shape, and each block's strength.

    Bounds are met by the solution's projection on the `shape`, of which rules take no notice.
    """
    active = [block for block in blocks if block.strength != 0]
    system = build_system(reduced, problem.basis, active)
    found = _settle(system, problem, reduced, active, shape, _ceilings(problem, active))
    if 0 in found:  # a bound that does not bind
        binding = [block for block, strength in zip(active, found, strict=True) if strength]
        system = build_system(reduced, problem.basis, binding)
    solution = system.solve([strength for strength in found if strength])
    chosen = iter(found)
    return solution, [next(chosen) if block.strength != 0 else 0.0 for block in blocks]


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


def _ceilings(problem: Problem, blocks: Sequence[Block]) -> list[float]:
    """For each automatic roughness on heavy-tailed x, the strength that the bulk alone asks for.

    The likelihood counts each coefficient alike, however few rows it serves. So a long, flat tail
    would have it oversmooth where nearly all the data is.
    """
    ceilings = [math.inf] * len(blocks)
    tailed = {
        index: block.fences
        for index, block in enumerate(blocks)
        if block.fences and block.strength == "auto" and block.bound is None
    }
    if not tailed:
        return ceilings
    inside = np.ones(problem.sample.n, dtype=bool)
    for index, (low, high) in tailed.items():
        x = problem.x[:, blocks[index].term]
        inside &= (low <= x) & (x <= high)
    weights = inside * (1.0 if problem.weights is None else problem.weights)
    size = float(weights.sum() if problem.counted else problem.size * inside.mean())
    if size < _LEAST_BULK:
        return ceilings
    bulk = problem._replace(weights=weights, size=size)
    # Other terms' bounds and folds are meant for the whole data.
    ruled = [
        block._replace(strength="auto", bound=None) if isinstance(block.strength, str) else block
        for block in blocks
    ]
    reduced = reduce(bulk)
    found = _settle(build_system(reduced, bulk.basis, ruled), bulk, reduced, ruled, None, ceilings)
    return [strength if index in tailed else math.inf for index, strength in enumerate(found)]


def _settle(
    system: System,
    problem: Problem,
    reduced: Reduced,
    blocks: Sequence[Block],
    shape: Matrix | None,
    ceilings: Sequence[float],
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

    def validate(index: int, log: float) -> float:
        trial = varied(index, log)
        if not folds:
            return criteria.leave_one_out(problem, system.solve(trial))
        return sum(test.sum_of_squares(own.solve(trial).coef) for own, test in folds)

    def choose(index: int) -> float:
        block, path = blocks[index], system.path(index, strengths)

        def penalty(log: float) -> float:
            if shape is None:
                return path.penalty(log)
            if log > path.span[1] + _ROUNDING_REACH:
                raise ConvergenceError("bound is lost in the rounding of the coefficients")
            coef = project(reduced, system.solve(varied(index, log)), shape)
            return float(np.square(block.rows.times(coef[block.columns])).sum())

        if block.bound is not None:
            strength = criteria.strength_for_bound(path, penalty, block.bound)
            slack[index] = strength == 0
            return strength or math.exp(path.span[0] - 10)

        def score(logs: Floats) -> Floats:
            if block.strength == "cv":
                return np.array([validate(index, log) for log in logs])
            if block.strength in ("auto", "reml"):
                return criteria.restricted_likelihood(path, logs, problem.size, reduced.total)
            rule = str(block.strength)
            return criteria.information(rule, *path.fit(logs), problem.size, reduced.total)

        step = max(path.step, _VALIDATION_STEP) if block.strength == "cv" else path.step
        return min(math.exp(criteria.minimise(score, path.span, step)), ceilings[index])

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
