"""A sample's rows, and the units that its scheme draws them in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._bootstrap.inputs import Rows
from fastnp._bootstrap.schemes import MANY_COPIES, Independent, Scheme, Stationary, starts_of
from fastnp._core.options import require_memory
from fastnp._loops.resampling.repeats import count_matches
from fastnp._types import Floats, Ints

# Every so many rows are searched for common values. A prime, to miss periods in the data.
_PROBE_STEP = 31


class Part(NamedTuple):
    """Arrays whose rows are resampled together. Parts with one scheme draw the same units."""

    arrays: tuple[Floats, ...]
    dtypes: tuple[type, ...]  # in which a user's function receives each array
    scheme: Scheme
    units: Ints | None = None  # each row's unit, unless that is its own number
    sizes: Ints | None = None  # each unit's rows, with their copies, unless every unit is one row
    copies: Ints | None = None  # how often each row stands in its unit

    def by_unit(self, values: Floats) -> Floats:
        """Add up `values[k, row]` into one for each unit."""
        if self.units is None:
            return values
        values = values if self.copies is None else values * self.copies
        return np.array([np.bincount(self.units, each, self.scheme.size) for each in values])

    def row_weights(self, weights: Ints) -> Ints:
        """How often each row appears, when the units appear `weights[resample]` times."""
        weights = weights if self.units is None else weights[:, self.units]
        return weights if self.copies is None else weights * self.copies

    def row_units(self) -> Ints:
        """Each row's unit."""
        return np.arange(self.scheme.size) if self.units is None else self.units

    def take(self, rows: Ints) -> Part:
        """The rows with these numbers, still drawn by the units of the whole."""
        units, copies = self.row_units()[rows], None if self.copies is None else self.copies[rows]
        arrays = tuple(array[rows] for array in self.arrays)
        sizes = np.bincount(units, copies, self.scheme.size).astype(np.int64)
        return Part(arrays, self.dtypes, self.scheme, units, sizes, copies)

    def pooled(self) -> Part:
        """The values of a table as one column, in which each row's values stay together."""
        (table,) = self.arrays
        if table.ndim == 1:
            return self
        rows = np.arange(table.size) // table.shape[1]
        return self._replace(arrays=()).take(rows)._replace(arrays=(table.reshape(-1),))


def arrange(rows: Rows, rng: np.random.Generator, *, every_row: bool, tiled: bool) -> list[Part]:
    """One part, or one for each group.

    `every_row` says that a function is called, so that no row can stand for several. `tiled` says
    that the statistic does not depend on the order of the rows.
    """
    if every_row and rows.counts is not None:
        require_memory(
            float(rows.counts.sum()) * sum(array[0].size for array in rows.arrays),
            "counts",
            "a function receives every row; use a named statistic, which does not",
        )
        rows = rows._replace(counts=None).take(np.repeat(np.arange(rows.counts.size), rows.counts))
    groups, clusters = rows.labels.get("groups"), rows.labels.get("clusters")
    members = [] if groups is None else [np.flatnonzero(groups == group) for group in (0, 1)]
    if groups is None:
        parts = [_find_units(rows, rng, every_row, tiled)]
    elif rows.block_length is None and (clusters is None or _outer(clusters, groups) is not None):
        parts = [_find_units(rows.take(chosen), rng, every_row, tiled) for chosen in members]
    else:  # a block or a cluster can hold rows of both groups, which are then not independent
        parts = list(map(_find_units(rows, rng, every_row, tiled).take, members))
    unit = "rows" if clusters is None else "clusters"
    for part in parts:
        if (part.scheme.draws if part.sizes is None else np.count_nonzero(part.sizes)) < 2:
            holder = "data" if groups is None else "each of the groups"
            raise ValueError(f"{holder} must have at least two {unit}, or nothing varies; got one")
        if isinstance(part.scheme, Independent) and part.scheme.draws < part.scheme.strata.size:
            raise ValueError(
                f"strata each hold just one of the {unit}, so nothing varies; merge similar strata"
            )
    return parts


def _find_units(rows: Rows, rng: np.random.Generator, every_row: bool, tiled: bool) -> Part:
    """Number the rows or clusters, stratum by stratum."""
    key = np.uint64(rng.random() * 2**53)
    if rows.block_length is not None:
        blocks = Stationary(key, len(rows.arrays[0]), rows.block_length)
        return Part(rows.arrays, rows.dtypes, blocks)
    if not every_row and rows.counts is None and "clusters" not in rows.labels:
        rows = _merge_repeats(rows)
    strata, clusters = rows.labels.get("strata"), rows.labels.get("clusters")
    units, counts, edges = None, rows.counts, np.array([0, len(rows.arrays[0])])
    if clusters is not None:
        units = np.cumsum(np.bincount(clusters) > 0)[clusters] - 1  # a group has only some labels
        counts, edges = None, np.array([0, units.max() + 1])
        if strata is not None and (strata := _outer(units, strata)) is None:
            raise ValueError(
                "clusters must each lie within one of the strata, since they are drawn whole; if "
                "labels start again in each stratum, pass clusters=list(zip(strata, clusters))"
            )
    if strata is not None and strata.min() < strata.max():
        # NumPy sorts integers of 16 bits in linear time.
        order = np.argsort(strata.astype(np.min_scalar_type(strata.max())), kind="stable")
        numbers = np.empty_like(order)
        numbers[order] = np.arange(order.size)
        units = numbers if units is None else numbers[units]
        counts = None if counts is None else counts[order]
        edges = starts_of((sizes := np.bincount(strata))[sizes > 0])
    part = Part(rows.arrays, rows.dtypes, Independent(key, edges, counts, tiled=tiled), units)
    if clusters is None:
        return part
    sizes = np.bincount(part.row_units(), rows.counts).astype(np.int64)
    return part._replace(sizes=sizes, copies=rows.counts)


def _outer(inner: Ints, outer: Ints) -> Ints | None:
    """The outer label of each inner label, if none has two."""
    outer_of = np.empty(inner.max() + 1, dtype=np.int64)
    outer_of[inner] = outer
    return outer_of if (outer_of[inner] == outer).all() else None


def _merge_repeats(rows: Rows) -> Rows:
    """Store common rows once, with their counts, if they make up most of the data."""
    size = len(rows.arrays[0])
    if size < 2 * MANY_COPIES:
        return rows
    probe = np.sort(rows.arrays[0].reshape(size, -1)[::_PROBE_STEP, 0])
    if 3 * np.count_nonzero(probe[1:] == probe[:-1]) < probe.size:
        return rows
    columns = [*rows.arrays, rows.labels["strata"]] if "strata" in rows.labels else rows.arrays
    tables = [each.view(np.uint64).reshape(size, -1) for each in columns]
    bits = np.hstack(tables) if len(tables) > 1 else tables[0]
    probed = np.ascontiguousarray(bits[::_PROBE_STEP])
    seen = _count(probed, probed)[0]
    is_common = seen * _PROBE_STEP >= MANY_COPIES
    if 2 * seen[is_common].sum() < len(probed):
        return rows
    counts, others = _count(bits, probed[is_common])
    merged = rows.take(np.concatenate([others, _PROBE_STEP * np.flatnonzero(is_common)]))
    return merged._replace(counts=np.concatenate([np.ones_like(others), counts]))


def _count(bits: NDArray[Any], patterns: NDArray[Any]) -> tuple[Ints, Ints]:
    counts, unmatched = np.zeros(len(patterns), dtype=np.int64), np.empty(len(bits), dtype=bool)
    # At most a quarter full, so that a search seldom meets another pattern.
    table = np.zeros(64 << (len(patterns) // 16).bit_length(), dtype=np.uint32)
    count_matches(bits, patterns, table, counts, unmatched)
    return counts, np.flatnonzero(unmatched)
