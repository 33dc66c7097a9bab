"""Reading the `bandwidth` argument."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from fastnp._core.arrays import as_floats
from fastnp._core.encoding import Encoding, decode_columns, decode_span, read_span, span_of
from fastnp._core.options import for_each_column, read_choice, read_positive
from fastnp._core.sample import Sample
from fastnp._smoothing.kernels import Kernel
from fastnp._smoothing.metric import cholesky
from fastnp._types import Floats

RULES = ("auto", "sj", "isj", "silverman", "scott", "lscv", "mlcv")

# Between these, neither the reciprocal of a bandwidth nor a few of them added to data overflow.
LEAST_BANDWIDTH, MOST_BANDWIDTH = 1e-290, 1e290
# A table with no more columns than this, or than this many for each row, may be meant as it is.
_FEW_COLUMNS, _COLUMNS_A_ROW = 10, 4


def check_layout(sample: Sample, bandwidth: Any) -> None:
    """Refuse a table so wide that its rows and columns must have been swapped.

    A bandwidth for each column shows that the layout is meant. A rule is slow on many columns, so
    it is allowed fewer than a number is.
    """
    rows, width = sample.n if sample.kept is None else sample.kept.size, sample.columns.width
    is_rule = isinstance(bandwidth, str)
    if width <= max(_FEW_COLUMNS, rows * (_COLUMNS_A_ROW if is_rule else rows)):
        return
    if is_rule or as_floats(bandwidth, "bandwidth").shape[:1] != (width,):
        raise ValueError(
            f"x has {rows} row(s) and {width} columns, but each row must be one observation; pass "
            "its transpose, x.T. If it does have so many columns, give a bandwidth for each"
        )


def bandwidth_in_days(bandwidth: Any, encodings: Sequence[Encoding] | None) -> Any:
    """`bandwidth`, with days for the duration that a column of times must be given."""
    if isinstance(bandwidth, str) or not (encodings and any(encodings)):
        return bandwidth
    given = for_each_column(bandwidth, "bandwidth", len(encodings))
    if np.iterable(given[0]) and not isinstance(given[0], str):
        return bandwidth  # a covariance matrix, which is in days
    return [read_span(*pair, "bandwidth") for pair in zip(given, encodings, strict=True)]


def decode_bandwidth(bandwidth: Floats, encodings: Sequence[Encoding] | None) -> Any:
    """A bandwidth as a result shows it: a scalar for one column, and durations for times."""
    if bandwidth.shape == (1,):
        return decode_span(bandwidth.item(), encodings[0] if encodings else None)
    if bandwidth.ndim == 2 or not (encodings and any(encodings)):
        return bandwidth
    return decode_columns(bandwidth, list(map(span_of, encodings)))


def read_bandwidth(
    bandwidth: Any, width: int, kernel: Kernel, rules: Collection[str] = RULES
) -> str | Floats:
    """A rule's name, a standard deviation for each of `width` columns, or a covariance matrix.

    A matrix for one column is returned as its standard deviation. `Metric` checks any other.
    """
    if isinstance(bandwidth, str):
        return read_choice(bandwidth, "bandwidth", rules)
    if bandwidth is None or isinstance(bandwidth, numbers.Number):
        return np.array([checked_bandwidth(read_positive(bandwidth, "bandwidth"))] * width)
    values = as_floats(bandwidth, "bandwidth")
    if values.shape not in ((), (width,), (width, width)):
        raise ValueError(
            f"bandwidth must be a rule, a number, one number for each of the {width} column(s) "
            f"or their covariance matrix; got shape {values.shape}"
        )
    if values.ndim < 2:
        given = values.tolist() if values.ndim else [values.item()] * width
        return np.array([checked_bandwidth(read_positive(value, "bandwidth")) for value in given])
    if kernel.compact:
        raise ValueError(
            "bandwidth can be a covariance matrix only with kernel='gaussian'; give one standard "
            "deviation for each column"
        )
    return cholesky(values)[0] if width == 1 else values.copy()


def checked_bandwidth(bandwidth: float) -> float:
    """A bandwidth that the sums can work with."""
    if not LEAST_BANDWIDTH <= bandwidth <= MOST_BANDWIDTH:
        raise ValueError(
            f"bandwidth would be about {bandwidth:.3g}, outside {LEAST_BANDWIDTH} to "
            f"{MOST_BANDWIDTH}; rescale x"
        )
    return float(bandwidth)
