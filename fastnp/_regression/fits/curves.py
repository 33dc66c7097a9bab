"""Fitted curves as arrays: their values, errors and degrees of freedom at any points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.columns import Columns, Queries
from fastnp._core.design import Design
from fastnp._core.encoding import Time
from fastnp._core.intervals import Interval, critical_values
from fastnp._core.plotting import thinned
from fastnp._core.result import Result
from fastnp._core.sample import Sample
from fastnp._core.tidy import Quantity
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.fits.plots import MOST_PANELS
from fastnp._regression.inference.bands import simultaneous_critical_value
from fastnp._regression.inference.clusters import ClusterLeverage
from fastnp._regression.inference.forecasts import distances_past, drift
from fastnp._regression.influence import Influence, term_df
from fastnp._regression.terms.expansion import Expansion, chunk_slices
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.term import Term
from fastnp._types import Data, Floats, Matrix, Seed

_TYPICAL_POINTS = 33


class Observed(NamedTuple):
    """What a fit remembers of its data: the names, and a few rows to draw."""

    n: int
    columns: Columns
    y_label: str
    x: Floats
    y: Floats
    y_encoding: Time | None
    means: Floats | None = None  # of the functions over those rows, which a file has in their place

    @classmethod
    def of(cls, sample: Sample) -> Observed:
        """Rows with more columns than a figure has panels are never drawn."""
        x, y = np.empty((0, sample.columns.width)), np.empty(0)
        if sample.columns.width <= MOST_PANELS:
            rows: Any = thinned(sample.x)
            x, y = (
                rows if isinstance(rows, np.ndarray) else rows.toarray(),
                thinned(np.asarray(sample.y)),
            )
        return cls(sample.count, sample.columns, sample.y_label, x, y, sample.y_encoding)

    @property
    def response(self) -> Quantity:
        """What y is."""
        return Quantity(self.y_label, self.y_encoding)


class Curves(Result):
    """The arithmetic under `BasisFit`, which adds the public names."""

    _model: Model
    _coef: Floats  # working coefficients, (p,) or (q, p)
    _covariances: Sequence[Covariance] | None  # one for each curve
    _residual_df: float  # of Student's t in intervals; infinite for the normal
    _observed: Observed
    _influences: Sequence[Influence]  # one for each curve

    @property
    def _basis(self) -> Expansion:
        return self._model.basis

    def _ordered(self, predictions: Floats) -> Floats:
        """Predictions, (m,) or (m, q), as they are reported."""
        return predictions

    @property
    def _excess(self) -> float:
        """A variance over the squared scale that intervals use, which a t posterior has above 1."""
        return 1.0

    @cached_property
    def _coef_scales(self) -> Floats:
        first = self._known_covariances()[0]
        # Only a plain covariance has its root at hand; that of any other may be too large to make.
        each = None if type(first) is Covariance else self._basis.raw_rows()
        if each is None:
            scales = [np.hypot.reduce(root, axis=1, initial=0.0) for root in self._raw_roots()]
            return np.reshape(scales, (*self._coef.shape[:-1], -1))
        chunks = chunk_slices(each.shape[0], first.width)
        parts = [self._errors_of(each.take(rows)) for rows in chunks]
        return np.concatenate(parts).T.reshape(*self._coef.shape[:-1], -1)

    def _read(self, t: Data) -> Queries:
        return self._observed.columns.read(t, sparse=self._basis.parametric)

    def _known_covariances(self) -> Sequence[Covariance]:
        if self._covariances is None:
            raise ValueError(
                "this fit was made with covariance=None; refit with covariance='sandwich'"
            )
        return self._covariances

    def _raw_roots(self) -> list[Floats]:
        return [each.unit * self._basis.raw(each.root) for each in self._known_covariances()]

    @np.errstate(invalid="ignore", over="ignore")  # far queries overflow
    def _by_chunks(
        self, points: Matrix, width: int, answer: Callable[[Design], Floats], *along: int
    ) -> Floats:
        out = np.empty((points.shape[0], *self._coef.shape[:-1]))
        for rows, design in self._basis.chunks(points, width, *along):
            out[rows] = answer(design)
        return out

    def _values(self, points: Matrix, derivative: int = 0, column: int = 0) -> Floats:
        coef = self._coef.T
        return self._by_chunks(points, 1, lambda design: design.times(coef), derivative, column)

    def _errors(self, points: Matrix, *along: int) -> Floats:
        width = self._known_covariances()[0].width
        errors = self._by_chunks(points, width, self._errors_of, *along)
        return np.hypot(errors, self._drift(points, *along)) if self._model.penalties else errors

    def _drift(self, points: Matrix, derivative: int = 0, column: int = 0) -> Floats:
        """The standard deviation of the turns that a curve may take past the data."""
        found = np.zeros((points.shape[0], *self._coef.shape[:-1]))
        for term in self._model.terms:
            if term.penalties and (not derivative or column in term.columns):
                found = self._with_drift(found, term, points, term.columns[0], derivative)
        return found

    def _with_drift(
        self, errors: Floats, term: Term, points: Matrix, column: int, derivative: int = 0
    ) -> Floats:
        """`errors`, with that of one term added. Its x is this `column` of the points."""
        if (past := distances_past(term, points, column)) is None:
            return errors
        dfs = np.ravel(self._df_of(term.place)) + term.skip
        curves = zip(np.atleast_2d(self._coef), dfs.tolist(), strict=True)
        with np.errstate(invalid="ignore", over="ignore"):
            drifts = np.stack([drift(term, *each, past, derivative) for each in curves], axis=1)
            return np.hypot(errors, drifts.reshape(errors.shape))

    def _df_of(self, place: slice) -> Any:
        curves = zip(self._influences, np.atleast_2d(self._coef), strict=True)
        return self._by_curve([term_df(self._model, each, place, coef) for each, coef in curves])

    def _errors_of(self, design: Design) -> Floats:
        errors = [one.unit * row_norms(one.loadings(design)) for one in self._known_covariances()]
        return errors[0] if self._coef.ndim == 1 else np.stack(errors, axis=1)

    @cached_property
    def _coef_dfs(self) -> Any:
        """The degrees of freedom of each coefficient's t, or of all."""
        if not (clusters := self._clusters):
            return self._residual_df
        dfs = [each.df(self._basis.raw(each.bread)) for each in clusters]
        return np.reshape(dfs, (*self._coef.shape[:-1], -1))

    def _dfs(self, points: Matrix, *along: int) -> Any:
        """The same for the fit at each point."""
        if not (clusters := self._clusters):
            return self._residual_df

        def answer(design: Design) -> Floats:
            dfs = np.stack([each.df(design.times(each.bread)) for each in clusters], axis=1)
            return dfs.reshape(-1, *self._coef.shape[:-1])

        return self._by_chunks(points, clusters[0].bread.shape[1] + 1, answer, *along)

    @property
    def _clusters(self) -> list[ClusterLeverage]:
        """One for each curve, or none at all."""
        found = [each.clusters for each in self._known_covariances() if each.clusters]
        return found if len(found) == len(self._known_covariances()) else []

    def _simultaneous(self, level: float, dfs: Any, rng: Seed, along: tuple[int, int]) -> Any:
        """Critical values with one chance of an escape at every point, whatever its `dfs`."""
        covariances, basis = self._known_covariances(), self._basis
        typical = np.full(len(covariances), self._residual_df)
        if self._clusters:
            shares = np.linspace(0, 1, _TYPICAL_POINTS)[:, None].repeat(basis.low.size, axis=1)
            typical = 1 / np.mean(1 / self._dfs(basis.points_at(shares), *along), axis=0).ravel()
        critical = self._by_curve(
            [
                simultaneous_critical_value(basis, each, df, level, rng, along)
                for each, df in zip(covariances, typical.tolist(), strict=True)
            ]
        )
        if not self._clusters:
            return critical
        return -scipy.special.stdtrit(dfs, scipy.special.stdtr(typical, -critical))

    def _band(
        self, points: Matrix, level: float, derivative: int, rng: Seed, *, simultaneous: bool
    ) -> tuple[Floats, Floats]:
        def margin(column: int) -> Floats:
            along, dfs = (derivative, column), self._dfs(points, derivative, column)
            if simultaneous:
                critical = self._simultaneous(level, dfs, rng, along)
            else:
                critical = critical_values(level, dfs)
            return critical * self._errors(points, *along)

        if derivative == 0:
            margins, centre = margin(0), self._ordered(self._values(points))
        else:
            centre = self._along_each(partial(self._values, points, derivative))
            margins = self._along_each(margin)
        with np.errstate(invalid="ignore", over="ignore"):
            return centre - margins, centre + margins

    def _around(self, queries: Queries, margin: Floats) -> Interval:
        centre = self._ordered(self._values(queries.points))
        with np.errstate(invalid="ignore", over="ignore"):
            ends = centre - margin, centre + margin
        return Interval(*(self._as_y(queries.shaped(end)) for end in ends))

    def _along_each(self, answer: Callable[[int], Floats]) -> Floats:
        """A derivative's `answer` for the column of x, or for each of several."""
        if (width := self._basis.low.size) == 0:
            raise ValueError("derivative needs a column of x to go along, and the fit has none")
        return answer(0) if width == 1 else np.stack([answer(j) for j in range(width)], axis=1)

    def _by_curve(self, values: Sequence[float]) -> Any:
        """One number for each curve: a float if the fit is of one."""
        return float(values[0]) if self._coef.ndim == 1 else np.array(values)

    def _as_y(self, values: Any) -> Any:
        """Values of y, as dates or durations if the data was."""
        time = self._observed.y_encoding
        return values if time is None else time.decode(values)

    def _as_span(self, values: Any) -> Any:
        time = self._observed.y_encoding
        return values if time is None else time.decode_span(values)
