"""A user's compiled function as a C callback, which a cached loop can call by its address."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, is_jitted
from numpy.typing import NDArray

from fastnp._types import Floats


def is_compiled(function: Callable[..., Any]) -> bool:
    """Whether Numba's `njit` or `cfunc` made `function`."""
    return is_jitted(function) or hasattr(function, "__wrapper_address__")


def as_callback(function: Callable[..., Any], arrays: tuple[NDArray[Any], ...]) -> Any:
    """The callback for `function`, or `None` if it has to be called from Python."""
    if not is_compiled(function):
        return None
    kinds = [numba.types.Array(numba.from_dtype(array.dtype), array.ndim, "C") for array in arrays]
    return _callback(function, numba.types.Tuple(kinds))


@functools.lru_cache(maxsize=64)
def _callback(function: Callable[..., Any], kinds: Any) -> Any:
    def call(arrays: tuple[NDArray[Any], ...], out: Floats) -> bool:
        # An exception would vanish inside the parallel loop, so it becomes a status.
        try:
            values = np.asarray(function(*arrays))
        except Exception:
            return False
        if values.size != out.size:
            return False
        for place, value in enumerate(values.flat):
            out[place] = value
        return True

    try:
        callback = numba.cfunc(numba.boolean(kinds, numba.float64[::1]))(call)
    except numba.NumbaError:
        return None
    # A parallel loop within another aborts the process under the workqueue layer.
    return None if "numba_parallel_for" in callback.inspect_llvm() else callback


@intrinsic
def call_back(typing: Any, address: Any, arrays: Any, out: Any) -> Any:
    """Call the callback at `address`, which is far quicker to pass in than the callback."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(1), [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return numba.boolean(address, arrays, out), generate
