"""Tables and pictures of a kernel regression."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.intervals import Interval
from fastnp._core.options import read_fraction
from fastnp._core.plotting import (
    Style,
    draw_curve,
    draw_points,
    draw_surface,
    labelled_axes,
    near_data,
    styled,
    thinned,
    with_legend,
)
from fastnp._core.summary import Summary, size_facts, spans_table
from fastnp._core.tidy import Quantity, estimate_columns, quantities_of, tidy_frame
from fastnp._regression.kernel.observations import coordinates
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._regression.kernel.result import KernelRegression

_CURVE_POINTS, _SURFACE_POINTS = 400, 60


def summarise_fit(fit: KernelRegression) -> Summary:
    """The smoothing, with a line for each column."""
    sample, metric = fit._sample, fit._metric
    facts = {"response": sample.y_label} | size_facts(sample.n, sample.effective_size)
    facts |= {"kernel": fit.kernel, "degree": fit.degree, "degrees of freedom": fit.df}
    deviations = metric.widths if metric.factor is None else np.hypot.reduce(metric.factor, axis=1)
    ends = np.column_stack([sample.low, sample.high])
    spans = spans_table(quantities_of(sample.columns), deviations, ends)
    if fit.period is not None:
        spans["period"] = fit.period if sample.columns.width > 1 else [fit.period]
    return Summary("Kernel regression", facts, [{"column": sample.columns.labels} | spans])


def tabulate_fit(fit: KernelRegression, backend: Any, confidence_level: float) -> Any:
    """A row for each point along one column; or for rows of the data, if it has more columns."""
    read_fraction(confidence_level, "confidence_level")
    sample = fit._sample
    t = _along(fit) if sample.columns.width == 1 else thinned(sample.x)
    points, unknown = coordinates(fit._metric, t), np.full(len(t), np.nan)
    errors, band = unknown, Interval(unknown, unknown)
    if _has_errors(fit):
        errors = fit._errors(points)
        band = fit._band(points, confidence_level, simultaneous=False)
    answers = estimate_columns(Quantity("y", sample.y_encoding), _values(fit, t), errors, band)
    return tidy_frame(sample.columns, t, answers, backend)


def plot_fit(fit: KernelRegression, ax: Axes | None, band: bool, style: Style) -> Axes:
    """Draw what suits the number of columns."""
    sample, y = fit._sample, fit._in_units(thinned(fit._y))
    x, quantities, response = (
        thinned(sample.x),
        quantities_of(sample.columns),
        Quantity(sample.y_label, sample.y_encoding),
    )
    if len(quantities) == 1:
        ax = labelled_axes(ax, quantities[0], response)
        draw_points(ax, x[:, 0], y, style)
        _draw_curve(fit, ax, band, style)
    elif len(quantities) == 2 and (sample.high > sample.low).all():
        ax = labelled_axes(ax, quantities[0], quantities[1])
        mesh = np.meshgrid(*np.linspace(sample.low, sample.high, _SURFACE_POINTS).T)
        values = _values(fit, np.stack(mesh, axis=-1).reshape(-1, 2)).reshape(mesh[0].shape)
        # A polynomial strays where its window has few rows, and must not flatten the picture.
        heights = near_data(mesh, np.clip(values, *sample.y_extremes), x)
        draw_surface(ax, mesh, heights, response, x, style)
    else:
        ax = labelled_axes(ax, response._replace(name=f"fitted {response.name}"), response)
        draw_points(ax, _values(fit, x), y, style)
        ax.plot(sample.y_extremes, sample.y_extremes, **styled(style, label="equality"))
    return with_legend(ax, style)


def _draw_curve(fit: KernelRegression, ax: Axes, band: bool, style: Style) -> None:
    t = _along(fit)
    values, limits = _values(fit, t), None
    if band and _has_errors(fit):
        limits = fit._band(coordinates(fit._metric, t), 0.95, simultaneous=False)
    # The band is very wide in gaps, and must not flatten the picture.
    ax.update_datalim(np.column_stack([t, values])[np.isfinite(values)])
    view = ax.dataLim.frozen()
    draw_curve(ax, t[:, 0], values, limits, styled(style, label="kernel regression"))
    ax.dataLim.set(view)
    ax.autoscale_view()


def _along(fit: KernelRegression) -> Floats:
    return np.linspace(fit._sample.low, fit._sample.high, _CURVE_POINTS)


def _values(fit: KernelRegression, t: Floats) -> Floats:
    return fit._in_units(fit._smoother.fit(coordinates(fit._metric, t)))


def _has_errors(fit: KernelRegression) -> bool:
    """Whether any window holds two observations."""
    return bool(np.isfinite(fit._leave_one_out.residuals).any())
