"""Pictures of a fit on a basis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastnp._core.design import DenseDesign
from fastnp._core.intervals import Interval, critical_value
from fastnp._core.plotting import draw_curve, draw_points, labelled_axes
from fastnp._regression.covariance import row_norms

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._regression.fits.result import BasisFit

_POINTS = 500
_MOST_NAMED_TICKS = 40


def plot_fit(fit: BasisFit, ax: Axes | None) -> Axes:
    """The picture that suits the basis."""
    if fit._basis.low.size == 1:
        ax = _plot_curves(fit, ax)
    elif fit._basis.parametric:
        ax = _plot_coefficients(fit, ax)
    else:
        ax = _plot_terms(fit, ax)
    if 1 < len(ax.get_legend_handles_labels()[1]) <= 12:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _plot_curves(fit: BasisFit, ax: Axes | None) -> Axes:
    seen = fit._observed
    ax = labelled_axes(ax, seen.columns.labels[0], seen.y_label)
    draw_points(ax, seen.x, seen.y, {})
    count = min(max(_POINTS, 4 * fit._basis.size), 10 * _POINTS)
    t = np.linspace(fit._basis.low[0], fit._basis.high[0], count)
    curves = fit.predict(t).reshape(count, -1)
    bands = np.reshape(fit.confidence_band(t), (2, count, -1)) if fit._covariances else None
    for j, label in enumerate(fit._curve_labels()):
        band = None if bands is None else Interval(*bands[..., j])
        draw_curve(ax, t, curves[:, j], band, {"label": label})
    return ax


def _plot_terms(fit: BasisFit, ax: Axes | None) -> Axes:
    basis = fit._basis
    ax = labelled_axes(ax, "share of each column's range", f"effect on {fit._observed.y_label}")
    shares, labels = np.linspace(0, 1, _POINTS), fit._curve_labels()
    critical = critical_value(0.95, fit._residual_df)
    for column, name in enumerate(fit._observed.columns.labels):
        points = np.tile(basis.low, (_POINTS, 1))
        points[:, column] += shares * (basis.high[column] - basis.low[column])
        rows = basis.design(points).dense()
        centred = DenseDesign(rows - rows.mean(axis=0))
        for j, coef in enumerate(np.atleast_2d(fit._coef)):
            effect, band = centred.times(coef), None
            if fit._covariances:
                covariance = fit._covariances[j]
                margin = critical * covariance.unit * row_norms(covariance.loadings(centred))
                band = Interval(effect - margin, effect + margin)
            label = f"{name} ({basis.low[column]:.4g} to {basis.high[column]:.4g})"
            label = f"{label}, {labels[j]}" if labels[1:] else label
            draw_curve(ax, shares, effect, band, {"label": label})
    return ax


def _plot_coefficients(fit: BasisFit, ax: Axes | None) -> Axes:
    ax = labelled_axes(ax, f"change in {fit._observed.y_label} for each unit", "")
    names, labels = fit._observed.columns.labels or ("intercept",), fit._curve_labels()
    slopes = np.atleast_2d(fit.coef)[:, -len(names) :]
    margins = np.zeros_like(slopes)
    if fit._covariances:
        margins = np.atleast_2d(fit.coef_interval().high - fit.coef)[:, -len(names) :]
    places = np.arange(len(names))
    for j, label in enumerate(labels):
        offset = 0.6 * ((j + 0.5) / len(labels) - 0.5)
        ax.errorbar(slopes[j], places + offset, xerr=margins[j], fmt="o", markersize=4, label=label)
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    if len(names) <= _MOST_NAMED_TICKS:
        ax.set_yticks(places, names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax
