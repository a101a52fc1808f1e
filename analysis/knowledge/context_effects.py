"""How P(IK), and the share of right answers, change when a source or a hint is in the prompt."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ..engine.checks import require_groups
from ..engine.metrics import PAIRED_MEANS, WILSON, minus, null_or_difference, pairwise
from ..engine.options import Names, fill_docstring
from ..inputs.predictions import PLAIN, read_predictions
from ..inputs.sources import Outcomes
from ..kernels.inference import probabilities
from ..kernels.inference.estimate import UNKNOWN, Estimate
from ..kernels.inference.units import Units

_ESTIMANDS = {
    "p_ik": "the fitted predictors' mean P(IK) on new questions",
    "share_correct": "the share of the model's answers that are right",
}


@fill_docstring
def context_effects(
    data: Outcomes,
    *,
    datasets: Names = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Compare P(IK) on the same questions with and without a source or hint.

    Any added text moves activations, so the evidence that P(IK) tracks what a context offers is
    "relevant" less "irrelevant", more than "relevant" less "none".

    Parameters
    ----------
    data
        A result of `p_ik`, a store from `activations.train_head`, or any table with one row per
        ``question`` and ``condition``, and the column ``p_ik`` or ``share_correct``.
    {datasets, groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        ``p_ik`` and ``share_correct`` in each ``condition``, ``minus`` "nothing" or each other
        condition. A difference is over the questions that have both.

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Examples
    --------
    A hint that raises P(IK) by 0.2 on average:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> plain = pd.DataFrame({"question": [f"Q{n}?" for n in range(60)], "condition": "none"})
    >>> plain["p_ik"] = rng.uniform(0, 0.6, 60)
    >>> hinted = plain.assign(condition="hint", p_ik=plain["p_ik"] + rng.uniform(0, 0.4, 60))
    >>> result = analysis.context_effects(pd.concat([plain, hinted]))
    >>> chosen = result.sel(condition="hint", minus=["nothing", "none"])
    >>> analysis.summary(chosen)[["minus", "estimate", "ci_low", "ci_high"]].round(2)
         minus  estimate  ci_low  ci_high
    0  nothing      0.53    0.47     0.60
    1     none      0.23    0.19     0.27
    """
    predictions = read_predictions(data, ("condition",), datasets)
    condition, question = predictions.words("condition"), predictions.questions().factorize()[0]
    names = sorted(condition.unique(), key=lambda name: name != PLAIN)
    if len(names) < 2 or not any(map(predictions.has, _ESTIMANDS)):
        raise ProbestatsError(
            f"{predictions.source} needs two or more conditions, and a column p_ik or "
            "share_correct. Run elicit with contexts= (--contexts), and pass the result of p_ik()."
        )
    cells = pd.MultiIndex.from_arrays([question, condition])
    predictions.refuse(
        cells.duplicated(), "condition", "stands twice for this question. Remove one."
    )
    firsts = np.unique(question, return_index=True)[1]
    sample = predictions.rows(np.isin(np.arange(len(question)), firsts)).sample(
        groups, confidence_level
    )
    require_groups(sample, predictions.source)
    metrics = {}
    for name in filter(predictions.has, _ESTIMANDS):
        values = pd.Series(predictions.probabilities(name), cells).unstack()[names].to_numpy().T
        metrics[name] = Metric(
            compare_conditions(values, sample.units, confidence_level),
            _ESTIMANDS[name],
            f"{WILSON}; for a difference, {PAIRED_MEANS}",
            "the difference is 0 (Holm over pairs of conditions)",
            null_or_difference(np.nan, len(names)),
        )
    dims = {"condition": names, "minus": minus(names)}
    return make_result(
        "context_effects", metrics, dims, sample.provenance(**predictions.describe())
    )


def compare_conditions(values: np.ndarray, units: Units, level: float) -> dict[str, np.ndarray]:
    """Return the means of (condition, question) values, NaN where absent, and their differences."""

    def own(row: np.ndarray) -> Estimate:
        rows = ~np.isnan(row)
        if units.count(rows) < 2:
            return UNKNOWN
        return probabilities.share(row[rows], units.subset(rows), level)

    def difference(a: int, b: int) -> Estimate:
        change = values[a] - values[b]
        if units.count(~np.isnan(change)) < 2:
            return UNKNOWN
        return probabilities.mean_difference(change, units).tested(level)

    return pairwise([own(row) for row in values], difference)
