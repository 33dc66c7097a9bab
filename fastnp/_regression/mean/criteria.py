"""What the rules for a penalty's strength minimise, and how."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._loops.compiler.lanes import LANES
from fastnp._regression.folds import held_out_shares
from fastnp._regression.mean.problem import Problem, Reduced, Solution, sum_of_squares
from fastnp._types import Floats

_NODES = LANES
_FINE_POINTS = 257
# A sum of squares below this share of the total is rounding error.
_ROUNDING = 1e-15
# Scores this close differ by rounding alone. They are on the scale of a deviance.
_FLAT = 1e-6
_BOUND_TOLERANCE = 1e-11
_BOUND_STEPS = 200
# Under heavy tails no one strength suits the whole range. Bands cover where x is dense if it is
# this many times under REML's. It is at most a power of the tails' reach under, as GCV is noisy.
_UNDERSMOOTHING, _TAIL_POWER = 10.0, 6


class Path(Protocol):
    """The fits along one penalty's log strength, with every other strength fixed.

    `logs` come in multiples of a dozen.
    """

    step: float  # of a scan that is affordable
    span: tuple[float, float]  # the log strengths beyond which the fit hardly changes
    nullity: int

    @property
    def determined(self) -> bool:
        """Whether the data alone fix the coefficients."""

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        """log |Φ'WΦ + λP| - log |λP|₊, up to a constant, and the penalised sum of squares."""

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        """The degrees of freedom and the residual sum of squares."""

    def penalty(self, log: float) -> float:
        """c'Pc."""


def best_on_path(rule: str, path: Path, problem: Problem, span: tuple[float, float]) -> float:
    """The log strength that "reml", "gcv" or "sic" prefers."""
    spare, floor = max(problem.size - path.nullity, 0.0), _floor(problem)

    def score(logs: Floats) -> Floats:
        if rule != "reml":
            return problem.size * information(rule, *path.fit(logs), problem)
        # Minus twice the restricted log-likelihood, with the noise variance profiled out.
        determinants, squares = path.likelihood(logs)
        return spare * np.log(squares + floor) + determinants

    return minimise(score, span, path.step)


def automatic(path: Path, problem: Problem, tails: float) -> float:
    """REML's log strength, lowered if x reaches `tails` times as far as light tails would.

    The likelihood counts each coefficient alike, however few rows it serves, so a long, flat tail
    makes it oversmooth where nearly all the data is. GCV counts rows, and says how much lower.
    """
    log = best_on_path("reml", path, problem, path.span)
    if tails <= 1:
        return log
    low = max(log - _TAIL_POWER * math.log(tails), path.span[0] - 1)
    high = log - math.log(min(tails, _UNDERSMOOTHING))
    return best_on_path("gcv", path, problem, (low, high)) if low < high - 1e-6 else high


def information(rule: str, df: Any, squares: Any, problem: Problem) -> Floats:
    """The logarithm of GCV, or the Schwarz criterion for each observation."""
    fit, size = np.log(squares + _floor(problem)), problem.size
    if rule == "sic":  # it falls without limit near interpolation, so stay well away
        return np.where(df <= size / 2, fit + df * math.log(size) / size, np.inf)
    return np.where(df <= size - 1, fit - 2 * np.log(np.maximum(size - df, 1e-3)), np.inf)


def leave_one_out(problem: Problem, solution: Solution) -> float:
    """The summed squared error of each observation, predicted from the others."""
    errors = problem.y()
    for rows, design in problem.basis.chunks(problem.sample.x, solution.covariance.width):
        loadings = solution.covariance.loadings(design)
        leverages = np.einsum("ij,ij->i", loadings, loadings)
        if problem.weights is not None and not problem.counted:
            leverages *= problem.weights[rows]
        errors[rows] = (errors[rows] - design.times(solution.coef)) / np.maximum(
            1 - leverages, 1e-8
        )
    return sum_of_squares(errors, problem.weights)


def split_into_folds(problem: Problem) -> list[tuple[Reduced, Reduced]]:
    """Training and test data for each fold."""
    weights = 1.0 if problem.weights is None else problem.weights
    return [
        (problem.reduce(weights * (1 - share)), problem.reduce(weights * share))
        for share in held_out_shares(problem.sample)
    ]


def minimise(score: Callable[[Floats], Floats], span: tuple[float, float], step: float) -> float:
    """Scan log strengths, then refine the best by a Chebyshev interpolant of the smooth score.

    Scores come many at a time, as a dozen cost a banded solver no more than one.
    """
    count = -(-int((span[1] - span[0]) / step + 1) // _NODES) * _NODES
    spacing = (span[1] - span[0]) / (count - 1)
    logs = np.arange(span[1], span[0] - spacing / 2, -spacing)  # ties go to the smoother
    values = np.fmin(score(logs), np.inf)
    best = int(values.argmin())
    if max(values.item(0), values.item(1)) < values.item(best) + _FLAT:
        return span[1]  # the data says nothing of the strength, as when x has two values
    high, low = logs.item(max(best - 1, 0)), logs.item(min(best + 1, count - 1))
    nodes, interpolation = _chebyshev()
    points = high - (high - low) * nodes
    values = score(points)
    if not math.isfinite(sum(values.tolist())):
        return points.item(np.fmin(values, np.inf).argmin())
    fine = interpolation.dot(values - values[0])
    place, offset = int(fine.argmin()), 0.0
    if 0 < place < fine.size - 1:
        before, at, after = fine[place - 1 : place + 2].tolist()
        offset = (before - after) / (2 * ((before - at) + (after - at)))
    return high - (high - low) * (place + offset) / (fine.size - 1)


@functools.cache
def _chebyshev() -> tuple[Floats, Floats]:
    """Nodes in [0, 1], and the matrix from values there to values on a fine grid."""
    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(_NODES)
    fine = chebyshev.chebvander(np.linspace(-1, 1, _FINE_POINTS), _NODES - 1)
    return (nodes + 1) / 2, fine @ np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))


def strength_for_bound(path: Path, penalty: Callable[[float], float], bound: float) -> float:
    """The least strength at which `penalty`, a function of its logarithm, is within `bound`."""
    if bound == 0:
        return math.inf

    def excess(log: float) -> float:
        return math.log(penalty(log) / bound + 1e-300)

    low, high = path.span[0] - 10, path.span[1]
    if (above := excess(low)) <= 0:
        return 0.0 if path.determined else math.exp(low)
    while (below := excess(high)) > 0:
        high += below / 2 + 1  # out here the penalty falls as 1/λ²
    moved = 0
    for _ in range(_BOUND_STEPS):  # false position, halving the end that stands still
        middle = (low * below - high * above) / (below - above)
        found = excess(middle)
        if abs(found) < _BOUND_TOLERANCE or high - low < _BOUND_TOLERANCE:
            return math.exp(middle + 2 * _BOUND_TOLERANCE)
        if found > 0:
            low, above, below, moved = middle, found, below / (2 if moved > 0 else 1), 1
        else:
            high, below, above, moved = middle, found, above / (2 if moved < 0 else 1), -1
    raise ConvergenceError("no strength was found that meets bound; give a strength instead")


def _floor(problem: Problem) -> float:
    return _ROUNDING * problem.reduced.total + 1e-300
