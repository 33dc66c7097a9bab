"""The change of coordinates that turns a Gaussian with any covariance into a product kernel."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats

# Correlations may differ from their mirror images by this much.
_ASYMMETRY = 1e-5
# A column with a smaller share of its variance to itself is a combination of the others.
_SINGULAR = 1e-14


@loop(writes="factor")
def factorise(matrix: Floats, factor: Floats) -> bool:
    """Fill zeroed `factor` with Cholesky's, and say whether `matrix` is a valid covariance."""
    for row in range(len(matrix)):
        for column in range(row + 1):
            below, above = matrix[row, column], matrix[column, row]
            scale = math.sqrt(matrix[row, row]) * math.sqrt(matrix[column, column])
            if not abs(below - above) <= _ASYMMETRY * scale:
                return False
            rest = below / 2 + above / 2
            for k in range(column):
                rest -= factor[row, k] * factor[column, k]
            factor[row, column] = rest / factor[column, column] if column < row else math.sqrt(rest)
        if not factor[row, row] ** 2 > _SINGULAR * matrix[row, row]:
            return False
    return True


@loop(writes="z")
def whiten(x: Floats, centre: Floats, factor: Floats, z: Floats) -> None:
    """Solve factor·z = x - centre for each row. Only a NaN in x gives a NaN."""
    for point in range(len(x)):
        for row in range(centre.size):
            rest = x[point, row] - centre[row]
            for k in range(row):
                rest -= factor[row, k] * z[point, k]
            has_overflowed = np.isnan(rest) and not np.isnan(x[point, row])
            z[point, row] = np.inf if has_overflowed else rest / factor[row, row]
