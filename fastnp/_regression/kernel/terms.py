"""The terms of a polynomial in several columns."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from fastnp._smoothing.tree import Monomials
from fastnp._types import Ints

# Each query solves a system of this size at most, which takes about a second.
MOST_TERMS = 500


class Polynomial(NamedTuple):
    """Terms in order of degree, and the monomials that fill their Gram matrix."""

    exponents: Ints  # (term, column)
    products: Monomials
    gram: Ints  # (term, term): the place of each pair's product
    degree: int
    first_products: int  # the terms themselves are among this many of the products


def exponents_up_to(degree: int, most: tuple[int, ...], limit: int) -> Ints:
    """Exponents of total `degree` or less, and at most `most` in each column, by rising degree.

    The list ends with the first degree at which it is longer than `limit`.
    """
    rows = layer = [(0,) * len(most)]
    for _ in range(degree):
        raised = {
            (*row[:column], row[column] + 1, *row[column + 1 :])
            for row in layer
            for column in range(len(most))
            if row[column] < most[column]
        }
        layer = sorted(raised, reverse=True)
        rows = rows + layer
        if len(rows) > limit:
            break
    return np.array(rows, dtype=np.int64)


@functools.lru_cache(maxsize=32)
def polynomial(degree: int, most: tuple[int, ...]) -> Polynomial:
    """The polynomial of `degree`, with exponents of at most `most` in each column."""
    exponents = exponents_up_to(degree, most, MOST_TERMS)
    if len(exponents) > MOST_TERMS:
        raise ValueError(
            f"a local polynomial of degree {degree} in {len(most)} columns has more than "
            f"{MOST_TERMS} terms; lower degree, or give x fewer columns"
        )
    pairs = (exponents[:, None] + exponents).reshape(-1, len(most))
    keys = np.column_stack([pairs.sum(axis=1), pairs])
    products, places = np.unique(keys, axis=0, return_inverse=True)
    monomials, gram = Monomials.of(products[:, 1:]), places.reshape(len(exponents), -1)
    return Polynomial(exponents, monomials, gram, monomials.degree // 2, int(gram[0].max()) + 1)
