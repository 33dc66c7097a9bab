"""Kernel densities and kernel regressions: their rows, and the smoothing that was chosen."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastnp._core.encoding import Encoding
from fastnp._core.sample import Sample
from fastnp._distributions.bounds import OPEN, Bounds
from fastnp._distributions.kde import KDE
from fastnp._distributions.kde_axis import Axis, decode_bounds, smoothed_encodings
from fastnp._distributions.kde_circle import line_density
from fastnp._distributions.kde_joint import JointKDE, joint_kde
from fastnp._regression.kernel.fit import _centred
from fastnp._regression.kernel.result import KernelRegression
from fastnp._smoothing.bandwidth import (
    bandwidth_in_days,
    checked_bandwidth,
    decode_bandwidth,
    read_bandwidth,
)
from fastnp._smoothing.circle import Circle, decode_periods, refuse_matrix
from fastnp._smoothing.kernels import Kernel, read_kernel
from fastnp._smoothing.metric import Metric
from fastnp._smoothing.points import Points
from fastnp._storage.columns import read_rows, read_type, write_rows, write_type
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats

_LOGS = Bounds(math.log(math.ulp(0.0)), math.log(sys.float_info.max))
_PHASE_ROUNDING = 1e-6  # of a period


def write_kde(fit: KDE | JointKDE) -> Fields:
    axes = (fit._axis,) if isinstance(fit, KDE) else fit._axes
    encodings = smoothed_encodings(axes, fit._sample.columns)
    return write_rows(fit._sample) | {
        "kernel": fit.kernel,
        "bandwidth": _bandwidth(fit.bandwidth, np.atleast_1d(fit._density.bandwidth), encodings),
        "axes": [
            {
                "scale": axis.scale,
                "bounds": None if fit.bounds is None else np.array([axis.bounds, axis.tolerated]),
                **_write_circle(axis.circle),
            }
            for axis in axes
        ],
    }


def _bandwidth(shown: Any, used: Floats, encodings: Sequence[Encoding] | None) -> Floats:
    """A duration is shown rounded, and a kernel far wider than its bounds is used narrowed."""
    given, rounded = (
        np.reshape(bandwidth_in_days(each, encodings), used.shape)
        for each in (shown, decode_bandwidth(used, encodings))
    )
    return np.where(given == rounded, used, given)


def read_kde(record: Record) -> KDE | JointKDE:
    sample, kernel = read_rows(record), read_kernel(record.text("kernel"))
    records = record.records("axes", sample.columns.width)
    axes = tuple(map(_read_axis, records))
    for axis, low, high in zip(axes, sample.low, sample.high, strict=True):
        for ends in (axis.walls, _LOGS if axis.is_log else OPEN):
            record.require(ends.low <= low and high <= ends.high, "x", "within its axes")
    bandwidth = _read_bandwidth(record, sample, kernel, [axis.circle for axis in axes])
    has_bounds = any("bounds" in each for each in records)
    if len(axes) > 1:
        return joint_kde(sample, bandwidth, kernel, axes, has_bounds)
    (axis,), columns = axes, sample.columns
    return KDE(
        bandwidth=decode_bandwidth(bandwidth, smoothed_encodings(axes, columns)),
        kernel=kernel.name,
        bounds=decode_bounds(axes, columns)[0] if has_bounds else None,
        scale=axis.scale,
        period=decode_periods((axis.circle,), columns),
        _axis=axis,
        _sample=sample,
        _density=line_density(Points.of(sample), kernel, bandwidth.item(), axis.walls),
    )


def _read_axis(record: Record) -> Axis:
    scale, circle = record.choice("scale", ("linear", "log")), _read_circle(record)
    bounds = tolerated = OPEN
    if "bounds" in record:
        bounds, tolerated = (Bounds(*each) for each in record.floats("bounds", 2, 2).tolist())
        is_nested = tolerated.low <= bounds.low < bounds.high <= tolerated.high
        record.require(is_nested, "bounds", "an interval, and then one that holds it")
    is_plain = scale == "linear" and bounds == OPEN
    record.require(circle is None or is_plain, "period", "absent beside bounds or a log scale")
    return Axis(bounds, scale, tolerated, circle)


def _write_circle(circle: Circle | None) -> Fields:
    return {} if circle is None else {"period": circle.period, "start": circle.start}


def _read_circle(record: Record) -> Circle | None:
    if "period" not in record:
        return None
    return Circle(checked_bandwidth(record.positive("period")), record.finite("start"))


def _read_bandwidth(
    record: Record, sample: Sample, kernel: Kernel, circles: Sequence[Circle | None]
) -> Floats:
    width = sample.columns.width
    shape = (width, width) if len(record.shape("bandwidth")) == 2 else (width,)
    bandwidth: Any = read_bandwidth(record.floats("bandwidth", *shape, finite=True), width, kernel)
    refuse_matrix(bandwidth, tuple(circles) if any(circles) else ())
    return bandwidth


def write_kernel_regression(fit: KernelRegression) -> Fields:
    sample, metric = fit._sample, fit._metric
    return write_rows(sample) | {
        "y": sample.y,
        "response": {"name": sample.y_label, **write_type(sample.y_encoding)},
        "kernel": fit.kernel,
        "degree": fit.degree,
        "bandwidth": metric.widths if metric.factor is None else fit.bandwidth,
        "axes": list(map(_write_circle, fit._circles or [None] * sample.columns.width)),
    }


def read_kernel_regression(record: Record) -> KernelRegression:
    sample, kernel = read_rows(record, with_y=True), read_kernel(record.text("kernel"))
    response = record.record("response")
    sample.y_label, sample.y_encoding = response.text("name"), read_type(response)
    circles = tuple(map(_read_circle, record.records("axes", sample.columns.width)))
    for j, circle in enumerate(circles):
        if circle is not None:
            last = circle.start + circle.period * (1 + _PHASE_ROUNDING)
            record.require(
                circle.start <= sample.low[j] and sample.high[j] <= last, "x", "within one cycle"
            )
            sample.low[j], sample.high[j] = circle.start, circle.start + circle.period
    bandwidth, circles = (
        _read_bandwidth(record, sample, kernel, circles),
        circles if any(circles) else (),
    )
    centred, centre, unit = _centred(sample)
    return KernelRegression(
        bandwidth=decode_bandwidth(bandwidth, sample.columns.encodings),
        degree=record.integer("degree", 0, 2),
        kernel=kernel.name,
        period=decode_periods(circles, sample.columns),
        _sample=sample,
        _circles=circles,
        _metric=Metric.of(bandwidth, sample.x),
        _y=centred,
        _centre=centre,
        _unit=unit,
    )
