"""Multinomial logistic regression, many problems at a time."""

from __future__ import annotations

import numpy as np

from ...inference.resampling import Splits, morsels
from ..base import Fits, linear_fits
from ..logistic import Logistic
from ..newton import MAX_HALVINGS, MAX_NEWTON_STEPS, solve_linear

#: Problems are solved in pieces this many times as large as a morsel.
_MORSELS = 16
#: Log-odds below this count as this, which keeps out subnormal numbers.
_NEGLIGIBLE = -40
_DAMPING = 1e-3


class Softmax(Logistic):
    """Minimises the class-balanced mean log loss plus ``penalty * |directions|**2 / 2``.

    A solution holds the classes' coefficients side by side.
    """

    def __init__(
        self, x: np.ndarray, splits: Splits, n_classes: int, penalty: float | None = None
    ) -> None:
        super().__init__(x, splits, penalty)
        self._n_outputs = n_classes

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on all permutations, and return only the (draw, row) classes that are named."""
        named = np.empty_like(labels)
        for train, test in zip(self.splits.train, self.splits.test, strict=True):
            for some in self._pieces(*labels.shape):
                solution = self._solve_labels(labels[some], train)
                named[some, test] = _logits(solution, self._z32[test]).argmax(axis=1)
        return named

    def _solve(
        self,
        z: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        ridge: np.ndarray,
        start: np.ndarray,
        tolerance: float,
    ) -> np.ndarray:
        shape = (len(weights), ridge.shape[1])
        y = np.broadcast_to(y, weights.shape)
        ridge, start = (np.broadcast_to(own, shape).astype(z.dtype) for own in (ridge, start))
        parts = [
            _newton(z, y[some], weights[some].astype(z.dtype), ridge[some], start[some], tolerance)
            for some in self._pieces(*weights.shape)
        ]
        return np.concatenate(parts)

    def _pieces(self, n_problems: int, n_rows: int) -> list[slice]:
        return list(morsels(n_problems, max(n_rows * self._n_outputs // _MORSELS, 1)))

    def _losses(self, y: np.ndarray, solution: np.ndarray) -> np.ndarray:
        return _losses(_logits(solution, self._z32), y[None])[0]

    def _balanced(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        cells = y + self._n_outputs * np.arange(len(weights))[:, None]
        totals = np.bincount(cells.ravel(), weights.ravel())[cells]
        return np.asarray(weights / (np.where(totals > 0, totals, 1) * self._n_outputs))

    def _fits(self, solution: np.ndarray, **details: np.ndarray) -> Fits:
        by_class = solution.reshape(len(solution), self._n_outputs, -1).astype(float)
        # What all classes share changes no probability.
        by_class -= by_class.mean(axis=1, keepdims=True)
        directions = by_class[..., :-1] @ self._axes.T / self._scale
        return linear_fits(directions, by_class[..., -1] - directions @ self.origin, **details)


def _logits(solution: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return (problem, class, row) scores."""
    return np.asarray(solution.reshape(-1, z.shape[1]) @ z.T).reshape(len(solution), -1, len(z))


def _losses(logits: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (problem, row) log losses, and the (problem, class, row) probabilities."""
    logits = logits - logits.max(axis=1, keepdims=True)
    odds = np.exp(np.maximum(logits, _NEGLIGIBLE))
    totals = odds.sum(axis=1, keepdims=True)
    own = np.take_along_axis(logits, y[:, None].astype(int), axis=1)
    return (np.log(totals) - own)[:, 0], odds / totals


def _newton(
    z: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    solution: np.ndarray,
    tolerance: float,
) -> np.ndarray:
    """Improve each ``solution`` until a step gains less than ``tolerance`` of its objective."""

    def evaluate(which: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        losses, probabilities = _losses(_logits(at, z), y[which])
        return np.vecdot(weights[which], losses) + np.vecdot(
            ridge[which] * at, at
        ) / 2, probabilities

    active, squares = np.arange(len(solution)), z * z
    before, p = evaluate(active, solution)
    for _ in range(MAX_NEWTON_STEPS):
        current = solution[active]
        descent, step = _step(z, squares, y[active], weights[active], ridge[active], current, p)
        gain = np.vecdot(descent, step)
        solution[active] = current + step
        unsolved = gain > tolerance * before
        if not unsolved.any():
            return solution
        active, current, step, gain, before = (
            a[unsolved] for a in (active, current, step, gain, before)
        )
        after, p = evaluate(active, solution[active])
        length, check = 1.0, np.flatnonzero(after > before - 1e-4 * gain)
        for _ in range(MAX_HALVINGS):
            if not len(check):
                break
            length /= 2
            solution[active[check]] = trial = current[check] + length * step[check]
            after[check], p[check] = evaluate(active[check], trial)
            check = check[after[check] > before[check] - 1e-4 * length * gain[check]]
        # Where no step helps, rounding has the last word.
        active, before, p = (a[after < before] for a in (active, after, p))
        if not len(active):
            return solution
    raise np.linalg.LinAlgError("Logistic regression did not converge.")


def _step(
    z: np.ndarray,
    squares: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    solution: np.ndarray,
    p: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction of steepest descent, and Newton's step."""
    weighted, own = weights[:, None] * p, y[:, None].astype(int)
    # All intercepts can move together at no cost. This bounds such steps, and moves no optimum.
    damped = np.maximum(ridge, _DAMPING * ridge.max(axis=1, keepdims=True))

    def summed(by_row: np.ndarray) -> np.ndarray:
        return np.asarray(by_row.reshape(-1, len(z)) @ z).reshape(solution.shape)

    def hessian_times(vectors: np.ndarray) -> np.ndarray:
        moved = _logits(vectors, z)
        moved -= np.take_along_axis(moved, own, axis=1)
        moved -= (p * moved).sum(axis=1, keepdims=True)
        moved *= weighted
        return np.asarray(summed(moved) + damped * vectors)

    # Here and above, 1 - p of a row's own class is the others' sum, which does not round to 0.
    is_own = own == np.arange(p.shape[1])[:, None]
    wrong = weighted * ~is_own
    descent = summed(wrong.sum(axis=1, keepdims=True) * is_own - wrong) - ridge * solution
    # One scale for all classes keeps the steps clear of what they share, which has no curvature.
    usual = (weighted * (1 - p)).mean(axis=1) @ squares
    return descent, solve_linear(hessian_times, descent, np.tile(usual, p.shape[1]) + damped)
