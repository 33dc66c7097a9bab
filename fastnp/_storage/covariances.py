"""The covariance of a curve's working coefficients, in each of its factored forms."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.cholesky import Cholesky, triangular_factor
from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.clusters import ClusterLeverage
from fastnp._regression.inference.mean_errors import BandedSandwich
from fastnp._regression.solvers.banded import BandedCovariance
from fastnp._regression.solvers.dual import DualCovariance, RowSpace
from fastnp._regression.solvers.level_covariance import LevelCovariance, LevelSandwich
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.terms.expansion import Expansion
from fastnp._storage.matrices import read_matrix, write_matrix
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats, Ints, Matrix

BREADS = ("dense", "banded", "levels", "wide")
_KINDS = (*BREADS, "banded_sandwich", "levels_sandwich")


def write_covariance(covariance: Covariance) -> Fields:
    clusters = covariance.clusters
    return _WRITERS[type(covariance)](covariance) | {
        "scale": float(covariance.unit),
        "clusters": clusters
        and {
            "count": clusters.count,
            "bread": clusters.bread,
            "vectors": clusters.vectors,
            "shares": clusters.shares,
            "others": clusters.others,
        },
    }


def read_covariance(
    record: Record, basis: Expansion, curvature: Design | None, kinds: Collection[str] = _KINDS
) -> Covariance:
    """`curvature` is that of the loss, which a wide fit's degrees of freedom need."""
    kind, scale = record.choice("kind", kinds), record.number("scale")
    covariance: Covariance
    if kind == "wide":
        covariance = _read_wide(record, scale, basis, curvature)
    else:
        covariance = _READERS[kind](record, scale, basis)
    if "clusters" in record:
        clusters = record.record("clusters")
        bread = clusters.factor("bread", basis.size, None)
        shares, width = clusters.factor("shares", None, bread.shape[1]), bread.shape[1]
        vectors = clusters.factor("vectors", len(shares), width, width)
        others, count = clusters.factor("others", width, width), clusters.integer("count", 2)
        covariance.clusters = ClusterLeverage(bread, vectors, shares, others, count)
    return covariance


def _write_dense(covariance: Covariance) -> Fields:
    return {"kind": "dense", "factor": covariance.root, "sampling": covariance.sampling}


def _dense(record: Record, scale: float, size: int) -> Covariance:
    root = record.factor("factor", size, None)
    sampling = record.integer("sampling", 0, root.shape[1]) if "sampling" in record else None
    return Covariance(scale, root, sampling)


def _write_banded(covariance: BandedCovariance) -> Fields:
    values, first = covariance.penalty
    penalty = BandedDesign(values, first, len(covariance.band))
    return {
        "kind": "banded",
        "band": covariance.band,
        "border": covariance.border,
        "windows": covariance.windows,
        "departures": covariance.departures,
        "penalty": write_matrix(penalty) if first.size else None,
        "strength": covariance.strength,
    }


def _read_banded(record: Record, scale: float, basis: Expansion) -> BandedCovariance:
    record.require(basis.banded_knots is not None, "kind", "one that suits the basis")
    size, side = basis.size, basis.row_width
    border, penalty = record.factor("border", size, None), (np.empty((0, 0)), np.empty(0, np.int64))
    if "penalty" in record:
        rows: Any = read_matrix(record, "penalty", size)
        record.require(isinstance(rows, BandedDesign), "penalty", "banded")
        penalty = rows.values, rows.first
    return BandedCovariance(
        unit=scale,
        band=record.floats("band", size, side),
        windows=record.floats("windows", (size + 1) * side, side),
        border=border,
        departures=record.factor("departures", *border.shape),
        penalty=penalty,
        strength=record.number("strength", 0),
    )


def _write_banded_sandwich(covariance: BandedSandwich) -> Fields:
    meat = covariance.meat
    if isinstance(meat, SparseDesign) and meat.matrix.nnz > meat.shape[1] ** 2:  # many clusters
        meat = DenseDesign(Cholesky.of(meat.gram()).root())
    return {
        "kind": "banded_sandwich",
        "bread": write_covariance(covariance.bread),
        "meat": write_matrix(meat),
        "sigma": covariance.sigma,
    }


def _read_banded_sandwich(record: Record, scale: float, basis: Expansion) -> BandedSandwich:
    bread: Any = read_covariance(record.record("bread"), basis, None, ["banded"])
    meat = read_matrix(record, "meat", basis.size)
    return BandedSandwich(unit=scale, bread=bread, meat=meat, sigma=record.number("sigma"))


def _write_levels(covariance: LevelCovariance) -> Fields:
    return {
        "kind": "levels",
        "shared": covariance.shared,
        "first": covariance.place.start,
        "own": covariance.own,
        "penalties": covariance.penalties,
        "other_penalties": covariance.other_prior,
    }


def _read_levels(record: Record, scale: float, basis: Expansion) -> LevelCovariance:
    shared, own = record.factor("shared", basis.size, None), record.floats("own", None)
    first = record.integer("first", 0, basis.size - own.size)
    return LevelCovariance(
        unit=scale,
        shared=shared,
        place=slice(first, first + own.size),
        own=own,
        penalties=record.floats("penalties", own.size),
        other_prior=record.factor("other_penalties", None, shared.shape[1]),
    )


def _write_levels_sandwich(covariance: LevelSandwich) -> Fields:
    return {
        "kind": "levels_sandwich",
        "bread": write_covariance(covariance._bread),
        "shared": covariance._dense,
        "own": write_matrix(covariance._sparse),
        "sampling": covariance.sampling,
    }


def _read_levels_sandwich(record: Record, scale: float, basis: Expansion) -> LevelSandwich:
    bread: Any = read_covariance(record.record("bread"), basis, None, ["levels"])
    dense = record.factor("shared", None, bread.shared.shape[1])
    covariance = LevelSandwich.__new__(LevelSandwich)
    covariance.unit, covariance._bread, covariance._dense = scale, bread, dense
    covariance._sparse = read_matrix(record, "own", len(dense), bread.own.size).sparse()
    covariance.sampling = record.integer("sampling", 0, len(dense))
    return covariance


def _write_wide(covariance: DualCovariance) -> Fields:
    """The solver's basis of the span starts with a row of x. The principal axes do not."""
    space, inner = covariance.system.space, covariance.inner.covariance
    directions, mixing, root = space.columns, space.mixing, inner.root
    if not isinstance(space, _SavedSpace) and isinstance(directions, np.ndarray):
        rows, count = space.rows[:, space.kept.size :], inner.sampling or 0
        axes = np.linalg.eigh(rows.T @ rows)[1]
        directions, mixing = directions @ (mixing @ axes), np.eye(len(axes))
        root = np.concatenate([root[: space.kept.size], axes.T @ root[space.kept.size :]])
        scores = triangular_factor(root[:, :count].T).T  # a sandwich has a column for each row
        root = np.column_stack([scores, root[:, count:]])
        inner = Covariance(1.0, root, inner.sampling and scores.shape[1])
    is_identity = isinstance(directions, np.ndarray) and np.array_equal(mixing, np.eye(len(mixing)))
    return _write_dense(inner) | {
        "kind": "wide",
        "plain": space.kept,
        "scales": space.scales,
        "directions": write_matrix(directions),
        "mixing": None if is_identity else mixing,
        "count": len(mixing),
        "spread": covariance.spread,
    }


@dataclass(eq=False, repr=False)
class _SavedSpace(RowSpace):
    kept: Ints
    scales: Floats
    columns: Matrix
    mixing: Floats
    curvature: Any

    @cached_property
    def rows(self) -> Floats:  # type: ignore[override]
        return self.coordinates(self.curvature)[0]


class _SavedSystem(NamedTuple):
    space: _SavedSpace


def _read_wide(
    record: Record, scale: float, basis: Expansion, curvature: Design | None
) -> DualCovariance:
    size = basis.size
    count, kept = record.integer("count", 0, size), record.indices("plain", None, size)
    directions = read_matrix(record, "directions", count, size).stored()
    if "mixing" in record:
        mixing = record.factor("mixing", count, None)
    else:
        record.require(isinstance(directions, np.ndarray), "mixing", "given beside sparse rows")
        mixing = np.eye(count)
    inner = _dense(record, 1.0, kept.size + mixing.shape[1])
    system: Any = _SavedSystem(
        _SavedSpace(kept, record.floats("scales", size), directions, mixing, curvature)
    )
    covariance = DualCovariance(scale, system, np.nan, record.number("spread"))
    covariance.inner = Solution(np.empty(0), inner, np.nan, np.nan, np.nan, 0)
    return covariance


_WRITERS: dict[type, Any] = {
    Covariance: _write_dense,
    BandedCovariance: _write_banded,
    BandedSandwich: _write_banded_sandwich,
    LevelCovariance: _write_levels,
    LevelSandwich: _write_levels_sandwich,
    DualCovariance: _write_wide,
}
_READERS: dict[str, Any] = {
    "dense": lambda record, scale, basis: _dense(record, scale, basis.size),
    "banded": _read_banded,
    "banded_sandwich": _read_banded_sandwich,
    "levels": _read_levels,
    "levels_sandwich": _read_levels_sandwich,
}
