"""Solve many ridge-penalised logistic regressions on one design together."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..inference.resampling import morsels

MAX_NEWTON_STEPS = 100
_MAX_CG_STEPS = 60
MAX_HALVINGS = 25
#: A margin beyond which a row adds nothing that float64 could hold.
_SURE = 50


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
    *,
    negligible: float = 0.0,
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
        (problem, column), or broadcastable to that.
    tolerance
        A problem is solved after a step that gains less than this share of its objective.
    negligible
        Leading columns whose curvature is below this share of their ridge are left out of the
        conjugate gradients, and stepped one by one. That changes the path, not the optimum.
    """
    shape = (len(weights), z.shape[1])
    signs = np.broadcast_to((1 - 2 * y).astype(z.dtype), weights.shape)
    weights, ridge = weights.astype(z.dtype), np.broadcast_to(ridge.astype(z.dtype), shape)
    solution, squares = np.broadcast_to(start, shape).astype(z.dtype, order="C"), z * z
    active = np.arange(len(solution))
    errors = signs * (start.astype(z.dtype) @ z.T)
    before = _objective(errors, weights, ridge, solution)
    for _ in range(MAX_NEWTON_STEPS):
        current = solution[active]
        slopes, curvature = _derivatives(errors, weights)
        slopes *= signs
        descent = -(slopes @ z + ridge * current)
        step = _newton_step(z, curvature, ridge, descent, curvature @ squares, negligible)
        gain = _dot(descent, step)
        solution[active] = current + step
        unsolved = gain > tolerance * before
        if not unsolved.all():
            active, signs, weights, ridge, current, step, errors, gain, before = (
                a[unsolved]
                for a in (active, signs, weights, ridge, current, step, errors, gain, before)
            )
        change = signs * (step @ z.T)
        errors = errors + change
        after = _objective(errors, weights, ridge, solution[active])
        length, check = 1.0, np.flatnonzero(after > before - 1e-4 * gain)
        for _ in range(MAX_HALVINGS):
            if not len(check):
                break
            length /= 2
            errors[check] -= length * change[check]
            solution[active[check]] = trial = current[check] + length * step[check]
            after[check] = _objective(errors[check], weights[check], ridge[check], trial)
            check = check[after[check] > before[check] - 1e-4 * length * gain[check]]
        before = after
        if len(check):  # No step helps, so rounding has the last word.
            active, signs, weights, ridge, errors, before = (
                np.delete(a, check, axis=0) for a in (active, signs, weights, ridge, errors, before)
            )
        if not len(active):
            return solution
    raise np.linalg.LinAlgError("Logistic regression did not converge.")


def _derivatives(errors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's weighted first and second derivative of the loss."""
    slopes, curvature = np.empty_like(errors), np.empty_like(errors)
    for some in morsels(*errors.shape):
        # Several times faster than scipy's expit. The bound keeps out overflow and subnormals.
        odds = np.exp(np.minimum(-errors[some], _SURE))
        wrong = 1 / (1 + odds)
        np.multiply(weights[some], wrong, out=slopes[some])
        np.multiply(slopes[some], 1 - wrong, out=curvature[some])
    return slopes, curvature


def _objective(
    errors: np.ndarray, weights: np.ndarray, ridge: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    values = np.empty(len(errors), dtype=errors.dtype)
    for some in morsels(*errors.shape):
        penalty = _dot(ridge[some] * coefficients[some], coefficients[some]) / 2
        values[some] = _dot(weights[some], softplus(errors[some])) + penalty
    return values


def _newton_step(
    z: np.ndarray,
    curvature: np.ndarray,
    ridge: np.ndarray,
    descent: np.ndarray,
    of_rows: np.ndarray,
    negligible: float,
) -> np.ndarray:
    """Solve for the step, given the diagonal ``of_rows`` that the rows add to the ridge."""
    first = int((of_rows >= negligible * ridge).any(axis=0).argmax()) if negligible else 0
    diagonal = of_rows + ridge
    coupled = conjugate_gradients(
        z[:, first:], curvature, ridge[:, first:], descent[:, first:], diagonal[:, first:]
    )
    return np.hstack([descent[:, :first] / diagonal[:, :first], coupled])


def conjugate_gradients(
    z: np.ndarray,
    curvature: np.ndarray,
    ridge: np.ndarray,
    target: np.ndarray,
    diagonal: np.ndarray,
    reduction: float = 0.1,
) -> np.ndarray:
    """Solve ``(z.T @ diag(curvature) @ z + diag(ridge)) @ step = target`` for each problem."""

    def times(direction: np.ndarray) -> np.ndarray:
        moved = direction @ z.T
        moved *= curvature
        image: np.ndarray = moved @ z
        image += ridge * direction
        return image

    return solve_linear(times, target, diagonal, reduction)


def solve_linear(
    times: Callable[[np.ndarray], np.ndarray],
    target: np.ndarray,
    diagonal: np.ndarray,
    reduction: float = 0.1,
) -> np.ndarray:
    """Solve ``times(step) = target`` for each problem, by conjugate gradients.

    ``diagonal`` preconditions it, and it ends when the residual has shrunk by ``reduction``.
    """
    tiny = np.finfo(target.dtype).tiny
    diagonal = np.maximum(diagonal, tiny)
    step, residual = np.zeros_like(target), target.copy()
    direction = residual / diagonal
    size = _dot(residual, direction)
    goal = size * reduction**2
    for _ in range(_MAX_CG_STEPS):
        running = size > goal
        if not running.any():
            break
        image = times(direction)
        length = (running * size / np.maximum(_dot(direction, image), tiny))[:, None]
        step += length * direction
        residual -= length * image
        scaled = residual / diagonal
        previous, size = size, _dot(residual, scaled)
        direction = scaled + (running * size / np.maximum(previous, tiny))[:, None] * direction
    return step


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.vecdot(first, second))
