"""A tour of the five main paths on generated data."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import fastnp as fnp
from fastnp._core.plotting import new_figure


def _timed(title: str, job: Callable[[], Any]) -> Any:
    print(f"\n{title}", flush=True)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        answer = job()
        seconds.append(time.perf_counter() - start)
    print(f"  {seconds[1] * 1e3:,.1f} ms (the first call took {seconds[0]:.1f} s)")
    return answer


def _histogram(rng: np.random.Generator, ax: Any) -> None:
    x = rng.normal(size=10_000_000)
    bars = _timed("Histogram of 10,000,000 values", lambda: fnp.histogram(x, 256, range=(-4, 4)))
    print(f"  {bars.counts.sum():,.0f} inside [-4, 4]; median {bars.quantile(0.5):.4f} (truth 0)")
    bars.plot(ax).set_title("Histogram")


def _density(rng: np.random.Generator, ax: Any) -> None:
    x = rng.normal(rng.choice([0.0, 4.0], size=100_000, p=[0.7, 0.3]))
    title = "Kernel density of 100,000 points, at each of them"
    _timed(title, lambda: fnp.kde(x, "silverman").pdf(x))
    density = fnp.kde(x, "silverman")
    print(
        f"  bandwidth {density.bandwidth:.4f}; density at 0 is {density.pdf(0):.4f} (truth 0.2793)"
    )
    density.plot(ax).set_title("Kernel density")


def _wave(rng: np.random.Generator, n: int) -> tuple[Any, Any]:
    x = rng.uniform(size=n)
    return x, np.sin(6 * x) + rng.normal(size=n) * (0.1 + 0.5 * x)


def _kernel_regression(rng: np.random.Generator, ax: Any) -> None:
    x, y = _wave(rng, 1_000_000)
    grid = np.linspace(0, 1, 401)
    title = "Nadaraya-Watson regression of 1,000,000 points, at 401 queries"
    curve = _timed(title, lambda: fnp.kernel_regression(x, y, 0.005).predict(grid))
    print(f"  at 0.25 the curve is {curve[100]:.4f} (truth {np.sin(1.5):.4f})")
    fnp.kernel_regression(x[:2000], y[:2000], 0.02).plot(ax).set_title("Kernel regression")


def _bootstrap(rng: np.random.Generator, ax: Any) -> None:
    x = rng.exponential(size=1000)
    title = "Bootstrap of the mean of 1,000 values, 1,000,000 replicates"
    means = _timed(title, lambda: fnp.bootstrap(x, n_resamples=1_000_000, rng=0))
    low, high = means.confidence_interval()
    print(f"  mean {means.estimate:.4f}, 95% interval {low:.4f} to {high:.4f} (truth 1)")
    means.plot(ax).set_title("Bootstrap")


def _quantiles(rng: np.random.Generator, ax: Any) -> None:
    x, y = _wave(rng, 20_000)
    levels = [0.05, 0.25, 0.5, 0.75, 0.95]
    fit = _timed(
        "Five non-crossing quantile curves through 20,000 points",
        lambda: fnp.quantile_regression(x, y, levels, basis=fnp.BSpline(10), penalty=None),
    )
    shares = (y[:, None] <= fit.predict(x)).mean(axis=0).round(3)
    print(f"  share of points under each: {shares}; duality gap {fit.duality_gap:.0e}")
    fit.plot(ax).set_title("Non-crossing quantiles")


def tour(path: str) -> None:
    """Print answers and timings, and save one figure."""
    try:
        figure = new_figure(figsize=(12, 7))
    except ImportError as error:
        raise SystemExit(error) from None
    axes = figure.subplot_mosaic("aabbcc;dddeee")
    print("A first call compiles its loops, once: later runs load them from disk.")
    rng = np.random.default_rng(0)
    stops = {
        "a": _histogram,
        "b": _density,
        "d": _kernel_regression,
        "c": _bootstrap,
        "e": _quantiles,
    }
    for panel, stop in stops.items():
        stop(rng, axes[panel])
    figure.savefig(path, dpi=90)
    print(f"\nSaved {path}")
