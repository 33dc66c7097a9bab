"""The default 3rd, 50th and 97th centile curves, beside qgam's on the same data."""

import numpy as np

import fastnp as fnp
from bench.judge import battery, real_data
from bench.judge.markdown import table
from bench.judge.qgam import SIZE, qgam

LEVELS = np.array([0.03, 0.5, 0.97])
# The samples of each size. qgam sees only the first few, and errors are compared on those.
SAMPLES = {50: 40, 100: 40, 300: 30, 1000: 20, 10_000: 6}
PEER_SAMPLES = {50: 8, 100: 8, 300: 6, 1000: 4, 10_000: 1}
PEER_SIZES = {"Ten seasons": 60, "Twenty seasons and a trend": 120}
FOLDS = 5
# On an atom of y a curve is exact but for rounding. Its ratio is floored, lest it swamp a mean.
ROUNDING, LEAST_RATIO = 1e-6, 0.3


def centiles(x, y):
    return fnp.quantile_regression(x, y, LEVELS, basis=fnp.BSpline())


def scores(design, n, effort, r):
    """Ratios of errors at each level, the share outside, three coverages, the ratio of widths."""
    t = design.grid()
    law = design.law(t)
    truth = np.transpose([law.ppf(level) for level in LEVELS])
    outside, covered, at_once, pairs = [], [], [], []
    for replicate in range(max(round(SAMPLES[n] * effort), 1)):
        x, y = design.sample(n, replicate)
        fit = centiles(x, y)
        curves, (low, high) = fit.predict(t), fit.confidence_band(t)
        outside.append(law.cdf(curves[:, 0] - ROUNDING) + 1 - law.cdf(curves[:, -1] + ROUNDING))
        covered.append((low - ROUNDING <= truth) & (truth <= high + ROUNDING))
        least, most = fit.confidence_band(t, simultaneous=True)
        at_once.append(((least - ROUNDING <= truth) & (truth <= most + ROUNDING)).all(axis=0))
        if replicate < PEER_SAMPLES[n]:
            peer, errors = qgam(r, x, y, LEVELS, t, PEER_SIZES.get(design.name, SIZE))
            if np.isfinite(peer).all():
                misses = curves - truth, peer - truth
                held = np.abs(peer - truth) <= 1.96 * errors
                pairs.append([*np.square(misses), held, high - low, 2 * 1.96 * errors])
    ours, theirs, held, width, peer_width = (
        np.mean(pairs, axis=(0, 2)) if pairs else np.full((5, LEVELS.size), np.nan)
    )
    ratios = np.maximum(np.sqrt(ours / theirs), LEAST_RATIO)
    return [
        *ratios,
        *map(np.mean, (outside, covered, at_once, held)),
        geometric(width / peer_width),
    ]


def geometric(values, axis=None):
    return np.exp(np.nanmean(np.log(values), axis=axis))


def row(name, found, sizes):
    """One line for several cells."""
    ratios, (outside, covered, at_once, held, widths) = found[:, :3], found[:, 3:].T
    outside = 100 * outside[sizes >= 100]
    return [
        name,
        *(f"{ratio:.2f}" for ratio in geometric(ratios, 0)),
        f"{geometric(ratios):.2f}",
        f"{np.nanmax(geometric(ratios, 1)):.2f}",
        f"{outside.mean():.1f} ({outside.min():.1f}-{outside.max():.1f})",
        f"{100 * covered.mean():.0f} ({100 * covered.min():.0f}-{100 * covered.max():.0f})",
        f"{100 * np.nanmean(held):.0f}",
        f"{geometric(widths):.2f}",
        f"{100 * at_once.mean():.0f} ({100 * at_once.min():.0f}-{100 * at_once.max():.0f})",
    ]


def held_out(r, source):
    """The check loss on held-out rows, over qgam's, at each level."""
    (x, y), total = real_data.load(r, source), 0
    for kept, held in real_data.folds(x.size, FOLDS):
        peer = qgam(r, x[kept], y[kept], LEVELS, x[held])[0]
        misses = y[held, None] - np.array([centiles(x[kept], y[kept]).predict(x[held]), peer])
        total = total + (misses * (LEVELS - (misses < 0))).sum(axis=1)
    return total[0] / total[1]


def tables(effort, half, r):
    cells = battery.cells(half)
    found = np.array([scores(design, n, effort, r) for design, n in cells])
    names, sizes = np.array([design.name for design, _ in cells]), np.array([n for _, n in cells])
    rows = [row(name, found[names == name], sizes[names == name]) for name in dict.fromkeys(names)]
    headings = ["Design", "3rd", "50th", "97th", "All", "Worst n", "Outside, %", "Covered, %"]
    headings += ["qgam's, %", "Width", "At once, %"]
    text = table(headings, [*rows, row("**All**", found, sizes)])
    if r is None:
        return text
    losses = {name: held_out(r, source) for name, source in real_data.HALVES[half].items()}
    losses["**All**"] = geometric(list(losses.values()), 0)
    rows = [
        [name, *(f"{v:.2f}" for v in (*each, geometric(each)))] for name, each in losses.items()
    ]
    return text + "\n\n" + table(["Held-out check loss", "3rd", "50th", "97th", "All"], rows)
