"""A sample's rows, and the units that its scheme draws them in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._bootstrap.inputs import Dataset
from fastnp._bootstrap.poisson import MOST_COPIES
from fastnp._bootstrap.schemes import MANY_COPIES, Independent, Scheme, Stationary, starts_of
from fastnp._bootstrap.windows import merge_far_rows
from fastnp._core.options import require_memory
from fastnp._loops.resampling.repeats import count_matches
from fastnp._types import Bools, Floats, Ints

# Every so many rows are searched for common values. A prime, to miss periods in the data.
_PROBE_STEP = 31
# Merging needs this share of them to be tied, and this share to be common.
_LEAST_TIED, _LEAST_COMMON = 1 / 3, 1 / 2
# In a stratum of this many units, ordinary draws make a standard error too low by 0.5%, which is
# less than its Monte Carlo error by default. Smaller strata take the slower bootknife.
_LARGE_STRATUM = 100


class Part(NamedTuple):
    """Arrays whose rows are resampled together. Parts with one scheme draw the same units."""

    arrays: tuple[Floats, ...]
    dtypes: tuple[type, ...]  # in which a user's function receives each array
    scheme: Scheme
    units: Ints | None = None  # each row's unit, unless that is its own number
    sizes: Any = None  # each unit's rows, with their copies, unless every unit is one row
    copies: Any = None  # how often each row stands in its unit; or, as floats, its survey weight

    @property
    def is_weighted(self) -> bool:
        """Whether `copies` holds survey weights, of which only the ratios matter."""
        return self.copies is not None and self.copies.dtype.kind == "f"

    def with_copies(self, copies: Any) -> Part:
        """The same rows, each standing so often in its unit."""
        units = self.row_units()
        sizes = np.bincount(units, copies, self.scheme.size)
        sizes = sizes if copies is None else sizes.astype(copies.dtype)
        return self._replace(units=units, sizes=sizes, copies=copies)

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

    def unit_count(self) -> int:
        """How many units, with their copies, hold any of the rows."""
        if self.sizes is None:
            return self.scheme.draws
        return int(self.scheme.weights(None)[0, self.sizes > 0].sum())

    def effective_size(self) -> float:
        """The same, or with survey weights Kish's (1965) size."""
        if not self.is_weighted:
            return float(self.unit_count())
        return float(self.sizes.sum() ** 2 / np.square(self.sizes).sum())

    def take(self, rows: Ints) -> Part:
        """The rows with these numbers, still drawn by the units of the whole."""
        arrays = tuple(array[rows] for array in self.arrays)
        part = self._replace(arrays=arrays, units=self.row_units()[rows])
        return part.with_copies(None if self.copies is None else self.copies[rows])

    def column(self, column: int) -> Part:
        """One column of each table, without the rows where any of them is missing."""
        tables = np.broadcast_arrays(*(array.reshape(len(array), -1) for array in self.arrays))
        part = self._replace(arrays=tuple(table[:, column] for table in tables))
        return part.take(np.flatnonzero(~np.isnan(part.arrays).any(axis=0)))

    def pooled(self) -> Part:
        """The values of a table as one column, in which each row's values stay together."""
        (table,) = self.arrays
        if table.ndim == 1:
            return self
        rows = np.arange(table.size) // table.shape[1]
        return self._replace(arrays=()).take(rows)._replace(arrays=(table.reshape(-1),))


class Drawing(NamedTuple):
    """How resamples may be drawn, given what is computed from them."""

    every_row: bool  # no row can stand for several, as when a function is called
    tiled: bool  # the statistic does not depend on the order of the rows
    bootknife: bool  # small strata are corrected
    levels: Floats | None = None  # nothing is computed but the quantiles at these


def arrange(rows: Dataset, rng: np.random.Generator, drawing: Drawing) -> list[Part]:
    """One part, or one for each group."""
    if drawing.every_row and rows.counts is not None:
        require_memory(
            float(rows.counts.sum()) * sum(array[0].size for array in rows.arrays),
            "counts",
            "a function receives every row; use a named statistic, which does not",
        )
        rows = rows._replace(counts=None).take(np.repeat(np.arange(rows.counts.size), rows.counts))
    groups, clusters = rows.labels.get("groups"), rows.labels.get("clusters")
    labels = () if rows.arms is None else rows.arms.labels
    members = [np.flatnonzero(groups == group) for group in range(len(labels))]
    if groups is None:
        parts = [_find_units(rows, rng, drawing)]
    elif rows.block_length is None and (clusters is None or _outer(clusters, groups) is not None):
        parts = [_find_units(rows.take(chosen), rng, drawing) for chosen in members]
    else:  # a block or a cluster can hold rows of both groups, which are then not independent
        parts = list(map(_find_units(rows, rng, drawing).take, members))
    unit = "rows" if clusters is None else "clusters"
    if rows.arms is not None:
        rows.arms.require_two([part.unit_count() for part in parts], unit)
    elif parts[0].unit_count() < 2:
        is_one_row = rows.arrays[0].size > len(rows.arrays[0]) == 1
        raise ValueError(
            f"data must have at least two {unit}, or nothing varies; got one"
            + (". Rows are observations, so pass the transpose" if is_one_row else "")
        )
    for part in parts:
        if isinstance(part.scheme, Independent) and part.scheme.draws < part.scheme.strata.size:
            raise ValueError(
                f"strata each hold just one of the {unit}, so nothing varies; merge similar strata"
            )
    return parts


def _find_units(rows: Dataset, rng: np.random.Generator, drawing: Drawing) -> Part:
    """Number the rows or clusters, stratum by stratum."""
    if (weights := rows.weights) is not None and weights.min() < weights.max():
        part = _find_units(rows._replace(weights=None), rng, drawing._replace(every_row=True))
        return part.with_copies(weights / weights.max())
    key = np.uint64(rng.random() * 2**53)
    if rows.block_length is not None:
        blocks = Stationary(key, len(rows.arrays[0]), rows.block_length)
        return Part(rows.arrays, rows.dtypes, blocks)
    if not drawing.every_row and rows.counts is None and "clusters" not in rows.labels:
        rows = _merged(rows, drawing.levels)
    elif rows.counts is not None and "clusters" not in rows.labels:
        # Units with very many copies go last, where they split no tile of the others.
        rows = rows.take(np.argsort(rows.counts >= MOST_COPIES, kind="stable"))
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
    small_strata = 0
    if strata is not None and strata.min() < strata.max():
        if drawing.bootknife:
            strata, small_strata = _small_ones_last(strata, counts)
        order = np.argsort(strata, kind="stable")
        numbers = np.empty_like(order)
        numbers[order] = np.arange(order.size)
        units = numbers if units is None else numbers[units]
        counts = None if counts is None else counts[order]
        edges = starts_of((sizes := np.bincount(strata))[sizes > 0])
    scheme = Independent(key, edges, counts, tiled=drawing.tiled, small_strata=small_strata)
    part = Part(rows.arrays, rows.dtypes, scheme, units)
    return part if clusters is None else part.with_copies(rows.counts)


def _small_ones_last(strata: Ints, counts: Ints | None) -> tuple[Ints, int]:
    """New labels for the strata, and how many are small."""
    is_small = _is_small(strata, counts)
    return np.where(is_small[strata], strata + is_small.size, strata), int(is_small.sum())


def _is_small(strata: Ints, counts: Ints | None = None) -> Bools:
    sizes = np.bincount(strata, counts)
    return (sizes > 0) & (sizes < _LARGE_STRATUM)


def _outer(inner: Ints, outer: Ints) -> Ints | None:
    """The outer label of each inner label, if none has two."""
    outer_of = np.empty(inner.max() + 1, dtype=np.int64)
    outer_of[inner] = outer
    return outer_of if (outer_of[inner] == outer).all() else None


def _merged(rows: Dataset, levels: Floats | None) -> Dataset:
    """Rows that are alike to the statistic, stored once with their counts, where that pays."""
    strata, size = rows.labels.get("strata"), len(rows.arrays[0])
    # One plain column has `DirectQuantiles`, and the bootknife draws every row anyway.
    is_plain = strata is None and sum(array.size for array in rows.arrays) == size
    if levels is not None and not is_plain and not (strata is not None and _is_small(strata).any()):
        rows = merge_far_rows(rows, levels)
    return _merge_repeats(rows) if rows.counts is None else rows


def _merge_repeats(rows: Dataset) -> Dataset:
    """Store common rows once, with their counts, if they make up most of the data."""
    size = len(rows.arrays[0])
    if size < 2 * MANY_COPIES:
        return rows
    # A first look without the loop, so that data with few ties never waits for it to compile.
    probe = np.sort(rows.arrays[0].reshape(size, -1)[::_PROBE_STEP, 0])
    if np.count_nonzero(probe[1:] == probe[:-1]) < _LEAST_TIED * probe.size:
        return rows
    columns = [*rows.arrays, rows.labels["strata"]] if "strata" in rows.labels else rows.arrays
    tables = [each.view(np.uint64).reshape(size, -1) for each in columns]
    bits = np.hstack(tables) if len(tables) > 1 else tables[0]
    probed = np.ascontiguousarray(bits[::_PROBE_STEP])
    seen = _count(probed, probed)[0]
    is_common = seen * _PROBE_STEP >= MANY_COPIES
    if seen[is_common].sum() < _LEAST_COMMON * len(probed):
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
