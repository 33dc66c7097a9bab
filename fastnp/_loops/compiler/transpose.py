"""Four rows of four columns turned about in registers, which the compiler would do one by one."""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

_FOUR, _FLAGS = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(ir.IntType(1), 4)
_PLACES = ir.VectorType(cgutils.intp_t, 4)
_LANES = ir.VectorType(cgutils.int32_t, 4)


@intrinsic
def transpose_block(
    _: Any, x: Any, frame: Any, row: Any, column: Any, out: Any, start: Any, stride: Any
) -> Any:
    """`out[start + j * stride + i] = (x[row + i, c] - frame[0, c]) * frame[1, c]`, c = column + j.

    i and j run to 4. Columns past the last are not read, and give zeros. Arrays are contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(argument: int, *indices: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, arguments[argument])
            cell = cgutils.get_item_pointer(
                context, builder, kind, array, indices, boundscheck=context.enable_boundscheck
            )
            return builder.bitcast(cell, _FOUR.as_pointer())

        def load(argument: int, line: Any) -> Any:
            values = [address(argument, line, column), cgutils.int32_t(8), inside, _FOUR([0.0] * 4)]
            kind = ir.FunctionType(_FOUR, [value.type for value in values])
            name = "llvm.masked.load.v4f64.p0"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def pick(first: Any, second: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(first, second, _LANES(lanes))

        _, _, row, column, _, start, stride = arguments
        shape = context.make_array(x)(context, builder, arguments[0]).shape
        left = builder.sub(builder.extract_value(shape, 1), column)
        left = builder.insert_element(_PLACES(None), left, cgutils.int32_t(0))
        inside = builder.icmp_signed("<", _PLACES([0, 1, 2, 3]), pick(left, left, [0] * 4))
        centre, factor = (load(1, row.type(line)) for line in range(2))
        rows = [load(0, builder.add(row, row.type(i))) for i in range(4)]
        rows = [builder.fmul(builder.fsub(values, centre), factor) for values in rows]
        for j in range(4):
            pairs = [j % 2 + lane for lane in (0, 4, 2, 6)]
            halves = [j // 2 * 2 + lane for lane in (0, 1, 4, 5)]
            line = pick(pick(rows[0], rows[1], pairs), pick(rows[2], rows[3], pairs), halves)
            place = builder.add(start, builder.mul(stride, stride.type(j)))
            builder.store(line, address(4, place), align=8)

    index = numba.intp
    return numba.void(x, frame, index, index, out, index, index), generate
