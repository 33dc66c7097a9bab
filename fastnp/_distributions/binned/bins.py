"""What a histogram's `bins`, `range` and `scale` ask for, and the edges that follow."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.columns import Columns
from fastnp._core.encoding import Encoding, read_position, read_scale
from fastnp._core.options import read_choice, read_count, read_number, require_memory
from fastnp._loops.binning.narrow_floats import SINGLE, round_outwards
from fastnp._types import Floats

RULES = ("auto", "sturges", "scott", "fd", "plugin", "cv")
LARGEST = float(np.finfo(np.float64).max)

# A bin this many floats wide keeps rounding errors far below half a bin, as fast counting needs.
_LEAST_FLOATS = 16
_LEAST_SINGLE, _GREATEST_SINGLE = 1.2e-38, 3.4e38
# With two bins each, one column more would pass the limit on cells.
_MOST_COLUMNS = 29


class Request(NamedTuple):
    """One column's bins: a count, a rule or edges."""

    bins: int | str | Floats
    limits: tuple[float, float] | None
    log: bool


class Axis(NamedTuple):
    """Increasing edges, and whether arithmetic can stand in for a search of them."""

    edges: Floats
    even: bool


def check_columns(shape: tuple[int, ...]) -> None:
    """Refuse, before any work on it, a table with more columns than cells could be kept for."""
    if len(shape) == 2 and shape[1] > _MOST_COLUMNS:
        raise ValueError(
            f"x has {shape[1]:,} columns, and at most {_MOST_COLUMNS} can be binned together: "
            f"{fewer_cells(shape)}"
        )


def fewer_cells(shape: tuple[int, ...]) -> str:
    """The remedy for too many cells, given the shape of x."""
    remedy = "ask for fewer bins, or fewer columns"
    if len(shape) == 2 and shape[1] > shape[0]:
        return f"rows are observations, so pass its transpose, x.T; or else {remedy}"
    return remedy


def read_requests(bins: Any, limits: Any, scale: Any, columns: Columns) -> list[Request]:
    """Read the three options, each given once or once a column."""
    width, encodings = columns.width, columns.encodings
    if type(bins) in (int, str) and type(scale) is str and not (is_nested(limits) or encodings):
        return [_read_request(bins, limits, scale)] * width
    each_bins = _each(bins, "bins", width, _is_bins_per_column(bins, width))
    each_limits = _each(limits, "range", width, is_nested(limits))
    each_scale = _each(scale, "scale", width, isinstance(scale, list | tuple))
    return list(map(_read_request, each_bins, each_limits, each_scale, encodings or [None] * width))


def _is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def is_nested(value: Any) -> bool:
    """Whether `value` is a sequence that holds another."""
    return value is not None and _is_sequence(value) and any(map(_is_sequence, value))


def _is_bins_per_column(bins: Any, width: int) -> bool:
    if not _is_sequence(bins):
        return False
    if len(bins) != width or isinstance(next(iter(bins)), np.timedelta64):
        return len(bins) > 0 and _is_sequence(next(iter(bins)))
    return all(isinstance(item, numbers.Integral | str) or _is_sequence(item) for item in bins)


def _each(value: Any, name: str, width: int, per_column: bool) -> list[Any]:
    if not per_column:
        return [value] * width
    if len(value) != width:
        raise ValueError(
            f"{name} has {len(value)} entries but x has {width} column(s); give one for each "
            "column, or one for all"
        )
    return list(value)


def _read_request(bins: Any, limits: Any, scale: Any, encoding: Encoding = None) -> Request:
    log = read_scale(scale, encoding) == "log"
    if isinstance(bins, str):
        bins = read_choice(bins, "bins", RULES)
    elif _is_sequence(bins):
        bins = read_edges(read_position(bins, encoding, "bins"))
        if log and bins[0] <= 0:
            raise ValueError("bins must be positive when scale='log'; raise the first edge")
        return Request(bins, None, log)
    else:
        bins = bins if type(bins) is int and bins > 0 else read_count(bins, "bins")
        require_memory(2 * bins, "bins", "ask for fewer bins")
    if encoding is not None and limits is not None:
        limits = encoding.encode(limits, "range").tolist()
    return Request(bins, None if limits is None else read_limits(limits, log), log)


def read_edges(bins: Any) -> Floats:
    """One column's edges, as a private copy."""
    edges = np.array(as_floats(bins, "bins"))
    if edges.ndim != 1 or edges.size < 2 or not is_increasing(edges):
        raise ValueError(
            "bins must be a count, a rule, or at least two strictly increasing edges without NaN; "
            "numpy.unique sorts edges and drops repeats"
        )
    return edges


def read_limits(limits: Any, log: bool) -> tuple[float, float]:
    """One column's `range`."""
    if not _is_sequence(limits) or len(limits) != 2:
        raise ValueError(f"range must be a pair (low, high), or one a column; got {limits!r}")
    low, high = limits
    low, high = read_number(low, "range"), read_number(high, "range")
    if low > high:
        raise ValueError(f"range must give its lower limit first; got {limits!r}")
    if log and low <= 0:
        raise ValueError(f"range must be positive when scale='log'; got {limits!r}")
    return low, high


def axis_of(edges: Floats) -> Axis:
    """The axis with these increasing edges."""
    low, high, count = float(edges[0]), float(edges[-1]), edges.size - 1
    if count > 1 and edges[1] != (high - low) / count + low:
        return Axis(edges, False)
    even = even_edges(low, high, count)
    return Axis(edges, even is not None and bool((even == edges).all()))


def rounded_outwards(edges: Floats, epsilon: float) -> Floats:
    """The edges that data of this resolution is counted by; for float64, the same array.

    The float32 for 0.7 is 0.69999999, which an edge at 0.7 would put in the bin below.
    """
    return edges if epsilon < SINGLE else round_outwards(edges, epsilon)


def are_even_in_float32(edges: Floats) -> bool:
    """Whether even edges stay far enough apart in float32 to be counted by arithmetic."""
    size, step = max(-edges.item(0), edges.item(-1)), edges.item(1) - edges.item(0)
    return step > max(_LEAST_FLOATS * SINGLE * size, _LEAST_SINGLE) and size < _GREATEST_SINGLE


def is_increasing(edges: Floats) -> bool:
    """Whether each edge is above the one before."""
    return bool((edges[1:] > edges[:-1]).all())


def equal_bins(low: float, high: float, count: int, log: bool, fixed: bool) -> Axis:
    """`count` bins of one width, or of one ratio. Unless `fixed`, narrow limits are widened."""
    if low == high:
        low, high = (low / 2, high * 2) if log else (low - 0.5, high + 0.5)
        low, high, fixed = max(low, math.ulp(0)) if log else low, min(high, LARGEST), False
    if not log and (edges := even_edges(low, high, count)) is not None:
        return Axis(edges, True)
    with np.errstate(over="ignore", invalid="ignore"):
        if log:
            edges = np.geomspace(low, high, count + 1)
            # An edge meant to be 32 must not be a float above it, with all the 32s a bin lower.
            whole = np.rint(edges)
            slack = min(1e-14, (high / low - 1) / count / 4)
            edges = np.where(np.abs(edges - whole) <= slack * whole, whole, edges)
        elif math.isinf(high - low):
            edges = np.linspace(low / 4, high / 4, count + 1) * 4
        else:
            edges = np.linspace(low, high, count + 1)
    edges[0], edges[-1] = low, high
    if is_increasing(edges):
        return Axis(edges, False)
    if fixed:
        raise ValueError(
            f"range is too narrow for {count:,} bins with distinct edges; widen it, or lower bins"
        )
    pad = max(high - low, count * math.ulp(max(-low, high)))
    low, high = max(low - pad, math.ulp(0) if log else -LARGEST), min(high + pad, LARGEST)
    return equal_bins(low, high, count, log, fixed=False)


def even_edges(low: float, high: float, count: int) -> Floats | None:
    """The edges that `numpy.linspace` gives, if they suit counting by arithmetic."""
    step = (high - low) / count
    if not max(_LEAST_FLOATS * math.ulp(max(-low, high)), 1e-300) < step < 1e300 / count:
        return None
    edges = np.arange(count + 1.0)
    edges *= step
    edges += low
    edges[-1] = high
    return edges
