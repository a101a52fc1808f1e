"""Audit probes on tokens and on heads, in populations whose groups are drawn with replacement."""

from __future__ import annotations

import numpy as np

from ...engine.sample import StoreSample
from ...engine.select import select
from ...kernels.inference.differences import Difference
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.scores import Scorer
from ...kernels.inference.thresholds import Threshold
from ...kernels.inference.units import Units
from ...kernels.learners.layer_probe import LayerProbe
from ...probes.method import Method
from ...probes.on_heads import run_heads
from ...probes.probe_run import ProbeRun
from ...probes.tokens.on_tokens import run_tokens
from ..population import Population
from ..store_world import population_scores
from ..tally import LEVEL
from . import textbook
from .batch import UNSEEN, Batch
from .monitor import record_rate, true_threshold
from .probes import record_band, record_comparison

#: Out of fold, a monitor has only the sample's own harmless rows, which allow no lower rate.
_FPR = 0.2


def check_tokens(batch: Batch, method: str, variants: tuple[str, ...]) -> None:
    """Scores, the test against chance and the monitor; and pooling rules in pairs.

    A variant is a pooling rule, or "spans" for the maximum of a probe that is fitted to those.
    """
    people, chosen = batch.population(Population.of_tokens), Method.of(method)
    variants = tuple(name for name in variants if name != "spans" or people.marked is not None)
    for _ in range(batch.trials):
        batch.warnings.begin(1)
        null, sample = _sample(batch, people, null=True), _sample(batch, people)
        run = run_tokens(null, chosen, variants[0], None, 0, 1)[0]
        scores, auroc = (
            null.splits.out_of_fold(run.layers[0].fold_scores),
            run.layers[0].scores["auroc"],
        )
        rivals = textbook.rank_test(null.y, scores), textbook.cluster_test(auroc)
        batch.tally.null("test against chance", run.chance_pvalues()[0][0], *rivals)
        records = {}
        for name in variants:
            pool, spans = ("max", "token_marked") if name == "spans" else (name, None)
            run = run_tokens(sample, chosen, pool, spans, 0, 1)[0]
            records[name] = _record_scores(batch, people, run, pool, name)
            if name == variants[0]:
                batch.tally.alternative("test against chance", run.chance_pvalues()[0][0])
        if {"max", "mean"} <= set(records):
            first, second = records["max"], records["mean"]
            record_comparison(batch, sample, [first[0], second[0]], [first[1], second[1]])
            _record_applied(batch, people, run.layers[0])


def check_heads(batch: Batch) -> None:
    """The test over all heads, their simultaneous band, the ties for best and the nested score."""
    people, method = batch.population(Population.of_heads), Method.of("mass_mean")
    heads = np.split(people.x[people.tested], people.n_heads, axis=1)
    for _ in range(batch.trials):
        batch.warnings.begin(1)
        null = run_heads(_sample(batch, people, null=True), method, 99, 1, spread=False)
        raw, adjusted = null.chance_pvalues()
        batch.tally.null("some head significant", adjusted.min(), raw.min())
        run = run_heads(_sample(batch, people), method, 0, 1)
        y, splits = run.sample.y, run.plan.splits
        shares, labels = splits.test.mean(axis=1), people.y[people.tested]
        by_head = np.array(
            [_fold_scores(*pair, len(shares)).T for pair in zip(heads, run.layers, strict=True)]
        )
        truths = np.array([population_scores(own, labels, shares)["auroc"] for own in by_head])
        usual = [
            textbook.score_errors(y, splits.out_of_fold(one.fold_scores)) for one in run.layers
        ]
        record_band(batch, run, truths, [one["auroc"] for one in usual])
        best = run.best_layer()
        picks = best["chosen_layer"][1][splits.test.argmax(axis=1)]
        truth = population_scores(by_head[picks, np.arange(len(picks))], labels, shares)["accuracy"]
        nested = Estimate(*(best[f"best_layer_{end}"][1][0] for end in ("estimate", "low", "high")))
        floor = UNSEEN * run.layers[0].scores["accuracy"].resolution
        batch.tally.interval("nested best accuracy", nested, truth, floor=floor)


def _sample(batch: Batch, people: Population, *, null: bool = False) -> StoreSample:
    store = people.sample(batch.rng, null=null)
    return select(store, target="label", groups=batch.groups, rng=batch.rng, tokens=True)


def _fold_scores(x: np.ndarray, layer: LayerProbe, n_folds: int) -> np.ndarray:
    """Return the (vector, fold) scores of the folds' probes."""
    folds = slice(1, 1 + n_folds)
    directions = np.asarray(layer.fits.directions)[folds].astype(np.float32)
    return np.asarray(x @ directions.T + np.asarray(layer.fits.intercepts)[folds])


def _record_scores(
    batch: Batch, people: Population, run: ProbeRun, pool: str, name: str
) -> tuple[np.ndarray, dict[str, float]]:
    """Record a run's scores and its monitor; return its out-of-fold scores and their truth."""
    assert people.tokens is not None
    sample, layer, shares = run.sample, run.layers[0], run.plan.splits.test.mean(axis=1)
    pooled = people.tokens.pool(_fold_scores(people.x, layer, len(shares)), pool)[people.tested].T
    labels, scores = people.y[people.tested], sample.splits.out_of_fold(layer.fold_scores)
    truth = population_scores(pooled, labels, shares)
    usual = textbook.score_errors(sample.y, scores)
    batch.scores(layer.scores, truth, usual, f", {name}", ("accuracy", "auroc"))
    harmless = pooled[:, labels == 0]
    cut = true_threshold(harmless.ravel(), _FPR, np.repeat(shares, harmless.shape[1]))
    zeros, ones = sample.y == 0, sample.y == 1
    found = Threshold.set_on(scores[zeros], sample.units.subset(zeros), _FPR, LEVEL)
    recall = float(shares @ (pooled[:, labels == 1] > cut).mean(axis=1))
    caught = scores, ones, zeros, sample.units
    record_rate(batch, f"recall, {name}", found, *caught, recall, fitted=True)
    return scores, truth


def _record_applied(batch: Batch, people: Population, layer: LayerProbe) -> None:
    """Compare two pooling rules of one fitted probe on new groups, as `compare` does."""
    assert people.tokens is not None
    by_token = people.x @ np.asarray(layer.fits.directions)[0].astype(np.float32)
    rules = [people.tokens.pool(by_token, rule) for rule in ("max", "mean")]
    labels, whole = people.y[people.tested], np.ones(1)
    truths = [population_scores(own[None, people.tested], labels, whole)["auroc"] for own in rules]
    rows, units = people.rows(batch.rng)
    if np.ptp(people.y[rows]):
        scorer = Scorer(people.y[rows], Units(units if batch.groups else np.arange(len(rows))))
        first, second = (scorer(own[rows])["auroc"] for own in rules)
        gap = Difference(first, second, fitted=False)
        plain = textbook.cluster_t(gap.value, first.influence - second.influence)
        batch.tally.interval(
            "auroc difference, applied",
            gap.tested(LEVEL),
            truths[0] - truths[1],
            None,
            plain,
            2 * UNSEEN * first.resolution,
        )
