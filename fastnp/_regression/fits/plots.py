"""Pictures of a fit on a basis: which to draw, and on what axes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.intervals import Interval, critical_values
from fastnp._core.plotting import (
    Style,
    draw_curve,
    labelled_axes,
    name_rows,
    new_figure,
    series_styles,
    with_legend,
)
from fastnp._core.summary import as_text
from fastnp._regression.fits.effects import Estimates, effect_at, fit_at, margins_of, points_of
from fastnp._regression.fits.panels import Picture, draw_dodged, draw_term, draw_zero
from fastnp._regression.terms.term import Term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._regression.fits.result import BasisFit

MOST_PANELS = 64
_PANEL_INCHES = 4.0, 3.2


def plot_fit(
    fit: BasisFit, ax: Any, term: str | None, band: bool, at: Mapping[str, Any], style: Style
) -> Any:
    """The picture that suits the basis and the axes that were given."""
    if at:
        _check_held(fit, at)
    if term is not None:
        return _plot_term(fit, fit._term(term), ax, band, at, style, alone=True)
    if np.ndim(ax) > 0:
        return _plot_panels(fit, np.asarray(ax), band, at, style)
    if fit._basis.parametric and fit._observed.columns.width != 1:
        return _plot_slopes(fit, ax, band, style)
    terms = list(fit._terms.values())
    if len(terms) == 1:
        return _plot_term(fit, terms[0], ax, band, at, style, alone=False)
    are_curves = all(len(each.columns) == 1 and not each.expansion.exchangeable for each in terms)
    if are_curves and (ax is not None or len(terms) > MOST_PANELS):
        return _plot_together(fit, ax, band, style)
    return _plot_panels(fit, _new_panels(ax, len(terms)), band, at, style)


def _check_held(fit: BasisFit, at: Mapping[str, Any]) -> None:
    """`at` may name one column of a term that is still a surface without it."""
    known, labels = [], fit._observed.columns.labels
    for term in fit._terms.values():
        is_number = [not own.exchangeable for own in term.expansion.by_column]
        pairs = zip(term.columns, is_number, strict=True)
        known += [labels[j] for j, own in pairs if sum(is_number) - own == 2]
    if len(at) > 1 or not set(at) <= set(known):
        raise ValueError(
            f"at must name one column that a surface can be held at, of {known}; got {list(at)}"
        )


def _new_panels(ax: Axes | None, count: int) -> Any:
    """Axes in a new figure, or in the place of `ax`."""
    if count > MOST_PANELS:
        raise ValueError(f"the fit has {count} terms, too many for panels; draw one with term=")
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    if ax is None:
        figure = new_figure(figsize=np.multiply(_PANEL_INCHES, (columns, rows)))
        grid = figure.add_gridspec(rows, columns)
    elif (place := ax.get_subplotspec()) is not None:
        figure, grid = ax.figure, place.subgridspec(rows, columns)
        ax.set_axis_off()
    else:
        raise ValueError(f"ax cannot be divided; pass {count} axes, one for each term")
    return np.array([figure.add_subplot(grid[place]) for place in range(count)])


def _plot_panels(fit: BasisFit, axes: Any, band: bool, at: Mapping[str, Any], style: Style) -> Any:
    if axes.size < len(fit._terms):
        raise ValueError(
            f"ax has {axes.size} axes, but the fit has {len(fit._terms)} terms; "
            "pass one for each, or choose a term with term="
        )
    shown: set[tuple[str, ...]] = set()
    for ax, term in zip(axes.flat, fit._terms.values(), strict=False):
        _plot_term(fit, term, ax, band, at, style, alone=True)
        if legend := ax.get_legend():  # one that an earlier panel has would only hide curves
            entries = tuple(text.get_text() for text in legend.get_texts())
            if entries in shown:
                legend.remove()
            shown.add(entries)
    return axes


def _plot_term(
    fit: BasisFit,
    term: Term,
    ax: Axes | None,
    band: bool,
    at: Mapping[str, Any],
    style: Style,
    alone: bool,
) -> Axes:
    """A term's effect `alone`, or else the whole fit over its data."""
    ax, response = new_figure().subplots() if ax is None else ax, fit._observed.response
    picture = Picture(
        margins_of(fit, term),
        partial(effect_at if alone else fit_at, fit, term, confidence_level=0.95),
        response.span._replace(name=f"effect on {response.name}") if alone else response,
        None if alone else fit._observed.y,
        fit._curve_labels(),
        band,
        at,
        style,
    )
    return draw_term(ax, picture)


def _plot_together(fit: BasisFit, ax: Axes | None, band: bool, style: Style) -> Axes:
    """Curves in different columns on one axis."""
    response, labels = fit._observed.response, fit._curve_labels()
    height = response.span._replace(name=f"effect on {response.name}")
    ax = labelled_axes(ax, "share of each column's range", height)
    names, curves = [], []
    for term in fit._terms.values():
        (margin,) = margins_of(fit, term)
        low, high = map(as_text, margin.quantity.decode(margin.nodes[[0, -1]]))
        effect = effect_at(fit, term, points_of([margin]), 0.95)
        limits = effect.band if band else None
        for j, label in enumerate(labels):
            names.append(f"{term.name} ({low} to {high})" + (f", {label}" if labels[1:] else ""))
            curves.append((effect.values[:, j], limits and Interval(*np.array(limits)[..., j])))
    for (values, limits), look in zip(curves, series_styles(names, style), strict=True):
        draw_curve(ax, np.linspace(0, 1, values.size), values, limits, look)
    return with_legend(ax, style, len(names))


def _plot_slopes(fit: BasisFit, ax: Axes | None, band: bool, style: Style) -> Axes:
    ax = labelled_axes(ax, f"change in {fit._observed.y_label} for each unit", "")
    names, labels = fit._observed.columns.labels or ("intercept",), fit._curve_labels()
    slopes = Estimates(np.atleast_2d(fit.coef).T[-len(names) :])
    if band and fit._covariances:
        both = np.broadcast_arrays(fit._coef_scales, critical_values(0.95, fit._coef_dfs))
        slopes = Estimates(slopes.values, *(np.atleast_2d(a).T[-len(names) :] for a in both))
    draw_dodged(ax, slopes, labels, band, style, sideways=True)
    draw_zero(ax.axvline)
    name_rows(ax, names)
    return with_legend(ax, style, len(labels))
