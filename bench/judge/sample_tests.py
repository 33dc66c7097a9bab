"""The size of 5% permutation tests on A/A data, and the coverage of ECDF bands with clusters."""

import numpy as np
from scipy import stats

import fastnp as fnp
from bench.judge.markdown import table

SAMPLES, RESAMPLES = 2000, 399
TESTS = {
    "Mean": {},
    "Median": {"statistic": "median"},
    "Variance": {"statistic": "var"},
    "KS": {"statistic": "ks"},
    "Wasserstein": {"statistic": "wasserstein"},
    "Energy": {"statistic": "energy"},
    "Trimmed mean": {"statistic": "trimmed_mean", "q": 0.1},
}
# A family has two arms against a control, and this many metrics, which share half their variance.
METRICS = 5
FAMILIES = {"Family of means": {}, "Of quantiles": {"statistic": "quantile", "q": [0.5, 0.9]}}
# Where the arms differ in spread, only these are equal between them.
OF_LOCATION = ("Mean", "Median", "Trimmed mean", "Family of means")


def design(sizes, shape=lambda z: z, spread=1, labelled=None):
    """Arms whose values are `shape` of normal ones. The control has `sizes[0]` rows or clusters."""

    def draw(rng, arms, metrics):
        groups = np.arange(arms).repeat([sizes[0], *[sizes[1]] * (arms - 1)])
        units, labels, shared = np.arange(groups.size), {}, 0
        if labelled == "clusters":
            labels["clusters"] = units = units.repeat(rng.geometric(0.1, units.size))
            groups, shared = groups[units], rng.normal(size=(units[-1] + 1, metrics))[units]
        if labelled == "strata":  # which have unequal shares of the arms
            labels["strata"] = rng.binomial(3, np.where(groups, 0.6, 0.4))
            shared = labels["strata"][:, None]
        z = (rng.normal(size=(groups.size, metrics)) + rng.normal(size=(groups.size, 1))) / 2**0.5
        x = shape(z + shared) * np.where(groups, spread, 1)[:, None]
        return {"data": x, "groups": groups, "control": 0} | labels

    return draw, spread != 1


def pairs(rng, arms, metrics):
    shared = rng.normal(size=(30, 1))
    return {"data": tuple(np.exp(shared + rng.normal(size=(2, 30, metrics)))), "paired": True}


DESIGNS = {
    "Skewed, 100 + 30": design((100, 30), lambda z: np.exp(1.5 * z)),
    "90% zeros, 200 + 200": design((200, 200), lambda z: np.exp(z) * (z > 1.28)),
    "Rounded, 100 + 100": design((100, 100), np.rint),
    "Skewed, 8 + 8": design((8, 8), np.exp),
    "Uneven clusters, 12 + 12": design((12, 12), labelled="clusters"),
    "Four strata, 60 + 60": design((60, 60), np.exp, labelled="strata"),
    "30 skewed pairs": (pairs, False),
    "Twice the spread, 8 + 8": design((8, 8), spread=2),
    "Twice the spread, 100 + 100": design((100, 100), spread=2),
    "Thrice the spread, 200 + 50": design((200, 50), spread=3),
}


def size(draw, options, is_family, samples, rng):
    rejected = 0
    for _ in range(samples):
        given = draw(rng, 3, METRICS) if is_family else draw(rng, 2, 1)
        result = fnp.permutation_test(**given, **options, n_resamples=RESAMPLES, rng=rng)
        rejected += result.adjusted_pvalue.min() <= 0.05
    return f"{rejected / samples:.1%}"


def coverage(sizes, share, samples, rng):
    """Of normal rows whose clusters hold this `share` of their variance."""
    levels = np.linspace(0.005, 0.995, 199)
    t, held = stats.norm.ppf(levels), []
    for _ in range(samples):
        clusters = np.arange(len(own := sizes(rng))).repeat(own)
        x = rng.normal(0, share**0.5, len(own))[clusters]
        x += rng.normal(0, (1 - share) ** 0.5, x.size)
        fit, plain = fnp.ecdf(x, clusters=clusters), fnp.ecdf(x)
        bands = [each.confidence_band(t, simultaneous=True) for each in (fit, plain)]
        whole, naive, point = (
            (low <= levels) & (levels <= high) for low, high in (*bands, fit.confidence_band(t))
        )
        held.append([*point[[99, 179, 197]], whole.all(), naive.all()])
    return [f"{each:.1%}" for each in np.mean(held, axis=0)]


CLUSTERS = {
    "10 of 50 rows, correlation 0.3": (lambda rng: np.full(10, 50), 0.3),
    "40 of uneven size, correlation 0.1": (lambda rng: rng.geometric(0.03, 40), 0.1),
    "40 of uneven size, correlation 0.8": (lambda rng: rng.geometric(0.03, 40), 0.8),
    "500 of 4 rows, correlation 0.5": (lambda rng: np.full(500, 4), 0.5),
    "200 of 10 rows, no correlation": (lambda rng: np.full(200, 10), 0),
}


def tables(effort, half, r):
    samples, rng = round(SAMPLES * effort), np.random.default_rng(int(half == "tuning"))
    sizes = [
        [name]
        + [
            ""
            if differs and test not in OF_LOCATION
            else size(draw, options, test in FAMILIES, samples, rng)
            for test, options in (TESTS | FAMILIES).items()
        ]
        for name, (draw, differs) in DESIGNS.items()
    ]
    bands = [[name, *coverage(*given, samples, rng)] for name, given in CLUSTERS.items()]
    headings = ["At the median", "90th centile", "99th", "Whole band", "Ignoring clusters"]
    return f"{table(['Data', *TESTS, *FAMILIES], sizes)}\n\n{table(['Clusters', *headings], bands)}"
