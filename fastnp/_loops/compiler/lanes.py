"""Twelve floats as one value, for sums too short for the compiler to vectorise by itself.

Inside a loop, lanes add, subtract and multiply with lanes and with floats. They are three LLVM
vectors of four, which map on to the registers of any processor; one vector of twelve would be
taken apart at every branch.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 12
Lanes: TypeAlias = Any

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_FOUR = ir.VectorType(_DOUBLE, 4)
_PARTS = range(LANES // 4)
_MAY_FUSE = ("contract",)


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.ArrayType(_FOUR, len(_PARTS)))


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
        if signature.return_type == _lanes:
            return cgutils.pack_array(builder, result)
        return context.get_dummy_value() if result is None else result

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
    array = context.make_array(kinds[0])(context, builder, values[0])
    start = context.cast(builder, values[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    first = builder.gep(array.data, [start])
    return [
        builder.bitcast(builder.gep(first, [_INDEX(4 * part)]), _FOUR.as_pointer())
        for part in _PARTS
    ]


def _parts(builder: Any, value: Any) -> list[Any]:
    if value.type != _DOUBLE:
        return [builder.extract_value(value, part) for part in _PARTS]
    single = builder.insert_element(_FOUR(None), value, _INDEX(0))
    return [_pick(builder, single, single, [0] * 4)] * len(_PARTS)


def _pick(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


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
    store(builder, pointers, [builder.fadd(*pair, flags=_MAY_FUSE) for pair in pairs])


@_instruction(_lanes)
def powers(builder: Any, first: Any, ratio: Any) -> Any:
    """`powers(first, ratio)`: first·ratio^k in lane k, for two floats."""
    square = builder.fmul(ratio[0], ratio[0])
    fourth, ones = builder.fmul(square, square), _FOUR([1.0] * 4)
    odd = builder.fmul(_pick(builder, ones, ratio[0], [0, 5, 2, 7]), first[0])
    low = builder.fmul(odd, _pick(builder, ones, square, [0, 1, 6, 7]))
    middle = builder.fmul(low, fourth)
    return [low, middle, builder.fmul(middle, fourth)]


@_instruction(types.float64)
def total(builder: Any, lanes: Any) -> Any:
    """`total(lanes)`: their sum."""
    four = builder.fadd(builder.fadd(lanes[0], lanes[1]), lanes[2])
    two = builder.fadd(_pick(builder, four, four, [0, 1]), _pick(builder, four, four, [2, 3]))
    return builder.fadd(*(builder.extract_element(two, _INDEX(lane)) for lane in (0, 1)))


def _define_arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(builder: Any, left: Any, right: Any) -> Any:
        pairs = zip(left, right, strict=True)
        return [getattr(builder, instruction)(*pair, flags=_MAY_FUSE) for pair in pairs]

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
