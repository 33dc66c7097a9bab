"""From the user's `basis`, `penalty` and `shape` to a model on the data."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastnp._core.encoding import listed
from fastnp._core.sample import Sample, read_sample
from fastnp._regression.terms.additive import Additive
from fastnp._regression.terms.expansion import (
    Basis,
    Expansion,
    Placement,
    TermBasis,
    sample_of_columns,
)
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.model import Model
from fastnp._regression.terms.penalties import Penalty, Quadratic, Roughness
from fastnp._regression.terms.sums import CellMeansExpansion, DepartureExpansion, SumExpansion
from fastnp._regression.terms.term import (
    PenaltyBlock,
    Term,
    needs_intercept,
)
from fastnp._types import Data

# Caps on a spline's default pieces: alone under least squares and `Roughness`, where pieces are
# nearly free, and anywhere else.
MOST_PIECES_BANDED, _MOST_PIECES = 200, 30
_EXTREME = 1e250
_FEW_COLUMNS = 32


def read_data(x: Data, y: Data, basis: Basis, **options: Any) -> Sample:
    """The sample of a fit on `basis`: its columns, with factors and dates as floats."""
    check_basis(basis)
    return read_sample(
        x, y, select=basis.names, factors=basis.factors or True, times=True, sparse=True,
        no_columns=True, **options,
    )  # fmt: skip


def check_basis(basis: Any) -> None:
    """Refuse anything that is no basis."""
    if not isinstance(basis, Basis):
        raise TypeError(
            "basis must be Linear(), BSpline(), Fourier(size), Legendre(size), Categorical(), "
            f"Tensor(...) or Additive(...); got {basis!r}"
        )


def build_model(
    sample: Sample,
    basis: Basis,
    penalty: Any,
    shape: Any = None,
    *,
    robust: bool = False,
) -> Model:
    """Check `basis`, `penalty` and `shape` against each other, and place them on the data.

    `robust` is as in `Placement`.
    """
    check_basis(basis)
    _check_magnitudes(sample)
    placement = Placement(robust, _MOST_PIECES)
    if not isinstance(basis, TermBasis):
        return _sum_of_terms(sample, basis, penalty, shape, placement)
    by_term = isinstance(penalty, Mapping) or isinstance(shape, Mapping)
    if isinstance(basis, Linear) and (basis.spread(sample) or by_term):
        return _linear_terms(sample, basis, penalty, shape, placement)
    if bases := basis.spread(sample):
        return _sum_of_terms(sample, _on_each_column(bases, sample), penalty, shape, placement)
    return _one_term(sample, basis, penalty, shape, placement)


def _on_each_column(bases: Sequence[TermBasis], sample: Sample) -> Additive:
    names = sample.columns.names
    distinct = names is not None and len(set(names)) == len(names)
    keys: Sequence[Any] = names if names and distinct else range(len(bases))
    return Additive.of(bases, [(key,) for key in keys])


def _one_term(
    sample: Sample, basis: TermBasis, penalty: Any, shape: Any, placement: Placement
) -> Model:
    name = ":".join(sample.columns.labels) if basis.width == sample.columns.width else ""
    if isinstance(penalty, Mapping):
        (penalty,) = _by_name(penalty, "penalty", [name], "auto")
    if isinstance(shape, Mapping):
        (shape,) = _by_name(shape, "shape", [name], None)
    penalty = _read_penalty(penalty, basis, placement.robust)
    if penalty is None:
        placement = placement._replace(most_pieces=None)
    elif isinstance(penalty, Roughness) and shape is None and not placement.robust:
        placement = placement._replace(most_pieces=MOST_PIECES_BANDED)
    curve = basis.place(sample, placement)
    start = int(curve.exchangeable or needs_intercept(curve, penalty))
    columns = list(range(basis.width))
    term = Term.of(curve, sample, penalty, shape, name=name, columns=columns, start=start)
    whole: Expansion = curve
    if start:
        kind = SumExpansion if curve.exchangeable else DepartureExpansion
        whole = kind(curve.label, curve.low, curve.high, term.place.stop, [term])
    by_direction = curve.directions > 1 and any(block.spectrum for block in term.penalties)
    return Model.of([term], whole, by_direction, basis)


def _linear_terms(
    sample: Sample, basis: Linear, penalty: Any, shape: Any, placement: Placement
) -> Model:
    """`Linear` with factors is the fit on their indicators: one penalty covers all the columns."""
    overall = penalty if isinstance(penalty, Penalty) else None
    if overall is not None and not (overall.on_coefficients or overall.on_all_terms):
        raise ValueError(
            f"penalty {overall!r} needs a curve; use Ridge or Lasso, or basis=BSpline()"
        )
    each = _on_each_column([Linear()] * sample.columns.width, sample)
    model = _sum_of_terms(sample, each, None if overall else penalty, shape, placement)
    kind: type[SumExpansion] = SumExpansion
    if not basis.intercept:
        if not any(term.expansion.exchangeable for term in model.terms):
            raise ValueError("penalty and shape by term need the intercept; use Linear()")
        kind, model = CellMeansExpansion, model._replace(given=basis)
    whole = kind("Linear", sample.low, sample.high, model.basis.size, model.terms)
    model = model._replace(basis=whole, strength_by_term=isinstance(penalty, Mapping | list))
    return model if overall is None else _under_one_penalty(model, overall, sample)


def _sum_of_terms(
    sample: Sample, basis: Any, penalty: Any, shape: Any, placement: Placement
) -> Model:
    positions = basis.positions
    if (needed := 1 + max(map(max, positions))) != sample.columns.width:
        raise ValueError(
            f"basis has terms for {needed} column(s) but x has {sample.columns.width}; "
            "give Additive one basis for each column, or name the columns"
        )
    samples = [sample_of_columns(sample, columns) for columns in positions]
    bases = [each.in_sum(data) for each, data in zip(basis.bases, samples, strict=True)]
    names = _distinct([":".join(data.columns.labels) for data in samples])
    overall = penalty if isinstance(penalty, Quadratic) else None
    penalties = _by_term(None if overall else penalty, "penalty", bases, names)
    shapes = _by_term(shape, "shape", bases, names)
    terms, size = [], 1
    for index, (term_basis, data) in enumerate(zip(bases, samples, strict=True)):
        chosen = _read_penalty(penalties[index], term_basis, placement.robust)
        pieces = placement.most_pieces if chosen or overall else None
        # Beside functions of order one, a column is scaled by its range under either loss.
        curve = term_basis.place(data, placement._replace(most_pieces=pieces, robust=False))
        name, columns = names[index], list(positions[index])
        term = Term.of(curve, data, chosen, shapes[index], name=name, columns=columns, start=size)
        terms.append(term)
        size = term.place.stop
    whole = SumExpansion("Additive", sample.low, sample.high, size, terms)
    model = Model.of(terms, whole, True, basis)
    return model if overall is None else _under_one_penalty(model, overall, sample)


def _under_one_penalty(model: Model, penalty: Any, sample: Sample) -> Model:
    blocks = PenaltyBlock.of(penalty, penalty.on(model.basis, sample), slice(0, model.basis.size))
    return model._replace(penalties=blocks, strength_by_term=False)


def _distinct(names: Sequence[str]) -> list[str]:
    """Later terms of one column are numbered."""
    counts: collections.Counter[str] = collections.Counter()
    found = []
    for name in names:
        counts[name] += 1
        found.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return found


def _by_term(
    given: Any, option: str, bases: Sequence[TermBasis], names: Sequence[str]
) -> list[Any]:
    if isinstance(given, Mapping):
        return _by_name(given, option, names, "auto" if option == "penalty" else None)
    if isinstance(given, list | tuple):
        if len(given) != len(bases):
            raise ValueError(
                f"{option} has {len(given)} entries but the basis has {len(bases)} terms; "
                "give one for each term, with None where there is none"
            )
        return list(given)
    if option == "shape":
        return [given if basis.takes(None, given) else None for basis in bases]
    if isinstance(given, Penalty):
        return [given if basis.takes(given, None) else None for basis in bases]
    return [given] * len(bases)


def _by_name(
    given: Mapping[Any, Any], option: str, names: Sequence[str], default: Any
) -> list[Any]:
    for name in given:
        if name not in names:
            raise ValueError(f"{option} names the term {name!r}, but the terms are {listed(names)}")
    return [given.get(name, default) for name in names]


def _read_penalty(penalty: Any, basis: TermBasis, robust: bool) -> Any:
    """A penalty or None; for a `Tensor`, perhaps a list of those."""
    if penalty is None or isinstance(penalty, Penalty):
        return penalty
    default = basis.default_penalty(robust)
    if isinstance(penalty, str) and penalty == "auto":
        penalty = default
    elif isinstance(penalty, list | tuple) and isinstance(default, list):
        automatic = dict(enumerate(default))
        penalty = [automatic.get(j) if each == "auto" else each for j, each in enumerate(penalty)]
    if isinstance(default, list) and isinstance(penalty, list):
        if all(each is None or isinstance(each, Penalty) for each in penalty):
            return penalty if any(penalty) else None
    elif penalty is default:
        return penalty
    raise (ValueError if isinstance(penalty, str | list | tuple) else TypeError)(
        "penalty must be 'auto', None, or one such as Ridge(1.0) or Roughness('gcv'), "
        f"or a dict or list of those by term; got {penalty!r}"
    )


def _check_magnitudes(sample: Sample) -> None:
    """Refuse data whose coefficients or intervals might not fit in a float."""
    height = max(map(abs, sample.y_extremes))
    if height and not 1 / _EXTREME < height < _EXTREME:
        raise ValueError(f"y is of size {height:.0e}, too extreme for floating point; rescale it")
    lows, highs = sample.low, sample.high
    if lows.size > _FEW_COLUMNS:  # only the least and the greatest span matter
        halves = np.where(highs > lows, highs / 2 - lows / 2, np.where(highs, abs(highs), 1) / 2)
        lows, highs = (end[[halves.argmin(), halves.argmax()]] for end in (lows, highs))
    ends = zip(lows.tolist(), highs.tolist(), strict=True)
    spans = [high - low or abs(high) or 1.0 for low, high in ends]
    for span in {min(spans, default=1.0), max(spans, default=1.0)}:
        # Coefficients are of size y/span or, on an orthonormal basis, y√span.
        if not (
            1 / _EXTREME < span < _EXTREME and height * max(1 / span, span**0.5) < 1e30 * _EXTREME
        ):
            raise ValueError(
                f"x has a column that spans {span:.0e}, too extreme for floating point beside y; "
                "rescale it"
            )
