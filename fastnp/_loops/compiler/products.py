"""A small block of a matrix product, held in registers.

It is written in LLVM's language so that the order of the additions is fixed, and every processor
gives the same bits.
"""

from __future__ import annotations

import itertools
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from fastnp._loops.compiler.emit import FOUR_FLOATS, INT64, Array, unpack, variable

LANES = FOUR_FLOATS.count
# With two terms, the running sums fill half of the vector registers.
ROWS = 4


@intrinsic
def add_products(
    typing: Any, times: Any, row: Any, terms: Any, pair: Any, span: Any, sums: Any
) -> Any:
    """Add `times[row + r, j] * terms[pair[k], start + j]` to `sums[pair[k], row + r, j % LANES]`.

    That is for `ROWS` values of r and two of k. `span` is `(start, count)`, where `count` is a
    multiple of `LANES`. If the pair names one term twice, it is added once.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        left, right, out = (
            Array(context, builder, signature.args[k], values[k]) for k in (0, 2, 5)
        )
        rows = [builder.add(values[1], INT64(r)) for r in range(ROWS)]
        both, (start, count) = unpack(builder, values[3]), unpack(builder, values[4])

        def vector(array: Array, *indices: Any) -> Any:
            return builder.bitcast(array.address(*indices), FOUR_FLOATS.as_pointer())

        cells = [vector(out, k, r, INT64(0)) for k, r in itertools.product(both, rows)]
        totals = [variable(builder, builder.load(cell, align=8)) for cell in cells]
        with cgutils.for_range_slice(builder, INT64(0), count, INT64(LANES)) as (j, _):
            factors = itertools.product(
                [builder.load(vector(right, k, builder.add(start, j)), align=8) for k in both],
                [builder.load(vector(left, r, j), align=8) for r in rows],
            )
            for total, (term, weight) in zip(totals, factors, strict=True):
                builder.store(builder.fadd(builder.load(total), builder.fmul(term, weight)), total)
        for cell, total in zip(cells, totals, strict=True):
            builder.store(builder.load(total), cell, align=8)

    return numba.void(times, numba.int64, terms, pair, span, sums), generate
