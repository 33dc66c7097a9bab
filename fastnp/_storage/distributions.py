"""ECDFs, histograms and risks."""

from __future__ import annotations

import math

import numpy as np

from fastnp._core.encoding import Time
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.comparison.risk import AsymptoticRisk, SimulatedRisk
from fastnp._distributions.ecdf import ECDF
from fastnp._distributions.ecdf_clusters import ClusterVariance
from fastnp._storage.columns import (
    read_columns,
    read_precision,
    read_weights,
    write_columns,
    write_precision,
)
from fastnp._storage.record import Fields, Record

_ROUNDING = 1e-6  # of a sum of weights


def write_ecdf(fit: ECDF) -> Fields:
    clustered, narrow, ticks = fit._clustered, fit._weight_epsilon, fit._nanoseconds
    return {
        "columns": write_columns(fit._columns),
        "values": fit._values,
        "precision": write_precision(fit._epsilon),
        "nanoseconds": None if ticks is None else ticks.view(np.int64),
        "weights": fit._weights,
        "weight_precision": narrow and write_precision(narrow),
        "effective_size": float(fit._size),
        "clusters": clustered
        and {"levels": clustered.levels, "variances": clustered.variances, "df": clustered.df},
    }


def read_ecdf(record: Record) -> ECDF:
    values, columns = record.floats("values", None), read_columns(record, 1)
    is_sorted = values.size and values[0] == values[0] and (values[1:] >= values[:-1]).all()
    record.require(is_sorted, "values", "one or more sorted numbers")
    ticks = clustered = None
    if "nanoseconds" in record and isinstance(time := columns.encoding(), Time):
        ticks = record.array("nanoseconds", "i", values.shape)
        ticks = ticks.view("M8[ns]" if time.is_date else "m8[ns]")
    if "clusters" in record:
        clusters = record.record("clusters")
        levels = clusters.floats("levels", None, finite=True)
        variances = clusters.floats("variances", levels.size)
        clustered = ClusterVariance(levels, variances, clusters.positive("df"))
    narrow = read_precision(record, "weight_precision") if "weight_precision" in record else None
    return ECDF(
        _values=values,
        _weights=read_weights(record, values.size),
        _size=record.positive("effective_size"),
        _columns=columns,
        _epsilon=read_precision(record),
        _weight_epsilon=narrow,
        _nanoseconds=ticks,
        _clustered=clustered,
    )


def write_histogram(fit: Histogram) -> Fields:
    axes = zip(fit._axes, fit._logs, fit._epsilons, strict=True)
    return {
        "columns": write_columns(fit._columns),
        "axes": [
            {"edges": edges, "scale": "log" if log else "linear", "precision": write_precision(eps)}
            for edges, log, eps in axes
        ],
        "counts": fit.counts,
        "below": fit._slots.item(0),
        "above": fit._slots.item(-1),
        "total": type(fit._slots.item(0))(fit._total),
        "effective_size": float(fit._size),
    }


def read_histogram(record: Record) -> Histogram:
    axes = record.records("axes")
    edges = [axis.rising("edges", least=2) for axis in axes]
    counts = record.array("counts", "fi", tuple(each.size - 1 for each in edges))
    amount = record.integer if counts.dtype.kind == "i" else record.finite
    slots = np.concatenate([[amount("below")], counts.ravel(), [0, amount("above")]])
    total, most = amount("total"), 2.0**62 if counts.dtype.kind == "i" else math.inf
    is_sum = math.isclose(slots.sum(dtype=float), total, rel_tol=_ROUNDING) and total < most
    record.require((slots >= 0).all() and is_sum, "counts", "shares of the total")
    return Histogram(
        _slots=slots,
        _total=total,
        _size=record.number("effective_size", 0),
        _shape=counts.shape,
        _edges=np.concatenate(edges),
        _logs=tuple(axis.choice("scale", ("linear", "log")) == "log" for axis in axes),
        _epsilons=tuple(map(read_precision, axes)),
        _columns=read_columns(record, len(axes)),
    )


def write_simulated_risk(risk: SimulatedRisk) -> Fields:
    return {
        "squared_bias": risk.squared_bias,
        "variance": risk.variance,
        "standard_error": risk.standard_error,
        "n": risk.n,
        "n_simulations": risk.n_simulations,
        "points": risk.points,
        "widths": risk._widths,
        "pointwise_squared_bias": risk.pointwise_squared_bias,
        "pointwise_variance": risk.pointwise_variance,
    }


def read_simulated_risk(record: Record) -> SimulatedRisk:
    points = record.floats("points", None)
    return SimulatedRisk(
        squared_bias=record.number("squared_bias"),
        variance=record.number("variance"),
        standard_error=record.number("standard_error"),
        n=record.integer("n"),
        n_simulations=record.integer("n_simulations"),
        points=points,
        _widths=record.floats("widths", points.size),
        pointwise_squared_bias=record.floats("pointwise_squared_bias", points.size),
        pointwise_variance=record.floats("pointwise_variance", points.size),
    )


def write_asymptotic_risk(risk: AsymptoticRisk) -> Fields:
    return {
        "squared_bias": risk.squared_bias,
        "variance": risk.variance,
        "n": risk.n,
        "bandwidth": risk.bandwidth,
        "kernel": risk.kernel,
    }


def read_asymptotic_risk(record: Record) -> AsymptoticRisk:
    return AsymptoticRisk(
        squared_bias=record.number("squared_bias"),
        variance=record.number("variance"),
        n=record.number("n"),
        bandwidth=record.number("bandwidth"),
        kernel=record.text("kernel"),
    )
