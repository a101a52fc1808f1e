"""Audit calibration, P(IK) and the comparisons of predictors, on simulated answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from ...engine.columns import unit_codes
from ...kernels.inference import probabilities
from ...kernels.inference.calibration_error import binned_errors, equal_count_bins
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.scores import many_aurocs
from ...kernels.inference.units import Units
from ...knowledge.calibration import Settings, assess, split_changes
from ...knowledge.compare_predictors import compare_scores
from ...knowledge.context_effects import compare_conditions
from ...knowledge.disagreement import who_is_right
from ...knowledge.p_ik import BINS, KnowledgeRun, run_p_ik
from ...knowledge.self_knowledge import cross_knowledge
from ..draws import Draw
from ..store_world import StoreWorld
from ..tally import LEVEL
from ..worlds import World
from . import textbook
from .batch import Batch, unseen
from .causal import estimate_of, noisy_statements
from .textbook import mean_interval

_DRAWS, _GRID, _POPULATION = 999, 4000, 200_000
_NORMAL = special.ndtri((np.arange(_GRID) + 0.5) / _GRID)
_SAMPLES, _LEAD = 10, 5.0
_NUMBERS = ("estimate", "ci_low", "ci_high")
#: From the true log-odds to the stated probability.
_PREDICTORS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "calibrated": special.expit,
    "overconfident": lambda logit: special.expit(2 * logit + 0.5),
    "tied": lambda logit: np.round(special.expit(logit + 0.3) * 4) / 4 * 0.96 + 0.02,
}
#: A population's log-odds and true rates; and each trial's units, log-odds and outcomes.
Forecasts = tuple[np.ndarray, np.ndarray, Iterator[tuple[Units, np.ndarray, np.ndarray]]]


def _answers(batch: Batch, sources: int) -> tuple[Units, np.ndarray]:
    """Return the world's units, and standard normal columns that their rows share."""
    gaussian = replace(batch, source=replace(batch.simulated, tails="gaussian"))
    table, noise = noisy_statements(gaussian, sources)
    return Units(unit_codes(table, batch.groups)[0]), noise.T


def _log_odds(world: World, ease: np.ndarray) -> np.ndarray:
    return np.asarray(special.logit(1 - world.balance) + 3 * world.signal * ease)


def _made(batch: Batch) -> Forecasts:
    def samples() -> Iterator[tuple[Units, np.ndarray, np.ndarray]]:
        for _ in range(batch.trials):
            units, (ease, luck) = _answers(batch, 2)
            logit = _log_odds(batch.simulated, ease)
            yield units, logit, (special.ndtr(luck) < special.expit(logit)).astype(float)

    population = _log_odds(batch.simulated, _NORMAL)
    return population, special.expit(population), samples()


def _real(batch: Batch, world: StoreWorld) -> Forecasts:
    """Predict a store's labels by one fixed probe: mass-mean, with a logistic link."""
    x, y = world.population("topic0")
    direction = textbook.mean_differences(x, y, np.ones((1, len(y))))[0]
    direction /= (x @ direction).std()
    link = LogisticRegression().fit((x @ direction)[:, None], y)
    drawn, sample = batch.draw(batch.request("label"))

    def logit(rows: np.ndarray) -> np.ndarray:
        return np.asarray(link.decision_function(rows.astype(float) @ direction[:, None]))

    labels = sample.y.astype(float)
    samples = ((sample.units, logit(drawn.x(trial)), labels) for trial in range(batch.trials))
    return logit(x), y.astype(float), samples


def check_calibration(batch: Batch) -> None:
    """Every metric and curve, for a calibrated, an overconfident and a heavily tied predictor."""
    tally, rng, world = batch.tally, batch.rng, batch.world
    population, q, samples = _real(batch, world) if isinstance(world, StoreWorld) else _made(batch)
    scores = {kind: _true_scores(predict(population), q) for kind, predict in _PREDICTORS.items()}
    for units, logit, y in samples:
        for kind, predict in _PREDICTORS.items():
            p, stated = predict(logit), predict(population)
            values = assess(p, p, y, units, Settings(BINS, 0.5, LEVEL, _DRAWS), rng)
            bins = equal_count_bins(p, BINS)
            edges = _edges(p, bins)
            truth = scores[kind] | _true_errors(stated, q, edges)
            usual: dict[str, ArrayLike] = {"ece": _bootstrapped_ece(p, y, bins, rng)}
            usual["brier"] = mean_interval((p - y) ** 2)
            plain = {"brier": textbook.cluster_mean((p - y) ** 2, units)}
            shown: tuple[str, ...] = ("ece", "rms", "miscalibration")
            shown += ("brier", "log_loss", "auroc", "accuracy_above") * (kind != "calibrated")
            shown += ("accuracy", "discrimination", "uncertainty", "share_above") * (kind == "tied")
            for name in shown:
                if np.isfinite(values[name]["estimate"]):
                    estimate = Estimate(*(values[name][part] for part in _NUMBERS))
                    rivals = usual.get(name), plain.get(name)
                    tally.interval(f"{name}, {kind}", estimate, truth[name], *rivals, unseen(units))
            # No predictor is calibrated exactly in a store, so its tests have no null there.
            for name in ("ece", "rms") if isinstance(world, World) else ():
                if kind == "calibrated":
                    tally.null(f"test by {name}", values[name]["pvalue"], _hosmer(p, y, bins))
                elif kind == "overconfident":
                    tally.alternative(f"test by {name}", values[name]["pvalue"])
            if kind == "overconfident":
                _check_curves(batch, p, y, units, stated, q)
            if kind != "calibrated":
                _check_rescaled(batch, kind, p, y, units, stated, q)


def _check_rescaled(
    batch: Batch,
    kind: str,
    p: np.ndarray,
    y: np.ndarray,
    units: Units,
    stated: np.ndarray,
    q: np.ndarray,
) -> None:
    folds, bins = probabilities.plain_folds(units, batch.rng), equal_count_bins(p, BINS)
    scaled, temperatures = probabilities.scale_out_of_fold(p, y, None, folds)
    ece = binned_errors(scaled, y, bins, units, LEVEL, _DRAWS, batch.rng)["ece"]
    mixture = np.array([probabilities.rescaled(stated, t, None) for t in temperatures])
    shares, placed = folds.test.mean(axis=1), np.searchsorted(_edges(p, bins), stated)
    truth = np.abs(np.bincount(placed, q - shares @ mixture)).sum() / len(q)
    batch.tally.interval(
        f"ece, {kind} and rescaled",
        Estimate(ece.estimate, ece.ci_low, ece.ci_high),
        truth,
        floor=unseen(units),
    )
    brier = shares @ ((mixture - q) ** 2 + q * (1 - q)).mean(axis=1)
    estimate = probabilities.brier(scaled, y, units).estimate(LEVEL)
    batch.tally.interval(f"brier, {kind} and rescaled", estimate, brier, floor=unseen(units))


def _check_curves(
    batch: Batch, p: np.ndarray, y: np.ndarray, units: Units, stated: np.ndarray, q: np.ndarray
) -> None:
    bins = equal_count_bins(p, BINS)
    placed = np.searchsorted(_edges(p, bins), stated)
    seen = np.bincount(placed, minlength=bins.max() + 1)
    rates = np.bincount(placed, q, len(seen))[seen > 0] / seen[seen > 0]
    curve = probabilities.reliability(p, y, bins, units, LEVEL)
    observed, floor = Estimate(*np.array(curve.rate[:3])[:, seen > 0]), unseen(units)
    batch.tally.interval("reliability curve", observed, rates, floor=min(BINS * floor, 1) / 2)
    points = probabilities.risk_coverage(p, y, units, LEVEL)
    risks = [1 - q[stated >= min(cutoff, stated.max())].mean() for cutoff in points.probability]
    batch.tally.interval(
        "risk curve", points.rate, risks, floor=min(floor * np.mean(len(p) / points.n_rows), 1) / 2
    )


def check_predictors(batch: Batch) -> None:
    """Paired comparisons: of predictors, models, conditions, splits, and probe with model."""
    tally, world = batch.tally, batch.simulated
    big = _Rivals(world, batch.rng.standard_normal((6, _POPULATION)))
    aurocs = [[roc_auc_score(y, p) for y in big.y] for p in big.p]
    briers = ((big.p - big.y[0]) ** 2).mean(axis=1)
    right = ((big.p > 0.5) == big.y[0]).mean(axis=1)
    for _ in range(batch.trials):
        units, noise = _answers(batch, 6)
        one = _Rivals(world, noise)
        (y, y_other), p, floor = one.y, one.p, 2 * unseen(units)
        if not (np.ptp(y) and np.ptp(y_other)):
            continue
        values = compare_scores(p, y, units, ["p_a", "p_b", "p_c", "p_d"], LEVEL)
        # For the power, an advantage that shrinks as the sample grows.
        lead = min(_LEAD / np.sqrt(world.n_groups), 1)
        ahead = np.array([p[2] + lead * (p[0] - p[2]), p[3]])
        faint = compare_scores(ahead, y, units, ["p_a", "p_b"], LEVEL)
        for name, truth in (
            ("auroc", aurocs[0][0] - aurocs[1][0]),
            ("brier", briers[0] - briers[1]),
        ):
            tally.interval(
                f"{name} difference",
                Estimate(*(values[name][s][0, 2] for s in _NUMBERS)),
                truth,
                floor=floor,
            )
            tally.null(f"test of {name} difference", values[name]["pvalue"][2, 4])
            tally.alternative(f"test of {name} difference", faint[name]["pvalue"][0, 2])
        models = cross_knowledge(p[:2], one.y, units, LEVEL)
        tally.interval(
            "own minus other", models["own_minus_other"][0], np.subtract(*aurocs[0]), floor=floor
        )
        tally.interval(
            "advantage", models["advantage"][0], aurocs[0][0] - aurocs[1][0], floor=floor
        )
        generic = cross_knowledge(p[2:], one.y, units, LEVEL)
        tally.null("test of self-knowledge", generic["own_minus_other"][0].pvalue)
        tally.alternative("test of self-knowledge", models["own_minus_other"][0].pvalue)

        changes = compare_conditions(
            np.array([p[2], one.hinted, p[3], p[3] + lead * (one.hinted - p[2])]), units, LEVEL
        )
        effect, truth = (
            Estimate(*(changes[s][1, 1] for s in _NUMBERS)),
            (big.hinted - big.p[2]).mean(),
        )
        tally.interval(
            "context effect",
            effect,
            truth,
            mean_interval(one.hinted - p[2]),
            textbook.cluster_mean(one.hinted - p[2], units),
            floor / 2,
        )
        usual = stats.ttest_rel(p[3], p[2]).pvalue
        tally.null("test of context effect", changes["pvalue"][2, 1], usual)
        tally.alternative("test of context effect", changes["pvalue"][3, 1])
        both, halves = Units(np.tile(units.codes, (2, 1))), np.repeat(np.eye(2) > 0, len(y), axis=1)
        change = split_changes([one.y.ravel()] * 2, list(halves), both)[0]
        tally.null("test of a split's change", change.pvalue(), stats.ttest_rel(*one.y).pvalue)
        tally.interval(
            "a split's change",
            change.estimate(LEVEL),
            0,
            mean_interval(y_other - y),
            textbook.cluster_mean(y_other - y, units),
            floor,
        )

        verdicts = who_is_right(p[:2] > 0.5, y, units, LEVEL)["difference"]
        usual_bounds = textbook.accuracy_difference(y, p[0] - 0.5, p[1] - 0.5)
        tally.interval(
            "probe minus model", verdicts, right[0] - right[1], usual_bounds, floor=floor
        )
        alike = who_is_right(p[2:] > 0.5, y, units, LEVEL)["difference"]
        tally.null("test of probe minus model", alike.pvalue)
        tally.alternative("test of probe minus model", verdicts.pvalue)


class _Rivals:
    """Two models' outcomes; the P(IK) of each; and two equally good guesses at what is hard."""

    def __init__(self, world: World, noise: np.ndarray) -> None:
        common, own, luck = noise[0], noise[1:3], noise[3:5]
        logits = _log_odds(world, (common + own) / np.sqrt(2))
        self.y = (special.ndtr(luck) < special.expit(logits)).astype(float)
        guesses = _log_odds(world, (common + np.outer([1, -1], noise[5])) / 2)
        self.p = special.expit(np.vstack([logits, guesses]))
        self.hinted = special.expit(guesses[0] + np.exp(noise[1] / 2) / 2)


def check_p_ik(batch: Batch) -> None:
    """The probe at its chosen layer, at home and in another task."""
    tally = batch.tally
    for number in range(batch.trials):
        # The cases that only serve the test get one trial in four.
        for request in batch.cases("twins", n_trials=1, profile=(1.0, 1.0)):
            own = not request.faint and request.null != batch.has_signal
            if number % 4 and not own:
                continue
            drawn, sample = batch.draw(request, target=None)
            table = sample.table.assign(share=_shares(drawn.y, batch.rng))
            run = run_p_ik(replace(sample, table=table), "share", sample.datasets, 1)
            result = run.result().isel(test=0)
            pvalue = result["pvalue"].isel(train=0).sel(metric="auroc").item()
            if request.null:
                tally.null("test against chance", pvalue)
            elif batch.measures_power(request):
                tally.alternative("test against chance", pvalue)
            if own:
                _record_cells(batch, drawn, run, result)


def _record_cells(batch: Batch, drawn: Draw, run: KnowledgeRun, result: xr.Dataset) -> None:
    truths = [_true_cell(drawn, run, train, batch.rng) for train in (0, 1)]
    floor = unseen(run.sample.units.subset(run.tests["topic0"]))
    for train, place in enumerate(("at home", "transferred")):
        for name, truth in truths[train].items():
            estimate = estimate_of(result.isel(train=train).sel(metric=name))
            batch.tally.interval(f"{name}, {place}", estimate, truth, floor=floor)
    for name in ("auroc", "brier"):
        estimate = estimate_of(result.isel(train=1).sel(metric=f"{name}_change"))
        truth = truths[1][name] - truths[0][name]
        batch.tally.interval(f"{name} change", estimate, truth, floor=2 * floor)


def _shares(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return shares of right samples that lie above a half where ``y`` is 1; their mean is 0.8."""
    strays = rng.integers(5, size=len(y)) / _SAMPLES
    return np.where(y == 1, 1 - strays, strays)


def _true_cell(
    drawn: Draw, run: KnowledgeRun, train: int, rng: np.random.Generator
) -> dict[str, float]:
    """Score each fold's probe on new rows like those of the first data set."""
    rows, splits = next(iter(run.tests.values())), run.sample.splits
    parts = []
    for split, layer in enumerate(run.chosen(train)):
        fits, size = run.layers[layer].fits[train], int(5 * _GRID * splits.test[split, rows].mean())
        projections, labels = drawn.new_rows(layer, fits.directions[1 + split], size, rng)
        parts.append([projections + fits.intercepts[1 + split], labels])
    logits, y = np.hstack(parts)
    p = special.expit(logits)
    seen, q = special.expit(splits.out_of_fold(run.logits(train)))[rows], 0.2 + 0.6 * y
    return {
        "auroc": float(many_aurocs(y[None] == 1, logits[None])[0]),
        "brier": ((p - y) ** 2).mean(),
        "ece": _true_errors(p, q, _edges(seen, equal_count_bins(seen, BINS)))["ece"],
        "bias": (p - q).mean(),
    }


def _edges(p: np.ndarray, bins: np.ndarray) -> np.ndarray:
    return np.array(
        [(p[bins < k].max() + p[bins == k].min()) / 2 for k in range(1, bins.max() + 1)]
    )


def _true_errors(p: np.ndarray, q: np.ndarray, edges: np.ndarray) -> dict[str, float]:
    bins = np.searchsorted(edges, p)
    gaps, shares = np.bincount(bins, q - p) / len(p), np.bincount(bins) / len(p)
    return {
        "ece": np.abs(gaps).sum(),
        "rms": np.sqrt((gaps**2)[shares > 0] @ (1 / shares[shares > 0])),
    }


def _true_scores(p: np.ndarray, q: np.ndarray) -> dict[str, float]:
    """Score equally likely probabilities ``p`` whose true rates are ``q``."""

    def brier(values: np.ndarray | float) -> float:
        return float(((values - q) ** 2 + q * (1 - q)).mean())

    best, clipped = (
        IsotonicRegression(out_of_bounds="clip").fit_transform(p, q),
        p.clip(probabilities.CLIP, 1 - probabilities.CLIP),
    )
    labels, above = np.repeat([1, 0], len(p)), p > 0.5
    return {
        "accuracy": q.mean(),
        "brier": brier(p),
        "miscalibration": brier(p) - brier(best),
        "discrimination": brier(q.mean()) - brier(best),
        "uncertainty": brier(q.mean()),
        "log_loss": -(q * np.log(clipped) + (1 - q) * np.log1p(-clipped)).mean(),
        "auroc": roc_auc_score(labels, np.tile(p, 2), sample_weight=np.append(q, 1 - q)),
        "share_above": above.mean(),
        "accuracy_above": q[above].mean() if above.any() else np.nan,
    }


def _bootstrapped_ece(
    p: np.ndarray, y: np.ndarray, bins: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    gaps = textbook.row_weights(len(p), rng) @ (np.eye(bins.max() + 1)[bins] * (y - p)[:, None])
    return textbook.percentile_interval(np.abs(gaps).sum(axis=1) / len(p))


def _hosmer(p: np.ndarray, y: np.ndarray, bins: np.ndarray) -> float:
    statistic = (np.bincount(bins, y - p) ** 2 / np.bincount(bins, p * (1 - p))).sum()
    return float(stats.chi2.sf(statistic, bins.max() + 1))
