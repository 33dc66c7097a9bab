"""The terms of a fit on a basis: their functions, where those were placed, and their penalties."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fastnp._core.columns import Columns
from fastnp._core.encoding import Levels
from fastnp._regression.terms.categorical import CategoricalExpansion
from fastnp._regression.terms.expansion import (
    Basis,
    Expansion,
    PenaltyMatrix,
    TermBasis,
    TermExpansion,
    columns_at,
)
from fastnp._regression.terms.linear import LinearExpansion
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.penalties import Penalty
from fastnp._regression.terms.series import Fourier, FourierExpansion, LegendreExpansion
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.spline_expansion import SplineExpansion
from fastnp._regression.terms.sums import CellMeansExpansion, DepartureExpansion, SumExpansion
from fastnp._regression.terms.tensor import TensorExpansion
from fastnp._regression.terms.term import PenaltyBlock, Term
from fastnp._storage.columns import read_columns, write_columns
from fastnp._storage.labels import read_distinct, write_labels
from fastnp._storage.matrices import read_matrix, write_matrix
from fastnp._storage.options import read_part, read_stiffness, write_specification, write_stiffness
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats

_SUMS = {"sum": SumExpansion, "departures": DepartureExpansion, "cell_means": CellMeansExpansion}
_LAYOUTS: dict[type, str] = {kind: name for name, kind in _SUMS.items()}
_MARGINS = ("linear", "bspline", "fourier", "cosine", "legendre", "categorical")


def write_model(model: Model, columns: Columns) -> Fields:
    shared = () if any(term.penalties for term in model.terms) else model.penalties
    return {
        "columns": write_columns(columns),
        "range": np.array([model.basis.low, model.basis.high]),
        "basis": write_specification(model.given),
        "title": model.basis.label,
        "layout": _LAYOUTS.get(type(model.basis), "single"),
        "terms": [
            {
                "name": term.name,
                "columns": tuple(term.columns),
                "functions": _write_functions(term.expansion),
                "drops_first": bool(term.skip),
                "penalties": list(map(_write_penalty, term.penalties)),
            }
            for term in model.terms
        ],
        "penalties": list(map(_write_penalty, shared)),
        "shape": None if model.shape is None else write_matrix(model.shape),
        "strength_by_term": model.strength_by_term,
    }


def read_model(record: Record, size: int) -> tuple[Model, Columns]:
    """A model of `size` working coefficients."""
    ends = record.floats("range", 2, None, finite=True)
    record.require((ends[0] <= ends[1]).all(), "range", "the least values, and then the greatest")
    columns = read_columns(record, ends.shape[1], factors=True)
    layout, terms = record.choice("layout", ("single", *_SUMS)), []
    start, is_single = int(layout != "single"), layout == "single"
    for each in record.records("terms", 1 if layout in ("single", "departures") else None):
        positions = list(each.integers("columns", max(columns.width, 1)))
        skip = each.flag("drops_first")
        each.require(not (skip and is_single), "drops_first", "false without an intercept")
        if is_single:
            functions = _read_functions(each.record("functions"), ends, columns, is_alone=True)
            is_whole = positions == list(range(1 if functions.parametric else columns.width))
            each.require(is_whole, "columns", "all the columns, in order")
        else:
            own = ends.take(positions, 1), columns_at(columns, positions)
            functions = _read_functions(each.record("functions"), *own, is_alone=False)
        place = slice(start, start := start + functions.size - skip)
        record.require(start <= size, "terms", f"of {size} functions in all")
        penalties = _read_penalties(each, place)
        terms.append(Term(each.text("name"), positions, functions, int(skip), place, penalties, ()))
    record.require(start == size, "terms", f"of {size} functions in all")
    basis: Expansion = (
        terms[0].expansion
        if is_single
        else _SUMS[layout](record.text("title"), ends[0], ends[1], size, terms)
    )
    model = Model(
        terms=terms,
        basis=basis,
        penalties=_read_penalties(record, slice(0, size))
        + [block for term in terms for block in term.penalties],
        shape=read_matrix(record, "shape", size).sparse() if "shape" in record else None,
        strength_by_term=record.flag("strength_by_term"),
        given=read_part(record, "basis", Basis),
    )
    return model, columns


def _write_penalty(block: PenaltyBlock) -> Fields:
    return {
        "given": write_specification(block.given),
        "rows": write_matrix(block.rows),
        "null_space": block.null,
        "unit": float(block.unit),
        "direction": block.direction,
    }


def _read_penalties(owner: Record, place: slice) -> list[PenaltyBlock]:
    blocks, size = [], place.stop - place.start
    for record in owner.records("penalties"):
        matrix = PenaltyMatrix(
            rows=read_matrix(record, "rows", size),
            null=record.factor("null_space", size, None),
            unit=record.number("unit", 0),
            direction=record.integer("direction", 0, 2),
        )
        blocks += PenaltyBlock.of(read_part(record, "given", Penalty), matrix, place)
    return blocks


def _write_functions(functions: TermExpansion) -> Fields:
    if type(functions) is LinearExpansion:
        return {
            "kind": "linear",
            "intercept": functions.intercept,
            "centres": functions.centre,
            "factors": functions.factor,
        }
    if type(functions) is SplineExpansion:
        return {
            "kind": "bspline",
            "degree": functions.degree,
            "knots": functions.knots,
            "origin": functions.origin,
            "factor": functions.factor,
            "period": functions.period,
            "extrapolate": functions.extrapolate,
            "stiffness": write_stiffness(functions.stiffness),
        }
    if type(functions) is FourierExpansion:
        kind = "fourier" if functions.periodic else "cosine"
        return {"kind": kind, "size": functions.size, "length": functions.length}
    if type(functions) is LegendreExpansion:
        return {"kind": "legendre", "size": functions.size, "length": functions.length}
    if type(functions) is CategoricalExpansion:
        return {
            "kind": "categorical",
            "levels": write_labels(functions.levels),
            "places": functions.places,
            "values": functions.numbers,
        }
    assert type(functions) is TensorExpansion
    pairs = zip(functions.margins, functions.bases, strict=True)
    margins = [_write_functions(each) | {"basis": write_specification(own)} for each, own in pairs]
    return {"kind": "tensor", "margins": margins}


def _read_functions(
    record: Record, ends: Floats, columns: Columns, *, is_alone: bool, kinds: Sequence[str] = ()
) -> TermExpansion:
    """On these columns. Only `Linear` alone takes any number of them, or does without 1."""
    kind, (low, high) = record.choice("kind", kinds or (*_MARGINS, "tensor")), np.array(ends)
    if kind == "tensor":
        return _read_tensor(record, ends, columns)
    record.require(columns.width == 1 or (is_alone and kind == "linear"), "kind", "of one column")
    if kind == "linear":
        intercept = record.flag("intercept")
        record.require(intercept or is_alone, "intercept", "true in a sum or a product")
        centre, factor = (record.floats(key, low.size) for key in ("centres", "factors"))
        size = low.size + intercept
        return LinearExpansion("Linear", low, high, size, intercept, centre, factor, columns)
    if kind == "bspline":
        return _read_spline(record, low, high, columns)
    if kind == "categorical":
        return _read_levels(record, low, high, columns)
    size, length = Fourier(record.integer("size")).size, record.positive("length")
    if kind == "legendre":
        return LegendreExpansion("Legendre", low, high, size, length)
    return FourierExpansion("Fourier", low, high, size, length, kind == "fourier")


def _read_spline(record: Record, low: Floats, high: Floats, columns: Columns) -> SplineExpansion:
    given = BSpline(degree=record.integer("degree"), extrapolate=record.text("extrapolate"))
    degree, period = given.degree, record.positive("period") if "period" in record else None
    knots = record.floats("knots", None, finite=True)
    steps = np.diff(knots)
    pieces = steps[degree : max(steps.size - degree, 0)]
    is_sound = pieces.size > (0 if period is None else degree) and (pieces > 0).all()
    record.require(
        is_sound and (steps >= 0).all(), "knots", "sorted, and distinct between the ends"
    )
    return SplineExpansion(
        label="BSpline",
        low=low,
        high=high,
        size=pieces.size + (degree if period is None else 0),
        degree=degree,
        knots=knots,
        factor=record.positive("factor"),
        period=period,
        origin=record.finite("origin"),
        stiffness=read_stiffness(record),
        extrapolate=given.extrapolate,
        columns=columns,
    )


def _read_levels(
    record: Record, low: Floats, high: Floats, columns: Columns
) -> CategoricalExpansion:
    levels, encoding = read_distinct(record, "levels"), columns.encoding()
    places, numbers = record.indices("places", len(levels), len(levels)), None
    record.require(np.bincount(places).max() == 1, "places", "distinct")
    if isinstance(encoding, Levels):
        record.require(len(encoding.labels) == len(levels), "levels", "those of the column")
    else:
        numbers = record.rising("values", len(levels))
    return CategoricalExpansion(
        "Categorical", low, high, len(levels), columns.labels[0], levels, places, numbers, encoding
    )


def _read_tensor(record: Record, ends: Floats, columns: Columns) -> TensorExpansion:
    record.require(2 <= columns.width <= 3, "kind", "on two or three columns")
    margins = [
        _read_functions(
            each, ends[:, [j]], columns_at(columns, [j]), is_alone=False, kinds=_MARGINS
        )
        for j, each in enumerate(record.records("margins", columns.width))
    ]
    bases = [read_part(each, "basis", TermBasis) for each in record.records("margins")]
    size = math.prod(margin.size for margin in margins)
    low, high = np.array(ends)
    return TensorExpansion("Tensor", low, high, size, bases, margins, columns.labels)
