"""The four fits on a basis. Wherever one keeps rows of the data, their sums are written instead."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._core.cholesky import triangular_factor
from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.errors import warn
from fastnp._regression.centiles.errors import PooledInfluence
from fastnp._regression.covariance import Covariance
from fastnp._regression.fits.curves import Observed
from fastnp._regression.fits.gaussian import GaussianFit
from fastnp._regression.fits.gaussian_posterior import BayesianRegression
from fastnp._regression.fits.least_squares import LeastSquares
from fastnp._regression.fits.result import BasisFit
from fastnp._regression.inference.terms import TermInference
from fastnp._regression.influence import Influence
from fastnp._regression.terms.expansion import Expansion
from fastnp._storage.columns import read_type, write_type
from fastnp._storage.covariances import BREADS, read_covariance, write_covariance
from fastnp._storage.matrices import read_matrix, write_matrix
from fastnp._storage.models import read_model, write_model
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats


def write_fit(fit: BasisFit) -> Fields:
    """What all four have."""
    seen, basis = fit._observed, fit._basis
    terms = fit._inference_on_terms if fit._covariances else None
    covariances: Any = fit._covariances or [None] * len(fit._influences)
    rows = None if terms is None else terms.rows
    if basis.parametric and isinstance(rows, SparseDesign):
        warn(
            "the file holds the rows of x, as the errors of a wide sparse fit need them; if they "
            "are private, keep only coef"
        )
    return write_model(fit._model, seen.columns) | {
        "n": seen.n,
        "response": {"name": seen.y_label, **write_type(seen.y_encoding)},
        "coefficients": fit._coef,
        "strength": fit.strength,
        "aliased": fit.aliased,
        "residual_df": float(fit._residual_df),
        "means": _means(seen, basis) if terms is None else terms.means,
        "information": terms
        and {
            "factor": _write_sums(terms.rows, seen.n),
            "weight": float(terms.size),
            "within_clusters": tuple(sorted(terms.within_clusters)),
        },
        "curves": [
            _write_curve(*pair, rows, seen.n)
            for pair in zip(fit._influences, covariances, strict=True)
        ],
    }


def _means(seen: Observed, basis: Expansion) -> Floats | None:
    """A fit without errors centres its effects on the rows that it kept to draw."""
    if not seen.x.size:
        return seen.means
    return basis.design(seen.x).transposed_times(np.full(len(seen.x), 1 / len(seen.x)))


def _write_sums(rows: Design, n: int) -> Fields:
    """A factor of the cross-products. A fit on few rows, or a wide one, has the rows themselves."""
    if isinstance(rows, DenseDesign) and (rows.shape[0] >= n or rows.shape[0] > rows.shape[1]):
        return write_matrix(np.asfortranarray(triangular_factor(rows.dense())))
    return write_matrix(rows)


def _write_curve(
    influence: Influence, covariance: Covariance | None, rows: Design | None, n: int
) -> Fields:
    bread, curvature, smoothing = influence.bread, influence.curvature, None
    if type(influence) is not Influence:
        assert type(influence) is PooledInfluence
        assert bread is not None
        smoothing = {"bread": write_covariance(bread), "influence": influence.matrix}
    elif bread is not None and curvature is not None:
        smoothing = {
            "bread": None if bread is covariance else write_covariance(bread),
            "curvature": None if curvature is rows else _write_sums(curvature, n),
            "linear_fit": influence.smoothed,
            "df": influence._diagonal if type(bread) is Covariance else None,
        }
    return {
        "estimable": influence.live,
        "covariance": covariance and write_covariance(covariance),
        "smoothing": smoothing,
    }


def read_fit(record: Record, *, may_be_several: bool = False) -> dict[str, Any]:
    """The fields of a `BasisFit`."""
    is_several = may_be_several and len(record.shape("coefficients")) == 2
    coef = record.factor("coefficients", *[None] * (1 + is_several))
    record.require(coef.size, "coefficients", "one or more")
    (model, columns), size = read_model(record, coef.shape[-1]), coef.shape[-1]
    means, terms = record.floats("means", size) if "means" in record else None, None
    if "information" in record:
        sums = record.record("information")
        terms = TermInference(
            model=model,
            rows=read_matrix(sums, "factor", size),
            size=sums.positive("weight"),
            given_means=record.floats("means", size),
            within_clusters=frozenset(sums.texts("within_clusters")),
        )
    curves = record.records("curves", coef.size // size)
    pairs = (_read_curve(each, model.basis, terms) for each in curves)
    influences, covariances = zip(*pairs, strict=True)
    response, nothing = record.record("response"), np.empty((0, columns.width))
    observed = Observed(
        n=record.integer("n", 1),
        columns=columns,
        y_label=response.text("name"),
        x=nothing,
        y=np.empty(0),
        y_encoding=read_type(response),
        means=means,
    )
    return {
        "strength": record.numbers("strength", record.shape("strength")),
        "aliased": record.texts("aliased"),
        "_model": model,
        "_coef": coef,
        "_influences": list(influences),
        "_covariances": None if terms is None else list(covariances),
        "_inference_on_terms": terms,
        "_residual_df": record.number("residual_df", 0),
        "_observed": observed,
    }


def _read_curve(
    record: Record, basis: Expansion, terms: TermInference | None
) -> tuple[Influence, Covariance | None]:
    size, rows = basis.size, None if terms is None else terms.rows
    covariance = read_covariance(record.record("covariance"), basis, rows) if terms else None
    influence = Influence(record.flags("estimable", size))
    if "smoothing" in record:
        own = record.record("smoothing")
        if "influence" in own:
            bread = read_covariance(own.record("bread"), basis, None, ["dense"])
            matrix = own.factor("influence", size, size)
            return PooledInfluence(influence.live, bread, matrix=matrix), covariance
        if "curvature" in own or rows is None:
            rows = read_matrix(own, "curvature", size)
        influence.curvature, influence.bread = rows, covariance
        if "bread" in own or covariance is None:
            influence.bread = read_covariance(own.record("bread"), basis, rows, BREADS)
        influence.smoothed = own.floats("linear_fit", size) if "linear_fit" in own else None
        if "df" in own:  # as it was, to the last bit
            influence._diagonal = own.floats("df", size)
    return influence, covariance


def write_gaussian(fit: GaussianFit) -> Fields:
    return write_fit(fit) | {"sigma": fit.sigma, "df": fit.df}


def _read_gaussian(record: Record) -> dict[str, Any]:
    record.require("information" in record, "information", "a record")
    return read_fit(record) | {"sigma": record.number("sigma"), "df": record.number("df")}


def write_least_squares(fit: LeastSquares) -> Fields:
    return write_gaussian(fit) | {
        "log_likelihood": fit.log_likelihood,
        "errors": fit.covariance,
        "spreads": fit._spreads,
        "residual_sums": fit._residual_sums,
    }


def read_least_squares(record: Record) -> LeastSquares:
    fields, name = _read_gaussian(record), "residual_sums"
    return LeastSquares(
        **fields,
        log_likelihood=record.number("log_likelihood"),
        covariance=record.text("errors"),
        _spreads=record.floats("spreads", None) if "spreads" in record else None,
        _residual_sums=record.floats(name, fields["_coef"].size) if name in record else None,
    )


def read_bayesian_regression(record: Record) -> BayesianRegression:
    return BayesianRegression(**_read_gaussian(record))
