"""Tables and pictures of an ECDF and of kernel densities."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.plotting import (
    MOST_POINTS_DRAWN,
    Style,
    draw_curve,
    draw_surface,
    labelled_axes,
    styled,
    thinned,
    with_legend,
)
from fastnp._core.summary import Summary, Table, as_text, size_facts, spans_table
from fastnp._core.tidy import Quantity, density_of, quantities_of, tidy_frame
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._distributions.ecdf import ECDF
    from fastnp._distributions.kde import KDE
    from fastnp._distributions.kde_axis import Axis
    from fastnp._distributions.kde_joint import JointKDE

_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_CURVE_POINTS, _SURFACE_POINTS = 512, 128


def quantile_table(
    name: str, quantile: Callable[[Floats], Any], *, extremes: bool = False
) -> Table:
    """The quantiles that sum up a distribution."""
    levels = (0, *_LEVELS, 1) if extremes else _LEVELS
    heading = "value" if name == "quantile" else name
    return {"quantile": [f"{p:.0%}" for p in levels], heading: quantile(np.array(levels))}


def summarise_ecdf(fit: ECDF) -> Summary:
    """Its size and quantiles."""
    table = quantile_table(fit._columns.labels[0], fit.quantile, extremes=True)
    return Summary("Empirical distribution", size_facts(fit._values.size, fit._size), [table])


def tabulate_ecdf(fit: ECDF, backend: Any, confidence_level: float) -> Any:
    """A row for each step."""
    t = np.unique(fit._values)
    shares = fit._steps(t, above=False)
    answers = {"cdf": shares, "standard_error": fit._errors(shares)}
    answers |= fit._band(shares, confidence_level, simultaneous=False)._asdict()
    return tidy_frame(fit._columns, t[:, None], answers, backend)


def plot_ecdf(fit: ECDF, ax: Axes | None, band: bool, style: Style) -> Axes:
    """The steps, or as many as can be seen."""
    ax = labelled_axes(ax, quantities_of(fit._columns)[0], "cumulative probability")
    t = fit._values
    if t.size > MOST_POINTS_DRAWN:
        levels = np.linspace(0, 1, MOST_POINTS_DRAWN)
        ranks = levels * t.size if fit._weights is None else fit._below.searchsorted(levels)
        t = t[np.clip(ranks - 1, 0, t.size - 1).astype(np.intp)]
    t = np.unique(t[np.isfinite(t)])
    margin = 0.03 * t[-1:] - 0.03 * t[:1] if t.size > 1 else 0.5
    t = np.concatenate([t[:1] - margin, t, t[-1:] + margin])
    shares = fit._steps(t, above=False)
    limits = fit._band(shares, 0.95, simultaneous=True) if band else None
    draw_curve(ax, t, shares, limits, styled(style, label="ECDF", drawstyle="steps-post"))
    return with_legend(ax, style)


def summarise_kde(fit: KDE) -> Summary:
    """Its smoothing and quantiles."""
    facts = size_facts(fit._sample.count, fit._sample.effective_size)
    (quantity,), bandwidth = quantities_of(fit._columns), fit._density.bandwidth
    facts["kernel"] = fit.kernel
    if fit._axis.is_log:
        facts["bandwidth on the log scale"] = bandwidth
    else:
        facts["bandwidth"] = quantity.span.decode(bandwidth)
    if fit.period is not None:
        facts["period"] = fit.period
    if fit.bounds is not None:
        facts["bounds"] = _bounds_text(quantity, fit._axis)
    return Summary("Kernel density", facts, [quantile_table(fit._columns.labels[0], fit.quantile)])


def _bounds_text(quantity: Quantity, axis: Axis) -> str:
    return " to ".join(
        as_text(quantity.decode(end) if np.isfinite(end) else end) for end in axis.bounds
    )


def tabulate_kde(fit: KDE, backend: Any, confidence_level: float) -> Any:
    """A row for each point of the grid."""
    t, density = fit._grid(_CURVE_POINTS)
    positions = fit._axis.positions(t)
    answers = {"density": density, "standard_error": fit._errors(positions)}
    answers |= fit._band(positions, confidence_level, simultaneous=False)._asdict()
    return tidy_frame(fit._columns, t[:, None], answers, backend)


def plot_kde(fit: KDE, ax: Axes | None, band: bool, style: Style) -> Axes:
    """The density on its grid."""
    quantities = quantities_of(fit._columns)
    ax = labelled_axes(ax, quantities[0], density_of(quantities), [fit._axis.is_log])
    t, density = fit._grid(_CURVE_POINTS)
    limits = fit._band(fit._axis.positions(t), 0.95, simultaneous=False) if band else None
    draw_curve(ax, t, density, limits, styled(style, label="kernel density"))
    ax.update_datalim([(t[0], 0)])  # or a density on a circle or within bounds would look steep
    return with_legend(ax, style)


def summarise_joint_kde(fit: JointKDE) -> Summary:
    """A line for each column."""
    sample, quantities = fit._sample, quantities_of(fit._sample.columns)
    ends = fit._values(np.array([sample.low, sample.high])).T
    table: dict[str, Any] = {"column": sample.columns.labels}
    table |= spans_table(quantities, fit._density.deviations, ends)
    if "log" in fit.scale:
        table["scale"] = fit.scale
    if fit.period is not None:
        table["period"] = fit.period
    if fit.bounds is not None:
        table["bounds"] = list(map(_bounds_text, quantities, fit._axes))
    facts = size_facts(sample.n, sample.effective_size) | {"kernel": fit.kernel}
    return Summary("Kernel density", facts, [table])


def tabulate_joint_kde(fit: JointKDE, backend: Any) -> Any:
    """A row for each point of a grid; or of the data, where a grid would be too coarse."""
    if len(fit.scale) == 2:
        points, density = fit._default_grid()
    else:
        positions = thinned(fit._sample.x)
        points = fit._values(positions)
        with np.errstate(over="ignore"):
            density = np.exp(fit._density.logpdf(positions) - fit._log_jacobian(positions))
    return tidy_frame(fit._sample.columns, points, {"density": density}, backend)


def plot_joint_kde(fit: JointKDE, ax: Axes | None, style: Style) -> Axes:
    """Contours of the density of the first two columns."""
    quantities = quantities_of(fit._sample.columns)[:2]
    ax = labelled_axes(ax, quantities[0], quantities[1], [axis.is_log for axis in fit._axes])
    nodes, _, density = fit._first_pair()._grid([_SURFACE_POINTS] * 2)
    mesh, data = np.meshgrid(*nodes, indexing="ij"), fit._values(thinned(fit._sample.x))[:, :2]
    heights = density.reshape(mesh[0].shape)
    draw_surface(ax, mesh, heights, density_of(quantities), data, style, cmap="Blues")
    return with_legend(ax, style)
