"""The change of coordinates that turns a Gaussian with any covariance into a product kernel."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats


@loop(writes="z")
def whiten(x: Floats, centre: Floats, factor: Floats, z: Floats) -> None:
    """Solve factor·z = x - centre for each row. Only a NaN in x gives a NaN."""
    for point in range(len(x)):
        for row in range(centre.size):
            rest = x[point, row] - centre[row]
            for k in range(row):
                rest -= factor[row, k] * z[point, k]
            has_overflowed = np.isnan(rest) and not np.isnan(x[point, row])
            z[point, row] = np.inf if has_overflowed else rest / factor[row, row]
