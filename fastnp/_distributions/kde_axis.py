"""One column of a kernel density: its bounds, and the scale on which it is smoothed.

A *position* is a value of x on that scale, so it is x, log x, or a phase.
"""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.encoding import Encoding, decode_position, read_scale
from fastnp._core.sample import Sample
from fastnp._distributions.bounds import OPEN, Bounds, Cycle, read_bounds
from fastnp._smoothing.circle import Circle, Circles, in_phases
from fastnp._types import Floats

# Arithmetic can leave a value this far past a bound, as a share of it: 0.1 + 0.2 exceeds 0.3.
_ROUNDING = 4 * sys.float_info.epsilon


class Axis(NamedTuple):
    """The map between values of x and positions."""

    bounds: Bounds = OPEN
    scale: str = "linear"
    # Values out to here count as on a bound, since only rounding has taken them past it.
    tolerated: Bounds = OPEN
    circle: Circle | None = None  # with which there are no bounds, and no log

    @property
    def is_log(self) -> bool:
        """Whether positions are logarithms."""
        return self.scale == "log"

    @property
    def walls(self) -> Bounds:
        """The positions of the bounds, or the ends of the cycle."""
        if self.circle is not None:
            return Cycle(0.0, self.circle.period)
        if not self.is_log:
            return self.bounds
        with np.errstate(divide="ignore"):
            return Bounds(*np.log(np.maximum(self.bounds, 0.0)).tolist())

    @property
    def moves_values(self) -> bool:
        """Whether any position differs from its value."""
        return self.is_log or self.tolerated != self.bounds or self.circle is not None

    def positions(self, values: Floats) -> Floats:
        """The positions of values. Those outside the bounds stay outside the walls."""
        if not self.moves_values:
            return values
        if self.circle is not None:
            return self.circle.phases(values)
        positions = values
        if self.is_log:
            with np.errstate(divide="ignore"):
                positions = np.log(np.maximum(values, 0.0))
        positions = positions.clip(*self.walls)
        positions[values < self.tolerated.low] = -np.inf
        positions[values > self.tolerated.high] = np.inf
        return positions

    def values(self, positions: Floats) -> Floats:
        """The values at positions between the walls. A wall gives its bound exactly."""
        if not self.is_log:
            return positions if self.circle is None else positions + self.circle.start
        (low, high), walls = self.bounds, self.walls
        with np.errstate(over="ignore"):
            values = np.clip(np.exp(positions), low, high)
        values[positions == walls.low], values[positions == walls.high] = max(low, 0.0), high
        return values

    def density(self, positions: Floats, density: Floats) -> Floats:
        """A density of positions as one of x."""
        if not self.is_log:
            return density
        with np.errstate(over="ignore", divide="ignore"):
            return np.exp(np.log(density) - self.log_jacobian(positions))

    def log_jacobian(self, positions: Floats) -> Floats | float:
        """The log of dx / d(position), or 0 where there is no density."""
        return np.where(np.isinf(positions), 0.0, positions) if self.is_log else 0.0


def read_axes(
    sample: Sample, bounds: Any, scale: Any, circles: Circles
) -> tuple[tuple[Axis, ...], Sample]:
    """The axis of each column, and the sample with positions in place of its values."""
    columns, width = sample.columns, sample.columns.width
    if bounds is None and isinstance(scale, str) and scale == "linear" and not circles:
        return (Axis(),) * width, sample
    limits = _for_each_column(read_bounds, bounds, columns, "bounds", is_pair=True)
    scales = _for_each_column(read_scale, scale, columns, "scale", is_pair=False)
    axes = tuple(_axis(sample, j, limits[j], scales[j]) for j in range(width))
    if any(axis.moves_values for axis in axes):
        low, high = positions_of(axes, np.array([sample.low, sample.high]))
        sample = dataclasses.replace(sample, x=positions_of(axes, sample.x), low=low, high=high)
    if circles:
        axes = tuple(map(_on_circle, axes, circles))
    return axes, in_phases(sample, circles)


def smoothed_encodings(axes: tuple[Axis, ...], columns: Columns) -> list[Encoding] | None:
    """The encodings that bandwidths go by. On a log scale, one is a plain number."""
    if columns.encodings is None:
        return None
    return [None if axis.is_log else columns.encoding(j) for j, axis in enumerate(axes)]


def decode_bounds(axes: tuple[Axis, ...], columns: Columns) -> tuple[Bounds, ...]:
    """Each column's bounds, in its own type."""
    if columns.encodings is None:
        return tuple(axis.bounds for axis in axes)
    ends = (np.array(axis.bounds) for axis in axes)
    return tuple(Bounds(*each) for each in map(decode_position, ends, columns.encodings))


def _on_circle(axis: Axis, circle: Circle | None) -> Axis:
    if circle is not None and (axis.is_log or axis.bounds != OPEN):
        raise ValueError("a column with a period can have neither bounds nor scale='log'")
    return axis._replace(circle=circle)


def positions_of(axes: tuple[Axis, ...], rows: Floats) -> Floats:
    """The positions of rows of values."""
    if not any(axis.moves_values for axis in axes):
        return rows
    return np.column_stack([axis.positions(rows[:, j]) for j, axis in enumerate(axes)])


def _axis(sample: Sample, column: int, bounds: Bounds, scale: str) -> Axis:
    low, high = float(sample.low[column]), float(sample.high[column])
    name = "x" if sample.columns.width == 1 else f"column {sample.columns.labels[column]!r} of x"
    # The float32 nearest to a bound, such as 0.3, may lie on either side of it.
    resolution = 0.0 if sample.resolution is None else float(sample.resolution[column])
    stored, computed = _widened(bounds, resolution), _widened(bounds, max(resolution, _ROUNDING))
    if low < computed.low or high > computed.high:
        ends = decode_position([low, high, *bounds], sample.columns.encoding(column))
        raise ValueError(
            f"{name} runs from {ends[0]} to {ends[1]}, outside bounds ({ends[2]}, {ends[3]}); "
            "widen bounds, or remove those rows"
        )
    if scale == "log" and low <= 0:
        raise ValueError(f"{name} must be positive for scale='log'; shift it, or use 'linear'")
    return Axis(bounds, scale, Bounds(min(stored.low, low), max(stored.high, high)))


def _widened(bounds: Bounds, share: float) -> Bounds:
    below, above = (share * abs(end) if math.isfinite(end) else 0.0 for end in bounds)
    return Bounds(bounds.low - below, bounds.high + above)


def _for_each_column(
    read: Callable[[Any, Encoding], Any], option: Any, columns: Columns, name: str, is_pair: bool
) -> tuple[Any, ...]:
    """An option that is one value, or one pair, for all columns, or else a sequence of those."""
    width = columns.width
    is_sequence = width > 1 and not isinstance(option, str | None) and np.iterable(option)
    if not is_sequence or (is_pair and len(option) == 2 and not any(map(np.iterable, option))):
        option = [option] * width
    if len(option) != width:
        raise ValueError(f"{name} must be given once, or once for each of the {width} columns")
    return tuple(read(each, columns.encoding(j)) for j, each in enumerate(option))
