"""Centiles fitted on 90 days, and judged on the fortnight that follows."""

import zlib
from typing import NamedTuple

import numpy as np
from scipy import signal, stats

import fastnp as fnp
from bench.judge.markdown import table

LEVELS, PAST, FUTURE, SAMPLES = np.array([0.05, 0.5, 0.95]), 90, 14, 40


class Series(NamedTuple):
    """Each day has an effect, which follows an autoregression, and `rows` observations about it."""

    name: str
    correlation: float
    rows: int = 1
    spread: float = 1.0  # of the days' effects, beside 1 for each row of several
    skewed: bool = False
    hours: bool = False  # whether the time of day is a second column
    trend: float = 0.0

    def sample(self, replicate):
        """x, y, the true quantiles, and the day."""
        rng, rho = (
            np.random.default_rng([zlib.crc32(self.name.encode()), replicate]),
            self.correlation,
        )
        effects = signal.lfilter([1], [1, -rho], rng.normal(size=300 + PAST + FUTURE))[300:]
        day = np.arange(PAST + FUTURE).repeat(self.rows)
        x, mean = day.astype(float), self.trend * np.sin(day / 25)
        if self.hours:
            hour = rng.uniform(6, 22, day.size)
            x, mean = np.c_[day, hour], mean + np.sin(hour / 4)
        own = float(self.rows > 1)
        y = (
            mean
            + self.spread * np.sqrt(1 - rho**2) * effects[day]
            + own * rng.normal(size=day.size)
        )
        truth = stats.norm.ppf(LEVELS, mean[:, None], np.hypot(self.spread, own))
        return (x, *(np.exp(0.7 * each) if self.skewed else each for each in (y, truth)), day)


HALVES = {
    "tuning": (
        Series("Daily, correlation 0.7", 0.7),
        Series("Daily, independent, a slow turn", 0.0, trend=3),
        Series("20 a day, skewed, correlation 0.5", 0.5, 20, 0.6, skewed=True),
        Series("30 a day by the hour, correlation 0.3", 0.3, 30, 0.7, hours=True),
    ),
    "reported": (
        Series("Daily, correlation 0.5", 0.5),
        Series("Daily, correlation 0.8", 0.8),
        Series("Daily, correlation 0.6, a slow turn", 0.6, trend=2),
        Series("10 a day, independent days", 0.0, 10),
        Series("40 a day, skewed, correlation 0.7", 0.7, 40, 0.5, skewed=True),
        Series("40 a day by the hour, skewed, correlation 0.4", 0.4, 40, 0.6, True, hours=True),
    ),
}


def scores(series, replicate):
    """The median's degrees of freedom, and four shares that are held."""
    x, y, truth, day = series.sample(replicate)
    past, future = day < PAST, day >= PAST
    fit = fnp.quantile_regression(x[past], y[past], LEVELS, basis=fnp.BSpline())
    (low, high), curves = fit.confidence_band(x), fit.predict(x[future])
    covered, (first, last) = (
        (low <= truth) & (truth <= high),
        fit.prediction_interval(x[future], 0.9),
    )
    new = y[future]
    held = (curves[:, 0] <= new) & (new <= curves[:, -1]), (first <= new) & (new <= last)
    return [fit.df[1], *(100 * each.mean() for each in (covered[past], covered[future], *held))]


def tables(effort, half, r):
    rows = []
    for series in HALVES[half]:
        found = np.array([scores(series, each) for each in range(max(round(SAMPLES * effort), 1))])
        rows.append(
            [
                series.name,
                f"{np.median(found[:, 0]):.1f}",
                *(f"{v:.0f}" for v in found[:, 1:].mean(axis=0)),
            ]
        )
    headings = ["Bands, within", "Bands, ahead", "5th to 95th, ahead", "90% interval, ahead"]
    return table(["Series", "Median's df", *headings], rows)
