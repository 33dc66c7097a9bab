"""Small pieces of LLVM code that the intrinsics share. Each takes llvmlite's `builder`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT32, INT64 = ir.IntType(32), ir.IntType(64)
FOUR_FLOATS = ir.VectorType(ir.DoubleType(), 4)
# Lets a product and a sum become one instruction, and nothing else be reordered.
MAY_FUSE = ("contract",)


class Array:
    """An array that an intrinsic is given, of the Numba type `kind`."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._fields = context.make_array(kind)(context, builder, value)
        self.data, self.size = self._fields.data, self._fields.nitems
        self.shape = unpack(builder, self._fields.shape)

    def address(self, *indices: Any, checked: bool = True) -> Any:
        """Of an element. The indices are `checked` only when Numba's bounds checks are on."""
        check = checked and self._context.enable_boundscheck
        return cgutils.get_item_pointer(
            self._context, self._builder, self._kind, self._fields, indices, boundscheck=check
        )

    def check_flat_index(self, index: Any) -> None:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index, self.size)

    def borrowed(self) -> Any:
        """The array, without an owner whose references would be counted."""
        self._fields.meminfo = self._fields.meminfo.type(None)
        return self._fields._getvalue()


def unpack(builder: Any, members: Any) -> list[Any]:
    """The members of a tuple."""
    return [builder.extract_value(members, index) for index in range(len(members.type))]


def pack(builder: Any, members: Sequence[Any]) -> Any:
    """A tuple of members that have one type."""
    packed = ir.ArrayType(members[0].type, len(members))(None)
    for index, member in enumerate(members):
        packed = builder.insert_value(packed, member, index)
    return packed


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """These lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def repeat(builder: Any, value: Any, count: int) -> Any:
    """A vector with `value` in each of `count` lanes."""
    single = builder.insert_element(ir.VectorType(value.type, count)(None), value, INT32(0))
    return shuffle(builder, single, single, [0] * count)


def variable(builder: Any, initial: Any) -> Any:
    """The address of a variable, which LLVM keeps in a register if it is made on entry."""
    with builder.goto_entry_block():
        address = builder.alloca(initial.type)
    builder.store(initial, address)
    return address


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's own intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.module.declare_intrinsic(name, fnty=kind), arguments)
