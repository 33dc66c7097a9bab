"""Least squares on chunks, from sufficient statistics that add up over them.

One pass reduces the rows, and a sandwich takes one more. A default spline's knots have to be known
before that, so the fit to the sample chooses them. Its strength is chosen on all the rows.
"""

from __future__ import annotations

import copy
import functools
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.design import Design, SparseDesign
from fastnp._core.sample import Sample
from fastnp._core.survey import ChunkedData, as_plain, weighted_to_total
from fastnp._regression.absorbed import Absorbed
from fastnp._regression.estimate import (
    MOST_BANDED,
    MOST_DENSE,
    estimate,
    has_noise,
    under_changing_spread,
)
from fastnp._regression.influence import Influence
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.minimum import minimum
from fastnp._regression.selection.serial import SerialNoise, serial_noise
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import PieceMoments, Reduced, sum_of_squares
from fastnp._regression.terms.build import build_model
from fastnp._regression.terms.expansion import Basis, TermBasis
from fastnp._regression.terms.growth import (
    CROWDED,
    GROWTH,
    automatic_splines,
    finer,
    spline_of,
    with_bases,
)
from fastnp._regression.terms.model import Model
from fastnp._types import Floats, Ints

# The degrees of freedom that a smooth curve is given grow at most as this power of the rows.
_DF_POWER = 1 / 5


def estimate_on_chunks(
    data: ChunkedData, sample: Sample, basis: Basis, penalty: Any, shape: Any
) -> tuple[SquaredLoss, Solution]:
    """What `estimate` gives, where `sample` stands in for the rows."""
    plain = as_plain(sample)
    pilot, guess = estimate(plain, basis, penalty, shape)
    model, cells = pilot.model, None
    if guess.serial:
        noise, block = guess.serial
        index = [term.place for term in model.terms].index(block.place)
        starts = np.full(noise.sizes.size, np.inf)
        np.minimum.at(starts, noise.cells, plain.x[:, model.terms[index].columns[0]])
        cells = _Cells(index, starts)
    elif automatic_splines(model):
        given = build_model(plain, basis, penalty, shape)
        if more := _more_knots(pilot, guess, given, sample.effective_size):
            model = build_model(plain, with_bases(model, more), penalty, shape)
            guess = minimum(plain, model).solution
    rows = weighted_to_total(sample)
    loss = ChunkedSquaredLoss(data, guess.coef, cells, rows, model)
    if cells is None or (found := loss.serial_noise()) is None:
        fit = minimum(rows, model, make_loss=loss.remade)
        is_default = automatic_splines(model) and has_noise(fit)
        return (under_changing_spread(fit, loss.remade) if is_default else fit)[:2]
    term = model.terms[cells.term]
    fit = minimum(rows, model, fixed=(term.place, found.strength), make_loss=loss.remade)
    fit.solution.serial = found, term.penalties[0]
    return fit[:2]


def _more_knots(
    pilot: SquaredLoss, guess: Solution, given: Model, size: float
) -> dict[int, TermBasis]:
    """Finer bases for the default splines that would be short of functions on `size` rows."""
    model, influence = pilot.model, Influence.of_least_squares(pilot, guess)
    indexes, more = automatic_splines(model), dict[int, TermBasis]()
    for index in indexes:
        basis, placed = spline_of(given, index)[0], spline_of(model, index)[1]
        df = influence.df(model.terms[index].place) * (size / pilot.size) ** _DF_POWER
        if basis.size is None and basis.knots is None and df > CROWDED * placed.size:
            most = MOST_DENSE // len(indexes) if model.basis.banded_knots is None else MOST_BANDED
            pieces = min(GROWTH * (placed.breaks.size - 1), most)
            if found := finer(model, index, pilot.sample, pieces):
                more[index] = found
    return more


class _Cells(NamedTuple):
    """Stretches of one term's column, along which the noise is correlated."""

    term: int
    starts: Floats


class _Job(NamedTuple):
    """What a task needs in order to work in the units of the whole."""

    model: Model
    shift: float
    scale: float
    weight_unit: float
    orthogonal: bool
    coef: Floats

    def loss(self, chunk: Sample) -> SquaredLoss:
        loss = SquaredLoss(chunk, self.model, orthogonal=self.orthogonal)
        loss.shift, loss.scale, loss.is_wide = self.shift, self.scale, False
        loss.weights = None if chunk.weights is None else chunk.weights / self.weight_unit
        return loss


class _Sums(NamedTuple):
    """What the first pass of a loss adds up."""

    reduced: Any
    squares: float  # of the residuals about the pilot
    log_weights: float
    functions: Any  # Σ w φ, for each of the cells or else for all
    cells: Any  # Σ w (1, x, r, r²) for each, where r is y less the other terms


class ChunkedSquaredLoss(SquaredLoss):
    """The squared loss of all the chunks. `pilot` holds coefficients that fit them roughly."""

    def __init__(
        self, data: ChunkedData, pilot: Floats, cells: _Cells | None, sample: Sample, model: Model
    ) -> None:
        super().__init__(sample, model)
        self._data, self._pilot, self._cells, self.is_wide = data, pilot, cells, False
        self._add_up()

    def remade(self, sample: Sample, model: Model, *, orthogonal: bool, **_: Any) -> SquaredLoss:
        """A copy, for `minimum`. Only an `orthogonal` one needs another pass."""
        loss = copy.copy(self)
        if orthogonal:
            loss.orthogonal = True
            loss._add_up()
        return loss

    def _add_up(self) -> None:
        self._sums = sums = self._data.fold(_sums, _added, self._job(self._pilot), self._cells)
        self.reduced = reduced = _as_reduced(sums.reduced)
        # Found from the residuals, it keeps its digits however well the curve fits.
        explained = sum_of_squares(reduced.y - reduced.design.times(self._pilot))
        reduced.rest = max(sums.squares - explained, 0.0)
        if isinstance(reduced, Absorbed):
            reduced.within.rest = reduced.rest

    def _job(self, coef: Floats) -> _Job:
        return _Job(self.model, self.shift, self.scale, self.weight_unit, self.orthogonal, coef)

    def residual_squares(self, coef: Floats) -> float:
        return self.reduced.sum_of_squares(coef)

    def meat(self, coef: Floats) -> Design:
        return _as_reduced(self._data.fold(_meat, _sum, self._job(coef))).design

    def log_weights(self) -> float:
        return float(self._sums.log_weights)

    def means(self) -> Floats:
        return self._sums.functions.sum(axis=0) / self.size

    def function_sums(self, groups: Ints) -> Design:
        """`groups` are those that `serial_noise` gave to the cells."""
        count = self._sums.functions.shape[0]
        return SparseDesign(self._sums.functions).cluster_sums(
            np.ones(count), groups[:count], groups.max() + 1
        )

    def serial_noise(self) -> SerialNoise | None:
        """From two rows for each cell, which have its weight, mean and variance."""
        assert self._cells is not None
        sizes, *sums = self._sums.cells
        x, means, squares = sums / sizes
        deviations = np.sqrt(np.maximum(squares - means**2, 0))
        y = np.append(means - deviations, means + deviations)
        placed = spline_of(self.model, self._cells.term)[1]
        return serial_noise(placed, np.tile(x + self._cells.starts, 2), y, np.tile(sizes / 2, 2))


def _summary(loss: SquaredLoss, weights: Floats | None) -> PieceMoments | Reduced:
    given = loss.sample.x, np.asarray(loss.sample.y), loss.shift, loss.scale, weights
    return (None if loss.orthogonal else loss.basis.piece_moments(*given)) or loss.reduce(weights)


def _as_reduced(summary: PieceMoments | Reduced) -> Reduced:
    return summary.reduced() if isinstance(summary, PieceMoments) else summary


def _sums(index: int, chunk: Sample, job: _Job, cells: _Cells | None) -> _Sums:
    loss = job.loss(chunk)
    functions: Any = 0.0
    by_cell: Any = 0.0
    if cells is not None:
        term, count, others = job.model.terms[cells.term], cells.starts.size, job.coef.copy()
        others[term.place] = 0.0
        x, partial = chunk.x[:, term.columns[0]], loss.residuals(others)
        places = np.maximum(cells.starts.searchsorted(x, "right") - 1, 0)
        values = np.ones(chunk.n), x - cells.starts[places], partial, partial**2
        by_cell = np.array([np.bincount(places, loss.weighted(each), count) for each in values])
        functions = loss.function_sums(places).sparse()
        functions.resize(count, job.coef.size)
    elif loss.basis.constant is None:
        functions = scipy.sparse.csr_array(loss.means()[None] * loss.size)
    squares, logs = loss.residual_squares(job.coef), loss.log_weights()
    return _Sums(_summary(loss, loss.weights), squares, logs, functions, by_cell)


def _meat(index: int, chunk: Sample, job: _Job) -> PieceMoments | Reduced:
    loss = job.loss(chunk)
    return _summary(loss, loss.score_variances(job.coef))


def _sum(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)


def _added(*parts: _Sums) -> _Sums:
    return _Sums._make(map(_sum, *parts))
