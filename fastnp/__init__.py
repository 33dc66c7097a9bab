"""Exact, fast nonparametric statistics."""

from fastnp._core.errors import ConvergenceError
from fastnp._regression.bases.linear import Linear

__all__ = [
    "ConvergenceError",
    "Linear",
]
