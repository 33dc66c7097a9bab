"""Matrices on a fit's coefficients: dense, banded or sparse."""

from __future__ import annotations

import numpy as np
import scipy

from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._storage.record import Fields, Record
from fastnp._types import Matrix

_WIDEST_BAND = 12  # each width is compiled


def write_matrix(matrix: Design | Matrix) -> Fields:
    if isinstance(matrix, BandedDesign):
        return {"kind": "banded", "values": matrix.values, "first": matrix.first}
    rows = matrix.stored() if isinstance(matrix, Design) else matrix
    if isinstance(rows, np.ndarray):
        return {"kind": "dense", "values": rows}
    rows = rows.tocsr()
    return {"kind": "sparse", "values": rows.data, "indices": rows.indices, "starts": rows.indptr}


def read_matrix(owner: Record, key: str, width: int, height: int | None = None) -> Design:
    record = owner.record(key)
    matrix = _read_rows(record, record.choice("kind", ("dense", "banded", "sparse")), width)
    owner.require(height in (None, matrix.shape[0]), key, f"a matrix of {height} rows")
    return matrix


def _read_rows(record: Record, kind: str, width: int) -> Design:
    if kind == "dense":
        return DenseDesign(record.factor("values", None, width))
    if kind == "banded":
        values = record.floats("values", None, None)
        first = record.indices("first", len(values), min(width, 2 * width + 1 - values.shape[1]))
        record.require(0 < values.shape[1] <= _WIDEST_BAND, "values", "a narrow band")
        return BandedDesign(values, first, width)
    values = record.floats("values", None)
    starts = record.indices("starts", None, values.size + 1)
    is_ordered = starts[:1].tolist() == [0] and starts[-1] == values.size
    record.require(is_ordered and (np.diff(starts) >= 0).all(), "starts", "sorted, over all values")
    # SciPy may sort them in place, and the groups of one file share their arrays.
    entries = values, record.indices("indices", values.size, width), starts
    return SparseDesign(scipy.sparse.csr_array(entries, (starts.size - 1, width), copy=True))
