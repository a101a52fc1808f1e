"""Scores of probabilities against outcomes, and the scaling of their temperature."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from sklearn.isotonic import IsotonicRegression

from .estimate import Estimate
from .means import Mean
from .resampling import Splits, cross_validation
from .scores import Score, proportion
from .units import Units

#: Probabilities are kept this far from 0 and 1 where their logarithm is taken.
CLIP = 1e-6
TEMPERATURES = (0.02, 50.0)
_CURVE_POINTS = 20


class Curve(NamedTuple):
    """At each of some probabilities, a number of rows and a rate among them."""

    probability: np.ndarray
    n_rows: np.ndarray
    rate: Estimate


def plain_folds(units: Units, rng: np.random.Generator) -> Splits:
    """Deal units into folds without regard to their outcomes."""
    return cross_validation(units, np.arange(units.n_rows), rng)


def share(values: np.ndarray, units: Units, confidence_level: float) -> Estimate:
    """Return the mean of values from 0 to 1."""
    return proportion(values, units).estimate(confidence_level)


def brier(p: np.ndarray, y: np.ndarray, units: Units) -> Score:
    """Return the Brier score. A group that fails can cost no more than its predictions stake."""
    score, stake = proportion((p - y) ** 2, units), float((np.maximum(p, 1 - p) ** 2).mean())
    return replace(
        score,
        resolution=stake * score.resolution,
        prior=stake * score.prior,
        reversed_value=float(((1 - p - y) ** 2).mean()),
    )


def log_loss(p: np.ndarray, y: np.ndarray, units: Units, confidence_level: float) -> Estimate:
    """Return the mean log loss with its bounds, which allow for errors that were not seen."""
    clipped = np.clip(p, CLIP, 1 - CLIP)
    losses = -np.log(np.where(y == 1, clipped, 1 - clipped))
    scale = max(losses.max(), -np.log(np.minimum(clipped, 1 - clipped)).mean())
    low, high = np.multiply(scale, share(losses / scale, units, confidence_level).interval)
    mean = Mean.of(losses, None, units).estimate(confidence_level)
    return Estimate(mean.value, max(min(low, mean.low), 0), max(high, mean.high))


def with_resolution(difference: Mean, rows: np.ndarray, units: Units, scale: float = 1) -> Mean:
    """Add half a unit's worth of error to a difference, for sides that never disagreed."""
    resolution = scale * units.typical_size(rows.astype(float)) / rows.sum()
    return replace(difference, other_variance=difference.other_variance + (resolution / 2) ** 2)


def mean_difference(differences: np.ndarray, units: Units) -> Mean:
    """Average the rows' paired differences, `with_resolution`, passing over NaN."""
    rows = ~np.isnan(differences)
    return with_resolution(Mean.of(differences, rows, units), rows, units)


def brier_split(
    p: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    units: Units,
    splits: Splits,
    confidence_level: float,
) -> dict[str, Estimate]:
    """Split the Brier score as CORP does: miscalibration - discrimination + uncertainty.

    The isotonic fit, on ``order``, flatters itself in sample, and held out it does worse than
    the best monotone map. So the first gives upper bounds and the second lower ones.
    """
    fitted = _isotonic(order, y).predict(order)
    held_out = np.empty(len(p))
    for train, test in zip(splits.train, splits.test, strict=True):
        held_out[test] = (
            _isotonic(order[train], y[train]).predict(order[test]) if train.any() else p[test]
        )

    # Errors that the sample lacks can lower either part by their rate, and raise it by its square.
    unseen = share(np.zeros(len(p)), units, confidence_level).high

    def gain(reference: np.ndarray | float) -> Estimate:
        inside, outside = ((reference - y) ** 2 - (one - y) ** 2 for one in (fitted, held_out))
        fit = Mean.of(inside, None, units).estimate(confidence_level)
        low = mean_difference(outside, units).estimate(confidence_level).low
        value = max(fit.value, 0)
        return Estimate(value, np.clip(low, 0, value), min(max(fit.high, value + unseen**2), 1))

    rate = share(y, units, confidence_level)
    # A constant's Brier score, r (1 - r), is least at the bound that is further from one half.
    further = rate.low if rate.low < 1 - rate.high else rate.high
    rates = np.array([rate.value, further, np.clip(0.5, *rate.interval)])
    return {
        "miscalibration": gain(p),
        "discrimination": gain(rate.value),
        "uncertainty": Estimate(*(rates * (1 - rates))),
    }


def reliability(
    p: np.ndarray, y: np.ndarray, bins: np.ndarray, units: Units, confidence_level: float
) -> Curve:
    """Return per bin its rows, its mean probability and the observed rate."""
    masks = bins == np.arange(bins.max() + 1)[:, None]
    observed = [share(y[rows], units.subset(rows), confidence_level) for rows in masks]
    predicted = np.array([p[rows].mean() for rows in masks])
    return Curve(predicted, masks.sum(axis=1), Estimate.stack(observed))


def risk_coverage(p: np.ndarray, y: np.ndarray, units: Units, confidence_level: float) -> Curve:
    """Return per cutoff the rows at or above it, and their error rate."""
    levels = np.arange(_CURVE_POINTS) / _CURVE_POINTS
    cutoffs = np.unique(np.quantile(p, levels, method="lower"))[::-1]
    masks = p >= cutoffs[:, None]
    risks = [share(1 - y[rows], units.subset(rows), confidence_level) for rows in masks]
    return Curve(cutoffs, masks.sum(axis=1), Estimate.stack(risks))


def rescaled(p: np.ndarray, temperature: float, questions: np.ndarray | None) -> np.ndarray:
    """Divide the logits by a temperature: of each row, or of each question's options together."""
    if questions is None:
        return np.asarray(special.expit(special.logit(np.clip(p, CLIP, 1 - CLIP)) / temperature))
    # Relative to each question's top option, so that a low temperature does not round all to 0.
    clipped, tops = np.maximum(p, CLIP), np.zeros(questions.max() + 1)
    np.maximum.at(tops, questions, clipped)
    powers = (clipped / tops[questions]) ** (1 / temperature)
    return np.asarray(powers / np.bincount(questions, powers)[questions])


def fit_temperature(p: np.ndarray, y: np.ndarray, questions: np.ndarray | None) -> float:
    """Return the temperature with the least log loss."""

    def loss(logarithm: float) -> float:
        scaled = rescaled(p, np.exp(logarithm), questions)
        if questions is None:
            right = np.where(y == 1, scaled, 1 - scaled)
        else:
            # Several options can be right, and a training fold lacks some questions.
            right = np.bincount(questions, scaled * y)[np.bincount(questions, y) > 0]
        return float(-np.log(np.maximum(right, 1e-300)).sum())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log(TEMPERATURES)).x))


def scale_out_of_fold(
    p: np.ndarray, y: np.ndarray, questions: np.ndarray | None, splits: Splits
) -> tuple[np.ndarray, np.ndarray]:
    """Rescale each fold by a temperature fitted on the others; also return those temperatures."""
    temperatures = np.array(
        [
            fit_temperature(p[train], y[train], None if questions is None else questions[train])
            for train in splits.train
        ]
    )
    scaled = np.array([rescaled(p, temperature, questions) for temperature in temperatures])
    return splits.out_of_fold(scaled), temperatures


def _isotonic(p: np.ndarray, y: np.ndarray) -> IsotonicRegression:
    return IsotonicRegression(out_of_bounds="clip").fit(p, y)
