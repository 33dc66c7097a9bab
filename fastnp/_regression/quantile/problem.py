"""Data, a model and quantile levels posed as a programme, with what every level shares."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.errors import ConvergenceError
from fastnp._core.result import Frozen
from fastnp._core.sample import Sample
from fastnp._programs.program import QuantileProgram, Solution, Solver, Term
from fastnp._programs.quantile import solve, solve_reweighted
from fastnp._programs.screening import spread_rows
from fastnp._regression.bases.additive import SumExpansion
from fastnp._regression.bases.expansion import chunk_slices
from fastnp._regression.bases.linear import LinearExpansion
from fastnp._regression.bases.series import FourierExpansion, SeriesExpansion
from fastnp._regression.fit import name_aliased
from fastnp._regression.model import Model
from fastnp._regression.quantile.roots import Factor
from fastnp._types import Floats

# A wave's phase is rounded, so its zeros are only under this. Most waves pass it in the first rows.
_SILENT, _FIRST_ROWS = 1e-9, 16
# Rounding in y is looked for in this many rows. It is under this size and this share of the range,
# and is a power of two times a whole number under this.
_FEW, _ROUNDING_SIZE, _ROUNDING_SHARE, _ROUNDING_STEPS = 63, 1e-9, 1e-11, 4096
# A penalised curve's Φ'WΦ is often singular, and rounding leaves it squared pivots up to this.
_LEFT_TO_PENALTY = 1e-11


class Problem(Frozen):
    """Everything but the strengths that are still to be chosen. Coefficients are working ones."""

    sample: Sample
    model: Model
    solver: Solver = "auto"

    def fit(
        self,
        levels: Floats,
        strengths: Floats,
        start: Floats | None = None,
        *,
        exact: bool = True,
        **changes: Any,
    ) -> Solution:
        """Curves at `levels`, with a strength for each penalty, or one for each curve too.

        `changes` replace fields of the programme. Without an `ordering`, the fits are separate.
        """
        program = self._program(levels, strengths)._replace(**changes)
        solution = solve(program, None if start is None else self._for_solver(start), exact=exact)
        return solution._replace(coef=self._working(solution.coef))

    def trial_fits(
        self, levels: Floats, trials: Floats, start: Floats | None = None, **changes: Any
    ) -> Solution:
        """A separate fit at each level for each row of strengths, solved side by side."""
        arguments = np.tile(levels, len(trials)), trials.repeat(levels.size, axis=0).T, start
        try:
            return self.fit(*arguments, **changes)
        except ConvergenceError:  # a strength at the end of a grid needs no proof to be passed over
            return self.fit(*arguments, exact=False, **changes)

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

    def some_rows(self, rows: slice) -> dict[str, Any]:
        """The changes to a programme that leave it only these rows of the data."""
        whole = self._posed._asdict()
        names = "design", "y", "weights"
        return {name: whole[name][rows].copy() for name in names if whole[name] is not None}

    def ordering(self) -> Any:
        """Where neighbouring curves are held in order."""
        basis = self.model.basis
        if isinstance(basis, SeriesExpansion):
            return functools.partial(_crossings, basis)
        rows: scipy.sparse.csr_array | None = basis.order_rows()
        return "design" if rows is None else rows

    def _program(self, levels: Floats, strengths: Floats) -> QuantileProgram:
        program = self._posed
        terms = zip(program.penalties, strengths, strict=True)
        penalties = [term._replace(strength=strength) for term, strength in terms]
        return program._replace(quantiles=levels, penalties=penalties)

    @cached_property
    def _posed(self) -> QuantileProgram:
        """The solver centres the columns of `Linear` itself, so it works on raw coefficients."""
        sample, model, basis = self.sample, self.model, self.model.basis
        blocks = [block.embedded(basis.size) for block in model.blocks]
        shape, intercept, level = model.shape, False, basis.level
        if not isinstance(basis, LinearExpansion):
            design = self.design
            matrix = design.dense() if isinstance(design, DenseDesign) else design.sparse()
        else:
            matrix, intercept, level = sample.x, basis.intercept, None
            if blocks or shape is not None:
                change = _raw_to_working(basis)
                blocks = [rows @ change for rows in blocks]
                shape = None if shape is None else shape @ change
        terms = zip(blocks, model.blocks, strict=True)
        return QuantileProgram(
            matrix, self.y, np.empty(0), weights=sample.weights, intercept=intercept, level=level,
            penalties=[Term(rows, block.squared, bound=block.bound) for rows, block in terms],
            shape=shape, solver=self.solver,
        )  # fmt: skip

    def _for_solver(self, coef: Floats) -> Floats:
        basis = self.model.basis
        return basis.raw(coef.T).T if isinstance(basis, LinearExpansion) else coef

    def _working(self, coef: Floats) -> Floats:
        basis = self.model.basis
        if not isinstance(basis, LinearExpansion):
            return coef
        slopes = coef[:, basis.intercept :]
        level = coef[:, : basis.intercept] + (slopes @ basis.centre)[:, None]
        return np.concatenate([level, slopes / basis.factor], axis=1)

    @property
    def y(self) -> Floats:
        """The response."""
        return np.asarray(self.sample.y)

    def name_aliased(self, solution: Solution) -> tuple[str, ...]:
        """Warn of the coefficients that the data cannot tell from the others, and list them."""
        size, places = solution.aliased.size, np.flatnonzero(solution.aliased).tolist()
        return name_aliased(self.model.basis, (np.eye(1, size, place)[0] for place in places))

    def weighted(self, values: Floats) -> Floats:
        """One value for each row, times `weights`."""
        return values if self.sample.weights is None else values * self.weights

    def whitened_sums(self, values: Floats) -> Floats:
        """B'Φ'W `values`, for B the `whitener`."""
        if "gram" in vars(self):
            return self.design.transposed_times(self.weighted(values)) @ self.whitener
        weights = None if self.sample.weights is None else self.weights
        vars(self)["gram"], sums = self.design.moments(values, weights)  # one pass gives both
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
        basis = self.model.basis
        design = basis.design(self.sample.x)
        terms = [part.curve for part in basis.parts] if isinstance(basis, SumExpansion) else [basis]
        waves = any(isinstance(term, FourierExpansion) for term in terms)
        return _without_silent_waves(design) if waves else design

    @cached_property
    def weights(self) -> Floats:
        """Weights that sum to the effective size, so that each unit is worth one observation."""
        given = self.sample.weights
        if given is None:
            return np.ones(self.sample.n)
        if self.sample.weight_type == "frequency":
            return given
        return given / self.sample.total_weight * self.sample.effective_size

    @cached_property
    def weight_unit(self) -> float:
        """The user's weights over `weights`. Losses and strengths differ by the same factor."""
        return self.sample.total_weight / self.sample.effective_size

    @cached_property
    def variances(self) -> Floats:
        """The variance of each row's weighted term, if that of one observation is 1."""
        sampled = self.sample.weights is not None and self.sample.weight_type == "sampling"
        return np.square(self.weights) if sampled else self.weights

    @cached_property
    def gram(self) -> Floats:
        """Φ'WΦ."""
        return self.design.gram(None if self.sample.weights is None else self.weights)

    @cached_property
    def factor(self) -> Factor:
        """The factor of Φ'WΦ."""
        if self.model.blocks and not isinstance(self.model.basis, LinearExpansion):
            return Factor.of(self.gram, _LEFT_TO_PENALTY)
        return Factor.of(self.gram)

    @cached_property
    def whitener(self) -> Floats:
        """B with BB' = (Φ'WΦ)⁻¹, in the directions that the data hold."""
        return self.factor.inverse_root()[:, : max(self.rank, 1)]

    @cached_property
    def score_root(self) -> Floats:
        """R with R'R the covariance of Φ'We, for independent e of variance 1."""
        same = self.variances is self.weights
        return (self.factor if same else Factor.of(self.design.gram(self.variances))).root()

    @cached_property
    def leverage(self) -> Floats:
        """That of every row."""
        return self.leverage_of(self.design)

    @property
    def rank(self) -> int:
        """The rank of the design."""
        return self.factor.rank

    @cached_property
    def freedom(self) -> float:
        """How much of independent noise a fit absorbs: the rank, unless weights are uneven."""
        if self.variances is self.weights:
            return self.rank
        return float(np.square(self.score_root @ self.whitener).sum())

    @cached_property
    def penalty_rows(self) -> list[Floats]:
        """The rows of each penalty, on all the working coefficients."""
        return [block.embedded(len(self.gram)).toarray() for block in self.model.blocks]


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


def _without_silent_waves(design: Design) -> Design:
    """Zero the functions that vanish at every row, as the sixth sine does on whole months."""
    if isinstance(design, DenseDesign):
        values = design.dense()
        for column in np.flatnonzero(np.abs(values[:_FIRST_ROWS]).max(axis=0) < _SILENT):
            values[:, column] *= np.abs(values[:, column]).max() >= _SILENT
        return DenseDesign(values)
    matrix = design.sparse()
    heard = np.bincount(matrix.indices, np.abs(matrix.data) >= _SILENT) > 0
    matrix.data *= heard[matrix.indices]
    matrix.eliminate_zeros()
    return SparseDesign(matrix)


def _raw_to_working(basis: LinearExpansion) -> scipy.sparse.csr_array:
    slopes = np.arange(basis.intercept, basis.size)
    entries, columns, starts = 1 / basis.factor, slopes, np.arange(basis.size + 1)
    if basis.intercept:
        entries = np.concatenate([[1.0], basis.centre, entries])
        columns = np.concatenate([[0], slopes, slopes])
        starts[1:] += slopes.size
    return scipy.sparse.csr_array((entries, columns, starts))


def _crossings(basis: SeriesExpansion, coef: Floats) -> Floats:
    """The design at each point where a curve dips furthest under the one before it."""
    found = []
    for gap in np.diff(coef, axis=0):
        rows = basis.design(basis.lowest_points(gap)[:, None]).dense()
        found.append(rows[rows @ gap < 0])
    return np.concatenate(found)
