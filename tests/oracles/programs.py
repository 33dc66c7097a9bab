"""Whole programmes in their primal form, on SciPy's `linprog`, and random ones to try."""

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.optimize import linprog

from fastnp._programs.program import Term
from tests.oracles.raw_programs import RawProgram

# Tangents this far from a point make a square's lower bound exact there, to about 1e-14.
OFFSETS = np.array([0, *(sign * 10.0**power for sign in (-1, 1) for power in (-7, -5, -3, -1, 1))])


def full_design(program):
    design = sparse.csr_array(program.design)
    ones = np.ones((design.shape[0], int(program.intercept)))
    return sparse.hstack([sparse.csr_array(ones), design], format="csr")


def ordering_rows(program):
    if program.ordering is None or program.quantiles.size == 1:
        return None
    if isinstance(program.ordering, str):
        weighty = slice(None) if program.weights is None else program.weights > 0
        return full_design(program)[weighty]
    return sparse.csr_array(program.ordering)


def losses(program, coef):
    residuals = program.y - (full_design(program) @ coef.T).T
    terms = residuals * (program.quantiles[:, None] - (residuals < 0))
    return terms.sum(axis=1) if program.weights is None else terms @ program.weights


def penalty(term, coef):
    return (np.abs(term.rows @ coef.T) ** (1 + term.squared)).sum(axis=0)


def objective(program, coef):
    total = losses(program, coef)
    for term in program.penalties:
        total = total + (term.bound is None) * term.strength * penalty(term, coef)
    return total.sum() if program.quantile_weights is None else total @ program.quantile_weights


def lower_bound(program, coef):
    """The optimum, with each square replaced by its tangents about its value at `coef`."""
    design, taus = full_design(program), program.quantiles
    (n, p), q = design.shape, taus.size
    weights = np.ones(n) if program.weights is None else program.weights
    shares = np.ones(q) if program.quantile_weights is None else program.quantile_weights
    each = sparse.eye_array(q)
    # The variables are the coefficients, then one for each row, above each of its linear pieces.
    costs, blocks, limits = [np.zeros(q * p)], [], []

    def add(on_coef, on_last, limit):
        blocks.append((on_coef, len(costs) - 1, on_last))
        limits.append(limit + np.zeros(on_coef.shape[0]))

    def add_pieces(rows, slopes, intercepts):
        for slope, intercept in zip(slopes, intercepts, strict=True):
            add(sparse.diags_array(slope) @ rows, -sparse.eye_array(rows.shape[0]), -intercept)

    costs.append(np.kron(shares, weights))
    slopes = [-np.repeat(taus, n), np.repeat(1 - taus, n)]
    add_pieces(sparse.kron(each, design), slopes, [-s * np.tile(program.y, q) for s in slopes])
    for term in program.penalties:
        rows, count = sparse.kron(each, term.rows), term.rows.shape[0]
        costs.append(np.repeat(shares * term.strength * (term.bound is None), count))
        if term.squared and term.bound != 0:
            points = rows @ coef.ravel() + OFFSETS[:, None]
            add_pieces(rows, 2 * points, -(points**2))
        else:
            add_pieces(rows, np.outer([-1, 1], np.ones(q * count)), [0, 0])
        if term.bound is not None:
            add(sparse.csr_array((q, q * p)), sparse.kron(each, np.ones((1, count))), term.bound)
    if program.shape is not None:
        add(-sparse.kron(each, program.shape), None, 0)
    if (ordering := ordering_rows(program)) is not None:
        add(-sparse.kron(differences(q, 1), ordering), None, 0)

    grid = [
        [on_coef, *(on_own if own == group else None for group in range(1, len(costs)))]
        for on_coef, own, on_own in blocks
    ]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    answer = linprog(
        np.concatenate(costs), sparse.block_array(grid, format="csr"), np.concatenate(limits),
        bounds=(None, None), options=tight,
    )  # fmt: skip
    return max(answer.fun, 0.0) if answer.success else 0.0


def rounding(program, coef):
    """The error of each coefficient: in its own size, and in what moves a fit by y's range."""
    sizes = abs(full_design(program)).max(axis=0).toarray().ravel()
    y = program.y if program.intercept or program.level is not None else np.append(program.y, 0)
    return 1e-13 * (np.abs(coef) + np.ptp(y) / np.where(sizes > 0, sizes, np.inf))


def excess(program, coef, strengths):
    """A bound on how far the objective can fall in a long step from `coef`, in any units.

    It is the dual optimum of the whole programme, written about `coef` on orthonormal columns. A
    bound is priced at its entry of `strengths`. Tangents stand in for squares.
    """
    design, q = full_design(program).toarray(), program.quantiles.size
    weights = np.ones(len(design)) if program.weights is None else program.weights
    design, y, weights = design[weights > 0], program.y[weights > 0], weights[weights > 0]
    shares = np.ones(q) if program.quantile_weights is None else program.quantile_weights
    scale = objective(program, coef) + 1e-6 * weights @ np.abs(y - np.median(y))
    # Each block: rows of one curve, that curve, the residuals, and the bounds of the multipliers.
    blocks, unspent = [], 0.0
    for j, (tau, share, c) in enumerate(zip(program.quantiles, shares, coef, strict=True)):
        residuals = (y - design @ c.astype(np.longdouble)).astype(float)
        blocks.append((design, j, residuals, share * weights * (tau - 1), share * weights * tau))
        for term, price in zip(program.penalties, share * strengths[:, j], strict=True):
            rows = sparse.csr_array(term.rows).toarray()
            values = np.where(np.abs(rows @ c) > np.abs(rows) @ rounding(program, c), rows @ c, 0)
            if term.bound is not None and 0 < price < np.inf:
                unspent += price * max(term.bound - penalty(term, c), 0)
            if term.bound is not None:  # which no single row can exceed
                radius = np.sqrt(term.bound) if term.squared else term.bound
                blocks.append((rows, j, np.minimum(-radius - values, 0), 0, np.inf))
                blocks.append((rows, j, np.maximum(radius - values, 0), -np.inf, 0))
            if price == np.inf:
                blocks.append((rows, j, 0 * values, -price, price))
            elif term.squared and price > 0:
                blocks += _tangents(rows, j, -values, price, np.sqrt(scale / price))
            elif price > 0:
                blocks.append((rows, j, -values, -price, price))
        if program.shape is not None:
            rows = sparse.csr_array(program.shape).toarray()
            blocks.append((rows, j, np.minimum(-rows @ c, 0), 0, np.inf))

    unit = scale / weights.sum() or 1.0
    # How firmly a penalty's row of its own holds each coefficient, beside the data.
    holds = np.zeros(design.shape[1])
    for term, price in zip(program.penalties, strengths.max(axis=1) / weights.sum(), strict=True):
        rows = np.abs(sparse.csr_array(term.rows).toarray())
        firmness = min(np.sqrt(price * unit) if term.squared else price, 1e30)
        holds += firmness * rows[np.count_nonzero(rows, axis=1) == 1].sum(axis=0)
    directions = _orthonormal_directions(program, design, holds)
    pieces = [(sparse.kron(np.eye(q)[[j]], rows @ directions), *rest) for rows, j, *rest in blocks]
    if (ordering := ordering_rows(program)) is not None:
        margins = (ordering @ np.diff(coef, axis=0).T).T.ravel()
        rows = sparse.kron(differences(q, 1), ordering @ directions)
        pieces.append((rows, np.minimum(-margins, 0), 0, np.inf))
    matrix = sparse.vstack([piece[0] for piece in pieces], format="csr")
    residuals, lower, upper = np.hstack([np.broadcast_arrays(*piece[1:]) for piece in pieces])
    return unspent + _least_gap(matrix, residuals / unit, lower, upper) * unit


def _tangents(rows, curve, residuals, price, size):
    """price × residual² from below: its slope at `residuals`, and kinks either side of them."""
    slope, points = 2 * price * residuals, size * np.append(0, 10.0 ** np.arange(-5, 1))
    blocks = [(rows, curve, 0 * residuals, slope, slope)]
    for kink, rise in zip((points[1:] + points[:-1]) / 2, 2 * price * np.diff(points), strict=True):
        blocks.append((rows, curve, 0 * residuals - kink, 0, rise))
        blocks.append((rows, curve, 0 * residuals + kink, -rise, 0))
    return blocks


def _orthonormal_directions(program, design, holds):
    """Coefficients whose fits have unit size, and then those that leave the fit as it is."""
    change = np.eye(design.shape[1])
    if program.level is None or (design[:, 0] == 1).all():
        centre = np.append(0, np.median(design[:, 1:], axis=0)) * (design[:, 0] == 1).all()
        change[0] -= centre
        sizes = np.maximum(np.abs(design - centre).max(axis=0), 1e-5 * np.abs(centre)) + holds
        change /= np.where(sizes > 0, sizes, 1)
    stacked = np.vstack([design / np.sqrt(len(design)), np.diag(holds)])
    _, values, vectors = np.linalg.svd(stacked @ change, full_matrices=False)
    return change @ vectors.T / np.where(values > 1e-6, values, 1)


def _least_gap(matrix, residuals, lower, upper):
    """The least cost of moving multipliers off the bounds that their residuals favour."""
    sizes = abs(matrix).max(axis=1).toarray().ravel()
    sizes = np.maximum(sizes, 1 / np.maximum(np.maximum(-lower, upper), 1))
    sizes[sizes == 0] = 1
    matrix, residuals = matrix / sizes[:, None], residuals / sizes
    # No multiplier needs to outweigh all the data many times over.
    lower, upper = (lower * sizes).clip(-1e9, 1e9), (upper * sizes).clip(-1e9, 1e9)
    favoured = np.where(residuals > 0, upper, lower)
    # Far rows stay there, which is quicker and can only raise the bound. Residuals that are zero
    # but for rounding are.
    distances = np.where(np.abs(residuals) > 1e-9, np.abs(residuals), 0)
    near = distances <= np.sort(distances)[: 300 + 10 * matrix.shape[1]][-1] + 1e-4
    near |= np.abs(favoured) >= 1e9
    # The dual equations may miss, at the price of a step of 10 in that direction.
    size, ones = matrix.shape[1], sparse.eye_array(matrix.shape[1])
    costs = np.append(np.copysign(distances, residuals)[near].clip(-1e6, 1e6), [-10] * 2 * size)
    bounds = np.vstack([np.column_stack([lower, upper])[near], [(0, np.inf)] * 2 * size])
    for method in ("highs-ipm", "highs-ds"):  # the quicker one sometimes gives up
        answer = linprog(
            -costs,
            A_eq=sparse.hstack([matrix.tocsr()[near].T, ones, -ones]),
            b_eq=-np.where(near, 0, favoured) @ matrix,
            bounds=np.where(np.abs(bounds) < 1e9, bounds, np.copysign(np.inf, bounds)),
            method=method,
        )
        if answer.success:
            multipliers, misses = np.split(answer.x, [-2 * size])
            return distances[near] @ np.abs(multipliers - favoured[near]) + 10 * misses.sum()
    return np.inf


def splines(x, size):
    knots = np.r_[[0] * 3, np.linspace(0, 1, size - 2), [1] * 3]
    return sparse.csr_array(BSpline.design_matrix(x, knots, 3))


def differences(size, order):
    return sparse.csr_array(np.diff(np.eye(size), order, axis=0))


def random_design(rng, n):
    """A design, whether it takes an intercept, and its level."""
    kind = rng.choice(["normal", "heavy", "grid", "dummies", "collinear", "spline", "gappy", "hot"])
    p = rng.integers(1, 7)
    x = rng.normal(size=(n, p))
    if kind in ("spline", "gappy"):
        size, t = rng.integers(4, 16), rng.random(n)
        t = np.round(t**3, 2) * (0.4 + 0.6 * (t > 0.9)) if kind == "gappy" else t
        return splines(t, size), False, np.ones(size)
    if kind == "hot":
        codes = rng.choice(2 * p, n, p=rng.dirichlet(np.full(2 * p, 0.5)))
        x = sparse.csr_array(np.column_stack([np.eye(2 * p)[codes], x[:, : p % 2]]))
    elif kind == "heavy":
        x = rng.standard_cauchy((n, p))
    elif kind == "grid":
        x = np.round(x)
    elif kind == "dummies":
        x = np.column_stack([x[:, 0], rng.random((n, p)) < rng.choice([1 / n, 0.02, 0.5], p)])
    elif kind == "collinear":
        x = np.column_stack([x, x[:, 0], x.sum(axis=1) + rng.choice([0, 1e-4]) * rng.random(n)])
    return x, bool(rng.random() < 0.8), None


def random_response(rng, signal):
    noise, n = rng.normal(size=signal.size), signal.size
    choices = [
        signal + noise,
        signal + rng.standard_cauchy(n),
        np.round(signal + noise),
        np.round(noise),
        np.maximum(signal + noise, 0),
        1.0 * (noise > 0),
        signal + noise * np.exp(3 * np.tanh(signal)),
        signal + 1e-3 * noise,
        signal,
        np.full(n, 3.0),
    ]
    return choices[rng.integers(len(choices))]


def random_term(rng, size, spline):
    rows = differences(size, rng.integers(1, 3)) if spline else sparse.eye_array(size, format="csr")
    rows = rows[1:] if not spline and size > 1 else rows
    squared = bool(rng.random() < 0.5)
    if rng.random() < 0.3:
        return Term(rows, squared, bound=rng.choice([0, 1e-2, 0.3, 3, 1e4]))
    return Term(rows, squared, strength=rng.choice([0, 1e-3, 0.3, 10, 1e4]))


def random_program(seed, sizes=(1, 2, 7, 40, 300, 1500)):
    """An awkward programme, in units that the oracle can solve."""
    rng = np.random.default_rng(seed)
    n = rng.choice(sizes)
    design, intercept, level = random_design(rng, n)
    size, spline = design.shape[1] + intercept, level is not None
    y = random_response(rng, design @ rng.normal(size=design.shape[1]))
    if rng.random() < 0.3:
        design, y = design[np.argsort(y)], np.sort(y)
    levels = [1e-4, 0.01, 0.1, 0.25, 0.5, 0.51, 0.9, 0.999]
    quantiles = np.sort(rng.choice(levels, rng.choice([1, 1, 2, 4]), replace=False))
    weights = [None, None, rng.poisson(1, n) + np.eye(1, n)[0], np.exp(3 * rng.normal(size=n))]
    shape = rng.choice([-1, 1]) * differences(size, rng.integers(1, 3)) if spline else None
    ordering = sparse.eye_array(size, format="csr") if spline else "design"
    return RawProgram(
        design, y, quantiles, weights[rng.integers(4)], intercept, level,
        quantile_weights=rng.uniform(0.1, 2, quantiles.size) if rng.random() < 0.3 else None,
        penalties=[random_term(rng, size, spline) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))],
        shape=shape if rng.random() < 0.3 else None,
        ordering=ordering if rng.random() < 0.7 else None,
    )  # fmt: skip
