"""Jobs that spend most of their time in serial loops, side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def map_in_threads(job: Callable[[Item], Answer], items: Sequence[Item]) -> list[Answer]:
    """`job` of each item, on as many threads as Numba may use. Ctrl-C waits for those begun."""
    with ThreadPoolExecutor(min(len(items), numba.get_num_threads())) as pool:
        return list(pool.map(job, items))
