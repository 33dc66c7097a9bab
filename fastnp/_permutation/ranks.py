"""Quantiles, trimmed means and distances between ECDFs, from columns that are sorted once."""

from __future__ import annotations

import sys

import numpy as np

from fastnp._core.parts import fill_in_parts
from fastnp._loops.arrays.sort import sort_with
from fastnp._loops.permutations.masks import WORD, Words
from fastnp._loops.permutations.ranks import ENERGY, KS, WASSERSTEIN, distances, order_statistics
from fastnp._permutation.comparison import Comparison, OfMasks
from fastnp._types import Floats, Ints

DISTANCES = {"ks": KS, "wasserstein": WASSERSTEIN, "energy": ENERGY}
# Rough nanoseconds for one mask: to put a value's bit in order, to add it up, and to find a level.
_ORDER_WORK, _ADDING_WORK, _LEVEL_WORK = 0.15, 0.3, 60.0
_FEW_ROUNDINGS = 4 * sys.float_info.epsilon


def _sorted_columns(rows: Comparison) -> list[tuple[Floats, Ints]]:
    """Each column's own values in order, with the `sources` that the loops take."""
    sources, (table, *partner) = 2 * rows.row_units(), rows.tables()
    if partner:
        sources, table = np.append(sources, sources + 1), np.concatenate([table, *partner])
    present = ~np.isnan(table)
    return [
        sort_with(each[kept], sources[kept]) for each, kept in zip(table.T, present.T, strict=True)
    ]


class OrderStatistics(OfMasks):
    """The difference of two samples' quantiles or trimmed means, at each level and column."""

    def __init__(self, rows: Comparison, levels: Floats, is_trimmed: bool) -> None:
        self._columns, self._levels = _sorted_columns(rows), levels.ravel()
        self._is_trimmed, self._is_mirrored = is_trimmed, rows.is_mirrored
        self.shape, size = levels.shape + rows.shape, len(rows.is_first) * len(rows.arrays)
        each_level = _LEVEL_WORK + is_trimmed * size
        self._each = _ORDER_WORK * size + each_level * levels.size
        width = len(self._columns)
        self._observe(rows.relabellings, self._each * width, 5 * levels.size * width)
        sides = self._sides(rows.relabellings.observed)[0]
        self.rounding = _FEW_ROUNDINGS * np.abs(sides).max(axis=0)

    def of(self, masks: Words) -> Floats:
        sides = self._sides(masks)
        return sides[:, 0] if self._is_mirrored else sides[:, 0] - sides[:, 1]

    def _sides(self, masks: Words) -> Floats:
        out = np.empty((len(self._columns), len(masks), 2, self._levels.size))
        for (values, sources), own in zip(self._columns, out, strict=True):
            given = masks, sources, values, self._levels, self._is_trimmed, own
            fill_in_parts(order_statistics, -(-len(masks) // WORD), WORD * self._each, *given)
        return np.moveaxis(out, 0, -1).reshape(len(masks), 2, -1)


class Distances(OfMasks):
    """One of `DISTANCES` between two samples' ECDFs, for each column."""

    def __init__(self, rows: Comparison, name: str) -> None:
        columns = _sorted_columns(rows)
        self._columns = [(sources, np.diff(each, append=each[-1])) for each, sources in columns]
        self._metric, self.shape = DISTANCES[name], rows.shape
        self._each = (_ORDER_WORK + _ADDING_WORK) * len(rows.is_first) * len(rows.arrays)
        self._observe(rows.relabellings, self._each * len(columns), 2 * len(columns))

    def of(self, masks: Words) -> Floats:
        out = np.empty((len(self._columns), len(masks)))
        for column, own in zip(self._columns, out, strict=True):
            given = masks, *column, self._metric, own
            fill_in_parts(distances, -(-len(masks) // WORD), WORD * self._each, *given)
        return out.T
