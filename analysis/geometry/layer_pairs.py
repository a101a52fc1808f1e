"""What `similarity` computes: each layer is read once, and then all pairs are compared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.sample import Sample
from ..kernels.inference.debiased_products import AcrossLayers, LayerDirection
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.ratios import plain_cosines
from ..kernels.linalg.hsic import HsicPlan
from ..kernels.linalg.out_of_core import Matrix, Strips, per_feature, transformed
from .pair_intervals import Ckas, ckas_of, cosines_of

#: What varies by less than this share of its size is float32's rounding.
_ROUNDING = 1e-6


class HeldLayer(NamedTuple):
    """What is kept of a layer until all have been read."""

    rows: Strips
    direction: LayerDirection | None


class PairPlan:
    """Compares layers on a sample's rows; with a ``direction``, also along that."""

    def __init__(
        self, sample: Sample, direction: AcrossLayers | None = None, n_batches: int = 0
    ) -> None:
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
        """Return the CKA of all pairs."""
        hsic = self.hsic.sums([layer.rows for layer in layers], on_disk)
        return ckas_of(hsic, self._df, self._level)

    def cosines(self, layers: Sequence[HeldLayer]) -> Estimate:
        """Return the debiased cosines of the target's directions in all pairs."""
        assert self.direction is not None
        inner = self.direction.between(_directions(layers))
        return cosines_of(inner, self.direction.df[0], self._level)

    def raw_cosines(self, layers: Sequence[HeldLayer]) -> np.ndarray:
        """Return the cosines between the directions as fitted."""
        return plain_cosines(np.array([one.refitted[0] for one in _directions(layers)]))


def _directions(layers: Sequence[HeldLayer]) -> list[LayerDirection]:
    return [layer.direction for layer in layers if layer.direction is not None]
