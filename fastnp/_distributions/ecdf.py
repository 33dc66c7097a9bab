"""The empirical distribution function."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.columns import Columns, read_probabilities
from fastnp._core.intervals import Interval, critical_value
from fastnp._core.options import read_flag, read_fraction
from fastnp._core.plotting import MOST_POINTS_DRAWN, draw_curve, labelled_axes
from fastnp._core.result import Result
from fastnp._core.sample import read_sample
from fastnp._distributions.binned.counting import ONE_COLUMN, is_short_vector
from fastnp._loops.arrays.search import step_function
from fastnp._loops.arrays.sort import sort, sort_with
from fastnp._types import Data, Floats, NanPolicy, WeightType

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def ecdf(
    x: Data,
    *,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    nan_policy: NanPolicy = "raise",
) -> ECDF:
    """The empirical distribution: F(t) is the share of the data at or below t.

    It costs one parallel sort, and then nearly constant time for each of many queries.

    Parameters
    ----------
    x : array-like of shape (n,)
        Infinite values are allowed.
    weights : array-like of shape (n,), optional
        The size of each row's step.
    weight_type : {"sampling", "frequency"}
        What the weights mean for standard errors and bands.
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
    if weights is None and is_short_vector(x, weight_type, nan_policy):
        ordered = x.astype(np.float64)
        ordered.sort()
        if not math.isnan(ordered[-1]):
            return ECDF(ordered, None, x.size, ONE_COLUMN)
    sample = read_sample(
        x,
        weights=weights,
        weight_type=weight_type,
        nan_policy=nan_policy,
        one_column=True,
        infinite=True,
        exact=True,
    )
    if sample.weights is None:
        return ECDF(sort(sample.values), None, sample.effective_size, sample.columns)
    return ECDF(*sort_with(sample.values, sample.weights), sample.effective_size, sample.columns)


class ECDF(Result):
    """A step function that rises by each row's share of the weight."""

    _values: Floats  # sorted
    _weights: Floats | None
    _size: float
    _columns: Columns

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
            if rows := self._repeated_rows:  # round as those rows would
                levels = np.ceil(levels * rows) / rows
            ranks = step_function(self._below, None, np.nextafter(levels, -1))
            ranks[levels == 1] = n  # even if the last weights are lost in the sum
        answers = self._values[np.maximum(ranks, 1).astype(np.intp) - 1]
        return queries.shaped(np.where(np.isnan(queries.values), np.nan, answers))

    def standard_error(self, t: Data) -> Any:
        """√(F(1 - F)/n), the standard error of `cdf(t)`."""
        share = self.cdf(t)
        return np.sqrt(share * (1 - share) / self._size)

    def confidence_band(
        self, t: Data, confidence_level: float = 0.95, *, simultaneous: bool = False
    ) -> Interval:
        """Bounds on the true CDF at `t`.

        They are Wilson's interval at each point. With `simultaneous` they are the
        Dvoretzky-Kiefer-Wolfowitz band F ± √(log(2/α)/2n), which holds everywhere at once.
        """
        centre = share = self.cdf(t)
        if read_flag(simultaneous, "simultaneous"):
            alpha = 1 - read_fraction(confidence_level, "confidence_level")
            margin = math.sqrt(math.log(2 / alpha) / (2 * self._size))
        else:
            pull = critical_value(confidence_level) ** 2 / self._size
            centre = (share + pull / 2) / (1 + pull)
            margin = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
        return Interval(np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the steps, with the simultaneous 95% band."""
        ax = labelled_axes(ax, self._columns.labels[0], "cumulative probability")
        t = self._values
        if t.size > MOST_POINTS_DRAWN:
            t = self.quantile(np.linspace(0, 1, MOST_POINTS_DRAWN))
        t = np.unique(t[np.isfinite(t)])
        margin = 0.03 * t[-1:] - 0.03 * t[:1] if t.size > 1 else 0.5
        t = np.concatenate([t[:1] - margin, t, t[-1:] + margin])
        band = self.confidence_band(t, simultaneous=True)
        draw_curve(ax, t, self.cdf(t), band, "ECDF", steps=True)
        return ax

    def _describe(self) -> dict[str, Any]:
        facts = {"n": self._values.size, "range": self._values[[0, -1]]}
        return facts if self._weights is None else facts | {"effective_size": self._size}

    @cached_property
    def _below(self) -> Floats:
        """The share of the weight in the first 0, 1, ..., n rows."""
        return _running_share(self._weights)

    @cached_property
    def _repeated_rows(self) -> float:
        """The number of rows that whole weights stand for; 0 for other weights."""
        weights = np.asarray(self._weights)
        return float(weights.sum()) if (weights == np.rint(weights)).all() else 0.0

    @cached_property
    def _above(self) -> Floats:
        return _running_share(np.asarray(self._weights)[::-1])[::-1].copy()

    def _share(self, t: Data, above: bool) -> Any:
        if type(t) is np.ndarray and t.strides == (8,) and t.dtype == np.float64:
            return self._steps(t, above)  # reading it would take a fifth of a small call
        queries = self._columns.read(t)
        return queries.shaped(self._steps(queries.values, above))

    def _steps(self, t: Floats, above: bool) -> Floats:
        if self._weights is not None:
            return step_function(self._values, self._above if above else self._below, t)
        n = float(self._values.size)
        if not above:
            return step_function(self._values, None, t, n)
        counts = step_function(self._values, None, t)
        return np.divide(np.subtract(n, counts, out=counts), n, out=counts)


def _running_share(weights: Any) -> Floats:
    running = np.zeros(weights.size + 1)
    np.cumsum(weights, out=running[1:])
    return np.divide(running, running[-1], out=running)
