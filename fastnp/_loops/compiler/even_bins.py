"""The exact bin of a value among even edges, written in vector instructions.

Edge k is k × step + low, rounded twice, as `numpy.linspace` computes it. So the nearest edge can
be found roughly, computed again exactly, and compared with the value: no search, and no slow path
for data that sits on the edges. The compiler would not vectorise this inside a loop that also
increments counters, and the two jobs only overlap in the processor when they share a loop.
"""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from fastnp._loops.compiler.build import helper
from fastnp._loops.compiler.emit import INT32, INT64, MAY_FUSE, Array, repeat, unpack

GROUP = 8
# Adding this to a small float rounds it to an integer, which lands in its low bits.
_ROUNDER = 1.5 * 2.0**52


def _locator(width: int) -> Any:
    """Build `locate(values, start, (low, high, bins), slots)` for `width` values.

    The values are float64, signed integers or float32, for which edges are rounded to float32.
    It writes 0 below `low`, 1 + the bin inside, `bins` + 1 for NaN and `bins` + 2 above `high`.
    """
    floats = ir.VectorType(ir.DoubleType(), width)
    longs, ints = (ir.VectorType(ir.IntType(bits), width) for bits in (64, 32))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, slots = (Array(context, builder, signature.args[k], arguments[k]) for k in (0, 3))
        indices = [builder.add(arguments[1], INT64(lane)) for lane in range(width)]
        loaded = [builder.load(values.address(index)) for index in indices]
        value = ir.VectorType(loaded[0].type, width)(None)
        for lane, scalar in enumerate(loaded):
            value = builder.insert_element(value, scalar, INT32(lane))
        dtype = signature.args[0].dtype
        if dtype != numba.float64:
            value = (builder.fpext if dtype == numba.float32 else builder.sitofp)(value, floats)
        low, high, bins = (repeat(builder, x, width) for x in unpack(builder, arguments[2]))
        one, rounder = floats([1.0] * width), floats([_ROUNDER] * width)
        step = builder.fdiv(builder.fsub(high, low), bins)
        last = builder.fadd(builder.fsub(bins, one), rounder)

        place = builder.fmul(builder.fsub(value, low), builder.fdiv(one, step), flags=MAY_FUSE)
        place = builder.fadd(place, rounder, flags=MAY_FUSE)
        place = builder.select(builder.fcmp_ordered("<", place, last), place, last)
        place = builder.select(builder.fcmp_ordered(">", place, rounder), place, rounder)
        edge = builder.fadd(builder.fmul(builder.fsub(place, rounder), step), low)
        if dtype == numba.float32:
            singles = ir.VectorType(ir.FloatType(), width)
            edge, high = (builder.fpext(builder.fptrunc(x, singles), floats) for x in (edge, high))
        # NaN is placed at the last bin, does not reach its edge, and counts as beyond `high`.
        reached = builder.zext(builder.fcmp_ordered(">=", value, edge), longs)
        beyond = builder.zext(builder.fcmp_unordered(">", value, high), longs)
        slot = builder.add(builder.bitcast(place, longs), reached)
        slot = builder.add(slot, builder.add(beyond, beyond))
        slots.check_flat_index(indices[-1])
        target = builder.bitcast(slots.address(indices[0]), ints.as_pointer())
        builder.store(builder.trunc(slot, ints), target, align=4)

    @intrinsic
    def locate(typing: Any, values: Any, start: Any, axis: Any, slots: Any) -> Any:
        return numba.void(values, numba.intp, axis, slots), generate

    return locate


locate_one, locate_group = _locator(1), _locator(GROUP)


@helper(inline=True)
def read_group(slots: Any, start: int) -> tuple[Any, ...]:
    """`GROUP` slots as a tuple, which stays in registers."""
    own = slots[start : start + GROUP]
    return own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
