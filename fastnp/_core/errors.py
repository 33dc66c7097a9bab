"""What fastnp raises and warns, beyond `ValueError` and `TypeError`."""

from __future__ import annotations

import sys
import warnings


class ConvergenceError(RuntimeError):
    """A solver could not certify its answer."""


class NoRowsError(ValueError):
    """No row is left, once those with a missing value or no weight are dropped."""


def warn(message: str) -> None:
    """Issue a `RuntimeWarning` that points at the user's call."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("fastnp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
