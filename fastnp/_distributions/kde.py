"""Kernel density estimation (Rosenblatt, 1956; Parzen, 1962), and its result in one dimension."""

from __future__ import annotations

import dataclasses
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Columns, Queries, read_probabilities
from fastnp._core.encoding import decode_span
from fastnp._core.frames import is_chunked
from fastnp._core.intervals import Interval
from fastnp._core.options import read_count, read_flag, read_rng, require_memory
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._core.sample import Sample, StandIn, read_sample
from fastnp._core.summary import Summary
from fastnp._distributions import reports
from fastnp._distributions.bounds import Bounds
from fastnp._distributions.kde_axis import Axis, decode_bounds, read_axes, smoothed_encodings
from fastnp._distributions.kde_chunked import condense, read_chunks
from fastnp._distributions.kde_circle import CircleUncertainty, line_density
from fastnp._distributions.kde_errors import Uncertainty
from fastnp._distributions.kde_groups import kde_batch
from fastnp._distributions.kde_joint import joint_kde
from fastnp._distributions.kde_line import LineDensity
from fastnp._distributions.kde_nodes import place_nodes
from fastnp._distributions.row_draws import RowDraws
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._smoothing.bandwidth import bandwidth_in_days, check_layout, read_bandwidth
from fastnp._smoothing.circle import Circle, decode_periods, in_phases, read_circles, refuse_matrix
from fastnp._smoothing.joint_rules import column_bandwidths
from fastnp._smoothing.kernels import read_kernel
from fastnp._smoothing.points import Points
from fastnp._smoothing.rules import rule_bandwidth
from fastnp._types import Data, Floats, NanPolicy, Seed, WeightType

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@takes_by
def kde(
    x: Data,
    bandwidth: Data = "auto",
    *,
    kernel: str = "gaussian",
    bounds: Any = None,
    scale: str = "linear",
    period: Any = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> Any:
    """Estimate a density by smoothing: p(t) = Σ w_i·K((t - x_i) / h) / (h·Σ w_i).

    Values are exact to 1e-10 of the density's peak. In one dimension, time and memory are near
    linear in the data plus the queries.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, d)
        One observation to a row, which is the transpose of SciPy's layout. For dates or
        durations, the other arguments and the answers take those types, and densities are per day.
    bandwidth : float, array_like or str
        The kernel's standard deviation h: a number, one for each column, a covariance matrix
        (Gaussian only), or a rule. In one dimension ``"auto"`` is ``"sj"``, Sheather-Jones, kept
        from oversmoothing clusters far apart. The others are ``"isj"`` (improved Sheather-Jones),
        ``"silverman"``, ``"scott"``, and ``"lscv"`` and ``"mlcv"`` (least-squares and likelihood
        cross-validation).
    kernel : str
        ``"gaussian"``, ``"epanechnikov"``, ``"uniform"``, ``"triangular"``, ``"biweight"``,
        ``"triweight"`` or ``"tricube"``.
    bounds : (low, high), optional
        Ends of the support, at which kernels are reflected. ``None`` leaves a side open.
        Several columns share one pair, or have one each.
    scale : {"linear", "log"}
        ``"log"`` smooths log x, with h in those units, and reports the density of x.
        Several columns share one scale, or have one each.
    period : float or duration, optional
        The length after which x repeats, such as 360 for degrees. Kernels wrap round the circle.
        Several columns share one, or have one each, with ``None`` for those that do not repeat.
    weights : array_like of shape (n,), optional
        A multiplier for each row.
    weight_type : {"sampling", "frequency"}
        Whether only the weights' ratios matter, or they count repeated rows.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}
        What to do with rows that have a missing value.

    Returns
    -------
    KDE, or JointKDE for several columns

    Examples
    --------
    >>> import fastnp as fnp
    >>> density = fnp.kde([-1.0, 0.0, 1.0], bandwidth=1.0)
    >>> print(f"{density.pdf(0):.4f} {density.cdf(0):.4f} {density.sf(12):.3g}")
    0.2943 0.5000 6.37e-29
    """
    if by is not None:
        return by_group(GroupedCall(kde, locals(), {"x": {"times": True}}), partial(kde_batch, KDE))
    shape = read_kernel(kernel)
    options: Any = {"weight_type": weight_type, "nan_policy": nan_policy, "times": True}
    data = read_chunks(x, weights, bandwidth, shape, period, **options) if is_chunked(x) else None
    if data is None:
        sample = read_sample(x, weights=weights, own=True, **options)
    else:
        sample = data.survey(distinct=True)
    circles = read_circles(period, sample)
    axes, sample = read_axes(sample, bounds, scale, circles)
    encodings = smoothed_encodings(axes, sample.columns)
    bandwidth = bandwidth_in_days(bandwidth, encodings)
    check_layout(sample, bandwidth)
    choice = read_bandwidth(bandwidth, sample.columns.width, shape)
    refuse_matrix(choice, circles)
    if len(axes) > 1:
        return joint_kde(sample, choice, shape, axes, has_bounds=bounds is not None)
    axis, points = axes[0], Points.of(sample)
    if data is not None and isinstance(sample, StandIn):
        sample, h = condense(data, sample, axis, choice)
        points = Points.of(sample)
    elif not isinstance(choice, str):
        h = float(choice[0])
    elif circles:
        h = column_bandwidths(sample, choice, circles).item()
    else:
        h = rule_bandwidth(sample, choice, points)
    return KDE(
        decode_span(h, encodings[0]) if encodings else h,
        shape.name,
        None if bounds is None else decode_bounds(axes, sample.columns)[0],
        scale,
        decode_periods(circles, sample.columns) if circles else None,
        axis,
        sample,
        line_density(points, shape, h, axis.walls),
    )


class KDE(Result):
    """A kernel density estimate in one dimension, made by `kde`.

    Attributes
    ----------
    bandwidth : float or duration
        The kernel's standard deviation; in units of log x if `scale` is ``"log"``.
    kernel, bounds, scale, period
        As given to `kde`, with infinity or NaT for an open side.
    """

    bandwidth: Any
    kernel: str
    bounds: Bounds | None
    scale: str
    period: Any
    _axis: Axis
    _sample: Sample  # on the scale that is smoothed, as is the density
    _density: LineDensity

    def pdf(self, t: Data) -> Any:
        """The density at t, to 1e-10 of its peak. For far tails, use `logpdf`."""
        queries, position = self._read(t)
        return queries.shaped(self._axis.density(position, self._density.pdf(position)))

    def logpdf(self, t: Data) -> Any:
        """The log of the density at t, to 1e-6 even where the density underflows."""
        queries, position = self._read(t)
        return queries.shaped(self._density.logpdf(position) - self._axis.log_jacobian(position))

    def cdf(self, t: Data) -> Any:
        """The mass up to t, with relative accuracy in the lower tail."""
        queries, position = self._read(t)
        return queries.shaped(self._density.tail(position, above=False))

    def sf(self, t: Data) -> Any:
        """The mass above t, with relative accuracy in the upper tail."""
        queries, position = self._read(t)
        return queries.shaped(self._density.tail(position, above=True))

    def quantile(self, p: Data) -> Any:
        """The least t at which `cdf` reaches p. Levels 0 and 1 give the ends of the support."""
        levels = read_probabilities(p)
        values = self._axis.values(self._density.quantile(levels.values))
        return self._columns.decode(levels.shaped(values))

    def sample(self, size: int = 1, *, rng: Seed = None) -> Any:
        """Draw `size` values from the estimate."""
        size, generator = read_count(size, "size", least=0), read_rng(rng)
        require_memory(size, "size", "draw fewer values at a time")
        density, draws = self._density, np.empty(size)
        for start, stop in batches(size, 200):
            rows = self._draw_rows(generator, stop - start)
            noise = density.bandwidth * density.kernel.draw(generator, stop - start)
            draws[start:stop] = density.bounds.fold(density.points.x[rows] + noise)
        return self._columns.decode(self._axis.values(draws))

    def grid(self, size: int = 512) -> tuple[Any, Floats]:
        """`size` points that span the estimate, and the density at them.

        They are evenly spaced on the scale that is smoothed, unless outliers or heavy tails would
        make such points miss the mass. Then they are placed so that `np.trapezoid` finds it.
        """
        size = read_count(size, "size", least=2)
        require_memory(4 * size, "size", "ask for fewer points")
        points, values = self._grid(size)
        return self._columns.decode(points), values

    def standard_error(self, t: Data) -> Any:
        """The standard error of `pdf` at t, with the bandwidth held fixed."""
        queries, position = self._read(t)
        return queries.shaped(self._errors(position))

    def confidence_band(
        self, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        """A band for the true density, corrected for smoothing bias.

        It holds at each t, or with `simultaneous` over the data's whole range at once.
        """
        queries, position = self._read(t)
        band = self._band(position, confidence_level, read_flag(simultaneous, "simultaneous"))
        return Interval(*map(queries.shaped, band))

    def summary(self) -> Summary:
        """The smoothing, and a table of the estimate's quantiles."""
        return reports.summarise_kde(self)

    def to_frame(self, backend: Any = None, *, confidence_level: float = 0.95) -> Any:
        """A row for each point of `grid`, with the density, its standard error and its band."""
        return reports.tabulate_kde(self, backend, confidence_level)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the density with its pointwise 95% band."""
        return reports.plot_kde(self, ax, band, style)

    def _describe(self) -> dict[str, Any]:
        facts = {"n": self._sample.count, "kernel": self.kernel, "bandwidth": self.bandwidth}
        if self.bounds is not None:
            facts["bounds"] = tuple(self.bounds)
        if self.period is not None:
            facts["period"] = self.period
        return facts if self.scale == "linear" else facts | {"scale": self.scale}

    @property
    def _columns(self) -> Columns:
        return self._sample.columns

    @property
    def _support(self) -> tuple[float, float]:
        """The interval outside which the density is exactly 0."""
        low, high = self._axis.values(np.array(self._density.support)).tolist()
        return low, high

    def _in_numbers(self) -> KDE:
        """The same density, of days if it was of times, and on one cycle from 0 if on a circle."""
        sample, axis, density = self._sample, self._axis, self._density
        if axis.circle is not None:
            circle, x = Circle(axis.circle.period), axis.values(sample.x)
            sample = in_phases(dataclasses.replace(sample, x=x, high=x.max(axis=0)), (circle,))
            density = line_density(Points.of(sample), density.kernel, density.bandwidth, axis.walls)
            axis = Axis(axis.walls, tolerated=axis.walls)
        sample = dataclasses.replace(sample, columns=Columns(1))
        return dataclasses.replace(self, _sample=sample, _axis=axis, _density=density)

    def _breaks(self) -> Floats:
        """Sorted points between which the density is smooth and simple enough to integrate."""
        density = self._density
        kinks = density.kinks() if density.kernel.compact else ()
        return self._axis.values(np.union1d(density.lattice(density.reach), kinks))

    def _grid(self, size: int) -> tuple[Floats, Floats]:
        positions, values = place_nodes(self._density, self._axis, size)
        points = self._axis.values(positions)
        # The exponential's rounding can take a point across the edge of a uniform kernel.
        if self._axis.is_log:
            positions = self._axis.positions(points)
            values = self._axis.density(positions, self._density.pdf(positions))
        return points, values

    def _errors(self, positions: Floats) -> Floats:
        return self._axis.density(positions, self._uncertainty.standard_error(positions))

    def _band(self, positions: Floats, confidence_level: float, simultaneous: bool) -> Interval:
        band = self._uncertainty.band(positions, confidence_level, simultaneous)
        return Interval(*(self._axis.density(positions, end) for end in band))

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        kind = Uncertainty if self._axis.circle is None else CircleUncertainty
        return kind(self._density, self._sample)

    @cached_property
    def _draw_rows(self) -> RowDraws:
        return RowDraws(self._sample)

    def _read(self, t: Data) -> tuple[Queries, Floats]:
        """The queries, and their positions on the scale that is smoothed."""
        queries = self._columns.read(t)
        return queries, self._axis.positions(queries.values)
