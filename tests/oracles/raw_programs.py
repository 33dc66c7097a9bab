"""Programmes on columns in any units, which reach the solver standardised as `Linear`'s do."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import fastnp as fnp
from fastnp._core.design import DenseDesign, SparseDesign
from fastnp._core.sample import read_sample
from fastnp._programs import quantile
from fastnp._programs.program import QuantileProgram
from fastnp._regression.terms.expansion import Placement


class RawProgram(NamedTuple):
    """A `QuantileProgram` whose design is a matrix, after a column of ones if `intercept`."""

    design: Any
    y: Any
    quantiles: Any
    weights: Any = None
    intercept: bool = False
    level: Any = None
    quantile_weights: Any = None
    penalties: Any = ()
    shape: Any = None
    ordering: Any = None
    solver: str = "auto"

    @classmethod
    def of(cls, program):
        fields = program._asdict() | {"design": program.design.sparse()}
        del fields["offsets"]
        return cls(**fields)


def _standardised(raw):
    """The programme, and the matrix that takes its coefficients to the raw ones."""
    fields = raw._asdict()
    if not fields.pop("intercept") and raw.level is not None:  # a basis, of order one already
        kind = DenseDesign if isinstance(raw.design, np.ndarray) else SparseDesign
        return QuantileProgram(**fields | {"design": kind(raw.design)}), np.eye(raw.level.size)
    sample = read_sample(raw.design, sparse=True, exact=True)
    basis = fnp.Linear(raw.intercept).place(sample, Placement(robust=True))
    change = basis.raw(np.eye(basis.size))

    def changed(rows):
        if callable(rows):
            return lambda coef: changed(rows(coef @ change.T))
        return rows if rows is None or isinstance(rows, str) else sparse.csr_array(rows @ change)

    fields |= {
        "design": basis.design(sample.x),
        "level": basis.constant,
        "penalties": [term._replace(rows=changed(term.rows)) for term in raw.penalties],
        "shape": changed(raw.shape),
        "ordering": changed(raw.ordering),
    }
    return QuantileProgram(**fields, offsets=basis.offsets), change


def solve(raw, start=None):
    program, change = _standardised(raw)
    solution = quantile.solve(
        program, None if start is None else np.linalg.solve(change, start.T).T
    )
    return solution._replace(coef=solution.coef @ change.T)


def solve_reweighted(raw, start, weights):
    program, change = _standardised(raw)
    refits = quantile.solve_reweighted(program, np.linalg.solve(change, start.T).T, weights)
    return (coef @ change.T for coef in refits)
