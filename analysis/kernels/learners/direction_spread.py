"""How far a fitted direction can be trusted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from ..inference.resampling import Bootstrap, can_fit
from ..inference.scores import t_quantile
from .base import Fits, Learner, class_weights

#: The cone of a direction that may point anywhere.
NO_DIRECTION = 180.0


@dataclass(frozen=True)
class Spread:
    """The bootstrap spread of a direction."""

    #: Half the width of each feature's interval.
    margins: np.ndarray
    #: In degrees, how far resampling turns the direction. It is descriptive.
    stability: float


def confidence_cone(directions: np.ndarray, confidence_level: float) -> float:
    """Return the half-angle, in degrees, of a cone that holds the expected direction.

    ``directions`` is (1 + block, feature): the fitted one, and then the jackknife's. The sine of
    the angle is the error across the true direction, over the fitted length. Its square is taken
    to be a scaled F variable, with the degrees of freedom that match the errors' spectrum.

    The true direction is not known, so all of the error counts at first. Inside that first cone,
    some of it must lie along any candidate, and is taken off. 180 means that the direction cannot
    be told from zero.
    """
    length, n_blocks = np.linalg.norm(directions[0]), len(directions) - 1
    if not length:
        return NO_DIRECTION
    errors = (directions[1:] - directions[1:].mean(axis=0)) * np.sqrt(1 - 1 / n_blocks) / length
    along = errors @ directions[0] / length
    whole = errors @ errors.T
    across = whole - np.outer(along, along)

    def squared_sine(variance: float, gram: np.ndarray) -> float:
        df = max(np.trace(gram) ** 2 / ((gram**2).sum() or 1), 1)
        return float(variance * special.fdtri(df, df * (n_blocks - 1), confidence_level))

    first = squared_sine(np.trace(whole), whole)
    if first >= 1:
        return NO_DIRECTION
    lengthwise = np.linalg.norm(along)
    coupled = np.sqrt(max(along @ across @ along, 0)) / (lengthwise or 1)
    surely_along = max(lengthwise * np.sqrt(1 - first) - coupled * np.sqrt(first), 0)
    second = squared_sine(max(np.trace(whole) - surely_along**2, 0), across)
    return float(np.degrees(np.arcsin(np.sqrt(min(first, second)))))


def bootstrap_spread(
    learner: Learner, y: np.ndarray, full: Fits, bootstrap: Bootstrap, confidence_level: float
) -> Spread:
    """Refit on resamples of the units, and measure the distance to ``full``'s first direction.

    The angle is that of the cone which touches a ball around the fitted direction. Angles to the
    resampled directions would not do: even pure noise looks stable by them.
    """
    direction = np.asarray(full.directions)[0]
    squares, distances = np.zeros(len(direction)), [np.empty(0)]
    for weights in bootstrap.weights(y):
        errors = learner.refit(y, weights, full)
        errors -= direction.astype(np.float32)
        squares += np.einsum("ij,ij->j", errors, errors)
        distances.append(np.sqrt(np.vecdot(errors, errors)))
    distance = np.concatenate(distances)
    if not len(distance):
        return Spread(np.full(len(direction), np.nan), np.nan)
    ones, zeros = class_weights(y, np.ones((1, len(y))))
    df = bootstrap.units.degrees_of_freedom((ones + zeros)[0])
    # The bootstrap divides by the number of units where an unbiased variance divides by one less.
    correction = np.sqrt((df + 1) / df)
    margins = t_quantile(confidence_level, df) * correction * np.sqrt(squares / len(distance))
    radius = correction * np.quantile(distance, confidence_level, method="higher")
    length = np.linalg.norm(direction)
    return Spread(
        margins, float(np.degrees(np.arcsin(radius / length))) if radius < length else NO_DIRECTION
    )


def split_half_reliability(
    learner: Learner, y: np.ndarray, full: Fits, halves: np.ndarray
) -> float:
    """Return the mean cosine between directions fitted to (draw, 2, row) disjoint halves."""
    usable = can_fit(halves, y).all(axis=1)
    if not usable.any():
        return np.nan
    weights = halves[usable].reshape(-1, len(y)).astype(np.float32)
    directions = learner.refit(y, weights, full).astype(float)
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    unit = directions / np.where(lengths > 0, lengths, np.nan)
    return float(np.einsum("ij,ij->i", unit[::2], unit[1::2]).mean())
