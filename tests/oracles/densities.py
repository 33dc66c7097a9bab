"""Divergences in closed form."""

import numpy as np
from scipy import special


def step_heights(counts, edges, t):
    """The density of a histogram, by searching its edges."""
    return np.pad(counts / np.diff(edges) / np.sum(counts), 1)[np.searchsorted(edges, t, "right")]


def between_steps(first, second):
    """The relative entropy and the squared error of two histograms, each `(counts, edges)`."""
    edges = np.union1d(first[1], second[1])
    p, q = (step_heights(*steps, edges[:-1]) for steps in (first, second))
    return special.rel_entr(p, q) @ np.diff(edges), (p - q) ** 2 @ np.diff(edges)


def steps_from_normal(counts, edges, mean, deviation):
    """The relative entropy and the squared error of a histogram from a normal density."""
    z, shares = (edges - mean) / deviation, counts / np.sum(counts)
    heights = shares / np.diff(z)
    squares = (z[1:] ** 2 + z[1:] * z[:-1] + z[:-1] ** 2) / 3
    entropy = special.xlogy(shares, heights).sum() + shares @ (squares + np.log(2 * np.pi)) / 2
    error = heights @ (shares - 2 * np.diff(special.ndtr(z))) + 1 / np.sqrt(4 * np.pi)
    return entropy, error / deviation


def polygons_squared_error(first, second):
    """The squared error of two continuous broken lines, each `(t, heights)`."""
    t = np.union1d(first[0], second[0])
    gaps = np.interp(t, *first) - np.interp(t, *second)
    return np.diff(t) @ (gaps[1:] ** 2 + gaps[1:] * gaps[:-1] + gaps[:-1] ** 2) / 3


def normal_mixtures_squared_error(first, second):
    """The squared error of two mixtures, each `(centres, deviation)` with equal weights."""

    def product(one, other):
        deviation = np.hypot(one[1], other[1])
        z = np.subtract.outer(one[0], other[0]) / deviation
        return np.exp(-z * z / 2).mean() / deviation / np.sqrt(2 * np.pi)

    return product(first, first) - 2 * product(first, second) + product(second, second)


def beta_kl(a, b, c, d):
    """KL(Beta(a, b) ‖ Beta(c, d))."""
    shifts = np.array([a - c, b - d]) @ (special.digamma([a, b]) - special.digamma(a + b))
    return special.betaln(c, d) - special.betaln(a, b) + shifts


def gamma_kl(a, scale, b, other_scale):
    """KL(Gamma(a, scale) ‖ Gamma(b, other_scale))."""
    shapes = (a - b) * special.digamma(a) - special.gammaln(a) + special.gammaln(b)
    return shapes + b * np.log(other_scale / scale) + a * (scale / other_scale - 1)
