"""How far a curve can move when y is discrete, or has an atom such as a floor.

The loss is then no quadratic: a curve sticks to one value of y until it jumps to the next, and
swings freely about the place where it crosses one. So the sandwich is checked by refits, under the
weights that are least favourable to it (Efron's tilting), and is widened until it holds them all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fastnp._core.spread import quantiles
from fastnp._regression.bases.linear import LinearExpansion
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.covariance import row_norms
from fastnp._regression.quantile.local import LocalLoss
from fastnp._regression.quantile.problem import Problem
from fastnp._types import Floats

# Refits are tilted by this many standard deviations. A 95% interval needs 1.64 if one of its sides
# is much the longer, and 1.96 if not.
_TILT = 1.75
# A refit lies within this many errors, so that a 95% interval does not end just short of an atom.
_REACH = 1.94
# The sandwich holds if ties are rare. It also holds with some ties, if the rows that a refit could
# cross have the curvature of the whole window, within a factor in every direction. They are this
# many times √n, or this many for each coefficient.
_RARE_TIES, _SOME_TIES = 0.03, 0.25
_CROSSED, _CROSSED_EACH, _AGREEMENT = 3, 80, 1.5
# A curve that might jump would do so in two of five small parts of the data, of this many rows for
# each coefficient. One that stays put in this many parts will not.
_PART_ROWS, _PARTS = 500, 10
# Two directions with a higher cosine would give nearly the same refit.
_ALIKE = 0.8
_MOST_DIRECTIONS = 32


def widened_for_ties(loss: LocalLoss, strengths: Floats, bread: Floats, root: Floats) -> Floats:
    """The sandwich's `root`, with a column for each refit that lies outside its ellipsoid."""
    ties = _chance_of_ties(loss)
    if ties < _RARE_TIES or (ties < _SOME_TIES and _quadratic(loss)) or _stuck(loss, strengths):
        return root
    gauges = _gauges(loss.problem, bread)
    ways = gauges @ bread @ bread.T  # each raises its own gauge by 1
    if isinstance(loss.problem.model.basis, SplineExpansion):
        moves = _local_moves(loss, strengths, gauges, ways)
    else:
        moves = _moves(loss, strengths, ways, _TILT)
    # Stretch the ellipsoid along the move that lies furthest outside it, until none does.
    whitened = np.linalg.lstsq(gauges @ root, gauges @ moves.T, rcond=1e-7)[0].T
    for _ in moves:
        squares = np.square(whitened).sum(axis=1)
        worst, most = squares.argmax(), squares.max()
        if most <= 1 + 1e-6:
            break
        root = np.column_stack([root, moves[worst] * math.sqrt(1 - 1 / most)])
        whitened -= np.outer(whitened @ whitened[worst], whitened[worst]) * (1 - most**-0.5) / most
    return root


def _chance_of_ties(loss: LocalLoss) -> float:
    """How often two rows near the curve share their y."""
    problem, near = loss.problem, loss.noise.window
    y = problem.y[near]
    if problem.sample.weights is None:
        y.sort()
        ends = np.concatenate([[-1], (y[1:] != y[:-1]).nonzero()[0], [y.size - 1]])
        masses, alone = ends[1:] - ends[:-1], y.size
    else:
        masses = np.bincount(np.unique(y, return_inverse=True)[1], problem.weights[near])
        alone = problem.variances[near].sum()
    tied, pairs = (masses * masses).sum() - alone, masses.sum() ** 2 - alone
    return float(tied / pairs) if pairs > 0 else 0.0


def _quadratic(loss: LocalLoss) -> bool:
    """Whether the curve crosses atoms so often that, close to it too, residuals have a density."""
    problem, near = loss.problem, loss.noise.window
    weights, sizes = problem.weights[near], np.abs(loss.noise.residuals[near])
    total = float(weights.sum())
    count = max(_CROSSED * math.sqrt(problem.sample.effective_size), _CROSSED_EACH * problem.rank)
    if 2 * count > total or not (width := quantiles(sizes, [count / total], weights)[0]):
        return False
    close = (sizes <= width) & (sizes > 0)
    curvature, bread = problem.design.take(near[close]).gram(weights[close]), loss.bread()
    ratios = np.linalg.eigvalsh(bread.T @ curvature @ bread) / (2 * width)
    return bool(ratios[0] > 1 / _AGREEMENT and ratios[-1] < _AGREEMENT)


def _stuck(loss: LocalLoss, strengths: Floats) -> bool:
    """Whether the curve lies on atoms so firmly that far fewer rows would find the same one."""
    problem, coef = loss.problem, loss.noise.coef[None]
    step = problem.sample.n // (_PART_ROWS * coef.size)
    if step < _PARTS or "clusters" in problem.sample.labels:
        return False
    levels = np.array([loss.level])
    fits = (
        problem.fit(levels, strengths / step, coef, **problem.some_rows(slice(first, None, step)))
        for first in range(_PARTS)
    )
    return all(np.abs(fit.coef - coef).max() < 1e-6 * loss.noise.unit for fit in fits)


def _gauges(problem: Problem, bread: Floats) -> Floats:
    """Rows that measure the curve: its mean, and each slope or each local mean."""
    basis, gram = problem.model.basis, problem.gram
    gauges = np.eye(basis.size)[basis.intercept :] if isinstance(basis, LinearExpansion) else gram
    if basis.level is not None and not isinstance(basis, SplineExpansion):
        gauges = np.vstack([gram @ basis.level, gauges])
    lengths = row_norms(gauges @ bread)
    gauges = gauges[lengths > 0] / lengths[lengths > 0, None]
    whitened = gauges @ bread
    kept: list[int] = []
    for index, cosines in enumerate(np.abs(whitened @ whitened.T)):
        if not (cosines[kept] > _ALIKE).any():
            kept.append(index)
    return gauges[kept[:: math.ceil(len(kept) / _MOST_DIRECTIONS)]]


def _local_moves(loss: LocalLoss, strengths: Floats, gauges: Floats, ways: Floats) -> Floats:
    """The stretches of a spline move nearly apart, so one pair of refits can tilt them all."""
    scores = ways @ loss.slope_root.T
    lengths = np.maximum(row_norms(scores), 1e-100)
    shares = 1 / np.maximum(np.abs(scores @ scores.T) @ (1 / lengths), lengths)
    tilt = _TILT * float(np.linalg.norm(shares @ scores))
    moves = _moves(loss, strengths, shares[None] @ ways, tilt)
    return ways * np.abs(moves @ gauges.T).max(axis=0)[:, None]


def _moves(loss: LocalLoss, strengths: Floats, ways: Floats, tilt: float) -> Floats:
    """How far the coefficients go, over `_REACH`, when tilted up and down each of `ways`."""
    coef, weights = loss.noise.coef[None], _tilted_weights(loss, ways, tilt)
    refits = loss.problem.refits(np.array([loss.level]), strengths, coef, weights)
    return (np.concatenate(list(refits)) - coef) / (loss.noise.unit * _REACH)


def _tilted_weights(loss: LocalLoss, ways: Floats, tilt: float) -> Iterator[Floats]:
    """For each row of `ways`, the two sets of weights that push the fit furthest along it."""
    problem, sample = loss.problem, loss.problem.sample
    clusters = sample.labels.get("clusters")
    for way in ways:
        pull = loss.slopes * problem.design.times(way)
        if clusters is not None:
            pull = np.asarray(np.bincount(clusters, pull), float)
        variance = np.einsum("i,i", pull, pull)
        if clusters is None and sample.weight_type == "frequency":
            pull /= problem.weights  # that of each repeat
            variance = np.einsum("i,i,i", pull, pull, problem.weights)
        factors = np.exp((pull * (tilt / (math.sqrt(variance) or 1.0))).clip(-_TILT, _TILT))
        factors = factors if clusters is None else factors[clusters]
        given = 1.0 if sample.weights is None else sample.weights
        yield from (given * factors, given / factors)
