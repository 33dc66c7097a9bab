"""The expected integrated squared error of a density estimator: simulated, and in theory.

The asymptotic risks are Scott's (1979) for a histogram, and Parzen's (1962) for a kernel.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._core.options import read_choice, read_count, read_positive, read_rng, require_memory
from fastnp._core.plotting import Style, labelled_axes, series_styles, with_legend
from fastnp._core.progress import progress_bar
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._core.tables import make_frame
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.comparison.densities import Density, Distribution, read_distribution
from fastnp._distributions.comparison.function import Function
from fastnp._distributions.comparison.pairs import Pair
from fastnp._distributions.comparison.quadrature import integrate, subdivided
from fastnp._smoothing.kernels import KERNELS
from fastnp._types import Floats, Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Pieces of the common grid, with two Gauss nodes each. It need only resolve the expected curves:
# what it misses of each estimate's own wiggles averages out with the simulation's other noise.
_GRID_PIECES = 1000
_GAUSS_NODES = 0.5 + np.array([-0.5, 0.5]) / math.sqrt(3)
# How often the step of a difference can be quartered before rounding swamps it.
_QUARTERINGS = 10
_PARTS = ("risk", "squared bias", "variance")


def simulated_risk(
    estimator: Callable[[Floats], Any],
    truth: Any,
    n: int,
    *,
    n_simulations: int = 500,
    rng: Seed = None,
    progress: bool | None = None,
) -> SimulatedRisk:
    """The risk E∫(p̂ - p)² = ∫(Ep̂ - p)² + ∫Var p̂, from fits to samples drawn from `truth`.

    Each simulation costs one fit and about 2,000 queries of it.

    Parameters
    ----------
    estimator : callable
        Takes a sample and returns something with a `pdf`, or a function: `fnp.kde`, say.
    truth : fastnp density or SciPy distribution, of one variable
    n : int
        The size of each sample.
    n_simulations : int
        The number of samples.
    rng : int or numpy.random.Generator, optional
    progress : bool, optional
        Whether to show a bar. By default it appears after two seconds.

    Returns
    -------
    SimulatedRisk

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import uniform
    >>> tenths = lambda x: fnp.histogram(x, 10, range=(0, 1))
    >>> round(fnp.simulated_risk(tenths, uniform(), 100, rng=0).risk, 2)  # (bins - 1) / n
    0.09
    """
    law, n = read_distribution(truth, "truth"), read_count(n, "n")
    n_simulations = read_count(n_simulations, "n_simulations", least=2)
    require_memory(n, "n", "simulate smaller samples")
    require_memory(n_simulations, "n_simulations", "run fewer simulations")
    if not callable(estimator):
        raise TypeError("estimator must be a function of a sample, such as fnp.kde")
    square = Pair(law, law, law.support).integral(lambda p, _, t: p.pdf(t) ** 2) if law.poles else 0
    if square == math.inf:
        raise ValueError("truth has an infinite ∫p², so every risk is infinite; transform it first")
    generator, errors = read_rng(rng), np.empty(n_simulations)
    with progress_bar(n_simulations, progress, "simulations") as advance:
        for done in range(n_simulations):
            estimate = estimator(law.sample(n, rng=generator))
            if done == 0:
                points, widths = _common_grid(law, estimate)
                target = law.pdf(points)
                if square:  # the highest node also stands for the part of a pole that nodes miss
                    top, missed = target.argmax(), square - (target * widths * target).sum()
                    widths[top] = max(widths[top] + missed / target[top] / target[top], 0)
                bias, squares = np.zeros((2, points.size))
            error = _heights(estimate, points) - target
            errors[done] = (error * widths * error).sum()
            change = error - bias  # Welford's update
            bias += change / (done + 1)
            squares += change * (error - bias)
            advance(1)
    variance = squares / n_simulations
    return SimulatedRisk(
        squared_bias=float((bias * widths * bias).sum()),
        variance=float((variance * widths).sum()),
        standard_error=float(errors.std(ddof=1) / math.sqrt(n_simulations)),
        points=points,
        pointwise_squared_bias=bias**2,
        pointwise_variance=variance,
        n=n,
        n_simulations=n_simulations,
        _widths=widths,
    )


def _common_grid(truth: Distribution, example: Any) -> tuple[Floats, Floats]:
    """Nodes and weights that follow the truth's mass, and reach wherever estimates spill."""
    breaks = truth.thinned_breaks(_GRID_PIECES)
    away = np.geomspace(1e-4, 1e4, 100) / truth.height
    parts = [subdivided(breaks, _GRID_PIECES), breaks[0] - away, breaks[-1] + away]
    if isinstance(example, Histogram):  # if its edges are fixed, the bias jumps at them
        parts.append(read_distribution(example, "estimator's result").breaks)
    edges = np.unique(np.concatenate(parts))
    widths = np.diff(edges)
    nodes = (edges[:-1, None] + widths[:, None] * _GAUSS_NODES).ravel()
    kept = np.isfinite(truth.pdf(nodes))  # a sliver's nodes can round on to a pole
    return nodes[kept], widths.repeat(2)[kept] / 2


def _heights(estimate: Any, points: Floats) -> Floats:
    pdf = getattr(estimate, "pdf", estimate)
    if not callable(pdf):
        raise TypeError(f"estimator must return a density, as fnp.kde does; got {estimate!r}")
    heights = Function(pdf, "estimator's density")(points)
    if not np.isfinite(heights).all():
        raise ValueError(
            "estimator returned a density that is not finite; return 0 off its support"
        )
    return heights


class SimulatedRisk(Result):
    """Risk and its two parts, integrated and at each of `points`.

    `standard_error` is the simulation's error in `risk`. The squared bias is that of the mean of
    the simulations, so on average it is too high by `variance / n_simulations`.
    """

    squared_bias: float
    variance: float
    standard_error: float
    points: Floats
    pointwise_squared_bias: Floats
    pointwise_variance: Floats
    n: int
    n_simulations: int
    _widths: Floats

    @property
    def risk(self) -> float:
        """The mean integrated squared error."""
        return self.squared_bias + self.variance

    @property
    def pointwise_risk(self) -> Floats:
        """The mean squared error at each of `points`."""
        return self.pointwise_squared_bias + self.pointwise_variance

    def summary(self) -> Summary:
        """A table of the risk and its two parts."""
        facts = {"n": self.n, "simulations": self.n_simulations}
        table = _parts_table(self.squared_bias, self.variance)
        table["std. error"] = [self.standard_error, None, None]
        return Summary("Simulated risk", facts, [table])

    def to_frame(self, backend: Any = None) -> Any:
        """A row for each of `points`, with the risk there and its parts."""
        names = "risk", "squared_bias", "variance"
        parts = {name: getattr(self, f"pointwise_{name}") for name in names}
        return make_frame({"x": self.points} | parts, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the pointwise risk and its parts, with no band, where nearly all of it lies."""
        running = (self.pointwise_risk * self._widths).cumsum()
        shown = slice(*running.searchsorted(running[-1] * np.array([0.002, 0.998])))
        ax = labelled_axes(ax, "x", "mean squared error")
        parts = self.pointwise_squared_bias[shown], self.pointwise_variance[shown]
        return _draw_parts(ax, self.points[shown], *parts, style)

    def _describe(self) -> dict[str, Any]:
        names = "risk", "squared_bias", "variance", "n", "n_simulations"
        return {name: getattr(self, name) for name in names}


def _parts_table(squared_bias: float, variance: float) -> dict[str, Any]:
    return {"": _PARTS, "integral": [squared_bias + variance, squared_bias, variance]}


def _draw_parts(ax: Axes, t: Floats, squared_bias: Floats, variance: Floats, style: Style) -> Axes:
    """The three curves share a colour, so that two estimators can share the axes."""
    whole, *looks = series_styles(_PARTS, style)
    (line,) = ax.plot(t, squared_bias + variance, **whole)
    for part, look, dashes in zip((squared_bias, variance), looks, ("--", ":"), strict=True):
        ax.plot(t, part, **look | {"color": line.get_color(), "linestyle": dashes})
    return with_legend(ax, style, series=len(_PARTS))


def asymptotic_risk(truth: Any, n: float, *, kernel: str = "gaussian") -> AsymptoticRisk:
    """The bandwidth or bin width h of least risk in large samples, and that risk.

    For a kernel K the risk is h⁴∫p''²/4 + ∫K²/(nh), and for a histogram h²∫p'²/12 + 1/(nh). The
    integrals run over the support of `truth`, so a jump at its ends is not counted. They cost a
    few thousand evaluations of its density.

    Parameters
    ----------
    truth : fastnp density or SciPy distribution, of one variable
    n : number
        The sample size.
    kernel : str
        A kernel of `kde`, whose standard deviation is h, or "histogram".

    Returns
    -------
    AsymptoticRisk

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import norm
    >>> round(fnp.asymptotic_risk(norm(), 1).bandwidth, 3)
    1.059
    """
    law, n = read_distribution(truth, "truth"), read_positive(n, "n")
    binned = read_choice(kernel, "kernel", (*KERNELS, "histogram")) == "histogram"
    order, divisor, noise = (1, 12, 1.0) if binned else (2, 4, KERNELS[kernel].roughness)
    unit = 2.0 ** -math.ceil(math.log2(law.height))
    bias = _roughness(Pair(law, law, law.support).recentred()[0].p, order, unit) / divisor
    h = (noise / (2 * order * bias * n)) ** (1 / (2 * order + 1))
    return AsymptoticRisk(
        h * unit, bias * h ** (2 * order) / unit, noise / (n * h * unit), kernel, n
    )


def _roughness(law: Density, order: int, unit: float) -> float:
    """The integral of the squared derivative of the density of x / `unit`, by shrinking steps."""
    low, high = law.support

    def by_differences(step: float) -> float:
        def squared(t: Floats) -> Floats:
            middle = t.clip(low + 1.25 * step, high - 1.25 * step)
            before, at, after = law.pdf(np.add.outer([-step, 0, step], middle).ravel()).reshape(
                3, -1
            )
            change = (after - before) / 2 if order == 1 else after - 2 * at + before
            return np.square(change * unit * (unit / step) ** order) / unit

        return integrate(squared, law.breaks, law.support, atol=1e-5 * (1 + previous))

    previous, estimates = 0.0, [math.nan, math.nan]
    with contextlib.suppress(ConvergenceError):
        for quartering in range(_QUARTERINGS):
            value = by_differences(unit / 64 / 4**quartering)
            estimates.append(value + (value - previous) / 15)
            previous = value
            if abs(estimates[-1] - estimates[-2]) <= 1e-6 * value:
                break
    if not (abs(estimates[-1] - estimates[-2]) < 1e-3 * previous and previous > 1e-9):
        raise ValueError(
            f"truth is flat, or its {('first', 'second')[order - 1]} derivative is not square "
            "integrable, so the asymptotic formula does not hold; use simulated_risk"
        )
    return estimates[-1]


class AsymptoticRisk(Result):
    """The best `bandwidth`, or bin width, and the two parts of the risk that it gives."""

    bandwidth: float
    squared_bias: float
    variance: float
    kernel: str
    n: float

    @property
    def risk(self) -> float:
        """The least asymptotic mean integrated squared error."""
        return self.squared_bias + self.variance

    def summary(self) -> Summary:
        """The best bandwidth, and a table of its risk and the two parts."""
        facts = {"kernel": self.kernel, "n": self.n, "bandwidth": self.bandwidth}
        return Summary("Asymptotic risk", facts, [_parts_table(self.squared_bias, self.variance)])

    def to_frame(self, backend: Any = None) -> Any:
        """One row, with the bandwidth, the risk and its parts."""
        names = "kernel", "n", "bandwidth", "risk", "squared_bias", "variance"
        return make_frame({name: [getattr(self, name)] for name in names}, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the risk and its parts, which have no band, against the bandwidth."""
        binned = self.kernel == "histogram"
        ax = labelled_axes(ax, "bin width" if binned else "bandwidth", "asymptotic risk")
        ratio = np.linspace(0.25, 2, 200)
        ax.axvline(self.bandwidth, color="0.7", linewidth=1)
        squared_bias = self.squared_bias * ratio ** (2 if binned else 4)
        return _draw_parts(ax, self.bandwidth * ratio, squared_bias, self.variance / ratio, style)

    def _describe(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kernel", "n", "bandwidth", "risk")}
