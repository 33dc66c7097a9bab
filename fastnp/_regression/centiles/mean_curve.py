"""What centiles take from the default mean curve: its knots, its stiffness and its noise."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from fastnp._core.sample import Sample
from fastnp._core.spread import quantiles
from fastnp._regression.centiles.dependence import Runs
from fastnp._regression.centiles.noise_law import SHARES, fences
from fastnp._regression.estimate import estimate
from fastnp._regression.terms.build import build_model
from fastnp._regression.terms.model import Model

MOST_FUNCTIONS = 800  # the search takes dozens of dense factorisations


def as_the_mean_needs(
    sample: Sample, model: Model, penalty: Any, shape: Any
) -> tuple[Model, Runs | None]:
    """The model as least squares grows it on y less its wild values, and any correlated noise."""
    y = np.asarray(sample.y)
    y = y.clip(*fences(quantiles(y, SHARES, sample.weights, sample.effective_size)))
    loss, solution = estimate(dataclasses.replace(sample, y=y), model.given, penalty)
    if loss.model.basis.size > MOST_FUNCTIONS:
        return model, None
    model = loss.model if shape is None else build_model(sample, loss.model.given, penalty, shape)
    if solution.serial is None or loss.clusters is not None:
        return model, None
    noise, block = solution.serial
    single = noise.innovation / (1 - noise.correlation**2)
    single += noise.within * (1 - 1 / noise.sizes.mean())
    return model, Runs(block.place, max(noise.long_run / single, 1.0), noise.df)
