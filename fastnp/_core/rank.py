"""The one test of rank: Gram-Schmidt in the columns' order, with reorthogonalisation.

A column is dependent if errors of the size that the columns carry could account for all that the
earlier ones leave of it. Unlike a pivoted factorisation, this never drops a column for a later one.
The two passes are those of Daniel, Gragg, Kaufman and Stewart (1976).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._core.cholesky import triangular_factor, triangular_inverse
from fastnp._types import Bools, Floats

# The relative error of a column of data. One of a Gram matrix's Cholesky factor has about 1e-7.
COLUMN_ERROR = 1e-11


class Orthogonalised(NamedTuple):
    """`matrix @ combinations` has an orthonormal column for each one that is `independent`.

    Each of its other columns is shorter than that column's `threshold`. `combinations` is upper
    triangular, and no later combination uses a dependent column.
    """

    independent: Bools
    combinations: Floats
    threshold: Floats


def independent_columns(
    matrix: Floats, *, tolerance: float = COLUMN_ERROR, rounding: Floats | float = 0.0
) -> Bools:
    """A mask of the columns to keep: those that are no combination of the ones before them.

    `matrix` holds standardised columns, or is their triangular factor. The error of a column is
    `tolerance` times its length, plus the length `rounding`. For a column of n rows that has had
    `centre` taken off, that is eps × |centre| × √n in the same units.
    """
    return orthogonalise(matrix, tolerance=tolerance, rounding=rounding).independent


def orthogonalise(
    matrix: Floats, *, tolerance: float = COLUMN_ERROR, rounding: Floats | float = 0.0
) -> Orthogonalised:
    """`independent_columns`, with the combinations that show it."""
    width = matrix.shape[1]
    errors = tolerance * np.sqrt(np.vecdot(matrix.T, matrix.T)) + rounding
    triangle = triangular_factor(matrix)
    if len(triangle) == width > 0 and (np.abs(triangle.diagonal()) > errors).all():
        # If no column is passed over, the combinations are the triangle's inverse.
        inverse = triangular_inverse(triangle)
        threshold = errors @ np.abs(inverse)
        if (threshold < 1).all():
            return Orthogonalised(np.ones(width, dtype=bool), inverse, threshold)

    columns, combinations = triangle.T.copy(), np.eye(width)
    independent, threshold = np.zeros(width, dtype=bool), np.empty(width)
    for index, (column, combination) in enumerate(zip(columns, combinations, strict=True)):
        for _ in range(2):
            projections = columns[:index] @ column
            column -= projections @ columns[:index]
            combination -= projections @ combinations[:index]
        threshold[index], length = np.abs(combination) @ errors, np.linalg.norm(column)
        if length > threshold[index]:
            independent[index] = True
            column /= length
            combination /= length
        else:
            column[:] = 0
    return Orthogonalised(independent, combinations.T, threshold)
