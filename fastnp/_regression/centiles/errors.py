"""The errors of pooled curves, by the delta method.

A curve is the pilot's, plus a linear smooth of what the data say is left. So it moves with the
scores of the location, the scale, the skewness and its own check loss. Each of these adds the bias
that its prior allows (Wahba, 1983).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.cholesky import Cholesky
from fastnp._core.plotting import thinned
from fastnp._core.progress import progress_bar
from fastnp._regression.centiles.departures import Departure
from fastnp._regression.centiles.pilot import Part
from fastnp._regression.centiles.programme import PooledProgramme
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.across_quantiles import JointCovariance, level_correlations
from fastnp._regression.inference.resampling import random_weights
from fastnp._regression.influence import Influence
from fastnp._types import Bools, Floats

# A departure too small to be seen is of about this many standard errors of a sample quantile in
# the height of the curve. In each trend, it is of the law's `doubt`.
_UNSEEN_HEIGHT = 0.5
_LEAST_LEFT = 0.2  # the share of the clusters' variation that is taken to survive a fit


@dataclass(eq=False, kw_only=True)
class PooledInfluence(Influence):
    """The influence matrix, given whole."""

    matrix: Floats

    @cached_property
    def _diagonal(self) -> Floats:
        return self.matrix.diagonal()

    def df(self, place: slice) -> float:
        """Two smoothers in turn are not symmetric, so a term's trace can fall just under 0."""
        return max(super().df(place), 0.0)

    def test_rank(self, place: slice) -> float:
        return 2 * self.df(place) - float(np.vdot(self.matrix[place], self.matrix[:, place].T))


@dataclass(eq=False, kw_only=True)
class PooledJointCovariance(JointCovariance):
    """The first `shared` columns of every curve's root are the same draws."""

    shared: int

    def sampling_root(self) -> Floats:
        root = np.array([each.root[:, : each.sampling] for each in self.curves])
        if self.levels is None:
            return root
        mixing = Cholesky.of(level_correlations(self.levels)).root().T
        own = np.einsum("jk,jpc->jpkc", mixing, root[..., self.shared :])
        return np.dstack([root[..., : self.shared], own.reshape(*root.shape[:2], -1)])


class PooledErrors:
    """The linear response of each curve of a solved programme to its rows."""

    def __init__(self, programme: PooledProgramme, aliased: Bools) -> None:
        self._programme, self._live, pilot = programme, ~aliased, programme.pilot
        self._parts = pilot.location, pilot.log_scale, pilot.skewness
        self._pilot_covariances = [_covariance(part) for part in self._parts]
        self._identity = self._to_live = np.eye(aliased.size)
        if aliased.any():  # earlier columns stand in for them
            gram = programme.loss.gram
            self._to_live = np.zeros_like(gram)
            self._to_live[~aliased] = np.linalg.lstsq(gram[:, ~aliased], gram)[0]

    def influence(self, curve: Departure) -> Influence:
        """That of the location and of the departure in turn."""
        location = self._pilot_covariances[0] @ self._parts[0].posterior.curvature
        location *= curve.centre.free_share
        directions = self._programme.directions
        # The curve follows a shift of y in full, even where it lies on the floor of y.
        centred = self._identity - directions.constant * directions.means
        matrix = self._identity - self._left(curve) @ (self._identity - location) @ centred
        bread = Covariance(1.0, self._parts[0].posterior.root)
        return PooledInfluence(self._live, bread, matrix=self._to_live @ matrix)

    def covariances(self, order: Sequence[int], resampled: Floats | None) -> JointCovariance:
        """Those of the curves in this `order`. `resampled` holds the bootstrap's roots."""
        programme, loss = self._programme, self._programme.loss
        curves, unit = [programme.curves[j] for j in order], programme.unit
        if resampled is not None:
            sampling = resampled[list(order)] / unit
        elif loss.clusters is not None:
            sampling = self._to_live @ self._by_cluster(curves)
        else:
            pulls = [Cholesky.of(part.posterior.curvature).root().T for part in self._parts]
            sampling = self._to_live @ np.array([self._by_row(each, pulls) for each in curves])
        covariances = [
            Covariance(
                unit,
                np.hstack([root, self._to_live @ self._bias(programme.levels[j], curve)]),
                root.shape[1],
            )
            for j, curve, root in zip(order, curves, sampling, strict=True)
        ]
        levels = (
            programme.levels[list(order)] if resampled is None and loss.clusters is None else None
        )
        return PooledJointCovariance(covariances, levels, shared=len(self._parts) * self._live.size)

    def bootstrap(
        self, joint: dict[str, Any], count: int, rng: np.random.Generator, progress: bool | None
    ) -> Floats:
        """Roots from exact refits under random weights, about centres that follow them linearly."""
        programme, loss = self._programme, self._programme.loss
        given, refits = 1.0 if loss.sample.weights is None else loss.sample.weights, []
        dependence, curvature = programme.pilot.dependence, self._parts[0].posterior.curvature
        with progress_bar(count, progress, "fits") as advance:
            for _ in range(count):
                factors = random_weights(loss.sample, rng) / given
                sums = (loss.design.transposed_times((factors - 1) * p.scores) for p in self._parts)
                pulls = [dependence.discounted(curvature, each)[1] for each in sums]
                moves = [sum(self._in_centre(c, self._moves(pulls))) for c in programme.curves]
                refits.append(programme.solve(joint, np.array(moves), factors).coef)
                advance(1)
        roots = (refits - np.mean(refits, axis=0)).transpose(1, 2, 0) / math.sqrt(count - 1)
        return dependence.stretched(curvature, roots, 0.5)  # the weights are independent

    def _moves(self, pulls: Sequence[Floats]) -> list[Floats]:
        """How the pilot's parts move under these sums of scores."""
        return [each @ pull for each, pull in zip(self._pilot_covariances, pulls, strict=True)]

    def _in_centre(self, curve: Departure, moves: Sequence[Floats]) -> list[Floats]:
        """What the moves of the pilot's parts do to a curve's centre."""
        return [each @ move for each, move in zip(curve.centre.responses, moves, strict=True)]

    def _left(self, curve: Departure) -> Floats:
        """The share of an error in the centre that the departure does not take back."""
        return self._identity - _covariance(curve.part) @ curve.part.posterior.curvature

    def _by_row(self, curve: Departure, pulls: Sequence[Floats]) -> Floats:
        own = _covariance(curve.part) @ Cholesky.of(curve.part.posterior.curvature).root().T
        centre = np.hstack(self._in_centre(curve, self._moves(pulls)))
        return np.hstack([self._left(curve) @ centre, own])

    def _by_cluster(self, curves: Sequence[Departure]) -> Floats:
        loss, location = self._programme.loss, self._parts[0].posterior
        moves = self._moves([loss.cluster_sums(part.scores).dense().T for part in self._parts])
        roots = np.array(
            [
                self._left(curve) @ sum(self._in_centre(curve, moves))
                + loss.cluster_sums(curve.part.scores).times(_covariance(curve.part)).T
                for curve in curves
            ]
        )
        roots /= math.sqrt(max(1 - location.df / roots.shape[2], _LEAST_LEFT))
        if roots.shape[2] <= roots[..., 0].size:
            return roots
        return _narrowed(np.concatenate(roots)).reshape(*roots.shape[:2], -1)

    def _bias(self, level: float, curve: Departure) -> Floats:
        programme = self._programme
        centre = self._in_centre(curve, [part.posterior.bias_root for part in self._parts])
        size = programme.loss.size / programme.pilot.excess
        error = math.sqrt(level * (1 - level) / size) / curve.density
        directions = programme.directions
        trends = np.hstack([*directions.lines, directions.orthonormal(curve.centre.coef[:, None])])
        unseen = _UNSEEN_HEIGHT * directions.constant, curve.centre.place.doubt * trends
        centre.append(error * programme.shared.scaled @ np.hstack(unseen))
        columns = self._left(curve) @ np.hstack(centre), curve.part.posterior.bias_root
        steps = math.hypot(self._rounding, curve.centre.misfit) * directions.constant
        return _narrowed(np.hstack([*columns, steps]))

    @cached_property
    def _rounding(self) -> float:
        """The quantile of y on a grid is a staircase, about a smooth curve (Sheppard, 1898)."""
        steps = np.diff(np.unique(thinned(self._programme.loss.y)))
        gap = float(np.median(steps)) / self._programme.unit if steps.size else 0.0
        return min(gap, 1.0) / math.sqrt(12)


def _covariance(part: Part) -> Floats:
    root = part.posterior.root
    return root @ root.T


def _narrowed(root: Floats) -> Floats:
    """A square root of the same covariance."""
    return Cholesky.of(root @ root.T).root().T
