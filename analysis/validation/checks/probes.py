"""Audit the scores, directions and tests of probes.

Each check draws one store whose layers are independent trials, and runs the product's own code.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...engine.sample import StoreSample
from ...kernels.inference import resampling
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.scores import METRICS, t_quantile
from ...kernels.inference.units import Units
from ...kernels.learners.base import Fits
from ...kernels.learners.direction_spread import confidence_cone
from ...kernels.learners.logistic import Logistic
from ...kernels.learners.mass_mean import MassMean
from ...probes.erase import ErasurePlan
from ...probes.method import Method
from ...probes.probe_run import ProbeRun, cone_masks, run_probe
from ..draws import Draw
from ..power import power
from ..store_world import StoreWorld
from ..tally import COVERAGE, FACTOR, LEVEL, MEAN, coverage, joint_range, quantile, upper_bound
from . import textbook
from .batch import UNSEEN, Batch, others_mean, true_scores

_RESAMPLES = 399
_REFITS = 19
_PROFILE = (0.5, 0.9, 1.0, 0.95)
_PILOT = 15
#: Methods that use the quiet features, or twice the rows, find a fainter signal.
_FAINTER = {"lda": 0.5, "ttpd": 0.7, "ccs": 0.6}


def check_mass_mean(batch: Batch) -> None:
    """Scores, per-feature intervals, the cone and the tests against chance."""
    tally, real = batch.tally, isinstance(batch.world, StoreWorld)
    at_chance = ("balanced_accuracy" if real else "accuracy", "auroc")
    for request in batch.cases("label"):
        drawn, sample = batch.draw(request)
        planted = not (request.null or request.faint)
        run = run_probe(sample, Method.of("mass_mean"), _RESAMPLES, 1, nested=False, spread=planted)
        y, pvalues = sample.y, run.chance_pvalues()[0]
        by_row = resampling.cross_validation(Units(np.arange(len(y))), y, batch.rng)
        weights = textbook.row_weights(len(y), batch.rng)
        for trial, layer in enumerate(run.layers):
            x, auroc = drawn.x(trial), layer.scores["auroc"]
            if batch.measures_power(request):
                tally.alternative("test against chance", pvalues[trial])
                tally.alternative("score test against chance", auroc.pvalue())
            if request.faint:
                continue
            ignoring = MassMean(x, by_row).fit(y, by_row.train)
            ignored = by_row.out_of_fold(ignoring.score(x))
            # The textbook interval is held to the truth of its own, row-split, probes.
            own = true_scores(drawn, trial, ignoring, slice(None), by_row.test)
            truth = _fold_truth(drawn, run, trial)
            usual = {
                name: (value - own[name] + truth[name], error)
                for name, (value, error) in textbook.score_errors(y, ignored).items()
            }
            if request.null:
                batch.scores(layer.scores, truth, usual, " at chance", at_chance)
                rivals = textbook.rank_test(y, ignored), textbook.cluster_test(auroc)
                tally.null("test against chance", pvalues[trial], *rivals)
                tally.null("score test against chance", auroc.pvalue(), *rivals)
            elif (spread := layer.spread) is not None:
                batch.scores(layer.scores, truth, usual)
                true, fitted = drawn.effects[trial, 0], np.asarray(layer.fits.directions)[0]
                resampled = textbook.mean_differences(x, y, weights)
                bounds = Estimate(fitted, fitted - spread.margins, fitted + spread.margins)
                tally.interval("features", bounds, true, textbook.percentile_interval(resampled))
                angles = textbook.degrees(fitted, np.vstack([true, resampled[1:]]))
                by_angles = angles[0] <= np.nanquantile(angles[1:], LEVEL)
                _record_cone(batch, layer.cone, angles[0], textbook=by_angles)


def check_refitted(batch: Batch, method: str) -> None:
    """Scores and the test against chance, for a method that is fitted anew for every draw."""
    chosen = Method.of(method)
    paired = chosen.traits.needs_pairs or chosen.traits.needs_negations
    for request in batch.cases("twins" if paired else "label", _FAINTER.get(method, 1.0)):
        drawn, sample = batch.draw(request)
        tested = request.null or batch.measures_power(request)
        run = run_probe(sample, chosen, _REFITS * tested, 1, nested=False, spread=False)
        for trial, pvalue in enumerate(run.chance_pvalues()[0]):
            if batch.measures_power(request):
                batch.tally.alternative("test against chance", pvalue)
            if request.faint:
                continue
            layer = run.layers[trial]
            scores = sample.splits.out_of_fold(layer.fold_scores)
            record = layer.scores, _fold_truth(drawn, run, trial)
            usual = textbook.score_errors(sample.y, scores)
            if request.null:
                batch.scores(*record, usual, " at chance", ("auroc",))
                plain = textbook.cluster_test(layer.scores["auroc"])
                batch.tally.null(
                    "test against chance", pvalue, textbook.rank_test(sample.y, scores), plain
                )
            else:
                batch.scores(*record, usual)


def check_cones(batch: Batch) -> None:
    """The cones of LDA and logistic directions, on the expected direction at the same penalty."""
    draws = batch.draws(batch.request("label", alike=True))
    trials = [(drawn.x(k), sample) for drawn, sample in draws for k in sample.layers]
    for method in ("lda", "logistic"):
        fits, cones = zip(*(_fit_with_cone(Method.of(method), *one) for one in trials), strict=True)
        directions = np.vstack([np.asarray(fit.directions) for fit in fits])
        expected = others_mean(_unit(directions))
        if method == "logistic":
            spreads = [x.var(axis=0).sum() for x, _ in trials]
            powers = np.log10(np.ravel([fit.details["penalty"] for fit in fits]) / spreads).round()
            for power_of_ten in np.unique(powers):
                alike = [_fixed_penalty(*one, 10**power_of_ten) for one in trials]
                chosen = powers == power_of_ten
                expected[chosen] = others_mean(_unit(np.vstack(alike)))[chosen]
        for cone, angle in zip(cones, textbook.degrees(directions, expected), strict=True):
            _record_cone(batch, cone, angle, f"{method} cone")


def check_erasure(batch: Batch) -> None:
    """Scores after a second feature is erased, and their paired change."""
    drawn, sample = batch.draw(batch.request("features"))
    plan = ErasurePlan(sample, Method.of("mass_mean"), ["other"])
    y, splits = sample.y, sample.splits
    for trial in range(batch.trials):
        x = drawn.x(trial)
        layer = plan.run_layer(x)
        directions, intercepts = [], []
        for eraser, fits in layer.erased:
            direction = np.asarray(fits.directions)[0]
            directions.append(direction - eraser.writers @ direction @ eraser.readers)
            intercepts.append(fits.score(eraser(np.zeros((1, len(direction)))))[0, 0])
        after = drawn.true_scores(trial, np.array(directions), np.array(intercepts), splits.test)
        before = true_scores(drawn, trial, layer.plain, slice(None), splits.test)
        scores = splits.out_of_fold(directions @ x.T + np.array(intercepts)[:, None])
        batch.scores(
            layer.after, after, textbook.score_errors(y, scores), " erased", ("accuracy", "auroc")
        )
        plain = splits.out_of_fold(layer.plain.score(x))
        usual = {"accuracy": textbook.accuracy_difference(y, scores, plain)}
        for name in ("accuracy", "auroc"):
            sides, truth = (layer.after[name], layer.before[name]), after[name] - before[name]
            batch.difference(f"{name} change", *sides, truth, usual.get(name))


def check_comparison(batch: Batch) -> None:
    """The paired difference between two methods."""
    drawn, sample = batch.draw(batch.request("label"))
    runs = [run_probe(sample, Method.of(name), 0, 1, nested=False) for name in ("lda", "mass_mean")]
    for trial in range(batch.trials):
        scores = [sample.splits.out_of_fold(run.layers[trial].fold_scores) for run in runs]
        record_comparison(batch, sample, scores, [_fold_truth(drawn, run, trial) for run in runs])


def check_layers(batch: Batch) -> None:
    """Simultaneous bands, ties for best, the nested score and paired comparison, on four layers."""
    drawn, sample = batch.draw(batch.request("label", profile=_PROFILE))
    whole = run_probe(sample, Method.of("mass_mean"), 0, 1)
    y, splits, size = sample.y, sample.splits, len(_PROFILE)
    for first in range(0, len(whole.layers), size):
        run = _part(whole, first, size)
        truths = [_fold_truth(drawn, whole, first + k) for k in range(size)]
        scores = [splits.out_of_fold(layer.fold_scores) for layer in run.layers]
        usual = [textbook.score_errors(y, one) for one in scores]
        record_band(batch, run, np.array([t["auroc"] for t in truths]), [u["auroc"] for u in usual])
        record_comparison(batch, sample, scores[1:3], truths[1:3])

        best = run.best_layer()
        picks = best["chosen_layer"][1][splits.test.argmax(axis=1)]
        nested = [
            true_scores(drawn, at, whole.layers[at].fits, slice(1 + k, 2 + k), splits.test[[k]])
            for k, at in enumerate(picks)
        ]
        truth = np.average([one["accuracy"] for one in nested], weights=splits.test.sum(axis=1))
        picked = int(np.argmax([one["accuracy"][0] for one in usual]))
        value, error = usual[picked]["accuracy"]
        greedy = textbook.normal_interval(value - truths[picked]["accuracy"] + truth, error)
        estimate = Estimate(
            *(best[f"best_layer_{end}"][1][0] for end in ("estimate", "low", "high"))
        )
        floor = UNSEEN * run.layers[0].scores["accuracy"].resolution
        batch.tally.interval("nested best accuracy", estimate, truth, greedy, floor=floor)


def check_many_layers(batch: Batch, n_layers: int = 24) -> None:
    """On pure noise: whether any layer is called significant, and the nested best-layer score."""
    _, sample = batch.draw(batch.request("label", null=True, profile=(1.0,) * n_layers))
    whole = run_probe(sample, Method.of("mass_mean"), 99, 1, spread=False)
    for first in range(0, len(whole.layers), n_layers):
        run = _part(whole, first, n_layers)
        raw, adjusted = run.chance_pvalues()
        batch.tally.null("some layer significant", adjusted.min(), raw.min())
        greedy = max(layer.scores["balanced_accuracy"].value for layer in run.layers)
        nested = run.best_layer()["best_layer_estimate"][1][METRICS.index("balanced_accuracy")]
        batch.tally.add("nested balanced accuracy", MEAN, rate=nested, textbook=greedy)


def check_power(batch: Batch) -> None:
    """The groups that a pilot of 15 plans for the width that the world's own number attains."""
    world = batch.world
    if isinstance(world, StoreWorld):
        small = replace(batch, source=replace(world, n_groups=_PILOT))
    else:
        small = replace(batch, source=replace(world, rows=world.rows * _PILOT // world.n_groups))
    studies, pilots = (
        [
            run_probe(sample, Method.of("mass_mean"), 0, 1, nested=False)
            for _, sample in one.draws(one.request("label"))
        ]
        for one in (batch, small)
    )
    results = [pilot.result(baselines=False) for pilot in pilots]
    for metric in ("accuracy", "auroc"):
        scores = [layer.scores[metric] for study in studies for layer in study.layers]
        width = float(np.median([np.ptp(score.interval(LEVEL)) for score in scores]))
        for result in results:
            for groups in power(result, metric=metric, width=width)["estimate"].to_numpy().ravel():
                batch.tally.add(f"groups for {metric}", FACTOR, rate=groups / world.n_groups)


def _record_cone(
    batch: Batch, cone: float, angle: float, quantity: str = "cone", **rivals: float
) -> None:
    # Beyond a right angle a cone says nothing, so none counts as wider.
    covers = coverage((0, cone), angle)
    values = {"rate": covers, "size": np.minimum(cone, 90), **rivals}
    batch.tally.add(quantity, COVERAGE, oracle=upper_bound, errors=min(angle, 90), **values)


def record_comparison(
    batch: Batch, sample: StoreSample, scores: list[np.ndarray], truths: list[dict[str, float]]
) -> None:
    """Score two probes' out-of-fold predictions, as `compare` does."""
    first, second = map(sample.scorer(), scores)
    usual = {"accuracy": textbook.accuracy_difference(sample.y, *scores)}
    for name in ("accuracy", "auroc"):
        truth = truths[0][name] - truths[1][name]
        batch.difference(f"{name} difference", first[name], second[name], truth, usual.get(name))


def record_band(
    batch: Batch, run: ProbeRun, truth: np.ndarray, usual: list[tuple[float, float]]
) -> None:
    """Record a run's simultaneous band, and its set of layers that are tied for best."""
    across, scores = run.across_layers("auroc"), [layer.scores["auroc"] for layer in run.layers]
    values, floor = np.array([score.value for score in scores]), UNSEEN * scores[0].resolution
    pointwise = np.transpose([textbook.normal_interval(*one) for one in usual])
    margins = t_quantile(1 - (1 - LEVEL) / len(scores), scores[0].df) * np.array(
        [score.error for score in scores]
    )
    batch.tally.add(
        "simultaneous band",
        COVERAGE,
        oracle=joint_range,
        errors=values - truth,
        rate=coverage((across["band_low"], across["band_high"]), truth).min(),
        size=(across["band_high"] - across["band_low"]).mean(),
        floor=floor,
        textbook=coverage(pointwise, truth).min(),
        cluster_t=coverage((values - margins, values + margins), truth).min(),
    )
    tied, best, behind = across["tied_for_best"], truth.argmax(), values.max() - values
    batch.tally.add(
        "best layer among the tied",
        COVERAGE,
        oracle=_tied_share,
        errors=np.append(behind[best], behind),
        rate=tied[best],
        size=tied.mean(),
        floor=(behind <= floor).mean(),
        textbook=values.argmax() == best,
    )


def _tied_share(behind: np.ndarray) -> float:
    """The oracle of a set: the share of layers that are no further behind than the best can be."""
    return float((behind[:, 1:] <= quantile(behind[:, 0], LEVEL)).mean())


def _fit_with_cone(method: Method, x: np.ndarray, sample: StoreSample) -> tuple[Fits, float]:
    learner, masks = method.bind(sample)(x), cone_masks(sample)
    fits = learner.fit(sample.y, masks[:1])
    replicates = np.asarray(learner.leave_out(sample.y, masks, fits, 0).directions)
    return fits, confidence_cone(replicates, LEVEL)


def _fixed_penalty(x: np.ndarray, sample: StoreSample, penalty: float) -> np.ndarray:
    fits = Logistic(x, sample.splits, penalty).fit(sample.y, np.ones((1, len(x)), dtype=bool))
    return np.asarray(fits.directions)


def _unit(directions: np.ndarray) -> np.ndarray:
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _part(run: ProbeRun, first: int, size: int) -> ProbeRun:
    part, whole = slice(first, first + size), run.sample.activations
    sample = replace(run.sample, activations=replace(whole, layers=whole.layers[part]))
    return replace(run, sample=sample, layers=run.layers[part])


def _fold_truth(drawn: Draw, run: ProbeRun, layer: int) -> dict[str, float]:
    tests = run.plan.splits.test
    return true_scores(drawn, layer, run.layers[layer].fits, slice(1, 1 + len(tests)), tests)
