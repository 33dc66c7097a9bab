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
from numba.extending import intrinsic

from fastnp._loops.compiler.build import Loop, loop, prange
from fastnp._loops.compiler.emit import INT64, Array, pack, unpack
from fastnp._types import Bools, Ints

_ARGUMENT_WORDS = 512  # of 8 bytes
# Takes the addresses of a loop and of its packed arguments, and a part. Tells if the loop raised.
_CALLER = ir.FunctionType(ir.IntType(1), [INT64] * 5)


def run_in_parts(body: Loop, items: tuple[int, int], parts: int, work: float, *given: Any) -> None:
    """Run `body` on equal parts of `range(*items)`, whose serial time in all is `work`."""
    if parts == 1:
        body(0, *items, *given)
        return
    # Packed, the arguments leave the parallel loop one signature, and so one build.
    packed = np.empty(_ARGUMENT_WORDS, dtype=np.int64)
    caller, arguments = _pack(given, packed)
    failed = np.zeros(parts, dtype=np.bool_)
    _run(caller, body.address(0, *items, *given), arguments, *items, failed, work=work)
    if True in failed.tolist():
        raise MemoryError("no memory is left for a thread's work space")


def compile_packing(given: tuple[Any, ...]) -> None:
    """Compile what `run_in_parts` needs to hand such arguments to several parts."""
    _pack.compile((given, np.empty(0, dtype=np.int64)), parallel=False)


@loop(writes="failed")
def _run(caller: int, body: int, arguments: int, start: int, stop: int, failed: Bools) -> None:
    parts = failed.size
    for unsigned in prange(parts):
        part = np.int64(unsigned)
        first = start + (stop - start) * part // parts
        last = start + (stop - start) * (part + 1) // parts
        failed[part] = _call(caller, (body, arguments, part, first, last))


@loop(writes="packed")
def _pack(given: Any, packed: Ints) -> Any:
    """Return the addresses of a `_CALLER` and of `given`, which last as long as its arrays do."""
    return _store(given, packed)


@intrinsic
def _store(typing: Any, given: Any, packed: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        layout = values[0].type
        if context.get_abi_sizeof(layout) > 8 * _ARGUMENT_WORDS:
            raise TypeError("the loop has too many arguments to be packed")
        place = Array(context, builder, packed, values[1]).data
        place = builder.bitcast(place, layout.as_pointer())
        builder.store(_borrowed(context, builder, given, values[0]), place)
        pointers = _define_caller(context, builder.module, given, layout), place
        return pack(builder, [builder.ptrtoint(pointer, INT64) for pointer in pointers])

    return numba.types.UniTuple(numba.int64, 2)(given, packed), generate


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """`value`, with arrays that count no references, since their counts end with `_pack`."""
    if isinstance(kind, numba.types.Array):
        return Array(context, builder, kind, value).borrowed()
    for index, member in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
        own = _borrowed(context, builder, member, builder.extract_value(value, index))
        value = builder.insert_value(value, own, index)
    return value


def _define_caller(context: Any, module: Any, given: Any, layout: Any) -> Any:
    caller = ir.Function(module, _CALLER, module.get_unique_name("call_part"))
    caller.linkage = "internal"
    builder, (body, packed, *part) = ir.IRBuilder(caller.append_basic_block()), caller.args
    arguments = part + unpack(builder, builder.load(builder.inttoptr(packed, layout.as_pointer())))
    kinds, convention = (numba.void, (*[numba.int64] * 3, *given)), context.call_conv
    callee = builder.inttoptr(body, convention.get_function_type(*kinds).as_pointer())
    builder.ret(convention.call_function(builder, callee, *kinds, arguments)[0].is_error)
    return caller


@intrinsic
def _call(typing: Any, caller: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], _CALLER.as_pointer())
        return builder.call(function, unpack(builder, values[1]))

    return numba.boolean(caller, arguments), generate
