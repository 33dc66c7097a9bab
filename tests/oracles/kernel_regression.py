"""Kernel sums in several dimensions and local polynomials, straight from their definitions."""

import itertools
import math
from decimal import Decimal, localcontext

import numpy as np
from scipy.special import logsumexp

# The support's radius in standard deviations, and the density on [-1, 1].
COMPACT = {
    "epanechnikov": (math.sqrt(5), lambda z: 3 / 4 * (1 - z**2)),
    "uniform": (math.sqrt(3), lambda z: 0.5 + 0 * z),
    "triangular": (math.sqrt(6), lambda z: 1 - z),
    "biweight": (math.sqrt(7), lambda z: 15 / 16 * (1 - z**2) ** 2),
    "triweight": (3.0, lambda z: 35 / 32 * (1 - z**2) ** 3),
    "tricube": (math.sqrt(243 / 35), lambda z: 70 / 81 * (1 - z**3) ** 3),
}
KERNELS = ("gaussian", *COMPACT)


def table(x):
    x = np.asarray(x, dtype=float)
    return x.reshape(len(x), -1)


def log_kernels(x, t, bandwidth, kernel="gaussian"):
    """The log of each point's kernel at each query, as (query, point)."""
    offsets = table(x) - table(t)[:, None]
    width = offsets.shape[2]
    if np.ndim(bandwidth) == 2:
        squares = np.einsum("qij,jk,qik->qi", offsets, np.linalg.inv(bandwidth), offsets)
        return -(squares + np.linalg.slogdet(2 * np.pi * np.asarray(bandwidth))[1]) / 2
    h = np.broadcast_to(bandwidth, width)
    if kernel == "gaussian":
        return (-((offsets / h) ** 2) / 2 - np.log(h * math.sqrt(2 * math.pi))).sum(axis=2)
    radius, shape = COMPACT[kernel]
    z = np.abs(offsets) / (radius * h)
    with np.errstate(divide="ignore"):
        return np.log(np.where(z <= 1, shape(z), 0) / (radius * h)).sum(axis=2)


def log_density(x, t, bandwidth, kernel="gaussian", weights=None):
    weights = np.ones(len(x)) if weights is None else weights
    return logsumexp(log_kernels(x, t, bandwidth, kernel) + np.log(weights / weights.sum()), axis=1)


def design(offsets, degree):
    """Monomials in order of degree: 1, then each column, then each pair of columns, and so on."""
    factors = [
        list(columns)
        for total in range(degree + 1)
        for columns in itertools.combinations_with_replacement(range(offsets.shape[1]), total)
    ]
    return np.column_stack([offsets[:, columns].prod(axis=1) for columns in factors])


def smoother(x, t, bandwidth, degree=0, kernel="gaussian", weights=None, term=0):
    """The matrix from y to the coefficient of `term` at each query, by the pseudo-inverse."""
    rows = []
    for point, logs in zip(table(t), log_kernels(x, t, bandwidth, kernel), strict=True):
        roots = np.sqrt(np.exp(logs - logs.max()) * (1 if weights is None else weights))
        rows.append(np.linalg.pinv(design(table(x) - point, degree) * roots[:, None])[term] * roots)
    return np.array(rows)


def left_out_residuals(x, y, bandwidth, degree=0, kernel="gaussian", weights=None):
    residuals = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        others = None if weights is None else weights[rest]
        weighting = smoother(x[rest], x[row : row + 1], bandwidth, degree, kernel, others)
        residuals.append(y[row] - weighting[0] @ y[rest])
    return np.array(residuals)


def precise_gaussian_fit(x, y, point, bandwidth, degree, digits=2000):
    """The normal equations at one query, solved in decimals with so many digits."""
    decimals = np.vectorize(Decimal, otypes=[object])
    with localcontext(prec=digits) as context:
        u = (decimals(table(x)) - decimals(np.atleast_1d(point) * 1.0)) / Decimal(bandwidth)
        logs = -(u * u).sum(axis=1) / 2
        context.prec = 30  # the weights need only their leading digits
        weights = np.array([log.exp() for log in logs - logs.max()])
        context.prec = digits
        terms = design(u, degree)
        system = (terms.T * weights) @ np.column_stack([terms, decimals(y)])
        for step in reversed(range(1, len(system))):
            system[:step] -= np.outer(system[:step, step] / system[step, step], system[step])
        return float(system[0, -1] / system[0, 0])
