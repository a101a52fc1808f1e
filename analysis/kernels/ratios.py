"""Ratios of noisy estimates: Fieller's interval, and cosines and lengths from inner products."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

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
        """Return the ratios that a t test does not reject; unbounded if the denominator may be 0."""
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
        """Test "the cosine is at most ``value``"."""
        return 1.0 if self.ratio is None else self.ratio.pvalue_above(value)

    def pvalue_below(self, value: float) -> float:
        """Test "the cosine is at least ``value``"."""
        return 1.0 if self.ratio is None else 1 - self.ratio.pvalue_above(value)

    def pvalue_nonzero(self) -> float:
        """Test "the cosine is 0"."""
        return min(1.0, 2 * self.pvalue_above(0), 2 * self.pvalue_below(0))

    def pvalue_within(self, margin: float) -> float:
        """Test "the cosine is at least ``margin`` from 0", by two one-sided tests."""
        return max(self.pvalue_above(-margin), self.pvalue_below(margin))


def cosine_of(inner: np.ndarray, a: int, b: int, df: float, confidence_level: float) -> Cosine:
    """Return the cosine of two columns from (replicate, column, column) inner products."""
    squares = inner[:, [a, b], [a, b]].T
    if (squares[:, 0] <= 0).any():
        return Cosine(np.nan, -1.0, 1.0, None)
    estimate = float(np.clip(inner[0, a, b] / np.sqrt(squares[:, 0].prod()), -1, 1))
    if (squares <= 0).any() or not all(length_of(s, df, confidence_level)[1] > 0 for s in squares):
        return Cosine(estimate, -1.0, 1.0, None)
    parts = np.array([inner[:, a, b], np.sqrt(squares.prod(axis=0))])
    ratio = Ratio(parts[0, 0], parts[1, 0], jackknife_covariance(parts[:, 1:]), df)
    # An estimate beyond 1 is moved back with its whole interval, which must not shrink to a point.
    ratio = replace(ratio, numerator=estimate * ratio.denominator)
    low, high = np.clip(ratio.interval(confidence_level), -1, 1)
    return Cosine(estimate, min(float(low), estimate), max(float(high), estimate), ratio)


def length_of(
    squares: np.ndarray, df: float, confidence_level: float
) -> tuple[float, float, float, float]:
    """Return a direction's length, its bounds, and the p-value of "it is 0", from replicate squares."""
    error = float(np.sqrt(jackknife_covariance(squares[None, 1:])[0, 0]))
    square, margin = max(float(squares[0]), 0), t_quantile(confidence_level, df) * error
    pvalue = special.stdtr(df, -squares[0] / error) if error else float(square == 0)
    # On the scale of lengths, where the error depends less on the estimate than on that of squares.
    high = np.sqrt(square + margin**2 / (4 * max(square, margin / 4, 1e-300)) + margin)
    return (
        float(np.sqrt(square)),
        float(np.sqrt(max(square - margin, 0))),
        float(high),
        float(pvalue),
    )


def plain_cosines(directions: np.ndarray) -> np.ndarray:
    """Return the cosines between all (direction, feature) rows; NaN for one of length 0."""
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    unit = directions / np.where(lengths > 0, lengths, np.nan)
    return np.asarray(np.clip(unit @ unit.T, -1, 1))
