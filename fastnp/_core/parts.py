"""Long loops over many items, split into batches for Ctrl-C and into parts for the threads."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._core.progress import batches
from fastnp._loops.compiler.build import MOST_THREADS, Loop
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._types import Floats

_PART_WORK = 50_000  # nanoseconds that make a part worth its place
_MOST_PARTS = 64
_MOST_PARTIAL_SUMS = 1 << 22


def fill_in_parts(body: Loop, count: int, work: float, *given: Any) -> None:
    """Run a loop that answers each of `count` items on its own, in `work` nanoseconds."""
    if count * work < 2 * _PART_WORK:
        body(0, 0, count, *given)
        return
    for start, stop in batches(count, work, least=MOST_THREADS):
        total = work * (stop - start)
        parts = min(1 + int(total / _PART_WORK), stop - start, 16 * MOST_THREADS)
        run_in_parts(body, (start, stop), parts, total, *given)


def count_partial_sums(work: float, size: int) -> int:
    """How many sums of this size `work` nanoseconds repay: a power of two."""
    worth = 1 + work / (_PART_WORK + 10 * size)
    return 1 << int(min(worth, _MOST_PARTS, max(2, _MOST_PARTIAL_SUMS // size))).bit_length() - 1


def sum_in_parts(
    body: Loop, count: int, work: float, shape: tuple[int, ...], *given: Any
) -> Floats:
    """The total of a loop that adds items, of `work` nanoseconds each, to its last `sums[part]`.

    The parts depend on the data alone and are added in order, so threads cannot change the total.
    """
    parts = count_partial_sums(work * count, math.prod(shape))
    sums = np.zeros((parts, *shape))
    if parts == 1:
        body(0, 0, count, *given, sums)
        return sums[0]
    for start, stop in batches(count, work):
        run_in_parts(body, (start, stop), parts, work * (stop - start), *given, sums)
    return sums.sum(axis=0)
