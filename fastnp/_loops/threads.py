"""Calls of one serial loop side by side, for a loop too large to compile a second time."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba

# Nanoseconds of work that repay starting a thread.
_THREAD_WORK = 1e6


def in_threads(job: Callable[[slice], None], items: int, work: float) -> None:
    """Call `job` on slices that cover `range(items)`, on as many threads as Numba may use."""
    threads = min(items, int(work / _THREAD_WORK))
    if threads < 2 or (threads := min(threads, numba.get_num_threads())) < 2:
        return job(slice(items))
    ends = [items * thread // threads for thread in range(threads + 1)]
    own, *others = itertools.starmap(slice, itertools.pairwise(ends))
    with ThreadPoolExecutor(len(others)) as pool:
        results = pool.map(job, others)
        job(own)
        list(results)
    return None
