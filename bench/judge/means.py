"""Default mean curves and their bands, beside mgcv and R's `smooth.spline`."""

import numpy as np
from scipy import signal, stats

import fastnp as fnp
from bench.judge.battery import HALVES, SIZES, Design, bump, lognormal, wave
from bench.judge.markdown import table

# For each sample, a column of x and of y. The band is mgcv's default, and its simultaneous one is
# by simulation from the posterior.
PEERS = """
set.seed(1)
sapply(seq_len(ncol(x)), function(j) {
  data <- data.frame(x = x[, j], y = y[, j])
  fit <- mgcv::gam(y ~ s(x), data = data, method = "REML")
  rows <- predict(fit, data.frame(x = t), type = "lpmatrix")
  error <- sqrt(rowSums((rows %*% fit$Vp) * rows))
  draws <- abs(rows %*% t(mgcv::rmvn(500, 0 * coef(fit), fit$Vp))) / error
  spline <- tryCatch(predict(smooth.spline(data$x, data$y), t)$y, error = function(e) NA * t)
  c(rows %*% coef(fit), error, error * quantile(apply(draws, 2, max), 0.95), spline)
})
"""
GRID = 100


def peers(r, design, n, samples):
    """mgcv's curve, its two margins, and the smoothing spline, each (samples, GRID)."""
    x, y = np.transpose([design.sample(n, j) for j in range(samples)], (1, 2, 0))
    r.prepare(PEERS, {"x": x, "y": y, "t": design.grid(GRID)})()
    curve, error, whole, spline = r.answer().reshape(samples, 4, GRID).swapaxes(0, 1)
    return curve, 1.96 * error, whole, spline


def peaked(x):
    return x + 1.5 * bump(x, 0.4, 0.1)


def noisy(name, truth, x_at=lambda share: share):
    return Design(name, lambda x: stats.norm(truth(x), 0.3), x_at)


def default(x, y):
    return fnp.least_squares(x, y, basis=fnp.BSpline())


def posterior(basis, **options):
    return lambda x, y: fnp.bayesian_regression(x, y, basis=basis, **options)


FANNING = Design("", lambda x: stats.norm(peaked(x), 0.1 + 0.5 * x))
OTHERS = {
    "Posterior, wave": (noisy("wave", wave), posterior(fnp.BSpline())),
    "Posterior, bump": (noisy("bump", peaked), posterior(fnp.BSpline())),
    "Posterior, bump, σ given": (noisy("bump", peaked), posterior(fnp.BSpline(), sigma=0.3)),
    "Posterior, periodic, wave": (noisy("wave", wave), posterior(fnp.BSpline(20, period=1))),
    "Posterior, `Fourier(25)`, bump": (noisy("bump", peaked), posterior(fnp.Fourier(25))),
    "Posterior, `Legendre(25)`, bump": (noisy("bump", peaked), posterior(fnp.Legendre(25))),
    "Bump, growing spread": (FANNING, default),
    "The same, by the sandwich": (
        FANNING,
        lambda x, y: fnp.least_squares(x, y, basis=fnp.BSpline(), covariance="sandwich"),
    ),
    "tanh of Cauchy x": (noisy("tanh", np.tanh, stats.cauchy.ppf), default),
    "Sine of Cauchy x": (noisy("sine", np.sin, stats.cauchy.ppf), default),
    "Logarithm of lognormal x, σ = 2": (noisy("log", np.log, lognormal(2)), default),
    "Root of lognormal x, σ = 2": (noisy("root", np.sqrt, lognormal(2)), default),
    "A jump of 3 σ": (noisy("jump", lambda x: 0.9 * (x > 0.5)), default),
}


def ours(design, n, samples, t, fit=default):
    """The curve, the pointwise margin, the whole band's miss, and a new observation's margin."""
    found, truth = [], design.law(t).mean()
    for replicate in range(samples):
        result = fit(*design.sample(n, replicate))
        curve, (low, high) = result.predict(t), result.confidence_band(t, simultaneous=True)
        pointwise, new = result.confidence_band(t).high, result.prediction_interval(t).high
        found.append([curve, pointwise - curve, np.maximum(low - truth, truth - high), new - curve])
    return np.swapaxes(found, 0, 1)


def held(curves, truth, pointwise, escapes):
    return (np.abs(curves - truth) <= pointwise).mean(), (escapes <= 0).all(axis=1).mean()


def scores(design, n, effort, r):
    """Error over the better peer's; both coverages; mgcv's; and the pointwise width over mgcv's."""
    t, shared = design.grid(GRID), max(round(effort * (30 if n <= 1000 else 8)), 2)
    truth, (curves, pointwise, whole, _) = (
        design.law(t).mean(),
        ours(design, n, max(round(effort * 100), shared), t),
    )
    if r is None:
        return np.nan, *held(curves, truth, pointwise, whole), np.nan, np.nan, np.nan
    gam, narrow, wide, spline = peers(r, design, n, shared)
    error, *others = (
        np.nanmean(np.sqrt(np.mean((each - truth) ** 2, axis=1)))
        for each in (curves[:shared], gam, spline)
    )
    coverages = (
        *held(curves, truth, pointwise, whole),
        *held(gam, truth, narrow, np.abs(gam - truth) - wide),
    )
    return error / np.nanmin(others), *coverages, pointwise[:shared].mean() / narrow.mean()


def span(values, scale=100, digits=0):
    return f"{scale * min(values):.{digits}f}–{scale * max(values):.{digits}f}"


def battery(effort, half, r):
    rows = []
    for design in HALVES[half]:
        found = np.transpose([scores(design, n, effort, r) for n in SIZES if n >= design.least])
        error, pointwise, whole, peer_pointwise, peer_whole, width = found
        shares = map(span, (pointwise, peer_pointwise, whole, peer_whole))
        rows.append([design.name, span(error, 1, 2), *shares, span(width, 1, 2)])
    headings = "Error over the better peer's", "Pointwise, %", "mgcv's", "Simultaneous, %", "mgcv's"
    return table(["Design", *headings, "Width over mgcv's"], rows)


def other_fits(effort):
    rows = []
    for name, (design, fit) in OTHERS.items():
        t, found = design.x_at(np.linspace(0.02, 0.98, 97)), []
        for n in (200, 2000):
            curves, pointwise, whole, new = ours(design, n, max(round(150 * effort), 2), t, fit)
            law = design.law(t)
            inside = np.mean(law.cdf(curves + new) - law.cdf(curves - new))
            found.append([*held(curves, law.mean(), pointwise, whole), inside])
        rows.append([name, *(f"{100 * a:.0f}, {100 * b:.0f}" for a, b in np.transpose(found))])
    return table(
        ["At n = 200 and 2,000, in %", "Pointwise", "Simultaneous", "New observation"], rows
    )


def series(effort):
    """Days of a slow wave and noise, and the fortnight after."""
    rows = []
    for days, rho in [(90, 0.0), (90, 0.5), (90, 0.8), (1000, 0.8)]:
        t, rng, found = np.arange(days + 14.0), np.random.default_rng(days), []
        truth = np.sin(4 * t / days)
        for _ in range(max(round(150 * effort), 2)):
            noise = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=t.size + 99))
            y = truth + noise[99:]
            fit = default(t[:days], y[:days])
            (low, high), (least, most) = fit.confidence_band(t), fit.prediction_interval(t)
            band, new = (low <= truth) & (truth <= high), (least <= y) & (y <= most)
            found.append([band[:days].mean(), band[days:].mean(), new[days:].mean()])
        rows.append(
            [
                f"{days:,} days, correlation {rho}",
                *(f"{100 * a:.0f}" for a in np.mean(found, axis=0)),
            ]
        )
    return table(["Series, in %", "Band", "Band, next 14 days", "New observations then"], rows)


def few_clusters(effort):
    rows = []
    for count, treated in [(6, 3), (10, 3), (12, 6), (50, 5)]:
        rng, found = np.random.default_rng(count), []
        for _ in range(max(round(1000 * effort), 2)):
            clusters = np.arange(count).repeat(rng.integers(5, 40, count))
            x, y = (
                clusters < treated,
                rng.normal(size=count)[clusters] + rng.normal(size=clusters.size),
            )
            fits = (
                fnp.least_squares(x, y, clusters=clusters, covariance=kind)
                for kind in ("auto", "cr1")
            )
            found.append([fit.coef_pvalue[1] > 0.05 for fit in fits])
        rows.append([f"{treated} of {count}", *(f"{100 * a:.1f}" for a in np.mean(found, axis=0))])
    return table(["Unequal clusters treated", "Default, %", '`"cr1"`, %'], rows)


def tables(effort, half, r):
    return "\n\n".join(
        [battery(effort, half, r), other_fits(effort), series(effort), few_clusters(effort)]
    )
