import numpy as np
import pytest

from fastnp._core.rank import independent_columns, orthogonalise


@pytest.mark.parametrize("form", [np.asarray, lambda x: np.linalg.qr(x, mode="r")])
def test_earlier_columns_are_preferred(rng, form):
    a, b, c = rng.normal(size=(3, 50))
    x = np.column_stack([0 * a, 1e-3 * a, a, b, a - b, b + 1e-8 * c, c])
    assert np.flatnonzero(independent_columns(form(x))).tolist() == [1, 3, 5]


def test_no_more_columns_than_rows_are_kept(rng):
    assert independent_columns(rng.normal(size=(3, 6))).tolist() == [True] * 3 + [False] * 3
    assert independent_columns(np.empty((3, 0))).size == 0
    assert not independent_columns(np.empty((0, 3))).any()


def test_the_rounding_of_an_offset_is_no_variation(rng):
    seconds = 1.7e9 + rng.random(100)
    x = np.column_stack([np.ones(100), seconds - 1.7e9, 1.8 * seconds - 1.8 * 1.7e9])
    rounding = np.finfo(float).eps * np.array([0, 1.7e9, 1.8 * 1.7e9]) * 10
    assert independent_columns(x).all()
    assert independent_columns(x, rounding=rounding).tolist() == [True, True, False]


@pytest.mark.parametrize("repeats", [0, 2])
def test_the_combinations_are_orthonormal_or_null(rng, repeats):
    x = rng.normal(size=(40, 5))
    x = np.column_stack([x[:, :repeats], x])
    independent, combinations, threshold = orthogonalise(x)
    images = x @ combinations
    np.testing.assert_allclose(images.T @ images, np.diag(independent), atol=1e-12)
    assert (np.linalg.norm(images, axis=0) < threshold).tolist() == (~independent).tolist()
