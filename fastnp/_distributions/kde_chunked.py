"""A Gaussian kernel density of chunks of rows, from the moments of narrow cells, which add up.

Each cell then becomes the nodes of its Gauss rule (Golub and Welsch, 1969): a few weighted points
with the same moments, and so the same kernel sums. The result is an ordinary estimate on those.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.frames import has_index, is_frame
from fastnp._core.options import require_memory
from fastnp._core.sample import Sample, StandIn
from fastnp._core.survey import ChunkedData
from fastnp._distributions.kde_axis import Axis
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.kernels.cells import cell_width
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.points import Cells, Points, Sorted
from fastnp._smoothing.rules import THUMB_RULES, rule_bandwidth
from fastnp._smoothing.ties import masses_matter, point_masses
from fastnp._types import Data, Floats

_NODES = 4
# Cells are this many times narrower than the density's sums need, which keeps its log right to 1e-6
# until it underflows. For a rule they start narrower again, as its answer is not yet known.
_FINER, _FINER_FOR_RULES = 8, 32
# An orthogonal polynomial with a smaller mean square is zero on the cell, but for rounding.
_VANISHED = 1e-14
_NOWHERE, _EVERYWHERE = np.empty(0), np.array([-np.inf, np.inf])


def read_chunks(
    x: Data, weights: Data, bandwidth: Any, kernel: Kernel, period: Any, **options: Any
) -> ChunkedData | None:
    """The chunks of a Dask x, unless it has to be gathered."""
    widths = [len(x.columns)] if is_frame(x) else [] if has_index(x) else list(x.shape[1:])
    obstacles = {
        "more than one column": widths not in ([], [1]),
        f"kernel={kernel.name!r}": kernel.compact,
        "period": period is not None,
        "bandwidth='mlcv'": isinstance(bandwidth, str) and bandwidth == "mlcv",
    }
    return ChunkedData.of(x, ..., weights, next(filter(obstacles.get, obstacles), None), **options)


def condense(
    data: ChunkedData, sample: StandIn, axis: Axis, choice: str | Floats
) -> tuple[StandIn, float]:
    """Weighted positions that have the density of all the rows, and the bandwidth."""
    is_rule = isinstance(choice, str)
    if sample.distinct and sample.distinct[0] and sample.distinct[0].share == 1:
        table = _Table.of(data, sample, axis, math.inf, _EVERYWHERE)
        whole = table.nodes(sample)
        return whole, _by_rule(_as_counts(whole), choice) if is_rule else float(choice[0])
    if not isinstance(choice, str):
        h = float(choice[0])
        return _Table.of(data, sample, axis, cell_width(h) / _FINER, _NOWHERE).nodes(sample), h

    some = Sample(sample.x, sample.low, sample.high, sample.columns)
    h = _by_rule(some, choice) * (some.n / sample.size) ** 0.2
    masses = np.empty(0) if choice in THUMB_RULES else _suspected_masses(some)
    apart = _intervals(masses, np.nextafter(masses, np.inf))
    table = _Table.of(data, sample, axis, cell_width(h) / _FINER_FOR_RULES, apart)
    masses = _confirmed_masses(table, masses, some)
    # The rules start from the quartiles, so the cells that hold those are kept value by value.
    starts = table.quartile_cells(masses)
    ends = np.append(starts + table.cells.width, np.nextafter(masses, np.inf))
    apart = _intervals(np.append(starts, masses), ends)
    width = table.cells.width
    while True:
        table = _Table.of(data, sample, axis, width, apart)
        h = _by_rule(table.without(masses, sample), choice)
        if width <= cell_width(h) / _FINER:
            return table.nodes(sample), h
        width = cell_width(h) / _FINER_FOR_RULES


def _by_rule(sample: Sample, rule: Any) -> float:
    return rule_bandwidth(sample, rule, Points.of(sample))


def _as_counts(nodes: StandIn) -> Sample:
    """Distinct values with their effective counts, so that a rule sees their ties."""
    counts = np.asarray(nodes.weights) / nodes.total * nodes.size
    return Sample(nodes.x, nodes.low, nodes.high, nodes.columns, None, weights=counts,
                  weight_type="frequency")  # fmt: skip


def _suspected_masses(some: Sample) -> Floats:
    values, counts = np.unique(some.values, return_counts=True)
    return values[point_masses(counts)[0]]


def _confirmed_masses(table: _Table, suspects: Floats, some: Sample) -> Floats:
    """Those that still tower over their neighbours, once their own counts are exact."""
    values, counts = np.unique(some.values, return_counts=True)
    shares = table.values.values[0] / table.total
    expected = counts.astype(np.float64)
    expected[values.searchsorted(suspects)] = some.n * shares[table.values.x.searchsorted(suspects)]
    places = np.intersect1d(point_masses(expected)[0], values.searchsorted(suspects))
    return values[places] if masses_matter(expected[places] / some.n, table.total) else _NOWHERE


def _intervals(starts: Floats, ends: Floats) -> Floats:
    """The union of half-open intervals, as sorted starts and ends in turn."""
    if not starts.size:
        return _NOWHERE
    order = starts.argsort()
    starts, ends = starts[order], np.maximum.accumulate(ends[order])
    gaps = starts[1:] > ends[:-1]
    return np.column_stack([starts[np.append(True, gaps)], ends[np.append(gaps, True)]]).ravel()


class _Table(NamedTuple):
    """Rows in cells, or value by value. The vectors are the weights, and perhaps their squares."""

    cells: Cells
    values: Sorted

    @classmethod
    def of(
        cls, data: ChunkedData, sample: StandIn, axis: Axis, width: float, apart: Floats
    ) -> _Table:
        """One pass. The rows within the intervals `apart` go into no cell."""
        return data.fold(_tabulate, _added, axis, sample.total / sample.size, width, apart)

    @property
    def total(self) -> float:
        return float(self.cells.moments[:, 0, 0].sum() + self.values.values[0].sum())

    def quartile_cells(self, masses: Floats) -> Floats:
        """The edges of the cells at and beside the quartiles of the rows, less those `masses`."""
        rest, width = ~np.isin(self.values.x, masses), self.cells.width
        edges = np.append(self.cells.edges, self.values.x[rest] // width * width)
        order = edges.argsort()
        ends = np.append(self.cells.moments[:, 0, 0], self.values.values[0, rest])[order].cumsum()
        places = ends.searchsorted(ends[-1] * np.array([0.25, 0.75]))[:, None] + np.arange(-1, 2)
        return edges[order.take(places.ravel(), mode="clip")]

    def nodes(self, sample: StandIn) -> StandIn:
        """The rows as weighted points."""
        x, weights = self._points(0, sample)
        squares = self._points(1, sample) if len(self.values.values) > 1 else None
        weights *= sample.total / sample.size
        return dataclasses.replace(
            sample, x=x[:, None], weights=weights, squares=squares, distinct=None,
            weight_type="frequency" if squares is None else "sampling",
        )  # fmt: skip

    def without(self, masses: Floats, sample: StandIn) -> StandIn:
        """`nodes` for a rule, with each of these point masses cut down to one row."""
        x, values = self.values
        kept = self._replace(values=Sorted(x, np.where(np.isin(x, masses), 1.0, values)))
        sums = kept.cells.moments[:, :, 0].sum(axis=0) + kept.values.values.sum(axis=1)
        total, size = float(sums[0]) * sample.total / sample.size, float(sums[0] ** 2 / sums[-1])
        nodes = kept.nodes(sample)
        return dataclasses.replace(nodes, total=total, size=size, weight_type="sampling")

    def _points(self, vector: int, sample: StandIn) -> tuple[Floats, Floats]:
        width, edges, moments = self.cells
        offsets, weights = _gauss_rules(moments[:, vector])
        x = np.append(edges[:, None] + (offsets + 0.5) * width, self.values.x)
        weights = np.append(weights, self.values.values[vector])
        return x[weights > 0].clip(sample.low[0], sample.high[0]), weights[weights > 0]


def _tabulate(
    index: int, chunk: Sample, axis: Axis, unit: float, width: float, apart: Floats
) -> _Table:
    x, vectors = axis.positions(chunk.values), [chunk.weights]
    if chunk.weights is not None and chunk.weight_type == "sampling":
        vectors = [chunk.weights / unit, np.square(chunk.weights / unit)]

    def points(rows: Any) -> Points | None:
        some, given = x[rows], tuple(None if each is None else each[rows] for each in vectors)
        return Points(some, given, some.min(), some.max()) if some.size else None

    inside = apart.searchsorted(x, "right") % 2 == 1 if apart.size else np.zeros(x.size, bool)
    cells = Cells(width, np.empty(0), np.empty((0, len(vectors), LANES)))
    values = Sorted(np.empty(0), np.empty((len(vectors), 0)))
    if rest := points(~inside):
        cells = rest.cells(width)
    if some := points(inside):
        values = Sorted(some.sorted.x, some.sorted.vectors())
    return _Table(cells._replace(moments=cells.moments[..., : 2 * _NODES].copy()), values)


def _added(*tables: _Table) -> _Table:
    cells, values = zip(*tables, strict=True)
    require_memory(4 * sum(each.moments.size for each in cells), "bandwidth", "widen it")
    edges, moments = _summed([each.edges for each in cells], [each.moments for each in cells])
    x, sums = _summed([each.x for each in values], [each.values.T for each in values])
    return _Table(Cells(cells[0].width, edges, moments), Sorted(x, sums.T))


def _summed(keys: list[Floats], rows: list[Floats]) -> tuple[Floats, Floats]:
    """The keys in order, and the sum of the rows of each. No part repeats a key."""
    distinct = np.unique(np.concatenate(keys))
    sums = np.zeros((distinct.size, *rows[0].shape[1:]))
    for own, part in zip(keys, rows, strict=True):
        sums[distinct.searchsorted(own)] += part
    return distinct, sums


@np.errstate(divide="ignore", invalid="ignore")
def _gauss_rules(moments: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for each row of moments, by Chebyshev's algorithm (Gautschi, 2004).

    A cell with fewer distinct values than nodes gets those values, and weights of zero.
    """
    mass = moments[:, :1]
    older, mixed = np.zeros_like(moments), np.nan_to_num(moments / mass)
    jacobi, live = np.zeros((len(mass), _NODES, _NODES)), np.ones(len(mass), dtype=bool)
    for k in range(_NODES):  # `mixed` holds the mean of the kth polynomial times each power
        live &= mixed[:, k] > _VANISHED
        shift = older[:, k] / older[:, k - 1] if k else 0.0
        alpha = np.where(live, mixed[:, k + 1] / mixed[:, k] - shift, 0.0)
        beta = np.where(live, mixed[:, k] / older[:, k - 1], 0.0) if k else np.zeros(len(mass))
        jacobi[:, k, k] = np.where(live, alpha, 1.0 + k)  # apart from the rest, so of no weight
        if k:
            jacobi[:, k, k - 1] = np.sqrt(beta)
        following = np.roll(mixed, -1, axis=1) - alpha[:, None] * mixed - beta[:, None] * older
        older, mixed = mixed, following
    nodes, vectors = np.linalg.eigh(jacobi)
    return nodes.clip(-0.5, 0.5), mass * np.square(vectors[:, 0])
