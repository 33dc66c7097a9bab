"""The pieces that every result's `plot` is drawn from.

A `style` holds the keywords that the user gave to `plot`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from fastnp._core.encoding import Time
from fastnp._core.intervals import Interval
from fastnp._core.tidy import Quantity
from fastnp._types import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Style = dict[str, Any]

# More points than this add ink and file size, but no information.
MOST_POINTS_DRAWN = 2000
# Where in each stretch of rows one is taken. Even steps would meet only one level of a factor that
# alternates, and multiples of the golden ratio fall in with no such pattern.
_OFFSETS = np.arange(MOST_POINTS_DRAWN) * (5**0.5 - 1) / 2 % 1
MOST_NAMED_TICKS = 40
BAND_OPACITY = 0.2
_MOST_ENTRIES_INSIDE, _MOST_IN_A_LEGEND_COLUMN, _MOST_LEGEND_ENTRIES = 4, 12, 24
_CONTOURS = 12
_FEW_POINTS = 500  # more are drawn smaller and fainter
# A surface is left blank this far from the data, as a share of the axes. It is mgcv's `too.far`.
_TOO_FAR = 0.1
_OF_LINES = frozenset({"label", "color", "linestyle", "linewidth"})
_DASHES = ("-", "--", ":", "-.")
_COLOURS_IN_A_CYCLE = 10


def new_figure(**options: Any) -> Any:
    """A Matplotlib figure."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return plt.figure(layout="constrained", **options)


def labelled_axes(
    ax: Axes | None, x: Quantity | str, y: Quantity | str, logs: Sequence[bool] = ()
) -> Axes:
    """`ax`, or the axes of a new figure, set up to show these quantities; on log scales, if so."""
    if ax is None:
        ax = new_figure().subplots()
    for log, set_scale in zip(logs, (ax.set_xscale, ax.set_yscale), strict=False):
        if log:
            set_scale("log")
    label_axis(ax.xaxis, x)
    label_axis(ax.yaxis, y)
    return ax


def label_axis(axis: Any, quantity: Quantity | str) -> None:
    """Name an axis. A name is text, even when it has dollar signs."""
    name, encoding = Quantity(quantity) if isinstance(quantity, str) else quantity
    axis.set_label_text(name, parse_math=False)
    if isinstance(encoding, Time):
        from fastnp._core.ticks import show_times

        show_times(axis, encoding)


def styled(style: Style, **defaults: Any) -> Style:
    """The user's keywords under their full names, over these defaults."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    given = normalize_kwargs(style, Line2D)
    merged = defaults | {key: value for key, value in given.items() if value is not None}
    if "label" in merged:  # escaped, so that it stays text in a legend that the user draws
        merged["label"] = str(merged["label"]).replace(r"\$", "$").replace("$", r"\$")
    return merged


def series_styles(names: Sequence[str], style: Style, *, ordered: bool = False) -> list[Style]:
    """A style for each of several series that are drawn together.

    Ordered series, such as quantiles, cannot be mistaken for each other, so a colour and a label
    from the user make them one entry in the legend. Others are then told apart by their dashes.
    """
    from matplotlib import colormaps

    given = styled(style)
    if len(names) == 1:
        return [styled(given, label=names[0])]
    if ordered and given.keys() >= {"label", "color"}:
        return [given] + [given | {"label": "_nolegend_"}] * (len(names) - 1)
    looks: list[Style] = [{}] * len(names)
    if "color" in given and not ordered:
        looks = [{"linestyle": dash} for _, dash in zip(names, itertools.cycle(_DASHES))]
    elif len(names) > (3 if ordered else _COLOURS_IN_A_CYCLE):
        looks = [{"color": each} for each in colormaps["plasma"](np.linspace(0, 0.8, len(names)))]
    prefix = f"{given['label']}, " if "label" in given else ""
    # Matplotlib's legends leave out a label that starts with an underscore.
    labels = [f" {name}" if name.startswith("_") else name for name in names]
    return [
        styled(given | {"label": prefix + label}, **look)
        for label, look in zip(labels, looks, strict=True)
    ]


def with_legend(ax: Axes, style: Style, series: int = 1, title: str = "") -> Axes:
    """Add a legend if the user gave a label, or if there are several series to tell apart."""
    entries = len(ax.get_legend_handles_labels()[1])
    if (series > 1 or style.get("label") is not None) and 0 < entries <= _MOST_LEGEND_ENTRIES:
        options: Style = {"title": title.replace("$", r"\$") or None}
        if entries > _MOST_ENTRIES_INSIDE:
            options |= {"fontsize": "small", "ncols": -(-entries // _MOST_IN_A_LEGEND_COLUMN)}
            if ax.figure.figure.get_layout_engine():  # which makes room beside the axes
                options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        ax.legend(**options)
    return ax


def draw_curve(
    ax: Axes,
    t: Floats,
    curve: Floats,
    band: Interval | None,
    style: Style,
    opacity: float = BAND_OPACITY,
) -> Any:
    """Draw a line with its band in the same colour, and return that colour."""
    (line,) = ax.plot(t, curve, **style)
    if band is not None:
        step = "post" if line.get_drawstyle() == "steps-post" else None
        ax.fill_between(t, *band, color=line.get_color(), alpha=opacity, linewidth=0, step=step)
    return line.get_color()


def draw_intervals(
    ax: Axes,
    places: Any,
    estimates: Floats,
    band: Interval | None,
    style: Style,
    *,
    sideways: bool = False,
) -> None:
    """Draw a dot for each estimate, on a bar for its interval."""
    size = 5 if len(places) <= MOST_NAMED_TICKS else 2
    style = styled(style, marker="o", markersize=size, linestyle="none")
    (dots,) = ax.plot(*((estimates, places) if sideways else (places, estimates)), **style)
    if band is not None:
        draw_bars = ax.hlines if sideways else ax.vlines
        draw_bars(places, *band, color=dots.get_color(), linewidth=size / 4, alpha=dots.get_alpha())


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Name the places 0, 1, ... from the top down: all of them, or as many as can be read."""
    step = -(-len(names) // MOST_NAMED_TICKS)
    size = {"fontsize": "small"} if len(names) > MOST_NAMED_TICKS / 2 else {}
    ax.set_yticks(range(0, len(names), step), names[::step], parse_math=False, **size)
    ax.set_ylim(len(names) - 0.5, -0.5)


def thinned(values: Floats) -> Floats:
    """A private copy of rows from all through, few enough to draw or to keep in a result."""
    rows = values.shape[0]
    if rows <= MOST_POINTS_DRAWN:
        return values.copy()
    chosen = _rows_drawn(rows)
    return values.take(chosen, axis=0) if isinstance(values, np.ndarray) else values[chosen]


@functools.lru_cache(maxsize=16)
def _rows_drawn(rows: int) -> Ints:
    ends = np.arange(MOST_POINTS_DRAWN + 1) * rows // MOST_POINTS_DRAWN
    return ends[:-1] + (_OFFSETS * (ends[1:] - ends[:-1])).astype(np.intp)


def draw_points(ax: Axes, x: Floats, y: Floats, style: Style) -> None:
    """Scatter the data over the bands and under the curves."""
    colour = styled(style).get("color", "0.35")
    size, opacity = (12, 0.5) if len(x) < _FEW_POINTS else (6, 0.3)
    ax.scatter(
        thinned(x), thinned(y), s=size, color=colour, alpha=opacity, linewidths=0, zorder=1.5
    )


def draw_rug(ax: Axes, x: Floats, style: Style) -> None:
    """Mark where the data lies, along the foot of the axes."""
    colour, opacity = styled(style).get("color", "0.2"), 0.5 if x.size < _FEW_POINTS else 0.2
    view = ax.dataLim.frozen()
    ax.vlines(x, 0, 0.03, colour, linewidth=0.6, alpha=opacity, transform=ax.get_xaxis_transform())
    ax.dataLim.set(view)


def wants_lines(style: Style) -> bool:
    """Whether a surface is to share its axes, so that it is drawn in one colour."""
    return not _OF_LINES.isdisjoint(styled(style))


def legend_entry(ax: Axes, style: Style) -> tuple[Any, Style]:
    """An empty line that stands for a surface in the legend, and the rest of the style."""
    given = styled(style)
    (line,) = ax.plot([], [], **{key: given[key] for key in given.keys() & _OF_LINES})
    return line, {key: given[key] for key in given.keys() - _OF_LINES}


def add_colour_bar(ax: Axes, surface: Any, height: Quantity | str) -> None:
    """Show what a surface's colours stand for."""
    label_axis(ax.figure.colorbar(surface, ax=ax).ax.yaxis, height)


def draw_surface(
    ax: Axes,
    mesh: Sequence[Floats],
    heights: Floats,
    height: Quantity | str,
    data: Floats,
    style: Style,
    **defaults: Any,
) -> None:
    """Draw filled contours and the data; or contour lines, if the style is that of a line."""
    if wants_lines(style):
        line, rest = legend_entry(ax, style)
        colour = line.get_color()
        lines = {"linewidths": line.get_linewidth(), "linestyles": line.get_linestyle()}
        lines |= {"colors": [colour], "levels": _inner_levels(heights)}
        contours = ax.contour(*mesh, heights, **lines | rest)
        ax.clabel(contours, fontsize="x-small")
    else:
        colour = "black"
        contours = ax.contourf(*mesh, heights, **styled(style, levels=_CONTOURS, **defaults))
        add_colour_bar(ax, contours, height)
    size, opacity = (5, 0.4) if len(data) < _FEW_POINTS else (2, 0.2)
    ax.scatter(*thinned(data).T, s=size, color=colour, alpha=opacity, linewidths=0)


def _inner_levels(heights: Floats) -> Floats:
    """Round heights clear of the lowest, whose contour would trace the rounding on a plain."""
    from matplotlib.ticker import MaxNLocator

    low, high = np.nanmin(heights), np.nanmax(heights)
    levels = np.asarray(MaxNLocator(_CONTOURS // 2).tick_values(low, high))
    return levels[levels > low + (high - low) / 100]


def near_data(mesh: Sequence[Floats], heights: Floats, data: Floats) -> Floats:
    """The heights of a fitted surface, or NaN where they are far from every row of the data."""
    nodes = np.stack(mesh, axis=-1)
    spans = np.ptp(nodes, axis=(0, 1))
    distances = scipy.spatial.KDTree(thinned(data) / spans).query(nodes / spans)[0]
    return np.where(distances > _TOO_FAR, np.nan, heights)
