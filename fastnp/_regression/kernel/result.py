"""What `kernel_regression` returns."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from fastnp._core.columns import Queries
from fastnp._core.encoding import decode_position, decode_span
from fastnp._core.errors import warn
from fastnp._core.intervals import Interval
from fastnp._core.options import read_count, read_flag, read_fraction, require_memory
from fastnp._core.result import Result
from fastnp._core.sample import Sample
from fastnp._core.summary import Summary
from fastnp._regression.kernel import reports
from fastnp._regression.kernel.bands import Band
from fastnp._regression.kernel.noise import Noise
from fastnp._regression.kernel.observations import Observations, coordinates
from fastnp._regression.kernel.periodic import make_smoother
from fastnp._regression.kernel.smoother import LeaveOneOut, Smoother
from fastnp._smoothing.circle import Circles
from fastnp._smoothing.kernels import KERNELS
from fastnp._smoothing.metric import Metric
from fastnp._smoothing.ties import with_exact_ties
from fastnp._types import Data, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The size of the smoother's matrix is foreseen from a few rows, unless it is sure to be small.
_QUERIES_FOR_SIZE, _FEW_ENTRIES = 8, 10**6


class KernelRegression(Result):
    """A local polynomial fit, from `kernel_regression`.

    Attributes
    ----------
    bandwidth : float, duration or ndarray
        The kernel's standard deviation, one for each column, or its covariance matrix.
    degree : int
    kernel : str
    period : float, duration, tuple or None
    """

    bandwidth: Any
    degree: int
    kernel: str
    period: Any
    _sample: Sample
    _circles: Circles
    _metric: Metric
    _y: Floats  # the sample's y is (_y + _centre) × _unit
    _centre: float
    _unit: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.degree:
            _ = self._smoother  # which refuses a polynomial of too many terms

    @property
    def df(self) -> float:
        """The degrees of freedom: the trace of the matrix that takes y to the fitted values."""
        return self._leave_one_out.df

    def predict(self, t: Data, *, derivative: int = 0) -> Any:
        """The fit at `t`, or the local polynomial's first or second derivative there.

        A derivative above `degree` comes from the least degree that has it, at the same bandwidth.
        With several columns, the first derivative is the gradient and the second the Hessian,
        along one or two last axes. An empty window gives NaN, with a warning.
        """
        derivative = read_count(derivative, "derivative", least=0, most=2)
        queries, points = self._read(t)
        if derivative:
            values = self._derivatives(points, derivative)
        else:
            # A weighted mean is not swayed by blurred ties, so it spares looking for them.
            smoother = self._smoother if self.degree else self._smoother_as_given
            values = self._in_units(smoother.fit(points))
        self._warn_if_unknown(points, values)
        return decode_position(
            queries.shaped(values), None if derivative else self._sample.y_encoding
        )

    def smoother_weights(self, t: Data) -> scipy.sparse.csr_array:
        """The matrix that takes y to `predict(t)`: a row for each query, a column for each y.

        Rows of the data that were dropped keep their columns, empty. Gaussian weights that add up
        to less than 1e-10 are left out. A query whose prediction is NaN has a row with one NaN.
        """
        points = self._read(t)[1]
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        size = self._sample.n

        def rows(chosen: Ints) -> scipy.sparse.csr_array:
            parts = [part for _, part, _ in self._smoother.rows(points[chosen])]
            return scipy.sparse.vstack([scipy.sparse.csr_array((0, size)), *parts], format="csr")

        if finite.size > _QUERIES_FOR_SIZE and finite.size * size > _FEW_ENTRIES:
            some = rows(finite[:: finite.size // _QUERIES_FOR_SIZE])
            values = 4 * some.nnz / some.shape[0] * finite.size
            require_memory(values, "t", "ask for the smoother's weights at fewer points")
        known = rows(finite)
        entries, columns, counts = known.data, known.indices, np.zeros(len(points), dtype=np.int64)
        counts[finite] = np.diff(known.indptr)
        if self._sample.kept is not None:
            columns, size = np.flatnonzero(self._sample.kept)[columns], self._sample.kept.size
        if not counts.all():
            self._warn_if_unknown(points, np.where(counts, 0.0, np.nan))
            gaps = np.cumsum(counts)[counts == 0]
            entries, columns = np.insert(entries, gaps, np.nan), np.insert(columns, gaps, 0)
        ends = np.append(0, np.cumsum(np.maximum(counts, 1)))
        return scipy.sparse.csr_array((entries, columns, ends), shape=(len(points), size))

    def standard_error(self, t: Data) -> Any:
        """The standard error of `predict(t)`, allowing each observation its own variance.

        It is the root of Σ lᵢ(t)² eᵢ², with smoother weights l and leave-one-out residuals e.
        """
        queries, points = self._read(t)
        errors = self._errors(points)
        self._warn_if_unknown(points, errors)
        return decode_span(queries.shaped(errors), self._sample.y_encoding)

    def confidence_band(
        self, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        """A band for the true curve, corrected for smoothing bias.

        It surrounds a fit of higher degree at the same bandwidth, so it is not centred on
        `predict`. In gaps and past the data it widens by as much as the curve moves nearby. A
        simultaneous band holds over the whole range of the data, by the tube formula.
        """
        read_fraction(confidence_level, "confidence_level")
        read_flag(simultaneous, "simultaneous")
        queries, points = self._read(t)
        band = self._band(points, confidence_level, simultaneous)
        self._warn_if_unknown(points, band.low)
        encoding = self._sample.y_encoding
        return Interval(*(decode_position(queries.shaped(end), encoding) for end in band))

    def summary(self) -> Summary:
        """The degrees of freedom, and a table of each column's bandwidth and range."""
        return reports.summarise_fit(self)

    def to_frame(self, backend: Any = None, *, confidence_level: float = 0.95) -> Any:
        """The fit, its error and band: along one column, or at up to 2,000 rows of several."""
        return reports.tabulate_fit(self, backend, confidence_level)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the data, the fit and its band; for two columns, the fit's contours.

        With more columns, it draws y against the fitted values.
        """
        return reports.plot_fit(self, ax, band, style)

    def _describe(self) -> dict[str, Any]:
        names = ("bandwidth", "degree", "kernel", "period")[: 4 if self._circles else 3]
        return {"n": self._sample.n} | {name: getattr(self, name) for name in names}

    @cached_property
    def _smoother(self) -> Smoother:
        sample = with_exact_ties(self._sample)
        return self._smoother_as_given if sample is self._sample else self._smoother_of(sample)

    @cached_property
    def _smoother_as_given(self) -> Smoother:
        return self._smoother_of(self._sample)

    def _smoother_of(self, sample: Sample) -> Smoother:
        data = Observations.of(sample, self._y, self._metric, self._circles)
        return make_smoother(data, KERNELS[self.kernel], data.scales, self.degree)

    def _read(self, t: Data) -> tuple[Queries, Floats]:
        queries = self._sample.columns.read(t)
        points = queries.points.copy() if self._circles else queries.points
        for j, circle in enumerate(self._circles):
            if circle is not None:
                points[:, j] = circle.start + circle.phases(points[:, j])
        return queries, coordinates(self._metric, points)

    def _in_units(self, values: Floats) -> Floats:
        if self._unit == 1:
            return values + self._centre
        with np.errstate(over="ignore"):
            return (values + self._centre) * self._unit

    @np.errstate(over="ignore")
    def _derivatives(self, points: Floats, order: int) -> Floats:
        smoother = self._smoother.of_degree(max(self.degree, order))
        width, terms = (
            self._sample.columns.width,
            smoother.terms.exponents[:, smoother.data.carried :],
        )
        values = np.full((len(points),) + (width,) * order, np.nan)
        for term in np.flatnonzero(terms.sum(axis=1) == order).tolist():
            columns = tuple(np.arange(width).repeat(terms[term]).tolist())
            slope = smoother.fit(points, term) * math.prod(map(math.factorial, terms[term]))
            for column in columns:
                slope /= smoother.bandwidths[smoother.data.carried + column]
            values.T[columns] = values.T[columns[::-1]] = slope
        return (values.reshape(-1) if width == 1 else values) * self._unit

    @cached_property
    def _leave_one_out(self) -> LeaveOneOut:
        return self._smoother.leave_one_out()

    @cached_property
    def _noise(self) -> Noise:
        precision = self._sample.weight_type == "precision"
        return Noise(self._smoother.data, self._leave_one_out, precision)

    @cached_property
    def _bands(self) -> Band:
        return Band(self._smoother, self._noise)

    @np.errstate(over="ignore")
    def _errors(self, points: Floats) -> Floats:
        (variances,) = self._smoother.fit_with_variances(points, (self._noise.own,)).variances
        return np.sqrt(np.maximum(variances, 0)) * self._noise.unit * self._unit

    def _band(self, points: Floats, confidence_level: float, simultaneous: bool) -> Interval:
        ends = self._bands.at(points, confidence_level, simultaneous)
        return Interval(*map(self._in_units, ends))

    def _warn_if_unknown(self, points: Floats, values: Floats) -> None:
        unknown = np.isnan(values)
        if np.count_nonzero(unknown):
            rows = unknown.reshape(len(points), -1).any(axis=1) & ~np.isnan(points).any(axis=1)
            if rows.any():
                shown = f"{self.bandwidth:.6g}" if type(self.bandwidth) is float else self.bandwidth
                other = "" if self.kernel == "gaussian" else " or kernel='gaussian'"
                warn(
                    f"{rows.sum()} of {rows.size} query points have too few observations within "
                    f"reach of bandwidth {shown}, and give NaN; use a larger bandwidth{other}"
                )
