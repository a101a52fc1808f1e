"""Many layers are many chances: adjusted p-values, simultaneous bands, and ties for best."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import special

from .differences import Difference
from .scores import Score

_NORMAL_DRAWS = 10_000


def permutation_pvalues(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return raw and max-statistic p-values from (layer, draw) values; draw 0 is the observed."""
    spread = statistics.std(axis=1, keepdims=True)
    standard = (statistics - statistics.mean(axis=1, keepdims=True)) / np.where(
        spread > 0, spread, 1
    )
    # The slack counts a tie as a hit even when rounding differs between the two sides.
    observed = standard[:, :1] - 1e-4
    return (standard >= observed).mean(axis=1), (standard.max(axis=0) >= observed).mean(axis=1)


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Adjust an array of p-values as one family, passing over NaN.

    statsmodels gives the same, but runs the garbage collector on every call: 0.1 s or more.
    """
    flat = np.ravel(pvalues)
    order = np.argsort(flat)[: np.count_nonzero(~np.isnan(flat))]
    adjusted = np.full(len(flat), np.nan)
    adjusted[order] = np.maximum.accumulate(flat[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted.reshape(pvalues.shape)


def simultaneous_level(
    influence: np.ndarray, confidence_level: float, rng: np.random.Generator
) -> float:
    """Return the pointwise level at which intervals hold together, given (estimate, unit) terms."""
    if len(influence) == 1:
        return confidence_level
    draws = _correlated_normals(influence, rng)
    spread = np.linalg.norm(influence, axis=1)
    # An estimate with no observed variance may still miss, in a way that we cannot correlate.
    free = rng.standard_normal(draws.shape)
    largest = np.abs(np.where(spread > 0, draws / np.where(spread > 0, spread, 1), free)).max(
        axis=1
    )
    return max(
        confidence_level, float(2 * special.ndtr(np.quantile(largest, confidence_level)) - 1)
    )


def tied_for_best(
    scores: Sequence[Score],
    confidence_level: float,
    rng: np.random.Generator,
    difference: type[Difference] = Difference,
) -> np.ndarray:
    """Mark the layers that no other beats; the truly best is among them at the given level."""
    influence = np.stack([score.influence for score in scores])
    draws = _correlated_normals(influence, rng)
    tied, one_sided = np.ones(len(scores), dtype=bool), max(2 * confidence_level - 1, 0)
    ranked = sorted(scores, key=lambda score: -score.value)
    # Stricter than Bonferroni's level, and so than any that the draws give.
    surely = 1 - (1 - confidence_level) / (4 * len(scores))
    for layer, score in enumerate(scores):
        if difference(ranked[0], score).interval(surely)[0] > 0:
            tied[layer] = False
            continue
        spreads = np.linalg.norm(influence - influence[layer], axis=1)
        largest = ((draws - draws[:, [layer]]) / np.where(spreads > 1e-12, spreads, np.inf)).max(
            axis=1
        )
        level = max(2 * special.ndtr(np.quantile(largest, confidence_level)) - 1, one_sided)
        better = (other for other in ranked if other.value > score.value)
        tied[layer] = all(difference(other, score).interval(level)[0] <= 0 for other in better)
    return tied


def _correlated_normals(influence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The symmetric root is unique, so the draws do not depend on the signs that LAPACK picks.
    values, vectors = np.linalg.eigh(influence @ influence.T)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    return np.asarray(rng.standard_normal((_NORMAL_DRAWS, len(values))) @ root)
