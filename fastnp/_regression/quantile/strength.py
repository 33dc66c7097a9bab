"""The strength of each penalty, chosen from the data.

Every rule scores a grid of strengths, with warm starts, and all the curves share the choice.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fastnp._core.spread import quantiles
from fastnp._programs.program import Solution
from fastnp._programs.quantile import solve
from fastnp._regression.quantile.folds import held_out_shares
from fastnp._regression.quantile.noise import read_noise
from fastnp._regression.quantile.problem import Problem
from fastnp._regression.quantile.roots import inverse_root
from fastnp._regression.quantile.sandwich import LocalLoss
from fastnp._types import Floats

# Neighbouring levels say nearly the same about smoothness, so a few stand for many.
_MOST_LEVELS = 3
# The grid runs from this many times too weak to matter to this many times what leaves no freedom.
_MARGIN = 20.0
# Between neighbours on the grid, the penalty's curvature changes by this factor or more.
_STEP = 4.0
_MOST_STEPS = 24
_MOST_SWEEPS = 3


def choose_strengths(problem: Problem, levels: Floats) -> Floats:
    """One strength for each penalty, in the programme's units: as given, or by its rule."""
    blocks = problem.model.blocks
    strengths = np.array([term.strength for term in problem.parts.penalties], dtype=float)
    rules = {
        index: _read_rule(block.strength)
        for index, block in enumerate(blocks)
        if isinstance(block.strength, str) and block.bound is None
    }
    if not rules:
        return strengths
    if levels.size > _MOST_LEVELS:
        middles = (np.arange(_MOST_LEVELS) + 0.5) / _MOST_LEVELS
        levels = levels[(middles * levels.size).astype(int)]

    # The grid and the rules need the noise, and that needs a fit: begin with a lightly held one.
    search = _Search(problem, levels)
    for index in rules:
        grid = search.grid(index)
        strengths[index] = grid[2 * grid.size // 3]
    search.move_to(strengths)
    for sweep in range(_MOST_SWEEPS):
        before = search.noise_level
        for index, rule in rules.items():
            strengths[index] = search.best(strengths, index, rule)
        search.move_to(strengths)
        if 0.7 * before <= search.noise_level <= before / 0.7 and (sweep or len(rules) == 1):
            break
    return strengths


class _Search:
    """Separate fits at a few levels, and the noise about the latest choice."""

    def __init__(self, problem: Problem, levels: Floats) -> None:
        self.problem, self.levels = problem, levels
        self.starts: dict[int | None, Floats] = {}
        self.folds: Floats | None = None
        sample, constant = problem.sample, problem.model.basis.level
        heights = quantiles(np.asarray(sample.y), levels, sample.weights, sample.effective_size)
        flat = np.zeros(problem.model.basis.size) if constant is None else constant
        self.losses = self._local_losses(np.outer(heights, flat))

    @property
    def noise_level(self) -> float:
        return max(loss.noise.unit for loss in self.losses)

    def move_to(self, strengths: Floats) -> None:
        """Read the noise about the fit with these strengths, unless it leaves none."""
        fresh = self._local_losses(self.problem.parts.working(self.fit(strengths).coef))
        self.losses = [
            new if new.noise.unit else old for new, old in zip(fresh, self.losses, strict=True)
        ]

    def fit(
        self, strengths: Floats, fold: int | None = None, kept: Floats | None = None
    ) -> Solution:
        program = self.problem.program(self.levels, strengths)
        if kept is not None:
            given = program.weights
            program = program._replace(weights=kept if given is None else kept * given)
        solution = solve(program, self.starts.get(fold, self.starts.get(None)))
        self.starts[fold] = solution.coef
        return solution

    def grid(self, index: int) -> Floats:
        """Falling strengths, from leaving only the null space to barely moving the fit."""
        loss = self.losses[len(self.losses) // 2]
        rows, root = self.problem.penalty_rows[index], loss.curvature_root
        # The share of each joint eigenvector's curvature that comes from the penalty, once the two
        # are about equal overall. Shares of 0 and 1 stay the same at every strength.
        balance = (np.square(root).sum() or 1.0) / np.square(rows).sum()
        rows = rows * math.sqrt(balance)
        shares = np.linalg.svd(rows @ inverse_root(root, rows), compute_uv=False) ** 2
        shares = shares[(shares > 1e-12) & (shares < 1 - 1e-6)]
        halving = (1 - shares) / shares if shares.size else np.ones(1)
        high, low = halving.max() * _MARGIN, halving.min() / _MARGIN
        steps = min(_MOST_STEPS, math.log(high / low, _STEP))
        curvatures = balance * high * (low / high) ** (np.arange(int(steps + 0.5) + 1) / steps)
        if self.problem.model.blocks[index].squared:
            with np.errstate(over="ignore"):
                found = curvatures / 2 * self.problem.weight_unit / (loss.noise.unit or 1.0)
            return found.clip(1e-300, 1e300)
        return np.sqrt(curvatures * loss.temperature) * self.problem.weight_unit

    def best(self, strengths: Floats, index: int, rule: Rule) -> float:
        """The strength of one penalty that `rule` favours, with the others held."""
        grid = self.grid(index)
        if not all(loss.noise.unit for loss in self.losses):  # constant y: any strength fits it
            return float(grid[0])
        trials = np.tile(strengths, (grid.size, 1))
        trials[:, index] = grid
        temperatures = np.array([loss.temperature for loss in self.losses])
        scores = np.array([rule(self, trial) / temperatures for trial in trials]).mean(axis=1)
        # Scores are minus log-likelihoods, and jagged. Akaike's weights find the middle of the
        # trough, which varies less between samples than its lowest point.
        return math.exp(np.average(np.log(grid), weights=np.exp(scores.min() - scores)))

    def scaled_loss(self, coef: Floats, shares: Floats | float = 1.0) -> Floats:
        """Each curve's check loss, less that of the reference fit so that outliers cancel."""
        totals = np.empty(len(coef))
        for j, (loss, curve) in enumerate(zip(self.losses, coef, strict=True)):
            residuals = self.problem.sample.y - self.problem.design.times(curve)
            residuals = (residuals / loss.noise.unit).clip(-1e100, 1e100)
            change = _check(residuals, loss.level) - _check(loss.noise.residuals, loss.level)
            totals[j] = (self.problem.weights * shares * change).sum()
        return totals

    def fit_with_freedom(self, strengths: Floats) -> tuple[Floats, Floats, Floats]:
        """For each curve: the loss, the degrees of freedom tr(A⁻¹H), and the optimism tr(A⁻¹J)."""
        solution = self.fit(strengths)
        coef, live = self.problem.parts.working(solution.coef), ~solution.aliased
        freedom, optimism = np.empty((2, len(coef)))
        for j, loss in enumerate(self.losses):
            stiff = loss.penalty_roots(coef[j], solution.strengths[:, j], temperature=0.0)
            bread = inverse_root(loss.curvature_root[:, live], *(rows[:, live] for rows in stiff))
            freedom[j] = np.square(loss.curvature_root[:, live] @ bread).sum()
            optimism[j] = np.square(loss.slope_root[:, live] @ bread).sum()
        units = np.array([loss.noise.unit for loss in self.losses])
        return solution.loss / self.problem.weight_unit / units, freedom, optimism

    def _local_losses(self, coef: Floats) -> list[LocalLoss]:
        return [
            LocalLoss(self.problem, level, read_noise(self.problem, level, curve))
            for level, curve in zip(self.levels.tolist(), coef, strict=True)
        ]


Rule = Callable[[_Search, Floats], Floats]


def _check(residuals: Floats, level: float) -> Floats:
    return residuals * (level - (residuals < 0))


def _cross_validated(search: _Search, strengths: Floats) -> Floats:
    """The check loss of each fold under the fit to the others."""
    if search.folds is None:
        search.folds = held_out_shares(search.problem.sample)
    total = np.zeros(search.levels.size)
    for fold, shares in enumerate(search.folds):
        coef = search.problem.parts.working(search.fit(strengths, fold, 1 - shares).coef)
        total += search.scaled_loss(coef, shares)
    return total


def _generalised(search: _Search, strengths: Floats) -> Floats:
    """What cross-validation would give, to second order and with no refit."""
    loss, freedom, optimism = search.fit_with_freedom(strengths)
    spare = np.maximum(1 - freedom / search.problem.sample.effective_size, 1e-3)
    return loss + optimism / spare


def _schwarz(search: _Search, strengths: Floats) -> Floats:
    """N log(loss) + df log(N) / 2, scaled to rise with the loss as the other rules do."""
    loss, freedom, _ = search.fit_with_freedom(strengths)
    size = search.problem.sample.effective_size
    reference = np.array(
        [
            (search.problem.weights * _check(each.noise.residuals, each.level)).sum()
            for each in search.losses
        ]
    )
    # A fit through every point has no loss, and would win whatever its freedom.
    loss = np.where(freedom < size / 2, np.maximum(loss / reference, 1e-12), 1e12)
    return reference * (np.log(loss) + freedom * math.log(size) / (2 * size))


_RULES = {"auto": _generalised, "gcv": _generalised, "cv": _cross_validated, "sic": _schwarz}


def _read_rule(name: str) -> Rule:
    if name not in _RULES:
        raise ValueError(
            f"strength {name!r} needs a Gaussian likelihood, which quantile regression lacks; "
            "use 'auto', 'cv', 'gcv' or 'sic'"
        )
    return _RULES[name]
