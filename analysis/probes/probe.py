"""Linear probes by layer."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.result import make_result
from ..engine.checks import FALSE_ALARMS, require_probeable
from ..engine.cluster import Workers
from ..engine.metrics import FOLD_PROBES, score_metrics, side_estimate
from ..engine.options import Layers, Names, Seed, Store, as_list, fill_docstring, resample_count
from ..engine.parallel import map_layers
from ..engine.sample import StoreSample
from ..engine.select import select
from ..kernels.inference import multiplicity, resampling
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.scores import CHANCE, METRICS, Score
from ..kernels.learners.layer_probe import LayerProbe, ProbePlan, nested_best, probe_layer
from .baselines import baseline_scores
from .method import Method, note_faults

_HALVINGS = 10
_DEGREES = {"units": "degrees"}
#: Beyond this angle the fitted direction may have a cosine under a half with the expected one.
_UNSTABLE_CONE = 60


@fill_docstring
def probe(
    store: Store,
    *,
    target: str = "label",
    method: Any = "mass_mean",
    standardize: bool = False,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    center: str = "train",
    baselines: bool = True,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Measure, layer by layer, how well a linear probe reads a binary column.

    Scores come from 5-fold cross-validation that keeps groups whole. Their intervals are for
    those fitted probes on new groups, and assume that groups are independent.

    Parameters
    ----------
    {store, target, method, standardize}
    datasets
        The names of the data sets to use; by default all. Several are pooled into one probe.
    {layers, groups, center}
    baselines
        Also score word n-grams and the log-probability on the same folds, to show what can be
        predicted without the activations.
    {confidence_level}
    n_resamples
        Bootstrap resamples and permutations: by default 1,000 for mass-mean and 200 for methods
        that must be refitted. 0 keeps the scores and their intervals, and skips the rest.
    {rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        ``accuracy``, ``balanced_accuracy`` and ``auroc`` by layer, with the AUROC's test against
        chance, simultaneous bands, the layers tied for best, and the nested best-layer score.
        ``direction`` and ``intercept`` are fitted on all rows; ``score`` is out of fold.
        Mass-mean, logistic and LDA probes add ``cone``, the angle within which the method's
        expected direction lies. Mass-mean adds ``direction_low`` and ``direction_high``, and other
        methods the descriptive ``stability``. docs/results.md lists every variable.

    Notes
    -----
    A mass-mean probe scores ``(x - (m1 + m0) / 2) @ (m1 - m0)``, where m1 and m0 are the means
    of the two classes. An interval is Wilson's, on the number of independent rows that would be
    as informative as the grouped ones. The test against chance refits the probe to permuted
    labels, and is adjusted over layers by the largest statistic. docs/methods.md says when not to
    trust these.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    Truth is not shown to be readable in layer 8, and is in layers 14 and 20:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.probe(store, datasets="cities")
    >>> auroc = analysis.summary(result.sel(metric="auroc"))
    >>> auroc[["layer", "estimate", "ci_low", "ci_high"]].round(2)
       layer  estimate  ci_low  ci_high
    0      8      0.54    0.45     0.62
    1     14      0.94    0.84     0.98
    2     20      0.93    0.83     0.98
    """
    chosen = Method.of(method, standardize)
    n_resamples = resample_count(n_resamples, chosen.traits.n_resamples)
    sample = select(
        store, datasets, layers, groups, confidence_level, rng, target=target, center=center
    )
    run = run_probe(sample, chosen, n_resamples, workers, memory=memory)
    return run.result(baselines=baselines)


def run_probe(
    sample: StoreSample,
    method: Method,
    n_resamples: int,
    workers: Workers,
    *,
    memory: float | None = None,
    nested: bool = True,
    spread: bool = True,
) -> ProbeRun:
    """Draw the resamples, and fit every layer on them. ``spread`` is that of the directions."""
    sample = method.learnable(sample)
    require_probeable(sample)
    y, units, splits = sample.y, sample.units, sample.splits
    plan = ProbePlan(y, sample.scorer(), splits, sample.confidence_level)
    if nested and len(sample.layers) > 1:
        plan = replace(plan, inner=splits.inside(splits.train, y))
    if n_resamples and spread:
        draws = resampling.Bootstrap.draw(units, n_resamples, sample.rng("bootstrap"))
        halves = resampling.halves(units, _HALVINGS, sample.rng("halves"))
        plan = replace(plan, bootstrap=draws, halves=halves)
    if n_resamples and spread and method.traits.has_cone:
        plan = replace(plan, jackknife=cone_masks(sample))
    if n_resamples and not units.crossed:
        rng = sample.rng("permutations")
        permuted = sample.target.permutations(units, sample.dataset_codes, splits, n_resamples, rng)
        plan = replace(plan, permuted=permuted)
    bind = method.bind(sample)
    layers = map_layers(
        lambda x: probe_layer(bind(x), plan),
        sample,
        workers,
        memory,
        method.footprint,
        scaled=method.standardize,
    )
    return ProbeRun(sample, method, plan, layers, n_resamples)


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

    def result(self, *, baselines: bool) -> xr.Dataset:
        """Label everything as a result."""
        sample, splits = self.sample, self.plan.splits
        note_faults(sample, [layer.fits.details for layer in self.layers])
        further = {metric: self.across_layers(metric) for metric in sample.target.null_values}
        sample.caution_about_layers(
            [not np.ptp(layer.fold_scores, axis=1).any() for layer in self.layers],
            "the probe gives every statement the same score, because the activations are "
            "constant or the class means are equal.",
        )
        sure = 1 - FALSE_ALARMS / len(self.layers)
        sample.caution_about_layers(
            [layer.scores["auroc"].interval(sure)[1] < CHANCE for layer in self.layers],
            "the held-out AUROC is below chance, so the groups are not independent. This happens "
            "when a word is in a true statement of one group and a false one of another; scores "
            "in other layers are then too low as well. Put such statements into one group.",
        )
        null = self._test(further)
        extras = self._directions() | self.best_layer()
        out_of_fold = [splits.out_of_fold(layer.fold_scores) for layer in self.layers]
        extras["score"] = (("statement", "layer"), np.column_stack(out_of_fold))
        for name, scores in baseline_scores(sample).items() if baselines else ():
            extras |= self._by_metric(f"{name}_baseline", scores)
        coords = sample.statement_coords() | {
            "target": ("statement", sample.y),
            "fold": ("statement", splits.fold),
            "unit_code": (("statement", "slot"), sample.units.codes),
        }
        for column in map(sample.column, as_list(sample.groups)):
            if column.name != "group":
                coords[f"by_{column.name}"] = ("statement", column.to_numpy())
        by_layer = [layer.scores for layer in self.layers]
        metrics = score_metrics(sample, by_layer, FOLD_PROBES, further, null)
        provenance = sample.provenance(coords, **self.method.record(), n_resamples=self.n_resamples)
        result = make_result("probe", metrics, {"layer": sample.layers}, provenance, extras)
        return result.assign(tied_for_best=result["tied_for_best"].astype(bool))

    def chance_pvalues(self) -> tuple[np.ndarray, np.ndarray]:
        """Test each layer's AUROC against chance; return raw and adjusted p-values."""
        by_score = np.array([layer.scores["auroc"].pvalue() for layer in self.layers])
        if self.plan.permuted is None:
            # Crossed units have no exchangeable labels, and n_resamples=0 asks for no refits.
            return by_score, multiplicity.holm(by_score)
        null = np.array([layer.null for layer in self.layers])
        raw, adjusted = multiplicity.permutation_pvalues(null[:, METRICS.index("auroc")])
        if not self._shuffles_inside:
            return raw, adjusted
        # Paraphrases within a group are not exchangeable; the score test does not need that.
        return np.maximum(raw, by_score), np.maximum(adjusted, multiplicity.holm(by_score))

    @property
    def _shuffles_inside(self) -> bool:
        sample = self.sample
        return resampling.shuffles_inside(sample.y, sample.units, sample.dataset_codes)

    def across_layers(self, metric: str) -> dict[str, Any]:
        """Return a metric's simultaneous band, and the layers that are tied for its best."""
        level, rng = self.sample.confidence_level, self.sample.rng("bands")
        scores = [layer.scores[metric] for layer in self.layers]
        joint = multiplicity.simultaneous_level(np.stack([s.influence for s in scores]), level, rng)
        band = Estimate.stack([score.estimate(joint) for score in scores])
        tied = multiplicity.tied_for_best(scores, level, rng)
        return {"band_low": band.low, "band_high": band.high, "tied_for_best": tied}

    def _test(self, further: dict[str, dict[str, Any]]) -> str:
        """Add the test against chance to ``further``, and return its null hypothesis."""
        further["auroc"]["pvalue"], further["auroc"]["pvalue_adjusted"] = self.chance_pvalues()
        if self.plan.permuted is None:
            return "the AUROC is at most 0.5 (score test; Holm over layers)"
        null = np.array([layer.null for layer in self.layers])
        if null.shape[2] > 1:
            for number, metric in enumerate(METRICS):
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
            f"to the activations (permutation with refits and max-T over layers{both})"
        )

    def _directions(self) -> dict[str, Any]:
        fits = [layer.fits for layer in self.layers]
        extras: dict[str, Any] = {
            name: ("layer", [fit.details[name][0] for fit in fits]) for name in fits[0].details
        }
        if fits[0].directions is None:
            return extras
        dims = ("layer", "feature")
        direction = np.array([np.asarray(fit.directions)[0] for fit in fits])
        extras["direction"] = (dims, direction)
        extras["intercept"] = ("layer", [np.asarray(fit.intercepts)[0] for fit in fits])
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
        if self.plan.inner is None:
            return {}
        splits = self.plan.splits
        chosen, scores = nested_best(self.layers, splits)
        by_row = np.take(self.sample.layers, chosen)[splits.fold]
        return self._by_metric("best_layer", self.plan.scorer(scores, splits)) | {
            "best_layer_score": ("statement", splits.out_of_fold(scores)),
            "chosen_layer": ("statement", by_row),
        }

    def _by_metric(self, prefix: str, scores: dict[str, Score]) -> dict[str, Any]:
        estimates = [score.estimate(self.sample.confidence_level) for score in scores.values()]
        return side_estimate(prefix, "metric", estimates, value="_estimate")
