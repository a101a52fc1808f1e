"""Ridge logistic regression on soft labels, whose outputs are meant as probabilities."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..inference.resampling import Splits
from ..linalg.covariance import principal_axes
from .logistic import PENALTIES
from .newton import softplus, solve_logistic
from .penalties import FIXED_PENALTY

#: Shares are kept this far from 0 and 1, so that a fold of one class has a finite fit.
_SMOOTHING = 1e-3
_CLEARLY_WORSE = 0.02


@dataclass(frozen=True)
class SoftFits:
    """The probe on all rows, and then one per split."""

    directions: np.ndarray
    intercepts: np.ndarray
    #: Each fit's log loss by cross-validation inside its own training rows.
    inner_loss: np.ndarray

    def logits(self, x: np.ndarray) -> np.ndarray:
        """Return (fit, row) log-odds."""
        return np.asarray(self.directions @ x.T + self.intercepts[:, None])


def fit_soft(x: np.ndarray, shares: np.ndarray, train: np.ndarray, splits: Splits) -> SoftFits:
    """Fit ``shares`` on the rows of the mask ``train``, choosing penalties on training rows.

    Classes are not balanced, because the base rate is part of the probability.
    """
    origin = x[train].mean(axis=0)
    centred = x[train] - origin
    scale = float(np.sqrt((centred**2).sum(axis=1).mean())) or 1.0
    axes = principal_axes(centred / scale)[0] / scale
    z = np.column_stack([centred @ axes, np.ones(len(centred))]).astype(np.float32)
    q = np.clip(shares[train], _SMOOTHING, 1 - _SMOOTHING)
    # A row with the share q is a 1 of weight q and a 0 of weight 1 - q.
    doubled, y = np.vstack([z, z]), np.repeat([1, 0], len(z))

    def solve(masks: np.ndarray, penalties: np.ndarray, start: np.ndarray) -> np.ndarray:
        weights = np.hstack([masks * q, masks * (1 - q)]) / masks.sum(axis=1, keepdims=True)
        ridge = np.outer(penalties, np.append(np.ones(z.shape[1] - 1), 0))
        return solve_logistic(doubled, y, weights, ridge, start, tolerance=1e-5)

    folds = Splits(splits.train[:, train], splits.test[:, train], splits.held_out)
    masks = np.vstack([np.ones(len(z), dtype=bool), folds.train])
    # Alternating labels ask only that an inner fit has rows; soft labels need no second class.
    inner = folds.inside(masks, np.arange(len(z)) % 2)
    owns = (inner.owner == np.arange(len(masks))[:, None]).astype(float)
    tested = np.maximum(owns @ inner.test.sum(axis=1), 1)
    chosen, best = np.full(len(masks), FIXED_PENALTY), np.full(len(masks), np.inf)
    solution, searching = np.zeros((len(inner.train), z.shape[1])), owns.any(axis=1)
    for penalty in PENALTIES:
        if not searching.any():
            break
        solution = solve(inner.train, np.full(len(solution), penalty), solution)
        logits = solution @ z.T
        losses = (softplus(logits) - q * logits)[inner.fit]
        loss = owns @ (losses * inner.test).sum(axis=1) / tested
        better = searching & (loss < best)
        chosen[better], best[better] = penalty, loss[better]
        searching &= loss < best + _CLEARLY_WORSE
    final = solve(masks, chosen, np.zeros((len(masks), z.shape[1]))).astype(float)
    directions = final[:, :-1] @ axes.T
    return SoftFits(directions, final[:, -1] - directions @ origin, best)
