"""Audit probes for many classes and for numbers, in populations whose groups are drawn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from ....core.errors import ProbestatsError, warn
from ....core.methods import CONTINUOUS
from ...engine.sample import StoreSample
from ...engine.select import select
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.retraining import Retrained
from ...kernels.inference.scores import Score
from ...probes.method import Method
from ...probes.on_split import SplitFitting
from ...probes.probe_run import Fitting, ProbeRun
from ...probes.transfer_plan import TransferPlan
from ...probes.transfer_sets import TransferSets
from ..tally import COVERAGE, LEVEL, coverage, joint_range
from ..target_population import TargetPopulation
from . import textbook
from .batch import UNSEEN, Batch, others_mean

_PERMUTATIONS = 19
_FOLDS, _WHOLE = slice(1, None), slice(1)


def check_target(batch: Batch, kind: str, method: str) -> None:
    """Cross-validated scores, and the two tests against chance."""
    people, chosen = _population(batch, kind), Method.of(method, kind=kind)
    for null in [True, False] * batch.trials:
        with _trial(batch):
            sample = _sample(batch, people, people.rows(batch.rng, null=null))
            run = _run(Fitting.make(sample, chosen, _PERMUTATIONS))
            layer, shares = run.layers[0], run.plan.splits.test.mean(axis=1)
            for name, score in layer.scores.items():
                tests = {"test": run.chance_pvalues(name)[0][0], "score test": score.pvalue()}
                for test, pvalue in tests.items():
                    if null:
                        rival = textbook.cluster_test(score)
                        batch.tally.null(f"{test} of {name}", pvalue, cluster_t=rival)
                    else:
                        batch.tally.alternative(f"{test} of {name}", pvalue)
            if not null:
                _record(batch, layer.scores, people.true_scores(layer.fits, _FOLDS, shares))


def check_target_layers(batch: Batch, kind: str) -> None:
    """On three layers: the adjusted test, bands, ties, the nested score and paired differences."""
    people, method = _population(batch, kind), Method.of("mass_mean", kind=kind)
    for null in [True, False] * batch.trials:
        with _trial(batch):
            sample = _sample(batch, people, people.rows(batch.rng, null=null), len(people.x))
            run = _run(Fitting.make(sample, method, _PERMUTATIONS * null, nested=not null))
            lead = run.plan.scorer.tested[0]
            if null:
                raw, adjusted = run.chance_pvalues(lead)
                batch.tally.null("some layer significant", adjusted.min(), raw.min())
            else:
                _record_layers(batch, people, run, lead)


def _record_layers(batch: Batch, people: TargetPopulation, run: ProbeRun, lead: str) -> None:
    splits, target = run.plan.splits, run.sample.target
    folds, shares = slice(1, 1 + len(splits.test)), splits.test.mean(axis=1)
    predicted = np.array(
        [people.predictions(one.fits, folds, k) for k, one in enumerate(run.layers)]
    )
    truths = [people.scores_of(own, shares) for own in predicted]
    across, true = run.across_layers(lead), np.array([truth[lead] for truth in truths])
    scores, band = [layer.scores[lead] for layer in run.layers], ("band_low", "band_high")
    batch.tally.add(
        "band",
        COVERAGE,
        oracle=joint_range,
        errors=[score.value for score in scores] - true,
        rate=coverage([across[end] for end in band], true).min(),
        size=np.mean(across["band_high"] - across["band_low"]),
        floor=UNSEEN * scores[0].resolution,
    )
    batch.tally.null("best layer not tied", float(across["tied_for_best"][true.argmax()]))
    best, number = run.best_layer(), run.plan.scorer.metrics.index(lead)
    picks = best["chosen_layer"][1][splits.test.argmax(axis=1)]
    truth = people.scores_of(predicted[picks, np.arange(len(picks))], shares)[lead]
    nested = (best[f"best_layer_{end}"][1][number] for end in ("estimate", "low", "high"))
    floor = UNSEEN * scores[0].resolution
    batch.tally.interval(f"nested best {lead}", Estimate(*nested), truth, floor=floor)
    for name in truths[0]:
        first, second = (layer.scores[name] for layer in run.layers[:2])
        gap = target.difference(first, second)
        plain = textbook.cluster_t(gap.value, first.influence - second.influence)
        truth = truths[0][name] - truths[1][name]
        batch.tally.interval(f"{name} difference", gap.tested(LEVEL), truth, None, plain, 2 * floor)


def check_target_split(batch: Batch, kind: str) -> None:
    """One fitted probe on new groups, as a fixed split and `apply_probe` score it; and two."""
    people, method = _population(batch, kind), Method.of("mass_mean", kind=kind)
    for null in [True, False] * batch.trials:
        with _trial(batch):
            sides = people.rows(batch.rng), people.rows(batch.rng, null=null)
            sample = _sample(batch, people, _joined(*sides, "is_test"), 2 - null)
            run = _run(SplitFitting.on(sample, method, 0, "is_test"))
            if null:
                for name, score in run.layers[0].scores.items():
                    rival = textbook.cluster_test(score)
                    batch.tally.null(f"score test of {name}", score.pvalue(), cluster_t=rival)
                continue
            layers = enumerate(run.layers)
            truths = [people.true_scores(one.fits, _WHOLE, np.ones(1), k) for k, one in layers]
            _record(batch, run.layers[0].scores, truths[0])
            for name, first in run.layers[0].scores.items():
                batch.tally.alternative(f"score test of {name}", first.pvalue())
                gap = sample.target.difference(first, run.layers[1].scores[name], fitted=False)
                truth, floor = truths[0][name] - truths[1][name], 2 * UNSEEN * first.resolution
                batch.tally.interval(f"{name} difference", gap.tested(LEVEL), truth, floor=floor)


def check_target_transfer(batch: Batch, kind: str) -> None:
    """The expected score on a topic that was left out, and its test under two nulls."""
    people, method = _population(batch, kind), Method.of("mass_mean", kind=kind)
    other = replace(people.other or people, n_groups=people.n_groups)
    nulls = ("random training labels", "random test labels")
    cells: list[Retrained] = []
    truths: list[dict[str, float]] = []
    for case in [*nulls, "real"] * batch.trials:
        with _trial(batch):
            trained = people.rows(batch.rng, null=case == nulls[0])
            table = _joined(trained, other.rows(batch.rng, null=case == nulls[1]), "is_other")
            sample = _sample(batch, people, table.assign(dataset=table["is_other"].astype(str)))
            sets = TransferSets.of_datasets(sample, "False", "True")
            layer = TransferPlan.make(sample, method, sets).run_layer(sample.activations.load(0))
            cell = layer.scores[0][0]
            if case in nulls:
                batch.tally.null(case, cell.pvalue)
                continue
            batch.tally.alternative(nulls[0], cell.pvalue)
            cells.append(cell)
            truths.append(other.true_scores(layer.fits[0], _WHOLE, np.ones(1)))
    for name in truths[0] if len(truths) > 1 else ():
        expected = others_mean(np.array([truth[name] for truth in truths]))
        for cell, truth in zip(cells, expected, strict=True):
            _record(batch, {name: cell.fitted[name]}, {name: truth}, cell.expected)


def _population(batch: Batch, kind: str) -> TargetPopulation:
    if isinstance(batch.source, TargetPopulation):
        return batch.source
    return TargetPopulation.of_world(batch.simulated, batch.rng, kind)


@contextmanager
def _trial(batch: Batch) -> Iterator[None]:
    """Run one trial. A small sample can lack a class, and to refuse it is to warn."""
    batch.warnings.begin(1)
    try:
        yield
    except ProbestatsError as refusal:
        warn(str(refusal))


def _joined(first: pd.DataFrame, second: pd.DataFrame, name: str) -> pd.DataFrame:
    """Stack two drawn tables with their groups apart, and mark the second in a column."""
    second = second.assign(group=second["group"] + len(first), **{name: True})
    return pd.concat([first.assign(**{name: False}), second], ignore_index=True)


def _sample(
    batch: Batch, people: TargetPopulation, table: pd.DataFrame, n_layers: int = 1
) -> StoreSample:
    if (
        people.kind != CONTINUOUS
        and np.bincount(table["value"]).astype(bool).sum() <= people.y.max()
    ):
        raise ProbestatsError("The sample lacks a class.")
    choose = partial(select, groups=batch.groups, rng=batch.rng, target="value", kind=people.kind)
    return choose(people.store(table, n_layers))


def _run(fitting: Fitting) -> ProbeRun:
    sample = fitting.sample
    return fitting.run([fitting.layer(sample.activations.load(layer)) for layer in sample.layers])


def _record(
    batch: Batch,
    scores: dict[str, Score],
    truth: dict[str, float],
    estimates: dict[str, Estimate] | None = None,
) -> None:
    """Record scores, or other ``estimates`` of them, beside the cluster t."""
    for name, score in scores.items():
        estimate = estimates[name] if estimates else score.estimate(LEVEL)
        plain = textbook.cluster_t(score.value, score.influence)
        batch.tally.interval(name, estimate, truth[name], None, plain, UNSEEN * score.resolution)
