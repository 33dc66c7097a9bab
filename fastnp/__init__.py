"""Exact, fast nonparametric statistics."""

from fastnp._core.errors import ConvergenceError

__all__ = [
    "ConvergenceError",
]
