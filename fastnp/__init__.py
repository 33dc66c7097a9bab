"""Exact, fast nonparametric statistics."""

from fastnp._core.errors import ConvergenceError
from fastnp._regression.bases.additive import Additive
from fastnp._regression.bases.linear import Linear
from fastnp._regression.bases.series import Fourier, Legendre
from fastnp._regression.bases.spline import BSpline

__all__ = [
    "Additive",
    "BSpline",
    "ConvergenceError",
    "Fourier",
    "Legendre",
    "Linear",
]
