"""Kernels from their textbook formulas, and sums over every pair of point and query."""

import numpy as np
from scipy.special import logsumexp

# The density on [-1, 1], and its variance.
COMPACT = {
    "epanechnikov": (lambda z: 3 / 4 * (1 - z**2), 1 / 5),
    "uniform": (lambda z: np.full_like(z, 1 / 2), 1 / 3),
    "triangular": (lambda z: 1 - z, 1 / 6),
    "biweight": (lambda z: 15 / 16 * (1 - z**2) ** 2, 1 / 7),
    "triweight": (lambda z: 35 / 32 * (1 - z**2) ** 3, 1 / 9),
    "tricube": (lambda z: 70 / 81 * (1 - z**3) ** 3, 35 / 243),
}
NAMES = ("gaussian", *COMPACT)


def kernel(name, u):
    if name == "gaussian":
        return np.exp(-(np.minimum(np.abs(u), 100) ** 2) / 2) / np.sqrt(2 * np.pi)
    shape, variance = COMPACT[name]
    z = np.abs(u) * np.sqrt(variance)
    return np.where(z <= 1, shape(np.minimum(z, 1)), 0) * np.sqrt(variance)


def offsets(x, t, h):
    return (np.asarray(x, dtype=float) - np.asarray(t, dtype=float)[:, None]) / h


def pdf(x, t, h, name="gaussian", weights=None):
    return np.average(kernel(name, offsets(x, t, h)), axis=1, weights=weights) / h


def gaussian_logpdf(x, t, h, weights=None):
    shares = np.ones(len(x)) / len(x) if weights is None else weights / np.sum(weights)
    exponents = -(offsets(x, t, h) ** 2) / 2
    return logsumexp(exponents, b=shares, axis=1) - np.log(h * np.sqrt(2 * np.pi))


def awkward_samples(rng, n):
    """Data of several shapes, each with a sensible bandwidth."""
    normal = rng.standard_normal(n)
    return {
        "normal": (normal, 0.2),
        "sorted": (np.sort(normal), 0.05),
        "rounded": (np.round(normal, 1), 0.13),
        "cauchy": (rng.standard_cauchy(n), 0.1),
        "outlier": (np.append(normal[1:], 1e12), 0.3),
        "clusters": (normal + 4096 * rng.integers(0, 4, n), 0.25),
        "timestamps": (1.7e9 + normal, 0.1),
        "narrow": (rng.random(n), 1e-3),
        "isolated": (normal, 1e-20),
        "wide": (normal, 50.0),
        "tiny": (normal * 1e-200, 1e-201),
        "huge": (normal * 1e200, 1e199),
    }


SHAPES = tuple(awkward_samples(np.random.default_rng(0), 2))
