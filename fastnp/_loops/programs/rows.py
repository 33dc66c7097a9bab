"""Products and copies of compressed rows, without SciPy's cost for each call."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats, Ints

# Unsigned, so that indexing by them needs no check for negative values.
Columns: TypeAlias = NDArray[np.uint32]
# Where each row starts, and the column and the value of each entry.
Compressed: TypeAlias = tuple[Ints, Columns, Floats]


@loop(writes="products sizes")
def times(rows: Compressed, vector: Floats, products: Floats, sizes: Floats) -> None:
    """`products = rows @ vector` and `sizes = |rows| @ |vector|`."""
    starts, columns, entries = rows
    for row in range(products.size):
        product = size = 0.0
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term = entries[place] * vector[columns[place]]
            product += term
            size += abs(term)
        products[row], sizes[row] = product, size


@loop(writes="totals")
def add_rows(rows: Compressed, factors: Floats, totals: Floats) -> None:
    """`totals += factors @ rows`."""
    starts, columns, entries = rows
    for row in range(factors.size):
        factor = factors[row]
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            totals[columns[place]] += factor * entries[place]


@loop(writes="new_columns new_entries")
def copy_rows(rows: Compressed, chosen: Ints, new_columns: Columns, new_entries: Floats) -> None:
    """Copy the chosen rows' entries, end to end."""
    starts, columns, entries = rows
    filled = np.uint64(0)
    for row in chosen:
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            new_columns[filled], new_entries[filled] = columns[place], entries[place]
            filled += np.uint64(1)
