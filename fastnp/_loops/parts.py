"""One `prange` for every long loop, which calls the loop's serial build on parts of its items.

A parallel build optimises each callee again, and takes a long loop twice as long to compile.
Called by address, it is compiled once and rounds alike on any number of threads. Such a loop
takes `(part, start, stop, ...)`, handles the items `start:stop`, and returns nothing.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from fastnp._loops.build import MOST_THREADS, Loop, loop, prange
from fastnp._types import Ints

_CACHE_LINE = 8  # counters


def run_in_parts(body: Loop, items: tuple[int, int], parts: int, work: float, *given: Any) -> None:
    """Run `body` on equal parts of `range(*items)`, whose serial time in all is `work`."""
    if parts == 1:
        body(0, *items, *given)
        return
    taken = np.zeros((min(parts, MOST_THREADS), _CACHE_LINE), dtype=np.int64)
    _run(body.address(0, *items, *given), *items, parts, given, taken, work=work)
    if taken[0, 1]:
        raise MemoryError("no memory is left for a thread's work space")


@loop(writes="taken")
def _run(address: int, start: int, stop: int, parts: int, given: Any, taken: Ints) -> None:
    """Each line of `taken` counts through a share of the parts. `taken[0, 1]` flags a failure.

    A thread begins with its own share, whose data it may still hold, and then helps the others.
    """
    shared, shares = _on_stack(given), len(taken)  # `prange` cannot capture nested tuples
    for own in prange(shares):
        share, left = np.int64(own), shares
        while left:
            part = parts * share // shares + _take(taken, share * _CACHE_LINE)
            if part >= parts * (share + 1) // shares:
                share, left = (share + 1) % shares, left - 1
                continue
            first = start + (stop - start) * part // parts
            last = start + (stop - start) * (part + 1) // parts
            if _fails(address, (part, first, last), shared):
                taken[0, 1] = 1


@intrinsic
def _on_stack(typing: Any, given: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = context.get_value_as_data(builder, given, values[0])
        return cgutils.alloca_once_value(builder, stored)

    return numba.types.CPointer(given)(given), generate


@intrinsic
def _take(typing: Any, counters: Any, index: Any) -> Any:
    """Add 1 to `counters.flat[index]` atomically, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(
            context.make_array(counters)(context, builder, values[0]).data, values[1:]
        )
        return builder.atomic_rmw("add", place, place.type.pointee(1), "monotonic")

    return counters.dtype(counters, index), generate


@intrinsic
def _fails(typing: Any, address: Any, place: Any, shared: Any) -> Any:
    """Call the loop at `address`, and return whether it raised."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.unpack_value(builder, shared.dtype, values[2])
        arguments = cgutils.unpack_tuple(builder, values[1]) + cgutils.unpack_tuple(builder, given)
        kinds, convention = (numba.void, (*place, *shared.dtype)), context.call_conv
        callee = builder.inttoptr(values[0], convention.get_function_type(*kinds).as_pointer())
        return convention.call_function(builder, callee, *kinds, arguments)[0].is_error

    return numba.boolean(address, place, shared), generate
