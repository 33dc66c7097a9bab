"""Least squares the slow and obvious way."""

from fractions import Fraction

import numpy as np
import scipy.interpolate


def exact_least_squares(design, y):
    """Coefficients and model standard errors, by elimination in rational arithmetic."""
    design, y = (np.vectorize(Fraction, otypes=[object])(array) for array in (design, y))
    n, p = design.shape
    table = np.column_stack([design.T @ design, design.T @ y, np.eye(p, dtype=int)])
    for j in range(p):
        table[j] = table[j] / table[j, j]
        others = np.arange(p) != j
        table[others] -= np.outer(table[others, j], table[j])
    residuals = y - design @ table[:, p]
    variances = np.diag(table[:, p + 1 :]) * (residuals @ residuals) / (n - p)
    return table[:, p].astype(float), np.sqrt(variances.astype(float))


def cubic_splines(breaks):
    """SciPy's cubic B-splines as one vector function, and the matrix of ∫f''² by Simpson's rule."""
    knots = np.r_[[breaks[0]] * 3, breaks, [breaks[-1]] * 3]
    splines = scipy.interpolate.BSpline(knots, np.eye(len(breaks) + 2), 3)
    left, right, widths = splines(breaks[:-1], 2), splines(breaks[1:], 2), np.diff(breaks)
    middle = (left + right) / 2
    return splines, sum(k / 6 * (f.T * widths @ f) for k, f in [(1, left), (4, middle), (1, right)])


def penalised(design, y, penalty, weights=1.0):
    """Coefficients, (Φ'WΦ + penalty)⁻¹ and the diagonal of the hat matrix."""
    inverse = np.linalg.inv(design.T * weights @ design + penalty)
    return (
        inverse @ (design.T @ (weights * y)),
        inverse,
        weights * np.diag(design @ inverse @ design.T),
    )


def standardised(x):
    """Centred columns of deviation 1, or 0 if constant but for rounding; and their deviations."""
    centred = x - np.median(x, axis=0)
    centred -= centred.mean(axis=0)
    deviations = centred.std(axis=0) * (np.ptp(x, axis=0) > 1e-15 * np.abs(x).max(axis=0))
    return centred / np.where(deviations > 0, deviations, np.inf), deviations


def projection(x, y):
    """Fitted values and leverages of a linear fit, by the SVD of the standardised columns."""
    columns, deviations = standardised(x)
    rounding = np.spacing(np.abs(x).max(axis=0)) / np.where(deviations > 0, deviations, np.inf)
    vectors, values, turns = np.linalg.svd(columns / np.sqrt(len(x)), full_matrices=False)
    vectors = vectors[:, values > np.abs(turns) @ (1e-11 + rounding)]
    centred = y - y.mean()
    return y.mean() + vectors @ (centred @ vectors), 1 / len(x) + np.square(vectors).sum(axis=1)
