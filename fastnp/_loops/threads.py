"""Jobs that spend most of their time in serial loops, side by side."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from fastnp._loops import build

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Serial nanoseconds that repay waking threads, and that Ctrl-C may have to wait for.
_LEAST_WORK, _MOST_WORK_A_PART = 1e6, 2e8


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Used only under the launch lock, so by one caller at a time and never after a fork."""
    return ThreadPoolExecutor(build.MOST_THREADS)


def map_in_threads(job: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`job` of each item, on as many threads as Numba may use. Ctrl-C waits for those begun."""
    launch = build._launch
    if len(items) < 2 or not launch.acquire(blocking=False):
        return [job(item) for item in items]
    answers, waiting = {}, iter(range(len(items)))

    def work() -> None:
        try:
            for index in waiting:
                answers[index] = job(items[index])
        finally:
            collections.deque(waiting, 0)  # after an error, no thread begins another

    try:
        others = [_pool().submit(work) for _ in range(min(len(items), numba.get_num_threads()) - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()
    finally:
        launch.release()
    return [answers[index] for index in range(len(items))]


def run_in_parts(job: Callable[[slice], object], count: int, parts: int, work: float) -> None:
    """`job` of at least `parts` slices of `range(count)`, whose serial time in all is `work`.

    A long loop run this way compiles in half the time that `prange` would take. But OpenMP's
    threads spin for milliseconds after a `prange`, so it should not closely follow one.
    """
    parts = min(max(parts, int(work / _MOST_WORK_A_PART)), count)
    if parts <= 1:
        job(slice(0, count))
        return
    ends = (count * part // parts for part in range(parts + 1))
    slices = list(itertools.starmap(slice, itertools.pairwise(ends)))
    if work >= _LEAST_WORK:
        map_in_threads(job, slices)
    else:
        for part in slices:
            job(part)


def balanced_parts(work: float) -> int:
    """Enough parts to keep every thread busy, for a job whose answers do not depend on them."""
    return min(int(2 * work / _LEAST_WORK), 8 * build.MOST_THREADS)
