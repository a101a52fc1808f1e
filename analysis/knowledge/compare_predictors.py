"""Paired comparisons of ways to tell whether an answer is right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.methods import require_binary
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ...stores import load_directions
from ...stores.io.directions import Directions
from ..engine.checks import require_classes
from ..engine.metrics import PAIRED, WILSON, minus, null_or_difference, pairwise
from ..engine.options import Names, fill_docstring
from ..engine.sample import Sample
from ..engine.target import Target
from ..inputs.predictions import Predictions, read_predictions
from ..inputs.sources import Outcomes, opened
from ..kernels.inference.differences import Difference
from ..kernels.inference.estimate import UNKNOWN, Estimate
from ..kernels.inference.probabilities import brier
from ..kernels.inference.scores import CHANCE, Score, Scorer
from ..kernels.inference.units import Units
from ..probes.apply_probe import apply_probe

_BASELINES = ("mean_logprob", "-entropy")
_PROBABILITIES = ("p_true", "p_ik")


@fill_docstring
def compare_predictors(
    data: Outcomes,
    *,
    predictors: Names = None,
    outcome: str = "correct",
    p_ik: Outcomes | None = None,
    probe: Directions | None = None,
    layer: int | None = None,
    datasets: Names = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Compare how well several scores tell right answers from wrong ones, on the same answers.

    Estimands are those of the predictors as they are, on new groups. Rows that lack any of them
    are left out for all.

    Parameters
    ----------
    data
        A store from `activations.elicit`, a result of `p_ik`, a file or a DataFrame.
    predictors
        Columns, higher for "right"; a minus sign before a name reverses it. By default those whose
        names begin with p_true or p_ik, and the baselines mean_logprob and -entropy.
    {outcome}
    p_ik
        A result of `p_ik` or a store from `activations.train_head`: adds each question's P(IK).
    probe
        A truth probe of the same model, which is applied to the store's activations.
    layer
        The layer of that probe; by default the one that most of its folds chose.
    {datasets, groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        ``auroc`` of each ``predictor``, ``minus`` "nothing" or each other predictor; and ``brier``
        for the columns whose names begin with ``p_``.

    Examples
    --------
    Two scores, of which one has three times the noise:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> correct = rng.integers(2, size=300)
    >>> sharp, blunt = correct + rng.normal(0, [[1], [3]], (2, 300))
    >>> table = pd.DataFrame({"correct": correct, "sharp": sharp, "blunt": blunt})
    >>> result = analysis.compare_predictors(table, predictors=["sharp", "blunt"])
    >>> chosen = result.sel(metric="auroc", predictor="sharp", minus=["nothing", "blunt"])
    >>> analysis.summary(chosen)[["minus", "estimate", "ci_low", "ci_high"]].round(2)
         minus  estimate  ci_low  ci_high
    0  nothing      0.81    0.76     0.86
    1    blunt      0.16    0.08     0.24
    """
    source = opened(data)
    predictions, added = read_predictions(source, (outcome,)), []
    if probe is not None:
        if not isinstance(source, xr.Dataset) or "activations" not in source:
            raise ProbestatsError("A probe needs activations. Pass the store of elicit's p_true.")
        layer = _usual_layer(probe) if layer is None else layer
        scored = apply_probe(probe, source, layers=[layer])
        require_binary(scored.attrs, "A truth probe's score")
        predictions, added = (
            predictions.assign(truth_probe=scored["score"].to_numpy()[:, 0]),
            ["truth_probe"],
        )
    elif layer is not None:
        raise ProbestatsError("layer= (--layer) is that of a probe. Pass probe= (--probe) too.")
    predictions = predictions.of(datasets).plain()
    if p_ik is not None:
        other = read_p_ik(p_ik)
        _require_one_model(predictions, other)
        known = pd.Series(other.probabilities("p_ik"), other.questions())
        predictions = predictions.assign(p_ik=known.reindex(predictions.questions()).to_numpy())
        origin = {**predictions.origin, "form": other.origin.get("form", "")}
        predictions = replace(predictions, origin=origin)
        added.append("p_ik")
    if predictors is None:
        predictors = [name for name in predictions.table if name.startswith(_PROBABILITIES)]
        predictors += [name for name in _BASELINES if predictions.has(name.lstrip("-"))]
    names = list(dict.fromkeys([*np.atleast_1d(predictors).tolist(), *added]))
    if not names:
        raise ProbestatsError("Name the columns to compare with predictors= (--predictors).")
    scores = np.array([_read(predictions, name) for name in names])
    y = predictions.outcomes(outcome)
    missing = np.isnan(scores).any(axis=0) | np.isnan(y)
    sample = predictions.without(missing, "a predictor or the outcome").sample(
        groups, confidence_level
    )
    scores, y = scores[:, ~missing], y[~missing]
    require_both_outcomes(sample, predictions.source, outcome, y)
    values = compare_scores(scores, y, sample.units, names, confidence_level)
    interval = f"{WILSON}; for a difference, {PAIRED}"
    null = "an AUROC is 0.5; a difference is 0 (Holm over each kind)"
    metrics = {
        name: Metric(values[name], estimand, interval, null, null_or_difference(own, len(names)))
        for name, estimand, own in (
            ("auroc", "how often a right answer outranks a wrong one", CHANCE),
            ("brier", "the mean squared error of a probability", np.nan),
        )
    }
    provenance = sample.provenance(
        predictors=names, outcome=outcome, layer=layer, **predictions.describe()
    )
    dims = {"predictor": names, "minus": minus(names)}
    return make_result("compare_predictors", metrics, dims, provenance)


def compare_scores(
    scores: np.ndarray, y: np.ndarray, units: Units, names: Sequence[str], level: float
) -> dict[str, dict[str, np.ndarray]]:
    """Return each (predictor, row) score's AUROC and Brier score, and their paired differences."""
    scorer, folded = Scorer(y, units), [name.lower().startswith("p_ik") for name in names]
    by_metric: dict[str, list[Score | None]] = {
        "auroc": [scorer(row)["auroc"] for row in scores],
        "brier": [
            brier(row, y, units) if name.lower().startswith("p_") else None
            for name, row in zip(names, scores, strict=True)
        ],
    }

    def values(metric: str) -> dict[str, np.ndarray]:
        def own(number: int) -> Estimate:
            if (score := by_metric[metric][number]) is None:
                return UNKNOWN
            score = score.cross_fitted() if folded[number] else score
            return score.tested(level) if metric == "auroc" else score.estimate(level)

        def difference(a: int, b: int) -> Estimate:
            first, second = by_metric[metric][a], by_metric[metric][b]
            if first is None or second is None:
                return UNKNOWN
            return Difference(first, second, fitted=folded[a] or folded[b]).tested(level)

        return pairwise([own(number) for number in range(len(names))], difference)

    return {metric: values(metric) for metric in by_metric}


def _read(predictions: Predictions, name: str) -> np.ndarray:
    if name.startswith("-") and not predictions.has(name):
        return -predictions.numbers(name[1:])
    read = predictions.probabilities if name.lower().startswith("p_") else predictions.numbers
    return read(name)


def read_p_ik(data: Outcomes) -> Predictions:
    """Read one P(IK) for each question, as it was asked without a source or hint."""
    predictions = read_predictions(data, ("p_ik",)).plain()
    predictions.refuse(
        predictions.questions().duplicated(), "text", "is a question that stands twice."
    )
    return predictions


def _require_one_model(answers: Predictions, knowledge: Predictions) -> None:
    own = answers.origin.get("samples_from") or answers.origin.get("model")
    other = knowledge.origin.get("model")
    if own and other and own != other:
        raise ProbestatsError(
            f"The answers are those of {excerpt(own)}, and the P(IK) that of {excerpt(other)}. "
            "To compare two models, use self_knowledge()."
        )


def require_both_outcomes(sample: Sample, what: str, name: str, y: np.ndarray) -> None:
    """Refuse answers of which too few are right, or too few wrong."""
    if not np.ptp(y):
        kind = "right" if y[0] else "wrong"
        raise ProbestatsError(
            f"{what}: every answer is {kind}, so there is nothing to tell apart. Add questions "
            f"that are {'harder' if y[0] else 'easier'}."
        )
    require_classes(sample.with_target(Target(name, y)), what)


def _usual_layer(probe: Directions) -> int:
    result = probe if isinstance(probe, xr.Dataset) else opened(probe)
    if isinstance(result, xr.Dataset) and "chosen_layer" in result:
        return int(result["chosen_layer"].to_series().mode()[0])
    layers = load_directions(probe)["layer"].to_numpy()
    if len(layers) > 1:
        raise ProbestatsError("The probe has several layers. Name one with layer= (--layer).")
    return int(layers[0])
