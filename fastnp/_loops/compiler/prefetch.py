"""A hint to the processor, for loops that would otherwise wait on memory."""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from fastnp._loops.compiler.emit import INT32, Array, call_llvm


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for `array[index]` to be brought into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = Array(context, builder, array, arguments[0]).address(arguments[1], checked=False)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        read_and_keep_data = map(INT32, (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *read_and_keep_data)

    return numba.void(array, numba.intp), generate
