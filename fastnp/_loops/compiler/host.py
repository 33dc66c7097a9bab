"""States of the calling program in which a parallel launch would kill it."""

from __future__ import annotations

import functools
import threading
import weakref
from pathlib import Path
from typing import Any

import numba
from numba.core.registry import cpu_target
from numba.extending import is_jitted

# In Linux's /proc/self/stat: the place of the flags after the command's name, and PF_FORKNOEXEC.
_FLAGS_FIELD, _FORKED = 6, 0x40


def inherited_threads() -> bool:
    """Whether this is a forked process in which Numba's threads may be its parent's."""
    if _layer() is None:
        return False
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:  # not Linux, so not GNU OpenMP
        return False
    return bool(int(fields[_FLAGS_FIELD]) & _FORKED)


def may_collide() -> bool:
    """Whether another thread could launch a parallel loop of its own under the workqueue layer."""
    if threading.active_count() == 1 or _layer() != "workqueue":
        return False
    return _has_parallel_functions(len(cpu_target.typing_context._globals))


@functools.lru_cache(maxsize=1)
def _has_parallel_functions(registered: int) -> bool:
    """Searched again only when the number of `registered` functions changes."""
    return bool(_parallel_functions())


def _parallel_functions() -> list[Any]:
    """Those with `parallel=True`. Our own builds have a dictionary there."""
    known = list(cpu_target.typing_context._globals)
    functions: list[Any] = [one() for one in known if isinstance(one, weakref.ref)]
    return [
        one for one in filter(is_jitted, functions) if one.targetoptions.get("parallel") is True
    ]


def _layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:  # not started
        return None
