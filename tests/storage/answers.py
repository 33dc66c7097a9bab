"""Every public attribute and method of a result, asked in turn and reduced to plain JSON."""

import inspect
import io
import math
import warnings

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

import fastnp as fnp

LEVELS = [0.0, 0.1, 0.5, 0.93]
MOST_VALUES = 6  # of a long answer that is recorded


def copied(result):
    fnp.save(result, file := io.BytesIO())
    return fnp.load(file)


def calls(fit, t):
    """The arguments to try for each method. A method that is not here fails the tests."""
    one = next(fit.items())[1] if isinstance(fit, fnp.Grouped) else fit
    terms = getattr(one, "terms", ())[:4]
    y = one.predict(t) if hasattr(one, "quantiles") else None
    own = (
        (lambda term: t)
        if hasattr(t, "columns")
        else (lambda term: t if len(terms) == 1 else [0.5])
    )
    at, seeded = [([t], {})], {"rng": 1}
    return {
        "cdf": at if y is None else [([t, y[:, 0] if np.ndim(y) == 2 else y], {})],
        **dict.fromkeys(["sf", "pdf", "logpdf", "standard_error", "design_matrix"], at),
        "smoother_weights": at,
        "prediction_interval": [([t, 0.8], {})],
        "predict": [*at, ([t], {"derivative": 1})],
        "quantile": [([LEVELS], {})],
        "confidence_band": [*at, ([t, 0.9], {"simultaneous": True}), ([t], {"derivative": 1})],
        "sample": [([3], seeded)],
        "probability": [([lambda coef: coef[0] > coef[1]], {"size": 50, **seeded})],
        "grid": [([5], {})],
        "effect": [([term, own(term)], {}) for term in terms],
        "test": [([term], {"against": null}) for term in terms for null in ("zero", "linear")],
        "confidence_interval": [
            ([], {}),
            ([0.9], {"simultaneous": True}),
            *(
                ([], {"method": each})
                for each in ("bca", "percentile", "basic", "normal", "studentized")
            ),
        ],
        "pvalue": [([], {}), ([], {"alternative": "less", "simultaneous": True})],
        "to_frame": [([], {}), ([], {"rows": "terms"}), ([], {"rows": "effects"})][
            : 1 if len(getattr(one, "terms", range(9))) > 4 else 3
        ],
        **{name: [([], {})] for name in ("summary", "coef_interval", "test_equal_slopes", "items")},
        **{name: [] for name in ("plot", "plot_coefficients")},  # pictures have tests of their own
    }


def answers(fit, t):
    """A dict from each question to its answer, or to the type of the error that it raises."""
    if isinstance(fit, BaseEstimator):
        return _of_estimator(fit, t)
    found, table = {"repr": repr(fit)}, calls(fit, t)
    if not hasattr(fit, "summary"):  # a basis or a penalty
        return found | {"fields": plain(vars(fit))}
    for name in sorted({name for name in dir(fit) if not name.startswith("_")}):
        value = attempt(getattr, fit, name)
        if not callable(value):
            found[name] = plain(value)
            continue
        for index, (given, named) in enumerate(table[name]):
            found[f"{name}({index})"] = plain(attempt(value, *given, **named))
    return found


def _of_estimator(fit, t):
    found = {name: plain(value) for name, value in vars(fit).items() if name != "result_"}
    if t is None:
        return found
    ask = fit.predict if hasattr(fit, "predict") else fit.score_samples
    inner = {f"result_.{name}": value for name, value in answers(fit.result_, t).items()}
    return found | inner | {"ask": plain(ask(t))}


def attempt(function, *given, **named):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        try:
            return function(*given, **named)
        except (ValueError, TypeError):
            return "refused"


def plain(value):
    """Nested lists, dicts, text and numbers. Dates and labels become text, with their types."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic) and value.dtype.kind not in "Mm":
        return value.item()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if scipy.sparse.issparse(value):
        return plain(value.toarray())
    if hasattr(value, "columns") and hasattr(value, "shape"):
        library = type(value).__module__.partition(".")[0]
        if library == "pandas":  # whose missing text is None before version 3
            value = value.where(value.notna())
        return {f"{library} {name}": plain(value[name]) for name in value.columns}
    if isinstance(value, fnp.Additive | fnp.Tensor | fnp.BSpline):
        return plain(vars(value))
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        array = np.asarray(value)
        flat = array.ravel()
        items = flat.tolist() if array.dtype.kind in "fiub" else list(map(plain, flat))
        return {"shape": list(array.shape), "type": array.dtype.kind, "values": items}
    if isinstance(value, list | tuple) or inspect.isgenerator(value):
        return list(map(plain, value))
    return f"{type(value).__name__} {value}"


def shortened(value):
    """With only some of each long list."""
    if isinstance(value, dict):
        return {key: shortened(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(shortened, value[:: 1 + len(value) // MOST_VALUES]))
    return value


def differences(found, expected, rtol, path="", size=0.0):
    """Where they differ by more than `rtol` of the largest number in the same list."""
    if isinstance(expected, dict) and isinstance(found, dict) and found.keys() >= expected.keys():
        for key, each in expected.items():
            yield from differences(found[key], each, rtol, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        size = max((abs(v) for v in expected if type(v) is float and math.isfinite(v)), default=0.0)
        for index, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, rtol, f"{path}[{index}]", size)
    elif type(found) is float and type(expected) is float:
        is_close = math.isclose(found, expected, rel_tol=rtol, abs_tol=rtol * max(size, 1e-3))
        if not (is_close or (math.isnan(found) and math.isnan(expected))):
            yield f"{path}: {found} is not {expected}"
    elif found != expected or type(found) is not type(expected):
        yield f"{path}: {found!s:.900} is not {expected!s:.900}"
