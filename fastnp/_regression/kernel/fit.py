"""`kernel_regression` and its result."""

from __future__ import annotations

import dataclasses
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from fastnp._core.columns import Columns, Queries
from fastnp._core.errors import warn
from fastnp._core.intervals import Interval
from fastnp._core.options import read_count, read_flag, read_fraction, require_memory
from fastnp._core.result import Result
from fastnp._core.sample import Sample, read_sample
from fastnp._regression.kernel.bands import band_degree, band_multiples
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.plot import plot_fit
from fastnp._regression.kernel.selection import select_bandwidths
from fastnp._regression.kernel.smoother import LeftOut, Smoother
from fastnp._smoothing.bandwidth import RULES, check_layout, read_bandwidth
from fastnp._smoothing.joint_rules import column_bandwidths
from fastnp._smoothing.kernels import Kernel, read_kernel
from fastnp._smoothing.metric import Metric, few_in_order
from fastnp._types import Bools, Data, Floats, Ints, NanPolicy, WeightType

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Beyond this, y is rescaled first, so that its differences and sums cannot overflow.
_LARGEST_Y = 1e100
# A level of fewer than this many typical deviations of y is not worth a pass to remove.
_HARMLESS_LEVEL = 10.0
# The size of the smoother's matrix is foreseen from a few rows, unless it is sure to be small.
_QUERIES_FOR_SIZE, _FEW_ENTRIES = 8, 10**6
# Rounding, beside the largest squared residual. It keeps the variances positive.
_LEAST_SQUARE = 1e-32
# Weights average 1, and those too light to square are raised to this.
_LEAST_WEIGHT = 1e-150


class KernelRegression(Result):
    """A local polynomial fit, from `kernel_regression`.

    Attributes
    ----------
    bandwidth : float or ndarray
        The kernel's standard deviation, one for each column, or its covariance matrix.
    degree : int
    kernel : str
    """

    bandwidth: Any
    degree: int
    kernel: str
    _smoother: Smoother
    _metric: Metric
    _level: float  # y is (the smoother's y + _level) × _unit
    _unit: float
    _x: Floats
    _kept: Bools | None
    _columns: Columns
    _y_label: str

    @property
    def df(self) -> float:
        """The degrees of freedom: the trace of the matrix that takes y to the fitted values."""
        return self._left_out.df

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
            values = self._in_units(self._smoother.fit(points))
        self._warn_if_unknown(points, values)
        return queries.shaped(values)

    def smoother_weights(self, t: Data) -> scipy.sparse.csr_array:
        """The matrix that takes y to `predict(t)`: a row for each query, a column for each y.

        Rows of the data that were dropped keep their columns, empty. Gaussian weights that add up
        to less than 1e-10 are left out. A query whose prediction is NaN has a row with one NaN.
        """
        points = self._read(t)[1]
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        size = len(self._x)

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
        if self._kept is not None:
            columns, size = np.flatnonzero(self._kept)[columns], self._kept.size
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
        _, errors, _ = self._with_errors(self._smoother, points)
        self._warn_if_unknown(points, errors)
        return queries.shaped(errors)

    def confidence_band(
        self, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        """A band for the true curve, corrected for smoothing bias.

        It surrounds the fit of the next even degree at the same bandwidth, and has that fit's
        standard error, so it is not centred on `predict`. A simultaneous band holds over the
        whole range of the data, by the tube formula.
        """
        read_fraction(confidence_level, "confidence_level")
        read_flag(simultaneous, "simultaneous")
        queries, points = self._read(t)
        band = self._band(points, confidence_level, simultaneous)
        self._warn_if_unknown(points, band.low)
        return Interval(queries.shaped(band.low), queries.shaped(band.high))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the data, the fit and its band; for two columns, the fit's contours.

        With more columns, it draws y against the fitted values.
        """
        y = self._in_units(self._smoother.data.y)

        def curve(t: Floats) -> Floats:
            return self._in_units(self._smoother.fit(_coordinates(self._metric, t)))

        def band(t: Floats) -> Interval:
            return self._band(_coordinates(self._metric, t), 0.95, simultaneous=False)

        return plot_fit(ax, self._x, y, (*self._columns.labels, self._y_label), curve, band)

    def _describe(self) -> dict[str, Any]:
        names = ("bandwidth", "degree", "kernel")
        return {"n": len(self._x)} | {name: getattr(self, name) for name in names}

    def _read(self, t: Data) -> tuple[Queries, Floats]:
        queries = self._columns.read(t)
        return queries, _coordinates(self._metric, queries.points)

    def _in_units(self, values: Floats) -> Floats:
        if self._unit == 1:
            return values + self._level
        with np.errstate(over="ignore"):
            return (values + self._level) * self._unit

    @np.errstate(over="ignore")
    def _derivatives(self, points: Floats, order: int) -> Floats:
        smoother = self._smoother.of_degree(max(self.degree, order))
        width, terms = self._columns.width, smoother.terms.exponents[:, smoother.data.carried :]
        values = np.full((len(points),) + (width,) * order, np.nan)
        for term in np.flatnonzero(terms.sum(axis=1) == order).tolist():
            columns = tuple(np.arange(width).repeat(terms[term]).tolist())
            slope = smoother.fit(points, term) * math.prod(map(math.factorial, terms[term]))
            for column in columns:
                slope /= smoother.bandwidths[smoother.data.carried + column]
            values.T[columns] = values.T[columns[::-1]] = slope
        return (values.reshape(-1) if width == 1 else values) * self._unit

    @cached_property
    def _left_out(self) -> LeftOut:
        return self._smoother.leave_one_out()

    @cached_property
    def _noise(self) -> tuple[Floats, Floats, float]:
        """The variances of the groups' means as estimated and if y's were 1; the first's unit."""
        groups, residuals = self._smoother.data.groups, self._left_out.residuals
        known = np.isfinite(residuals)
        if not known.any():
            raise ValueError(
                "standard errors need two observations within one window; pass more data or a "
                "larger bandwidth"
            )
        unit = float(np.abs(residuals[known]).max())
        squares = np.square(residuals / (unit or 1.0)) + _LEAST_SQUARE
        squares[~known] = np.average(squares[known], weights=groups.weights[known])
        return groups.variances(squares), groups.variances(1.0), unit

    def _with_errors(self, smoother: Smoother, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Estimates, their standard errors, and the sums of their squared weights."""
        *variances, unit = self._noise
        fit = smoother.fit_with_variances(points, tuple(variances))
        with np.errstate(over="ignore"):
            errors = np.sqrt(np.maximum(fit.variances[0], 0)) * unit * self._unit
            return self._in_units(fit.estimates), errors, fit.variances[1]

    def _band(self, points: Floats, confidence_level: float, simultaneous: bool) -> Interval:
        corrected = self._smoother.of_degree(band_degree(self.degree))
        centres, errors, squared_weights = self._with_errors(corrected, points)
        multiples = band_multiples(corrected, confidence_level, simultaneous, squared_weights)
        with np.errstate(over="ignore", invalid="ignore"):
            return Interval(centres - multiples * errors, centres + multiples * errors)

    def _warn_if_unknown(self, points: Floats, values: Floats) -> None:
        unknown = np.isnan(values)
        if np.count_nonzero(unknown):
            rows = unknown.reshape(len(points), -1).any(axis=1) & ~np.isnan(points).any(axis=1)
            if rows.any():
                shown = f"{self.bandwidth:.6g}" if self._columns.width == 1 else self.bandwidth
                other = "" if self.kernel == "gaussian" else " or kernel='gaussian'"
                warn(
                    f"{rows.sum()} of {rows.size} query points have too few observations within "
                    f"reach of bandwidth {shown}, and give NaN; use a larger bandwidth{other}"
                )


def kernel_regression(
    x: Data,
    y: Data,
    bandwidth: Any = "cv",
    *,
    degree: int = 0,
    kernel: str = "gaussian",
    weights: Data = None,
    weight_type: WeightType = "sampling",
    nan_policy: NanPolicy = "raise",
) -> KernelRegression:
    """Estimate the mean of y given x by local polynomials.

    The fit at t is the constant term of the polynomial p that minimises
    Σ wᵢ K((xᵢ - t)/h) (yᵢ - p(xᵢ - t))². Degree 0 is the Nadaraya-Watson weighted mean. Nothing
    is binned. With one column the cost is near linear in data plus queries; with several, each
    query costs by the points within its reach.

    Parameters
    ----------
    x : array-like, shape (n,) or (n, d)
    y : array-like, shape (n,)
    bandwidth : float, array-like or str
        The kernel's standard deviation: one, one for each column, or a covariance matrix for the
        Gaussian. "cv" (or "auto") minimises the leave-one-out squared error, and "plugin" the
        risk under a pilot curve. The rules of `kde` are accepted too, and look at x alone.
    degree : {0, 1, 2}
        Where a window holds too few distinct points for it, the highest that they support.
    kernel : str
        As for `kde`; a product over the columns.
    weights : array-like, shape (n,), optional
    weight_type : {"sampling", "frequency", "precision"}
        What the weights mean for the choice of a bandwidth and for standard errors.
    nan_policy : {"raise", "omit"}

    Returns
    -------
    KernelRegression

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.kernel_regression([0, 1, 2, 3], [1, 3, 5, 7], 0.5, degree=1)
    >>> fit.predict([1.5, 10]).round(9)
    array([ 4., 21.])
    """
    shape = read_kernel(kernel)
    degree = read_count(degree, "degree", least=0, most=2)
    sample = read_sample(
        x,
        y,
        weights=weights,
        weight_type=weight_type,
        nan_policy=nan_policy,
        precision=True,
        own=True,
    )
    chosen = read_bandwidth(bandwidth, sample.columns.width, shape, ("cv", "plugin", *RULES))
    if isinstance(chosen, str):
        check_layout(sample, chosen)
        chosen = _by_rule(sample, chosen, shape, degree)
    metric = Metric.of(chosen, sample.x)
    centred, level, unit = _centred(sample)
    data = _observations(sample, centred, metric)
    return KernelRegression(
        bandwidth=chosen.item() if chosen.shape == (1,) else chosen,
        degree=degree,
        kernel=shape.name,
        _smoother=Smoother(data, shape, data.scales, degree),
        _metric=metric,
        _level=level,
        _unit=unit,
        _x=sample.x,
        _kept=sample.kept,
        _columns=sample.columns,
        _y_label=sample.y_label,
    )


def _by_rule(sample: Sample, rule: str, kernel: Kernel, degree: int) -> Floats:
    if rule not in ("cv", "plugin", "auto"):
        return column_bandwidths(sample, rule)
    # Rows are sorted, so that their order can sway neither a subsample nor a flat score.
    assert sample.y is not None
    weights = sample.weights
    order = np.lexsort((sample.y if weights is None else weights, sample.y, *sample.x.T[::-1]))
    weights = None if weights is None else weights[order]
    sample = dataclasses.replace(sample, x=sample.x[order], y=sample.y[order], weights=weights)
    data = _observations(sample, _centred(sample)[0], Metric(np.ones(sample.columns.width)))
    return select_bandwidths(data, kernel, degree, rule, sample.weight_type)


def _observations(sample: Sample, y: Floats, metric: Metric) -> Observations:
    weights = count_weight = None
    if sample.weights is not None:
        weights = np.maximum(sample.weights / sample.total_weight * sample.n, _LEAST_WEIGHT)
        if sample.weight_type == "frequency":
            count_weight = 1 / sample.total_weight * sample.n
    if metric.factor is None:
        extremes = sample.low, sample.high
        return Observations(sample.x, y, weights, count_weight, extremes, metric.widths)
    x = _coordinates(metric, sample.x)
    extremes = x.min(axis=0), x.max(axis=0)
    scales = np.append(metric.widths, np.hypot.reduce(metric.factor, axis=1))
    return Observations(x, y, weights, count_weight, extremes, scales, sample.columns.width)


def _coordinates(metric: Metric, rows: Floats) -> Floats:
    """Rows of the user's, in the columns that `Observations` has."""
    return rows if metric.factor is None else np.hstack([metric.coordinates(rows), rows])


def _centred(sample: Sample) -> tuple[Floats, float, float]:
    """y as (centred + level) × unit, since sums of y lose the digits that its level takes."""
    assert sample.y is not None
    y, unit = sample.y, 1.0
    largest = max(map(abs, sample.y_extremes))
    if not 1 / _LARGEST_Y < largest < _LARGEST_Y:
        unit = math.ldexp(1.0, math.frexp(largest)[1] - 1)
        y = y / unit
    some = few_in_order(y)
    lower, level, upper = (some.item(some.size * quarters // 4) for quarters in (1, 2, 3))
    if abs(level) < _HARMLESS_LEVEL * min(level - lower, upper - level):
        return y, 0.0, unit
    return y - level, level, unit
