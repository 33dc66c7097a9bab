"""Twelve floats as one value, for sums too short for the compiler to vectorise by itself.

Inside a loop, lanes add, subtract and multiply with lanes and with floats. LLVM maps them on to
whatever vector registers the processor has.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 12
Lanes: TypeAlias = Any

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


class _LanesType(types.Type):
    pass


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _LanesType("Lanes")


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from a loop.

    A contiguous vector and the index after it arrive as one pointer to the lanes that start there.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def name(*arguments: Any) -> Any:
            raise NotImplementedError("lanes exist only inside compiled loops")

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if isinstance(signature.args[0], types.Array):
                values = [_address(context, builder, signature.args, values), *values[2:]]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

        def typer(first: Any, second: Any = None, third: Any = None) -> Any:
            return result

        name.__doc__ = emit.__doc__
        extending.type_callable(name)(lambda context: typer)
        extending.lower_builtin(name, types.VarArg(types.Any))(lower)
        return name

    return define


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    start = context.cast(builder, values[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for index in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [start]), _VECTOR.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Iterable[int], other: Any = None) -> Any:
    indices = list(lanes)
    mask = ir.Constant(ir.VectorType(_INDEX, len(indices)), indices)
    return builder.shuffle_vector(vector, vector if other is None else other, mask)


def _repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    """A float in each of `count` lanes. Lanes pass through."""
    if value.type != _DOUBLE:
        return value
    single = builder.insert_element(ir.Constant(ir.VectorType(_DOUBLE, 1), None), value, _INDEX(0))
    return _pick(builder, single, [0] * count)


@_instruction(_lanes)
def spread(builder: Any, value: Any) -> Any:
    """`spread(value)`: a float in every lane."""
    return _repeat(builder, value)


@_instruction(_lanes)
def load(builder: Any, address: Any) -> Any:
    """`load(array, start)`: the values from flat position `start` of a contiguous array."""
    return builder.load(address, align=8)


@_instruction(types.none)
def store(builder: Any, address: Any, lanes: Any) -> None:
    """`store(array, start, lanes)`: the reverse of `load`."""
    builder.store(lanes, address, align=8)


@_instruction(types.none)
def add_to(builder: Any, address: Any, lanes: Any) -> None:
    """`add_to(array, start, lanes)`: add lanes to the values that `load` would give."""
    added = builder.fadd(builder.load(address, align=8), lanes, flags=("contract",))
    builder.store(added, address, align=8)


@_instruction(types.none)
def prefetch(builder: Any, address: Any) -> None:
    """`prefetch(array, start)`: start to bring those values into the cache."""
    byte = builder.bitcast(address, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [byte.type, _INDEX, _INDEX, _INDEX])
    hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for line in (0, 64):
        builder.call(hint, [builder.gep(byte, [_INDEX(line)]), _INDEX(0), _INDEX(3), _INDEX(1)])


@_instruction(_lanes)
def powers(builder: Any, first: Any, ratio: Any) -> Any:
    """`powers(first, ratio)`: first·ratio^k in lane k."""
    square = builder.fmul(ratio, ratio)
    fourth = _repeat(builder, builder.fmul(square, square), 4)
    ones = _repeat(builder, _DOUBLE(1.0), 4)
    odd = _pick(builder, ones, (0, 5, 2, 7), _repeat(builder, ratio, 4))
    upper = _pick(builder, ones, (0, 1, 6, 7), _repeat(builder, square, 4))
    low = builder.fmul(builder.fmul(odd, _repeat(builder, first, 4)), upper)
    middle = builder.fmul(low, fourth)
    high = _pick(builder, builder.fmul(middle, fourth), [0, 1, 2, 3] * 2)
    return _pick(builder, _pick(builder, low, range(8), middle), range(LANES), high)


@_instruction(types.float64)
def total(builder: Any, lanes: Any) -> Any:
    """`total(lanes)`: their sum."""
    low, middle, high = (_pick(builder, lanes, range(start, start + 4)) for start in (0, 4, 8))
    four = builder.fadd(builder.fadd(low, middle), high)
    two = builder.fadd(_pick(builder, four, (0, 1)), _pick(builder, four, (2, 3)))
    return builder.fadd(*(builder.extract_element(two, _INDEX(lane)) for lane in (0, 1)))


@_instruction(_lanes)
def magnitude(builder: Any, lanes: Any) -> Any:
    """`magnitude(lanes)`: their absolute values."""
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    absolute = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f64")
    return builder.call(absolute, [lanes])


@_instruction(_lanes)
def if_negative(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`if_negative(test, then, otherwise)`: a choice in each lane, of lanes or floats."""
    negative = builder.fcmp_ordered("<", test, ir.Constant(_VECTOR, None))
    return builder.select(negative, _repeat(builder, then), _repeat(builder, otherwise))


def _define_arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_repeat(builder, value) for value in values)
        return getattr(builder, instruction)(left, right, flags=("contract",))

    extending.type_callable(symbol)(lambda context: typer)
    for operands in ((_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)):
        extending.lower_builtin(symbol, *operands)(lower)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
