"""Principal components, and the variance that they explain in held-out statements."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit
from sklearn.decomposition import PCA

from .means import Mean
from .resampling import Splits
from .scores import training_noise
from .units import Units


@dataclass(frozen=True)
class Basis:
    """Components shaped (component, feature), and their share of the fitted rows' variance."""

    components: np.ndarray
    shares: np.ndarray


def fit_basis(x: np.ndarray, n_components: int, *, exact: bool) -> Basis:
    """Fit components, each signed so that its largest loading is positive."""
    if not np.ptp(x, axis=0).any():
        return Basis(np.zeros((n_components, x.shape[1])), np.full(n_components, np.nan))
    small = min(x.shape) <= 10 * n_components
    solver = "full" if small else "arpack" if exact else "randomized"
    rows = x if exact or small else (x - x.mean(axis=0)).astype(np.float32)
    model = PCA(n_components, svd_solver=solver, iterated_power=4, random_state=0).fit(rows)
    return Basis(model.components_.astype(float), model.explained_variance_ratio_)


def explained_variance(
    x: np.ndarray,
    bases: np.ndarray,
    splits: Splits | None,
    units: Units,
    confidence_level: float,
) -> np.ndarray:
    """Return estimate, low and high, shaped (3, single or cumulative, component).

    ``bases`` is (split, component, feature): one basis that has not seen these rows, or one
    per split. Components are taken by rank, so neither their signs nor swaps matter.
    """
    centred = x - x.mean(axis=0)
    totals = np.einsum("ij,ij->i", centred, centred)
    n_components = bases.shape[1]
    if not totals.any():
        return np.full((3, 2, n_components), np.nan)
    scores = (centred @ bases.reshape(-1, x.shape[1]).T).reshape(len(x), -1, n_components)
    scores = scores.transpose(1, 0, 2)
    noise = np.zeros(n_components)
    held_out = scores[0]
    if splits is not None:
        signs = np.where(np.einsum("srk,rk->sk", scores, scores[0]) < 0, -1, 1)[:, None]
        noise = np.array(
            [training_noise(s, splits.held_out) for s in np.moveaxis(scores * signs, 2, 0)]
        )
        held_out = splits.out_of_fold(scores)
    # Where components turn freely, the factor of 2 that holds on pure noise is the bound.
    inflation = 1 + np.minimum(noise, 1)
    single = held_out**2
    parts = [(single, inflation), (single.cumsum(axis=1), np.maximum.accumulate(inflation))]
    bounds = [
        [
            _share(column, totals, units, factor, confidence_level)
            for column, factor in zip(squares.T, factors, strict=True)
        ]
        for squares, factors in parts
    ]
    return np.moveaxis(np.array(bounds), 2, 0)


def _share(
    part: np.ndarray, totals: np.ndarray, units: Units, inflation: float, confidence_level: float
) -> tuple[float, float, float]:
    """Bound a ratio of sums on the logit scale, where its skew is least."""
    share = min(float(part.sum() / totals.sum()), 1.0)
    influence = units.influence((part - share * totals) / totals.sum(), totals)
    if not 1e-12 < share < 1 - 1e-9 or not influence.any():
        return share, share, share
    mean = Mean(share, influence, units.degrees_of_freedom(np.ones(len(part))))
    reach, error = mean.reach(confidence_level), mean.error
    low, high = expit(logit(share) + reach * np.sqrt(inflation) * error / (share * (1 - share)))
    return share, float(low), float(high)
