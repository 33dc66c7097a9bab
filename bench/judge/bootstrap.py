"""How often the bootstrap's 95% intervals hold the truth, and its 5% tests reject on A/A data."""

import warnings

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri

import fastnp as fnp
from bench.judge.markdown import table

SAMPLES, RESAMPLES = 2000, 1999
TEXTBOOK = ("bca", "percentile", "basic", "normal", "studentized")
# An interval that covers this often is one to compare widths with.
COVERS = 0.92


def clustered(rng, count):
    """Clusters of 1 to 19 rows, which share half of the variance."""
    clusters = np.repeat(np.arange(count), rng.integers(1, 20, count))
    x = rng.normal(size=count)[clusters] + rng.normal(size=clusters.size)
    return {"data": x, "clusters": clusters}


def skewed_clusters(rng, *, compared=False, **options):
    """16 of those clusters, made lognormal; to be compared, they alternate between two groups."""
    arguments = clustered(rng, 16) | options
    arguments["data"] = np.exp(arguments["data"] / np.sqrt(2))
    return arguments | ({"groups": arguments["clusters"] % 2} if compared else {})


def surveyed(rng, strata):
    """Two of those clusters in each stratum."""
    arguments = clustered(rng, 2 * strata)
    return arguments | {"strata": arguments["clusters"] // 2}


def series(rng, n, coefficient, block_length, **options):
    """AR(1), after a burn-in."""
    x = lfilter([1], [1, -coefficient], rng.normal(size=n + 50))[50:]
    return {"data": x, "block_length": block_length, **options}


def autocorrelation(x):
    centred = x - x.mean()
    return centred[1:] @ centred[:-1] / (centred @ centred)


def rows(law, n, statistic="mean", **options):
    return lambda rng: {"data": law(rng, n), "statistic": statistic, **options}


def arms(law, n, m=None, **options):
    return lambda rng: {"data": (law(rng, n), law(rng, m or n)), **options}


def normal(rng, n):
    return rng.normal(size=n)


def exponential(rng, n):
    return rng.exponential(size=n)


def lognormal(rng, n):
    return rng.lognormal(size=n)


def zero_heavy(rng, n):
    return lognormal(rng, n) * (rng.random(n) < 0.2)


def events(rng, n):
    return rng.random(n) < 0.03


def rounded(rng, n):
    return np.round(10 * lognormal(rng, n))


def ratings(rng, n):
    """Half are under 3.5, so that the median steps between 3 and 4."""
    return rng.integers(1, 7, n)


def correlated(rng, n):
    return rng.normal(size=(n, 2)) @ [[1, 0.6], [0, 0.8]]


# Title: the true value, and the arguments of one call.
INTERVALS = {
    "Mean of 8 normals": (0, rows(normal, 8)),
    "Mean of 30 exponentials": (1, rows(exponential, 30)),
    "Mean of 300 lognormals": (np.exp(0.5), rows(lognormal, 300)),
    "Variance of 100 exponentials": (1, rows(exponential, 100, "var")),
    "Rate of 3% in 50 rows": (0.03, rows(events, 50)),
    "Median of 100 lognormals": (1, rows(lognormal, 100, "median")),
    "Median of 60 rounded lognormals": (10, rows(rounded, 60, "median")),
    "Correlation 0.6, 50 pairs": (0.6, rows(correlated, 50, "correlation")),
    "Mean of 12 clusters": (0, lambda rng: clustered(rng, 12)),
    "Mean of 15 clusters": (0, lambda rng: clustered(rng, 15)),
    "Mean of 60 clusters": (0, lambda rng: clustered(rng, 60)),
    "0.8 quantile of 16 lognormal clusters": (
        np.exp(ndtri(0.8)), lambda rng: skewed_clusters(rng, statistic="quantile", q=0.8),
    ),
    "Ratio of the means of 8 and 8 lognormal clusters": (
        1, lambda rng: skewed_clusters(rng, compared=True, contrast="ratio"),
    ),
    "Mean of 30 strata of two clusters": (0, lambda rng: surveyed(rng, 30)),
    "Mean of 400 from AR(0.5), blocks of 12": (0, lambda rng: series(rng, 400, 0.5, 12)),
    "Mean of 200 from AR(0.8), automatic blocks": (0, lambda rng: series(rng, 200, 0.8, "auto")),
    "Autocorrelation of 200 from AR(0.7), blocks of 10": (
        0.7, lambda rng: series(rng, 200, 0.7, 10, statistic=autocorrelation, n_resamples=299),
    ),
}  # fmt: skip


def experiment(rng, law, n, count, metrics, **options):
    groups = np.arange(n * count) % count
    return {"data": law(rng, (n * count, metrics)), "groups": groups, "control": 0, **options}


TESTS = {
    "8 and 8 normals": arms(normal, 8),
    "8 and 8 lognormals": arms(lognormal, 8),
    "50 and 50 lognormals": arms(lognormal, 50),
    "20 and 200 lognormals": arms(lognormal, 20, 200),
    "100 and 100, zero-heavy": arms(zero_heavy, 100),
    "100 and 100, rate of 3%": arms(events, 100),
    "8 normals, and 40 of a quarter the spread": lambda rng: {
        "data": (4 * normal(rng, 8), normal(rng, 40))
    },
    "8 and 8 lognormal clusters": lambda rng: skewed_clusters(rng, compared=True),
    "Medians of 8 and 8 lognormals": arms(lognormal, 8, statistic="median"),
    "Medians of 100 and 100 ratings": arms(ratings, 100, statistic="median"),
    "Medians of 100 and 100 rounded lognormals": arms(rounded, 100, statistic="median"),
    "Family: 3 arms of 8 normals, 5 metrics": lambda rng: experiment(rng, normal, 8, 3, 5),
    "Family: 3 skewed arms of 100, 5 metrics": lambda rng: experiment(rng, lognormal, 100, 3, 5),
    "Family: 9 quantiles of 200 and 200": arms(
        lognormal, 200, statistic="quantile", q=np.arange(1, 10) / 10
    ),
}  # fmt: skip


def results(draw, samples):
    """The textbook's studentized interval is prepared for named statistics."""
    rng = np.random.default_rng(0)
    for _ in range(samples):
        arguments = {"n_resamples": RESAMPLES} | draw(rng)
        is_named = not callable(arguments.get("statistic"))
        yield fnp.bootstrap(**arguments, studentize=is_named, rng=rng), is_named


def coverage(truth, draw, samples):
    ends = np.array(
        [
            [result.confidence_interval(method=m) for m in ("auto", *TEXTBOOK[: 4 + is_named])]
            for result, is_named in results(draw, samples)
        ]
    )
    shares = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
    widths = np.ptp(ends, axis=-1).mean(axis=0)
    covering = [place for place in range(1, len(shares)) if shares[place] >= COVERS]
    peer = min(covering, key=widths.__getitem__, default=None)
    compared = ["none", ""]
    if peer is not None:
        compared = [f"{TEXTBOOK[peer - 1]}, {shares[peer]:.1%}", f"{widths[0] / widths[peer]:.2f}"]
    return [f"{shares[0]:.1%}", f"{shares[1]:.1%}", *compared]


def sizes(draw, samples):
    """Every method where the statistic is a median, and otherwise the default and BCa."""
    is_median = draw(np.random.default_rng(0)).get("statistic") == "median"
    methods = ("auto", *TEXTBOOK[: 5 if is_median else 1])
    rng, rejected = np.random.default_rng(0), []
    for _ in range(samples):
        result = fnp.bootstrap(**draw(rng), n_resamples=RESAMPLES, studentize=is_median, rng=rng)
        options = {"simultaneous": np.size(result.estimate) > 1}
        rejected.append([np.min(result.pvalue(method=m, **options)) < 0.05 for m in methods])
    shares = np.mean(rejected, axis=0)
    return [f"{shares[0]:.1%}", f"{shares[1]:.1%}", f"{shares[2:].max():.1%}" if is_median else ""]


def tables(effort, half, r):
    samples = round(SAMPLES * effort)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        covered = [[title, *coverage(*case, samples)] for title, case in INTERVALS.items()]
        rejected = [[title, *sizes(draw, samples)] for title, draw in TESTS.items()]
    headings = ["Interval", "Default", "BCa", "Narrowest that covers", "Default's width over it"]
    return "\n\n".join(
        [table(headings, covered), table(["A/A test", "Default", "BCa", "Worst other"], rejected)]
    )
