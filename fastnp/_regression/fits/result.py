"""The vocabulary that the four fits on a basis share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import scipy

from fastnp._core.encoding import listed
from fastnp._core.errors import warn
from fastnp._core.intervals import Interval, critical_values
from fastnp._core.options import read_choice, read_count, read_flag, read_rng, require_memory
from fastnp._core.summary import Summary
from fastnp._regression.fits.curves import Curves, Observed
from fastnp._regression.fits.plots import plot_fit
from fastnp._regression.fits.tables import summarise_fit, tabulate_fit
from fastnp._regression.inference.terms import Effect, TermInference, TermTest
from fastnp._regression.influence import last_places
from fastnp._regression.terms.expansion import (
    Basis,
    Expansion,
    chunk_slices,
    columns_at,
    read_derivative,
)
from fastnp._regression.terms.term import Term
from fastnp._types import Bools, Data, Floats, Matrix, Seed

__all__ = ["BasisFit", "Observed", "PosteriorFit", "TestedFit", "name_aliased", "unit_vectors"]

_MOST_NAMES = 10


class BasisFit(Curves):
    """A combination of basis functions, or one for each of several quantiles.

    With several, coefficients have shape (q, p), and answers at m points have shape (m, q).
    """

    strength: Any
    aliased: tuple[str, ...]
    _inference_on_terms: TermInference | None

    @cached_property
    def _terms(self) -> dict[str, Term]:
        return {term.name: term for term in self._model.named_terms()}

    @property
    def terms(self) -> tuple[str, ...]:
        """The name of each term: a column's, or "lon:lat" for a `Tensor`."""
        return tuple(self._terms)

    @cached_property
    def basis(self) -> Basis:
        """The basis, with the knots and levels that were chosen. Another fit can take it."""
        return self._model.chosen_basis()

    @property
    def term_df(self) -> dict[str, Any]:
        """Each term's effective degrees of freedom. The intercept of a sum is in none of them."""
        return {name: self._df_of(term.place) for name, term in self._terms.items()}

    def effect(self, term: str, t: Data, confidence_level: float = 0.95) -> Effect:
        """One term alone, centred over the data, with its pointwise band.

        `t` holds values of the term's own columns, or is a frame that has them.
        """
        found = self._term(term)
        columns = columns_at(self._observed.columns, found.columns)
        queries = (
            columns.read(t)
            if self._observed.columns.names
            else columns._replace(names=None).read(t)
        )
        centre, error, critical = self._effects(found, queries.points, confidence_level)
        with np.errstate(invalid="ignore", over="ignore"):
            ends = centre, centre - critical * error, centre + critical * error
        return Effect(*(self._as_span(queries.shaped(values)) for values in ends))

    @cached_property
    def coef(self) -> Floats:
        """The coefficients of the columns of `design_matrix`."""
        return _read_only(self._basis.raw(self._coef.T).T)

    @property
    def coef_names(self) -> list[str]:
        """A name for each coefficient."""
        return self._basis.names

    @cached_property
    def coef_covariance(self) -> Floats:
        """The covariance of `coef`."""
        require_memory(3 * self._basis.size**2, "coef_covariance", "use standard_error(t)")
        with np.errstate(over="ignore", invalid="ignore"):
            matrices = np.array([root @ root.T for root in self._raw_roots()]) * self._excess
        return _read_only(matrices.reshape(*self.coef.shape, -1))

    @cached_property
    def coef_standard_error(self) -> Floats:
        """The standard error of each coefficient."""
        return _read_only(self._coef_scales * math.sqrt(self._excess))

    def coef_interval(self, confidence_level: float = 0.95) -> Interval:
        """An interval for each coefficient."""
        margin = critical_values(confidence_level, self._coef_dfs) * self._coef_scales
        return Interval(self.coef - margin, self.coef + margin)

    def design_matrix(self, t: Data) -> Matrix:
        """The basis functions at `t`, one row for each point; sparse if `t` is."""
        queries = self._read(t)
        matrix = self._basis.design_matrix(queries.points)
        return queries.shaped(matrix) if isinstance(matrix, np.ndarray) else matrix

    def predict(self, t: Data, *, derivative: int = 0) -> Any:
        """The fit at `t`, or its derivative: one along each column, if x has several."""
        queries, derivative = self._read(t), read_derivative(derivative)
        if derivative == 0:
            return self._as_y(queries.shaped(self._ordered(self._values(queries.points))))
        return queries.shaped(self._along_each(partial(self._values, queries.points, derivative)))

    def standard_error(self, t: Data) -> Any:
        """The standard error of the fit at `t`."""
        queries = self._read(t)
        return self._as_span(queries.shaped(self._errors(queries.points) * math.sqrt(self._excess)))

    def confidence_band(
        self,
        t: Data,
        confidence_level: float = 0.95,
        *,
        derivative: int = 0,
        simultaneous: bool = False,
        rng: Seed = None,
    ) -> Interval:
        """A band for the true curve, at each point or over the whole range of the data at once.

        With `derivative`, it is a band for what `predict` then gives. `rng` seeds the simulation
        that a simultaneous band needs on several columns. A simultaneous band need not be
        symmetric about the fit.
        """
        queries, derivative = self._read(t), read_derivative(derivative)
        simultaneous = read_flag(simultaneous, "simultaneous")
        asked = queries.points, confidence_level, derivative, rng
        if simultaneous and (other := self._cautious):
            ends = self._band(*asked, simultaneous=False), other._band(*asked, simultaneous=True)
            low, high = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
        else:
            low, high = self._band(*asked, simultaneous=simultaneous)
        band = map(queries.shaped, (low, high))
        return Interval(*(band if derivative else map(self._as_y, band)))

    def summary(self) -> Summary:
        """The main facts, the parametric coefficients, and a line for each of the other terms."""
        return summarise_fit(self)

    def to_frame(
        self,
        backend: Any = None,
        *,
        rows: Literal["coefficients", "terms", "effects"] = "coefficients",
        confidence_level: float = 0.95,
    ) -> Any:
        """A tidy table of the coefficients, of the terms' tests, or of their effects on a grid."""
        return tabulate_fit(self, backend, rows, confidence_level)

    def plot(
        self,
        ax: Any = None,
        *,
        band: bool = True,
        term: str | None = None,
        at: Mapping[str, Any] | None = None,
        **style: Any,
    ) -> Any:
        """Draw a fit of one term over the data, or else the effect of each term, with 95% bands.

        Several terms get a panel each, and the axes are returned as an array; `ax` may be such an
        array. `term` draws one effect alone. `Linear` on several numbers draws its slopes.
        `at` holds a surface's third column at a value, as in ``at={"sex": "f"}``.
        """
        return plot_fit(self, ax, term, band, at or {}, style)

    # What each fit says of itself.

    @property
    def _cautious(self) -> Curves | None:
        """The curves to lay a simultaneous band about, if the fit's own errors are too small."""
        return None

    def _describe(self) -> dict[str, Any]:
        facts = {"strength": self.strength} if np.any(self.strength) else {}
        return facts | ({"aliased": _listed(self.aliased)} if self.aliased else {})

    def _title(self) -> str:
        return type(self).__name__

    def _facts(self) -> dict[str, Any]:
        return {}

    def _notes(self) -> list[str]:
        return [f"Aliased with earlier columns: {_listed(self.aliased)}."] if self.aliased else []

    def _quantile_levels(self) -> list[float]:
        return []

    def _curve_labels(self) -> list[str]:
        return [f"τ={level:g}" for level in self._quantile_levels()] or ["fit"]

    def _test_of(self, term: str) -> dict[str, Any]:
        return {}

    def _inference(self, confidence_level: float) -> dict[str, Floats]:
        interval = self.coef_interval(confidence_level)
        return {"standard_error": self.coef_standard_error} | interval._asdict()

    @np.errstate(invalid="ignore", over="ignore")
    def _effects(self, term: Term, points: Matrix, confidence_level: float) -> Floats:
        """A term's centred values, their errors, and their critical values."""
        inference, curves = self._known_terms(), []
        for coef, covariance in zip(
            np.atleast_2d(self._coef), self._known_covariances(), strict=True
        ):
            values, errors, dfs = inference.effect(term, points, coef, covariance)
            critical = critical_values(confidence_level, self._residual_df if dfs is None else dfs)
            curves.append((values, errors, np.broadcast_to(critical, values.shape)))
        found = np.stack(curves, -1).reshape(3, len(points), *self._coef.shape[:-1])
        found[1] = self._with_drift(found[1], term, points, 0)
        return found

    def _term(self, name: str) -> Term:
        if not isinstance(name, str) or name not in self._terms:
            raise ValueError(
                f"term {name!r} is not in the fit, whose terms are {listed(self.terms)}"
            )
        return self._terms[name]

    def _known_terms(self) -> TermInference:
        self._known_covariances()
        assert self._inference_on_terms is not None
        return self._inference_on_terms


class TestedFit(BasisFit):
    """A fit whose coefficients have p-values."""

    @cached_property
    def coef_pvalue(self) -> Floats:
        """The two-sided p-value of each coefficient being zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            score = -np.abs(self.coef / self.coef_standard_error)
        if np.all(self._coef_dfs == math.inf):
            return _read_only(2 * scipy.special.ndtr(score))
        return _read_only(2 * scipy.special.stdtr(self._coef_dfs, score))

    def test(self, term: str, *, against: Literal["zero", "linear"] = "zero") -> TermTest:
        """Test that a term has no effect, or that it is no more than linear in its columns."""
        found, inference = self._term(term), self._known_terms()
        if (
            read_choice(against, "against", ("zero", "linear")) == "linear"
            and not found.expansion.smooth
        ):
            raise ValueError(f"against='linear' needs a smooth term, and {term!r} is none")
        curves = zip(
            self._influences, np.atleast_2d(self._coef), self._known_covariances(), strict=True
        )
        tests = [
            inference.test(influence, found, against, coef, covariance, self._residual_df)
            for influence, coef, covariance in curves
        ]
        return TermTest(*map(self._by_curve, zip(*tests, strict=True)))

    def _inference(self, confidence_level: float) -> dict[str, Floats]:
        return super()._inference(confidence_level) | {"pvalue": self.coef_pvalue}

    def _test_of(self, term: str) -> dict[str, Any]:
        if self._covariances is None:
            return {}
        statistic, df, pvalue = self.test(term)
        return {"statistic": statistic, "test_df": df, "pvalue": pvalue}


class PosteriorFit(BasisFit):
    """A posterior distribution of one curve's coefficients, with mean `coef`."""

    def sample(self, size: int, *, rng: Seed = None) -> Floats:
        """Draw coefficients from the posterior, one set to a row."""
        size = read_count(size, "size", least=0)
        require_memory(3 * size * self._basis.size, "size", "draw fewer at a time")
        return np.ascontiguousarray(self._basis.raw(self._draw(size, read_rng(rng))).T)

    def probability(
        self, hypothesis: Callable[[Floats], Any], *, size: int = 20_000, rng: Seed = None
    ) -> float:
        """The share of `size` draws of the coefficients for which `hypothesis(coef)` is true."""
        if not callable(hypothesis):
            raise TypeError("hypothesis must be a function, such as lambda coef: coef[1] > 0")
        size, generator, holds = read_count(size, "size"), read_rng(rng), 0
        for rows in chunk_slices(size, self._basis.size):
            draws = self.sample(rows.stop - rows.start, rng=generator)
            verdicts = np.array([hypothesis(coef) for coef in draws])
            if verdicts.size != len(draws) or not np.isin(verdicts, (0, 1)).all():
                raise ValueError(
                    "hypothesis must give one True or False for a vector of coefficients; "
                    "combine several conditions with np.all"
                )
            holds += int(np.count_nonzero(verdicts))
        return holds / size

    def _draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Working coefficients, one draw to a column: by default, normal or Student's t."""
        (covariance,) = self._known_covariances()
        noise = covariance.unit * covariance.draw(size, rng)
        if self._residual_df < math.inf:
            noise /= np.sqrt(rng.chisquare(self._residual_df, size) / self._residual_df)
        return self._coef[:, None] + noise


def name_aliased(basis: Expansion, directions: Iterable[Floats]) -> tuple[str, ...]:
    """Name the last coefficient of each redundant working direction, and warn of them."""
    places = last_places(map(basis.raw, directions))
    if not places:
        return ()
    names = tuple(np.array(basis.names)[places].tolist())
    warn(f"aliased with earlier columns, so not estimated: {_listed(names)}; remove them")
    return names


def unit_vectors(chosen: Bools) -> Iterator[Floats]:
    """The direction of each chosen coefficient."""
    return (np.eye(1, chosen.size, place)[0] for place in chosen.nonzero()[0].tolist())


def _listed(names: tuple[str, ...]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")


def _read_only(array: Floats) -> Floats:
    array = np.array(array, order="C")
    array.setflags(write=False)
    return array
