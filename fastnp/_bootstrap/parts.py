"""A sample's rows, sorted into the units that its scheme draws."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._bootstrap.inputs import Rows
from fastnp._bootstrap.schemes import (
    MANY_COPIES,
    Independent,
    Scheme,
    Stationary,
    index_type,
    starts_of,
)
from fastnp._core.options import require_memory
from fastnp._loops.bootstrap_functions import cluster_rows
from fastnp._loops.bootstrap_repeats import count_matches
from fastnp._types import Bools, Floats, Ints

# Every so many rows are searched for common values. A prime, to miss periods in the data.
_PROBE_STEP = 31


@dataclass(eq=False)
class Part:
    """Arrays whose rows are resampled together. Parts with one scheme draw the same units."""

    arrays: tuple[Floats, ...]
    scheme: Scheme
    starts: Ints | None = None  # each unit's first row, and the end, unless the units are the rows
    copies: Ints | None = None  # how often each row stands in its unit
    places: Ints | None = None  # where each of the given rows is now, if they were sorted

    def by_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up, along the last axis, one value for each row into one for each unit."""
        if self.starts is None:
            return values
        if self.copies is not None:
            values = values * self.copies
        has_rows = self.starts[1:] > self.starts[:-1]
        totals = np.zeros((*values.shape[:-1], self.scheme.size), dtype=values.dtype)
        totals[..., has_rows] = np.add.reduceat(values, self.starts[:-1][has_rows], axis=-1)
        return totals

    def by_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Give each row its unit's value, along the last axis."""
        return values if self.starts is None else np.repeat(values, np.diff(self.starts), axis=-1)

    def row_weights(self, weights: Ints) -> Ints:
        """How often each row appears, when the units appear `weights` times."""
        return self.by_row(weights) if self.copies is None else self.by_row(weights) * self.copies

    def unit_sizes(self) -> Ints:
        """The number of rows in each unit, with their copies."""
        return self.by_unit(np.ones(len(self.arrays[0]), dtype=np.int64))

    def resampled_rows(self, resamples: Ints) -> tuple[Ints, Ints]:
        """The rows of all these resamples end to end, and where each one starts. No copies."""
        units = self.scheme.units(resamples)
        if self.starts is None:
            # Each place keeps its stratum, so a function may tell strata apart by place.
            rows = units if self.places is None else units.take(self.places, axis=1)
            return rows.reshape(-1), np.arange(0, rows.size + 1, rows.shape[1])
        bounds = starts_of(np.diff(self.starts).take(units).sum(axis=1))
        rows = np.empty(bounds[-1], dtype=index_type(self.starts[-1]))
        cluster_rows(units, self.starts, bounds, rows, work=rows.size)
        return rows, bounds

    def pooled(self) -> Part:
        """The values of a table as one column, in which each row's values stay together."""
        (table,) = self.arrays
        if table.ndim == 1:
            return self
        rows, width = table.shape
        starts = np.arange(rows + 1) if self.starts is None else self.starts
        copies = None if self.copies is None else np.repeat(self.copies, width)
        return Part((table.reshape(-1),), self.scheme, starts * width, copies)


class Needs(NamedTuple):
    """What the statistic asks of the resamples."""

    every_row: bool  # a function is called, so no row can stand for several
    any_order: bool  # the statistic does not depend on the order of the rows


def arrange(rows: Rows, needs: Needs, generator: np.random.Generator) -> list[Part]:
    """One part, or one for each group."""
    if needs.every_row and rows.counts is not None:
        require_memory(
            float(rows.counts.sum()) * rows.table.shape[1],
            "counts",
            "a function receives every row; use a named statistic, which does not",
        )
        repeated = np.repeat(np.arange(rows.counts.size), rows.counts)
        rows = rows._replace(counts=None).take(repeated)
    if "groups" not in rows.labels:
        parts = [_sort_into_units(rows, needs, generator)]
    elif _groups_share_units(rows):
        whole = _sort_into_units(rows, needs, generator)
        parts = [_subset(whole, rows.labels["groups"] == group) for group in (0, 1)]
    else:
        members = [np.flatnonzero(rows.labels["groups"] == group) for group in (0, 1)]
        parts = [_sort_into_units(rows.take(chosen), needs, generator) for chosen in members]
    for part in parts:
        _require_variation(part, rows)
    return parts


def _groups_share_units(rows: Rows) -> bool:
    """Whether a block or a cluster can hold rows of both groups, which are then not independent."""
    if "clusters" not in rows.labels:
        return rows.block_length is not None
    clusters, groups = rows.labels["clusters"], rows.labels["groups"]
    return not _is_nested(clusters, groups)


def _is_nested(inner: Ints, outer: Ints) -> bool:
    outer_of = np.empty(inner.max() + 1, dtype=np.int64)
    outer_of[inner] = outer
    return bool((outer_of[inner] == outer).all())


def _sort_into_units(rows: Rows, needs: Needs, generator: np.random.Generator) -> Part:
    key = np.uint64(generator.random() * 2**53)
    if rows.block_length is not None:
        return Part(_arrays(rows), Stationary.of(key, len(rows.table), rows.block_length))
    if not needs.every_row and rows.counts is None and "clusters" not in rows.labels:
        rows = _merge_repeats(rows)
    strata, clusters = rows.labels.get("strata"), rows.labels.get("clusters")
    places, starts, edges = None, None, np.array([0, len(rows.table)])
    if strata is not None or clusters is not None:
        sort_key = _sort_key(strata, clusters)
        # NumPy sorts integers of 16 bits in linear time.
        order = np.argsort(sort_key.astype(np.min_scalar_type(sort_key.max())), kind="stable")
        rows, places = rows.take(order), np.empty_like(order)
        places[order] = np.arange(order.size)
        edges = _run_edges(sort_key[order])
    if clusters is not None:
        starts, edges = edges, np.array([0, edges.size - 1])
        if strata is not None:
            edges = _run_edges(rows.labels["strata"][starts[:-1]])
    unit_copies, row_copies = (rows.counts, None) if starts is None else (None, rows.counts)
    scheme = Independent.of(key, edges, unit_copies, tiled=needs.any_order)
    return Part(_arrays(rows), scheme, starts, row_copies, places)


def _sort_key(strata: Any, clusters: Any) -> Ints:
    if strata is None or clusters is None:
        return clusters if strata is None else strata
    if not _is_nested(clusters, strata):
        raise ValueError(
            "clusters must each lie within one of the strata, since they are drawn whole; if "
            "labels start again in each stratum, pass clusters=list(zip(strata, clusters))"
        )
    return strata * (clusters.max() + 1) + clusters


def _run_edges(codes: Ints) -> Ints:
    return np.concatenate([[0], 1 + np.flatnonzero(codes[1:] != codes[:-1]), [codes.size]])


def _arrays(rows: Rows) -> tuple[Floats, ...]:
    return tuple(np.ascontiguousarray(rows.table[:, each.columns]) for each in rows.arguments)


def _subset(part: Part, chosen: Bools) -> Part:
    """Some of the given rows, still drawn by the units of the whole."""
    kept, places = chosen, part.places
    if places is not None:
        kept = np.empty_like(chosen)
        kept[places] = chosen
    before = starts_of(kept)
    return replace(
        part,
        arrays=tuple(array[kept] for array in part.arrays),
        starts=before if part.starts is None else before[part.starts],
        copies=None if part.copies is None else part.copies[kept],
        places=None if places is None else before[places[chosen]],
    )


def _merge_repeats(rows: Rows) -> Rows:
    """Store common rows once, with their counts, if they make up most of the data."""
    if len(rows.table) < 2 * MANY_COPIES:
        return rows
    probe = np.sort(rows.table[::_PROBE_STEP, 0])
    if 3 * np.count_nonzero(probe[1:] == probe[:-1]) < probe.size:
        return rows
    bits = rows.table.view(np.uint64)
    if "strata" in rows.labels:
        bits = np.column_stack([bits, rows.labels["strata"].view(np.uint64)])
    probed = np.ascontiguousarray(bits[::_PROBE_STEP])
    seen = _count(probed, probed)[0]
    is_common = seen * _PROBE_STEP >= MANY_COPIES
    if 2 * seen[is_common].sum() < len(probed):
        return rows
    counts, others = _count(bits, probed[is_common])
    merged = rows.take(np.concatenate([others, _PROBE_STEP * np.flatnonzero(is_common)]))
    return merged._replace(counts=np.concatenate([np.ones_like(others), counts]))


def _count(bits: NDArray[np.uint64], patterns: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    counts, unmatched = np.zeros(len(patterns), dtype=np.int64), np.empty(len(bits), dtype=bool)
    count_matches(bits, patterns, counts, unmatched)
    return counts, np.flatnonzero(unmatched)


def _require_variation(part: Part, rows: Rows) -> None:
    scheme, unit = part.scheme, "clusters" if "clusters" in rows.labels else "rows"
    units = scheme.draws if part.starts is None else np.count_nonzero(np.diff(part.starts))
    if units < 2:
        holder = "each of the groups" if "groups" in rows.labels else "data"
        raise ValueError(f"{holder} must have at least two {unit}, or nothing varies; got one")
    if isinstance(scheme, Independent) and scheme.draws < scheme.strata.size:
        raise ValueError(
            f"strata each hold just one of the {unit}, so nothing varies; merge similar strata"
        )
