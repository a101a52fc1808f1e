"""Which rows train and which test in `transfer`, and all that is fitted to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.table import with_commas
from ...core.text.messages import excerpt
from ..engine.checks import require_centrable, require_classes, require_trainable
from ..engine.metrics import RETRAINED, expected_scores, side_estimate
from ..engine.options import Names, as_list
from ..engine.sample import StoreSample, union_of
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.resampling import jackknife_within
from ..kernels.inference.retraining import Retrained, TrainingBlocks, retrained
from ..kernels.inference.scores import Scorer
from ..kernels.inference.units import Units
from ..kernels.learners.base import Fits, Learner, joined
from ..kernels.linalg.out_of_core import Matrix, take_rows
from .method import Method, note_faults

_NULL = (
    "on average over training samples, the probe's scores do not differ between the test set's "
    "classes (two-sided t test with a jackknife of the training groups; Holm over all cells)"
)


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
        return cls(rows, method.bind(sample, rows), blocks, labels[int(real_first) :])


@dataclass(frozen=True)
class LayerTransfer:
    """One layer's probes by training set, and their scores by training and test set."""

    #: The probe on all training rows, and then the folds' if any cell needs them.
    fits: list[Fits]
    scores: list[list[Retrained]]
    #: (train, test, bound, metric): the range that probes from shuffled labels reach.
    shuffled: np.ndarray


@dataclass(frozen=True)
class TransferPlan:
    """Which rows train and which test, fixed before any layer is read."""

    sample: StoreSample
    method: Method
    train: dict[str, Training]
    test: dict[str, np.ndarray]
    #: (train, test): whether the cell is scored fold by fold.
    cross_fitted: np.ndarray
    scorers: list[Scorer]
    hold_out_groups: bool
    n_shuffles: int

    @classmethod
    def make(
        cls,
        sample: StoreSample,
        method: Method,
        train: Sequence[str | Sequence[str]] | str | None,
        test: Names,
        hold_out_groups: bool = True,
        n_shuffles: int = 0,
    ) -> TransferPlan:
        """Resolve the names, and refuse sets that cannot be trained or scored."""
        mixed = [name for name in sample.datasets if sample.target.varies(sample.mask(name))]
        if mixed != sample.datasets:
            require_centrable(sample)
            sample.caution("Data sets with one class only cannot be scored alone, and were not.")
        default = mixed or sample.datasets
        unions = [sample.union(entry) for entry in _listed(train, default, sample.datasets)]
        trains = {"+".join(union): sample.mask(union) for union in unions}
        sample = method.learnable(sample, list(trains.values()))
        tests = {name: sample.mask(name) for name in _listed(test, default, sample.datasets)}
        for name, rows in (trains | tests).items():
            require_classes(sample, excerpt(name), rows)
        overlap = sample.units.link if hold_out_groups else lambda a, b: (a & b).any()
        cross_fitted = np.array([[overlap(a, b) for b in tests.values()] for a in trains.values()])
        for (name, rows), needed in zip(trains.items(), map(any, cross_fitted), strict=True):
            if needed:
                require_trainable(sample, excerpt(name), sample.splits.train & rows)
        drawn = {
            name: Training.draw(sample, method, rows, n_shuffles) for name, rows in trains.items()
        }
        scorers = [sample.scorer(rows) for rows in tests.values()]
        return cls(sample, method, drawn, tests, cross_fitted, scorers, hold_out_groups, n_shuffles)

    def run_layer(self, x: Matrix) -> LayerTransfer:
        """Fit and score every cell of one layer."""
        pairs = zip(self.train.values(), self.cross_fitted, strict=True)
        fits, scores, shuffled = zip(*(self._run_training(x, *pair) for pair in pairs), strict=True)
        return LayerTransfer(list(fits), list(scores), np.array(shuffled))

    def result(self, layers: list[LayerTransfer]) -> xr.Dataset:
        """Label the cells of all layers as a result."""
        sample = self.sample
        for number in range(len(self.train)):
            note_faults(sample, [layer.fits[number].details for layer in layers])
        cells = np.array([layer.scores for layer in layers], dtype=object)
        shuffled = np.array([layer.shuffled for layer in layers])
        estimand = "the method's score on the test set, on average over training samples this large"
        metrics = {}
        for number, (name, chance) in enumerate(sample.target.null_values.items()):
            values = expected_scores(cells, name, sample.confidence_level)
            if self.n_shuffles:
                values["shuffled_low"] = shuffled[..., 0, number]
                values["shuffled_high"] = shuffled[..., 1, number]
            if name == "auroc":
                pvalue = np.vectorize(lambda cell: cell.pvalue)(cells)
                own = np.vectorize(lambda cell: cell.fitted["auroc"].pvalue(either_side=True))
                values |= {"pvalue": pvalue, "pvalue_adjusted": holm(pvalue)}
                values["pvalue_fitted"] = own(cells)
            metrics[name] = Metric(values, estimand, RETRAINED, _NULL * (name == "auroc"), chance)
        coords = sample.sizes("test", self.test.values())
        coords["cross_fitted"] = (("train", "test"), self.cross_fitted)
        dims = {"layer": sample.layers, "train": list(self.train), "test": list(self.test)}
        parameters = {"hold_out_groups": self.hold_out_groups, "n_resamples": self.n_shuffles}
        provenance = sample.provenance(coords, **self.method.record(), **parameters)
        gaps = [[[cell.gap for cell in row] for row in layer.scores] for layer in layers]
        extras = side_estimate("gap", tuple(dims), gaps)
        return make_result("transfer", metrics, dims, provenance, extras)

    def _run_training(
        self, x: Matrix, training: Training, by_fold: np.ndarray
    ) -> tuple[Fits, list[Retrained], list[np.ndarray]]:
        """Fit one training set's probes, and score them on every test set."""
        sample, splits, own = self.sample, self.sample.splits, training.rows
        learner, y = training.bind(take_rows(x, own)), sample.y[own]
        masks = np.vstack([own, *(splits.train if by_fold.any() else ())])[:, own]
        fits = learner.fit(y, masks)
        scores, tests = fits.score(x), np.array(list(self.test.values()))
        # A row is scored by the probe on all training rows, or by that of its fold.
        judge = np.where(tests[by_fold].any(axis=0), 1 + splits.fold, 0)
        n_replicates, tested = 1 + len(training.blocks.kept), tests.any(axis=0)
        refitted = np.empty((n_replicates + len(training.shuffled), len(x)))
        # A probe has at most two rivals, and stands in for any that it lacks.
        rivals, contested = np.tile(scores[judge, np.arange(len(x))], (2, 1)), False
        for number in np.unique(judge[tested]):
            fewer = jackknife_within(masks[number], training.blocks.kept[:, own], y)
            probes = [learner.leave_out(y, fewer, fits, number)]
            if len(training.shuffled):
                probes.append(learner.relabel(training.shuffled, masks[number]))
            rows = tested & (judge == number)
            refitted[:, rows] = joined(probes).score(take_rows(x, rows))
            if others := learner.rivals(y, masks[number]):
                rivals[:, rows], contested = joined(others).score(take_rows(x, rows)), True
        level, cells, ranges = sample.confidence_level, [], []
        for rows, scorer, folded in zip(tests, self.scorers, by_fold, strict=True):
            if folded:
                fitted = scorer(scores[1:, rows][splits.used_by(rows)], splits.within(rows))
            else:
                fitted = scorer(scores[0, rows])
            replicates, by_chance = np.split(refitted[:, rows], [n_replicates])
            other = rivals[:, rows] if contested else None
            cells.append(retrained(fitted, replicates, training.blocks, rows, scorer, level, other))
            ranges.append(_central_range(scorer, by_chance, level))
        return fits, cells, ranges


def _central_range(scorer: Scorer, scores: np.ndarray, level: float) -> np.ndarray:
    """Return the (bound, metric) range of (probe, row) predictions that one more would lie in."""
    if not len(scores):
        return np.full((2, 3), np.nan)
    shares = [(1 - level) / 2, (1 + level) / 2]
    return np.asarray(np.quantile(scorer.values(scores), shares, axis=1, method="weibull"))


def named_datasets(train: Any, test: Names, available: list[str]) -> list[str]:
    """Return the data sets that ``train`` and ``test`` use."""
    entries = [*_listed(train, available, available), *_listed(test, available, available)]
    return [name for entry in entries for name in union_of(entry, available)]


def _listed(given: Any, default: list[str], available: list[str]) -> list[Any]:
    names = default if given is None else with_commas(as_list(given), available)
    if not names:
        raise ProbestatsError("train and test must each name a data set, or be left out.")
    return names
