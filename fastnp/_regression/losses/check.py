"""The check loss of Koenker and Bassett (1978), posed as a programme at any levels."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import DenseDesign, Design
from fastnp._core.sample import Sample
from fastnp._programs.program import QuantileProgram, Solution, Solver, Term
from fastnp._programs.quantile import solve, solve_reweighted
from fastnp._programs.screening import spread_rows
from fastnp._regression.losses.loss import Loss
from fastnp._regression.terms.expansion import chunk_slices
from fastnp._regression.terms.linear import LinearExpansion
from fastnp._regression.terms.model import Model
from fastnp._types import Floats, Ints

# Rounding in y is looked for in this many rows. It is under this size and this share of the range,
# and is a power of two times a whole number under this.
_FEW, _ROUNDING_SIZE, _ROUNDING_SHARE, _ROUNDING_STEPS = 63, 1e-9, 1e-11, 4096
# A penalised curve's Φ'WΦ is often singular, and rounding leaves it squared pivots up to this.
_LEFT_TO_PENALTY = 1e-11


class CheckLoss(Loss):
    """Σ w ρ(y - f(x)), with all that its levels share. The design is made once, and kept."""

    def __init__(self, sample: Sample, model: Model, solver: Solver = "auto") -> None:
        super().__init__(sample, model)
        self.y, self.penalties, self.solver = np.asarray(sample.y), model.penalties, solver

    def chunks(self, width: int = 1) -> Iterator[tuple[slice, Design]]:
        for rows in chunk_slices(self.sample.n, width):
            yield rows, self.design.take(rows)

    def fit(
        self,
        levels: Floats,
        strengths: Floats,
        start: Floats | None = None,
        **changes: Any,
    ) -> Solution:
        """Curves at `levels`, with a strength for each penalty, or one for each curve too.

        `changes` replace fields of the programme. Without an `ordering`, the fits are separate.
        """
        program = self._program(levels, strengths)._replace(**changes)
        solution = solve(program, None if start is None else self._for_solver(start))
        return solution._replace(coef=self._working(solution.coef))

    def trial_fits(
        self, levels: Floats, trials: Floats, start: Floats | None = None, **changes: Any
    ) -> Solution:
        """A separate fit at each level for each row of strengths, solved side by side."""
        arguments = np.tile(levels, len(trials)), trials.repeat(levels.size, axis=0).T, start
        return self.fit(*arguments, **changes)

    def refits(
        self,
        levels: Floats,
        strengths: Floats,
        coef: Floats,
        weights: Iterable[Floats],
        **changes: Any,
    ) -> Iterator[Floats]:
        """What the coefficients `coef` of a fit become under each of `weights` in turn."""
        program = self._program(levels, strengths)._replace(**changes)
        return map(self._working, solve_reweighted(program, self._for_solver(coef), weights))

    def some_rows(self, rows: Ints) -> dict[str, Any]:
        """The changes to a programme that leave it only these rows of the data."""
        whole = self._posed._asdict()
        names = "design", "y", "weights"
        return {name: whole[name][rows] for name in names if whole[name] is not None}

    def _program(self, levels: Floats, strengths: Floats) -> QuantileProgram:
        program = self._posed
        terms = zip(program.penalties, strengths, strict=True)
        penalties = [term._replace(strength=strength) for term, strength in terms]
        return program._replace(quantiles=levels, penalties=penalties)

    @cached_property
    def _posed(self) -> QuantileProgram:
        """The solver centres the columns of `Linear` itself, so it works on raw coefficients."""
        sample, model, basis = self.sample, self.model, self.basis
        blocks = [block.embedded(basis.size) for block in model.penalties]
        shape, intercept, level = model.shape, False, basis.constant
        if not isinstance(basis, LinearExpansion):
            design = self.design
            matrix = design.dense() if isinstance(design, DenseDesign) else design.sparse()
        else:
            matrix, intercept, level = sample.x, basis.intercept, None
            if blocks or shape is not None:
                change = _raw_to_working(basis)
                blocks = [rows @ change for rows in blocks]
                shape = None if shape is None else shape @ change
        terms = zip(blocks, model.penalties, strict=True)
        return QuantileProgram(
            matrix, self.y, np.empty(0), weights=sample.weights, intercept=intercept, level=level,
            penalties=[Term(rows, block.squared, bound=block.bound) for rows, block in terms],
            shape=shape, solver=self.solver,
        )  # fmt: skip

    def _for_solver(self, coef: Floats) -> Floats:
        basis = self.basis
        return basis.raw(coef.T).T if isinstance(basis, LinearExpansion) else coef

    def _working(self, coef: Floats) -> Floats:
        basis = self.basis
        if not isinstance(basis, LinearExpansion):
            return coef
        slopes = coef[:, basis.intercept :]
        level = coef[:, : basis.intercept] + (slopes @ basis.centre)[:, None]
        return np.concatenate([level, slopes / basis.factor], axis=1)

    def whitened_sums(self, values: Floats) -> Floats:
        """B'Φ'W `values`, for B the `whitener`."""
        if "gram" in vars(self):
            return self.design.transposed_times(self.weighted(values)) @ self.whitener
        self.gram, sums = self.design.moments(values, self.weights)  # one pass gives both
        return sums @ self.whitener

    def leverage_of(self, design: Design) -> Floats:
        """φ'(Φ'WΦ)⁻¹φ for each row: one over the number of observations that it draws on."""
        out = np.empty(design.shape[0])
        for rows, whitened in products(design, self.whitener):
            np.einsum("ij,ij->i", whitened, whitened, out=out[rows])
        return out

    @cached_property
    def design(self) -> Design:
        """The working functions at the data."""
        design, vanishing = self.basis.design(self.sample.x), self.basis.vanishing(self.sample.x)
        if vanishing.size == 0:
            return design
        values = design.dense()
        values[:, vanishing] = 0.0
        return DenseDesign(values)

    @cached_property
    def row_weights(self) -> Floats:
        """`weights`, or ones."""
        return np.ones(self.sample.n) if self.weights is None else self.weights

    @cached_property
    def variances(self) -> Floats:
        """The variance of each row's weighted term, if that of one observation is 1."""
        return self.row_weights if self.weights is None or self.counted else self.weights**2

    @cached_property
    def gram(self) -> Floats:
        """Φ'WΦ."""
        return self.design.gram(self.weights)

    @cached_property
    def factor(self) -> Cholesky:
        """The factor of Φ'WΦ."""
        if self.penalties and not self.basis.parametric:
            return Cholesky.of(self.gram, _LEFT_TO_PENALTY)
        return Cholesky.of(self.gram)

    @cached_property
    def whitener(self) -> Floats:
        """B with BB' = (Φ'WΦ)⁻¹, in the directions that the data hold."""
        return self.factor.inverse_root()[:, : max(self.rank, 1)]

    @cached_property
    def score_root(self) -> Floats:
        """R with R'R the covariance of Φ'We, for independent e of variance 1."""
        same = self.variances is self.row_weights
        return (self.factor if same else Cholesky.of(self.design.gram(self.variances))).root()

    @cached_property
    def leverage(self) -> Floats:
        """That of every row."""
        return self.leverage_of(self.design)

    @property
    def rank(self) -> int:
        """The rank of the design."""
        return self.factor.rank

    @cached_property
    def df(self) -> float:
        """How much of independent noise a fit absorbs: the rank, unless weights are uneven."""
        if self.variances is self.row_weights:
            return self.rank
        return float(np.square(self.score_root @ self.whitener).sum())

    @cached_property
    def penalty_rows(self) -> list[Floats]:
        """The rows of each penalty, on all the working coefficients."""
        return [block.embedded(len(self.gram)).toarray() for block in self.penalties]


def with_exact_ties(sample: Sample) -> Sample:
    """Merge the y that differ from the median by rounding, which would pass for the noise.

    Differences such as 0.1 + 0.2 - 0.3 are tiny beside other y, and have only a few bits.
    """
    y, (low, high) = np.asarray(sample.y), sample.y_extremes
    few = np.sort(y[spread_rows(y.size, _FEW)])
    middle = few[few.size // 2]
    distances = np.abs(few[few != middle] - middle)
    tiny = distances[distances < min(_ROUNDING_SHARE * (high - low), _ROUNDING_SIZE)]
    if not tiny.size or (np.frexp(tiny)[0] * _ROUNDING_STEPS % 1).any():
        return sample
    return dataclasses.replace(sample, y=np.where(abs(y - middle) <= 16 * tiny.max(), middle, y))


def products(design: Design, matrix: Floats) -> Iterator[tuple[slice, Floats]]:
    """`design @ matrix`, a slice of the rows at a time."""
    for rows in chunk_slices(design.shape[0], 4 * len(matrix)):
        yield rows, design.take(rows).times(matrix)


def _raw_to_working(basis: LinearExpansion) -> scipy.sparse.csr_array:
    slopes = np.arange(basis.intercept, basis.size)
    entries, columns, starts = 1 / basis.factor, slopes, np.arange(basis.size + 1)
    if basis.intercept:
        entries = np.concatenate([[1.0], basis.centre, entries])
        columns = np.concatenate([[0], slopes, slopes])
        starts[1:] += slopes.size
    return scipy.sparse.csr_array((entries, columns, starts))
