"""Files with valid checksums and wrong contents. Each is refused, or loads and is safe to use.

A fault that reached a compiled loop would end the process, or raise under Numba's bounds checks.
"""

import functools
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from tests.storage.answers import answers
from tests.storage.editing import closed, opened, places, saved
from tests.storage.examples import MAKERS, example

OUT_OF_BOUNDS = "index is out of bounds"  # Numba's words
NUMBERS = [0, 1, 2, -1, 11, 2**31, 2**62, 2**70, 0.5, -1.0, 1e-300, 1e300, np.nan, np.inf, -np.inf]
OTHERS = [None, True, False, "", "dense", "dates", "linear", [], {}, [0], {"type": "tuple"}]
RESHAPES = [
    lambda a: a[:-1],
    lambda a: a[..., :-1],
    lambda a: a[:0],
    lambda a: a[..., :0],
    lambda a: np.concatenate([a, a]),
    lambda a: np.concatenate([a, a], axis=-1),
    lambda a: a[::-1],
    lambda a: a.T,
    lambda a: a[None],
    lambda a: a.ravel(),
    lambda a: a * 0,
    lambda a: a + 1,
    lambda a: a.astype(np.int64 if a.dtype.kind == "f" else np.float64),
]


@functools.cache
def file_of(name):
    return saved(example(name).fit)


def damage(document, pick):
    """Change one value. `pick` chooses among a list."""
    everywhere = list(places(document["result"]))
    tree, key = pick(everywhere)
    value = tree[key]
    if isinstance(value, np.ndarray) and value.size and pick([True, False]):
        value = value.copy()
        fitting = NUMBERS if value.dtype.kind == "f" else NUMBERS[:7]
        value.flat[pick([0, value.size // 2, -1])] = pick(fitting)
    elif isinstance(value, np.ndarray):
        value = pick(RESHAPES)(value)
    elif isinstance(value, list):
        value = pick([value[:-1], value * 2, value[::-1], [], None])
    elif type(value) in (int, float):
        value = pick([*NUMBERS, value + 1, value - 1, None])
    elif isinstance(value, bool):
        value = not value
    else:  # something odd, or a sound value from elsewhere
        alike = [each[at] for each, at in everywhere if type(each[at]) is type(value) is str]
        value = pick(OTHERS + alike)
    tree[key] = value


def try_damaged(name, pick):
    document = opened(file_of(name))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for _ in range(pick([1, 1, 2])):
            damage(document, pick)
        try:
            loaded = fnp.load(closed(document))
        except ValueError as error:
            assert OUT_OF_BOUNDS not in str(error)  # noqa: PT017
            return "refused"
        try:
            answers(loaded, example(name).t)
        except Exception as error:  # nonsense may fail in Python, but not out of a loop's bounds
            assert str(error) != OUT_OF_BOUNDS  # noqa: PT017
            assert not isinstance(error, MemoryError | SystemError)  # noqa: PT017
            return repr(error)
    return "answered"


@pytest.mark.parametrize("half", [0, 1])
@settings(max_examples=150)
@given(data=st.data())
def test_no_contents_crash_the_process(half, data):
    def pick(choices):
        return choices[data.draw(st.integers(0, len(choices) - 1))]

    try_damaged(pick(list(MAKERS)[half::2]), pick)


@pytest.mark.parametrize(
    ("name", "path", "change"),
    [
        ("ecdf_weights", "weights", lambda a: a[1:]),
        ("ecdf", "values", lambda a: a[::-1]),
        ("histogram", "counts", lambda a: a[1:]),
        ("histogram", "axes 0 edges", lambda a: a * np.nan),
        ("kde", "x", lambda a: a + np.inf),
        ("kde", "bandwidth", lambda a: a * 0),
        ("kde_period", "x", lambda a: a + 1),
        ("kernel_regression", "y", lambda a: a[1:]),
        ("line", "terms 0 functions centres", lambda a: a[1:]),
        ("line", "curves 0 covariance factor", lambda a: a[1:]),
        ("spline", "terms 0 functions knots", lambda a: a[:5]),
        ("spline", "terms 0 functions degree", lambda a: 10**6),
        ("spline", "information factor first", lambda a: a + 10**6),
        ("spline_free", "curves 0 covariance windows", lambda a: a[1:]),
        ("sum", "coefficients", lambda a: a[1:]),
        ("sum", "terms 1 functions places", lambda a: a + 1),
        ("sum", "terms 1 columns", lambda a: [9]),
        ("levels", "information factor indices", lambda a: a - 1),
        ("levels", "information factor starts", lambda a: a[::-1]),
        ("wide", "curves 0 covariance plain", lambda a: a + 10**6),
        ("groups_lines", "blocks 0 groups", lambda a: a * 0),
    ],
)
def test_wrong_shapes_and_indices_are_refused(name, path, change):
    document = opened(file_of(name))
    *steps, key = (int(step) if step.isdigit() else step for step in path.split())
    tree = functools.reduce(lambda tree, step: tree[step], steps, document["result"])
    tree[key] = change(tree[key])
    with pytest.raises(ValueError, match=r"damaged: .* must be"):
        fnp.load(closed(document))
