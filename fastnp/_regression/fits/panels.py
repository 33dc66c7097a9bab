"""The picture of one term: intervals for factors, curves for one number, contours for more."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastnp._core.encoding import read_position
from fastnp._core.intervals import Interval
from fastnp._core.plotting import (
    BAND_OPACITY,
    MOST_NAMED_TICKS,
    Style,
    draw_curve,
    draw_intervals,
    draw_points,
    draw_rug,
    draw_surface,
    labelled_axes,
    name_rows,
    near_data,
    series_styles,
    styled,
    with_legend,
)
from fastnp._core.summary import as_text
from fastnp._core.tidy import Quantity
from fastnp._regression.fits.effects import Estimates, Margin, points_of
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The names of levels fit side by side if they have no more letters than this.
_MOST_LETTERS_ACROSS = 36
_MOST_BANDS = 12
_DODGE = 0.6  # the share of a row that its several intervals are spread over


class Picture(NamedTuple):
    """What to draw of a term."""

    margins: list[Margin]
    estimate: Callable[[Floats], Estimates]
    height: Quantity
    y: Floats | None  # to draw the data under a whole fit; an effect has a rug instead
    curves: Sequence[str]
    band: bool
    at: Mapping[str, Any]  # the value of a surface's third column
    style: Style


def draw_term(ax: Axes, picture: Picture) -> Axes:
    """Draw what suits the term's columns."""
    numbers = [margin for margin in picture.margins if not margin.is_factor]
    if not numbers:
        return _draw_levels(ax, picture)
    return _draw_curves(ax, picture) if len(numbers) == 1 else _draw_contours(ax, picture)


def draw_dodged(
    ax: Axes, found: Estimates, curves: Sequence[str], band: bool, style: Style, sideways: bool
) -> None:
    """Draw an interval for each row and curve, with those of one row next to each other."""
    limits, unjoined = found.band if band else None, {"linestyle": "none"}
    for j, look in enumerate(series_styles(curves, style, ordered=True)):
        places = np.arange(len(found.values)) + _DODGE * ((j + 0.5) / len(curves) - 0.5)
        own = _part(limits, np.s_[:, j])
        draw_intervals(ax, places, found.values[:, j], own, look | unjoined, sideways=sideways)


def draw_zero(draw_line: Callable[..., object]) -> None:
    """Mark no effect, with an axes' `axhline` or `axvline`."""
    draw_line(0, color="0.6", linewidth=0.8, zorder=0)


def _part(band: Interval | None, index: object) -> Interval | None:
    return None if band is None else Interval(band.low[index], band.high[index])


def _level_names(factors: list[Margin]) -> list[str]:
    labels = [map(as_text, each.quantity.decode(each.nodes)) for each in factors]
    return list(map(", ".join, itertools.product(*labels)))


def _draw_levels(ax: Axes, picture: Picture) -> Axes:
    names, found = _level_names(picture.margins), picture.estimate(points_of(picture.margins))
    title = ", ".join(margin.quantity.name for margin in picture.margins)
    sideways = len(names) <= MOST_NAMED_TICKS and (
        len(names) * (1 + max(map(len, names))) > _MOST_LETTERS_ACROSS
    )
    if len(names) > MOST_NAMED_TICKS:
        order = np.argsort(found.values.mean(axis=1))
        errors = None if found.errors is None else found.errors[order]
        found = found._replace(values=found.values[order], errors=errors)
        labelled_axes(ax, f"{title}: {len(names):,} levels, by rank", picture.height)
    elif sideways:
        name_rows(labelled_axes(ax, picture.height, title), names)
    else:
        labelled_axes(ax, title, picture.height).set_xlim(-0.5, len(names) - 0.5)
        ax.set_xticks(range(len(names)), names, parse_math=False)
    draw_dodged(ax, found, picture.curves, picture.band, picture.style, sideways)
    if picture.y is None:
        draw_zero(ax.axvline if sideways else ax.axhline)
    return with_legend(ax, picture.style, len(picture.curves))


def _draw_curves(ax: Axes, picture: Picture) -> Axes:
    """A curve for each quantile, at each level of any factors."""
    margins, curves = picture.margins, picture.curves
    axis, along = next((j, each) for j, each in enumerate(margins) if not each.is_factor)
    factors = [margin for margin in margins if margin.is_factor]
    labelled_axes(ax, along.quantity, picture.height)
    if along.is_cycle:
        ax.set_title("one cycle", fontsize="medium")
    # The points of one level follow each other.
    order = np.insert(np.arange(len(factors)), axis, len(factors))
    found = picture.estimate(points_of([*factors, along])[:, order])
    count = found.values.size // along.nodes.size
    limits = found.band if picture.band and (count <= _MOST_BANDS or not factors) else None
    opacity = BAND_OPACITY if count <= 3 else BAND_OPACITY / 2
    names = _level_names(factors) if factors else curves
    looks = series_styles(names, picture.style, ordered=not factors)
    for level, codes in enumerate(itertools.product(*(factor.nodes for factor in factors))):
        rows = slice(level * along.nodes.size, (level + 1) * along.nodes.size)
        look = looks[level]
        for j in range(len(curves)):
            own = look if factors else looks[j]
            band = _part(limits, (rows, j))
            colour = draw_curve(ax, along.nodes, found.values[rows, j], band, own, opacity)
            look = look | {"color": colour, "label": "_nolegend_"}  # a level's quantiles are alike
        seen = np.ones(along.data.size, dtype=bool)
        for factor, code in zip(factors, codes, strict=True):
            seen &= factor.data == code
        tint = look if factors else picture.style
        if picture.y is None:
            draw_rug(ax, along.data[seen], tint)
        elif seen.any():
            draw_points(ax, along.data[seen], picture.y[seen], tint)
    if picture.y is None:
        draw_zero(ax.axhline)
    title = ", ".join(factor.quantity.name for factor in factors)
    if factors and len(curves) > 1:
        title += f", at\n{curves[0]} to {curves[-1]}"
    return with_legend(ax, picture.style, len(names), title)


def _draw_contours(ax: Axes, picture: Picture) -> Axes:
    """The surface of the first two numbers: of the middle quantile, at one value of a third."""
    margins, held = list(picture.margins), []
    seen: Any = slice(None)
    free = [margin for margin in margins if margin.quantity.name not in picture.at]
    first, second = [margin for margin in free if not margin.is_factor][:2]
    for j, margin in enumerate(margins):
        if margin is not first and margin is not second:
            value = _held_value(margin, picture.at)
            margins[j] = margin._replace(nodes=np.array([value]))
            held.append(f"{margin.quantity.name} = {as_text(margin.quantity.decode(value))}")
            seen = margin.data == value if margin.is_factor else seen
    curve = len(picture.curves) // 2
    if len(picture.curves) > 1:
        held.append(picture.curves[curve])
    labelled_axes(ax, first.quantity, second.quantity)
    if held:
        ax.set_title(f"at {', '.join(held)}", parse_math=False, fontsize="medium")
    mesh = np.meshgrid(first.nodes, second.nodes, indexing="ij")
    heights = picture.estimate(points_of(margins)).values[:, curve].reshape(mesh[0].shape)
    data = np.column_stack([first.data, second.data])[seen]
    if data.size:
        heights = near_data(mesh, heights, data)
    colours: Style = {}
    if picture.y is None:  # an effect is white at zero
        reach = np.nanmax(np.abs(heights))
        colours = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    draw_surface(ax, mesh, heights, picture.height, data, styled(picture.style), **colours)
    return with_legend(ax, picture.style)


def _held_value(margin: Margin, at: Mapping[str, Any]) -> float:
    """The value that the user chose, or else the first level or the median."""
    name, encoding = margin.quantity
    if name in at:
        value = read_position(at[name], encoding, f"at[{name!r}]")
        if value.size != 1 or not np.isfinite(value).all():
            raise ValueError(f"at[{name!r}] must be one value; got {at[name]!r}")
        return value.item()
    if margin.is_factor:
        return margin.nodes.item(0)
    return float(np.median(margin.data if margin.data.size else margin.nodes))
