"""Intervals for the CKA and the cosine of all pairs of layers. Both are on Fisher's scale."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from ..kernels.inference.debiased_products import InnerProducts
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.scores import t_quantile
from ..kernels.linalg.hsic import Hsic

#: A ratio of sums in float32 is known to about this much.
_ROUNDING = 1e-6
_MOST_STRETCH = 2


class Ckas(NamedTuple):
    """Arrays over (layer, layer). They are NaN for a layer that does not vary."""

    debiased: Estimate
    plug_in: np.ndarray


def ckas_of(hsic: Hsic, df: float, confidence_level: float) -> Ckas:
    """Bound each CKA by its jackknife.

    Where one direction holds most of the variance, CKA is a squared correlation. A sample whose
    correlation is near 0 by chance then has a jackknife near 0 too. So the variance is at least
    that of unrelated layers, and the upper bound gains the term t² / n by which the square of an
    interval exceeds its linear part, over the number of directions that share the variance.
    """
    least = _ROUNDING**2 * hsic.plug_in.diagonal()
    replicates = _normalised(hsic.replicates, least)
    value, left_out = replicates[0], _fisher(replicates[1:])
    lengths = _lengths(hsic.replicates[0], least)
    chance = hsic.chance / np.outer(lengths, lengths) ** 2
    jackknife, tail_df = _jackknife(left_out, df)
    variance, t = (
        np.maximum(jackknife, chance),
        special.stdtrit(tail_df, (1 + confidence_level) / 2),
    )
    # A layer whose variance hangs on two groups has no replicate without one of them.
    margin = np.where(np.isnan(variance), np.inf, t * np.sqrt(variance))
    # For n independent rows the variance by chance is 2 / n², so this is 1 / n for any groups.
    one_row = np.sqrt(chance / 2)
    square = t**2 * one_row / np.sqrt(np.outer(hsic.ranks, hsic.ranks)).clip(1) * (1 - value**2)
    # As for a correlation, the estimate is too high by about this on Fisher's scale.
    centre, bias = _fisher(value), value.clip(0) * one_row / 2
    low, high = np.tanh(centre - bias - margin).clip(0), np.tanh(centre.clip(0) + margin + square)
    bounded = Estimate(value, np.minimum(low, value), np.maximum(high, value))
    return Ckas(bounded, _normalised(hsic.plug_in, least))


def cosines_of(inner: InnerProducts, df: float, confidence_level: float) -> Estimate:
    """Bound and test each cosine. It has no ``error`` if a direction cannot be told from zero.

    Fieller's interval is unbounded until a length is about twice as clear as its test needs, since
    it takes the length's error at the estimate. That error lies mostly along the direction, where
    it cannot turn it. So the lengths are tested first, and then the cosine is linearised.
    """
    t, whole = t_quantile(confidence_level, df), inner.replicates[0]
    value, lengths = _normalised(whole, 0), _lengths(whole, 0)
    noise = np.linalg.norm(inner.crossings.diagonal(axis1=1, axis2=2), axis=0)
    clear = whole.diagonal() > t * noise
    identified = np.outer(clear, clear)

    def moves(changes: np.ndarray) -> np.ndarray:
        """Return how far (term, layer, layer) changes of the products move the cosines."""
        relative = changes / np.outer(lengths, lengths)
        own = relative.diagonal(axis1=1, axis2=2)
        return np.asarray(relative - value * (own[:, :, None] + own[:, None]) / 2)

    jackknife, _ = _jackknife(moves(inner.replicates[1:]), df)
    error = np.sqrt(np.maximum(jackknife, (moves(inner.crossings) ** 2).sum(axis=0)))
    error = error.clip(_ROUNDING)
    # On Fisher's scale the interval is longer away from 1, as it should be. But it could never hold
    # 1, and close to 1 it would have no end. So a side is between 1 and `_MOST_STRETCH` margins.
    centre, spread = _fisher(value), error / (1 - value**2).clip(_ROUNDING)
    sides = np.array([-1, 1])[:, None, None]
    reach = np.abs(np.tanh(centre + sides * t * spread) - value)
    low, high = np.clip(value + sides * reach.clip(t * error, _MOST_STRETCH * t * error), -1, 1)
    plain = np.abs(value) / error
    pvalue = 2 * special.stdtr(df, -np.clip(np.abs(centre) / spread, plain / _MOST_STRETCH, plain))
    known, unknown = (low, high, pvalue, error), (-1, 1, 1, np.nan)
    return Estimate(
        value, *(np.where(identified, *both) for both in zip(known, unknown, strict=True))
    )


def _jackknife(left_out: np.ndarray, df: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance, and its degrees of freedom, which are fewer if a few groups make it."""
    count, squares = len(left_out), (left_out - left_out.mean(axis=0)) ** 2
    total = squares.sum(axis=0)
    excess = ((squares / total.clip(1e-300)) ** 2).sum(axis=0) - 1 / count
    return (1 - 1 / count) * total, np.fmin(df, 2 / excess.clip(1e-12))


def _lengths(products: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    squares = products.diagonal(axis1=-2, axis2=-1)
    return np.asarray(np.sqrt(np.where(squares > least, squares, np.nan)))


def _normalised(products: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    """Turn (..., layer, layer) inner products into cosines; a square must exceed ``least``."""
    lengths = _lengths(products, least)
    return np.asarray(np.clip(products / (lengths[..., None] * lengths[..., None, :]), -1, 1))


def _fisher(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctanh(np.clip(values, _ROUNDING - 1, 1 - _ROUNDING)))
