"""How much dependence between rows raises the variance of a smooth fit: Kish's design effect."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._regression.centiles.components import Directions, Posterior
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_LEAST_LEFT = 0.2  # the share of the clusters' variation that is taken to survive a fit


class Runs(NamedTuple):
    """Noise that is correlated along one term. Its functions vary `excess` times as much for it."""

    place: slice
    excess: float
    df: float  # how many independent values that estimate is worth


class Dependence:
    """That within a loss's clusters, which touches every function, or else that along one term."""

    def __init__(self, loss: CheckLoss, directions: Directions, runs: Runs | None) -> None:
        self._loss, self.clustered = loss, loss.clusters is not None
        self.along, self._functions = 1.0, None
        if runs:
            own = directions.orthonormal(np.eye(len(loss.gram))[:, runs.place])
            self.along, self._functions = runs.excess, np.hstack([directions.constant, own])

    def excess(self, scores: Floats, fit: Posterior) -> float:
        """The variance of `fit`, from its clusters' `scores`, over that for independent rows."""
        loss = self._loss
        if not self.clustered:
            return 1.0
        root, sums = fit.root, loss.cluster_sums(scores)
        squares = scores**2 / loss.row_weights if loss.counted else scores**2
        apart = np.vdot(root, loss.design.gram(squares) @ root)
        together = np.vdot(root, sums.gram() @ root) / max(1 - fit.df / sums.shape[0], _LEAST_LEFT)
        return max(float(together / apart), 1.0) if apart else 1.0

    def stretched(self, curvature: Floats, columns: Floats, power: float) -> Floats:
        """Functions, with their part along the term multiplied by this `power` of its excess."""
        if self._functions is None:
            return columns
        return columns + (self.along**power - 1) * self._projection(curvature) @ columns

    def discounted(self, curvature: Floats, pull: Floats) -> tuple[Floats, Floats]:
        """A quadratic log-likelihood, less the part of its information that the runs take."""
        if self._functions is None:
            return curvature, pull
        kept = self.stretched(curvature, np.eye(len(curvature)), -1).T
        return kept @ curvature, kept @ pull

    def spent(self, fit: Posterior) -> float:
        """The degrees of freedom that a fit to independent rows would need to err as much."""
        if self._functions is None:
            return fit.df
        root = fit.root
        return float(np.vdot(fit.curvature @ root, self.stretched(fit.curvature, root, 1)))

    def _projection(self, curvature: Floats) -> Floats:
        assert self._functions is not None
        seen = self._functions.T @ curvature
        return self._functions @ np.linalg.solve(seen @ self._functions, seen)
