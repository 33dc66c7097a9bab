"""The two innermost steps of resampling: picking slots, and summing the rows picked.

They are written in LLVM's language, because Numba widens 16-bit arithmetic and never vectorises
across a short row. The order of the additions is fixed, so every processor gives the same bits.

A pick is Lemire's: 16 random bits times the number of slots, whose high half is the slot. It is
rejected if the low half is under `least`, which is 2¹⁶ mod `slots`, and that makes it exactly
uniform. Slots count from 1, and a rejected or unwanted pick is 0, so that there is no branch.
"""

from __future__ import annotations

import functools
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from fastnp._loops.compiler.build import helper
from fastnp._loops.compiler.emit import INT32, INT64, Array, repeat, unpack, variable
from fastnp._loops.compiler.splitmix import STEP, emit_mix

PICKS_A_STEP = 16
# The sums that a correlation needs.
MOST_LANES = 5
# Independent sums, to hide the latency of an addition.
_RUNNING_SUMS = 4
# Steps between making picks and using them: a pick is long in coming, and a vector just stored
# is slow to read in pieces.
LAG = 4

_WORDS = ir.VectorType(INT64, PICKS_A_STEP // 4)
_PICKS = ir.VectorType(ir.IntType(16), PICKS_A_STEP)
_PRODUCTS = ir.VectorType(INT32, PICKS_A_STEP)
_OFFSETS = [(word + 1) * int(STEP) % 2**64 for word in range(_WORDS.count)]


@intrinsic
def pick(typing: Any, stream: Any, step: Any, slots: Any, least: Any, wanted: Any, out: Any) -> Any:
    """Write one step of a stream's picks to `out`. Returns how many of `wanted` are left."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.add(values[0], builder.mul(values[1], INT64(_OFFSETS[-1])))
        picker = _Picker(builder, start, *values[2:5])
        picker.step(Array(context, builder, out, values[5]).data)
        return builder.load(picker.wanted)

    return numba.int64(numba.uint64, *[numba.int64] * 4, out), generate


@intrinsic
def sum_picks(
    typing: Any, streams: Any, draws: Any, tile: Any, table: Any, sums: Any, corner: Any
) -> Any:
    """For each of `streams`, add up the `draws` rows of `table` that `pick` would choose.

    `tile` is `(slots, least, lanes)`, and `table` is laid out by `table_place`, with zeros in slot
    0. Lane k of stream r is added to `sums[corner + (k, r)]`. The last `LAG` streams have no draws
    and no sums: they only push the picks of the others through.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        seeds, wanted, rows, out = (
            Array(context, builder, signature.args[k], values[k]) for k in (0, 1, 3, 4)
        )
        slots, least, lanes = unpack(builder, values[2])
        row, first_column = unpack(builder, values[5])
        column = variable(builder, first_column)

        def finish(totals: list[Any]) -> None:
            place = _count_up(builder, column)
            for lane, total in enumerate(totals):
                with builder.if_then(builder.icmp_signed(">", lanes, INT64(lane))):
                    cell = out.address(builder.add(row, INT64(lane)), place)
                    builder.store(builder.fadd(builder.load(cell), total), cell)

        after = builder.mul(builder.add(slots, INT64(1)), INT64(4))
        for fewest, most, tables in (
            (1, 1, [(rows.data, 1)]),
            (2, 2, [(rows.data, 2)]),
            (3, 4, [(rows.data, 4)]),
            (5, 5, [(rows.data, 4), (builder.gep(rows.data, [after]), 1)]),
        ):
            excess = builder.sub(lanes, INT64(fewest))
            with builder.if_then(builder.icmp_unsigned("<=", excess, INT64(most - fewest))):
                adder = _Adder(builder, tables, finish)
                with cgutils.for_range(builder, seeds.size) as each:
                    stream, count = (
                        builder.load(builder.gep(array.data, [each.index]))
                        for array in (seeds, wanted)
                    )
                    adder.take(_Picker(builder, stream, slots, least, count))

    return numba.void(streams, draws, tile, table, sums, corner), generate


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
        self.counters = variable(builder, first)
        self.wanted = variable(builder, wanted)

    def step(self, target: Any, *, all_wanted: bool = False) -> None:
        builder = self.builder
        counters, wanted = builder.load(self.counters), builder.load(self.wanted)
        pieces = builder.bitcast(emit_mix(builder, counters), _PICKS)
        kept = builder.icmp_unsigned(">=", builder.mul(pieces, self.slots), self.least)
        if not all_wanted:
            most = INT64(PICKS_A_STEP)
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
        builder.store(builder.sub(wanted, builder.zext(taken, INT64)), self.wanted)
        builder.store(builder.add(counters, _WORDS(_OFFSETS[-1])), self.counters)

    def wants_over(self, count: int) -> Any:
        return self.builder.icmp_signed(">", self.builder.load(self.wanted), INT64(count))

    def _spread(self, value: Any, vector: Any) -> Any:
        return repeat(self.builder, self.builder.trunc(value, vector.element), vector.count)


class _Adder:
    """Sums picks `LAG` steps after they are made, so that one stream's end overlaps the next."""

    def __init__(self, builder: Any, tables: list[tuple[Any, int]], finish: Any) -> None:
        self.builder, self.finish = builder, finish
        self.tables = [(table, ir.VectorType(ir.DoubleType(), lanes)) for table, lanes in tables]
        self.totals = [
            [variable(builder, vector(None)) for _ in range(_RUNNING_SUMS)]
            for _, vector in self.tables
        ]
        # A ring of steps, each marked if it ends a stream. It starts with empty ones.
        self.ring = variable(builder, ir.ArrayType(_PICKS, 2 * LAG)(None))
        self.ends = variable(builder, ir.ArrayType(ir.IntType(1), 2 * LAG)(None))
        self.made = variable(builder, INT64(0))

    def take(self, picker: _Picker) -> None:
        builder = self.builder
        test, whole, rest, after = (builder.append_basic_block() for _ in range(4))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(picker.wants_over(PICKS_A_STEP), whole, rest)
        builder.position_at_end(whole)
        self._step(picker, all_wanted=True)
        builder.branch(test)
        builder.position_at_end(rest)
        self._step(picker, all_wanted=False)
        builder.cbranch(picker.wants_over(0), rest, after)
        builder.position_at_end(after)

    def _step(self, picker: _Picker, *, all_wanted: bool) -> None:
        builder = self.builder
        made = _count_up(builder, self.made)
        new, old = (
            [INT64(0), builder.and_(builder.add(made, INT64(lag)), INT64(2 * LAG - 1))]
            for lag in (LAG, 0)
        )
        picker.step(builder.gep(self.ring, new), all_wanted=all_wanted)
        is_last = ir.IntType(1)(0) if all_wanted else builder.not_(picker.wants_over(0))
        builder.store(is_last, builder.gep(self.ends, new))
        picks = builder.bitcast(builder.gep(self.ring, old), _PICKS.element.as_pointer())
        for place in range(PICKS_A_STEP):
            row = builder.zext(builder.load(builder.gep(picks, [INT64(place)])), INT64)
            for (table, vector), running in zip(self.tables, self.totals, strict=True):
                address = builder.gep(table, [builder.mul(row, INT64(vector.count))])
                term = builder.load(builder.bitcast(address, vector.as_pointer()), align=8)
                total = running[place % _RUNNING_SUMS]
                builder.store(builder.fadd(builder.load(total), term), total)
        with builder.if_then(builder.load(builder.gep(self.ends, old))):
            lanes = []
            for (_, vector), running in zip(self.tables, self.totals, strict=True):
                sums = functools.reduce(builder.fadd, map(builder.load, running))
                lanes += [builder.extract_element(sums, INT64(k)) for k in range(vector.count)]
                for total in running:
                    builder.store(vector(None), total)
            self.finish(lanes)


def _count_up(builder: Any, counter: Any) -> Any:
    count = builder.load(counter)
    builder.store(builder.add(count, INT64(1)), counter)
    return count
