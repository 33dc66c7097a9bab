"""How often the intervals of linear and fixed-strength quantile fits hold, beside R's quantreg."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

import fastnp as fnp
from bench.judge.markdown import table

SAMPLES, POPULATION, LEAST_COVERAGE = 400, 10**6, 0.92
GRID = np.linspace(0.02, 0.98, 49)
# One chain is enough: only the mean comes from the draws.
SHORT = {"n_chains": 1, "n_draws": 300}
PEERS = ("nid", "ker", "rank")
PEER_INTERVALS = """
    ends <- function(f, se) {
        s <- coef(summary(f, se = se, alpha = 0.05))
        if (se == 'rank') s[, 2:3] else s[, 1] + outer(s[, 2], qt(c(0.025, 0.975), length(y) - 2))
    }
    f <- suppressWarnings(quantreg::rq(y ~ x, level))
    lapply(c('nid', 'ker', 'rank'), function(se)
        tryCatch(suppressWarnings(ends(f, se)), error = function(e) rep(NaN, 2 * ncol(x) + 2)))
"""


@dataclass(frozen=True)
class Line:
    """A linear fit, whose truth is the fit to a huge sample unless it is given."""

    name: str
    level: float
    columns: Callable
    response: Callable
    truth: tuple | None = None
    n: int = 500

    def sample(self, rng, n=None):
        x = self.columns(n or self.n, rng)
        return x, self.response(x, rng)


def uniform(n, rng):
    return rng.random((n, 1))


def normal(n, rng):
    return rng.normal(size=(n, 2))


def dummies(n, rng):
    return rng.integers(2, size=(n, 3))


def rare_dummy(n, rng):
    return np.column_stack([np.arange(n) < 0.03 * n, rng.normal(size=n)])


def noisy_line(name, law, growth, level, n=500):
    def response(x, rng):
        return (1 + growth * x[:, 0]) * law.rvs(len(x), random_state=rng)

    return Line(name, level, uniform, response, (law.ppf(level), growth * law.ppf(level)), n)


def counts(x, rng):
    return rng.poisson(np.exp(0.5 + 0.5 * x[:, 0]))


def ratings(x, rng):
    return np.clip(np.round(3 + x @ [0.5, 0.4] + rng.normal(size=len(x))), 1, 5)


def rounded(x, rng):
    return np.round(0.3 * x[:, 0] + rng.normal(size=len(x)))


def often_zero(x, rng):
    spends = rng.logistic(size=len(x)) < 0.7 + x[:, 0]
    return spends * rng.lognormal(0.3 * x[:, 1], 0.7)


def floored(x, rng):
    return np.maximum(0, 0.3 + x @ [0.7, 0.3] + rng.normal(size=len(x)))


def counts_by_dummies(x, rng):
    return rng.poisson(np.exp(1 + x @ [0.3, 0.2, 0]))


def noisy_group(x, rng):
    return (1 + 4 * x[:, 0]) * rng.normal(size=len(x))


# The law of the noise, and how fast its spread grows as x goes from 0 to 1.
NOISES = {
    "Normal": (stats.norm(), 0),
    "Student's t, 3 degrees": (stats.t(3), 0),
    "Normal, spread 1 to 4": (stats.norm(), 3),
}
LEVELS = 0.5, 0.9, 0.99
LINES = [
    *(noisy_line(name, *noise, level) for name, noise in NOISES.items() for level in LEVELS),
    noisy_line("Exponential, 50 rows", stats.expon(), 1, 0.75, 50),
    Line("Poisson counts", 0.25, normal, counts),
    Line("Ratings from 1 to 5", 0.5, normal, ratings),
    Line("Rounded to one standard deviation", 0.75, normal, rounded),
    Line("A third zero, or else lognormal", 0.25, normal, often_zero),
    Line("Censored at a floor", 0.25, normal, floored),
    Line("Poisson counts on three dummies", 0.5, dummies, counts_by_dummies),
    Line("A group of 15 with five times the noise", 0.5, rare_dummy, noisy_group, (0, 0, 0)),
]
# The number of rows in each cluster.
CLUSTERS = {
    "8 equal clusters": np.full(8, 30),
    "12 unequal clusters": np.geomspace(5, 60, 12).astype(int),
    "40 unequal clusters": np.geomspace(3, 30, 40).astype(int),
}


def seeded(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def holds(ends, truth):
    """An interval of no width holds a value that it misses only by rounding."""
    return (ends[0] - 1e-9 <= truth) & (truth <= ends[1] + 1e-9)


def percent(share):
    return f"{100 * share:.0f}"


def scored(intervals, truth):
    """The least coverage of a coefficient, and each one's median width."""
    ends = np.moveaxis(intervals, 1, 0)
    return holds(ends, truth).mean(axis=0).min(), np.nanmedian(ends[1] - ends[0], axis=0)


def line_row(line, samples, r):
    rng, level, truth = seeded(line.name, line.level), line.level, line.truth
    if truth is None:
        truth = fnp.quantile_regression(*line.sample(rng, POPULATION), level, covariance=None).coef
    ours, resampled, peers = [], [], []
    for index in range(samples):
        x, y = line.sample(rng)
        posterior = fnp.bayesian_quantile_regression(x, y, level, rng=index, **SHORT)
        fits = fnp.quantile_regression(x, y, level), posterior
        ours.append([fit.coef_interval() for fit in fits])
        if index % 2:
            options = {"covariance": "bootstrap", "n_resamples": 50, "rng": index}
            resampled.append(fnp.quantile_regression(x, y, level, **options).coef_interval())
        if r:
            r.prepare(PEER_INTERVALS, {"x": x, "y": y, "level": level})()
            peers.append(r.answer().reshape(len(PEERS), 2, -1).clip(-1e300, 1e300))
    found = [scored(np.array(each), truth) for each in (*zip(*ours, strict=True), resampled)]
    covering = [
        (np.mean(found[0][1] / widths), name)
        for name, each in zip(PEERS, zip(*peers, strict=True), strict=False)
        for share, widths in [scored(np.array(each), truth)]
        if share >= LEAST_COVERAGE and widths.all()
    ]
    against = "{:.2f}, {}".format(*max(covering)) if covering else "none covers" if r else ""
    return line.name, level, *(percent(share) for share, _ in found), against


def curve_row(name, samples):
    """Along a sine, at one strength for every sample."""
    (law, growth), cells = NOISES[name], []
    for level in LEVELS:
        rng, held = seeded(name, level, "curve"), np.zeros(2)
        truth = 4 * np.sin(2 * np.pi * GRID) + (1 + growth * GRID) * law.ppf(level)
        options = {"basis": fnp.BSpline(), "penalty": fnp.TotalVariation(level * (1 - level) / 2)}
        for index in range(samples):
            x = rng.random(500)
            y = 4 * np.sin(2 * np.pi * x) + (1 + growth * x) * law.rvs(500, random_state=rng)
            fits = (
                fnp.quantile_regression(x, y, level, **options),
                fnp.bayesian_quantile_regression(x, y, level, rng=index, **options, **SHORT),
            )
            held += [holds(fit.confidence_band(GRID), truth).mean() for fit in fits]
        cells.append(" / ".join(map(percent, held / samples)))
    return name, *cells


def cluster_row(name, samples):
    """A third of the clusters are treated, a second column varies by row, and neither matters."""
    sizes, cells = CLUSTERS[name], []
    labels = np.arange(sizes.size).repeat(sizes)
    for level in 0.5, 0.9:
        rng, held = seeded(name, level), np.zeros(2)
        for _ in range(samples):
            x = np.column_stack([labels % 3 == 0, rng.normal(size=labels.size)])
            y = 0.7 * rng.normal(size=sizes.size)[labels] + rng.normal(size=labels.size)
            fit = fnp.quantile_regression(x, y, level, clusters=labels)
            held += holds(fit.coef_interval(), 0)[1:]
        cells.append(" / ".join(map(percent, held / samples)))
    return name, *cells


def across_row(n, width, samples):
    """The test of equal slopes where they are, and where spread doubles; then new observations."""
    rng, found = seeded(n, width), np.zeros(5)
    for _ in range(samples):
        x, noise = rng.random((n, width)), rng.standard_t(5, n)
        for place, y in enumerate([noise, (1 + x[:, 0]) * noise]):
            fit = fnp.quantile_regression(x, y, [0.25, 0.5, 0.75])
            found[place] += fit.test_equal_slopes().pvalue < 0.05
        inside, outer = rng.random((50, width)), fnp.quantile_regression(x, noise, [0.025, 0.975])
        cases = (fnp.quantile_regression(x, noise), inside), (outer, inside), (outer, inside + 1)
        for place, (fit, t) in enumerate(cases, 2):
            low, high = stats.t.cdf(fit.prediction_interval(t), 5)
            found[place] += np.mean(high - low)
    return f"{n:,} rows of {width}", *(f"{100 * share / samples:.1f}" for share in found)


def tables(effort, half, r):
    samples = max(round(SAMPLES * effort), 10)
    sizes = (60, 1), (200, 4), (2000, 2)
    parts = (
        table(
            ["Line", "τ", "Sandwich", "Posterior", "Bootstrap", "Width over the peer's"],
            [line_row(line, samples, r) for line in LINES],
        ),
        table(
            ["Curve: sandwich / posterior", *(f"τ = {level}" for level in LEVELS)],
            [curve_row(name, samples // 10) for name in NOISES],
        ),
        table(
            ["Slope of a treatment / of a row's column", "τ = 0.5", "τ = 0.9"],
            [cluster_row(name, 2 * samples) for name in CLUSTERS],
        ),
        table(
            ["Data", "Test's size", "Its power", "One curve", "Two curves", "Past the data"],
            [across_row(*size, samples) for size in sizes],
        ),
    )
    return "\n\n".join(parts)
