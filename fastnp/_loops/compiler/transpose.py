"""Four rows of four columns turned about in registers, which the compiler would do one by one."""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from fastnp._loops.compiler.emit import FOUR_FLOATS, INT32, INT64, Array, call_llvm, repeat, shuffle


@intrinsic
def transpose_block(
    _: Any, x: Any, frame: Any, row: Any, column: Any, out: Any, start: Any, stride: Any
) -> Any:
    """`out[start + j * stride + i] = (x[row + i, c] - frame[0, c]) * frame[1, c]`, c = column + j.

    i and j run to 4. Columns past the last are not read, and give zeros. Arrays are contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, scaling, target = (
            Array(context, builder, signature.args[k], arguments[k]) for k in (0, 1, 4)
        )
        _, _, row, column, _, start, stride = arguments
        columns_left = repeat(builder, builder.sub(source.shape[1], column), 4)
        inside = builder.icmp_signed("<", ir.VectorType(INT64, 4)([0, 1, 2, 3]), columns_left)

        def load(array: Array, line: Any) -> Any:
            address = builder.bitcast(array.address(line, column), FOUR_FLOATS.as_pointer())
            given = address, INT32(8), inside, FOUR_FLOATS([0.0] * 4)
            return call_llvm(builder, "llvm.masked.load.v4f64.p0", FOUR_FLOATS, *given)

        centre, factor = (load(scaling, INT64(line)) for line in range(2))
        rows = [load(source, builder.add(row, INT64(i))) for i in range(4)]
        rows = [builder.fmul(builder.fsub(values, centre), factor) for values in rows]
        for j in range(4):
            pairs = [j % 2 + lane for lane in (0, 4, 2, 6)]
            upper = shuffle(builder, rows[0], rows[1], pairs)
            lower = shuffle(builder, rows[2], rows[3], pairs)
            line = shuffle(builder, upper, lower, [j // 2 * 2 + lane for lane in (0, 1, 4, 5)])
            address = target.address(builder.add(start, builder.mul(stride, INT64(j))))
            builder.store(line, builder.bitcast(address, FOUR_FLOATS.as_pointer()), align=8)

    index = numba.intp
    return numba.void(x, frame, index, index, out, index, index), generate
