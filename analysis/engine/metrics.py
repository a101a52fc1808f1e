"""Turn the kernels' estimates into the metrics of a result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import ProbestatsError
from ...core.result import Metric
from ..kernels.inference.differences import Difference
from ..kernels.inference.estimate import UNKNOWN, Estimate
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.scores import Score
from .sample import Sample
from .target import Target

# The words in which results name their intervals and estimands.
WILSON = "Wilson score, on the group-robust effective sample size"
JACKKNIFED = "with a jackknife of the training groups"
RETRAINED = f"{WILSON}, {JACKKNIFED}"
SKEWED_T = "group-robust t, allowing for skew"
BOUNDED_T = f"{SKEWED_T} and for a few groups that move far"
PAIRED = "Newcombe's for a paired difference, from two group-robust Wilson intervals"
#: The scores whose interval is not `WILSON`.
_OF_NUMBERS = {
    "r2": f"{SKEWED_T}, on the logarithm of the unexplained share of the variance",
    "spearman": f"{SKEWED_T}, on Fisher's scale",
}
PAIRED_MEANS = f"paired {SKEWED_T}"
FIELLER_MEANS = "Fieller, group-robust"
FOLD_PROBES = "the cross-validated probes as fitted, on new groups"
#: In the dimension ``minus``, this marks a value from which nothing is subtracted.
NOTHING = "nothing"


def with_intervals(estimates: Any) -> dict[str, np.ndarray]:
    """Return a metric's values from nested lists of `Estimate`, one level for each dimension."""
    stacked = Estimate.stack(estimates)
    bounds = {"ci_low": stacked.low, "ci_high": stacked.high}
    return {"estimate": stacked.value, **bounds, "standard_error": stacked.error}


def with_tests(estimates: Any) -> dict[str, np.ndarray]:
    """Like `with_intervals`, with the p-values, which are also adjusted as one family."""
    pvalue = Estimate.stack(estimates).pvalue
    return with_intervals(estimates) | {"pvalue": pvalue, "pvalue_adjusted": holm(pvalue)}


def side_estimate(name: str, dims: Any, estimates: Any, value: str = "") -> dict[str, Any]:
    """Return the variables of estimates that are not a metric, under `Estimate.named`'s names."""
    named = Estimate.stack(estimates).named(name, value)
    return {variable: (dims, values) for variable, values in named.items()}


def bounded_scores(scores: Any, metric: str, confidence_level: float) -> dict[str, np.ndarray]:
    """Bound one metric in nested lists of a `Scorer`'s outputs."""
    return with_intervals(_each(scores, lambda one: one[metric].estimate(confidence_level)))


def interval_of(metric: str) -> str:
    """Name the interval of a score."""
    return _OF_NUMBERS.get(metric, WILSON)


def chance_scores(scores: Any, metric: str, usual: float) -> np.ndarray:
    """Return a metric's value by chance in nested lists of a `Scorer`'s outputs."""
    chance = Estimate.stack(_each(scores, lambda one: UNKNOWN._replace(value=one[metric].chance)))
    return np.asarray(np.where(np.isnan(chance.value), usual, chance.value))


def expected_scores(cells: Any, metric: str, confidence_level: float) -> dict[str, np.ndarray]:
    """Bound one metric in nested lists of `Retrained`: for the method, and for the fitted probe."""
    expected = _each(cells, lambda one: one.expected[metric])
    own = _each(cells, lambda one: one.fitted[metric].estimate(confidence_level))
    low, high = Estimate.stack(own).interval
    return with_intervals(expected) | {"fitted_low": low, "fitted_high": high}


def _each(cells: Any, read: Callable[[Any], Estimate]) -> Any:
    """Read every cell of nested lists; one that is None or empty is unknown."""
    if isinstance(cells, list | tuple | np.ndarray):
        return [_each(inner, read) for inner in cells]
    return read(cells) if cells else UNKNOWN


def score_metrics(
    sample: Sample,
    scores: Any,
    estimand: str,
    further: Mapping[str, Mapping[str, ArrayLike]] | None = None,
    null: str = "",
) -> dict[str, Metric]:
    """Return all the target's metrics, with ``further`` values.

    ``null`` is the hypothesis of their tests, in which ``{}`` stands for the metric.
    """
    metrics = {}
    for name, null_value in sample.target.null_values.items():
        values = {
            **bounded_scores(scores, name, sample.confidence_level),
            **(further or {}).get(name, {}),
        }
        hypothesis = null if "pvalue" in values else ""
        chance = chance_scores(scores, name, null_value)
        metrics[name] = Metric(values, estimand, interval_of(name), hypothesis.format(name), chance)
    return metrics


def confusion(target: Target, dims: Sequence[str], counts: Any) -> dict[str, Any]:
    """Return the variable and coordinates of (..., true, predicted) counts of many classes."""
    own = ("true_class", "predicted_class")
    names = {dim: (dim, list(target.class_names)) for dim in own}
    return {"confusion": ((*dims, *own), np.array(counts)), **names}


def score_differences(
    first: Sequence[dict[str, Score]],
    second: Sequence[dict[str, Score]],
    metric: str,
    level: float,
    *,
    fitted: bool = True,
    difference: type[Difference] = Difference,
) -> dict[str, np.ndarray]:
    """Return paired differences with their intervals and tests, adjusted over the pairs."""
    pairs = zip(first, second, strict=True)
    gaps = (difference(a[metric], b[metric], fitted=fitted) for a, b in pairs)
    return with_tests([gap.tested(level) for gap in gaps])


def minus(names: list[str]) -> list[str]:
    """Return the labels of the dimension ``minus``."""
    if NOTHING in names:
        raise ProbestatsError(f"The name {NOTHING!r} has a meaning in the result. Choose another.")
    return [NOTHING, *names]


def pairwise(
    own: list[Estimate], difference: Callable[[int, int], Estimate]
) -> dict[str, np.ndarray]:
    """Return values over (first, minus): each one's ``own``, and then it less each other one.

    ``difference(a, b)`` is called for a > b, and mirrored. Differences form one family of tests,
    and the own values another.
    """
    places = range(len(own))
    lower = [[difference(a, b) if a > b else UNKNOWN for b in places] for a in places]
    alone, differences = with_tests([[estimate] for estimate in own]), both_ways(lower)
    return {name: np.hstack([alone[name], differences[name]]) for name in alone}


def both_ways(differences: Any) -> dict[str, np.ndarray]:
    """Test (a, b, ...) differences that are known on one side of the diagonal, and mirror them."""
    negated = np.stack(-Estimate.stack(differences), axis=-1)
    given, mirrored = with_tests(differences), with_tests(negated.swapaxes(0, 1))
    return {name: np.where(np.isnan(given[name]), mirrored[name], given[name]) for name in given}


def null_or_difference(null_value: float, size: int) -> list[float]:
    """Return the null values along ``minus``: the metric's own, and then 0 for each difference."""
    return [null_value, *[0.0] * size]
