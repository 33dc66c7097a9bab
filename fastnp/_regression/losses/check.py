"""The check loss of Koenker and Bassett (1978), posed as a programme at any levels."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.sample import Sample
from fastnp._core.standardisation import spread_rows
from fastnp._programs.program import QuantileProgram, Solution, Solver, Term
from fastnp._programs.quantile import solve, solve_reweighted
from fastnp._regression.losses.loss import Loss
from fastnp._regression.terms.expansion import chunk_slices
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

    def residuals(self, coef: Floats) -> Floats:
        """y less the curve."""
        return self.y - self.design.times(coef)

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
        return solve(self._program(levels, strengths)._replace(**changes), start)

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
        return solve_reweighted(program, coef, weights)

    def some_rows(self, rows: Ints) -> dict[str, Any]:
        """The changes to a programme that leave it only these rows of the data."""
        weights = None if self.sample.weights is None else self.sample.weights[rows]
        return {"design": self._posed.design.take(rows), "y": self.y[rows], "weights": weights}

    def _program(self, levels: Floats, strengths: Floats) -> QuantileProgram:
        program = self._posed
        terms = zip(program.penalties, strengths, strict=True)
        penalties = [term._replace(strength=strength) for term, strength in terms]
        return program._replace(quantiles=levels, penalties=penalties)

    @cached_property
    def _posed(self) -> QuantileProgram:
        basis, design = self.basis, self.design
        terms = [
            Term(block.embedded(basis.size), block.squared, bound=block.bound)
            for block in self.penalties
        ]
        return QuantileProgram(
            design if isinstance(design, DenseDesign) else SparseDesign(design.sparse()), self.y,
            np.empty(0), weights=self.sample.weights, offsets=basis.offsets, level=basis.constant,
            penalties=terms, shape=self.model.shape, solver=self.solver,
        )  # fmt: skip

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
        return [block.embedded(self.basis.size).toarray() for block in self.penalties]


@np.errstate(over="ignore")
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
