"""Jobs that spend most of their time outside Numba, in HiGHS or NumPy, side by side."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from fastnp._loops.compiler import build

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@functools.cache
def _pool() -> ThreadPoolExecutor:
    """Used only under the launch lock, so by one caller at a time and never after a fork."""
    return ThreadPoolExecutor(build.MOST_THREADS)


def free_threads() -> int:
    """How many threads a launch would have now."""
    return 1 if build._launch.locked() else int(numba.get_num_threads())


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
