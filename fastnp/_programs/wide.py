"""A quantile lasso on more sparse columns than rows.

A coefficient is zero if no residuals could give its column a slope that outweighs the penalty. That
is a safe rule (El Ghaoui, Viallon and Rabbani, 2012), so the optimum and its gap are unchanged.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, SparseDesign
from fastnp._programs.program import QuantileProgram, Solution
from fastnp._types import Floats


def is_wide_lasso(program: QuantileProgram) -> bool:
    """Whether the design is sparse and wide, under one penalty on single coefficients."""
    design = program.design
    if isinstance(design, DenseDesign) or design.shape[1] <= design.shape[0]:
        return False
    joined = program.ordering is not None and program.quantiles.size > 1
    if joined or program.shape is not None:
        return False
    return len(program.penalties) == 1 and all(
        not term.squared and term.bound is None and ((term.rows != 0).sum(axis=1) <= 1).all()
        for term in program.penalties
    )


def solve_wide_lasso(
    program: QuantileProgram,
    start: Floats | None,
    solve: Callable[[QuantileProgram, Floats | None], Solution],
) -> Solution:
    """By `solve`, on the columns that might enter."""
    (term,), design, level = program.penalties, program.design.sparse(), program.level
    weights = np.ones(program.y.size) if program.weights is None else program.weights
    steepest = np.maximum(program.quantiles, 1 - program.quantiles).max() * (weights @ abs(design))
    prices = np.min(term.strength) * abs(term.rows).sum(axis=0)
    kept = steepest >= prices
    kept[-1] = True  # a programme needs a column
    if level is not None:
        kept |= level != 0
    rows = scipy.sparse.csr_array(term.rows)[:, kept]
    narrow = program._replace(
        design=SparseDesign(design[:, kept]),
        offsets=np.broadcast_to(program.offsets, kept.shape)[kept],
        level=None if level is None else level[kept],
        penalties=[term._replace(rows=rows[np.diff(rows.indptr) > 0])],
    )
    if np.count_nonzero(kept) > program.y.size:  # the interior point would factor p × p matrices
        narrow = narrow._replace(solver="highs")
    found = solve(narrow, None if start is None else start[:, kept])
    coef, aliased = np.zeros((len(found.coef), kept.size)), np.zeros(kept.size, dtype=bool)
    coef[:, kept], aliased[kept] = found.coef, found.aliased
    return found._replace(coef=coef, aliased=aliased)
