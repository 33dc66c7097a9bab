import numpy as np
import pytest
import scipy.sparse

from fastnp._core.design import BandedDesign, DenseDesign, SparseDesign


def dense(rng, n):
    x, centre, factor = 1.7e9 + rng.normal(size=(n, 5)), np.full(5, 1.7e9), rng.random(5)
    return DenseDesign(x, True, centre, factor), np.c_[np.ones(n), (x - centre) * factor]


def plain(rng, n):
    x = rng.normal(size=(n, 4))
    return DenseDesign(x), x


def wrapping(rng, n):
    values, first, matrix = rng.normal(size=(n, 4)), rng.integers(7, size=n), np.zeros((n, 7))
    matrix[np.arange(n)[:, None], (first[:, None] + np.arange(4)) % 7] = values
    return BandedDesign(values, first, 7), matrix


def sparse(rng, n):
    matrix = rng.normal(size=(n, 6)) * (rng.random((n, 6)) < 0.3)
    return SparseDesign(scipy.sparse.csr_array(matrix)), matrix


@pytest.mark.parametrize("n", [1, 300, 40_000])
@pytest.mark.parametrize("make", [dense, plain, wrapping, sparse])
def test_products_equal_those_of_the_stored_matrix(rng, make, n):
    design, matrix = make(rng, n)
    weights, y, codes = rng.random(n), rng.normal(size=n), rng.integers(5, size=n)
    coef = rng.normal(size=(matrix.shape[1], 3))
    sums = np.array([y[codes == code] @ matrix[codes == code] for code in range(5)])
    for found, expected in [
        (design.dense(), matrix),
        (design.sparse().toarray(), matrix),
        (design.take(codes > 1).dense(), matrix[codes > 1]),
        (design.times(coef), matrix @ coef),
        (design.times(coef[:, 0]), matrix @ coef[:, 0]),
        (design.transposed_times(y), y @ matrix),
        (design.gram(), matrix.T @ matrix),
        (design.gram(weights), matrix.T * weights @ matrix),
        (design.moments(y, weights)[1], weights * y @ matrix),
        (
            design.normal_equations(matrix[0], y),
            [matrix @ matrix[0] @ matrix, y @ matrix, (matrix**2).sum(axis=0)],
        ),
        (design.squared_deviations(matrix[0], y**2), y**2 @ (matrix - matrix[0]) ** 2),
        (design.cluster_sums(y, codes, codes.max() + 1).gram(), sums.T @ sums),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-10, strict=True)


@pytest.mark.parametrize("make", [dense, wrapping])
def test_gram_ignores_the_thread_count(rng, make, same_bits_on_any_threads):
    design, weights = make(rng, 100_000)[0], rng.random(100_000)
    same_bits_on_any_threads(lambda: design.gram(weights))
