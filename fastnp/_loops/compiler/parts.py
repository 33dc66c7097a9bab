"""One `prange` for every long loop, which calls the loop's serial build on parts of its items.

A parallel build optimises each callee again, and takes a long loop twice as long to compile.
Called by address, it is compiled once and rounds alike on any number of threads. Such a loop
takes `(part, start, stop, ...)`, handles the items `start:stop`, and returns nothing.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fastnp._loops.compiler.build import MOST_THREADS, Loop, loop, prange
from fastnp._types import Ints

_CACHE_LINE, _ARGUMENTS = 8, 512  # in words of 8 bytes
# Takes the addresses of a loop and of its packed arguments, and a part. Tells if the loop raised.
_CALLER = ir.FunctionType(ir.IntType(1), [ir.IntType(64)] * 5)


def run_in_parts(body: Loop, items: tuple[int, int], parts: int, work: float, *given: Any) -> None:
    """Run `body` on equal parts of `range(*items)`, whose serial time in all is `work`."""
    if parts == 1:
        body(0, *items, *given)
        return
    # Packed, the arguments leave the parallel loop one signature, and so one build.
    packed = np.empty(_ARGUMENTS, dtype=np.int64)
    caller, arguments = _pack(given, packed)
    taken = np.zeros((min(parts, MOST_THREADS), _CACHE_LINE), dtype=np.int64)
    _run(caller, body.address(0, *items, *given), arguments, *items, parts, taken, work=work)
    if taken[0, 1]:
        raise MemoryError("no memory is left for a thread's work space")


@loop(writes="taken")
def _run(
    caller: int, body: int, arguments: int, start: int, stop: int, parts: int, taken: Ints
) -> None:
    """Each line of `taken` counts through a share of the parts. `taken[0, 1]` flags a failure.

    A thread begins with its own share, whose data it may still hold, and then helps the others.
    """
    shares = len(taken)
    for own in prange(shares):
        share, left = np.int64(own), shares
        while left:
            part = parts * share // shares + _take(taken, share * _CACHE_LINE)
            if part >= parts * (share + 1) // shares:
                share, left = (share + 1) % shares, left - 1
                continue
            first = start + (stop - start) * part // parts
            last = start + (stop - start) * (part + 1) // parts
            if _call(caller, (body, arguments, part, first, last)):
                taken[0, 1] = 1


@loop(writes="packed")
def _pack(given: Any, packed: Ints) -> Any:
    """Return the addresses of a `_CALLER` and of `given`, which last as long as its arrays do."""
    return _store(given, packed)


@intrinsic
def _store(typing: Any, given: Any, packed: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        layout = context.get_data_type(given)
        if context.get_abi_sizeof(layout) > 8 * _ARGUMENTS:
            raise TypeError("the loop has too many arguments to be packed")
        place = context.make_array(packed)(context, builder, values[1]).data
        place = builder.bitcast(place, layout.as_pointer())
        context.pack_value(builder, given, _borrowed(context, builder, given, values[0]), place)
        pointers = _define_caller(context, builder.module, given), place
        return cgutils.pack_array(builder, [builder.ptrtoint(p, ir.IntType(64)) for p in pointers])

    return numba.types.UniTuple(numba.int64, 2)(given, packed), generate


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """`value`, with arrays that count no references: threads would contend for the counts."""
    if isinstance(kind, numba.types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    for index, member in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
        own = _borrowed(context, builder, member, builder.extract_value(value, index))
        value = builder.insert_value(value, own, index)
    return value


def _define_caller(context: Any, module: Any, given: Any) -> Any:
    caller = ir.Function(module, _CALLER, module.get_unique_name("call_part"))
    caller.linkage = "internal"
    builder, (body, packed, *part) = ir.IRBuilder(caller.append_basic_block()), caller.args
    place = builder.inttoptr(packed, context.get_data_type(given).as_pointer())
    arguments = part + cgutils.unpack_tuple(builder, context.unpack_value(builder, given, place))
    kinds, convention = (numba.void, (*[numba.int64] * 3, *given)), context.call_conv
    callee = builder.inttoptr(body, convention.get_function_type(*kinds).as_pointer())
    builder.ret(convention.call_function(builder, callee, *kinds, arguments)[0].is_error)
    return caller


@intrinsic
def _call(typing: Any, caller: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _CALLER.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

    return numba.boolean(caller, arguments), generate


@intrinsic
def _take(typing: Any, counters: Any, index: Any) -> Any:
    """Add 1 to `counters.flat[index]` atomically, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = context.make_array(counters)(context, builder, values[0]).data
        place = builder.gep(first, values[1:])
        return builder.atomic_rmw("add", place, place.type.pointee(1), "monotonic")

    return counters.dtype(counters, index), generate
