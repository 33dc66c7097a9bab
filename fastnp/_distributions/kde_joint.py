"""Kernel density estimation in several dimensions: its options and its result."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Queries
from fastnp._core.options import read_choice, read_count, read_rng, require_memory
from fastnp._core.plotting import labelled_axes, thinned
from fastnp._core.progress import batches
from fastnp._core.result import Result
from fastnp._core.sample import Sample
from fastnp._distributions.bounds import OPEN, Bounds, read_bounds
from fastnp._distributions.kde_grid import grid_points, grid_values
from fastnp._distributions.kde_line import LineDensity
from fastnp._distributions.kde_space import SpaceDensity
from fastnp._distributions.row_draws import RowDraws
from fastnp._smoothing.bandwidth import read_bandwidth
from fastnp._smoothing.joint_rules import column_bandwidths, column_of
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Points
from fastnp._types import Data, Floats, Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Bandwidths by which a Gaussian's grid overhangs the data, which leaves out 3e-5 of the mass.
_OVERHANG = 4.0
# Even steps of more bandwidths than this could pass between all the kernels.
_COARSEST_STEP = 4.0
_DEFAULT_GRID_POINTS = 1 << 14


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
    """

    bandwidth: Floats
    kernel: str
    bounds: tuple[Bounds, ...] | None
    scale: tuple[str, ...]
    _logged: list[int]
    _sample: Sample  # on the scale that is smoothed, as is the density
    _density: SpaceDensity

    def pdf(self, t: Data) -> Any:
        """The density at each row of t, to 1e-10 of its value."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(t))

    def logpdf(self, t: Data) -> Any:
        """The log of the density at each row of t, even where the density underflows."""
        queries, positions = self._read(t)
        logs = self._density.logpdf(positions)
        return queries.shaped(logs - self._log_stretch(positions) if self._logged else logs)

    def standard_error(self, t: Data) -> Any:
        """The standard error of `pdf` at each row of t, with the bandwidth held fixed."""
        queries, positions = self._read(t)
        sample = self._sample
        copy = 1 / sample.total_weight if sample.weight_type == "frequency" else None
        logs = self._density.log_standard_error(positions, copy) - self._log_stretch(positions)
        with np.errstate(over="ignore"):
            return queries.shaped(np.exp(logs))

    def sample(self, size: int = 1, *, rng: Seed = None) -> Floats:
        """Draw `size` rows from the estimate."""
        size, generator = read_count(size, "size", least=0), read_rng(rng)
        require_memory(size * len(self.scale), "size", "draw fewer rows at a time")
        draws = np.empty((size, len(self.scale)))
        for start, stop in batches(size, 200 * len(self.scale)):
            rows = self._draw_rows(generator, stop - start)
            draws[start:stop] = self._in_units(self._density.draw(rows, generator))
        return draws

    def grid(self, size: Any = None) -> tuple[Floats, Floats]:
        """Points that span the estimate, one to a row, and the density at them.

        `size` is the number along each column, or one for each; by default there are about
        16,000 points in all. The last column runs fastest, so `values.reshape(size, size)[i, j]`
        is at the i-th value of the first. The values are within 1e-3 of the peak. Steps are even
        on the scale that is smoothed, unless outliers would make them miss the mass.
        """
        width = len(self.scale)
        if size is None:
            size = max(2, round(_DEFAULT_GRID_POINTS ** (1 / width)))
        if np.shape(size) not in ((), (width,)):
            raise ValueError(f"size must be a count, or one for each of the {width} columns")
        sizes = [read_count(count, "size", least=2) for count in np.broadcast_to(size, width)]
        require_memory(math.prod(map(float, sizes)) * 4 * width, "size", "ask for fewer points")
        axes = [self._axis(column, count) for column, count in enumerate(sizes)]
        positions = grid_points(axes)
        values = grid_values(self._density, self._sample.low, self._sample.high, axes, self._logged)
        with np.errstate(over="ignore"):
            values *= np.exp(-self._log_stretch(positions))
        return self._in_units(positions), values

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw contours over the data: of the first two columns, if there are more."""
        ax = labelled_axes(ax, *self._sample.columns.labels[:2])
        points, values = self._first_two().grid()
        side = math.isqrt(values.size)
        contours = ax.contourf(*points.T.reshape(2, side, side), values.reshape(side, side), 12)
        ax.figure.colorbar(contours, ax=ax, label="density")
        data = self._in_units(thinned(self._sample.x))
        ax.scatter(*data.T[:2], s=2, color="white", alpha=0.4, linewidths=0)
        ax.set(xscale=self.scale[0], yscale=self.scale[1])
        return ax

    def _describe(self) -> dict[str, Any]:
        facts = {"n": self._sample.n, "kernel": self.kernel, "bandwidth": self.bandwidth}
        return facts | {"scale": self.scale} if self._logged else facts

    @cached_property
    def _draw_rows(self) -> RowDraws:
        return RowDraws(self._sample)

    def _read(self, t: Data) -> tuple[Queries, Floats]:
        """The queries, and their positions on the scale that is smoothed."""
        queries = self._sample.columns.read(t)
        return queries, _logarithms(queries.points, self._logged)

    def _log_stretch(self, positions: Floats) -> Floats | float:
        """The log of the Jacobian from the scale that is smoothed, where the density is not 0."""
        if not self._logged:
            return 0.0
        return np.nan_to_num(positions[:, self._logged], posinf=0.0, neginf=0.0).sum(axis=1)

    def _in_units(self, positions: Floats) -> Floats:
        """Overwrite positions on the scale that is smoothed with values of x."""
        for column in self._logged:
            ends = self.bounds[column] if self.bounds else OPEN
            with np.errstate(over="ignore"):
                positions[:, column] = np.clip(np.exp(positions[:, column]), *ends)
        return positions

    def _axis(self, column: int, size: int) -> Floats:
        density, sample = self._density, self._sample
        deviation, bounds = float(density.deviations[column]), density.bounds[column]
        overhang = min(density.kernel.reach, _OVERHANG) * deviation
        low = max(float(sample.low[column]) - overhang, bounds.low)
        high = min(float(sample.high[column]) + overhang, bounds.high)
        if high - low <= _COARSEST_STEP * deviation * max(size, 64):
            return np.linspace(low, high, size)
        marginal = Points.of(column_of(sample, column))
        return LineDensity(marginal, density.kernel, deviation, bounds).grid(size)[0]

    def _first_two(self) -> JointKDE:
        """The marginal density of the first two columns."""
        density, sample = self._density, self._sample
        x, bandwidth = sample.x[:, :2].copy(), self.bandwidth[(slice(2),) * self.bandwidth.ndim]
        return JointKDE(
            bandwidth,
            self.kernel,
            self.bounds and self.bounds[:2],
            self.scale[:2],
            [column for column in self._logged if column < 2],
            dataclasses.replace(sample, x=x, low=sample.low[:2], high=sample.high[:2]),
            SpaceDensity(x, density.shares, density.kernel, bandwidth, density.bounds[:2]),
        )


def joint_kde(sample: Sample, bandwidth: Any, kernel: Kernel, bounds: Any, scale: Any) -> JointKDE:
    """`kde` for a sample with several columns, which it keeps."""
    width = sample.columns.width
    choice = read_bandwidth(bandwidth, width, kernel)
    limits = _for_each_column(read_bounds, bounds, width, "bounds", depth=1)
    scales = _for_each_column(read_scale, scale, width, "scale", depth=0)
    logged, walls = [column for column in range(width) if scales[column] == "log"], list(limits)
    for column, label in enumerate(sample.columns.labels if logged or bounds is not None else ()):
        limits[column].check(sample.low[column], sample.high[column], f"column {label!r} of x")
        if column in logged:
            if sample.low[column] <= 0:
                raise ValueError(
                    f"column {label!r} of x must be positive for scale='log'; shift it, or give "
                    "scale as a list with 'linear' for that column"
                )
            walls[column] = limits[column].logarithms()
        if walls[column] != OPEN and np.ndim(choice) == 2:
            raise ValueError(
                "bounds need a bandwidth for each column, since reflection would tilt a covariance "
                "matrix; give standard deviations, or drop bounds"
            )
    if logged:
        logs = {name: _logarithms(getattr(sample, name), logged) for name in ("x", "low", "high")}
        sample = dataclasses.replace(sample, **logs)  # type: ignore[arg-type]
    chosen = column_bandwidths(sample, choice) if isinstance(choice, str) else choice
    shares = None
    if sample.weights is not None:
        shares = np.maximum(sample.weights / sample.total_weight, np.finfo(float).tiny)
    density = SpaceDensity(sample.x, shares, kernel, chosen, walls)
    return JointKDE(
        chosen, kernel.name, None if bounds is None else limits, scales, logged, sample, density
    )


def read_scale(scale: Any) -> str:
    """The scale on which one column is smoothed."""
    return read_choice(scale, "scale", ("linear", "log"))


def _for_each_column(
    read: Callable[[Any], Any], option: Any, width: int, name: str, depth: int
) -> tuple[Any, ...]:
    """An option that is one value for all columns, nested `depth` deep, or a sequence of those."""
    is_sequence = not isinstance(option, str | None) and np.iterable(option)
    if not is_sequence or (depth and len(option) == 2 and not any(map(np.iterable, option))):
        return (read(option),) * width
    if len(option) != width:
        raise ValueError(f"{name} must be given once, or once for each of the {width} columns")
    return tuple(map(read, option))


def _logarithms(points: Floats, columns: list[int]) -> Floats:
    if not columns:
        return points
    points = points.copy()
    with np.errstate(divide="ignore"):
        points[..., columns] = np.log(np.maximum(points[..., columns], 0.0))
    return points
