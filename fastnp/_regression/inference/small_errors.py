"""The default errors of small quantile lines, one or thousands at a time, from a compiled loop."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._core.design import DenseDesign
from fastnp._loops.groups.quantile_errors import sandwiches
from fastnp._loops.groups.tables import GroupRows
from fastnp._loops.programs.sparsity import PLENTY
from fastnp._programs.small import as_one_group, most_rows
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.ties import RARE_TIES
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Bools, Floats


def most_rows_with_errors(size: int, levels: Floats) -> int:
    """With more, rows may be so many alike that they borrow no density."""
    return min(most_rows(size, levels), PLENTY * size - 1)


def line_roots(
    rows: GroupRows, first: int, levels: Floats, centres: Floats, coef: Floats, solved: Bools
) -> Floats:
    """Roots of the covariances of the groups from `first` on. Any that has none is not `solved`."""
    roots = np.zeros((*coef.shape, coef.shape[-1]))
    scores = scipy.special.ndtri(levels)
    sandwiches(rows, first, (levels, scores), RARE_TIES, centres, coef, solved, roots)
    return roots


def small_covariances(loss: CheckLoss, levels: Floats, coef: Floats) -> list[Covariance] | None:
    """What `quantile_covariance` gives for each curve, if the fit is small and ordinary."""
    design, size = loss.design, coef.shape[1]
    plain = loss.weights is None and loss.clusters is None and not loss.penalties
    if not (plain and isinstance(design, DenseDesign) and design.intercept):
        return None
    if loss.sample.n > (most := most_rows_with_errors(size, levels)):
        return None
    (centre, factor), units, solved = design.standard(), np.ones(size), np.ones(1, dtype=bool)
    units[1:] = factor
    rows = as_one_group(design, loss.y, None, most)
    roots = line_roots(rows, 0, levels, centre[None], (coef * units)[None], solved)[0]
    return [Covariance(1.0, root, size) for root in roots / units[:, None]] if solved[0] else None
