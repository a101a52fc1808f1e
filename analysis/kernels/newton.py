"""Solve many ridge-penalised logistic regressions on one design together."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

_MAX_NEWTON_STEPS = 100
_MAX_CG_STEPS = 60
_MAX_HALVINGS = 25


def softplus(values: np.ndarray) -> np.ndarray:
    """Return log(1 + exp(values)); several times faster than `np.logaddexp`."""
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))


def solve_logistic(
    z: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    start: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Minimise ``weights @ logloss + ridge @ coefficients**2 / 2`` for each problem.

    Newton's method with conjugate gradients, in which each step for all problems is two matrix
    products. It is quick when the columns of ``z`` are nearly orthogonal under the curvature.

    Parameters
    ----------
    z
        The design, (row, column); its type sets the precision.
    y, weights
        (problem, row), or broadcastable to that. Weights add up to 1.
    ridge, start
        (problem, column).
    tolerance
        A problem is solved after a step that gains less than this share of its objective.
    """
    signs = np.broadcast_to(1 - 2 * y, weights.shape).astype(z.dtype)
    weights, ridge = weights.astype(z.dtype), ridge.astype(z.dtype)
    solution, squares = start.astype(z.dtype), z * z
    active = np.arange(len(solution))
    errors = signs * (solution @ z.T)
    for _ in range(_MAX_NEWTON_STEPS):
        current = solution[active]
        wrong = expit(errors)
        gradient = (weights * signs * wrong) @ z + ridge * current
        curvature = weights * wrong * (1 - wrong)
        step = conjugate_gradients(z, curvature, ridge, -gradient, curvature @ squares + ridge)
        change = signs * (step @ z.T)
        gain = -_dot(gradient, step)
        before = _objective(errors, weights, ridge, current)
        unsolved = gain > tolerance * before
        length = np.ones((len(active), 1), dtype=z.dtype)
        check = np.flatnonzero(unsolved)
        for _ in range(_MAX_HALVINGS):
            moved = errors[check] + length[check] * change[check]
            trial = current[check] + length[check] * step[check]
            after = _objective(moved, weights[check], ridge[check], trial)
            check = check[after > before[check] - 1e-4 * length[check, 0] * gain[check]]
            if not len(check):
                break
            length[check] /= 2
        unsolved[check] = False  # No step helps, so rounding has the last word.
        solution[active] = current + length * step
        if not unsolved.any():
            return solution
        errors = (errors + length * change)[unsolved]
        active, signs, weights, ridge = (a[unsolved] for a in (active, signs, weights, ridge))
    raise np.linalg.LinAlgError("Logistic regression did not converge.")


def _objective(
    errors: np.ndarray, weights: np.ndarray, ridge: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    return np.asarray(
        _dot(weights, softplus(errors)) + _dot(ridge * coefficients, coefficients) / 2
    )


def conjugate_gradients(
    z: np.ndarray,
    curvature: np.ndarray,
    ridge: np.ndarray,
    target: np.ndarray,
    diagonal: np.ndarray,
    reduction: float = 0.1,
) -> np.ndarray:
    """Solve ``(z.T @ diag(curvature) @ z + diag(ridge)) @ step = target`` for each problem.

    ``diagonal`` preconditions it, and it ends when the residual has shrunk by ``reduction``.
    """
    tiny = np.finfo(z.dtype).tiny
    diagonal = np.maximum(diagonal, tiny)
    step, residual = np.zeros_like(target), target.copy()
    direction = residual / diagonal
    size = _dot(residual, direction)
    goal = size * reduction**2
    for _ in range(_MAX_CG_STEPS):
        running = size > goal
        if not running.any():
            break
        image = (curvature * (direction @ z.T)) @ z + ridge * direction
        length = (running * size / np.maximum(_dot(direction, image), tiny))[:, None]
        step += length * direction
        residual -= length * image
        scaled = residual / diagonal
        previous, size = size, _dot(residual, scaled)
        direction = scaled + (running * size / np.maximum(previous, tiny))[:, None] * direction
    return step


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->i", first, second))
