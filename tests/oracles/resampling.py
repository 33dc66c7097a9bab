"""Each named statistic as an obvious function, and BCa written out."""

import numpy as np
from scipy import stats


def correlation(x, y):
    x, y = x - x[0], y - y[0]
    x, y = x - x.mean(), y - y.mean()
    with np.errstate(invalid="ignore"):
        return (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum())


def slope(x, y):
    x, y = x - x.mean(), y - y.mean()
    return (x * y).sum() / (x * x).sum()


# Name: the function, the number of arrays that it takes, and its options.
NAMED = {
    "mean": (lambda x: x.mean(axis=0), 1, {}),
    "var": (lambda x: (x - x[0]).var(axis=0, ddof=1), 1, {}),
    "std": (lambda x: x.std(axis=0, ddof=1), 1, {}),
    "median": (lambda x: np.median(x, axis=0), 1, {}),
    "quantile": (lambda x: np.quantile(x, [0.9, 0.2, 0.21], axis=0), 1, {"q": [0.9, 0.2, 0.21]}),
    "trimmed_mean": (lambda x: stats.trim_mean(x, 0.2), 1, {"q": 0.2}),
    "correlation": (correlation, 2, {}),
    "slope": (slope, 2, {}),
    "ratio": (lambda x, y: x.sum() / y.sum(), 2, {}),
}


def bca(replicates, estimate, jackknives, level=0.95):
    """`jackknives` has the leave-one-out values of each independent sample."""
    u = np.concatenate([(len(v) - 1) / len(v) * (np.mean(v) - np.array(v)) for v in jackknives])
    a = (u**3).sum() / (6 * (u**2).sum() ** 1.5)
    z0 = stats.norm.ppf(((replicates < estimate).mean() + (replicates <= estimate).mean()) / 2)
    z = z0 + stats.norm.ppf([(1 - level) / 2, (1 + level) / 2])
    return np.quantile(replicates, stats.norm.cdf(z0 + z / (1 - a * z)))
