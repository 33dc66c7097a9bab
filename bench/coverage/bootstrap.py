"""How often each 95% bootstrap interval holds the truth: `python -m bench.coverage.bootstrap`."""

import warnings

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

import fastnp as fnp

SIMULATIONS, RESAMPLES = 2000, 999
METHODS = ("bca", "percentile", "basic", "normal", "studentized")


def clustered(rng, count, *, declared=True):
    """Clusters of 1 to 19 rows, which share half of the variance."""
    clusters = np.repeat(np.arange(count), rng.integers(1, 20, count))
    x = rng.normal(size=count)[clusters] + rng.normal(size=clusters.size)
    return {"data": x, "clusters": clusters if declared else None}


def skewed_clusters(rng, *, compared=False, **options):
    """16 of those clusters, made lognormal; to be compared, every other one is doubled."""
    arguments = clustered(rng, 16) | options
    arguments["data"] = np.exp(arguments["data"] / np.sqrt(2))
    if compared:
        arguments["groups"] = arguments["clusters"] % 2
        arguments["data"] *= 2 - arguments["groups"]
    return arguments


def surveyed(rng, strata):
    """Two of those clusters in each stratum."""
    arguments = clustered(rng, 2 * strata)
    return arguments | {"strata": arguments["clusters"] // 2}


def autocorrelated(rng, n, block_length):
    """AR(1) with coefficient 0.5, after a burn-in."""
    x = lfilter([1], [1, -0.5], rng.normal(size=n + 50))[50:]
    return {"data": x, "block_length": block_length}


def correlated(rng, n):
    return {"data": rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]], "statistic": "correlation"}


# Title: the true value, and the arguments of one call.
SCENARIOS = {
    "Mean of 30 exponentials": (1, lambda rng: {"data": rng.exponential(size=30)}),
    "Mean of 300 lognormals": (np.exp(0.5), lambda rng: {"data": rng.lognormal(size=300)}),
    "Variance of 100 exponentials": (
        1,
        lambda rng: {"data": rng.exponential(size=100), "statistic": "var"},
    ),
    "Median of 100 lognormals": (
        1,
        lambda rng: {"data": rng.lognormal(size=100), "statistic": "median"},
    ),
    "Correlation 0.6, 50 pairs": (0.6, lambda rng: correlated(rng, 50)),
    "Mean of 15 clusters": (0, lambda rng: clustered(rng, 15)),
    "Mean of 60 clusters": (0, lambda rng: clustered(rng, 60)),
    "Mean of 15 clusters, taken as rows": (0, lambda rng: clustered(rng, 15, declared=False)),
    "Mean of an AR(1) series of 400, blocks of 12": (0, lambda rng: autocorrelated(rng, 400, 12)),
    "Mean of an AR(1) series of 400, taken as rows": (
        0,
        lambda rng: autocorrelated(rng, 400, None),
    ),
    "0.8 quantile of 16 lognormal clusters": (
        np.exp(ndtri(0.8)),
        lambda rng: skewed_clusters(rng, statistic="quantile", q=0.8),
    ),
    "Ratio of the means of 8 and 8 lognormal clusters": (
        2,
        lambda rng: skewed_clusters(rng, compared=True, contrast="ratio"),
    ),
    "Mean of 30 strata of two clusters": (0, lambda rng: surveyed(rng, 30)),
}


def coverage(truth, arguments, rng):
    covered = np.zeros(len(METHODS))
    for _ in range(SIMULATIONS):
        result = fnp.bootstrap(**arguments(rng), n_resamples=RESAMPLES, studentize=True, rng=rng)
        intervals = (result.confidence_interval(method=method) for method in METHODS)
        covered += [low <= truth <= high for low, high in intervals]
    return 100 * covered / SIMULATIONS


def main():
    warnings.filterwarnings("ignore", ".*standard error that is zero")
    print(f"| Data | {' | '.join(METHODS)} |\n|---|{'--:|' * len(METHODS)}")
    for seed, (title, (truth, arguments)) in enumerate(SCENARIOS.items()):
        shares = coverage(truth, arguments, np.random.default_rng(seed))
        print(f"| {title} | {' | '.join(f'{share:.1f}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
