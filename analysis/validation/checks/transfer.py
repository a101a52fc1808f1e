"""Audit transfer: its intervals on the method's expected score, and its test under each null."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...kernels.inference.retraining import Retrained
from ...kernels.inference.scores import CHANCE
from ...probes.method import Method
from ...probes.transfer_plan import TransferPlan
from ...probes.transfer_sets import TransferSets
from ..draws import Draw, Request
from ..worlds import World
from . import textbook
from .batch import Batch, others_mean, true_scores

#: How a test set stands to the first data set.
_PLACES = {"topic1": "new", "neg_topic0": "twin", "topic0": "own"}
_RANDOM_TRAINING, _SHOWN = "random training labels", ("accuracy", "auroc")


class Outcome(NamedTuple):
    """One trial's scores on one test set."""

    cell: Retrained
    y: np.ndarray
    scores: np.ndarray
    #: By metric, what the probes as fitted truly score.
    truth: dict[str, float]


def check_transfer(batch: Batch, method: str) -> None:
    """A probe on a new data set, on its training set's twin, and on the training set itself."""
    if batch.has_signal:
        check_intervals(batch, method)
    _check_nulls(batch, method)


def check_intervals(batch: Batch, method: str) -> None:
    """The intervals under the world's own signal, as expected and as fitted."""
    chosen, train, apart = _roles(batch, method)
    request = batch.request("transfer", alike=True)
    tests = apart if len(train) > 1 else [*apart, "topic0"]
    for name, outcomes in _outcomes(batch, chosen, train, request, tests):
        record_expected(batch, outcomes, f", {_PLACES[name]}")
        for cell, y, scores, truth in outcomes if name != "topic0" else ():
            usual = textbook.score_errors(y, scores)
            batch.scores(cell.fitted, truth, usual, f" as fitted, {_PLACES[name]}", ("auroc",))
        if batch.measures_power(request) and name in apart[:1]:
            _record_power(batch, _PLACES[name], outcomes)


def _check_nulls(batch: Batch, method: str) -> None:
    chosen, train, apart = _roles(batch, method)
    if not apart:
        return
    run = partial(_outcomes, batch, chosen, train)
    # Cross-fitting costs six times the fits, so the slower methods meet their nulls in one place.
    tests = apart if chosen.traits.streams else apart[:1]
    nulls = {
        _RANDOM_TRAINING: batch.request("transfer", scrambled=train),
        "random test labels": batch.request("transfer", scrambled=tuple(tests)),
    }
    if isinstance(batch.world, World):
        for name, outcomes in run(batch.request("transfer", faint=1.0), tests[:1]):
            _record_power(batch, _PLACES[name], outcomes)
        if batch.has_signal:
            nulls["orthogonal directions"] = batch.request("orthogonal")
    for null, request in nulls.items():
        for name, outcomes in run(request, tests):
            for one in outcomes:
                _record_null(batch, f"{null}, {_PLACES[name]}", one)
                if (null, name) == (_RANDOM_TRAINING, tests[0]):
                    _record_scores(batch, one, {"auroc": CHANCE}, " from random labels")


def _roles(batch: Batch, method: str) -> tuple[Method, tuple[str, ...], list[str]]:
    """Return the method, the data sets that it trains on, and the others."""
    chosen, names = Method.of(method), batch.datasets("transfer")
    paired = chosen.traits.needs_pairs or chosen.traits.needs_negations
    train = ("topic0", "neg_topic0") if paired else ("topic0",)
    return chosen, train, [name for name in _PLACES if name in names and name not in train]


def _record_power(batch: Batch, place: str, outcomes: list[Outcome]) -> None:
    for one in outcomes:
        batch.tally.alternative(f"{_RANDOM_TRAINING}, {place}", one.cell.pvalue)


def _record_null(batch: Batch, quantity: str, one: Outcome) -> None:
    rivals = textbook.rank_test(one.y, one.scores), textbook.cluster_test(one.cell.fitted["auroc"])
    batch.tally.null(quantity, one.cell.pvalue, *(2 * min(p, 1 - p) for p in rivals))


def _record_scores(batch: Batch, one: Outcome, expected: dict[str, float], suffix: str) -> None:
    usual = textbook.score_errors(one.y, one.scores)
    batch.scores(one.cell.fitted, expected, usual, suffix, tuple(expected), one.cell.expected)


def record_expected(batch: Batch, outcomes: Sequence[Outcome], suffix: str) -> None:
    """Hold each trial's interval to the mean true score of the other trials' probes."""
    truths = others_mean(np.array([[one.truth[name] for name in _SHOWN] for one in outcomes]))
    for one, truth in zip(outcomes, truths, strict=True):
        _record_scores(batch, one, dict(zip(_SHOWN, truth, strict=True)), suffix)


def _outcomes(
    batch: Batch, method: Method, train: Sequence[str], request: Request, tests: Sequence[str]
) -> Iterator[tuple[str, list[Outcome]]]:
    """Run the trials, and yield each test set's name and outcomes."""
    outcomes: list[list[Outcome]] = [[] for _ in tests]
    center = "train" if method.traits.needs_negations else "dataset"
    for drawn, sample in batch.draws(request, center=center):
        plan = TransferPlan.make(sample, method, TransferSets.of_datasets(sample, [train], tests))
        for trial in sample.layers:
            for own, one in zip(outcomes, _trial(drawn, plan, trial, request.alike), strict=True):
                own.append(one)
    return zip(tests, outcomes, strict=True)


def _trial(drawn: Draw, plan: TransferPlan, trial: int, with_truth: bool) -> Iterator[Outcome]:
    sample, x = plan.sample, plan.sample.activations.load(trial)
    layer = plan.run_layer(x)
    fits, all_scores = layer.fits[0], layer.fits[0].score(x)
    centred = sample.center == "dataset"
    for number, rows in enumerate(plan.sets.test.values()):
        probes, masks = slice(1), rows[None]
        if plan.cross_fitted[0, number]:
            probes, masks = slice(1, None), sample.splits.test & rows
        truth = (
            true_scores(drawn, trial, fits, probes, masks, centred=centred) if with_truth else {}
        )
        scores = (all_scores[probes] * masks).sum(axis=0)[rows]
        yield Outcome(layer.scores[0][number], sample.y[rows], scores, truth)
