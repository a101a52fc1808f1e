"""All that `transfer` fits to its training sets, and scores on its test sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.methods import BINARY, CONTINUOUS, MULTICLASS
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ..engine.checks import require_trainable
from ..engine.metrics import JACKKNIFED, confusion, expected_scores, interval_of, side_estimate
from ..engine.sample import StoreSample
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.resampling import jackknife_within
from ..kernels.inference.retraining import Retrained, TrainingBlocks, retrained
from ..kernels.inference.scores import Scorer
from ..kernels.inference.units import Units
from ..kernels.learners.base import Fits, Learner, joined
from ..kernels.linalg.out_of_core import Matrix, take_rows
from ..kernels.targets.class_scores import count_confusions
from .method import Method, note_faults
from .transfer_sets import TransferSets

_ESTIMAND = "the method's score on the test set, on average over training samples this large"
_AS_FITTED = (
    "the score of these very probes on new groups; another training sample may differ far more"
)
_NULL = (
    "on average over training samples, the probe's scores {} (two-sided t test with a jackknife "
    "of the training groups; Holm over all cells)"
)
_UNRELATED = {
    BINARY: "do not differ between the test set's classes",
    MULTICLASS: "are no higher for a test row's own class than for the others",
    CONTINUOUS: "do not covary with the test set's target",
}


@dataclass(frozen=True)
class Training:
    """One training set, with its draws."""

    rows: np.ndarray
    bind: Callable[[Any], Learner]
    blocks: TrainingBlocks
    #: (draw, training row) labels.
    shuffled: np.ndarray

    @classmethod
    def draw(
        cls, sample: StoreSample, method: Method, rows: np.ndarray, n_shuffles: int
    ) -> Training:
        """Draw the jackknife and the shuffled labels of a mask of rows."""
        target, datasets = sample.target, sample.dataset_codes
        strata, rng = target.strata(datasets), sample.rng("jackknife")
        units = sample.units.subset(rows)
        if units.crossed:  # No shuffle keeps crossed units whole, and none is used in a test.
            units = Units(np.arange(units.n_rows))
        labels = target.subset(rows).permutations(
            units,
            datasets[rows],
            sample.splits.within(rows),
            n_shuffles,
            sample.rng("permutations"),
        )
        real_first = np.array_equal(labels[:1], sample.y[rows][None])
        blocks = TrainingBlocks.draw(sample.units, rows, strata, rng)
        shuffled = target.scrambled(labels[int(real_first) :], units, datasets[rows], rng)
        return cls(rows, method.bind(sample, rows), blocks, shuffled)


@dataclass(frozen=True)
class LayerTransfer:
    """One layer's probes by training set, and their scores by training and test set."""

    #: The probe on all training rows, and then the folds' if any cell needs them.
    fits: list[Fits]
    scores: list[list[Retrained]]
    #: (train, test, bound, metric): the range that probes from shuffled labels reach.
    shuffled: np.ndarray
    #: For many classes: the (train, test, true, predicted) counts.
    confusions: np.ndarray


@dataclass(frozen=True)
class TransferPlan:
    """The draws of every training set, fixed before any layer is read."""

    sample: StoreSample
    method: Method
    sets: TransferSets
    train: list[Training]
    #: (train, cell): whether the cell is scored fold by fold.
    cross_fitted: np.ndarray
    scorers: list[Scorer]
    hold_out_groups: bool
    n_shuffles: int

    @classmethod
    def make(
        cls,
        sample: StoreSample,
        method: Method,
        sets: TransferSets,
        hold_out_groups: bool = True,
        n_shuffles: int = 0,
    ) -> TransferPlan:
        """Make the draws, and refuse sets that cannot be trained fold by fold where they must."""
        trains, tests = list(sets.train.values()), list(sets.test.values())
        sample = method.learnable(sample, trains)
        overlap = sample.units.link if hold_out_groups else lambda a, b: (a & b).any()
        pairs = zip(trains, sets.scored_on, strict=True)
        cross_fitted = np.array([[overlap(rows, tests[k]) for k in own] for rows, own in pairs])
        for (name, rows), needed in zip(sets.train.items(), map(any, cross_fitted), strict=True):
            if needed:
                require_trainable(sample, excerpt(name), sample.splits.train & rows)
        drawn = [Training.draw(sample, method, rows, n_shuffles) for rows in trains]
        scorers = [sample.scorer(rows) for rows in tests]
        return cls(sample, method, sets, drawn, cross_fitted, scorers, hold_out_groups, n_shuffles)

    def run_layer(self, x: Matrix) -> LayerTransfer:
        """Fit and score every cell of one layer."""
        parts = (self._run_training(x, number) for number in range(len(self.train)))
        fits, scores, shuffled, confusions = zip(*parts, strict=True)
        return LayerTransfer(list(fits), list(scores), np.array(shuffled), np.array(confusions))

    def result(self, layers: list[LayerTransfer]) -> xr.Dataset:
        """Label the cells of all layers as a result."""
        sample, sets, target = self.sample, self.sets, self.sample.target
        for number in range(len(self.train)):
            note_faults(sample, [layer.fits[number].details for layer in layers])
        dims: dict[str, Any] = {
            "layer": sample.layers,
            "train": [*sets.train],
            "test": [*sets.test],
        }
        coords = sample.sizes("test", sets.test.values())
        if "leave_out" in sets.parameters:
            coords["train"] = ("test", dims.pop("train"))
        shape = tuple(map(len, dims.values()))
        cells = np.array([layer.scores for layer in layers], dtype=object).reshape(shape)
        shuffled = np.array([layer.shuffled for layer in layers]).reshape(*shape, 2, -1)
        metrics = {
            name: self._metric(name, cells, shuffled[..., number])
            for number, name in enumerate(target.null_values)
        }
        coords["cross_fitted"] = (tuple(dims)[1:], self.cross_fitted.reshape(shape[1:]))
        parameters = {"hold_out_groups": self.hold_out_groups, "n_resamples": self.n_shuffles}
        provenance = sample.provenance(
            coords, **self.method.record(), **parameters, **sets.parameters
        )
        extras = {}
        if target.kind == BINARY:
            gaps = np.array([cell.gap for cell in cells.flat]).reshape(*shape, -1)
            extras = side_estimate("gap", tuple(dims), gaps)
        elif target.kind == MULTICLASS:
            counts = np.array([layer.confusions for layer in layers])
            extras = confusion(target, tuple(dims), counts.reshape(*shape, *counts.shape[-2:]))
        return make_result("transfer", metrics, dims, provenance, extras)

    def _metric(self, name: str, cells: np.ndarray, shuffled: np.ndarray) -> Metric:
        """Label one metric of all cells, given the (..., bound) range of shuffled labels."""
        values, null = expected_scores(cells, name, self.sample.confidence_level), ""
        if self.n_shuffles:
            values["shuffled_low"], values["shuffled_high"] = np.moveaxis(shuffled, -1, 0)
        if name in self.scorers[0].tested:
            pvalue = np.vectorize(lambda cell: cell.pvalue_of(name))(cells)
            own = np.vectorize(lambda cell: cell.fitted[name].pvalue(either_side=True))
            values |= {
                "pvalue": pvalue,
                "pvalue_adjusted": holm(pvalue),
                "pvalue_fitted": own(cells),
            }
            null = _NULL.format(_UNRELATED[self.sample.target.kind])
        chance = np.vectorize(lambda cell: cell.fitted[name].chance)(cells)
        if name in self.scorers[0].only_as_fitted:
            return Metric(values, _AS_FITTED, interval_of(name), null, chance)
        return Metric(values, _ESTIMAND, f"{interval_of(name)}, {JACKKNIFED}", null, chance)

    def _run_training(self, x: Matrix, which: int) -> tuple[Any, ...]:
        """Fit one training set's probes, and return its part of each field of `LayerTransfer`."""
        training, by_fold = self.train[which], self.cross_fitted[which]
        scorers = [self.scorers[number] for number in self.sets.scored_on[which]]
        sample, splits, own = self.sample, self.sample.splits, training.rows
        learner, y = training.bind(take_rows(x, own)), sample.y[own]
        masks = np.vstack([own, *(splits.train if by_fold.any() else ())])[:, own]
        fits = learner.fit(y, masks)
        scores, tests = (
            fits.score(x),
            np.array([*self.sets.test.values()])[self.sets.scored_on[which]],
        )
        n_replicates = 1 + len(training.blocks.kept)

        def refit(judge: np.ndarray, tested: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            """Score rows by the replicates, and by the rivals, of the probe that judges each."""
            refitted = np.empty((n_replicates + len(training.shuffled), *scores.shape[1:]))
            # A probe has at most two rivals, and stands in for any that it lacks.
            rivals, contested = np.stack([scores[judge, np.arange(len(x))]] * 2), False
            for number in np.unique(judge[tested]):
                fewer = jackknife_within(masks[number], training.blocks.kept[:, own], y)
                probes = [learner.leave_out(y, fewer, fits, number)]
                if len(training.shuffled):
                    probes.append(learner.relabel(training.shuffled, masks[number]))
                rows = tested & (judge == number)
                refitted[:, rows] = joined(probes).score(take_rows(x, rows))
                if others := learner.rivals(y, masks[number]):
                    rivals[:, rows], contested = joined(others).score(take_rows(x, rows)), True
            return refitted, rivals if contested else None

        # A row is scored by the probe on all training rows, or by that of its fold; in two test
        # sets, it may be scored both ways.
        refits = {
            folded: refit((1 + splits.fold) * folded, tests[by_fold == folded].any(axis=0))
            for folded in np.unique(by_fold)
        }
        level, cells, ranges, confusions = sample.confidence_level, [], [], []
        for rows, scorer, folded in zip(tests, scorers, by_fold, strict=True):
            if sample.target.kind == MULTICLASS:
                judged = scores[(1 + splits.fold[rows]) * folded, np.flatnonzero(rows)]
                confusions.append(count_confusions(scorer.y, judged))
            if folded:
                fitted = scorer(scores[1:, rows][splits.used_by(rows)], splits.within(rows))
            else:
                fitted = scorer(scores[0, rows])
            refitted, rivals = refits[folded]
            replicates, by_chance = np.split(refitted[:, rows], [n_replicates])
            other = None if rivals is None else rivals[:, rows]
            cells.append(retrained(fitted, replicates, training.blocks, rows, scorer, level, other))
            ranges.append(_central_range(scorer, by_chance, level))
        return fits, cells, ranges, confusions


def _central_range(scorer: Scorer, scores: np.ndarray, level: float) -> np.ndarray:
    """Return the (bound, metric) range of (probe, row) predictions that one more would lie in."""
    if not len(scores):
        return np.full((2, len(scorer.metrics)), np.nan)
    shares = [(1 - level) / 2, (1 + level) / 2]
    return np.asarray(np.quantile(scorer.values(scores), shares, axis=1, method="weibull"))
