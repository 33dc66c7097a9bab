"""The histogram, in one dimension or several."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.columns import Columns
from fastnp._core.encoding import Encoding, Time
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import is_chunked
from fastnp._core.options import require_memory
from fastnp._core.scanning import differ_by_rounding
from fastnp._distributions.binned.bin_rules import chosen_axis
from fastnp._distributions.binned.bins import (
    RULES,
    Axis,
    Request,
    axis_of,
    equal_bins,
    even_edges,
    fewer_cells,
    is_increasing,
    is_nested,
    read_limits,
    read_requests,
)
from fastnp._distributions.binned.chunked import ChunkedRows
from fastnp._distributions.binned.counting import (
    ONE_COLUMN,
    Rows,
    column_sample,
    count_short,
    empty_tally,
    extremes,
    fitted_to,
    is_short_vector,
    short_epsilon,
)
from fastnp._distributions.binned.groups import histogram_batch
from fastnp._distributions.binned.result import Histogram
from fastnp._groups.batch import Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._loops.arrays.search_few import FEW_VALUES
from fastnp._types import Data, Floats, NanPolicy, WeightType

_EPSILON = sys.float_info.epsilon


@takes_by
def histogram(
    x: Data,
    bins: Any = "auto",
    *,
    range: Any = None,
    scale: Any = "linear",
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> Histogram:
    """Count rows into bins, and estimate their density as p_j / h_j in bin j.

    Bins are half-open, and the last is closed. The counts equal a binary search on the returned
    edges. With a count or edges the cost is one parallel pass over the data, and no copy of it.

    Parameters
    ----------
    x : array-like of shape (n,) or (n, d), or a Dask array
        Numbers, dates or durations, which edges and `range` must match.
        A Dask array is counted chunk by chunk, where it lies.
    bins : int, sequence of edges or str, or one of those for each column
        The rules are "sturges", "scott", "fd" (Freedman-Diaconis), "plugin" (least asymptotic
        risk), "cv" (least leave-one-out risk) and "auto" (the finer of "fd" and "sturges"). They
        put the edges of rounded data between its values, and give far tails widening bins.
    range : (low, high), or one for each column, optional
        The outer edges; the data's extremes by default. Ignored where edges are given.
    scale : {"linear", "log"}, or one for each column
        "log" makes bins even in log x. Results are still in the units of x.
    weights : array-like of shape (n,), optional
        What each row adds to its bin.
    weight_type : {"sampling", "frequency"}
        What the weights mean for rules and standard errors.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
        They share the edges that all the rows together would get.
    nan_policy : {"raise", "omit"}
        What to do with rows that have a missing value.

    Returns
    -------
    Histogram

    Examples
    --------
    >>> import fastnp as fnp
    >>> counts, edges = fnp.histogram([1, 2, 2, 3, 3, 3, 3])
    >>> counts, edges
    (array([1, 2, 4]), array([0.5, 1.5, 2.5, 3.5]))
    """
    if by is not None:
        return by_group(GroupedCall(histogram, locals()), _of_groups)
    if type(scale) is str and scale == "linear" and is_short_vector(x, weight_type, nan_policy):
        plain = weights is None or (weight_type == "sampling" and _is_float_like(weights, x))
        if plain and (result := _of_short_vector(x, bins, range, weights)):
            return result
    rows = (ChunkedRows if is_chunked(x) else Rows)(x, weights, weight_type, nan_policy)
    axes, layout = _binning(rows, bins, range, scale)
    return Histogram(*rows.tally(axes), *layout)


def _of_groups(call: GroupedCall) -> Batch:
    options, weights = call.options, call.rows.get("weights")
    rows = Rows(call.rows["x"], weights, options["weight_type"], "omit")
    axes, layout = _binning(rows, options["bins"], options["range"], options["scale"])
    empty = Histogram(*empty_tally(axes, weights is not None), *layout)
    return histogram_batch(call, rows, axes, empty)


def _binning(
    rows: Rows | ChunkedRows, bins: Any, limits: Any, scale: Any
) -> tuple[list[Axis], Any]:
    """The axes to count by, and the fields of a `Histogram` that follow its tally."""
    requests = read_requests(bins, limits, scale, rows.columns)
    axes = [_axis(rows, column, request) for column, request in enumerate(requests)]
    if rows.columns.encodings is not None:
        axes = list(map(_on_whole_ticks, axes, rows.columns.encodings))
    shape = tuple([axis.edges.size - 1 for axis in axes])
    require_memory(2 * math.prod(map(float, shape)), "bins", fewer_cells(rows.shape))
    edges = np.concatenate([rows.edges(column, axis) for column, axis in enumerate(axes)])
    logs = tuple([request.log for request in requests])
    return axes, (shape, edges, logs, tuple(rows.epsilons), rows.columns)


def _is_float_like(weights: Data, x: NDArray[Any]) -> bool:
    return type(weights) is np.ndarray and weights.shape == x.shape and weights.dtype.kind == "f"


def _of_short_vector(x: NDArray[Any], bins: Any, limits: Any, weights: Any) -> Histogram | None:
    """The commonest small calls, with few checks. None leaves the rest to the full validation."""
    values, epsilon, even = np.ascontiguousarray(x, np.float64), short_epsilon(x), False
    weights = None if weights is None else np.ascontiguousarray(weights, np.float64)
    edges: Floats | None = None
    if type(bins) is int and 0 < bins <= FEW_VALUES and not is_nested(limits):
        low, high = extremes(values) if limits is None else read_limits(limits, False)
        if epsilon == _EPSILON or not differ_by_rounding(low, high, epsilon):
            edges, even = even_edges(low, high, bins), True
    elif limits is None and type(bins) is np.ndarray:
        if bins.ndim == 1 and bins.size > 1 and bins.dtype.kind in "fiu":
            edges = bins.astype(np.float64)
    elif limits is None and weights is None and type(bins) is str and bins in RULES:
        sample = column_sample(values, None, "sampling")
        low, high = sample.low.item(), sample.high.item()
        if math.isfinite(high - low) and not differ_by_rounding(low, high, epsilon):
            edges, even = chosen_axis(sample, Request(bins, None, False), 1)
    if edges is not None and epsilon > _EPSILON and is_increasing(edges):
        edges, even = fitted_to(Axis(edges, even), values, epsilon)
    if edges is None or (tally := count_short(values, weights, edges, even)) is None:
        return None
    return Histogram(*tally, (edges.size - 1,), edges, (False,), (epsilon,), ONE_COLUMN)


def _axis(rows: Rows | ChunkedRows, column: int, request: Request) -> Axis:
    bins, limits, log = request
    if isinstance(bins, np.ndarray):
        return axis_of(bins)
    if isinstance(bins, int):
        if limits:
            return equal_bins(*limits, bins, log, fixed=True)
        return _spanning_axis(rows, column, bins, log)
    if bins == "cv" and isinstance(rows, ChunkedRows):
        raise ValueError("bins='cv' needs all of x in one place; use 'plugin' for a Dask array")
    sample = rows.column(column, limits)
    if sample is not None:
        low, high = _usable((sample.low.item(), sample.high.item()), rows.columns, column, log)
        if not differ_by_rounding(low, high, rows.epsilons[column]):
            return chosen_axis(sample, request, rows.columns.width)
    return _axis(rows, column, Request(1, limits, log))  # there is nothing to go by


def _on_whole_ticks(axis: Axis, encoding: Encoding) -> Axis:
    """The axis with edges that are exactly the dates or durations reported for them."""
    if not isinstance(encoding, Time):
        return axis
    return axis_of(np.unique(encoding.rounded(axis.edges)))


def _spanning_axis(rows: Rows | ChunkedRows, column: int, count: int, log: bool) -> Axis:
    """`count` bins from a column's least value to its greatest."""
    try:
        low, high = _usable(rows.extremes(column), rows.columns, column, log)
    except NoRowsError as error:
        raise ValueError(f"{error}, or give range or edges for counts of zero") from None
    if differ_by_rounding(low, high, rows.epsilons[column]):
        # The bins of a constant, with no edge left to part its roundings.
        edges = equal_bins(low, low, count, log, fixed=False).edges
        edges = np.where((low < edges) & (edges <= high), low, edges)
        if is_increasing(edges) and edges[-1] >= high:
            return Axis(edges, False)
    return equal_bins(low, high, count, log, fixed=False)


def _usable(
    ends: tuple[float, float], columns: Columns, column: int, log: bool
) -> tuple[float, float]:
    low, high = ends
    if (0 if log else -math.inf) < low and high < math.inf:
        return ends
    where = "x" if columns.labels == ("x",) else f"column {columns.labels[column]!r} of x"
    what = (
        "infinite values" if math.isinf(max(-low, high)) else "values of 0 or less on a log scale"
    )
    raise ValueError(
        f"{where} holds {what}; remove those rows, or pass range= to leave them outside"
    )
