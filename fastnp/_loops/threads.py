"""Jobs that spend most of their time in serial loops, side by side."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from fastnp._loops import build

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Serial nanoseconds that repay starting threads, and that Ctrl-C may have to wait for.
_LEAST_WORK, _MOST_WORK_A_PART = 3e6, 2e8


def map_in_threads(job: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`job` of each item, on as many threads as Numba may use. Ctrl-C waits for those begun."""
    with ThreadPoolExecutor(min(len(items), numba.get_num_threads())) as pool:
        return list(pool.map(job, items))


def run_in_parts(job: Callable[[slice], object], count: int, parts: int, work: float) -> None:
    """`job` of at least `parts` slices of `range(count)`, whose serial time in all is `work`.

    A long loop run this way compiles in half the time that `prange` would take.
    """
    parts = min(max(parts, int(work / _MOST_WORK_A_PART)), count)
    if parts <= 1:
        job(slice(0, count))
        return
    ends = (count * part // parts for part in range(parts + 1))
    slices, launch = list(itertools.starmap(slice, itertools.pairwise(ends))), build._launch
    if work < _LEAST_WORK or numba.get_num_threads() == 1 or not launch.acquire(blocking=False):
        for part in slices:
            job(part)
        return
    try:
        map_in_threads(job, slices)
    finally:
        launch.release()


def balanced_parts(work: float) -> int:
    """Enough parts to keep every thread busy, for a job whose answers do not depend on them."""
    return min(int(2 * work / _LEAST_WORK), 8 * build.MOST_THREADS)
