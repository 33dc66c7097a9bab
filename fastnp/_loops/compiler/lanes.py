"""Twelve floats as one value, for sums too short for the compiler to vectorise by itself.

Inside a loop, lanes add, subtract and multiply with lanes and with floats. They are three LLVM
vectors of four, which map on to the registers of any processor; one vector of twelve would be
taken apart at every branch.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types

from fastnp._loops.compiler.emit import (
    FOUR_FLOATS,
    INT32,
    MAY_FUSE,
    Array,
    pack,
    repeat,
    shuffle,
    unpack,
)

# The width alone: any multiple of four. What is kept in lanes has a size of its own.
LANES = 12
Lanes: TypeAlias = Any

_PARTS = range(LANES // 4)


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(FOUR_FLOATS, len(_PARTS)))


_lanes = _LanesType("Lanes")


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Call `emit(builder, *arguments)` with three vectors for each argument.

    A float is repeated, and an array with the index after it becomes three pointers.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        if isinstance(signature.args[0], types.Array):
            arguments, values = [_pointers(context, builder, signature.args, values)], values[2:]
        result = emit(builder, *arguments, *(_parts(builder, value) for value in values))
        return pack(builder, result) if signature.return_type == _lanes else result

    return lower


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make the decorated emitter of LLVM code a function that loops can call."""

    def define(emit: Callable[..., Any]) -> Any:
        def typer(first: Any, second: Any = None, third: Any = None) -> Any:
            return result

        extending.type_callable(emit)(lambda context: typer)
        extending.lower_builtin(emit, types.VarArg(types.Any))(_lowering(emit))
        return emit

    return define


def _pointers(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    array = Array(context, builder, kinds[0], values[0])
    start = context.cast(builder, values[1], kinds[1], types.intp)
    array.check_flat_index(start)
    array.check_flat_index(builder.add(start, start.type(LANES - 1)))
    first = builder.gep(array.data, [start])
    return [
        builder.bitcast(builder.gep(first, [INT32(4 * part)]), FOUR_FLOATS.as_pointer())
        for part in _PARTS
    ]


def _parts(builder: Any, value: Any) -> list[Any]:
    if value.type == ir.DoubleType():
        return [repeat(builder, value, 4)] * len(_PARTS)
    return unpack(builder, value)


@_instruction(_lanes)
def spread(builder: Any, value: Any) -> Any:
    """`spread(value)`: a float in every lane."""
    return value


@_instruction(_lanes)
def load(builder: Any, pointers: Any) -> Any:
    """`load(array, start)`: the values from flat position `start` of a contiguous array."""
    return [builder.load(pointer, align=8) for pointer in pointers]


@_instruction(types.none)
def store(builder: Any, pointers: Any, lanes: Any) -> None:
    """`store(array, start, lanes)`: the reverse of `load`."""
    for pointer, part in zip(pointers, lanes, strict=True):
        builder.store(part, pointer, align=8)


@_instruction(types.none)
def add_to(builder: Any, pointers: Any, lanes: Any) -> None:
    """`add_to(array, start, lanes)`: add lanes to the values that `load` would give."""
    pairs = zip(load(builder, pointers), lanes, strict=True)
    store(builder, pointers, [builder.fadd(*pair, flags=MAY_FUSE) for pair in pairs])


@_instruction(_lanes)
def powers(builder: Any, first: Any, ratio: Any) -> Any:
    """`powers(first, ratio)`: first·ratio^k in lane k, for two floats."""
    square = builder.fmul(ratio[0], ratio[0])
    fourth, ones = builder.fmul(square, square), FOUR_FLOATS([1.0] * 4)
    odd = builder.fmul(shuffle(builder, ones, ratio[0], [0, 5, 2, 7]), first[0])
    parts = [builder.fmul(odd, shuffle(builder, ones, square, [0, 1, 6, 7]))]
    while len(parts) < len(_PARTS):
        parts.append(builder.fmul(parts[-1], fourth))
    return parts


@_instruction(types.float64)
def total(builder: Any, lanes: Any) -> Any:
    """`total(lanes)`: their sum."""
    four = functools.reduce(builder.fadd, lanes)
    two = builder.fadd(shuffle(builder, four, four, [0, 1]), shuffle(builder, four, four, [2, 3]))
    return builder.fadd(*(builder.extract_element(two, INT32(lane)) for lane in (0, 1)))


def _define_arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(builder: Any, left: Any, right: Any) -> Any:
        pairs = zip(left, right, strict=True)
        return [getattr(builder, instruction)(*pair, flags=MAY_FUSE) for pair in pairs]

    extending.type_callable(symbol)(lambda context: typer)
    for operands in ((_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)):
        extending.lower_builtin(symbol, *operands)(_lowering(emit))


def _define_operators() -> None:
    """In a function, where the cache's key can see it."""
    _define_arithmetic(operator.add, "fadd")
    _define_arithmetic(operator.iadd, "fadd")
    _define_arithmetic(operator.sub, "fsub")
    _define_arithmetic(operator.mul, "fmul")
    _define_arithmetic(operator.truediv, "fdiv")


_define_operators()
