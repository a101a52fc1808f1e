"""What `cosine` and `alignment` share: fitting a layer's cosines, and labelling them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import ProbestatsError
from ...core.result import Metric
from ..engine.checks import require_groups
from ..engine.cluster import Workers
from ..engine.metrics import with_intervals
from ..engine.options import check_level
from ..engine.parallel import FACTORISING, STREAMING, map_layers
from ..engine.sample import StoreSample
from ..kernels.inference import multiplicity, resampling
from ..kernels.inference.debiased_products import JointDesign, centre_within
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.ratios import Cosine, cosine_of, plain_cosines
from ..kernels.linalg.covariance import ShrunkCovariance
from ..kernels.linalg.out_of_core import Matrix, transformed

FIELLER = "Fieller, with a jackknife over blocks of groups"
_WHITENING_FOLDS = 2


@dataclass(frozen=True)
class Margins:
    """What counts as orthogonal, and as the same, in the equivalence tests."""

    orthogonal_within: float
    same_above: float

    def __post_init__(self) -> None:
        """Refuse margins that no cosine can meet."""
        for name, value in vars(self).items():
            check_level(value, name)


@dataclass(frozen=True)
class LayerAngles:
    """One layer's cosines for each pair of columns."""

    corrected: list[Cosine]
    raw: list[float]
    whitened: list[Cosine] | None
    whitener: ShrunkCovariance | None


class AnglePlan:
    """Compares the directions of ``pairs`` of (row, column) ``columns``, fitted jointly."""

    def __init__(
        self,
        sample: StoreSample,
        columns: np.ndarray,
        blocks: np.ndarray,
        pairs: Sequence[tuple[int, int]],
        *,
        whiten: bool,
    ) -> None:
        self.sample, self.pairs = sample, list(pairs)
        self._columns, self._blocks = columns, blocks
        self._design = JointDesign(columns, blocks, sample.units, sample.rng("jackknife"))
        self._halves: tuple[np.ndarray, np.ndarray, JointDesign] | None = None
        if whiten:
            order = sample.rng("halves").permutation(sample.units.n_units) % resampling.N_FOLDS
            sides = np.stack([order < _WHITENING_FOLDS, order >= _WHITENING_FOLDS])
            whitening, fitting = sample.units.row_weights(sides) > 0
            require_groups(sample, "What whitening leaves for the directions", fitting)
            codes = np.unique(blocks[fitting], return_inverse=True)[1]
            rank = np.linalg.matrix_rank(centre_within(columns[fitting], codes))
            if rank < columns.shape[1] or whitening.sum() < 2 * columns.shape[1] + blocks.max() + 2:
                raise ProbestatsError(
                    "There are too few groups to set some aside for whitening. Pass whiten=False."
                )
            units, rng = sample.units.subset(fitting), sample.rng("jackknife")
            self._halves = (whitening, fitting, JointDesign(columns[fitting], codes, units, rng))

    def run_layer(self, x: Matrix) -> LayerAngles:
        """Fit one layer."""
        x = transformed(x, lambda part: centre_within(part, self._blocks))
        marginal = plain_cosines(self._design.centred.T @ x)
        whitened = whitener = None
        if self._halves is not None:
            x, (whitening, fitting, design) = np.asarray(x), self._halves
            known = np.column_stack([self._columns, np.eye(self._blocks.max() + 1)[self._blocks]])
            known, rows = known[whitening], x[whitening]
            whitener = ShrunkCovariance.fit(rows - known @ (np.linalg.pinv(known) @ rows))
            whitened = self._cosines(design, whitener.power(x[fitting], -0.5))
        raw = [float(marginal[pair]) for pair in self.pairs]
        return LayerAngles(self._cosines(self._design, x), raw, whitened, whitener)

    def metrics(
        self, margins: Margins, workers: Workers, memory: float | None
    ) -> dict[str, Metric]:
        """Return metrics over (layer, pair); each kind of test is adjusted over all of them."""
        footprint = STREAMING if self._halves is None else FACTORISING
        layers = map_layers(self.run_layer, self.sample, workers, memory, footprint)
        corrected = [layer.corrected for layer in layers]
        self.sample.caution_about_layers(
            [any(cosine.ratio is None for cosine in row) for row in corrected],
            "a direction cannot be told from zero, so its cosines have the interval [-1, 1].",
            quiet=True,
        )
        null = (
            f"the cosine is 0; for 'orthogonal', that it is {margins.orthogonal_within} or more "
            f"from 0; for 'the same', that it is {margins.same_above} or less "
            "(Holm over layers and pairs)"
        )
        estimand = "the cosine between the true directions"
        metrics = {
            "cosine": Metric(_tested(corrected, margins), estimand, FIELLER, null, null_value=0),
            "raw_cosine": Metric(
                {"estimate": [layer.raw for layer in layers]},
                "the cosine between this sample's mean differences; biased by noise and confounds",
                null_value=0,
            ),
        }
        if self._halves is not None:
            values = _tested([layer.whitened or [] for layer in layers], margins)
            estimand += ", under a whitening fitted on other groups"
            metrics["whitened_cosine"] = Metric(values, estimand, FIELLER, null, null_value=0)
        return metrics

    def _cosines(self, design: JointDesign, x: Matrix) -> list[Cosine]:
        inner, level = design.inner_products(x), self.sample.confidence_level
        return [
            cosine_of(inner, a, b, float(design.df[[a, b]].min()), level) for a, b in self.pairs
        ]


def cosine_values(cosines: Sequence[Sequence[Cosine]]) -> dict[str, Any]:
    """Return the estimates and bounds of a table of cosines."""
    estimates = [[Estimate(c.estimate, c.low, c.high) for c in row] for row in cosines]
    identified = [[c.ratio is not None for c in row] for row in cosines]
    return {**with_intervals(estimates), "identified": identified}


def _tested(cosines: Sequence[Sequence[Cosine]], margins: Margins) -> dict[str, Any]:
    tests: dict[str, Callable[[Cosine], float]] = {
        "pvalue": Cosine.pvalue_nonzero,
        "pvalue_orthogonal": lambda cosine: cosine.pvalue_within(margins.orthogonal_within),
        "pvalue_same": lambda cosine: cosine.pvalue_above(margins.same_above),
    }
    values = cosine_values(cosines)
    for name, test in tests.items():
        raw = np.array([[test(cosine) for cosine in row] for row in cosines])
        values |= {name: raw, f"{name}_adjusted": multiplicity.holm(raw)}
    return values
