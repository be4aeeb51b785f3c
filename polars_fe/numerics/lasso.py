"""The lasso and the elastic net, solved exactly from cross-products."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from polars_fe.errors import FeatureError
from polars_fe.numerics import Array
from polars_fe.numerics.least_squares import ALIASED, TIED, Problem, serial_blas

# Keeps a singular active set solvable: the step then runs along the null direction until a
# coefficient reaches zero.
_JITTER = 1e-11


def penalties(problem: Problem, l1_ratio: float) -> Array:
    """scikit-learn's grid: 100 values, down from the smallest that keeps nothing."""
    links = problem.whole[: problem.features, problem.features :]
    largest = max(np.abs(links).max(), TIED) / l1_ratio
    return np.geomspace(largest, largest / 1000, 100)


def path(problem: Problem, gram: Array, alphas: Array, l1_ratio: float) -> Array:
    """Coefficients by penalty, feature and target. Each target has its own fit."""
    features = problem.features
    # A change in the target's unit rescales the L1 penalty, but not the L2 penalty.
    weights = np.outer(alphas, [l1_ratio, (1 - l1_ratio) * problem.unit])
    usable = _distinct(gram[:features, :features], copies=l1_ratio < 1)
    inner = gram[np.ix_(usable, usable)]
    coefficients = np.zeros((len(alphas), features, len(gram) - features))
    with serial_blas(features):
        for target, links in enumerate(gram[features:, usable]):
            coefficients[:, usable, target] = list(_solutions(inner, links, weights))
    return coefficients


def cross_validated(problem: Problem, alphas: Array, l1_ratio: float) -> Array:
    """The score of each penalty."""
    width, errors = problem.features, []
    for train, test in problem.splits:
        solved = path(problem, train, alphas, l1_ratio).transpose(2, 0, 1)
        gaps = solved @ test[:width, :width] - 2 * test[width:, None, :width]
        errors.append(test.diagonal()[width:].sum() + (solved * gaps).sum(axis=(0, 2)))
    return problem.score(np.array(errors))


def _distinct(gram: Array, *, copies: bool) -> Array:
    """The columns that vary. The lasso can't tell copies apart, so it gets only the first."""
    variances = gram.diagonal()
    usable = variances > 0
    if not copies:
        same = (gram**2 >= (1 - ALIASED) * np.outer(variances, variances)) & usable[:, None]
        usable &= ~np.triu(same, 1).any(axis=0)
    return np.flatnonzero(usable)


def _solutions(gram: Array, links: Array, weights: Array) -> Iterator[Array]:
    """An active-set method, which unlike coordinate descent isn't slowed by collinearity.

    With the signs fixed, the problem is a linear system. Move towards its solution, releasing any
    coefficient that reaches zero; once there, admit the columns that pull harder than the penalty.
    """
    solved, pull = np.zeros(len(links)), links
    slack = TIED * np.abs(links).max(initial=0.0)
    for l1, l2 in weights:
        signs = np.sign(np.where(solved != 0, solved, pull * (np.abs(pull) > l1 + slack)))
        for _ in range(100 * len(links) + 100):
            active = np.flatnonzero(signs)
            system = gram[active][:, active]
            system.flat[:: len(active) + 1] += l2 + _JITTER
            start, sign = solved[active], signs[active]
            goal = np.linalg.solve(system, links[active] - l1 * sign)
            crossing = np.flatnonzero(goal * sign < 0)
            if len(crossing):
                shares = start[crossing] / (start - goal)[crossing]
                solved[active] = start + shares.min() * (goal - start)
                released = active[crossing[shares == shares.min()]]
                solved[released] = signs[released] = 0.0
                continue
            solved[active] = goal
            pull = links - gram @ solved
            admitted = (signs == 0) & (np.abs(pull) > l1 + slack)
            if not admitted.any():
                break
            signs[admitted] = np.sign(pull[admitted])
        else:
            raise FeatureError("the fit didn't converge; pass a larger `alpha`")
        yield solved.copy()
