"""Principal components, and the variance that they explain in held-out statements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, svds
from scipy.special import expit, logit

from ..linalg.out_of_core import Matrix, centred, strips
from .estimate import UNKNOWN, Estimate
from .means import Mean
from .resampling import Splits
from .scores import training_noise
from .units import Units

_OVERSAMPLES, _POWER_ITERATIONS = 10, 4
#: Over the squared number of groups, these are added to the variance of the logit of one component
#: and of a sum. A share hangs on a few groups, which a small sample can lack. See docs/methods.md.
_SINGLE_FLOOR, _SUM_FLOOR = 6.0, 3.0


@dataclass(frozen=True)
class Basis:
    """Components shaped (component, feature), and their share of the fitted rows' variance."""

    components: np.ndarray
    shares: np.ndarray


class Shares(NamedTuple):
    """By component, its own share of the variance, and that of all components up to it."""

    single: list[Estimate]
    cumulative: list[Estimate]


def fit_basis(x: Matrix, rows: np.ndarray, n_components: int, *, exact: bool) -> Basis:
    """Fit components to a mask of rows, each signed so that its largest loading is positive.

    These are the solvers of scikit-learn's PCA, which takes only arrays and copies them.
    """
    small = min(rows.sum(), x.shape[1]) <= 10 * n_components
    z = centred(x, float if exact or small else np.float32, rows)
    total = sum(np.vecdot(strip, strip).sum(dtype=float) for _, strip in strips(z))
    if not total:
        return Basis(np.zeros((n_components, x.shape[1])), np.full(n_components, np.nan))
    if small:
        _, values, axes = np.linalg.svd(np.asarray(z), full_matrices=False)
    elif exact:
        products = LinearOperator(z.shape, lambda v: z @ v, lambda u: (u.T @ z).T, dtype=float)
        start = np.random.RandomState(0).uniform(-1, 1, min(z.shape))
        _, values, axes = svds(products, n_components, v0=start, rng=0)
    else:
        values, axes = _randomized_svd(z, n_components + _OVERSAMPLES)
    order = np.argsort(-values, kind="stable")[:n_components]
    axes = axes[order].astype(float)
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    return Basis(axes * signs, values[order].astype(float) ** 2 / total)


def _randomized_svd(z: Matrix, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return singular values and axes by Halko's method, from a start on the shorter side."""
    wide = z.shape[0] < z.shape[1]
    steps = [lambda v: z @ v, lambda u: (u.T @ z).T]
    there, back = reversed(steps) if wide else steps
    span = np.random.RandomState(0).normal(size=(min(z.shape), size)).astype(np.float32)
    for step in [there, back] * _POWER_ITERATIONS + [there]:
        span = np.linalg.qr(step(span))[0]
    left, values, right = np.linalg.svd(back(span).T, full_matrices=False)
    return values, (span @ left).T if wide else right


def explained_variance(
    x: Matrix, bases: np.ndarray, splits: Splits | None, units: Units, confidence_level: float
) -> Shares:
    """Return the share of the variance of ``x`` that lies along each component.

    ``bases`` is (split, component, feature): one basis that has not seen these rows, or one
    per split. Components are taken by rank, so neither their signs nor swaps matter.
    """
    n_components, axes = bases.shape[1], bases.reshape(-1, x.shape[1]).T
    totals, projected = np.zeros(len(x)), np.zeros((len(x), axes.shape[1]))
    for features, strip in strips(x):
        deviations = strip - strip.mean(axis=0)
        totals += np.vecdot(deviations, deviations)
        projected += deviations @ axes[features]
    if not totals.any():
        return Shares([UNKNOWN] * n_components, [UNKNOWN] * n_components)
    scores = projected.reshape(len(x), -1, n_components).transpose(1, 0, 2)
    noise = np.zeros(n_components)
    held_out = scores[0]
    if splits is not None:
        signs = np.where(np.einsum("srk,rk->sk", scores, scores[0]) < 0, -1, 1)[:, None]
        noise = np.array(
            [training_noise(s, splits.held_out) for s in np.moveaxis(scores * signs, 2, 0)]
        )
        held_out = splits.out_of_fold(scores)

    def shares(squares: np.ndarray, factors: np.ndarray, floor: float) -> list[Estimate]:
        pairs = zip(squares.T, factors, strict=True)
        return [_share(part, totals, units, k, floor, confidence_level) for part, k in pairs]

    # A single component also trades places with its neighbours, which a sum of them does not feel.
    # For that sum, the factor of 2 that holds on pure noise is the bound.
    of_sums = np.maximum.accumulate(1 + noise.clip(max=1))
    return Shares(
        shares(held_out**2, 1 + noise, _SINGLE_FLOOR),
        shares(np.cumsum(held_out**2, axis=1), of_sums, _SUM_FLOOR),
    )


def _share(
    part: np.ndarray,
    totals: np.ndarray,
    units: Units,
    inflation: float,
    floor: float,
    confidence_level: float,
) -> Estimate:
    """Bound a ratio of sums on the logit scale, where its skew is least."""
    share = min(float(part.sum() / totals.sum()), 1.0)
    influence = units.influence((part - share * totals) / totals.sum(), totals)
    if not 1e-12 < share < 1 - 1e-9 or not influence.any():
        return Estimate(share, share, share)
    mean = Mean(share, influence, units.degrees_of_freedom(np.ones(len(part))))
    variance = inflation * (mean.error / (share * (1 - share))) ** 2 + floor / (mean.df + 1) ** 2
    low, high = expit(logit(share) + mean.reach(confidence_level) * np.sqrt(variance))
    return Estimate(share, low, high)
