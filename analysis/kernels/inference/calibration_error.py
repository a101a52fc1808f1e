"""Binned calibration errors, with intervals that allow for their upward bias."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from .scores import t_quantile
from .units import Units

#: A gap counts as known only as far as it exceeds this many standard errors, which is about what
#: the largest of ten bins' noise comes to.
_KNOWN_BEYOND = 1.5

Norm = Callable[[np.ndarray], np.ndarray]


def equal_count_bins(p: np.ndarray, n_bins: int) -> np.ndarray:
    """Return each row's bin. Tied probabilities stay together, so there may be fewer bins."""
    ends = np.cumsum(len(p) // n_bins + (np.arange(min(n_bins, len(p))) < len(p) % n_bins))
    wanted = np.searchsorted(ends, stats.rankdata(p))
    return np.asarray(np.unique(wanted, return_inverse=True)[1])


def enough_draws(n_tests: int) -> int:
    """Return a number of draws whose smallest p-value survives adjustment over the tests."""
    return max(4000, 200 * n_tests)


@dataclass(frozen=True)
class BinnedError:
    """The usual estimate, bounds on the true error, and what noise alone would give."""

    estimate: float
    ci_low: float
    ci_high: float
    debiased: float
    floor: float
    pvalue: float


def binned_errors(
    p: np.ndarray,
    y: np.ndarray,
    bins: np.ndarray,
    units: Units,
    confidence_level: float,
    n_draws: int,
    rng: np.random.Generator,
) -> dict[str, BinnedError]:
    """Return ``ece`` and ``rms``, both norms of the vector of gaps. ``y`` may be a share.

    The gaps are means, so their joint error is close to a t distribution, whatever their norm
    does near 0. Noise raises a norm on average. Each bound therefore inverts a test, at the true
    gaps that are hardest for it: for the lower one, gaps shrunk to what is known of them; for the
    upper one, gaps that point the way in which the noise raises the norm least and varies most.
    """
    size, members = len(p), np.eye(bins.max() + 1)[bins]
    shares, residuals = members.mean(axis=0), y - p
    gaps = residuals @ members / size
    terms = members * residuals[:, None] / size
    even = np.full(size, 1 / size)
    leverage = np.minimum(units.sums(even), 0.9)[:, None]
    influence = units.sums(terms - gaps / size) / (1 - leverage)

    # A confident bin with no error in it shows no variance, though its probabilities promise some.
    squares, hardness = (terms**2).sum(axis=0), _hardness(residuals, y)
    promised = hardness * (p * (1 - p)) @ members / size**2
    design = _quotient((units.sums(terms) ** 2).sum(axis=0), squares)
    covariance = influence.T @ influence
    covariance += np.diag(np.maximum(design * promised - np.diag(covariance), 0))
    errors, df = np.sqrt(np.diag(covariance)), units.degrees_of_freedom(even)
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    normals = rng.standard_normal((n_draws, len(gaps)))
    noise = normals @ root * np.sqrt(df / rng.chisquare(df, (n_draws, 1)))
    known = np.sign(gaps) * np.maximum(np.abs(gaps) - _KNOWN_BEYOND * errors, 0)

    observed = (influence**2).sum(axis=0)
    kept = np.sqrt(
        np.maximum(1 - _quotient((observed / shares).sum(), (gaps**2 / shares).sum()), 0)
    )
    pooled = _quotient((influence**2).sum(), ((terms - gaps / size) ** 2).sum())
    calibrated = normals * np.sqrt(pooled * promised)
    t = t_quantile(confidence_level, df)
    # Where errors are rare, a sample can lack them. This is Wilson's bound on their rate.
    unseen = t**2 * units.typical_size(even) * max(1 - 2 * np.abs(residuals).mean(), 0)

    def bound(norm: Norm, hardest: np.ndarray, debiased: float | None = None) -> BinnedError:
        estimate = float(norm(gaps))
        excess = np.quantile(norm(known + noise) - norm(known), (1 + confidence_level) / 2)
        if debiased is None:
            bias = (norm(kept * gaps + normals * np.sqrt(observed)) - norm(kept * gaps)).mean()
            debiased = estimate - bias
        largest = _largest_norm(norm, hardest, noise, estimate, confidence_level)
        high = max(largest, max(debiased, 0) + unseen)
        pvalue = float((1 + (norm(noise) >= estimate - 1e-12).sum()) / (1 + n_draws))
        low = float(np.clip(estimate - excess, 0, estimate)) * (pvalue <= 1 - confidence_level)
        return BinnedError(
            estimate,
            low,
            min(float(high), 1),
            float(np.clip(debiased, low, estimate)),
            float(norm(calibrated).mean()),
            pvalue,
        )

    def rms(values: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt((values**2 / shares).sum(axis=-1)))

    signs = np.where(np.vstack([np.ones(len(gaps)), gaps, vectors[:, -1], normals]) < 0, -1, 1)
    widest = signs[(signs @ covariance * signs).sum(axis=1).argmax()]
    top = np.linalg.eigh(covariance / np.sqrt(np.outer(shares, shares)))[1][:, -1]
    top *= np.sign(top[np.abs(top).argmax()])
    return {
        "ece": bound(lambda values: np.abs(values).sum(axis=-1), widest * errors),
        "rms": bound(rms, top * np.sqrt(shares), float(kept * rms(gaps))),
    }


def _largest_norm(
    norm: Norm, direction: np.ndarray, noise: np.ndarray, estimate: float, confidence_level: float
) -> float:
    """Return the largest true norm, of gaps in a direction, that could give so low an estimate."""
    unit = direction / (norm(direction) or 1)
    # Fitting to these rows, as temperature scaling does, can leave less than noise alone would.
    # That is no evidence of a small error. Raised to the noise's lower quartile, the estimate of a
    # single bin still gives a bound of 2.2 standard errors.
    seen = max(estimate, float(np.quantile(norm(noise), 0.25)))

    def surplus(size: float) -> float:
        return float(np.quantile(norm(size * unit + noise), (1 - confidence_level) / 2)) - seen

    if surplus(estimate) >= 0:
        return estimate
    return float(optimize.brentq(surplus, estimate, 1, xtol=1e-5)) if surplus(1) > 0 else 1.0


def _hardness(residuals: np.ndarray, y: np.ndarray) -> float:
    """Return the variance of ``y`` as a share of that of outcomes of 0 or 1 with its means."""
    return float(_quotient(residuals @ residuals, residuals @ residuals + y @ (1 - y)))


def _quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 1.0))
