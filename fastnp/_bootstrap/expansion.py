"""The levels at which the default interval reads the replicates. All of it works on arrays.

Replicates vary as if the standard error were known and its divisor were m. Hesterberg's (2015)
expanded interval undoes both, by reading them at √(m/(m - 1)) times Student's t in place of a
normal score. Its degrees of freedom here are Satterthwaite's (1946), which heavy tails lower.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

# One outlier makes the sample's kurtosis huge just where the interval is already wide. So a degree
# of freedom takes at most this many units, as it does for the mean of a kurtosis of 33.
_MOST_UNITS_A_DEGREE = 16
# A level is read from the replicates only if this many lie beyond it.
_LEAST_BEYOND = 2
_QUARTILE = 0.25


def degrees_of_freedom(units: Any, normal_df: Any, excess: Any) -> Any:
    """2 / the relative variance of a variance. `excess` is the estimate's excess kurtosis."""
    df = 1 / (1 / normal_df + np.maximum(excess, 0) / 2)
    return np.minimum(np.maximum(df, units / _MOST_UNITS_A_DEGREE), normal_df)


def reach(units: Any, n_resamples: Any) -> Any:
    """The largest normal score at which replicates can be trusted.

    A mean of m units ends near √m errors. Well before that, its tail is set by chance skewness.
    """
    tail = np.minimum(_LEAST_BEYOND / n_resamples, _QUARTILE)
    return np.minimum(np.cbrt(units), -scipy.special.ndtri(tail))


def expanded_scores(level: Any, widening: Any, df: Any, reach: Any) -> tuple[Any, Any]:
    """The normal score to read for an end at `level`, and the factor to stretch that end by."""
    score = widening * scipy.special.stdtrit(df, level)
    stretch = np.maximum(abs(score) / reach, 1)
    return score / stretch, stretch


@np.errstate(divide="ignore")
def bca_level(score: Any, bias: Any, acceleration: Any) -> Any:
    """Efron's (1987) Φ(z₀ + w / (1 - aw)), with w = z₀ + score. Past its pole it stays 0 or 1."""
    shifted = bias + score
    return scipy.special.ndtr(bias + shifted / np.maximum(1 - acceleration * shifted, 0))
