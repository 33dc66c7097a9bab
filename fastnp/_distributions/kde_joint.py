"""Kernel density estimation in several dimensions (Cacoullos, 1966): its result."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Queries
from fastnp._core.errors import warn
from fastnp._core.options import read_count, read_rng, require_memory
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._core.sample import Sample
from fastnp._core.summary import Summary
from fastnp._distributions import reports
from fastnp._distributions.bounds import OPEN, Bounds
from fastnp._distributions.kde_axis import Axis, decode_bounds, positions_of, smoothed_encodings
from fastnp._distributions.kde_circle import TorusDensity, line_density
from fastnp._distributions.kde_grid import grid_points, grid_values, is_separable
from fastnp._distributions.kde_nodes import FEWEST_PLACED, even_nodes, place_nodes
from fastnp._distributions.kde_space import SpaceDensity
from fastnp._distributions.row_draws import RowDraws
from fastnp._smoothing.bandwidth import decode_bandwidth
from fastnp._smoothing.circle import decode_periods
from fastnp._smoothing.joint_rules import column_bandwidths, columns_of
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._types import Data, Floats, Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A default grid starts with about this many points, and grows until it holds the mass to this.
_DEFAULT_GRID_POINTS, _MASS_ERROR = 1 << 14, 0.01
_GROWTH = 4
# It stops growing at this many points, or where a point costs a sum over the rows, at this many
# pairs of the two. Few rows cost as much as `_LEAST_ROWS`.
_MOST_GRID_POINTS, _MOST_GRID_PAIRS, _LEAST_ROWS = 5e6, 2e10, 10_000


class JointKDE(Result):
    """A kernel density estimate in several dimensions, made by `kde`.

    Attributes
    ----------
    bandwidth : ndarray
        The kernel's standard deviation in each column, or its covariance matrix; in units of
        log x where `scale` is ``"log"``.
    kernel : str
    bounds : tuple of (low, high), or None
    scale : tuple of str
        One for each column.
    period : tuple, or None
    """

    bandwidth: Any
    kernel: str
    bounds: tuple[Bounds, ...] | None
    scale: tuple[str, ...]
    period: tuple[Any, ...] | None
    _axes: tuple[Axis, ...]
    _sample: Sample  # on the scale that is smoothed, as is the density
    _density: SpaceDensity

    def pdf(self, t: Data) -> Any:
        """The density at each row of t, to 1e-10 of its value."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(t))

    def logpdf(self, t: Data) -> Any:
        """The log of the density at each row of t, even where the density underflows."""
        queries, positions = self._read(t)
        return queries.shaped(self._density.logpdf(positions) - self._log_jacobian(positions))

    def standard_error(self, t: Data) -> Any:
        """The standard error of `pdf` at each row of t, with the bandwidth held fixed."""
        queries, positions = self._read(t)
        sample = self._sample
        count_share = 1 / sample.total_weight if sample.weight_type == "frequency" else None
        logs = self._density.log_standard_error(positions, count_share) - self._log_jacobian(
            positions
        )
        with np.errstate(over="ignore"):
            return queries.shaped(np.exp(logs))

    def sample(self, size: int = 1, *, rng: Seed = None) -> Any:
        """Draw `size` rows from the estimate."""
        size, generator = read_count(size, "size", least=0), read_rng(rng)
        require_memory(size * len(self.scale), "size", "draw fewer rows at a time")
        draws = np.empty((size, len(self.scale)))
        for start, stop in batches(size, 200 * len(self.scale)):
            rows = self._draw_rows(generator, stop - start)
            draws[start:stop] = self._values(self._density.draw(rows, generator))
        return self._sample.columns.decode(draws)

    def grid(self, size: Any = None) -> tuple[Any, Floats]:
        """Points that span the estimate, one to a row, and the density at them.

        `size` is the number along each column, or one for each. By default the columns have equal
        numbers: about 16,000 points in all, or more if it takes more to hold the mass. The last
        column runs fastest, so `values.reshape(size, size)[i, j]` is at the i-th value of the
        first. The values are within 1e-3 of the peak. Steps are even on the scale that is smoothed,
        unless outliers or heavy tails would make them miss the mass.
        """
        points, values = self._default_grid() if size is None else self._grid(self._sizes(size))[1:]
        return self._sample.columns.decode(points), values

    def summary(self) -> Summary:
        """A table of each column's bandwidth and range."""
        return reports.summarise_joint_kde(self)

    def to_frame(self, backend: Any = None) -> Any:
        """The density on `grid`; with over two columns, at up to 2,000 rows of the data."""
        return reports.tabulate_joint_kde(self, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw contours, which have no band, of the first two columns over the data."""
        return reports.plot_joint_kde(self, ax, style)

    def _describe(self) -> dict[str, Any]:
        facts = {"n": self._sample.n, "kernel": self.kernel, "bandwidth": self.bandwidth}
        if self.period is not None:
            facts["period"] = list(self.period)
        return facts | {"scale": self.scale} if "log" in self.scale else facts

    def _first_pair(self) -> JointKDE:
        """The marginal density of the first two columns."""
        bandwidth = self._density.bandwidth[(slice(2),) * self._density.bandwidth.ndim]
        pair = columns_of(self._sample, 0, 2)
        return joint_kde(pair, bandwidth, self._density.kernel, self._axes[:2], False)

    @cached_property
    def _draw_rows(self) -> RowDraws:
        return RowDraws(self._sample)

    def _read(self, t: Data) -> tuple[Queries, Floats]:
        """The queries, and their positions on the scale that is smoothed."""
        queries = self._sample.columns.read(t)
        return queries, positions_of(self._axes, queries.points)

    def _log_jacobian(self, positions: Floats) -> Floats | float:
        if "log" not in self.scale:
            return 0.0
        return sum(axis.log_jacobian(positions[:, j]) for j, axis in enumerate(self._axes))

    def _values(self, positions: Floats) -> Floats:
        return np.column_stack([axis.values(positions[:, j]) for j, axis in enumerate(self._axes)])

    def _sizes(self, size: Any) -> list[int]:
        width = len(self.scale)
        if np.shape(size) not in ((), (width,)):
            raise ValueError(f"size must be a count, or one for each of the {width} columns")
        return [read_count(count, "size", least=2) for count in np.broadcast_to(size, width)]

    def _default_grid(self) -> tuple[Floats, Floats]:
        width, most = len(self.scale), _MOST_GRID_POINTS
        if not is_separable(self._density):
            most = min(most, _MOST_GRID_PAIRS / max(self._sample.n, _LEAST_ROWS))
        side = max(2, round(_DEFAULT_GRID_POINTS ** (1 / width)))
        while True:
            nodes, points, values = self._grid([side] * width)
            mass = values.reshape((side,) * width)
            with np.errstate(over="ignore", invalid="ignore"):
                for column in reversed(nodes):
                    mass = np.trapezoid(mass, column)
            if abs(mass - 1) <= _MASS_ERROR:
                return points, values
            side = math.ceil(side * _GROWTH ** (1 / width))
            if side**width > most:
                warn(
                    f"a grid of {len(points):,} points integrates to {mass:.3g}, as its steps are "
                    "too wide for the kernels; give a larger size or bandwidth, or scale='log'"
                )
                return points, values

    def _grid(self, sizes: list[int]) -> tuple[list[Floats], Floats, Floats]:
        """The values of x along each column, all their combinations, and the density at those."""
        points = math.prod(map(float, sizes))
        require_memory(points * 4 * len(sizes), "size", "ask for fewer points")
        nodes = [self._nodes(column, size) for column, size in enumerate(sizes)]
        logged = [column for column, axis in enumerate(self._axes) if axis.is_log]
        low, high = self._sample.low, self._sample.high
        if self.period is not None:  # the density has rows in other cycles too
            low, high = self._density.x.min(axis=0), self._density.x.max(axis=0)
        values = grid_values(self._density, low, high, nodes, logged)
        if logged:
            with np.errstate(over="ignore"):
                values *= np.exp(-self._log_jacobian(grid_points(nodes)))
        nodes = [axis.values(column) for axis, column in zip(self._axes, nodes, strict=True)]
        return nodes, grid_points(nodes), values

    def _nodes(self, column: int, size: int) -> Floats:
        axis, sample, kernel = self._axes[column], self._sample, self._density.kernel
        bandwidth = float(self._density.deviations[column])
        low, high = float(sample.low[column]), float(sample.high[column])
        nodes = even_nodes(low, high, kernel, bandwidth, axis, size)
        if size < FEWEST_PLACED or float(nodes[1]) - float(nodes[0]) <= bandwidth:
            return nodes
        marginal = line_density(
            Points.of(columns_of(sample, column)), kernel, bandwidth, axis.walls
        )
        return place_nodes(marginal, axis, size)[0]


def joint_kde(
    sample: Sample, choice: str | Floats, kernel: Kernel, axes: tuple[Axis, ...], has_bounds: bool
) -> JointKDE:
    """`kde` for a sample of positions with several columns, which it keeps."""
    walls = [axis.walls for axis in axes]
    _, scales, _, circles = zip(*axes, strict=True)
    circles = circles if any(circles) else ()
    bandwidth = column_bandwidths(sample, choice, circles) if isinstance(choice, str) else choice
    if bandwidth.ndim == 2 and walls.count(OPEN) < len(walls):
        raise ValueError(
            "bounds need a bandwidth for each column, since reflection would tilt a covariance "
            "matrix; give standard deviations, or drop bounds"
        )
    shares = None
    if sample.weights is not None:
        shares = np.maximum(sample.weights / sample.total_weight, np.finfo(float).tiny)
    columns, kind = sample.columns, TorusDensity if circles else SpaceDensity
    return JointKDE(
        decode_bandwidth(bandwidth, smoothed_encodings(axes, columns)),
        kernel.name,
        decode_bounds(axes, columns) if has_bounds else None,
        scales,
        decode_periods(circles, columns) if circles else None,
        axes,
        sample,
        kind(sample.x, shares, kernel, bandwidth, walls),
    )
