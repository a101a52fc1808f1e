"""Fit the layers of one probe analysis on shared draws, and label what they give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.methods import BINARY, MULTICLASS
from ...core.result import make_result
from ..engine.checks import FALSE_ALARMS, require_probeable
from ..engine.cluster import Workers
from ..engine.metrics import FOLD_PROBES, confusion, score_metrics, side_estimate
from ..engine.options import as_list
from ..engine.parallel import map_layers
from ..engine.sample import StoreSample
from ..kernels.inference import multiplicity, resampling
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.scores import CHANCE, Score
from ..kernels.learners.base import Learner
from ..kernels.learners.layer_probe import LayerProbe, ProbePlan, nested_best, probe_layer
from ..kernels.linalg.out_of_core import Matrix
from ..kernels.targets.class_scores import count_confusions
from .baselines import baseline_predictions, caution_about_words
from .method import Method, note_faults

_HALVINGS = 10
_DEGREES = {"units": "degrees"}
#: Beyond this angle the fitted direction may have a cosine under a half with the expected one.
_UNSTABLE_CONE = 60


def run_probe(
    sample: StoreSample,
    method: Method,
    n_resamples: int,
    workers: Workers,
    *,
    nested: bool = True,
    spread: bool = True,
) -> ProbeRun:
    """Draw the resamples, and fit every layer on them. ``spread`` is that of the directions."""
    fitting = Fitting.make(sample, method, n_resamples, nested=nested, spread=spread)
    return fitting.all_layers(workers, None)


@dataclass(frozen=True)
class Fitting:
    """What fits one layer, on the draws that all layers share."""

    sample: StoreSample
    method: Method
    plan: ProbePlan
    bind: Callable[[Any], Learner]
    n_resamples: int

    @staticmethod
    def make(
        sample: StoreSample,
        method: Method,
        n_resamples: int,
        *,
        nested: bool = True,
        spread: bool = True,
    ) -> Fitting:
        """Make the draws for cross-validation on all rows."""
        sample = method.learnable(sample)
        plan = make_plan(sample, method, n_resamples, nested=nested, spread=spread)
        return Fitting(sample, method, plan, method.bind(sample), n_resamples)

    def layer(self, x: Matrix) -> LayerProbe:
        """Fit, score and resample one layer."""
        return probe_layer(self.bind(x), self.plan)

    def run(self, layers: list[LayerProbe]) -> ProbeRun:
        """Join the fitted layers."""
        return ProbeRun(self.sample, self.method, self.plan, layers, self.n_resamples)

    def all_layers(self, workers: Workers, memory: float | None) -> ProbeRun:
        """Fit every layer of the sample."""
        footprint, scaled = self.method.footprint, self.method.standardize
        return self.run(
            map_layers(self.layer, self.sample, workers, memory, footprint, scaled=scaled)
        )


def make_plan(
    sample: StoreSample,
    method: Method,
    n_resamples: int,
    *,
    nested: bool,
    spread: bool,
    tested: bool = True,
) -> ProbePlan:
    """Make the draws that all layers share. Only a probe that is ``tested`` gets permutations."""
    require_probeable(sample)
    y, units, splits, target = sample.y, sample.units, sample.splits, sample.target
    plan = ProbePlan(y, sample.scorer(), splits, sample.confidence_level)
    if nested and len(sample.layers) > 1:
        plan = replace(plan, inner=splits.inside(splits.train, y))
    if n_resamples and spread and target.kind == BINARY:
        draws = resampling.Bootstrap.draw(units, n_resamples, sample.rng("bootstrap"))
        halves = resampling.halves(units, _HALVINGS, sample.rng("halves"))
        plan = replace(plan, bootstrap=draws, halves=halves)
    if n_resamples and spread and method.traits.has_cone:
        plan = replace(plan, jackknife=cone_masks(sample))
    if n_resamples and tested and not units.crossed:
        rng = sample.rng("permutations")
        permuted = target.permutations(units, sample.dataset_codes, splits, n_resamples, rng)
        if target.is_shuffled_by(permuted, sample.dataset_codes):
            plan = replace(plan, permuted=permuted)
    return plan


def cone_masks(sample: StoreSample) -> np.ndarray:
    """Return the mask of all rows, and then those of the jackknife that gives a cone."""
    kept = resampling.jackknife(sample.units, sample.y, sample.rng("jackknife"))
    return resampling.jackknife_within(np.ones(len(sample.y), dtype=bool), kept, sample.y)


@dataclass(frozen=True)
class ProbeRun:
    """The fitted layers of one probe analysis, before they are labelled."""

    sample: StoreSample
    method: Method
    plan: ProbePlan
    layers: list[LayerProbe]
    n_resamples: int

    estimand: ClassVar[str] = FOLD_PROBES

    def result(self, *, baselines: bool, **parameters: Any) -> xr.Dataset:
        """Label everything as a result, which also records ``parameters``."""
        sample, splits, target = self.sample, self.plan.splits, self.sample.target
        note_faults(sample, [layer.fits.details for layer in self.layers])
        further = {metric: self.across_layers(metric) for metric in sample.target.null_values}
        sample.caution_about_layers(
            [not np.ptp(layer.fold_scores, axis=1).any() for layer in self.layers],
            "the probe gives every statement the same score, because the activations are "
            "constant or the class means are equal.",
        )
        sure = 1 - FALSE_ALARMS / len(self.layers)
        sample.caution_about_layers(
            [
                "auroc" in layer.scores and layer.scores["auroc"].interval(sure)[1] < CHANCE
                for layer in self.layers
            ],
            "the held-out AUROC is below chance, so the groups are not independent. This happens "
            "when a word is in a true statement of one group and a false one of another; scores "
            "in other layers are then too low as well. Put such statements into one group.",
        )
        null = self._test(further)
        extras = self._directions() | self.best_layer()
        out_of_fold = [splits.out_of_fold(layer.fold_scores) for layer in self.layers]
        axes = target.prediction_axes
        extras["score"] = (("statement", "layer", *axes), np.stack(out_of_fold, axis=1))
        if target.kind == MULTICLASS:
            counts = [count_confusions(sample.y, scores) for scores in out_of_fold]
            extras |= confusion(target, ["layer"], counts)
        for name, scores in self._baselines().items() if baselines else ():
            extras |= self._by_metric(f"{name}_baseline", scores)
            if name == "text":
                caution_about_words(sample, scores, self.plan.scorer.tested[0])
        coords = sample.scored_coords() | axes | {"fold": ("statement", splits.fold)}
        for column in map(sample.column, as_list(sample.groups)):
            if column.name != "group":
                coords[f"by_{column.name}"] = ("statement", column.to_numpy())
        by_layer = [layer.scores for layer in self.layers]
        metrics = score_metrics(sample, by_layer, self.estimand, further, null)
        provenance = sample.provenance(
            coords, **self.method.record(), n_resamples=self.n_resamples, **parameters
        )
        result = make_result("probe", metrics, {"layer": sample.layers}, provenance, extras)
        return result.assign(tied_for_best=result["tied_for_best"].astype(bool))

    def chance_pvalues(self, metric: str = "auroc") -> tuple[np.ndarray, np.ndarray]:
        """Test each layer's score against chance; return raw and adjusted p-values."""
        by_score = np.array([layer.scores[metric].pvalue() for layer in self.layers])
        if self.plan.permuted is None:
            # Crossed units have no exchangeable labels, and n_resamples=0 asks for no refits.
            return by_score, multiplicity.holm(by_score)
        null = np.array([layer.null for layer in self.layers])
        number = self.plan.scorer.metrics.index(metric)
        raw, adjusted = multiplicity.permutation_pvalues(null[:, number])
        if not self._shuffles_inside:
            return raw, adjusted
        # Paraphrases within a group are not exchangeable; the score test does not need that.
        return np.maximum(raw, by_score), np.maximum(adjusted, multiplicity.holm(by_score))

    @property
    def _shuffles_inside(self) -> bool:
        sample = self.sample
        return sample.target.shuffles_inside(sample.units, sample.dataset_codes)

    def _baselines(self) -> dict[str, dict[str, Score]]:
        splits = self.plan.splits
        predicted = baseline_predictions(self.sample, splits.train)
        return {name: self.plan.scorer(scores, splits) for name, scores in predicted.items()}

    def across_layers(self, metric: str) -> dict[str, Any]:
        """Return a metric's simultaneous band, and the layers that are tied for its best."""
        level, rng = self.sample.confidence_level, self.sample.rng("bands")
        scores = [layer.scores[metric] for layer in self.layers]
        joint = multiplicity.simultaneous_level(np.stack([s.influence for s in scores]), level, rng)
        band = Estimate.stack([score.estimate(joint) for score in scores])
        tied = multiplicity.tied_for_best(scores, level, rng, self.sample.target.difference)
        return {"band_low": band.low, "band_high": band.high, "tied_for_best": tied}

    def _test(self, further: dict[str, dict[str, Any]]) -> str:
        """Add the test against chance to ``further``, and return its null hypothesis."""
        scorer, is_binary = self.plan.scorer, self.sample.target.kind == BINARY
        for metric in scorer.tested:
            raw, adjusted = self.chance_pvalues(metric)
            further[metric] |= {"pvalue": raw, "pvalue_adjusted": adjusted}
        if self.plan.permuted is None:
            claim = "the AUROC is at most 0.5" if is_binary else "{} is at most its null value"
            return f"{claim} (score test; Holm over {self.sample.searched})"
        null = np.array([layer.null for layer in self.layers])
        for number, metric in enumerate(scorer.metrics if null.shape[2] > 1 else ()):
            # Permutations are fitted with an untuned penalty, whose R² says nothing of the probe's.
            if metric != "r2":
                further[metric]["shuffled_baseline"] = null[:, number, 1:].mean(axis=1)
        # The real labels are the first row; every draw that repeats them ties with it.
        floor = (self.plan.permuted == self.sample.y).all(axis=1).mean()
        if floor > 1 - self.sample.confidence_level:
            cause = (
                "Raise n_resamples" if floor * null.shape[2] < 2 else "Few groups can trade labels"
            )
            self.sample.caution(
                f"With these permutations no p-value can fall below {floor:.2g}, so nothing can be "
                f"significant. {cause}; n_resamples=0 uses the score test instead."
            )
        both = ", or the score test if it is weaker" * self._shuffles_inside
        sample = self.sample
        within = any(sample.target.varies(sample.mask(name)) for name in sample.datasets)
        return (
            f"{'within each data set' if within else 'across the data sets'}, labels are unrelated "
            f"to the activations (permutation with refits and max-T over {sample.searched}{both})"
        )

    def _directions(self) -> dict[str, Any]:
        fits = [layer.fits for layer in self.layers]
        extras: dict[str, Any] = {
            name: ("layer", [fit.details[name][0] for fit in fits]) for name in fits[0].details
        }
        if fits[0].directions is None:
            return extras
        dims = ("layer", *self.sample.target.prediction_axes, "feature")
        direction = np.array([np.asarray(fit.directions)[0] for fit in fits])
        extras["direction"] = (dims, direction)
        extras["intercept"] = (dims[:-1], [np.asarray(fit.intercepts)[0] for fit in fits])
        if spreads := [layer.spread for layer in self.layers if layer.spread is not None]:
            extras["split_half"] = ("layer", [layer.reliability for layer in self.layers])
            if self.method.traits.unbiased_direction:
                margins = np.array([spread.margins for spread in spreads])
                extras["direction_low"] = (dims, direction - margins)
                extras["direction_high"] = (dims, direction + margins)
            else:
                extras["stability"] = ("layer", [one.stability for one in spreads], _DEGREES)
        if self.plan.jackknife is not None:
            cones = np.array([layer.cone for layer in self.layers])
            extras["cone"] = ("layer", cones, _DEGREES)
            self.sample.caution_about_layers(
                cones > _UNSTABLE_CONE,
                f"there is no stable direction: its cone is wider than {_UNSTABLE_CONE} degrees. "
                "The scores still hold, but another sample could give a quite different direction.",
                quiet=True,
            )
        return extras

    def best_layer(self) -> dict[str, Any]:
        """Return the variables of the nested best-layer score."""
        if (best := self._best()) is None:
            return {}
        (chosen, predictions, scores), splits = best, self.plan.splits
        dims = ("statement", *self.sample.target.prediction_axes)
        return self._by_metric("best_layer", scores) | {
            "best_layer_score": (dims, splits.out_of_fold(predictions)),
            "chosen_layer": ("statement", np.take(self.sample.layers, chosen)[splits.fold]),
        }

    def _best(self) -> tuple[np.ndarray, np.ndarray, dict[str, Score]] | None:
        """Return each split's choice of a layer, its predictions, and the scores of those."""
        if self.plan.inner is None:
            return None
        chosen, predictions = nested_best(self.layers, self.plan)
        return chosen, predictions, self.plan.scorer(predictions, self.plan.splits)

    def _by_metric(self, prefix: str, scores: dict[str, Score]) -> dict[str, Any]:
        estimates = [score.estimate(self.sample.confidence_level) for score in scores.values()]
        return side_estimate(prefix, "metric", estimates, value="_estimate")
