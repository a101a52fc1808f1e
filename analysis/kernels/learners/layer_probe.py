"""All that one layer contributes to a probe result, and the nested choice among layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..inference.resampling import Bootstrap, InnerSplits, Splits, batches
from ..inference.scores import Score, Scorer
from .base import Fits, Learner
from .direction_spread import Spread, bootstrap_spread, confidence_cone, split_half_reliability


@dataclass(frozen=True)
class ProbePlan:
    """The labels and the draws that all layers share. What is None is skipped."""

    y: np.ndarray
    scorer: Scorer
    splits: Splits
    confidence_level: float
    inner: InnerSplits | None = None
    bootstrap: Bootstrap | None = None
    halves: np.ndarray | None = None
    #: (1 + block, row) masks for the cone: all rows, and then all but each block.
    jackknife: np.ndarray | None = None
    #: (draw, row) labels, the real ones first.
    permuted: np.ndarray | None = None


@dataclass(frozen=True)
class LayerProbe:
    """One layer's probes. In ``fits``, the one on all rows is first and the folds' come next."""

    fits: Fits
    #: (split, row) scores.
    fold_scores: np.ndarray
    scores: dict[str, Score]
    #: For each split, the leading metric by cross-validation inside its training rows.
    inner_score: np.ndarray | None
    spread: Spread | None
    reliability: float
    cone: float
    #: (metric, draw) scores under the plan's permutations.
    null: np.ndarray | None


def probe_layer(learner: Learner, plan: ProbePlan) -> LayerProbe:
    """Fit, score and resample one layer."""
    y, n_splits = plan.y, len(plan.splits.train)
    masks = [np.ones((1, len(y)), dtype=bool), plan.splits.train]
    fits = learner.fit(
        y, np.concatenate(masks if plan.inner is None else [*masks, plan.inner.train])
    )
    scores = fits.score(learner.x)
    spread, reliability = None, np.nan
    if fits.directions is not None and plan.bootstrap is not None and plan.halves is not None:
        spread = bootstrap_spread(learner, y, fits, plan.bootstrap, plan.confidence_level)
        reliability = split_half_reliability(learner, y, fits, plan.halves)
    cone = np.nan
    if plan.jackknife is not None:
        directions = np.asarray(learner.leave_out(y, plan.jackknife, fits, 0).directions)
        cone = confidence_cone(directions, plan.confidence_level)
    fold_scores = scores[1 : 1 + n_splits].copy()
    inner_score = None
    if plan.inner is not None:
        inner_score = _inner_score(plan, scores[1 + n_splits :], plan.inner)
    null = None if plan.permuted is None else null_metrics(learner, plan.permuted, plan.scorer)
    out_of_fold = plan.scorer(fold_scores, plan.splits)
    return LayerProbe(fits, fold_scores, out_of_fold, inner_score, spread, reliability, cone, null)


def nested_best(layers: Sequence[LayerProbe], plan: ProbePlan) -> tuple[np.ndarray, np.ndarray]:
    """Let each split choose a layer on its training rows; return the choices and their scores."""
    chosen = np.array([layer.inner_score for layer in layers]).argmax(axis=0)
    scores = np.array([layers[layer].fold_scores[split] for split, layer in enumerate(chosen)])
    if not plan.scorer.has_threshold:
        return chosen, scores
    # Layers differ in scale, and the AUROC pools their scores.
    spread = np.std(scores, axis=1, where=plan.splits.train, keepdims=True)
    return chosen, scores / np.where(spread > 0, spread, 1)


def _inner_score(plan: ProbePlan, scores: np.ndarray, inner: InnerSplits) -> np.ndarray:
    y, scorer, values = plan.y, plan.scorer, np.zeros(len(plan.splits.train))
    for split in range(len(values)):
        checks, rows = np.nonzero(inner.test & (inner.owner == split)[:, None])
        if len(rows) and np.ptp(y[rows]):
            by_metric = scorer.many(y[rows][None], scores[inner.fit[checks], rows][None])
            values[split] = by_metric[scorer.metrics.index(scorer.tested[0]), 0]
    return values


def null_metrics(learner: Learner, permuted: np.ndarray, scorer: Scorer) -> np.ndarray:
    """Return (metric, draw) scores of probes that are refitted to (draw, row) labels."""
    parts = []
    for batch in batches(*permuted.shape):
        labels = permuted[batch]
        parts.append(scorer.many(labels, learner.null_scores(labels)))
    return np.concatenate(parts, axis=1)
