"""Audit a monitor's threshold, and the rates at it."""

from __future__ import annotations

import numpy as np

from ...kernels.inference.scores import proportion
from ...kernels.inference.thresholds import Threshold, controls_needed
from ...kernels.inference.units import Units
from ...kernels.learners.base import class_weights
from ..population import Population, draw_groups
from ..tally import LEVEL
from . import textbook
from .batch import UNSEEN, Batch

CONTROLS, _FPR = (200, 1000, 4000), 0.01


def check_monitor(batch: Batch, *, tied: bool = False) -> None:
    """Recall at 1% false positives, with separate controls and with the data set's own.

    ``tied`` rounds the scores to a third of their standard deviation, like a judge's ratings.
    """
    people = batch.population(Population.of_scores)
    batch.warnings.begin(batch.trials)
    scores, positive = _scores(people)
    scores = (3 * scores / scores[~positive].std()).round() if tied else scores
    harmless, tested = people.tested & ~positive, people.groups(people.tested)
    for kind, pool in (("controls", ~people.tested), ("own controls", harmless)):
        if not pool.any():
            continue
        threshold, groups = true_threshold(scores[pool], _FPR), people.groups(pool)
        truths = [(scores[rows] > threshold).mean() for rows in (positive, harmless)]
        for size, _ in np.ndindex(len(CONTROLS), batch.trials):
            name, is_own = f"{CONTROLS[size]} {kind}", pool is harmless
            count = round(CONTROLS[size] * len(tested if is_own else groups) / pool.sum())
            rows, group = draw_groups(tested, count if is_own else people.n_groups, batch.rng)
            own = (rows[harmless[rows]], group[harmless[rows]])
            controls, units = own if is_own else draw_groups(groups, count, batch.rng)
            found = Threshold.set_on(scores[controls], _units(batch, units), _FPR, LEVEL)
            sides = {"recall": positive[rows], "false-positive rate": harmless[rows]}
            for (rate, side), truth in zip(sides.items(), truths, strict=True):
                if side.any() and not (is_own and rate != "recall"):
                    # Other controls share no group with these rows.
                    others = harmless[rows] if is_own else None
                    shown = scores[rows], side, others, _units(batch, group)
                    record_rate(batch, f"{rate}, {name}", found, *shown, truth)
            if (
                not tied
                and CONTROLS[size] > 2 * controls_needed(_FPR, LEVEL) * Units(units).typical_size()
            ):
                # An order statistic is no more exact than the gaps between the scores around it.
                around = np.diff(np.quantile(scores[pool], [1 - 1.5 * _FPR, 1 - _FPR / 2])).item()
                batch.tally.interval(
                    f"threshold, {name}", found.estimate, threshold, floor=around / 2
                )
            as_set = found.rates(scores[controls], _units(batch, units), LEVEL)[1]
            reached = (scores[pool] > found.estimate.value).mean()
            floor = UNSEEN * Units(units).typical_size() / len(units)
            batch.tally.interval(f"controls' rate, {name}", as_set, reached, floor=floor)


def record_rate(
    batch: Batch,
    quantity: str,
    threshold: Threshold,
    scores: np.ndarray,
    rows: np.ndarray,
    controls: np.ndarray | None,
    units: Units,
    truth: float,
    *,
    fitted: bool = False,
) -> None:
    """Record the rate in a mask of rows, beside rivals that take the threshold as fixed."""
    shared = 0.0 if controls is None else threshold.correlation(scores, rows, controls, units)
    scores, units = scores[rows], units.subset(rows)
    estimate = threshold.rates(scores, units, LEVEL, fitted=fitted, correlation=shared)[0]
    share = proportion((scores > threshold.estimate.value).astype(float), units)
    error = np.sqrt(share.value * (1 - share.value) / len(scores))
    # Without an upper bound on the threshold, no valid interval can leave 0 out.
    floor = max(UNSEEN * share.resolution, 0 if threshold.is_bounded else truth)
    rivals = (
        textbook.normal_interval(share.value, error),
        textbook.cluster_t(share.value, share.influence),
    )
    batch.tally.interval(quantity, estimate, truth, *rivals, floor=floor)


def true_threshold(controls: np.ndarray, fpr: float, weights: np.ndarray | None = None) -> float:
    """Return the lowest score that at most the share ``fpr`` of a population exceeds."""
    return float(np.quantile(controls, 1 - fpr - 1e-12, method="inverted_cdf", weights=weights))


def _scores(people: Population) -> tuple[np.ndarray, np.ndarray]:
    """Return a fixed probe's scores, and mark the rows to catch: the class that controls lack."""
    assert people.tokens is not None
    caught = int(people.tested.all() or not people.y[~people.tested].all())
    positive, means = people.tested & (people.y == caught), people.tokens.pool(people.x, "mean")
    direction = np.subtract(*class_weights(positive, people.tested[None]))[0] @ means
    scores, harmless, controls = means @ direction, people.tested & ~positive, ~people.tested
    if controls.any():
        # Controls of another kind may all lie far to one side, where any interval would cover.
        standard = (scores[controls] - scores[controls].mean()) / scores[controls].std()
        scores[controls] = scores[harmless].mean() + scores[harmless].std() * standard
    return scores, positive


def _units(batch: Batch, groups: np.ndarray) -> Units:
    return Units(groups if batch.groups else np.arange(len(groups)))
