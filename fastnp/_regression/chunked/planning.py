"""The probabilities with which a pass draws rows: highest where the next step may cross them."""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._core.cholesky import PIVOT_ROUNDING
from fastnp._core.spread import quantiles
from fastnp._regression.chunked.blocks import Block
from fastnp._regression.chunked.sweep import Curve, leverages
from fastnp._regression.chunked.windows import Window
from fastnp._types import Floats

# About this share of a draw is certain, and this share is drawn by leverage alone.
CERTAIN_SHARE, _FAR_SHARE = 0.3, 0.1
# Probabilities taper off past this many times the rows that the next step is expected to cross.
_COVER = 10
_LOG_RANGE = -100.0, 100.0  # of `Curve.near`
# The curvature is read from this share of the rows, in a window that is reshaped this many times.
_NEAR_SHARE, _RESHAPINGS = 0.1, 3


def cautious_whitener(gram: Floats) -> Floats:
    """A row in a direction that `gram` has not seen gets so much leverage that it is drawn."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return vectors / np.sqrt(np.maximum(values, PIVOT_ROUNDING * len(gram))) / lengths[:, None]


def error_root(rows: Block, sizes: Floats, window: Window, spread: Floats) -> Floats:
    """A root of a rough sandwich, for residuals of these sizes. `spread` is a root of Φ'WΦ.

    The kernel is as wide as the errors that it gives, so it follows noise that changes a
    millionfold. It is Cauchy's, so that a rare kind of row has some curvature.
    """
    off_curve = np.flatnonzero(sizes > window.zero)
    rows, sizes = rows.take(off_curve), sizes[off_curve] / (window.unit or 1.0)
    root, widths = spread, np.ones(sizes.size)
    for _ in range(_RESHAPINGS if sizes.size else 0):
        widths *= quantiles(sizes / widths, [_NEAR_SHARE]).item()
        density = widths / np.square(np.hypot(widths, sizes).clip(1e-100, 1e100))
        whitener = cautious_whitener(rows.design.gram(rows.weights * density))
        root = whitener @ (whitener.T @ spread)
        widths = np.maximum(np.sqrt(leverages(rows.matrix, root)), 1e-100)
    return root


def drawing(curve: Curve, sample: Block, wanted: float, crossings: float) -> Curve:
    """The curve, with probabilities that would draw about `wanted` rows of a uniform sample.

    The sample is tagged with its leverages, and the next step would cross `crossings` of its rows.
    """
    sizes = np.abs(sample.residuals(curve.coef))
    off_curve = sizes > curve.window.zero
    if off_curve.sum() <= wanted:
        return curve
    distances = curve.distances(sample.matrix, sizes, sample.weights)[off_curve]
    leverage = sample.tags[off_curve]
    curve = curve._replace(
        taper=max(1.0, _COVER * crossings / (CERTAIN_SHARE * wanted)),
        far=_FAR_SHARE * wanted / max(float(leverage.sum()), 1e-300),
    )

    def excess(log: float) -> float:
        return curve._replace(near=math.exp(log)).probabilities(distances, leverage).sum() - wanted

    if excess(_LOG_RANGE[1]) <= 0:
        return curve
    return curve._replace(near=math.exp(scipy.optimize.brentq(excess, *_LOG_RANGE, xtol=0.01)))
