"""P(IK), the probability that the model knows the answer, as a probe on frozen activations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.schema import UNLABELLED
from ...core.table import with_commas
from ...core.text.messages import excerpt
from ..engine.checks import FEW_IN_CLASS, class_counts, require_groups
from ..engine.cluster import Workers
from ..engine.metrics import (
    FOLD_PROBES,
    PAIRED,
    SKEWED_T,
    WILSON,
    side_estimate,
    with_intervals,
    with_tests,
)
from ..engine.options import Layers, Names, Seed, Store, fill_docstring
from ..engine.parallel import FACTORISING, map_layers
from ..engine.sample import StoreSample
from ..engine.select import select
from ..engine.target import Target
from ..inputs.predictions import PLAIN, Predictions
from ..kernels.inference import probabilities
from ..kernels.inference.calibration_error import binned_errors, enough_draws, equal_count_bins
from ..kernels.inference.differences import Difference
from ..kernels.inference.estimate import UNKNOWN, Estimate
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.resampling import Splits
from ..kernels.inference.scores import CHANCE, Score
from ..kernels.learners.soft_logistic import SoftFits, fit_soft
from .calibration import NORM_BOUNDS

FORM = "probe on frozen activations"
BINS = 10
_OWN = "less that of the probe trained on the test set"


@fill_docstring
def p_ik(
    store: Store,
    *,
    target: str = "share_correct",
    train: Sequence[str | Sequence[str]] | None = None,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Predict from a question's activations how many of the model's answers to it are right.

    The probe is logistic regression on soft labels, trained on questions without a source or hint.
    Each fold chooses its penalty and its layer on its training rows. Intervals are for those
    fitted probes on new groups of the test set.

    Parameters
    ----------
    store
        A store from `activations.elicit` with ``mode="p_ik"``, or its path.
    target
        A column of shares from 0 to 1. Rows where it is missing are predicted, but not scored.
    train
        Data sets, or lists of them for unions; by default all together, and then each alone.
    {datasets, layers, groups, confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        Over ``train`` and ``test``: ``auroc`` for ranking; ``ece`` and ``bias`` for calibration;
        ``brier`` for both; and changes from the test set's own probe. For the first training set,
        the out-of-fold ``p_ik(statement)``, ``layer_auroc`` and ``direction(layer, feature)``.

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Examples
    --------
    With a simulated store in place of a model's answers:

    >>> from probestats import analysis
    >>> store = analysis.simulate("separable", design="label")
    >>> store = store.assign_coords(share_correct=0.1 + 0.8 * store["label"])
    >>> result = analysis.p_ik(store)
    >>> chosen = result.sel(metric=["auroc", "brier"])
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
      metric  estimate  ci_low  ci_high
    0  auroc      1.00    0.88     1.00
    1  brier      0.01    0.00     0.09
    """
    sample = select(store, datasets, layers, groups, confidence_level, rng)
    return run_p_ik(sample, target, train, workers, memory).result()


@dataclass(frozen=True)
class _Layer:
    """One layer's probes by training set, and their (split, row) log-odds."""

    fits: list[SoftFits]
    logits: list[np.ndarray]


def _fit_layer(
    x: np.ndarray, shares: np.ndarray, trains: list[np.ndarray], splits: Splits
) -> _Layer:
    fits = [fit_soft(x, shares, rows, splits) for rows in trains]
    return _Layer(fits, [fit.logits(x)[1:] for fit in fits])


def run_p_ik(
    sample: StoreSample,
    target: str,
    train: Sequence[str | Sequence[str]] | None,
    workers: Workers,
    memory: float | None = None,
) -> KnowledgeRun:
    """Fit every layer and training set."""
    shares = Predictions(sample.table, "The store").probabilities(target)
    usable = ~np.isnan(shares)
    if "condition" in sample.table:
        usable &= (sample.table["condition"] == PLAIN).to_numpy()
    knows = np.where(usable, shares > 0.5, UNLABELLED).astype(np.int8)
    sample = sample.with_target(Target(target, knows, ("unknown", "known")))
    names = sample.datasets
    entries = [names, *names] if train is None else [train] if isinstance(train, str) else train
    entries = with_commas(entries, names)
    if not entries:
        raise ProbestatsError("train must name a data set, or be left out.")
    trains = {"+".join(u): sample.mask(u) & usable for u in map(sample.union, entries)}
    tests = {name: sample.mask(name) & usable for name in names}
    for name, rows in tests.items():
        require_groups(sample, f"{excerpt(name)}, without a source or hint,", rows)
        if not sample.target.varies(rows):
            kind = "knows" if sample.y[rows][0] else "fails"
            sample.caution(f"The model {kind} every question of {excerpt(name)}: it has no AUROC.")
        elif (rarer := min(class_counts(sample, rows))) < FEW_IN_CLASS:
            sample.caution(
                f"{excerpt(name)} has only {rarer} groups of the rarer outcome; its AUROC is rough."
            )
    for name, rows in trains.items():
        if not (sample.splits.train & rows).any(axis=1).all():
            raise ProbestatsError(f"{excerpt(name)} has too few groups to hold a fold out.")
    fit = partial(_fit_layer, shares=shares, trains=list(trains.values()), splits=sample.splits)
    layers = map_layers(fit, sample, workers, memory, FACTORISING)
    return KnowledgeRun(sample, shares, list(trains), tests, layers)


@dataclass(frozen=True)
class KnowledgeRun:
    """The fitted layers of a P(IK) analysis, before they are labelled."""

    sample: StoreSample
    shares: np.ndarray
    trains: list[str]
    tests: dict[str, np.ndarray]
    layers: list[_Layer]

    def chosen(self, train: int) -> np.ndarray:
        """Return the position of the layer that each split chooses on its training rows."""
        return np.asarray(
            np.argmin([one.fits[train].inner_loss[1:] for one in self.layers], axis=0)
        )

    def logits(self, train: int) -> np.ndarray:
        """Return (split, row) log-odds, each split's from its chosen layer."""
        pairs = enumerate(self.chosen(train))
        return np.array([self.layers[layer].logits[train][split] for split, layer in pairs])

    def result(self) -> xr.Dataset:
        """Label everything as a result."""
        sample, splits = self.sample, self.sample.splits
        cells = [
            [self._cell(train, name) for name in self.tests] for train in range(len(self.trains))
        ]

        def gather(name: str) -> list[list[Any]]:
            return [[cell[name] for cell in row] for row in cells]

        ece = {
            key: np.array([[getattr(error, key) for error in row] for row in gather("ece")])
            for key in vars(cells[0][0]["ece"])
        }
        metrics = {
            "auroc": Metric(
                with_tests(gather("auroc")),
                f"{FOLD_PROBES}, against 'more than half of the samples are right'",
                WILSON,
                "the AUROC is 0.5 (two-sided score test; Holm over cells)",
                null_value=CHANCE,
            ),
            "brier": Metric(
                with_intervals(gather("brier")), "their mean squared error against the same", WILSON
            ),
            "ece": Metric(
                ece | {"pvalue_adjusted": holm(ece["pvalue"])},
                f"their mean absolute gap from the share of right samples, in {BINS} bins",
                NORM_BOUNDS,
                "every bin's true gap is 0 (Holm over cells)",
                null_value=0,
            ),
            "bias": Metric(
                with_tests(gather("bias")),
                "their mean, less the share of right samples",
                SKEWED_T,
                "the bias is 0 (Holm over cells)",
                null_value=0,
            ),
        }
        for name in ("auroc", "brier"):
            values, null = (
                with_tests(gather(f"{name}_change")),
                f"the {name} does not change (Holm over cells)",
            )
            metrics[f"{name}_change"] = Metric(values, f"the {name}, {_OWN}", PAIRED, null, 0)
        by_layer = [
            [self._tested(self._auroc(one.logits[0], rows)) for rows in self.tests.values()]
            for one in self.layers
        ]
        extras = {
            "p_ik": ("statement", expit(splits.out_of_fold(self.logits(0)))),
            "chosen_layer": ("statement", np.take(sample.layers, self.chosen(0))[splits.fold]),
            "direction": (("layer", "feature"), [one.fits[0].directions[0] for one in self.layers]),
            "intercept": ("layer", [one.fits[0].intercepts[0] for one in self.layers]),
            **side_estimate("layer_auroc", ("layer", "test"), by_layer),
        }
        coords = {
            "layer": sample.layers,
            **sample.sizes("test", self.tests.values()),
            "share_known": ("test", [sample.y[rows].mean() for rows in self.tests.values()]),
        }
        dims = {"train": self.trains, "test": list(self.tests)}
        taken = {*extras, *coords, *dims, *metrics["ece"].values}
        provenance = sample.provenance(coords | sample.statement_coords(taken), form=FORM)
        return make_result("p_ik", metrics, dims, provenance, extras).assign_attrs(form=FORM)

    def _cell(self, train: int, test: str) -> dict[str, Any]:
        sample, rows, logits = self.sample, self.tests[test], self.logits(train)
        units, level = sample.units.subset(rows), sample.confidence_level
        p, y = expit(sample.splits.out_of_fold(logits))[rows], sample.y[rows]
        shares, auroc = self.shares[rows], self._auroc(logits, rows)
        bins, rng = equal_count_bins(p, BINS), sample.rng("bootstrap")
        n_draws = enough_draws(len(self.trains) * len(self.tests))
        cell = {
            "auroc": self._tested(auroc),
            "brier": probabilities.brier(p, y, units).cross_fitted().estimate(level),
            "ece": binned_errors(p, shares, bins, units, level, n_draws, rng)["ece"],
            "bias": probabilities.mean_difference(p - shares, units).tested(level),
            "auroc_change": UNKNOWN,
            "brier_change": UNKNOWN,
        }
        if test in self.trains and self.trains[train] != test:
            home = self.logits(self.trains.index(test))
            if auroc is not None and (own := self._auroc(home, rows)) is not None:
                cell["auroc_change"] = Difference(auroc, own).tested(level)
            q = expit(sample.splits.out_of_fold(home))[rows]
            here, there = (probabilities.brier(values, y, units) for values in (p, q))
            cell["brier_change"] = Difference(here, there).tested(level)
        return cell

    def _auroc(self, logits: np.ndarray, rows: np.ndarray) -> Score | None:
        if not self.sample.target.varies(rows):
            return None
        splits, scorer = self.sample.splits, self.sample.scorer(rows)
        return scorer(logits[splits.used_by(rows)][:, rows], splits.within(rows))["auroc"]

    def _tested(self, score: Score | None) -> Estimate:
        return UNKNOWN if score is None else score.tested(self.sample.confidence_level)
