"""Tables of a fit on a basis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastnp._core.encoding import Time
from fastnp._core.intervals import Interval
from fastnp._core.options import read_choice, read_fraction, require_memory
from fastnp._core.summary import Summary, Table, headed
from fastnp._core.tables import make_frame
from fastnp._core.tidy import estimate_columns, tidy_frame
from fastnp._regression.fits.effects import effect_at, margins_of, points_of
from fastnp._regression.terms.categorical import CategoricalExpansion
from fastnp._regression.terms.term import Term

if TYPE_CHECKING:
    from fastnp._regression.fits.result import BasisFit

_MOST_LISTED_LEVELS, _MOST_LISTED_COEFFICIENTS = 20, 300
# A smooth's test costs the cube of its number of functions, which soon dwarfs a banded fit.
_MOST_TESTED_FUNCTIONS = 1000


class _Owner(NamedTuple):
    """What a coefficient belongs to, and whether a summary lists it."""

    term: str
    level: str | None = None
    is_listed: bool = True


def summarise_fit(fit: BasisFit) -> Summary:
    """The coefficients that mean something alone, and a line for each of the other terms."""
    seen, notes = fit._observed, fit._notes()
    facts = {"response": seen.y_label, "rows": seen.n}
    facts["basis"] = f"{fit._basis.label}, {fit.coef.shape[-1]} coefficients"
    if np.any(fit.strength) and not fit._model.strength_by_term:
        facts["strength"] = ", ".join(f"{each:.5g}" for each in np.ravel(fit.strength))
    tables: list[Table] = []
    places = np.flatnonzero([owner.is_listed for owner in _owners(fit)])
    if (count := places.size) > _MOST_LISTED_COEFFICIENTS:
        places = places[np.atleast_2d(fit.coef)[:, places].any(axis=0)][:_MOST_LISTED_COEFFICIENTS]
        notes.append(f"These are the first non-zero coefficients of {count:,}; see to_frame().")
    if places.size:
        names = fit.coef_names
        keys = _for_each_curve(fit, {"": [names[place] for place in places]}, lone=False)
        tables.append(headed(keys | _coefficient_answers(fit, places, 0.95)))
    terms = [] if fit._basis.parametric else list(fit._terms.values())
    if joint := [term for term in terms if not _is_listed(term) or term.expansion.size > 2]:
        tables.append(headed(_term_table(fit, joint, lone=False)))
    if not all(map(_is_tested, joint)):
        notes.append(f"A smooth of over {_MOST_TESTED_FUNCTIONS:,} functions is not tested here.")
    if places.size and not all(map(_is_listed, terms)):
        notes.append("The intercept includes the starting value of each term that is not listed.")
    if any(isinstance(each, Time) for each in (seen.y_encoding, *(seen.columns.encodings or ()))):
        notes.append("Dates and durations count in days.")
    return Summary(fit._title(), facts | fit._facts(), tables, notes)


def tabulate_fit(fit: BasisFit, backend: Any, rows: str, confidence_level: float) -> Any:
    """A row for each coefficient, each term, or each point of each term's effect."""
    read_choice(rows, "rows", ("coefficients", "terms", "effects"))
    read_fraction(confidence_level, "confidence_level")
    backend = fit._observed.columns.backend if backend is None else backend
    if rows == "effects":
        return _effect_frame(fit, backend, confidence_level)
    if rows == "terms":
        return make_frame(_term_table(fit, list(fit._terms.values())), backend)
    terms, levels, _ = zip(*_owners(fit), strict=True)
    keys: dict[str, Sequence[Any]] = {"name": fit.coef_names, "term": terms}
    if set(levels) != {None}:
        keys["level"] = levels
    answers = _coefficient_answers(fit, slice(None), confidence_level)
    return make_frame(_for_each_curve(fit, keys) | answers, backend)


def _is_listed(term: Term) -> bool:
    """Whether its coefficients are slopes, or the fixed effects of a few levels."""
    expansion = term.expansion
    if expansion.exchangeable:
        return not term.penalties and expansion.size <= _MOST_LISTED_LEVELS
    return expansion.parametric


def _is_tested(term: Term) -> bool:
    return not term.expansion.smooth or term.expansion.size <= _MOST_TESTED_FUNCTIONS


def _owners(fit: BasisFit) -> list[_Owner]:
    if fit._basis.parametric:
        return list(map(_Owner, fit.coef_names))
    owners = {}
    for term in fit._terms.values():
        expansion = term.expansion
        # A term that stands alone has no need to put its name on its coefficients.
        for name in expansion.names if len(fit._terms) == 1 and expansion.smooth else ():
            owners[name] = _Owner(term.name, is_listed=False)
        names, is_listed = expansion.names_in_sum(term.name), _is_listed(term)
        levels: Any = [None] * len(names)
        if isinstance(expansion, CategoricalExpansion):
            levels = map(str, expansion.levels)
        for name, level in zip(names, levels, strict=True):
            owners[name] = _Owner(term.name, level, is_listed)
    owners.pop("intercept", None)
    return [owners.get(name, _Owner(name)) for name in fit.coef_names]


def _for_each_curve(
    fit: BasisFit, keys: dict[str, Sequence[Any]], lone: bool = True
) -> dict[str, Any]:
    """These columns over again for each quantile, with its level. A `lone` one is named too."""
    levels, size = fit._quantile_levels(), len(next(iter(keys.values())))
    if not levels or (len(levels) == 1 and not lone):
        return dict(keys)
    repeated = {name: list(values) * len(levels) for name, values in keys.items()}
    return repeated | {"quantile": np.repeat(levels, size)}


def _coefficient_answers(fit: BasisFit, places: Any, confidence_level: float) -> dict[str, Any]:
    answers = {"estimate": fit.coef} | (
        fit._inference(confidence_level) if fit._covariances else {}
    )
    return {name: values[..., places].ravel() for name, values in answers.items()}


def _term_table(fit: BasisFit, terms: list[Term], lone: bool = True) -> dict[str, Any]:
    keys: dict[str, Sequence[Any]] = {"term": [term.name for term in terms]}
    keys["kind"] = list(map(_kind, terms))
    answers = [
        {"df": fit._df_of(term.place)} | (fit._test_of(term.name) if _is_tested(term) else {})
        for term in terms
    ]
    unknown = np.full(fit._coef.shape[:-1], math.nan)
    columns = {
        name: np.array([each.get(name, unknown) for each in answers]).T.ravel()
        for name in max(answers, key=len, default=["df"])
    }
    return _for_each_curve(fit, keys, lone) | columns


def _kind(term: Term) -> str:
    expansion = term.expansion
    if expansion.exchangeable:
        return "random" if any(block.squared for block in term.penalties) else "factor"
    if expansion.parametric:
        return "linear"
    return "smooth" if len(term.columns) == 1 else "tensor"


def _effect_frame(fit: BasisFit, backend: Any, confidence_level: float) -> Any:
    """The columns of x that a term does not read are missing in its rows."""
    columns, blocks, names, parts = fit._observed.columns, [], [], []
    if not fit._terms:
        raise ValueError("rows='effects' needs a term, and the fit has only an intercept")
    for term in fit._terms.values():
        points = points_of(margins_of(fit, term))
        require_memory(
            len(points) * len(fit._terms) * columns.width, "rows='effects'", "use effect(term, t)"
        )
        blocks.append(np.full((len(points), columns.width), math.nan))
        blocks[-1][:, term.columns] = points
        names += [term.name] * len(points)
        effect = effect_at(fit, term, points, confidence_level)
        unknown = np.full_like(effect.values, math.nan)
        errors = unknown if effect.errors is None else effect.errors * math.sqrt(fit._excess)
        parts.append([effect.values, errors, *(effect.band or (unknown, unknown))])
    values, errors, *band = (each.T.ravel() for each in np.concatenate(parts, axis=1))
    answers = estimate_columns(fit._observed.response.span, values, errors, Interval(*band))
    points = np.tile(np.concatenate(blocks), (len(fit._curve_labels()), 1))
    return tidy_frame(columns, points, answers, backend, _for_each_curve(fit, {"term": names}))
