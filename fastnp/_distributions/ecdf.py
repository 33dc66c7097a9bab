"""The empirical distribution function.

Its quantiles are type 1 of Hyndman and Fan (1996). Its pointwise intervals are Wilson's (1927), and
its band is that of Dvoretzky, Kiefer and Wolfowitz (1956) with Massart's (1990) constant.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.arrays import as_real, resolution
from fastnp._core.columns import Columns, read_probabilities
from fastnp._core.encoding import Time
from fastnp._core.frames import frame_columns, in_memory, is_frame
from fastnp._core.intervals import Interval
from fastnp._core.options import read_flag
from fastnp._core.result import Result
from fastnp._core.sample import Sample, read_sample
from fastnp._core.summary import Summary
from fastnp._core.times import read_times
from fastnp._distributions import reports
from fastnp._distributions.binned.counting import ONE_COLUMN, is_short_vector, short_epsilon
from fastnp._distributions.ecdf_clusters import ClusterVariance, cluster_variance
from fastnp._distributions.ecdf_groups import ecdf_batch
from fastnp._distributions.shares import around, dkw_margin, share_error, wilson_interval
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._loops.arrays.search import step_function
from fastnp._loops.arrays.sort import sort, sort_with
from fastnp._loops.binning.narrow_floats import lowered_to_decimals
from fastnp._types import Data, Floats, NanPolicy, WeightType

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_EPSILON = sys.float_info.epsilon
# So many weights show at once that most are in no simple ratios.
_PROBED = 64


@takes_by
def ecdf(
    x: Data,
    *,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    clusters: Data = None,
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> ECDF:
    """The empirical distribution: F(t) is the share of the data at or below t.

    It costs one parallel sort, and then nearly constant time for each of many queries.

    Parameters
    ----------
    x : array-like of shape (n,)
        Numbers, dates or durations. Infinite values are allowed.
    weights : array-like of shape (n,), optional
        The size of each row's step.
    weight_type : {"sampling", "frequency"}
        What the weights mean for standard errors and bands.
    clusters : array-like of shape (n,), optional
        A label for each row. Errors and bands then allow for any dependence within a cluster.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}
        What to do with rows that have a missing value.

    Returns
    -------
    ECDF

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.ecdf([3, 1, 4, 1])
    >>> fit.cdf([0, 1, 3.5]), fit.quantile([0.5, 0.9])
    (array([0.  , 0.5 , 0.75]), array([1., 4.]))
    """
    if by is not None:
        return by_group(GroupedCall(ecdf, locals()), partial(ecdf_batch, ECDF))
    if weights is None and clusters is None and is_short_vector(x, weight_type, nan_policy):
        ordered = x.astype(np.float64)
        ordered.sort()
        if not math.isnan(ordered[-1]):
            return ECDF(ordered, None, x.size, ONE_COLUMN, short_epsilon(x))
    sample = read_sample(
        x,
        weights=weights,
        weight_type=weight_type,
        nan_policy=nan_policy,
        labels={"clusters": clusters},
        one_column=True,
        infinite=True,
        exact=True,
        times=True,
    )
    rounding = _EPSILON if sample.resolution is None else sample.resolution.item()
    facts = sample.effective_size, sample.columns, rounding
    ticks = _nanoseconds(x, sample)
    steps = epsilon = variance = None
    if (codes := sample.labels.get("clusters")) is not None:
        if codes.max() == 0:
            raise ValueError("clusters has one label; standard errors need at least two clusters")
        values, order = sort_with(sample.values, np.arange(sample.n))
        steps = None if sample.weights is None else sample.weights[order]
        variance = cluster_variance(values, steps, codes[order])
    elif sample.weights is None:
        values = sort(sample.values)
    else:
        values, steps = sort_with(sample.values, sample.weights)
    if steps is not None and weight_type == "sampling":
        narrow = resolution(weights, as_real(weights, "weights"))
        epsilon = _EPSILON if narrow is None else narrow.item()
    return ECDF(values, steps, *facts, epsilon, ticks, variance)


def _nanoseconds(x: Data, sample: Sample) -> Any:
    """The sorted data, if it is times that have more digits than floats keep."""
    time = sample.columns.encoding()
    if not (isinstance(time, Time) and time.unit == "ns") or isinstance(x, Iterator):
        return None
    column = frame_columns(in_memory(x))[0] if is_frame(x) else x
    times = read_times(next(iter(x.values())) if isinstance(x, Mapping) else column, "x")
    assert times is not None
    ticks = times.ticks.ravel() if sample.kept is None else times.ticks.ravel()[sample.kept]
    counts = ticks.view(np.int64)
    return np.sort(counts).view(ticks.dtype) if (counts % 1000).any() else None


class ECDF(Result):
    """A step function that rises by each row's share of the weight."""

    _values: Floats  # sorted
    _weights: Floats | None
    _size: float
    _columns: Columns
    _epsilon: float = _EPSILON  # the relative rounding of the values
    # The relative rounding of weights whose scale means nothing; None for frequencies.
    _weight_epsilon: float | None = None
    _nanoseconds: Any = None  # the sorted times, if floats round them
    _clustered: ClusterVariance | None = None

    def cdf(self, t: Data) -> Any:
        """The share of the data at or below `t`."""
        return self._share(t, above=False)

    def sf(self, t: Data) -> Any:
        """The share of the data above `t`, summed from the top so that small shares keep digits."""
        return self._share(t, above=True)

    def quantile(self, p: Data) -> Any:
        """The least value whose `cdf` is at least `p`: NumPy's "inverted_cdf"."""
        queries = read_probabilities(p)
        levels, n = np.nan_to_num(queries.values), self._values.size
        if self._weights is None:
            ranks = np.ceil(levels * n)
        else:
            if self._repeats is None:  # a level within a sum's rounding of a step is on it
                below = levels * (1 - 4 * _EPSILON * math.sqrt(n))
            else:  # round as the repeated rows would
                rows = self._repeats.sum()
                below = np.nextafter(np.ceil(levels * rows) / rows, -1)
            ranks = step_function(self._below, None, below)
            ranks[levels == 1] = n  # even if the last weights are lost in the sum
        places, unknown = np.maximum(ranks, 1).astype(np.intp) - 1, np.isnan(queries.values)
        time = self._columns.encoding()
        if isinstance(time, Time) and self._nanoseconds is not None:
            ticks = self._nanoseconds[places]
            ticks[unknown] = "NaT"
            return time.in_zone(ticks.reshape(queries.shape))
        return self._columns.decode(queries.shaped(np.where(unknown, np.nan, self._values[places])))

    def standard_error(self, t: Data) -> Any:
        """The standard error of `cdf(t)`: √(F(1 - F)/n), or with clusters their sandwich."""
        return self._errors(self.cdf(t))

    def confidence_band(
        self, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        """Bounds on the true CDF at `t`.

        They are Wilson's interval at each point. With `simultaneous` they are the
        Dvoretzky-Kiefer-Wolfowitz band F ± √(log(2/α)/2n), which holds everywhere at once.
        With clusters, n is the number of independent rows that would be as precise.
        """
        return self._band(self.cdf(t), confidence_level, read_flag(simultaneous, "simultaneous"))

    def summary(self) -> Summary:
        """The size of the sample, and a table of its quantiles."""
        return reports.summarise_ecdf(self)

    def to_frame(self, backend: Any = None, *, confidence_level: float = 0.95) -> Any:
        """A row for each distinct value, with `cdf`, its standard error and pointwise interval."""
        return reports.tabulate_ecdf(self, backend, confidence_level)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the steps, with the simultaneous 95% band."""
        return reports.plot_ecdf(self, ax, band, style)

    def _describe(self) -> dict[str, Any]:
        facts = {"n": self._values.size, "range": np.array(self.quantile([0, 1]))}
        return facts if self._weights is None else facts | {"effective_size": self._size}

    def _errors(self, share: Any) -> Any:
        if self._clustered is not None:
            return np.sqrt(self._clustered.at(share))
        return share_error(share, self._size)

    def _band(self, share: Any, confidence_level: float, simultaneous: bool) -> Interval:
        size, clustered = self._size, self._clustered
        if simultaneous:
            margin = dkw_margin(size, confidence_level)
            if clustered is not None:
                margin = clustered.margin(1 - confidence_level, size)
            return around(share, share, margin)
        if clustered is None:
            return wilson_interval(share, size, confidence_level)
        size = clustered.effective_size(share, size)
        return wilson_interval(share, size, confidence_level, clustered.df)

    @cached_property
    def _repeats(self) -> Floats | None:
        """The number of rows that each weight stands for, if the weights are in such ratios."""
        if self._weights is None or self._weight_epsilon is None:
            return self._weights
        tolerance = 4 * self._weight_epsilon
        few = np.append(self._weights[:_PROBED], self._weights.min())
        if _lowest_terms(few, tolerance) is None:
            return None
        return _lowest_terms(self._weights, tolerance)

    @property
    def _heights(self) -> Any:
        """The steps, as whole numbers if they can be, since those add up without rounding."""
        return self._weights if self._repeats is None else self._repeats

    @cached_property
    def _below(self) -> Floats:
        """The share of the weight in the first 0, 1, ..., n rows."""
        return _running_share(self._heights)

    @cached_property
    def _above(self) -> Floats:
        return _running_share(self._heights[::-1])[::-1].copy()

    @cached_property
    def _decimals(self) -> Floats:
        """Where narrow floats step: that for 0.3 is 0.30000001, yet a query of 0.3 counts it."""
        return lowered_to_decimals(self._values, self._epsilon)

    def _share(self, t: Data, above: bool) -> Any:
        is_vector = type(t) is np.ndarray and t.strides == (8,) and t.dtype == np.float64
        if is_vector and self._columns.encodings is None:
            return self._steps(t, above)  # reading it would take a fifth of a small call
        queries = self._columns.read(t)
        return queries.shaped(self._steps(queries.values, above))

    def _steps(self, t: Floats, above: bool) -> Floats:
        keys = self._decimals if self._epsilon > _EPSILON else self._values
        if self._weights is not None:
            return step_function(keys, self._above if above else self._below, t)
        n = float(self._values.size)
        if not above:
            return step_function(keys, None, t, n)
        counts = step_function(keys, None, t)
        return np.divide(np.subtract(n, counts, out=counts), n, out=counts)


def _running_share(weights: Any) -> Floats:
    running = np.zeros(weights.size + 1)
    np.cumsum(weights, out=running[1:])
    return np.divide(running, running[-1], out=running)


def _lowest_terms(weights: Floats, tolerance: float) -> Floats | None:
    """The least whole numbers in the ratios of the weights, if rounding leaves them certain."""
    if weights.max() < 2**53 and (weights == np.rint(weights)).all():
        return weights / np.gcd.reduce(weights.astype(np.int64))
    # Beyond this many parts, any number is within the tolerance of some fraction.
    most_parts, parts, least = int(tolerance**-0.5), 1, weights.min()
    while parts <= most_parts and weights.max() * tolerance * parts < least / 2:
        ratios = weights / least * parts
        whole = np.rint(ratios)
        astray = np.abs(ratios - whole) > tolerance * whole
        if not astray.any():
            return whole
        ratio = ratios.item(astray.argmax())
        fraction = Fraction(ratio).limit_denominator(most_parts // parts)
        if abs(ratio - fraction) > tolerance * ratio or fraction.denominator == 1:
            break
        parts *= fraction.denominator
    return None
