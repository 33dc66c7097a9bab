"""How much dependence between rows raises the variance of a smooth fit: Kish's design effect."""

from __future__ import annotations

import numpy as np

from fastnp._regression.centiles.components import Posterior
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats

_LEAST_LEFT = 0.2  # the share of the clusters' variation that is taken to survive a fit


class Dependence:
    """That within a loss's clusters."""

    def __init__(self, loss: CheckLoss) -> None:
        self._loss, self.possible = loss, loss.clusters is not None

    def excess(self, scores: Floats, fit: Posterior) -> float:
        """The variance of `fit`, from its rows' `scores`, over that for independent rows."""
        loss = self._loss
        if loss.clusters is None:
            return 1.0
        root, sums = fit.root, loss.cluster_sums(scores)
        squares = scores**2 / loss.row_weights if loss.counted else scores**2
        apart = np.vdot(root, loss.design.gram(squares) @ root)
        together = np.vdot(root, sums.gram() @ root) / max(1 - fit.df / sums.shape[0], _LEAST_LEFT)
        return max(float(together / apart), 1.0) if apart else 1.0
