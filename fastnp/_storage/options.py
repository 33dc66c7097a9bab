"""What users write down: bases, penalties, and the parameters of estimators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastnp._regression.terms.additive import Additive
from fastnp._regression.terms.categorical import Categorical
from fastnp._regression.terms.expansion import TermBasis
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Lasso, Quadratic, Ridge, Roughness, TotalVariation
from fastnp._regression.terms.series import Fourier, Legendre
from fastnp._regression.terms.specification import Specification
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.spline_expansion import Stiffness
from fastnp._regression.terms.tensor import Tensor
from fastnp._storage.labels import read_label, write_label
from fastnp._storage.record import Fields, Record

_STRENGTH = ("strength", "bound", "df")
# The arguments of each.
_SPECIFICATIONS: dict[str, tuple[type[Specification], tuple[str, ...]]] = {
    "linear": (Linear, ("intercept",)),
    "bspline": (BSpline, ("size", "degree", "knots", "period", "extrapolate")),
    "fourier": (Fourier, ("size", "period")),
    "legendre": (Legendre, ("size",)),
    "categorical": (Categorical, ("levels",)),
    "ridge": (Ridge, (*_STRENGTH, "standardize")),
    "lasso": (Lasso, (*_STRENGTH, "standardize")),
    "roughness": (Roughness, (*_STRENGTH, "order")),
    "total_variation": (TotalVariation, (*_STRENGTH, "order")),
    "quadratic": (Quadratic, (*_STRENGTH, "matrix")),
}
_NAMES = {kind: name for name, (kind, _) in _SPECIFICATIONS.items()}
SPECIFICATIONS = (*_SPECIFICATIONS, "tensor", "additive")


def write_specification(given: Specification) -> Fields:
    if type(given) is Tensor:
        bases = list(map(write_specification, given.bases))
        return {"kind": "tensor", "bases": bases, "names": given.keys or None}
    if type(given) is Additive:
        pairs = zip(given.bases, given.columns, strict=True)
        terms = [{"basis": write_specification(basis), "columns": own} for basis, own in pairs]
        return {"kind": "additive", "terms": terms}
    name = _NAMES[BSpline if isinstance(given, BSpline) else type(given)]
    fields = {key: write_option(getattr(given, key)) for key in _SPECIFICATIONS[name][1]}
    return {"kind": name, **fields, "stiffness": write_stiffness(getattr(given, "stiffness", None))}


def read_specification(record: Record) -> Any:
    """Each is made by its own constructor, which checks its arguments."""
    name = record.choice("kind", SPECIFICATIONS)
    if name == "tensor":
        bases = list(map(read_specification, record.records("bases")))
        if "names" not in record:
            return Tensor(*bases)
        return Tensor(**dict(zip(record.texts("names"), bases, strict=True)))
    if name == "additive":
        return _read_additive(record)
    kind, keys = _SPECIFICATIONS[name]
    given: Any = kind(
        **{key: read_option(record.fields[key], record.file) for key in keys if key in record}
    )
    return given.like(stiffness=read_stiffness(record)) if "stiffness" in record else given


def _read_additive(record: Record) -> Additive:
    terms = record.records("terms")
    bases = [read_part(term, "basis", TermBasis) for term in terms]
    pairs = zip(terms, bases, strict=True)
    columns = [tuple(term.values("columns", basis.width)) for term, basis in pairs]
    kinds = {type(column) for own in columns for column in own}
    record.require(kinds in ({int}, {str}), "terms", "all on names or all on positions")
    return Additive.of(bases, columns)


def read_part(owner: Record, key: str, kind: type) -> Any:
    """A field that is a basis or a penalty, of this `kind`."""
    given = read_specification(owner.record(key))
    owner.require(isinstance(given, kind), key, f"a {kind.__name__}")
    return given


def write_stiffness(given: Stiffness | None) -> Fields | None:
    if given is None:
        return None
    return {"pole": given.pole, "offset": given.offset, "scale": given.scale, "power": given.power}


def read_stiffness(owner: Record) -> Stiffness | None:
    if "stiffness" not in owner:
        return None
    return Stiffness(*map(owner.record("stiffness").finite, ("pole", "offset", "scale", "power")))


def write_option(value: Any) -> Any:
    """A label, a basis or a penalty; or an array, list, tuple or dict of those."""
    if isinstance(value, Specification):
        return write_specification(value)
    if isinstance(value, Mapping):
        keys, items = (list(map(write_option, each)) for each in (value, value.values()))
        return {"type": "dict", "keys": keys, "items": items}
    if isinstance(value, tuple):
        return {"type": "tuple", "items": list(map(write_option, value))}
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return write_label(value[()])
    if isinstance(value, np.ndarray) and value.dtype.kind in "fib":
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "Mm":
        return {"type": "array", "items": list(map(write_option, value))}
    if hasattr(value, "__array__") and not isinstance(value, np.generic):  # a series, say
        return list(map(write_option, getattr(value, "to_pylist", lambda: value)()))
    return list(map(write_option, value)) if isinstance(value, list | range) else write_label(value)


def read_option(value: Any, file: str) -> Any:
    if type(value) is np.ndarray:
        return value
    if type(value) is list:
        return [read_option(each, file) for each in value]
    if type(value) is dict and "kind" in value:
        return read_specification(Record(value, file, "option."))
    if type(value) is not dict or value.get("type") not in ("dict", "tuple", "array"):
        return read_label(value, file)
    record = Record(value, file, "option.")
    items = read_option(record.values("items"), file)
    if value["type"] == "dict":
        return dict(zip(read_option(record.values("keys"), file), items, strict=True))
    if value["type"] == "tuple":
        return tuple(items)
    is_times = {np.asarray(each).dtype.kind for each in items} <= {"M", "m"}
    record.require(is_times, "items", "dates or durations")
    return np.array(items)
