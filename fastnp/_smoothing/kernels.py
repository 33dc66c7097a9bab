"""The table of kernels. Each has mass 1 and variance 1, so a bandwidth is a standard deviation.

With z = u / scale, the Gaussian is height·exp(-z²/2), and every other kernel is
height·(1 - |z|^inner)^outer for |z| <= 1.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.options import read_choice
from fastnp._types import Floats

# Standard deviations at which a Gaussian has fallen to 3e-20 of its height.
GAUSSIAN_REACH = 9.5
# A smaller share of a variance is within its error.
_LEAST_OVERLAP = 1e-8


class Kernel(NamedTuple):
    """A function of u = (x - t) / bandwidth."""

    name: str
    inner: int  # 0 for the Gaussian
    outer: int
    scale: float
    height: float

    @property
    def compact(self) -> bool:
        """Whether the kernel is 0 beyond `scale`."""
        return self.inner > 0

    @property
    def reach(self) -> float:
        """The |u| beyond which the kernel is 0, or negligible beside its height."""
        return self.scale if self.compact else GAUSSIAN_REACH * self.scale

    @property
    def roughness(self) -> float:
        """The integral of K²."""
        return self.squared().moment(0)

    def __call__(self, u: Any) -> Floats:
        """K(u)."""
        z = np.minimum(np.abs(u), 40 * self.scale) / self.scale  # past 40, exp underflows
        if not self.compact:
            return self.height * np.exp(-z * z / 2)
        return self.height * (z <= 1) * np.maximum(1 - z**self.inner, 0) ** self.outer

    def overlaps(self, lag: float, gain: Any = 1.0) -> Any:
        """Whether two kernels `lag` apart, each times `gain`, have a product that counts."""
        if self.compact:
            return np.full(np.shape(gain), lag <= 2 * self.reach)[()]
        return 2 * np.log(gain) - lag * lag / 4 > math.log(_LEAST_OVERLAP)

    def squared(self) -> Kernel:
        """K², which is of the same family."""
        scale = self.scale if self.compact else self.scale / math.sqrt(2)
        return Kernel(self.name, self.inner, 2 * self.outer, scale, self.height**2)

    def moment(self, power: int) -> float:
        """The integral of |u|^power·K(u)."""
        if self.compact:
            first, second = (power + 1) / self.inner, self.outer + 1
            beta = math.gamma(first) * math.gamma(second) / math.gamma(first + second)
            integral = 2 * beta / self.inner
        else:
            integral = 2 ** ((power + 1) / 2) * math.gamma((power + 1) / 2)
        return self.height * self.scale ** (power + 1) * integral

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
        """Random values whose density is the kernel."""
        if not self.compact:
            return self.scale * rng.standard_normal(size)
        distance = rng.beta(1 / self.inner, self.outer + 1, size) ** (1 / self.inner)
        return np.copysign(self.scale * distance, rng.random(size) - 0.5)


def _standardised(name: str, inner: int, outer: int) -> Kernel:
    shape = Kernel(name, inner, outer, scale=1.0, height=1.0)
    # Rounded variances are simple fractions, whose roots then equal those that users write.
    scale = math.sqrt(round(shape.moment(0) / shape.moment(2), 14))
    return Kernel(name, inner, outer, scale, 1 / (scale * shape.moment(0)))


KERNELS = {
    name: _standardised(name, inner, outer)
    for name, inner, outer in (
        ("gaussian", 0, 0),
        ("epanechnikov", 2, 1),
        ("uniform", 2, 0),
        ("triangular", 1, 1),
        ("biweight", 2, 2),
        ("triweight", 2, 3),
        ("tricube", 3, 3),
    )
}
GAUSSIAN = KERNELS["gaussian"]


def read_kernel(kernel: Any) -> Kernel:
    """The kernel of this name."""
    return KERNELS[read_choice(kernel, "kernel", KERNELS)]
