"""The data of a fit with `by`, as the compiled passes take it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.design import ABSENT
from fastnp._core.encoding import Levels, Time
from fastnp._core.variables import Variables, read_variables
from fastnp._groups.calls import GroupCalls
from fastnp._loops.groups.tables import RESOLUTION, GroupRows
from fastnp._regression.terms.linear import Linear
from fastnp._types import Floats

# A column in single precision that varies by this many of its last digits is no constant.
_SINGLE_ROUNDINGS = 16


class GroupData(NamedTuple):
    """The rows, and what it takes to read queries and to give answers in the data's types."""

    rows: GroupRows
    columns: Columns
    y_encoding: Time | None


def is_plain_line(options: Mapping[str, Any]) -> bool:
    """Whether a fit is on `Linear` with its intercept, and has no penalty or shape."""
    basis, penalty = options["basis"], options["penalty"]
    free = penalty is None or (isinstance(penalty, str) and penalty == "auto")
    return type(basis) is Linear and bool(basis.intercept) and free and options["shape"] is None


def read_groups(calls: GroupCalls, most_values: int) -> GroupData | None:
    """Numbers and dates, or else `None`. No group of over `most_values` values is loaded."""
    x, y, weights = calls.rows.get("x"), calls.rows.get("y"), calls.rows.get("weights")
    if type(x) is not Variables or type(y) is not Variables or "clusters" in calls.rows:
        return None
    count = len(y.values)
    given = ABSENT if weights is None else read_variables(weights, "weights").values
    if x.values.ndim > 2 or not x.values.size or y.values.size != count:
        return None
    if any(isinstance(each, Levels) for each in x.encodings or ()) or given.size not in (0, count):
        return None
    values = _floats(x.values).reshape(count, -1)
    width, time = values.shape[1], y.encodings and y.encodings[0]
    epsilons = np.zeros(width + 1)
    epsilons[:width] = 0.0 if x.resolution is None else x.resolution
    epsilons[width:] = 0.0 if y.resolution is None else y.resolution
    rows = GroupRows(
        values,
        _floats(y.values).ravel(),
        _floats(given).ravel(),
        calls.offsets,
        np.maximum(_SINGLE_ROUNDINGS * epsilons, RESOLUTION),
        calls.options["nan_policy"] == "omit",
        most_values // (width + 1),
    )
    columns = x.columns(width, x.backend or y.backend)
    return GroupData(rows, columns, time if isinstance(time, Time) else None)


def work_of(rows: GroupRows, each_group: float, each_row: float) -> Floats:
    """The nanoseconds that each group takes."""
    sizes = np.diff(rows.offsets)
    return np.where(sizes > rows.most, 1.0, each_group + each_row * sizes)


def _floats(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float64)
