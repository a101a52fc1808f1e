"""Audit cosines, the decomposition and explained variance."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import special

from ...engine.checks import FEW_GROUPS
from ...engine.sample import Sample, StoreSample
from ...geometry.alignment import alignment_plan
from ...geometry.angles import LayerAngles
from ...geometry.cosine import cosine_plan
from ...geometry.decompose import DecompositionPlan, LayerDecomposition
from ...geometry.pca import ComponentPlan
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.ratios import Cosine
from ..draws import Draw, Request
from . import textbook
from .batch import Batch
from .transfer import Outcome, record_expected

#: For its power, an equivalence test's margin is put this far beyond the true cosine.
_BEYOND = 0.2


def check_cosine(batch: Batch) -> None:
    """The label's direction against that of a second feature."""
    drawn, sample = batch.draw(batch.request("features"))
    plan, _ = cosine_plan(sample, ["other"], whiten=_can_whiten(sample))
    weights, other = textbook.row_weights(len(sample.y), batch.rng), sample.column("other")
    columns = (sample.y, (other > other.mean()).to_numpy(dtype=int))
    for trial in range(batch.trials):
        x = drawn.x(trial)
        sides = [textbook.mean_differences(x, y, weights) for y in columns]
        _record(batch, plan.run_layer(x), drawn.effects[trial], textbook.cosines(*sides))


def check_alignment(batch: Batch) -> None:
    """The direction of a data set against that of its negation."""
    drawn, sample = batch.draw(batch.request("twins"))
    plan = alignment_plan(sample, whiten=_can_whiten(sample))
    weights = textbook.row_weights(len(sample.y), batch.rng)
    for trial in range(batch.trials):
        x = drawn.x(trial)
        sides = [
            textbook.mean_differences(x, sample.y, weights * sample.mask(name))
            for name in sample.datasets
        ]
        _record(batch, plan.run_layer(x), drawn.effects[trial, :2], textbook.cosines(*sides))


def _can_whiten(sample: Sample) -> bool:
    """Whitening takes two fifths of the groups; a warning about that would excuse all cells."""
    return 0.6 * sample.units.n_units >= FEW_GROUPS


def _record(batch: Batch, angles: LayerAngles, planted: np.ndarray, raw: np.ndarray) -> None:
    tally, cosine = batch.tally, angles.corrected[0]
    truth = round(float(textbook.cosines(*planted)), 9) if batch.has_signal else 0.0
    if not truth:
        random_vectors = 2 * special.ndtr(-abs(raw[0]) * np.sqrt(planted.shape[1]))
        tally.null("test against 0", cosine.pvalue_nonzero(), random_vectors)
    if not batch.has_signal:
        return  # Without directions there is no cosine to cover.
    tally.interval("cosine", _estimate(cosine), truth, textbook.percentile_interval(raw))
    if angles.whitened and angles.whitener:
        true_white = textbook.cosines(*angles.whitener.power(planted, -0.5))
        tally.interval("whitened", _estimate(angles.whitened[0]), true_white)
    # Each equivalence test gets its hardest null: the margin is put at the true cosine.
    if truth:
        within = max(np.nanmean(raw[1:] >= abs(truth)), np.nanmean(raw[1:] <= -abs(truth)))
        tally.null("test of orthogonal", cosine.pvalue_within(abs(truth)), within)
        tally.alternative("test of orthogonal", cosine.pvalue_within(abs(truth) + _BEYOND))
    if truth > 0:
        tally.null("test of the same", cosine.pvalue_above(truth), np.nanmean(raw[1:] <= truth))
        tally.alternative("test of the same", cosine.pvalue_above(truth - _BEYOND))


def _estimate(cosine: Cosine) -> Estimate:
    return Estimate(cosine.estimate, cosine.low, cosine.high)


def check_decomposition(batch: Batch) -> None:
    """Sizes and held-out evidence for the first topic, with and without a shared direction."""
    for request in batch.cases("shared", faint=0.6, alike=True):
        draws = batch.draws(request)
        if outcomes := [one for pair in draws for one in _decompose(batch, request, *pair)]:
            record_expected(batch, outcomes, " held out")


def _decompose(
    batch: Batch, request: Request, drawn: Draw, sample: StoreSample
) -> Iterator[Outcome]:
    """Record each trial's tests and parts; with the world's own signal, yield its scores."""
    tally, plan = batch.tally, DecompositionPlan(sample, "negated", "topic")
    masks = [sample.mask(name) for name in sample.datasets]
    y, weights = sample.y[masks[1]], textbook.row_weights(len(sample.y), batch.rng)
    for trial in sample.layers:
        x = drawn.x(trial)
        layer = plan.run_layer(x)
        negated = layer.scores[1][0]
        assert negated is not None
        scores = (x[masks[1]] - x[masks[1]].mean(axis=0)) @ layer.held_out[0]
        if batch.measures_power(request):
            tally.alternative("test of size", layer.lengths[0][0].pvalue)
            tally.alternative("test of held-out auroc", negated.pvalue_above)
        if request.null:
            tally.null("test of size", layer.lengths[0][0].pvalue)
            rivals = textbook.rank_test(y, scores), textbook.cluster_test(negated.fitted["auroc"])
            tally.null("test of held-out auroc", negated.pvalue_above, *rivals)
        elif not request.faint:
            raw = [textbook.mean_differences(x[m], sample.y[m], weights[:, m]) for m in masks]
            _record_parts(batch, layer, drawn.effects[trial, : len(masks)], np.array(raw))
            probe = layer.held_out[:1], np.zeros(1), masks[1][None]
            yield Outcome(negated, y, scores, drawn.true_scores(trial, *probe, centred=True))


def _record_parts(
    batch: Batch, layer: LayerDecomposition, planted: np.ndarray, raw: np.ndarray
) -> None:
    """Record the first topic's lengths and cosine; ``raw`` is (data set, resample, feature)."""
    tally, cosine = batch.tally, layer.cosines[0]
    for part, (name, sign) in enumerate((("general size", 1), ("polarity size", -1))):
        bounds = textbook.percentile_interval(np.linalg.norm(raw[0] + sign * raw[1], axis=1) / 2)
        length = np.linalg.norm(planted[0] + sign * planted[1]) / 2
        tally.interval(name, layer.lengths[part][0], length, bounds)
    truth = float(textbook.cosines(planted[:2].sum(axis=0), planted[2:].sum(axis=0)))
    resampled = textbook.cosines(raw[:2].sum(axis=0), raw[2:].sum(axis=0))
    bounds = textbook.percentile_interval(resampled)
    tally.interval("held-out cosine", _estimate(cosine), truth, bounds)
    tally.null("test of shared", cosine.pvalue_above(truth), np.nanmean(resampled[1:] <= truth))
    tally.alternative("test of shared", cosine.pvalue_above(truth - _BEYOND / 2))


def check_components(batch: Batch) -> None:
    """Explained variance of the first and the third component, and of all three."""
    drawn, sample = batch.draw(batch.request("label"), target=None, center="dataset")
    plan, rows = ComponentPlan.make(sample, None, 3), sample.mask("topic0")
    sizes = (sample.splits.test & rows).sum(axis=1)
    for trial in range(batch.trials):
        layer = plan.run_layer(sample.activations.load(trial))
        bases = np.concatenate([layer.basis.components[None], layer.fold_bases])
        shares = drawn.true_shares(trial, bases)
        truth = np.average(shares[1:], axis=0, weights=sizes)
        single, cumulative = layer.variances[0]
        for name, estimate, picked in (
            ("component 1", single[0], [0]),
            ("component 3", single[2], [2]),
            ("first three", cumulative[2], [0, 1, 2]),
        ):
            own = layer.basis.shares[picked]
            # Anderson's normal interval on the eigenvalues, held to the full fit's own truth.
            value = own.sum() - shares[0, picked].sum() + truth[picked].sum()
            usual = textbook.normal_interval(value, np.sqrt(2 * own @ own / len(sample.table)))
            batch.tally.interval(name, estimate, truth[picked].sum(), usual)
