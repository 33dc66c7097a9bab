"""The bootstrap. Answers are interval ends, which agree within simulation error."""

import functools
import warnings

import numba
import numpy as np

import fastnp as fnp
from bench.case import Case, Peer

# SciPy is fastest with batches that stay in the cache.
SCIPY_BATCH_VALUES = 1 << 18
BLOCK_LENGTH = 10


def same_interval(ours, theirs):
    """Each end within a fifth of the width: with 1,000 replicates its error is a thirtieth."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=0.2 * (ours[1] - ours[0]))


def replicates_of(rows):
    return lambda rng, size: {"x": rng.lognormal(sigma=0.5, size=rows), "count": size}


def correlated(rng, size):
    return {"x": rng.normal(size=(1000, 2)) @ [[1, 0.5], [0, 1]], "count": size}


def series(rng, size):
    return {"x": np.convolve(rng.normal(size=1004), np.ones(5), "valid"), "count": size}


def metrics(rng, size):
    return {"x": rng.lognormal(size=(size, 20)), "groups": rng.integers(0, 3, size), "control": 0}


def in_strata(rng, size):
    return {"x": rng.lognormal(size=size), "strata": rng.integers(0, 4, size)}


def columns(rng, size):
    return {"x": rng.lognormal(size=(size, 2))}


def counted(rng, size):
    return {"x": rng.lognormal(size=size), "counts": rng.poisson(60, size)}


def default_interval(statistic, x, **design):
    return fnp.bootstrap(x, statistic, rng=0, **design).confidence_interval()


def plainly(statistic, x, strata=None, counts=None, **arms):
    return default_interval(statistic, x if x.ndim == 1 else x[:, 0], **arms)


def ours(statistic, method="bca", **options):
    def run(x, count):
        result = fnp.bootstrap(x, statistic, n_resamples=count, rng=0, **options)
        return result.confidence_interval(method=method)

    return run


def foostrap(statistic, method="BCa", **options):
    def run(x, count):
        from foostrap import foostrap

        with warnings.catch_warnings(action="ignore"):
            found = foostrap(x, None, statistic, 0.5, count, ci_method=method, random_state=0)
        return found.ci

    return Peer("foostrap", run, same_interval, **options)


def scipy(statistic, method="BCa", vectorized=True, **options):
    def run(x, count):
        from scipy.stats import bootstrap

        batch = max(1, SCIPY_BATCH_VALUES // x.size)
        settings = {"vectorized": vectorized, "batch": batch, "method": method, "rng": 0}
        return bootstrap((x,), statistic, n_resamples=count, **settings).confidence_interval

    return Peer("SciPy", run, same_interval, **options)


def arch(statistic, *block_length):
    def run(x, count):
        from arch.bootstrap import IIDBootstrap, StationaryBootstrap

        scheme = StationaryBootstrap if block_length else IIDBootstrap
        return scheme(*block_length, x, seed=0).conf_int(statistic, count, "percentile")

    return Peer("arch", run, same_interval)


def on_one_thread(run, **data):
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        return run(**data)
    finally:
        numba.set_num_threads(threads)


def mean_deviation(x, axis=None):
    return np.abs(x - x.mean(axis=axis, keepdims=True)).mean(axis=axis)


@numba.njit
def compiled_mean_deviation(x):
    centre, total = x.mean(), 0.0
    for value in x:
        total += abs(value - centre)
    return total / x.size


MEAN = ours("mean", "percentile")
CASES = [
    Case(
        "bootstrap_mean",
        "Bootstrap mean, n = 1,000, 10⁶ replicates",
        replicates_of(1000),
        size=10**6,
        small=2000,
        run=MEAN,
        peers=[foostrap("mean", "percentile"), scipy(np.mean, "percentile", slow=True)],
        target=5,
    ),
    Case(
        "bootstrap_median",
        "Bootstrap median with BCa, n = 1,000, 10⁶ replicates",
        replicates_of(1000),
        size=10**6,
        small=2000,
        run=ours("median"),
        # The peers' BCa is undefined or slower here, so they are timed without it.
        peers=[
            foostrap("quantile", "percentile", slow=True),
            scipy(np.median, "percentile", slow=True),
        ],
        target=100,
    ),
    Case(
        "bootstrap_correlation",
        "Bootstrap correlation with BCa, n = 1,000, 10⁵ replicates",
        correlated,
        size=10**5,
        small=2000,
        run=ours("correlation"),
        peers=[foostrap("pearson")],
        target=4,
    ),
    Case(
        "bootstrap_large",
        "Bootstrap mean with BCa, n = 10⁶, 1,000 replicates",
        lambda rng, size: {"x": rng.lognormal(size=size), "count": 1000},
        size=10**6,
        small=20_000,
        run=ours("mean"),
        peers=[foostrap("mean", slow=True)],
        target=10,
    ),
    Case(
        "bootstrap_binary",
        "Bootstrap mean of 0/1 data with BCa, n = 10⁶, 9,999 replicates",
        lambda rng, size: {"x": (rng.random(size) < 0.1).astype(float), "count": 9999},
        size=10**6,
        small=20_000,
        run=ours("mean"),
        peers=[foostrap("mean")],
    ),
    Case(
        "bootstrap_compiled",
        "Bootstrap of a user's compiled statistic with BCa, n = 1,000, 9,999 replicates",
        replicates_of(1000),
        size=9999,
        small=2000,
        run=ours(compiled_mean_deviation),
        peers=[scipy(mean_deviation)],
        target=3,
    ),
    Case(
        "bootstrap_python",
        "Bootstrap of a Python statistic, n = 1,000, 9,999 replicates",
        replicates_of(1000),
        size=9999,
        small=2000,
        run=ours(mean_deviation, "percentile"),
        peers=[scipy(mean_deviation, "percentile", vectorized=False), arch(mean_deviation)],
        target=1,
    ),
    Case(
        "bootstrap_blocks",
        "Stationary block bootstrap of the mean, n = 1,000, 9,999 replicates",
        series,
        size=9999,
        small=2000,
        run=ours("mean", "percentile", block_length=BLOCK_LENGTH),
        peers=[arch(np.mean, BLOCK_LENGTH)],
        target=20,
    ),
    Case(
        "bootstrap_threads",
        "Bootstrap mean on all threads, n = 1,000, 10⁶ replicates",
        replicates_of(1000),
        size=10**6,
        small=2000,
        run=MEAN,
        peers=[Peer("one thread", functools.partial(on_one_thread, MEAN))],
        target=1.8,
    ),
    Case(
        "bootstrap_small",
        "Default bootstrap interval, n = 100",
        replicates_of(100),
        size=9999,
        small=2000,
        run=ours("mean", "auto"),
        peers=[foostrap("mean"), scipy(np.mean)],
        target=4,
    ),
    *(
        Case(
            f"bootstrap_{name}",
            title,
            data,
            size,
            small=2000,
            run=functools.partial(default_interval, statistic),
            peers=[Peer("fastnp on one plain column", functools.partial(plainly, statistic), None)],
            target=target,
        )
        for name, title, data, size, statistic, target in [
            ("metrics", "Bootstrap of 20 metrics, 3 arms, 10⁵ rows", metrics, 10**5, "mean", 0.2),
            ("strata", "Bootstrap median in 4 strata, 10⁶ rows", in_strata, 10**6, "median", 0.1),
            ("columns", "Bootstrap median of 2 columns, 10⁶ rows", columns, 10**6, "median", 0.1),
            ("counts", "Bootstrap mean with counts near 60, 10⁵ rows", counted, 10**5, "mean", 0.1),
        ]
    ),
]
