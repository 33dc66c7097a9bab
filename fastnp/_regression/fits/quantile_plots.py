"""The coefficients of a quantile fit against its levels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.encoding import listed
from fastnp._core.intervals import Interval
from fastnp._core.plotting import (
    Style,
    draw_curve,
    draw_intervals,
    labelled_axes,
    styled,
    with_legend,
)
from fastnp._regression.fits.plots import MOST_PANELS, _new_panels

if TYPE_CHECKING:
    from fastnp._regression.fits.quantile_result import QuantileRegression


def plot_coefficients(
    fit: QuantileRegression, ax: Any, names: str | Sequence[str] | None, band: bool, style: Style
) -> Any:
    """A panel for each of `names`, or for every coefficient."""
    known = fit.coef_names
    names = known if names is None else [names] if isinstance(names, str) else list(names)
    if not names or not set(names) <= set(known):
        raise ValueError(f"names must be among the coefficients {listed(known)}; got {names}")
    if np.ndim(ax) == 0 and len(names) > MOST_PANELS:
        raise ValueError(f"{len(names)} coefficients are too many for panels; choose with names=")
    if np.ndim(ax) == 0 and (ax is None or len(names) > 1):
        ax = _new_panels(ax, len(names))
    axes, order = np.atleast_1d(ax), np.argsort(fit.quantiles, axis=None)
    if axes.size < len(names):
        raise ValueError(
            f"ax has {axes.size} axes for {len(names)} coefficients; "
            "pass one for each, or choose with names="
        )
    levels = np.ravel(fit.quantiles)[order]
    ends = fit.coef_interval() if band and fit._covariances else ()
    columns = np.reshape([fit.coef, *ends], (1 + len(ends), levels.size, -1))[:, order]
    for panel, name in zip(axes.flat, names, strict=False):
        estimates, *limits = columns[..., known.index(name)]
        look = styled(style, marker="o", markersize=4)
        draw = draw_curve if levels.size > 1 else draw_intervals
        labelled_axes(panel, "quantile", name)
        draw(panel, levels, estimates, Interval(*limits) if limits else None, look)
    with_legend(axes.flat[0], style)
    return axes
