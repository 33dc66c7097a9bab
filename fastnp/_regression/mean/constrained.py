"""Least squares with absolute-value penalties or shapes."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from fastnp._core.design import BandedDesign
from fastnp._core.errors import ConvergenceError
from fastnp._programs.exactness import nudged, zeros_at
from fastnp._programs.least_squares import solve_least_squares
from fastnp._programs.program import Term
from fastnp._regression.mean import criteria
from fastnp._regression.mean.dense import DenseSystem
from fastnp._regression.mean.lasso import solve_lasso
from fastnp._regression.mean.problem import Problem, Reduced, Solution
from fastnp._regression.mean.projection import project
from fastnp._regression.mean.smooth import build_system, fit_smooth
from fastnp._regression.model import Block
from fastnp._types import Bools, Floats, Matrix

# A row's value counts as zero below this share of the sizes of its terms.
_ZERO = 1e-9
_LEVEL = 1e-12  # the same for a gradient
_STEP = 10**0.2  # between strengths on a path
_LEAST_VALIDATED = 10  # observations
_PATH_LENGTH = 60
_STEPS_PAST_LAST_ZERO = 3
_MOST_DENSE_COEFFICIENTS = 1000
_SMALL = 100  # coefficients, up to which sparse and banded matrices save nothing


def fit_constrained(problem: Problem) -> Solution:
    """Quadratic strengths are chosen first, without the shape, and then the absolute ones."""
    reduced, blocks, shape = problem.reduced, problem.blocks, problem.model.shape
    solver = _Solver(reduced, shape)
    if shape is not None and all(block.squared for block in blocks):
        with contextlib.suppress(ConvergenceError):  # the interior point takes what this cannot
            return _fit_by_projection(problem, solver, shape)
    strengths = [0.0 if isinstance(block.strength, str) else block.strength for block in blocks]
    if any(block.squared for block in blocks):
        squared = [b if b.squared else b._replace(strength="auto", bound=None) for b in blocks]
        for index, chosen in enumerate(fit_smooth(problem, squared).strengths):
            strengths[index] = chosen if blocks[index].squared else strengths[index]
    terms = _terms(blocks, strengths, problem.basis.size)
    unknown = [
        index
        for index, block in enumerate(blocks)
        if not block.squared and isinstance(block.strength, str) and block.bound is None
    ]
    for index in unknown * min(len(unknown), 2):
        score = _scorer(str(blocks[index].strength), problem, solver)
        terms[index] = terms[index]._replace(
            strength=_search(solver, terms, index, blocks[index], score)
        )
    coef, found = solver.solve(terms)
    terms = [term._replace(strength=each) for term, each in zip(terms, found, strict=True)]
    df = solver.degrees_of_freedom(terms, coef)
    squares = reduced.sum_of_squares(coef)
    variance = max(squares, 1e-16 * reduced.total) / max(problem.size - df, 1)
    priors = [
        _gaussian_stand_in(block, float(strength), coef, variance)
        for block, strength in zip(blocks, found, strict=True)
        if strength > 0
    ]
    # Beside an interior point, the banded solver would cost more to compile than it saves.
    system = (DenseSystem if coef.size <= _SMALL else build_system)(reduced, problem.basis, priors)
    nearby = system.solve([float(prior.strength) for prior in priors])
    if coef.size > _MOST_DENSE_COEFFICIENTS and any(term.squared for term in terms):
        df = min(df, nearby.df)
    return replace(nearby, coef=coef, df=df, squares=squares, strengths=found.tolist())


def _fit_by_projection(problem: Problem, solver: _Solver, shape: Matrix) -> Solution:
    unshaped = fit_smooth(problem, problem.blocks, shape)
    if (shape @ unshaped.coef >= 0).all():
        return unshaped
    coef = project(problem.reduced, unshaped, shape)[None]
    coef[zeros_at([(shape, shape, np.zeros(shape.shape[0]))], coef, coef.size)] = 0.0
    coef = nudged(coef, np.ones(coef.size), shape, None, None)[0]
    df = solver.degrees_of_freedom(_terms(problem.blocks, unshaped.strengths, coef.size), coef)
    squares = problem.reduced.sum_of_squares(coef)
    return replace(unshaped, coef=coef, df=min(df, unshaped.df), squares=squares)


def _terms(blocks: Sequence[Block], strengths: Sequence[float], size: int) -> list[Term]:
    return [
        Term(_rows(block, size), block.squared, strength, block.bound)
        for block, strength in zip(blocks, strengths, strict=True)
    ]


def _rows(block: Block, size: int) -> Matrix:
    if size > _SMALL:
        return block.embedded(size)
    rows = np.zeros((block.rows.shape[0], size))
    rows[:, block.columns] = block.rows.dense()
    return rows


class _Solver:
    """One set of normal equations and one shape, under any penalties."""

    def __init__(self, reduced: Reduced, shape: Matrix | None) -> None:
        self.reduced, self.shape = reduced, shape
        design = reduced.design
        rows = design.sparse() if isinstance(design, BandedDesign) else design.dense()
        self._gram, self._moment = rows.T @ rows, reduced.y @ rows
        self._last = np.zeros(self._moment.size)

    def solve(self, terms: Sequence[Term]) -> tuple[Floats, Floats]:
        if self.shape is None and isinstance(self._gram, np.ndarray):
            coef = solve_lasso(self._gram, self._moment, self.reduced.total, terms, self._last)
            if coef is not None:
                self._last = coef
                return coef, np.array([t.strength if t.bound is None else math.inf for t in terms])
        return solve_least_squares(self._gram, self._moment, terms, self.shape)

    def least_to_flatten(self, block: Block, coef: Floats) -> float:
        """The strength at which the rows' multipliers can just balance the gradient at `coef`."""
        held = block.held
        gradient = 2 * (self._moment - self._gram @ coef)[block.columns][held]
        greatest = math.sqrt(self._gram.diagonal().max() * self.reduced.total)
        if np.abs(gradient).max() < _LEVEL * greatest:
            gradient[:] = greatest  # all strengths fit alike, and a tiny one would be rounding
        rows = block.rows.sparse()[:, held]
        count = rows.shape[0]
        system = scipy.sparse.block_array([[scipy.sparse.eye_array(count), rows], [rows.T, None]])
        solved = scipy.sparse.linalg.spsolve(system.tocsc(), np.append(np.zeros(count), gradient))
        return float(np.abs(solved[:count]).max())

    def degrees_of_freedom(self, terms: Sequence[Term], coef: Floats) -> float:
        """The trace of the hat matrix on the face where the rows now at zero stay there."""
        edges = [term.rows for term in terms if not term.squared and term.strength > 0]
        edges += [] if self.shape is None else [self.shape]
        tight = [_at_zero(rows, coef) for rows in edges]
        squared = [term for term in terms if term.squared and term.strength > 0]
        if coef.size > _MOST_DENSE_COEFFICIENTS or (self.shape is None and not squared):
            free = coef.size - sum(map(np.count_nonzero, tight))
            return float(min(max(free, 1), self.reduced.y.size))
        chosen = (scipy.sparse.csr_array(e)[t].toarray() for e, t in zip(edges, tight, strict=True))
        rows = np.vstack([np.zeros((0, coef.size)), *chosen])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        face = np.eye(coef.size)
        if rows.size:
            face = scipy.linalg.null_space(np.linalg.qr(rows, mode="r"), rcond=_ZERO)
        data = self.reduced.design.times(face)
        largest = 1e16 * np.square(data).sum()  # a strength past this only swamps the data
        penalties = [
            math.sqrt(min(term.strength, largest)) * (term.rows @ face) for term in squared
        ]
        vectors = scipy.linalg.orth(np.vstack([data, *penalties])) if face.size else data
        return float(np.square(vectors[: len(data)]).sum())


def _at_zero(rows: Matrix, coef: Floats) -> Bools:
    return np.abs(rows @ coef) <= _ZERO * (abs(rows) @ np.ones(coef.size)) * max(
        np.abs(coef).max(), 1e-3
    )


def _scorer(
    rule: str, problem: Problem, solver: _Solver
) -> Callable[[Sequence[Term], Floats], float]:
    """The rule, as a function of the penalties and of the whole data's coefficients under them."""
    if rule == "reml":
        raise ValueError("strength 'reml' needs a quadratic penalty; use 'gcv', 'cv' or 'sic'")
    # GCV overfits when the coefficients could nearly interpolate the data.
    if rule == "cv" or (
        rule == "auto" and _LEAST_VALIDATED <= problem.size < 2 * problem.basis.size
    ):
        folds = [
            (_Solver(training, solver.shape), test)
            for training, test in criteria.split_into_folds(problem)
        ]
        share = 1 - 1 / max(len(folds), 2)  # of the summed loss, so of the strength too

        def validated(terms: Sequence[Term], coef: Floats) -> float:
            lighter = [term._replace(strength=term.strength * share) for term in terms]
            return sum(test.sum_of_squares(own.solve(lighter)[0]) for own, test in folds)

        return validated

    def estimated(terms: Sequence[Term], coef: Floats) -> float:
        df, squares = solver.degrees_of_freedom(terms, coef), solver.reduced.sum_of_squares(coef)
        return float(criteria.information(rule, df, squares, problem))

    return estimated


def _search(
    solver: _Solver,
    terms: Sequence[Term],
    index: int,
    block: Block,
    score: Callable[[Sequence[Term], Floats], float],
) -> float:
    """The best strength on a path down from the least that sets all of a term's rows to zero."""

    def with_term(**changes: Any) -> list[Term]:
        return [*terms[:index], terms[index]._replace(**changes), *terms[index + 1 :]]

    strength = solver.least_to_flatten(block, solver.solve(with_term(bound=0.0))[0])
    strength *= math.sqrt(_STEP)
    best, spare = (math.inf, strength), _STEPS_PAST_LAST_ZERO
    for _ in range(_PATH_LENGTH):
        trial = with_term(strength=strength)
        try:
            coef = solver.solve(trial)[0]
            value = score(trial, coef)
        except ConvergenceError:  # so weak a penalty leaves the fit undetermined: the path ends
            break
        if value < best[0] - 1e-9 * abs(value):
            best = value, strength
        spare -= not _at_zero(terms[index].rows, coef).any()
        if spare < 0 or solver.reduced.sum_of_squares(coef) < 1e-8 * solver.reduced.total:
            break
        strength /= _STEP
    return best[1]


def _gaussian_stand_in(block: Block, strength: float, coef: Floats, variance: float) -> Block:
    """A quadratic penalty that allows for about as much uncertainty and bias as this one.

    λ|d| touches λd²/(2|d|) at the fit. At zero, the variance of its Laplace prior takes over.
    """
    if block.squared:
        return block._replace(strength=strength)
    strength = min(max(strength, 1e-50), 1e50)  # nothing changes beyond these, but squares overflow
    sizes = np.abs(block.rows.times(coef[block.columns]))
    sizes = np.maximum(sizes, max(4 * variance / strength, 1e-6 * sizes.max(), 1e-100))
    rows = block.rows.scaled(np.sqrt(sizes.max() / sizes))
    return block._replace(rows=rows, strength=strength / (2 * sizes.max()))
