"""What fastnp raises and warns, beyond `ValueError` and `TypeError`."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class ConvergenceError(RuntimeError):
    """A solver could not certify its answer."""


class NoRowsError(ValueError):
    """No row is left, once those with a missing value or no weight are dropped."""


class OptionError(ValueError):
    """An option is wrong, whatever the data."""


@contextlib.contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect this thread's messages to `warn`, in place of issuing them."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def warn(message: str) -> None:
    """Issue a `RuntimeWarning` that points at the user's call."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastnp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
