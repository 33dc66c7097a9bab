"""What every result promises."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastnp as fnp
from tests.rules.table import each_call

NUMBERS = (fnp.distance, fnp.relative_entropy, fnp.integrated_squared_error)
each_result = each_call(lambda call: call.function not in NUMBERS)
each_curve = each_call(lambda call: call.methods)
each_band = each_call(lambda call: "confidence_band" in call.methods)


@each_call()
def test_inputs_are_never_changed_and_the_result_owns_what_it_needs(call, rng):
    x, y, t = call.data(rng)
    weights = rng.uniform(1, 2, len(y))
    inputs = x, y, weights
    options = {"weights": weights} if call.weighted else {}
    originals = [array.copy() for array in inputs]
    expected = call.answers(call.fit(x, y, **options), t)
    result = call.fit(x, y, **options)
    for array, original in zip(inputs, originals, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    assert_array_equal(call.answers(result, t), expected)


@each_result
def test_results_are_frozen_and_short_to_print(call, rng):
    result = call.fit(*call.data(rng)[:2])
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.anything = 0
    assert repr(result).startswith(type(result).__name__)
    assert len(repr(result)) < 250


@each_call(lambda call: call.function is not fnp.transformed_density)  # its function is a lambda
def test_results_pickle(call, rng):
    x, y, t = call.data(rng)
    result = call.fit(x, y)
    unused = pickle.dumps(result)
    expected = call.answers(result, t)
    for pickled in (unused, pickle.dumps(result)):
        assert_array_equal(call.answers(pickle.loads(pickled), t), expected)


@each_result
def test_plots_are_drawn_on_the_given_axes_and_labelled(call, rng, ax):
    x, y, _ = call.data(rng)
    x = pd.DataFrame(x, columns=["age", "dose"][: call.columns])
    assert call.fit(x, y).plot(ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    ax.figure.draw_without_rendering()
    texts = [ax.get_xlabel(), ax.get_ylabel(), *(tick.get_text() for tick in ax.get_yticklabels())]
    assert call.through or any(
        "age" in text for text in texts + [tick.get_text() for tick in ax.get_xticklabels()]
    )


@each_curve
def test_a_query_does_not_depend_on_the_others(call, rng):
    x, y, t = call.data(rng)
    result = call.fit(x, y)
    crowd = np.concatenate([t, t[:1] * np.nan, t * 1.01, np.repeat(t, 400, axis=0)])
    for method in call.methods:
        ask = getattr(result, method)
        alone, among = (np.asarray(ask(points)) for points in (t[0], crowd))
        among = np.moveaxis(among, int(method == "confidence_band"), 0)
        assert alone.shape == among[0].shape
        np.testing.assert_allclose(alone, among[0], rtol=1e-8, err_msg=method)
        assert np.isnan(among[len(t)]).all(), method


@each_curve
def test_a_scalar_query_gives_a_scalar_and_no_queries_give_none(call, rng):
    x, y, t = call.data(rng)
    result = call.fit(x, y)
    assert np.isscalar(call.estimate(result, t[0])) or "quantiles" in call.options
    assert call.answers(result, t[:0]).size == 0


@each_band
def test_bands_widen_with_the_level_and_when_simultaneous(call, rng):
    x, y, t = call.data(rng)
    result = call.fit(x, y)
    bands = [
        result.confidence_band(t, confidence_level=0.5),
        result.confidence_band(t),
        result.confidence_band(t, simultaneous=True),
    ]
    assert (
        np.diff([0 * bands[0].low] + [band.high - band.low for band in bands], axis=0) > 0
    ).all()
    with pytest.raises(ValueError, match="confidence_level"):
        result.confidence_band(t, confidence_level=95)


@each_call(lambda call: not call.through)
def test_the_same_bits_at_any_thread_count(call, rng, same_bits_on_any_threads):
    quick = call.columns == 1 and call.function is not fnp.bayesian_quantile_regression
    x, y, t = call.data(rng, 100_000 if quick else 3000)
    same_bits_on_any_threads(lambda: call.answers(call.fit(x, y), t))
