"""What `similarity` computes: each layer is read once, and then all pairs are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..engine.sample import Sample
from ..kernels.inference.debiased_products import AcrossLayers, InnerProducts, LayerDirection
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.ratios import Cosine, cosine_of, plain_cosines
from ..kernels.inference.scores import t_quantile
from ..kernels.linalg.hsic import HsicPlan
from ..kernels.linalg.out_of_core import Matrix, Strips, per_feature, transformed

#: What varies by less than this share of its size is float32's rounding.
_ROUNDING = 1e-6


class HeldLayer(NamedTuple):
    """What is kept of a layer until all have been read."""

    rows: Strips
    direction: LayerDirection | None


@dataclass(frozen=True)
class Ckas:
    """Arrays over (layer, layer). They are NaN for a layer that does not vary."""

    debiased: Estimate
    plug_in: np.ndarray


class PairPlan:
    """Compares layers on a sample's rows; with a ``direction``, also along that."""

    def __init__(self, sample: Sample, direction: AcrossLayers | None = None, n_batches: int = 0) -> None:
        self.hsic = HsicPlan(sample.units, sample.rng("halves"), n_batches)
        self.direction = direction
        self._level = sample.confidence_level
        self._df = sample.units.degrees_of_freedom(np.ones(sample.units.n_rows))

    def hold(self, x: Matrix, on_disk: bool = False) -> HeldLayer:
        """Centre a layer, bring it to a size that float32 can square, and keep it."""
        low, high = per_feature(x, lambda strip: [strip.min(axis=0), strip.max(axis=0)])
        varies = (high - low > _ROUNDING * np.abs(high)).any()
        scale = 1 / (high - low).max() if varies else 0
        x = transformed(x, lambda strip: (strip - strip.mean(axis=0)) * scale)
        fitted = None if self.direction is None else self.direction.fit(x, on_disk)
        return HeldLayer(self.hsic.hold(x, on_disk), fitted)

    def ckas(self, layers: Sequence[HeldLayer], on_disk: bool = False) -> Ckas:
        """Return the CKA of all pairs, with intervals on Fisher's scale."""
        hsic = self.hsic.sums([layer.rows for layer in layers], on_disk)
        least = _ROUNDING**2 * hsic.plug_in.diagonal()
        replicates = _normalised(hsic.replicates, least)
        value, left_out = replicates[0], _fisher(replicates[1:])
        error = np.sqrt((len(left_out) - 1) * left_out.var(axis=0))
        # A layer that varies in one group only has no replicate without that group.
        margin = np.where(np.isnan(error), np.inf, t_quantile(self._level, self._df) * error)
        low, high = np.tanh(_fisher(value) - margin), np.tanh(_fisher(value) + margin)
        bounded = Estimate(value, np.minimum(low, value), np.maximum(high, value))
        return Ckas(bounded, _normalised(hsic.plug_in, least))

    def inner_products(self, layers: Sequence[HeldLayer]) -> InnerProducts:
        """Return the debiased inner products of the target's directions in all layers."""
        assert self.direction is not None
        return self.direction.between(_directions(layers))

    def cosine(self, inner: InnerProducts, a: int, b: int) -> Cosine:
        """Return the debiased cosine between the directions in two layers, by their positions."""
        assert self.direction is not None
        return cosine_of(inner, a, b, self.direction.df[0], self._level)

    def raw_cosines(self, layers: Sequence[HeldLayer]) -> np.ndarray:
        """Return the cosines between the directions as fitted."""
        return plain_cosines(np.array([one.refitted[0] for one in _directions(layers)]))


def _directions(layers: Sequence[HeldLayer]) -> list[LayerDirection]:
    return [layer.direction for layer in layers if layer.direction is not None]


def _normalised(products: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Turn (..., layer, layer) inner products into cosines; a square must exceed ``least``."""
    squares = np.diagonal(products, axis1=-2, axis2=-1)
    lengths = np.sqrt(np.where(squares > least, squares, np.nan))
    return np.asarray(np.clip(products / lengths[..., None] / lengths[..., None, :], -1, 1))


def _fisher(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.arctanh(np.clip(values, _ROUNDING - 1, 1 - _ROUNDING)))
