"""Long work in short batches, so that Ctrl-C is heard and a bar can move."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from fastnp._core.options import read_flag

# Serial nanoseconds in a batch. Estimates of work are rough, so this is well under a second.
_BATCH_WORK = 2e8
_QUIET_SECONDS = 2.0


def batches(total: int, work_each: float, *, least: int = 1) -> Iterator[tuple[int, int]]:
    """Split `range(total)` into `(start, stop)` pairs; one item takes `work_each` nanoseconds."""
    size = max(least, int(_BATCH_WORK / max(work_each, 1e-3)))
    return ((start, min(start + size, total)) for start in range(0, total, size))


@contextlib.contextmanager
def progress_bar(total: int, progress: bool | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each count of finished items.

    With `progress=None` the bar appears after two seconds, on a terminal or in a notebook.
    """
    if progress is None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        due = time.monotonic() + _QUIET_SECONDS if watched else float("inf")
    else:
        due = 0.0 if read_flag(progress, "progress") else float("inf")
    bar = None
    done = 0

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif time.monotonic() >= due:
            # Made only when due: a short call never pays for tqdm.
            from tqdm.auto import tqdm

            bar = tqdm(total=total, initial=done, unit=f" {unit}", unit_scale=True)

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.close()
