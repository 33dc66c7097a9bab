"""What the two fits of quantiles add to a fit on a basis."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._regression.centiles.errors import PooledJointCovariance
from fastnp._regression.centiles.programme import Pooling
from fastnp._regression.covariance import Covariance
from fastnp._regression.fits.quantile_posterior import BayesianQuantileRegression
from fastnp._regression.fits.quantile_result import QuantileRegression
from fastnp._regression.fits.quantile_shared import QuantileFit, Residuals
from fastnp._regression.inference.across_quantiles import JointCovariance
from fastnp._storage.columns import read_weights
from fastnp._storage.fits import read_fit, write_fit
from fastnp._storage.record import Fields, Record
from fastnp._types import Floats


def _write_residuals(fit: QuantileFit) -> Fields | None:
    """Their distribution, sorted so that none is tied to its row. Several curves do not use it."""
    if fit._residuals is None or len(fit._influences) > 1:
        return None
    values, weights = fit._residuals
    order = np.argsort(values, kind="stable")
    return {"values": values[order], "weights": None if weights is None else weights[order]}


def _read_residuals(owner: Record) -> Residuals | None:
    if "residuals" not in owner:
        return None
    record = owner.record("residuals")
    values = record.floats("values", None)
    record.require(values.size and not np.isnan(values).any(), "values", "one or more numbers")
    return Residuals(values, read_weights(record, values.size))


def _read_levels(record: Record, key: str, shape: tuple[int, ...]) -> Any:
    levels = record.numbers(key, shape)
    record.require(np.all((levels > 0) & (levels < 1)), key, "between 0 and 1")
    return levels


def write_quantile_regression(fit: QuantileRegression) -> Fields:
    joint, pooling = fit._joint, fit._pooling
    return write_fit(fit) | {
        "quantiles": fit.quantiles,
        "noncrossing": fit._noncrossing,
        "loss": fit.loss,
        "losses": fit.losses,
        "duality_gap": fit.duality_gap,
        "errors": fit._errors_from,
        "effective_size": fit._effective_size,
        "meat_df": float(fit._meat_df),
        "residuals": _write_residuals(fit),
        "joint": joint and _write_joint(joint),
        "pooling": pooling
        and {
            "levels": pooling.levels,
            "centres": pooling.centres,
            "penalties": pooling.penalties,
            "log_scale": pooling.log_scale,
        },
    }


def read_quantile_regression(record: Record) -> QuantileRegression:
    fields = read_fit(record, may_be_several=True)
    shape, size = fields["_coef"].shape[:-1], fields["_coef"].shape[-1]
    levels, curves = _read_levels(record, "quantiles", shape), fields["_covariances"]
    return QuantileRegression(
        **fields,
        quantiles=levels,
        loss=record.number("loss"),
        losses=record.numbers("losses", shape),
        duality_gap=record.number("duality_gap"),
        _noncrossing=record.flag("noncrossing"),
        _errors_from=record.text("errors"),
        _effective_size=record.positive("effective_size"),
        _meat_df=record.number("meat_df", 0),
        _residuals=_read_residuals(record),
        _joint=curves and _read_joint(record.record("joint"), curves, np.ravel(levels), size),
        _pooling=_read_pooling(record, shape, size),
    )


def _write_joint(joint: JointCovariance) -> Fields:
    assert type(joint) in (JointCovariance, PooledJointCovariance)
    return {
        "by_levels": joint.levels is not None,
        "common": getattr(joint, "shared", None),
        "factor": joint.clustered,
    }


def _read_joint(
    record: Record, curves: list[Covariance], levels: Floats, size: int
) -> JointCovariance:
    given = levels if record.flag("by_levels") else None
    if "common" in record:
        return PooledJointCovariance(curves, given, shared=record.integer("common"))
    factor = record.factor("factor", len(curves), size, None) if "factor" in record else None
    return JointCovariance(curves, given, factor)


def _read_pooling(owner: Record, shape: tuple[int, ...], size: int) -> Pooling | None:
    if "pooling" not in owner:
        return None
    record = owner.record("pooling")
    return Pooling(
        levels=record.numbers("levels", shape),
        centres=record.floats("centres", *shape, size),
        penalties=record.floats("penalties", *shape, None, size),
        log_scale=record.floats("log_scale", size),
    )


def write_bayesian_quantile_regression(fit: BayesianQuantileRegression) -> Fields:
    return write_fit(fit) | {
        "quantile": fit.quantile,
        "scale": fit.scale,
        "effective_size": fit._effective_size,
        "residuals": _write_residuals(fit),
        "draws": fit.draws,
        "uncalibrated_draws": None if fit.calibrated else fit._working_draws,
    }


def read_bayesian_quantile_regression(record: Record) -> BayesianQuantileRegression:
    record.require("information" in record, "information", "a record")
    fields, calibrated = read_fit(record), "uncalibrated_draws" not in record
    coef = fields["_coef"]
    draws = record.floats("draws", None, None, len(fields["_model"].basis.raw(coef)))
    record.require(draws.size, "draws", "one or more")
    working = np.empty((coef.size, 0))
    if not calibrated:
        working = record.floats("uncalibrated_draws", coef.size, draws[..., 0].size)
    return BayesianQuantileRegression(
        **fields,
        quantile=_read_levels(record, "quantile", ()),
        scale=record.number("scale"),
        draws=draws,
        calibrated=calibrated,
        _working_draws=working,
        _effective_size=record.positive("effective_size"),
        _residuals=_read_residuals(record),
    )
