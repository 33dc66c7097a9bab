"""The pieces that every result's `plot` is drawn from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from fastnp._core.intervals import Interval
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More points than this add ink and file size, but no information.
MOST_POINTS_DRAWN = 2000


def new_figure(**options: Any) -> Any:
    """A Matplotlib figure."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return plt.figure(layout="constrained", **options)


def labelled_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """`ax`, or the axes of a new figure, with these labels."""
    if ax is None:
        ax = new_figure().subplots()
    # A column name is text, even when it has dollar signs.
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    return ax


def draw_curve(
    ax: Axes, t: Floats, curve: Floats, band: Interval | None, label: str, *, steps: bool = False
) -> Any:
    """Draw a line with its band in the same colour, and return the line."""
    (line,) = ax.plot(t, curve, label=label, drawstyle="steps-post" if steps else "default")
    if band is not None:
        step = "post" if steps else None
        ax.fill_between(t, *band, color=line.get_color(), alpha=0.2, linewidth=0, step=step)
    return line


def thinned(values: Floats) -> Floats:
    """A private copy of evenly spaced rows, few enough to draw or to keep in a result."""
    return values[:: -(-len(values) // MOST_POINTS_DRAWN)].copy()


def draw_points(ax: Axes, x: Floats, y: Floats) -> None:
    """Scatter the data faintly behind a fit."""
    ax.scatter(thinned(x), thinned(y), s=8, color="0.6", alpha=0.5, linewidths=0, zorder=0)
