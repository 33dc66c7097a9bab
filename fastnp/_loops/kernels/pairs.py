"""Sums of a Gaussian's derivatives over all pairs of points, from the moments of cells.

The moments of s' - s over two cells are the coefficients of Σ v·exp(-z·s) times Σ v'·exp(z·s').
So each cell's sum is taken at twelve values of z, where a pair of cells is one product, and the
totals are interpolated back to coefficients.
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._loops.compiler.lanes import LANES, add_to, load, spread, store, total
from fastnp._loops.kernels.series import FACTORIALS, Profile, gaussian_series
from fastnp._types import Floats


def _interpolation() -> tuple[Floats, Floats]:
    """From moments to values at Chebyshev's nodes on [-1, 1], and back by Lagrange's polynomials.

    A wider span would add truncation, and a narrower one rounding. The tables are part of a build's
    name, so they avoid LAPACK and NumPy's functions, whose last bits depend on the processor.
    """
    nodes = [math.cos(math.pi * (j + 0.5) / LANES) for j in range(LANES)]
    lagrange = np.zeros((LANES, LANES))
    lagrange[0] = 1.0
    for column, node in zip(lagrange.T, nodes, strict=True):
        for other in nodes:
            if other != node:
                column[:] = (np.append(0.0, column[:-1]) - other * column) / (node - other)
    powers = np.ascontiguousarray(np.vander(nodes, increasing=True).T)
    return powers / FACTORIALS[:LANES, None], lagrange * FACTORIALS[:LANES, None]


_TO_VALUES, _TO_MOMENTS = _interpolation()
# The cells within the Gaussian's reach of 9.5 bandwidths, each of which is under four cells wide.
DISTANCES = 39
# A power of two that is more than the cells within reach.
_REMEMBERED = 64


@loop(writes="differences")
def difference_moments(
    edges: Floats, moments: Floats, width: float, mass: float, differences: Floats
) -> None:
    """Over pairs d cells apart, write Σ v·v'·(s' - s)^k/mass² to zeroed `differences[d, k]`."""
    earlier, per_width, per_mass = np.empty(_REMEMBERED * LANES), 1 / width, 1 / mass
    for cell in range(edges.size):
        even = odd = spread(0.0)
        for k in range(0, LANES, 2):
            even += load(_TO_VALUES, k * LANES) * moments[cell, 0, k]
            odd += load(_TO_VALUES, (k + 1) * LANES) * moments[cell, 0, k + 1]
        store(earlier, (cell & (_REMEMBERED - 1)) * LANES, (even - odd) * per_mass)
        own = (even + odd) * per_mass
        for other in range(cell, -1, -1):
            distance = (edges[cell] - edges[np.uint64(other)]) * per_width
            if distance >= len(differences):
                break
            product = load(earlier, (other & (_REMEMBERED - 1)) * LANES) * own
            add_to(differences, np.int64(distance) * LANES, product)
    for row in range(len(differences)):
        values = load(differences, row * LANES)
        for k in range(LANES):
            differences[row, k] = total(load(_TO_MOMENTS, k * LANES) * values)


@loop()
def pair_sum(differences: Floats, order: int, step: float) -> float:
    """Σ v·v'·φ^(order)(z' - z) over all pairs, for an even order and cells `step` wide in z."""
    profile = Profile(order, 1.0, 1 / math.sqrt(2 * math.pi), differences[0, :0])
    series = np.empty(LANES)
    result = 0.0
    for distance in range(len(differences)):
        z = distance * step
        gaussian_series(profile, z, math.exp(-z * z / 2), step, series)
        part = total(load(series, 0) * load(differences, distance * LANES))
        result += 2 * part if distance else part
    return result
