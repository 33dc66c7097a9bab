"""The two innermost steps of resampling: picking slots, and summing the rows picked.

They are written in LLVM's language, because Numba widens 16-bit arithmetic and never vectorises
across a short row. The order of the additions is fixed, so every processor gives the same bits.

A pick is Lemire's: 16 random bits times the number of slots, whose high half is the slot. It is
rejected if the low half is under `least`, which is 2¹⁶ mod `slots`, and that makes it exactly
uniform. Slots count from 1, and a rejected or unwanted pick is 0, so that there is no branch.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fastnp._loops.build import helper
from fastnp._loops.draws import STEP, emit_mix

PICKS_A_STEP = 16
# The sums that a correlation needs.
MOST_LANES = 5
# Independent sums, to hide the latency of an addition.
_RUNNING_SUMS = 4
# Steps between making picks and using them: a vector just stored is slow to read in pieces.
_LAG = 4

_INTEGER = ir.IntType(64)
_WORDS = ir.VectorType(_INTEGER, PICKS_A_STEP // 4)
_PICKS = ir.VectorType(ir.IntType(16), PICKS_A_STEP)
_PRODUCTS = ir.VectorType(ir.IntType(32), PICKS_A_STEP)
_OFFSETS = [(word + 1) * int(STEP) % 2**64 for word in range(_WORDS.count)]


@intrinsic
def pick(typing: Any, stream: Any, step: Any, slots: Any, least: Any, wanted: Any, out: Any) -> Any:
    """Write one step of a stream's picks to `out`. Returns how many of `wanted` are left."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.add(values[0], builder.mul(values[1], _INTEGER(_OFFSETS[-1])))
        picker = _Picker(builder, start, *values[2:5])
        picker.step(context.make_array(out)(context, builder, values[5]).data)
        return builder.load(picker.wanted)

    return numba.int64(numba.uint64, *[numba.int64] * 4, out), generate


@intrinsic
def sum_picks(typing: Any, draw: Any, table: Any, sums: Any, cells: Any) -> Any:
    """Add up the rows of `table` that `pick` would choose, given its `draw`.

    `draw` is `(stream, slots, least, wanted)`, and `table` is laid out by `table_place`, with zeros
    in slot 0. `cells` is `(lanes, row, column)`: lane k is added to `sums[row + k, column]`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        picking, (lanes, row, column) = (cgutils.unpack_tuple(builder, values[k]) for k in (0, 3))
        rows = context.make_array(table)(context, builder, values[1]).data
        out = context.make_array(sums)(context, builder, values[2])
        fifth = builder.gep(rows, [builder.mul(builder.add(picking[1], _INTEGER(1)), _INTEGER(4))])
        for least_lanes, most_lanes, tables in (
            (1, 1, [(rows, 1)]),
            (2, 2, [(rows, 2)]),
            (3, 4, [(rows, 4)]),
            (5, 5, [(rows, 4), (fifth, 1)]),
        ):
            excess = builder.sub(lanes, _INTEGER(least_lanes))
            fits = builder.icmp_unsigned("<=", excess, _INTEGER(most_lanes - least_lanes))
            with builder.if_then(fits):
                for lane, total in enumerate(_emit_sum(builder, _Picker(builder, *picking), tables)):
                    with builder.if_then(builder.icmp_signed(">", lanes, _INTEGER(lane))):
                        at = [builder.add(row, _INTEGER(lane)), column]
                        cell = cgutils.get_item_pointer(context, builder, sums, out, at)
                        builder.store(builder.fadd(builder.load(cell), total), cell)

    return numba.void(draw, table, sums, cells), generate


@helper(inline=True)
def table_place(slots: int, lanes: int, lane: int) -> tuple[int, int]:
    """Where a lane starts in the table, and its stride. No vector straddles two cache lines."""
    if lane == 4:
        return 4 * (slots + 1), 1
    return lane, 4 if lanes > 2 else lanes


class _Picker:
    def __init__(self, builder: Any, stream: Any, slots: Any, least: Any, wanted: Any) -> None:
        self.builder = builder
        self.slots, self.least = self._spread(slots, _PICKS), self._spread(least, _PICKS)
        first = builder.add(self._spread(stream, _WORDS), _WORDS(_OFFSETS))
        self.counters = cgutils.alloca_once_value(builder, first)
        self.wanted = cgutils.alloca_once_value(builder, wanted)

    def step(self, target: Any, *, all_wanted: bool = False) -> None:
        builder = self.builder
        counters, wanted = builder.load(self.counters), builder.load(self.wanted)
        pieces = builder.bitcast(emit_mix(builder, counters), _PICKS)
        kept = builder.icmp_unsigned(">=", builder.mul(pieces, self.slots), self.least)
        if not all_wanted:
            most = _INTEGER(PICKS_A_STEP)
            count = builder.select(builder.icmp_signed("<", wanted, most), wanted, most)
            numbers, count = _PICKS(list(range(PICKS_A_STEP))), self._spread(count, _PICKS)
            kept = builder.and_(kept, builder.icmp_signed("<", numbers, count))
        # A multiplier that varies also keeps LLVM from widening it outside the loop.
        multipliers = builder.select(kept, self.slots, _PICKS(None))
        products = builder.mul(
            builder.zext(pieces, _PRODUCTS), builder.zext(multipliers, _PRODUCTS)
        )
        picked = builder.trunc(builder.lshr(products, _PRODUCTS(16)), _PICKS)
        address = builder.bitcast(target, _PICKS.as_pointer())
        builder.store(builder.add(picked, builder.zext(kept, _PICKS)), address, align=2)
        taken = builder.ctpop(builder.bitcast(kept, ir.IntType(PICKS_A_STEP)))
        builder.store(builder.sub(wanted, builder.zext(taken, _INTEGER)), self.wanted)
        builder.store(builder.add(counters, _WORDS(_OFFSETS[-1])), self.counters)

    def _spread(self, value: Any, vector: Any) -> Any:
        lane, narrow = ir.IntType(32), self.builder.trunc(value, vector.element)
        first = self.builder.insert_element(vector(None), narrow, lane(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(lane, vector.count)(None))


def _emit_sum(builder: Any, picker: _Picker, tables: list[tuple[Any, int]]) -> list[Any]:
    """Picks are made while earlier ones are summed, since the two use different circuits."""
    vectors = [ir.VectorType(ir.DoubleType(), lanes) for _, lanes in tables]
    totals = [
        [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_RUNNING_SUMS)]
        for vector in vectors
    ]
    ring = cgutils.alloca_once(builder, _PICKS, size=2 * _LAG)
    made, summed = (cgutils.alloca_once_value(builder, _INTEGER(0)) for _ in range(2))

    def next_in_ring(counter: Any) -> Any:
        count = builder.load(counter)
        builder.store(builder.add(count, _INTEGER(1)), counter)
        step = builder.gep(ring, [builder.and_(count, _INTEGER(2 * _LAG - 1))])
        return builder.bitcast(step, _PICKS.element.as_pointer())

    def add_rows() -> None:
        picks = next_in_ring(summed)
        for place in range(PICKS_A_STEP):
            row = builder.zext(builder.load(builder.gep(picks, [_INTEGER(place)])), _INTEGER)
            for (table, _), vector, running in zip(tables, vectors, totals, strict=True):
                address = builder.gep(table, [builder.mul(row, _INTEGER(vector.count))])
                term = builder.load(builder.bitcast(address, vector.as_pointer()), align=8)
                total = running[place % _RUNNING_SUMS]
                builder.store(builder.fadd(builder.load(total), term), total)

    def exceeds(counter: Any, value: Any) -> Any:
        return builder.icmp_signed(">", builder.load(counter), value)

    with _repeat_while(builder, lambda: exceeds(picker.wanted, _INTEGER(PICKS_A_STEP))):
        picker.step(next_in_ring(made), all_wanted=True)
        with builder.if_then(exceeds(made, _INTEGER(_LAG))):
            add_rows()

    def wants_more() -> Any:
        return exceeds(picker.wanted, _INTEGER(0))

    with _repeat_while(
        builder, lambda: builder.or_(wants_more(), exceeds(made, builder.load(summed)))
    ):
        with builder.if_then(wants_more()):
            picker.step(next_in_ring(made))
        add_rows()
    sums = [functools.reduce(builder.fadd, map(builder.load, running)) for running in totals]
    return [
        builder.extract_element(each, _INTEGER(k)) for each in sums for k in range(each.type.count)
    ]


@contextlib.contextmanager
def _repeat_while(builder: Any, condition: Callable[[], Any]) -> Iterator[None]:
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition(), body, after)
    builder.position_at_end(body)
    yield
    builder.branch(test)
    builder.position_at_end(after)
