"""Audit probes for many classes and for numbers, in populations whose groups are drawn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ....core.errors import ProbestatsError, warn
from ...engine.options import as_seed
from ...engine.sample import StoreSample
from ...engine.selected_activations import SelectedActivations
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.retraining import Retrained
from ...kernels.inference.scores import Score
from ...kernels.inference.units import Units
from ...probes.method import Method
from ...probes.on_split import SplitFitting
from ...probes.probe_run import Fitting, ProbeRun
from ...probes.transfer_plan import TransferPlan
from ...probes.transfer_sets import TransferSets
from ..tally import COVERAGE, LEVEL, coverage, joint_range
from ..target_population import Drawn, TargetPopulation
from . import textbook
from .batch import UNSEEN, Batch, others_mean

_PERMUTATIONS = 19
_FOLDS, _WHOLE = slice(1, None), slice(1)


def check_target(batch: Batch, kind: str, method: str) -> None:
    """Cross-validated scores, and the two tests against chance."""
    people, chosen = _population(batch, kind), Method.of(method, kind=kind)
    for _ in range(batch.trials):
        with _trial(batch):
            drawn = people.draw(batch.rng)
            fitting = Fitting.make(_sample(batch, people, drawn), chosen, _PERMUTATIONS)
            null, run = (_run(fitting, x) for x in (drawn.unrelated, drawn.x))
            for name in run.layers[0].scores:
                pvalues = [one.chance_pvalues(name)[0][0] for one in (null, run)]
                _record_test(batch, f"test of {name}", null.layers[0].scores[name], *pvalues)
            _record_score_tests(batch, null, run)
            layer, shares = run.layers[0], run.plan.splits.test.mean(axis=1)
            _record(batch, layer.scores, people.true_scores(layer.fits, _FOLDS, shares))


def check_target_layers(batch: Batch, kind: str) -> None:
    """On three layers: the adjusted test, bands, ties, the nested score and paired differences."""
    people, method = _population(batch, kind), Method.of("mass_mean", kind=kind)
    for _ in range(batch.trials):
        with _trial(batch):
            drawn = people.draw(batch.rng)
            sample = _sample(batch, people, drawn, n_layers=len(people.x))
            null = _run(Fitting.make(sample, method, _PERMUTATIONS, nested=False), drawn.unrelated)
            lead = null.plan.scorer.tested[0]
            raw, adjusted = null.chance_pvalues(lead)
            batch.tally.null("some layer significant", adjusted.min(), raw.min())
            _record_layers(batch, people, _run(Fitting.make(sample, method, 0), drawn.x), lead)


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
    for _ in range(batch.trials):
        with _trial(batch):
            train, test = people.draw(batch.rng), people.draw(batch.rng)
            fitting = SplitFitting.on(_sample(batch, people, train, test, 2), method, 0, "dataset")
            run = _run(fitting, np.hstack([train.x, test.x]))
            _record_score_tests(batch, _run(fitting, np.hstack([train.x, test.unrelated])[:1]), run)
            layers = enumerate(run.layers)
            truths = [people.true_scores(one.fits, _WHOLE, np.ones(1), k) for k, one in layers]
            _record(batch, run.layers[0].scores, truths[0])
            for name, first in run.layers[0].scores.items():
                gap = run.sample.target.difference(first, run.layers[1].scores[name], fitted=False)
                truth, floor = truths[0][name] - truths[1][name], 2 * UNSEEN * first.resolution
                batch.tally.interval(f"{name} difference", gap.tested(LEVEL), truth, floor=floor)


def check_target_transfer(batch: Batch, kind: str) -> None:
    """The expected score on a topic that was left out, or R² as fitted; and two nulls."""
    people, method = _population(batch, kind), Method.of("mass_mean", kind=kind)
    other = replace(people.other or people, n_groups=people.n_groups)
    cells: list[Retrained] = []
    truths: list[dict[str, float]] = []
    for _ in range(batch.trials):
        with _trial(batch):
            train, test = people.draw(batch.rng), other.draw(batch.rng)
            sample = _sample(batch, people, train, test)
            plan = TransferPlan.make(
                sample, method, TransferSets.of_datasets(sample, "train", "test")
            )
            cases = (train.x, test.x), (train.unrelated, test.x), (train.x, test.unrelated)
            real, *nulls = (plan.run_layer(np.vstack([a[0], b[0]], dtype=float)) for a, b in cases)
            for side, null in zip(("training", "test"), nulls, strict=True):
                batch.tally.null(f"random {side} labels", null.scores[0][0].pvalue)
            batch.tally.alternative("random training labels", real.scores[0][0].pvalue)
            cells.append(real.scores[0][0])
            truths.append(other.true_scores(real.fits[0], _WHOLE, np.ones(1)))
    for name in truths[0] if len(truths) > 1 else ():
        own = np.array([truth[name] for truth in truths])
        expected = own if name in plan.scorers[0].only_as_fitted else others_mean(own)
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


def _sample(
    batch: Batch,
    people: TargetPopulation,
    train: Drawn,
    test: Drawn | None = None,
    n_layers: int = 1,
) -> StoreSample:
    """Return the sample that `select` would make of drawn rows, in the data sets of their names."""
    parts = {"train": train} | ({} if test is None else {"test": test})
    table = pd.concat(
        [
            pd.DataFrame({"dataset": name, "value": own.y, "group": own.group})
            for name, own in parts.items()
        ],
        ignore_index=True,
    )
    rows = table.index.to_numpy()
    units = Units(table.groupby(["dataset", "group"]).ngroup().to_numpy() if batch.groups else rows)
    # The trials hand each layer over themselves, so nothing is read.
    unread = SelectedActivations(xr.Dataset(), rows, [""] * len(rows), list(range(n_layers)))
    target, seed = people.target(table["value"].to_numpy()), as_seed(batch.rng)
    return StoreSample(table, units, "group", "group", LEVEL, {}, seed, target, [], unread, None)


def _run(fitting: Fitting, x: np.ndarray) -> ProbeRun:
    """Fit the sample's layers of (layer, row, feature) activations."""
    return fitting.run(
        [fitting.layer(own.astype(float)) for own in x[: len(fitting.sample.layers)]]
    )


def _record_score_tests(batch: Batch, null: ProbeRun, run: ProbeRun) -> None:
    for name, score in null.layers[0].scores.items():
        pvalues = score.pvalue(), run.layers[0].scores[name].pvalue()
        _record_test(batch, f"score test of {name}", score, *pvalues)


def _record_test(batch: Batch, name: str, by_chance: Score, null: float, real: float) -> None:
    batch.tally.null(name, null, cluster_t=textbook.cluster_test(by_chance))
    batch.tally.alternative(name, real)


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
