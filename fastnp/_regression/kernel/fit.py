"""Local polynomial regression (Nadaraya, 1964; Watson, 1964; Fan and Gijbels, 1996)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from fastnp._core.encoding import Levels
from fastnp._core.options import read_count
from fastnp._core.sample import Sample, read_sample
from fastnp._core.spread import sorted_subsample
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._regression.kernel.observations import Observations
from fastnp._regression.kernel.result import KernelRegression
from fastnp._regression.kernel.selection import select_bandwidths
from fastnp._smoothing.bandwidth import (
    RULES,
    bandwidth_in_days,
    check_layout,
    decode_bandwidth,
    read_bandwidth,
)
from fastnp._smoothing.circle import (
    Circles,
    cut_at_gaps,
    decode_periods,
    in_phases,
    read_circles,
    refuse_matrix,
)
from fastnp._smoothing.joint_rules import column_bandwidths
from fastnp._smoothing.kernels import Kernel, read_kernel
from fastnp._smoothing.metric import Metric
from fastnp._smoothing.ties import with_exact_ties
from fastnp._types import Data, Floats, NanPolicy, WeightType

# Beyond this, y is rescaled first, so that its differences and sums cannot overflow.
_LARGEST_Y = 1e100
# A centre of fewer than this many typical deviations of y is not worth a pass to remove.
_HARMLESS_CENTRE = 10.0

_READ_ONCE = {"x": {"factors": True, "times": True}, "y": {"times": True}}


@takes_by
def kernel_regression(
    x: Data,
    y: Data,
    bandwidth: Any = "cv",
    *,
    degree: int = 0,
    kernel: str = "gaussian",
    period: Any = None,
    weights: Data = None,
    weight_type: WeightType = "sampling",
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> KernelRegression:
    """Estimate the mean of y given x by local polynomials.

    The fit at t is the constant term of the polynomial p that minimises
    Σ wᵢ K((xᵢ - t)/h) (yᵢ - p(xᵢ - t))². Degree 0 is the Nadaraya-Watson weighted mean. Nothing
    is binned. With one column the cost is near linear in data plus queries; with several, each
    query costs by the points within its reach.

    Parameters
    ----------
    x : array-like, shape (n,) or (n, d)
    y : array-like, shape (n,)
        Either may hold dates or durations. A bandwidth is then a duration, and slopes are per day.
    bandwidth : float, array-like or str
        The kernel's standard deviation: one, one for each column, or a covariance matrix for the
        Gaussian. "cv" (or "auto") minimises the leave-one-out squared error, and "plugin" the
        risk under a pilot curve. The rules of `kde` are accepted too, and look at x alone.
    degree : {0, 1, 2}
        Where a window holds too few distinct points for it, the highest that they support.
    kernel : str
        As for `kde`; a product over the columns.
    period : float or duration, optional
        As for `kde`: the length after which x repeats, so that the fit joins up smoothly.
    weights : array-like, shape (n,), optional
    weight_type : {"sampling", "frequency", "precision"}
        What the weights mean for the choice of a bandwidth and for standard errors.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}

    Returns
    -------
    KernelRegression

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.kernel_regression([0, 1, 2, 3], [1, 3, 5, 7], 0.5, degree=1)
    >>> fit.predict([1.5, 10]).round(9)
    array([ 4., 21.])
    """
    if by is not None:
        return by_group(GroupedCall(kernel_regression, locals(), _READ_ONCE))
    shape = read_kernel(kernel)
    degree = read_count(degree, "degree", least=0, most=2)
    sample = read_sample(
        x,
        y,
        weights=weights,
        weight_type=weight_type,
        nan_policy=nan_policy,
        precision=True,
        own=True,
        factors=True,
        times=True,
    )
    if sample.columns.encodings is not None:
        _refuse_factors(sample)
    circles = read_circles(period, sample)
    sample = in_phases(sample, circles)
    bandwidth = bandwidth_in_days(bandwidth, sample.columns.encodings)
    chosen = read_bandwidth(bandwidth, sample.columns.width, shape, ("cv", "plugin", *RULES))
    refuse_matrix(chosen, circles)
    if isinstance(chosen, str):
        check_layout(sample, chosen)
        chosen = _by_rule(sample, chosen, shape, degree, circles)
    centred, centre, unit = _centred(sample)
    return KernelRegression(
        bandwidth=decode_bandwidth(chosen, sample.columns.encodings),
        degree=degree,
        kernel=shape.name,
        period=decode_periods(circles, sample.columns) if circles else None,
        _sample=_on_cycles(sample, circles),
        _circles=circles,
        _metric=Metric.of(chosen, sample.x),
        _y=centred,
        _centre=centre,
        _unit=unit,
    )


def _refuse_factors(sample: Sample) -> None:
    for j, label in enumerate(sample.columns.labels):
        if isinstance(sample.columns.encoding(j), Levels):
            raise TypeError(
                f"column {label!r} of x holds text or categories, which have no distances; pass it "
                "as by= to fit each group by itself, or convert it to numbers"
            )


def _on_cycles(sample: Sample, circles: Circles) -> Sample:
    """A sample of phases as values in one cycle, whose whole length is their range."""
    if not circles:
        return sample
    x, low, high = sample.x, sample.low.copy(), sample.high.copy()
    for j, circle in enumerate(circles):
        if circle is not None:
            low[j], high[j] = circle.start, circle.start + circle.period
    starts = [circle.start if circle else 0.0 for circle in circles]
    return dataclasses.replace(sample, x=x + starts, low=low, high=high)


def _by_rule(sample: Sample, rule: str, kernel: Kernel, degree: int, circles: Circles) -> Floats:
    if rule not in ("cv", "plugin", "auto"):
        return column_bandwidths(sample, rule, circles)
    # Rows are sorted, so that their order can sway neither a subsample nor a flat score.
    sample = cut_at_gaps(with_exact_ties(sample), circles)
    assert sample.y is not None
    weights = sample.weights
    order = np.lexsort((sample.y if weights is None else weights, sample.y, *sample.x.T[::-1]))
    weights = None if weights is None else weights[order]
    sample = dataclasses.replace(sample, x=sample.x[order], y=sample.y[order], weights=weights)
    metric = Metric(np.ones(sample.columns.width))
    data = Observations.of(sample, _centred(sample)[0], metric, circles)
    return select_bandwidths(data, kernel, degree, rule, sample.weight_type)


def _centred(sample: Sample) -> tuple[Floats, float, float]:
    """y as (centred + centre) × unit, since sums of y lose the digits that its centre takes."""
    assert sample.y is not None
    y, unit = sample.y, 1.0
    largest = max(map(abs, sample.y_extremes))
    if not 1 / _LARGEST_Y < largest < _LARGEST_Y:
        unit = math.ldexp(1.0, math.frexp(largest)[1] - 1)
        y = y / unit
    some = sorted_subsample(y)
    lower, centre, upper = (some.item(some.size * quarters // 4) for quarters in (1, 2, 3))
    if abs(centre) < _HARMLESS_CENTRE * min(centre - lower, upper - centre):
        return y, 0.0, unit
    return y - centre, centre, unit
