"""The names and types of the data's columns, and the rows of results that are their data."""

from __future__ import annotations

import sys

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.encoding import Encoding, Levels, Time
from fastnp._core.sample import Sample, StandIn, read_sample
from fastnp._loops.binning.narrow_floats import HALF, SINGLE
from fastnp._storage.labels import read_distinct, read_zone, write_labels, write_zone
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats

_LIBRARIES = ("pandas", "polars", "pyarrow")
_UNITS = ("D", "h", "m", "s", "ms", "us", "ns")
_PRECISIONS = {"float64": sys.float_info.epsilon, "float32": SINGLE, "float16": HALF}


def write_type(encoding: Encoding) -> Fields:
    """What a column held before it became floats."""
    if encoding is None:
        return {"kind": "numbers"}
    if isinstance(encoding, Levels):
        levels = write_labels(encoding.labels)
        return {"kind": "categories", "levels": levels, "unseen": encoding.unseen or None}
    return {
        "kind": "dates" if encoding.is_date else "durations",
        "unit": encoding.unit,
        "zone": write_zone(encoding.zone),
        "library": encoding.backend,
    }


def read_type(record: Record) -> Time | None:
    """That of a column that is no factor."""
    kind = record.choice("kind", ("numbers", "dates", "durations"))
    if kind == "numbers":
        return None
    zone = read_zone(record) if kind == "dates" else None
    return Time(kind == "dates", record.choice("unit", _UNITS), zone, read_library(record))


def _read_type_or_levels(record: Record) -> Encoding:
    if record.text("kind") != "categories":
        return read_type(record)
    labels = read_distinct(record, "levels")
    unseen = record.integers("unseen", len(labels)) if "unseen" in record else ()
    return Levels(labels, unseen)


def read_library(record: Record) -> str | None:
    """The library that tables are made in."""
    return record.choice("library", _LIBRARIES) if "library" in record else None


def write_columns(columns: Columns) -> Fields:
    types = columns.encodings and list(map(write_type, columns.encodings))
    return {"names": columns.names, "types": types, "library": columns.backend}


def read_columns(owner: Record, width: int, *, factors: bool = False) -> Columns:
    """The field "columns", for data of this width."""
    record = owner.record("columns")
    read = _read_type_or_levels if factors else read_type
    types = tuple(map(read, record.records("types", width))) if "types" in record else ()
    names = record.texts("names", width) if "names" in record else None
    return Columns(width, names, types if any(types) else None, read_library(record))


def write_precision(epsilon: float) -> str:
    """The type of float that data came in."""
    return next((name for name, each in _PRECISIONS.items() if each == epsilon), "float64")


def read_precision(record: Record, key: str = "precision") -> float:
    return _PRECISIONS[record.choice(key, _PRECISIONS)]


def read_weights(record: Record, count: int) -> Floats | None:
    if "weights" not in record:
        return None
    weights = record.floats("weights", count)
    record.require((weights > 0).all() and weights.sum() < np.inf, "weights", "positive and finite")
    return weights


def write_rows(sample: Sample) -> Fields:
    """The data of a kernel estimate."""
    narrow = sample.resolution
    return {
        "columns": write_columns(sample.columns),
        "x": sample.x,
        "precisions": None if narrow is None else tuple(map(write_precision, narrow.tolist())),
        "weights": sample.weights,
        "weight_type": sample.weight_type,
        "kept": sample.kept,
        "condensed": _write_condensed(sample) if isinstance(sample, StandIn) else None,
    }


def _write_condensed(sample: StandIn) -> Fields:
    return {
        "n": sample.rows,
        "total_weight": float(sample.total),
        "effective_size": float(sample.size),
        "range": np.array([sample.low, sample.high]),
        "squares": sample.squares and np.array(sample.squares),
    }


def _read_condensed(record: Record, sample: Sample) -> StandIn:
    low, high = record.floats("range", 2, 1, finite=True)
    record.require(low <= sample.low and sample.high <= high, "range", "that of x, or wider")
    total, squares = record.positive("total_weight"), None
    record.require(0.5 < total / sample.total_weight < 2, "total_weight", "that of the weights")
    if "squares" in record:
        x, weights = squares = tuple(record.floats("squares", 2, None, finite=True))
        is_sound = x.size and ((low <= x) & (x <= high) & (weights > 0)).all()
        record.require(is_sound, "squares", "points in the range, with positive weights")
    return StandIn(
        sample.x, low, high, sample.columns, weights=sample.weights,
        weight_type="frequency" if squares is None else "sampling", resolution=sample.resolution,
        rows=record.integer("n", 1), total=total,
        size=record.positive("effective_size"), squares=squares,
    )  # fmt: skip


def read_rows(record: Record, *, with_y: bool = False) -> Sample:
    """They pass the same checks as any data."""
    is_condensed = "condensed" in record and not with_y
    x = record.floats("x", None, 1 if is_condensed else None, finite=True)
    sample = read_sample(
        x,
        record.floats("y", len(x), finite=True) if with_y else ...,
        weights=read_weights(record, len(x)),
        weight_type="sampling" if is_condensed else record.text("weight_type"),
        precision=with_y,
        exact=True,
    )
    sample.columns = read_columns(record, x.shape[1])
    if "precisions" in record:
        names = record.texts("precisions", x.shape[1])
        record.require(set(names) <= _PRECISIONS.keys(), "precisions", "types of float")
        sample.resolution = np.array([_PRECISIONS[name] for name in names])
    if "kept" in record:
        sample.kept = record.flags("kept", None)
        record.require(sample.kept.sum() == len(x), "kept", "true once for each row")
    return _read_condensed(record.record("condensed"), sample) if is_condensed else sample
