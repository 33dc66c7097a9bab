"""The picture of a kernel regression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastnp._core.intervals import Interval
from fastnp._core.plotting import draw_curve, draw_points, labelled_axes, thinned
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS, _SURFACE_POINTS = 400, 60


def plot_fit(
    ax: Axes | None,
    x: Floats,
    y: Floats,
    labels: Sequence[str],
    curve: Callable[[Floats], Floats],
    band: Callable[[Floats], Interval],
) -> Axes:
    """Draw what suits the number of columns. `labels` name them, and then y."""
    low, high = x.min(axis=0), x.max(axis=0)
    if x.shape[1] == 1:
        ax = labelled_axes(ax, *labels)
        t = np.linspace(low, high, _CURVE_POINTS)
        draw_points(ax, x[:, 0], y)
        values = curve(t)
        ax.update_datalim(np.column_stack([t, values])[np.isfinite(values)])
        # The band is very wide in gaps, and must not flatten the picture.
        ax.autoscale_view()
        ax.set_ylim(ax.get_ylim())
        try:
            limits = band(t)
        except ValueError:  # no window holds two observations
            limits = None
        draw_curve(ax, t[:, 0], values, limits, "kernel regression")
    elif x.shape[1] == 2 and (high > low).all():
        ax = labelled_axes(ax, *labels[:2])
        mesh = np.meshgrid(*np.linspace(low, high, _SURFACE_POINTS).T)
        values = curve(np.stack(mesh, axis=-1).reshape(-1, 2)).reshape(mesh[0].shape)
        # So is a polynomial's fit in corners that have no data.
        contours = ax.contourf(*mesh, np.clip(values, y.min(), y.max()), levels=12)
        ax.figure.colorbar(contours, ax=ax).set_label(labels[-1], parse_math=False)
        ax.scatter(*thinned(x).T, s=3, color="black", alpha=0.3, linewidths=0)
    else:
        ax = labelled_axes(ax, f"fitted {labels[-1]}", labels[-1])
        draw_points(ax, curve(thinned(x)), thinned(y))
        ax.plot([y.min(), y.max()], [y.min(), y.max()], label="equality")
    return ax
