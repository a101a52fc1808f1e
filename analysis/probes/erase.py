"""Probe scores before and after a confound is erased."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ..engine import columns
from ..engine.checks import require_probeable
from ..engine.cluster import Workers
from ..engine.metrics import FOLD_PROBES, PAIRED, WILSON, bounded_scores, score_differences
from ..engine.options import Layers, Names, Seed, Store, as_list, fill_docstring
from ..engine.parallel import FACTORISING, map_layers
from ..engine.sample import StoreSample
from ..engine.select import select
from ..kernels.inference.scores import Score
from ..kernels.learners.base import Fits
from ..kernels.linalg.covariance import Eraser
from .method import Method, note_faults

_ENTANGLED = 0.3


@fill_docstring
def erase(
    store: Store,
    *,
    concept: str | Sequence[str],
    target: str = "label",
    method: Any = "mass_mean",
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    center: str = "train",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Score a probe before and after binary or continuous columns are linearly erased.

    In each fold the eraser (LEACE) is fitted on the training rows, applied to all rows, and the
    probe is fitted again. Erasure also removes whatever part of the target goes with the concept,
    so a score that survives is evidence, and one that falls is not proof of a confound.

    Parameters
    ----------
    {store}
    concept
        The column or columns to erase.
    {target, method, datasets, layers, groups, center, confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        By ``layer``: ``accuracy``, ``balanced_accuracy`` and ``auroc`` before erasure; each with
        the ending ``_erased``; and with ``_change``, the paired difference after minus before.

    References
    ----------
    Belrose et al. (2023). LEACE: Perfect linear concept erasure in closed form.
    arXiv:2306.03819.

    Examples
    --------
    The score falls without the log-probability, but stays above chance:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.erase(store, concept="logprob", datasets="cities", layers=[20])
    >>> chosen = result.sel(metric=["auroc", "auroc_erased", "auroc_change"])
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
             metric  estimate  ci_low  ci_high
    0         auroc      0.93    0.83     0.98
    1  auroc_erased      0.80    0.68     0.89
    2  auroc_change     -0.13   -0.25    -0.05
    """
    names = as_list(concept)
    if not names:
        raise ProbestatsError("Name the columns to erase in concept= (--concept).")
    selection = (datasets, layers, groups, confidence_level, rng)
    sample = select(store, *selection, target=target, center=center, complete=names)
    chosen = Method.of(method)
    sample = chosen.learnable(sample)
    plan = ErasurePlan(sample, chosen, names)
    return plan.result(map_layers(plan.run_layer, sample, workers, memory, FACTORISING))


@dataclass(frozen=True)
class LayerErasure:
    """One layer's fold probes and scores, on the plain and on the erased activations."""

    plain: Fits
    erased: list[tuple[Eraser, Fits]]
    before: dict[str, Score]
    after: dict[str, Score]


class ErasurePlan:
    """The concept's values, and the folds on which it is erased."""

    def __init__(self, sample: StoreSample, method: Method, names: list[str]) -> None:
        require_probeable(sample)
        self.sample, self._method, self._names = sample, method, names
        self._bind, self._scorer = method.bind(sample), sample.scorer()
        values = [columns.numeric(sample.column(name)) for name in names]
        for name, value in zip(names, values, strict=True):
            if not np.ptp(value):
                raise ProbestatsError(f"{excerpt(name)} is constant, so there is nothing to erase.")
            if abs(correlation := np.corrcoef(value, sample.y)[0, 1]) > _ENTANGLED:
                sample.note(
                    f"{excerpt(name)} correlates with the target (r = {correlation:.2f}), so "
                    "erasing it lowers the score even if the model keeps the two apart."
                )
        self._concept = np.column_stack([value / value.std() for value in values])

    def run_layer(self, x: np.ndarray) -> LayerErasure:
        """Fit and score one layer, both ways."""
        y, splits = self.sample.y, self.sample.splits
        plain = self._bind(x).fit(y, splits.train)
        erased, scores = [], []
        for train in splits.train:
            eraser = Eraser.fit(x[train], self._concept[train])
            clean = eraser(x)
            erased.append((eraser, self._bind(clean).fit(y, train[None])))
            scores.append(erased[-1][1].score(clean)[0])
        before, after = self._scorer(plain.score(x), splits), self._scorer(np.array(scores), splits)
        return LayerErasure(plain, erased, before, after)

    def result(self, layers: list[LayerErasure]) -> xr.Dataset:
        """Label all layers as a result."""
        note_faults(self.sample, [one.plain.details for one in layers])
        for fold in zip(*(one.erased for one in layers), strict=True):
            note_faults(self.sample, [fits.details for _, fits in fold])
        level = self.sample.confidence_level
        before, after = [one.before for one in layers], [one.after for one in layers]
        metrics = {}
        for name, chance in self.sample.target.null_values.items():
            for ending, scores in (("", before), ("_erased", after)):
                values = bounded_scores(scores, name, level)
                metrics[name + ending] = Metric(values, FOLD_PROBES, WILSON, null_value=chance)
            metrics[f"{name}_change"] = Metric(
                score_differences(after, before, name, level),
                f"after minus before erasure, for {FOLD_PROBES}",
                PAIRED,
                "erasure changes nothing (Holm over layers)",
                null_value=0,
            )
        provenance = self.sample.provenance(concept=self._names, **self._method.record())
        return make_result("erase", metrics, {"layer": self.sample.layers}, provenance)
