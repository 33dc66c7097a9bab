"""Data, a model and quantile levels posed as a programme, with what every level shares."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._core.design import Design
from fastnp._core.errors import ConvergenceError
from fastnp._core.result import Frozen
from fastnp._core.sample import Sample
from fastnp._programs.program import QuantileProgram, Solution
from fastnp._programs.quantile import solve
from fastnp._regression.bases.expansion import Expansion
from fastnp._regression.bases.series import SeriesExpansion
from fastnp._regression.fit import name_aliased
from fastnp._regression.model import Model, ProgramParts
from fastnp._regression.quantile.roots import inverse_root
from fastnp._types import Bools, Floats

_CHUNK_VALUES = 1 << 18


class Problem(Frozen):
    """Everything but the strengths that are still to be chosen."""

    sample: Sample
    model: Model
    parts: ProgramParts

    def program(
        self,
        levels: Floats,
        strengths: Sequence[float] | Floats,
        *,
        noncrossing: bool = False,
        level_weights: Floats | None = None,
    ) -> QuantileProgram:
        """The programme for `levels`, with a strength for each penalty, or one for each curve."""
        parts = self.parts
        return QuantileProgram(
            parts.design,
            np.asarray(self.sample.y),
            levels,
            weights=self.sample.weights,
            intercept=parts.intercept,
            level=parts.level,
            quantile_weights=level_weights,
            penalties=[
                term._replace(strength=strength)
                for term, strength in zip(parts.penalties, strengths, strict=True)
            ],
            shape=parts.shape,
            ordering=_ordering(self.model.basis) if noncrossing and levels.size > 1 else None,
        )

    def trial_fits(
        self,
        levels: Floats,
        trials: Floats,
        kept: Floats | None = None,
        start: Floats | None = None,
    ) -> Solution:
        """A separate fit at each level for each row of strengths, solved side by side.

        `kept` multiplies the weights.
        """
        program = self.program(np.tile(levels, len(trials)), trials.repeat(levels.size, axis=0).T)
        if kept is not None:
            given = program.weights
            program = program._replace(weights=kept if given is None else kept * given)
        try:
            return solve(program, start)
        except ConvergenceError:  # a strength at the end of a grid needs no proof to be passed over
            return solve(program, start, exact=False)

    def name_aliased(self, solution: Solution) -> tuple[str, ...]:
        """Warn of the coefficients that the data cannot tell from the others, and list them."""
        size, places = solution.aliased.size, np.flatnonzero(solution.aliased).tolist()
        return name_aliased(self.model.basis, (np.eye(1, size, place)[0] for place in places))

    def total(self, values: Floats | Bools) -> float:
        """The sum of one value for each row, times `weights`."""
        return float((values if self.sample.weights is None else values * self.weights).sum())

    def products(self, matrix: Floats) -> Iterator[tuple[slice, Floats]]:
        """Φ @ matrix, a slice of the rows at a time."""
        step = max(16, _CHUNK_VALUES // len(matrix))
        for start in range(0, self.sample.n, step):
            rows = slice(start, start + step)
            yield rows, self.design.take(rows).times(matrix)

    @cached_property
    def design(self) -> Design:
        """The working functions at the data."""
        return self.model.basis.design(self.sample.x)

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
    def score_gram(self) -> Floats:
        """The covariance of Φ'We, for independent e of variance 1."""
        return self.gram if self.variances is self.weights else self.design.gram(self.variances)

    @cached_property
    def whitener(self) -> Floats:
        """B with BB' = (Φ'WΦ)⁻¹."""
        return inverse_root(self.gram)

    @cached_property
    def leverage(self) -> Floats:
        """φ'(Φ'WΦ)⁻¹φ for each row: one over the number of observations that it draws on."""
        out = np.empty(self.sample.n)
        for rows, whitened in self.products(self.whitener):
            np.einsum("ij,ij->i", whitened, whitened, out=out[rows])
        return out

    @cached_property
    def rank(self) -> int:
        """The rank of the design."""
        return round(self.total(self.leverage))

    @cached_property
    def penalty_rows(self) -> list[Floats]:
        """The rows of each penalty, on all the working coefficients."""
        return [block.embedded(len(self.gram)).toarray() for block in self.model.blocks]


def _ordering(basis: Expansion) -> Any:
    """Where neighbouring curves are held in order."""
    if isinstance(basis, SeriesExpansion):
        return functools.partial(_crossings, basis)
    rows: scipy.sparse.csr_array | None = basis.order_rows()
    return "design" if rows is None else rows


def _crossings(basis: Expansion, coef: Floats) -> Floats:
    """The design at each point where a curve dips furthest under the one before it."""
    found = []
    for gap in np.diff(coef, axis=0):
        rows = basis.design(basis.lowest_points(gap)[:, None]).dense()
        found.append(rows[rows @ gap < 0])
    return np.concatenate(found)
