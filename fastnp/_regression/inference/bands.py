"""The critical value of a band that holds everywhere in the data's range at once.

It comes from the tube formula (Sun and Loader, 1994), Scheffé's (1953) bound, or simulation.
"""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._core.intervals import critical_value, tube_critical_value
from fastnp._core.options import read_rng
from fastnp._regression.covariance import Covariance, row_norms
from fastnp._regression.terms.expansion import Expansion, chunk_slices
from fastnp._types import Floats, Seed

_SIMULATIONS = 4000
_SIMULATED_POINTS = 3000
# Thins the grid only for a sandwich on thousands of knots, whose curve is far smoother than they.
_MOST_ARC_VALUES = 1 << 25


def simultaneous_critical_value(
    basis: Expansion,
    covariance: Covariance,
    df: float,
    confidence_level: float,
    rng: Seed,
    along: tuple[int, int] = (0, 0),
) -> float:
    """By the tube formula along a curve, Scheffé's bound on a plane, and simulation otherwise.

    `along` holds the order of a derivative, and its column.
    """
    pointwise = critical_value(confidence_level, df)
    if math.isnan(pointwise):
        return pointwise
    if df == math.inf:
        scheffe = math.sqrt(scipy.special.chdtri(basis.size, 1 - confidence_level))
    else:
        scheffe = math.sqrt(basis.size * scipy.special.fdtri(basis.size, df, confidence_level))
    grid = basis.grid()
    if grid is not None:
        length = _arc_length(basis, covariance, grid, along[0])
        return min(scheffe, tube_critical_value(confidence_level, length, df))
    if basis.parametric:
        return scheffe
    # Seeded by default, so that two calls give one band.
    generator = read_rng(0 if rng is None else rng)
    return max(pointwise, _simulated(basis, covariance, df, confidence_level, generator, along))


def _arc_length(basis: Expansion, covariance: Covariance, grid: Floats, derivative: int) -> float:
    """The length of the path that the standardised estimate traces on the unit sphere."""
    length = 0.0
    grid = np.append(grid[: -1 : 1 + grid.size * covariance.width // _MOST_ARC_VALUES], grid[-1])
    for rows in chunk_slices(grid.size - 1, covariance.width + 1):
        edges = grid[rows.start : rows.stop + 1]
        middles, widths = (edges[:-1] / 2 + edges[1:] / 2)[:, None], np.diff(edges)[:, None]
        value = covariance.loadings(basis.design(middles, derivative))
        change = covariance.loadings(basis.design(middles, derivative + 1)) * widths
        with np.errstate(invalid="ignore", divide="ignore"):
            norms = row_norms(value)[:, None]
            value, change = value / norms, change / norms
            across = change - value * np.einsum("ij,ij->i", value, change)[:, None]
        length += float(np.nansum(2 * np.arctan(row_norms(across) / 2)))
    return length


def _simulated(
    basis: Expansion,
    covariance: Covariance,
    df: float,
    confidence_level: float,
    rng: np.random.Generator,
    along: tuple[int, int],
) -> float:
    # The arcsine law reaches the corners of the range, where terms are least correlated.
    shares = rng.beta(0.5, 0.5, (_SIMULATED_POINTS, basis.low.size))
    design = basis.design(basis.points_at(shares), *along)
    errors = row_norms(covariance.loadings(design))
    errors[errors == 0] = np.inf
    batch = 500
    maxima = np.concatenate(
        [
            (np.abs(design.times(covariance.draw(batch, rng))) / errors[:, None]).max(axis=0)
            for _ in range(_SIMULATIONS // batch)
        ]
    )
    if df < math.inf:
        maxima /= np.sqrt(rng.chisquare(df, maxima.size) / df)
    return float(np.quantile(maxima, confidence_level))
