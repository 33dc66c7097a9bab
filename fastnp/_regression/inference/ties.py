"""How far a curve can move when y is discrete, or has an atom such as a floor.

The loss is then no quadratic: a curve sticks to one value of y until it jumps to the next, and
swings freely about the place where it crosses one. So the sandwich is checked by refits, under the
weights that are least favourable to it (the tilting of Efron, 1981), and is widened until it holds
them all.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fastnp._core.errors import ConvergenceError, warn
from fastnp._core.spread import quantiles
from fastnp._regression.covariance import row_norms
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._types import Floats

# Refits are tilted by this many standard deviations. A 95% interval needs 1.64 if one of its sides
# is much the longer, and 1.96 if not. A curve that lies along atoms needs more, since it leaves
# them a few rows at a time, and the tilt is spread over all.
_TILT, _TILT_ALONG_ATOMS = 1.8, 2.4
# A refit lies within this many errors, so that a 95% interval does not end just short of an atom.
_CRITICAL = 1.94
# The sandwich holds if ties are rare. It also holds with some ties, if the rows that a refit could
# cross have the curvature of the whole window, within a factor in every direction. They are this
# many times √n, or this many for each coefficient.
RARE_TIES, _SOME_TIES = 0.03, 0.25
_CROSSED, _CROSSED_EACH, _AGREEMENT = 3, 80, 1.5
# A curve that might jump would do so in two of five small parts of the data, of this many rows for
# each coefficient. One that stays put in this many parts will not.
_PART_ROWS, _PARTS = 500, 10
# Two directions with a higher cosine would give nearly the same refit.
_ALIKE = 0.8
_MOST_DIRECTIONS = 32


def ties_matter(local: QuadraticApproximation) -> bool:
    """Whether y is so often tied near the curve that its residuals have no density there."""
    ties = _chance_of_ties(local)
    return ties >= RARE_TIES and not (ties < _SOME_TIES and _quadratic(local))


def widened_for_ties(
    local: QuadraticApproximation, strengths: Floats, bread: Floats, root: Floats
) -> Floats:
    """The sandwich's `root`, with a column for each refit that lies outside its ellipsoid."""
    if _stuck(local, strengths):
        return root
    contrasts = _contrasts(local.loss, bread)
    directions = contrasts @ bread @ bread.T  # each raises its own contrast by 1
    window = local.noise.window
    along = np.average(local.noise.residuals[window] == 0, weights=local.loss.row_weights[window])
    tilt = _TILT + along * (_TILT_ALONG_ATOMS - _TILT)
    try:
        if local.loss.basis.local:
            moves = _local_moves(local, strengths, contrasts, directions, tilt)
        else:
            moves = _moves(local, strengths, directions, tilt)
    except ConvergenceError:  # the fit itself is certified, and is not to be lost for this
        warn("standard errors could not be checked against the ties in y; clip extreme values of x")
        return root
    # Stretch the ellipsoid along the move that lies furthest outside it, until none does.
    whitened = np.linalg.lstsq(contrasts @ root, contrasts @ moves.T, rcond=1e-7)[0].T
    for _ in moves:
        squares = np.square(whitened).sum(axis=1)
        worst, most = squares.argmax(), squares.max()
        if most <= 1 + 1e-6:
            break
        root = np.column_stack([root, moves[worst] * math.sqrt(1 - 1 / most)])
        whitened -= np.outer(whitened @ whitened[worst], whitened[worst]) * (1 - most**-0.5) / most
    return root


def _chance_of_ties(local: QuadraticApproximation) -> float:
    """How often two rows near the curve share their y."""
    loss, near = local.loss, local.noise.window
    y = loss.y[near]
    if loss.weights is None:
        y.sort()
        ends = np.concatenate([[-1], (y[1:] != y[:-1]).nonzero()[0], [y.size - 1]])
        masses, alone = ends[1:] - ends[:-1], y.size
    else:
        masses = np.bincount(np.unique(y, return_inverse=True)[1], loss.row_weights[near])
        alone = loss.variances[near].sum()
    tied, pairs = (masses * masses).sum() - alone, masses.sum() ** 2 - alone
    return float(tied / pairs) if pairs > 0 else 0.0


def _quadratic(local: QuadraticApproximation) -> bool:
    """Whether the curve crosses atoms so often that, close to it too, residuals have a density."""
    loss, near = local.loss, local.noise.window
    weights, sizes = loss.row_weights[near], np.abs(local.noise.residuals[near])
    total = float(weights.sum())
    count = max(_CROSSED * math.sqrt(loss.size), _CROSSED_EACH * loss.rank)
    if 2 * count > total or not (width := quantiles(sizes, [count / total], weights)[0]):
        return False
    close = (sizes <= width) & (sizes > 0)
    curvature, bread = loss.design.take(near[close]).gram(weights[close]), local.bread()
    ratios = np.linalg.eigvalsh(bread.T @ curvature @ bread) / (2 * width)
    return bool(ratios[0] > 1 / _AGREEMENT and ratios[-1] < _AGREEMENT)


def _stuck(local: QuadraticApproximation, strengths: Floats) -> bool:
    """Whether the curve lies on atoms so firmly that far fewer rows would find the same one."""
    loss, coef = local.loss, local.noise.coef[None]
    step = loss.sample.n // (_PART_ROWS * coef.size)
    if step < _PARTS or loss.clusters is not None:
        return False
    levels = np.array([local.level])
    parts = np.random.default_rng(0).permutation(loss.sample.n)[: loss.sample.n // step * _PARTS]
    fits = (
        loss.fit(levels, strengths / step, coef, **loss.some_rows(rows))
        for rows in parts.reshape(_PARTS, -1)
    )
    return all(np.abs(fit.coef - coef).max() < 1e-6 * local.noise.unit for fit in fits)


def _contrasts(loss: CheckLoss, bread: Floats) -> Floats:
    """Rows that measure the curve: its mean, and each slope or each local mean."""
    basis, gram = loss.basis, loss.gram
    contrasts = basis.contrasts(gram)
    if basis.constant is not None and not basis.local:
        contrasts = np.vstack([gram @ basis.constant, contrasts])
    lengths = row_norms(contrasts @ bread)
    contrasts = contrasts[lengths > 0] / lengths[lengths > 0, None]
    whitened = contrasts @ bread
    kept: list[int] = []
    for index, cosines in enumerate(np.abs(whitened @ whitened.T)):
        if not (cosines[kept] > _ALIKE).any():
            kept.append(index)
    return contrasts[kept[:: math.ceil(len(kept) / _MOST_DIRECTIONS)]]


def _local_moves(
    local: QuadraticApproximation,
    strengths: Floats,
    contrasts: Floats,
    directions: Floats,
    tilt: float,
) -> Floats:
    """The stretches of a spline move nearly apart, so one pair of refits can tilt them all."""
    scores = directions @ local.meat_root.T
    lengths = np.maximum(row_norms(scores), 1e-100)
    shares = 1 / np.maximum(np.abs(scores @ scores.T) @ (1 / lengths), lengths)
    tilt *= float(np.linalg.norm(shares @ scores))
    moves = _moves(local, strengths, shares[None] @ directions, tilt)
    return directions * np.abs(moves @ contrasts.T).max(axis=0)[:, None]


def _moves(
    local: QuadraticApproximation, strengths: Floats, directions: Floats, tilt: float
) -> Floats:
    """How far the coefficients go, over `_CRITICAL`, when tilted up and down each direction."""
    coef, weights = local.noise.coef[None], _tilted_weights(local, directions, tilt)
    refits = local.loss.refits(np.array([local.level]), strengths, coef, weights)
    return (np.concatenate(list(refits)) - coef) / (local.noise.unit * _CRITICAL)


def _tilted_weights(
    local: QuadraticApproximation, directions: Floats, tilt: float
) -> Iterator[Floats]:
    """For each row of `directions`, the two sets of weights that push the fit furthest along it."""
    loss, sample = local.loss, local.loss.sample
    clusters = loss.clusters
    for direction in directions:
        pull = local.scores * loss.design.times(direction)
        if clusters is not None:
            pull = np.asarray(np.bincount(clusters, pull), float)
        variance = np.einsum("i,i", pull, pull)
        if clusters is None and loss.counted:
            pull /= loss.row_weights  # that of each repeat
            variance = np.einsum("i,i,i", pull, pull, loss.row_weights)
        factors = np.exp((pull * (tilt / (math.sqrt(variance) or 1.0))).clip(-_TILT, _TILT))
        factors = factors if clusters is None else factors[clusters]
        given = 1.0 if sample.weights is None else sample.weights
        yield from (given * factors, given / factors)
