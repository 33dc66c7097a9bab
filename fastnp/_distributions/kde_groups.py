"""The Gaussian kernel densities of many small groups."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.encoding import decode_span
from fastnp._core.parts import fill_in_parts
from fastnp._core.scanning import may_differ_by_rounding
from fastnp._distributions.ecdf_groups import lone_column
from fastnp._groups.batch import Asked, Batch
from fastnp._groups.calls import GroupCalls, GroupedCall
from fastnp._groups.partition import pass_over_groups
from fastnp._groups.sorting import SortedGroups
from fastnp._loops.groups.distributions import gaussian_densities
from fastnp._loops.kernels.plug_in import plain_bandwidths
from fastnp._smoothing.bandwidth import bandwidth_in_days, read_bandwidth
from fastnp._smoothing.kernels import GAUSSIAN
from fastnp._smoothing.rules import FEW_ROWS, PLAIN_RULES
from fastnp._types import Bools, Data, Floats

_PLAIN = {"kernel": "gaussian", "bounds": None, "scale": "linear", "period": None}
# In the time of so many pairs of a row and a query, a group's own result is made and answers.
_PAIRS_A_RESULT, _PAIRS_A_QUERY = 200_000, 50


def kde_batch(kind: type, call: GroupedCall) -> KDEBatch | None:
    """For one column with no weights, bounds or period, and a given or default bandwidth."""
    options, x = call.options, call.rows["x"]
    if not call.has(_PLAIN) or lone_column(call, x) is None:
        return None
    choice = read_bandwidth(bandwidth_in_days(options["bandwidth"], x.encodings), 1, GAUSSIAN)
    if isinstance(choice, str) and choice not in PLAIN_RULES:
        return None
    calls = call.calls
    rows = SortedGroups.of(call, calls.rows["x"].values.astype(np.float64).ravel(), FEW_ROWS)
    if isinstance(choice, str):
        bandwidths = np.empty(rows.sizes.size)
        pass_over_groups(plain_bandwidths, 10_000 + 20 * rows.sizes, *rows, bandwidths)
    else:
        bandwidths = np.where(rows.sizes > 0, choice[0], np.nan)
    low, high = rows.extremes()
    with np.errstate(invalid="ignore", over="ignore"):
        covers = np.isfinite(bandwidths + low + high) & ~may_differ_by_rounding(low, high)
    rows.sizes[~covers] = 0
    return KDEBatch(kind, covers, calls, rows, bandwidths, x.columns(1, call.backend))


@dataclass(eq=False, repr=False)
class KDEBatch(Batch):
    """The bandwidths and densities of `KDE`, for all the groups."""

    kind: type
    covers: Bools
    calls: GroupCalls
    rows: SortedGroups
    bandwidths: Floats
    columns: Columns

    def result(self, group: int) -> Any:
        return self.calls(group)

    @property
    def bandwidth(self) -> Any:
        return decode_span(self.bandwidths, self.columns.encoding())

    def pdf(self, asked: Asked, t: Data) -> Floats | None:
        queries, rows = asked(self.columns.read(t)), self.rows
        count, each = queries.values.shape
        pairs = float(rows.sizes[queries.groups].sum()) * each
        if pairs > _PAIRS_A_RESULT * asked.count + _PAIRS_A_QUERY * count * each:
            return None
        densities = np.zeros((count, each))
        given = *rows, queries.groups, queries.values
        work = 50 + pairs / max(count, 1)
        fill_in_parts(gaussian_densities, count, work, *given, self.bandwidths, densities)
        return queries.shaped(densities)
