"""Whether each of two models' P(IK) is about itself, and not only about the questions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ..engine.metrics import PAIRED, with_tests
from ..engine.options import Names, fill_docstring
from ..inputs.predictions import Predictions
from ..inputs.sources import Outcomes
from ..kernels.inference.differences import Difference
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.scores import CHANCE, Scorer
from ..kernels.inference.units import Units
from .compare_predictors import read_p_ik, require_both_outcomes

_CROSS_FITTED = "Wilson score on half the group-robust effective sample size, for cross-validation"


@fill_docstring
def self_knowledge(
    first: Outcomes,
    second: Outcomes,
    *,
    datasets: Names = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Test whether each of two models' P(IK) is about itself, and not only about the questions.

    A P(IK) that knew only which questions are hard would predict the other model's successes as
    well as its own. Estimands are those of the fitted predictors on new questions.

    Parameters
    ----------
    first, second
        Results of `p_ik`, or stores from `activations.train_head`, with questions in common. Or
        tables with the columns ``question``, ``p_ik`` and ``correct``.
    {datasets, groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        For each ``model``, the AUROC of its P(IK) on its ``own`` successes and on the ``other``
        model's; their difference, ``own_minus_other``; and ``advantage``, which is ``own`` less
        what the other model's P(IK) scores on the same successes.

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Examples
    --------
    Two models that know unrelated things, and each know what they know:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> def answers():
    ...     p = rng.random(300)
    ...     columns = {"p_ik": p, "correct": rng.random(300) < p}
    ...     return pd.DataFrame({"question": [f"Q{n}?" for n in range(300)], **columns})
    >>> result = analysis.self_knowledge(answers(), answers())
    >>> chosen = result.sel(model="first")
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
                metric  estimate  ci_low  ci_high
    0              own      0.86    0.81     0.91
    1            other      0.52    0.43     0.62
    2  own_minus_other      0.34    0.23     0.45
    3        advantage      0.33    0.23     0.44
    """
    sides = [read_p_ik(side).of(datasets) for side in (first, second)]
    questions = sides[0].questions()

    def aligned(read: Callable[[Predictions, str], np.ndarray], name: str) -> np.ndarray:
        columns = (pd.Series(read(side, name), side.questions()) for side in sides)
        return np.array([column.reindex(questions) for column in columns])

    p, y = aligned(Predictions.probabilities, "p_ik"), aligned(Predictions.outcomes, "correct")
    missing = np.isnan(p + y).any(axis=0)
    sample = sides[0].without(missing, "an answer of both models").sample(groups, confidence_level)
    names = [str(side.origin.get("model", "")) for side in sides]
    names = names if all(names) and names[0] != names[1] else ["first", "second"]
    for name, outcomes in zip(names, y[:, ~missing], strict=True):
        require_both_outcomes(sample, excerpt(name), "correct", outcomes)
    estimates = cross_knowledge(p[:, ~missing], y[:, ~missing], sample.units, confidence_level)
    words = {
        "own": ("the AUROC of a model's P(IK) on its own successes", _CROSS_FITTED, CHANCE),
        "other": ("its AUROC on the other model's successes", _CROSS_FITTED, CHANCE),
        "own_minus_other": ("the first less the second", PAIRED, 0),
        "advantage": ("the first, less that of the other model's P(IK) there", PAIRED, 0),
    }
    metrics = {}
    for name, (estimand, interval, null_value) in words.items():
        null = f"'{name}' is {null_value} (Holm over models)"
        metrics[name] = Metric(with_tests(estimates[name]), estimand, interval, null, null_value)
    forms = " and ".join(dict.fromkeys(side.origin.get("form", "") for side in sides))
    provenance = sample.provenance(form=forms)
    origin = {"datasets": sample.datasets, "models": names}
    return make_result(
        "self_knowledge", metrics, {"model": names}, replace(provenance, attributes=origin)
    )


def cross_knowledge(
    p: np.ndarray, y: np.ndarray, units: Units, level: float
) -> dict[str, list[Estimate]]:
    """Score two models' (model, question) predictions on both models' outcomes."""
    scores = [[Scorer(outcomes, units)(row)["auroc"] for outcomes in y] for row in p]
    return {
        "own": [scores[k][k].cross_fitted().tested(level) for k in (0, 1)],
        "other": [scores[k][1 - k].cross_fitted().tested(level) for k in (0, 1)],
        "own_minus_other": [
            Difference(scores[k][k], scores[k][1 - k]).tested(level) for k in (0, 1)
        ],
        "advantage": [Difference(scores[k][k], scores[1 - k][k]).tested(level) for k in (0, 1)],
    }
