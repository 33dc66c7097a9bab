"""One BLAS thread for the length of a fit.

A fit makes many small factorisations. NumPy and SciPy each bring a pool of BLAS threads, which spin
between calls and starve each other and Numba's. They would also make bits depend on the machine.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# The limit belongs to the process, so only the first of overlapping fits sets and restores it.
_limited = threading.Lock()


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401 (only a loaded BLAS is found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def on_one_blas_thread(fit: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """The program's own setting is back afterwards."""

    # Not contextlib's decorator: warnings would take its frame for the user's.
    @functools.wraps(fit)
    def limited(*args: Parameters.args, **options: Parameters.kwargs) -> Result:
        if not _limited.acquire(blocking=False):
            return fit(*args, **options)
        try:
            with _libraries().limit(limits=1):
                return fit(*args, **options)
        finally:
            _limited.release()

    return limited
