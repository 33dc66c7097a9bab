"""How often the default bands of kernel regressions, densities, ECDFs and histograms hold."""

import numpy as np
from scipy import special, stats

import fastnp as fnp
from bench.judge.battery import HALVES, Design, wave
from bench.judge.markdown import table
from bench.judge.quantile_errors import holds, percent, seeded

SAMPLES, DENSITY_SAMPLES = 200, 600
TWO_WAVES = Design("Two waves", lambda x: stats.norm(wave(x, 2), 0.5))
# A design, its size, and the options of the fit.
AWKWARD = (
    (TWO_WAVES, 500, {"degree": 1}),
    (TWO_WAVES, 500, {"degree": 2}),
    (TWO_WAVES, 500, {"kernel": "epanechnikov"}),
    (Design("Unequal variance", lambda x: stats.norm(wave(x, 2), 0.1 + 0.8 * x)), 500, {}),
    (
        Design("Sparse ends", lambda x: stats.t(3, wave(x, 2), 0.3), stats.beta(2, 2).ppf),
        500,
        {},
    ),
    (Design("Ten points", lambda x: stats.norm(x, 0.4), evenly=True), 10, {}),
    (Design("Yes or no", lambda x: stats.bernoulli(special.expit(2 * wave(x) - 1))), 300, {}),
    (Design("Rare events", lambda x: stats.bernoulli(0.1 * np.exp(-2 * x))), 500, {}),
    (
        Design("A gap", lambda x: stats.norm(np.cos(4 * x), 0.4), lambda s: s + (s > 0.6) / 3),
        300,
        {},
    ),
    (Design("A jump", lambda x: stats.norm(x > 0.5, 0.4)), 300, {}),
)


class TwoPeaks:
    """Equal parts of N(-1.5, 1) and N(1.5, 0.25)."""

    def rvs(self, size, random_state):
        noise, right = random_state.standard_normal(size), random_state.random(size) < 0.5
        return np.where(right, 1.5 + noise / 2, noise - 1.5)

    def pdf(self, t):
        return (stats.norm.pdf(t, -1.5) + stats.norm.pdf(t, 1.5, 0.5)) / 2


# The truth, its highest point, the options of kde, and the spread of the log of random weights.
DENSITIES = {
    "Normal": (stats.norm(), 0.0, {}, 0),
    "Normal, Epanechnikov kernel": (stats.norm(), 0.0, {"kernel": "epanechnikov"}, 0),
    "Normal, uniform kernel": (stats.norm(), 0.0, {"kernel": "uniform"}, 0),
    "Normal, sampling weights": (stats.norm(), 0.0, {}, 0.5),
    "Two peaks": (TwoPeaks(), 1.5, {}, 0),
    "Student's t, 3 degrees": (stats.t(3), 0.0, {}, 0),
    "Exponential, `bounds=(0, None)`": (stats.expon(), 0.0, {"bounds": (0, None)}, 0),
    'Lognormal, `scale="log"`': (stats.lognorm(1), np.exp(-1), {"scale": "log"}, 0),
}
SIZES = 200, 2000, 20_000


def joined(shares):
    return " / ".join(map(percent, shares))


def regression_row(design, n, options, samples):
    """Along new x, at the worst twentieth of them, at the ends, past the data, and all at once."""
    grid, held = design.grid(100), []
    for replicate in range(samples):
        x, y = design.sample(n, replicate)
        fit, low, high = fnp.kernel_regression(x, y, **options), x.min(), x.max()
        whole = np.sort(np.append(grid.clip(low, high), np.linspace(low, high, 100)))
        t = np.append(grid, [low, high, high + (high - low) / 20 * ("kernel" not in options)])
        pointwise = holds(fit.confidence_band(t), design.law(t).mean())
        band = fit.confidence_band(whole, simultaneous=True)
        held.append([*pointwise, holds(band, design.law(whole).mean()).all()])
    along, (first, last, past, everywhere) = np.split(np.mean(held, axis=0), [grid.size])
    shares = along.mean(), np.sort(along)[:5].mean(), (first + last) / 2, past, everywhere
    cells = list(map(percent, shares))
    if "kernel" in options:  # a compact window may be empty past the data
        cells[3] = ""
    name = ", ".join([design.name, *(f"`{key}={value!r}`" for key, value in options.items())])
    return name, n, *cells


def surface_row(degree, samples):
    rng, held = seeded("surface", degree), np.zeros(2)
    for _ in range(samples):
        x, t = rng.random((500, 2)), rng.uniform(0.01, 0.99, (1000, 2))
        y, truth = (wave(each[:, 0], 2) + each[:, 1] ** 2 for each in (x, t))
        fit = fnp.kernel_regression(x, y + 0.5 * rng.standard_normal(500), degree=degree)
        pointwise, whole = (
            holds(fit.confidence_band(t, simultaneous=s), truth) for s in (False, True)
        )
        held += pointwise.mean(), whole.all()
    along, everywhere = map(percent, held / samples)
    return f"Two columns, `degree={degree}`", 500, along, "", "", "", everywhere


def density_cell(name, n, samples):
    """At the peak, on average over the central 90%, and over the data's whole range at once."""
    (truth, peak, options, spread), rng = DENSITIES[name], seeded(name, n)
    central = np.quantile(truth.rvs(10**5, random_state=rng), np.linspace(0.05, 0.95, 19))
    t, held = np.append(peak, central), np.zeros(3)
    for _ in range(samples):
        x = truth.rvs(n, random_state=rng)
        density = fnp.kde(x, weights=rng.lognormal(0, spread, n) if spread else None, **options)
        pointwise = holds(density.confidence_band(t), truth.pdf(t))
        whole = density.grid(1000)[0].clip(x.min(), x.max())
        everywhere = holds(density.confidence_band(whole, simultaneous=True), truth.pdf(whole))
        held += pointwise[0], pointwise[1:].mean(), everywhere.all()
    return joined(held / samples)


def count_cells(n, samples):
    """An ECDF's band, pointwise and at once, and 1.96 standard errors about a histogram's bars."""
    rng, law, held = seeded("counts", n), stats.norm(), np.zeros(3)
    levels = np.linspace(0.001, 0.999, 500)
    t = law.ppf(levels)
    for _ in range(samples):
        x = rng.standard_normal(n)
        ecdf, bars = fnp.ecdf(x), fnp.histogram(x)
        masses, frame = np.diff(law.cdf(bars.edges)), bars.to_frame()
        misses = np.abs(frame.density - masses / np.diff(bars.edges))
        held += (
            holds(ecdf.confidence_band(t), levels).mean(),
            holds(ecdf.confidence_band(t, simultaneous=True), levels).all(),
            np.average(misses <= 1.96 * frame.standard_error, weights=masses),
        )
    return joined(held[:2] / samples), percent(held[2] / samples)


def tables(effort, half, r):
    samples, many = (max(round(count * effort), 10) for count in (SAMPLES, DENSITY_SAMPLES))
    fits = [*((design, max(300, 2 * design.least), {}) for design in HALVES[half]), *AWKWARD]
    curves = [regression_row(*each, samples) for each in fits]
    curves += [surface_row(degree, samples // 2) for degree in (0, 1)]
    densities = [(name, *(density_cell(name, n, many) for n in SIZES)) for name in DENSITIES]
    ecdfs, bars = zip(*(count_cells(n, many) for n in SIZES), strict=True)
    densities += [("`ecdf`: average / at once", *ecdfs), ("`histogram`: average", *bars)]
    headings = ["Kernel regression", "n", "Average", "Worst", "Ends", "Past the data", "At once"]
    sizes = ["Density: peak / average / at once", *(f"n = {n:,}" for n in SIZES)]
    return f"{table(headings, curves)}\n\n{table(sizes, densities)}"
