"""Bootstraps: the replicates, and what intervals need from the data, which is not saved."""

from __future__ import annotations

import math
from dataclasses import astuple

import numpy as np

from fastnp._bootstrap.automatic import BIASES, Correction
from fastnp._bootstrap.inference import Inference, Saved
from fastnp._bootstrap.rates import Rate, TwoRates
from fastnp._bootstrap.result import Bootstrap
from fastnp._storage.columns import read_type, write_type
from fastnp._storage.labels import read_labels, write_labels
from fastnp._storage.permutations import read_names, read_shape, write_names
from fastnp._storage.record import Fields, Record

_NO_EFFECT = {"difference": 0.0, "ratio": 1.0}
_NUMBERS = tuple(name for name in Correction._fields if name != "bias")


def write_bootstrap(result: Bootstrap) -> Fields:
    inference, statistic, names = result._inference, result._statistic, result._names
    lengths = result.block_length
    return {
        "names": write_names(names),
        "groups": write_labels(names.groups),
        "control": names.control,
        "shape": statistic.shape,
        "types": list(map(write_type, result._encodings)) or None,
        "comparison": {v: k for k, v in _NO_EFFECT.items()}.get(statistic.no_effect),  # type: ignore[arg-type]
        "block_lengths": write_labels(lengths if isinstance(lengths, tuple) else [lengths]),
        "estimates": statistic.estimate,
        "rounding": statistic.rounding,
        "replicates": inference.replicates,
        "pivots": inference.pivots,
        "errors": inference.errors,
        "stepped": np.array(inference.stepped),
        "corrections": _write_corrections(inference.corrections),
        "rates": _write_rates(inference.rates),
    }


def _write_corrections(corrections: list[Correction] | None) -> Fields | None:
    if corrections is None:
        return None
    numbers = {
        name: np.array([getattr(each, name) for each in corrections], float) for name in _NUMBERS
    }
    return numbers | {"bias": corrections[0].bias}


def _write_rates(rates: list[Rate | TwoRates | None]) -> Fields | None:
    places = [place for place, rate in enumerate(rates) if rate is not None]
    sides = [(r.first, r.second) if isinstance(r, TwoRates) else (r,) for r in rates if r]
    values = np.array([list(map(astuple, each)) for each in sides])
    return {"places": np.array(places), "values": values} if places else None


def read_bootstrap(record: Record) -> Bootstrap:
    replicates = record.floats("replicates", None, None)
    total, size = replicates.shape
    record.require(total > 1 and size, "replicates", "two or more rows of values")
    no_effect = None
    if "comparison" in record:
        no_effect = _NO_EFFECT[record.choice("comparison", _NO_EFFECT)]
    statistic = Saved(
        record.floats("estimates", size),
        read_shape(record, size),
        record.floats("rounding", size),
        no_effect,
        record.flags("stepped", size).tolist(),
        _read_corrections(record.record("corrections"), size) if "corrections" in record else None,
        _read_rates(record, size, no_effect),
    )
    pivots = errors = None
    if "pivots" in record:
        pivots, errors = record.floats("pivots", total, size), record.floats("errors", size)
    groups = read_labels(record, "groups")
    names = read_names(record)._replace(groups=groups, control=record.text("control"))
    is_whole = size % ((len(groups) or 1) * (len(names.levels) or 1)) == 0
    record.require(is_whole, "names", "those of its values")
    types = tuple(map(read_type, record.records("types", size))) if "types" in record else ()
    lengths = read_labels(record, "block_lengths")
    inference = Inference(statistic, replicates, pivots, errors)
    return Bootstrap._from(inference, names, types, lengths[0] if len(lengths) == 1 else lengths)


def _read_corrections(record: Record, size: int) -> list[Correction]:
    bias = record.choice("bias", BIASES)
    for name in ("widening", "df", "units"):
        record.require(not (record.floats(name, size) <= 0).any(), name, "positive")
    rows = zip(*(record.floats(name, size).tolist() for name in _NUMBERS), strict=True)
    return [Correction(bias=bias, **dict(zip(_NUMBERS, row, strict=True))) for row in rows]


def _read_rates(owner: Record, size: int, no_effect: float | None) -> list[Rate | TwoRates | None]:
    rates: list[Rate | TwoRates | None] = [None] * size
    if "rates" not in owner:
        return rates
    record = owner.record("rates")
    places = record.indices("places", None, size)
    values = record.floats("values", places.size, 1 if no_effect is None else 2, 4)
    is_sound = (values >= 0).all() and (values[..., :3] < math.inf).all()
    record.require(is_sound, "values", "amounts, shares, sizes and degrees of freedom")
    for place, sides in zip(places.tolist(), values.tolist(), strict=True):
        first, *second = (Rate(*side) for side in sides)
        rates[place] = TwoRates(first, second[0], no_effect == 1) if second else first
    return rates
