"""How well a model answers when nothing is done to it."""

from __future__ import annotations

import xarray as xr

from ...core.result import make_result
from ...core.text.messages import excerpt
from ..engine.checks import require_classes
from ..engine.metrics import score_metrics
from ..engine.options import Names, fill_docstring
from ..engine.select import select_rows
from ..inputs.outcomes import read_outcomes
from ..inputs.sources import Outcomes, attributes_of, opened

_UNBALANCED = 0.05


@fill_docstring
def few_shot(
    outcomes: Outcomes, *, groups: Names = "group", confidence_level: float = 0.95
) -> xr.Dataset:
    """Score the model's own answers in the unsteered rows of outcomes, by data set.

    This is the calibrated few-shot baseline of Marks and Tegmark: a statement counts as true if
    ``p_true - p_false`` is above its data set's median, which suits balanced data sets.

    Parameters
    ----------
    {outcomes, groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        ``accuracy``, ``balanced_accuracy`` and ``auroc`` over ``test``. `report.plot_transfer`
        and the report show them beside the probes.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    A model that leans the right way, with noise:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"text": [f"Fact {n}." for n in range(80)], "label": [0, 1] * 40})
    >>> p_true = 0.4 + 0.2 * table["label"] + rng.uniform(-0.2, 0.2, 80)
    >>> table = table.assign(direction="none", strength=0, p_true=p_true, p_false=1 - p_true)
    >>> result = analysis.few_shot(table)
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
                  metric  estimate  ci_low  ci_high
    0           accuracy      0.75    0.64     0.84
    1  balanced_accuracy      0.75    0.64     0.84
    2              auroc      0.86    0.76     0.93
    """
    source = opened(outcomes)
    table = read_outcomes(source)
    origin = attributes_of(source)
    sample = select_rows(table.statements, origin, groups, confidence_level, target="label")
    tests, scores = {name: sample.mask(name) for name in sample.datasets}, []
    for name, rows in tests.items():
        require_classes(sample, excerpt(name), rows)
        if abs(sample.y[rows].mean() - 0.5) > _UNBALANCED:
            sample.note(
                f"{excerpt(name)} is unbalanced, so the cut at the median understates the model's "
                "accuracy. Read the AUROC."
            )
        scores.append(sample.scorer(rows).at_median(table.baseline.difference[rows]))
    estimand = "the model's answers with this prompt, on new groups"
    metrics = score_metrics(sample, scores, estimand)
    provenance = sample.provenance(sample.sizes("test", tests.values()))
    return make_result("few_shot", metrics, {"test": sample.datasets}, provenance)
