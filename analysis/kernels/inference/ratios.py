"""Ratios of noisy estimates: Fieller's interval, and cosines and lengths from inner products."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from .debiased_products import InnerProducts
from .estimate import Estimate
from .resampling import jackknife_covariance
from .scores import t_quantile


@dataclass(frozen=True)
class Ratio:
    """A numerator and a denominator with their 2 x 2 covariance."""

    numerator: float
    denominator: float
    covariance: np.ndarray
    df: float

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Return the ratios that a t test accepts; unbounded if the denominator may be 0."""
        (v_top, v_both), (_, v_bottom) = (
            t_quantile(confidence_level, self.df) ** 2 * self.covariance
        )
        a = self.denominator**2 - v_bottom
        if a <= 0:
            return -np.inf, np.inf
        b = self.numerator * self.denominator - v_both
        root = np.sqrt(max(b**2 - a * (self.numerator**2 - v_top), 0))
        return float((b - root) / a), float((b + root) / a)

    def pvalue_above(self, value: float) -> float:
        """Test "the ratio is at most ``value``", for a positive denominator."""
        contrast = np.array([1, -value])
        error = np.sqrt(max(contrast @ self.covariance @ contrast, 0))
        floor = 1e-12 * abs(self.denominator)
        return float(
            special.stdtr(self.df, (value * self.denominator - self.numerator) / max(error, floor))
        )


@dataclass(frozen=True)
class Cosine:
    """A debiased cosine. ``ratio`` is None when either direction cannot be told from zero."""

    estimate: float
    low: float
    high: float
    ratio: Ratio | None

    def pvalue_above(self, value: float) -> float:
        """Test "the cosine is at most ``value``": below 0.05 when the 95% interval is above it.

        That is twice the one-sided p-value, which the skew of a cosine near 1 makes too small.
        """
        return 1.0 if self.ratio is None else min(1.0, 2 * self.ratio.pvalue_above(value))

    def pvalue_below(self, value: float) -> float:
        """Test "the cosine is at least ``value``", in the same way."""
        return 1.0 if self.ratio is None else min(1.0, 2 - 2 * self.ratio.pvalue_above(value))

    def pvalue_nonzero(self) -> float:
        """Test "the cosine is 0"."""
        return min(self.pvalue_above(0), self.pvalue_below(0))

    def pvalue_within(self, margin: float) -> float:
        """Test "the cosine is at least ``margin`` from 0", by two one-sided tests."""
        return max(self.pvalue_above(-margin), self.pvalue_below(margin))


def cosine_of(inner: InnerProducts, a: int, b: int, df: float, confidence_level: float) -> Cosine:
    """Return the cosine between two columns' directions."""
    products, squares = inner.replicates[:, a, b], inner.replicates[:, [a, b], [a, b]]
    if (squares[0] <= 0).any():
        return Cosine(np.nan, -1.0, 1.0, None)
    scale = float(np.sqrt(squares[0].prod()))
    estimate = float(np.clip(products[0] / scale, -1, 1))
    # A length is held to the noise that it would have if it were 0.
    noise = np.linalg.norm(inner.crossings[:, [a, b], [a, b]], axis=0)
    if (squares <= 0).any() or (squares[0] <= t_quantile(confidence_level, df) * noise).any():
        return Cosine(estimate, -1.0, 1.0, None)
    covariance = jackknife_covariance(np.array([products, np.sqrt(squares.prod(axis=1))])[:, 1:])
    scales = inner.crossings[:, [a, b], [a, b]] @ (scale / 2 / squares[0])
    terms = np.array([inner.crossings[:, a, b], scales])
    floor, contrast = terms @ terms.T, np.array([1, -estimate])
    variance, least = contrast @ covariance @ contrast, contrast @ floor @ contrast
    if variance < least:
        covariance += (1 - variance / least) * floor
    # An estimate beyond 1 is moved back with its whole interval, which must not shrink to a point.
    ratio = Ratio(estimate * scale, scale, covariance, df)
    if not np.isfinite(bounds := ratio.interval(confidence_level)).all():
        return Cosine(estimate, -1.0, 1.0, None)
    low, high = np.clip(bounds, -1, 1)
    return Cosine(estimate, min(float(low), estimate), max(float(high), estimate), ratio)


def length_of(inner: InnerProducts, column: int, df: float, confidence_level: float) -> Estimate:
    """Return a direction's length, with the test against 0."""
    squares, terms = inner.replicates[:, column, column], inner.crossings[:, column, column]
    error = float(np.sqrt(max(jackknife_covariance(squares[None, 1:])[0, 0], terms @ terms)))
    square, margin = max(float(squares[0]), 0), t_quantile(confidence_level, df) * error
    pvalue = min(1, 2 * special.stdtr(df, -squares[0] / error)) if error else float(square == 0)
    # A longer direction would have a larger error, so the upper bound reaches further.
    high = np.sqrt(square + margin + margin**2 / max(4 * square, margin, 1e-300))
    return Estimate(np.sqrt(square), np.sqrt(max(square - margin, 0)), high, pvalue)


def plain_cosines(directions: np.ndarray) -> np.ndarray:
    """Return the cosines between all (direction, feature) rows; NaN for one of length 0."""
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    unit = directions / np.where(lengths > 0, lengths, np.nan)
    return np.asarray(np.clip(unit @ unit.T, -1, 1))
