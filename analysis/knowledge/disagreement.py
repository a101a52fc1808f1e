"""What a probe reads in the model against what the model says."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError, check_choice
from ...core.methods import require_binary
from ...core.result import Metric, check_result, kept_all, make_result
from ...core.schema import table_of
from ...core.table import row_keys
from ...core.text.messages import excerpt, spell_layers
from ..engine.checks import require_groups
from ..engine.metrics import FOLD_PROBES, PAIRED, WILSON, with_intervals, with_tests
from ..engine.options import Names, fill_docstring
from ..engine.select import select_rows
from ..inputs.outcomes import read_outcomes
from ..inputs.sources import Outcomes, attributes_of, opened
from ..kernels.inference.differences import Difference
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.scores import CHANCE, proportion
from ..kernels.inference.units import Units

_SHARES = {
    "probe_accuracy": f"the accuracy of {FOLD_PROBES}",
    "model_accuracy": "the accuracy of the model's answers with this prompt and threshold",
    "disagreement": "the share of statements on which the two differ",
}
_NULL_VALUES = {"probe_accuracy": CHANCE, "model_accuracy": CHANCE, "disagreement": np.nan}


@fill_docstring
def disagreement(
    probe: xr.Dataset,
    outcomes: Outcomes,
    *,
    layer: int | None = None,
    threshold: str = "share",
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """List where the out-of-fold probe and the model's answer differ, and test which is right more.

    The probe was trained on labels of these data sets, and the model saw only its shots. A better
    probe shows that the information is in the activations, not that the model believes it.

    Parameters
    ----------
    probe
        A result of `probe` on the label. Statements are matched by their text.
    {outcomes}
    layer
        By default each fold's best layer, chosen on its training rows.
    threshold
        With "share", the statements with the highest ``p_true - p_false`` count as called true, as
        many as their data set has true ones. That removes a bias towards one word, and is the
        median in a balanced data set. With "zero", those above 0 do.
    {groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        Both accuracies, their paired ``difference`` and the share of ``disagreement``. Over
        ``case``, the statements where they differ, with the probe's surest first.

    Examples
    --------
    A probe against a model that only guesses:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> probe = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> answers = pd.DataFrame({name: store[name] for name in ("text", "label", "group")})
    >>> p = np.random.default_rng(0).random(len(answers))
    >>> answers = answers.assign(direction="none", strength=0, p_true=p, p_false=1 - p)
    >>> result = analysis.disagreement(probe, answers)
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
               metric  estimate  ci_low  ci_high
    0  probe_accuracy      0.85    0.73     0.93
    1  model_accuracy      0.52    0.39     0.66
    2    disagreement      0.48    0.35     0.60
    3      difference      0.32    0.10     0.53
    """
    check_choice("threshold", threshold, ("share", "zero"))
    require_binary(check_result(probe, "probe").attrs, "Comparing with the model's answers")
    source, scores = opened(outcomes), _scores(probe, layer)
    models = probe.attrs.get("model"), attributes_of(source).get("model")
    if all(models) and models[0] != models[1]:
        raise ProbestatsError(
            f"The probe is of {excerpt(models[0])}, and the answers of {excerpt(models[1])}."
        )
    answers = read_outcomes(source)
    table = answers.statements[
        [name for name in answers.statements if name not in ("p_true", "p_false")]
    ].assign(model_margin=answers.baseline.difference)
    for _, rows in table.groupby("dataset") if threshold == "share" else ():
        margins = np.concatenate([[-1], np.sort(rows["model_margin"]), [1]])
        n_false = int((rows["label"] == 0).sum())
        table.loc[rows.index, "model_margin"] -= margins[n_false : n_false + 2].mean()
    known = pd.DataFrame(
        {"score": scores, "target": probe["target"]}, index=row_keys(table_of(probe)).values
    )
    known = known[~known.index.duplicated()].reindex(row_keys(table)).set_axis(table.index)
    matched = known["score"].notna()
    if not matched.any() or (known["target"] != table["label"])[matched].any():
        raise ProbestatsError(
            "The probe and the answers must share statements, with the same labels. Probe the "
            "label of the data sets that the model answered."
        )
    table = table.assign(probe_score=known["score"])[matched].reset_index(drop=True)
    sample = select_rows(table, attributes_of(source), groups, confidence_level, target="label")
    require_groups(sample, "What the probe and the answers share")
    if lost := (~matched & answers.statements["dataset"].isin(sample.datasets)).sum():
        sample.note(f"{lost} answered statements of these data sets were not probed.")
    says = (table[["probe_score", "model_margin"]] > 0).to_numpy().T
    estimates = who_is_right(says, sample.y, sample.units, confidence_level)
    metrics = {
        name: Metric(
            with_intervals(estimates[name]), estimand, WILSON, null_value=_NULL_VALUES[name]
        )
        for name, estimand in _SHARES.items()
    }
    null = "the probe and the model are equally accurate"
    metrics["difference"] = Metric(
        with_tests(estimates["difference"]), "the first less the second", PAIRED, null, 0
    )
    cases = table[says[0] != says[1]].sort_values("probe_score", key=lambda s: -s.abs())
    extras = {
        f"case_{name}": ("case", cases[name].to_numpy())
        for name in ("text", "dataset", "label", "probe_score", "model_margin")
    }
    provenance = sample.provenance(
        layer=layer, threshold=threshold, method=probe.attrs["parameters"]["method"]
    )
    return make_result("disagreement", metrics, {}, provenance, extras)


def who_is_right(
    says: np.ndarray, y: np.ndarray, units: Units, level: float
) -> dict[str, Estimate]:
    """Score the probe's and the model's (2, row) verdicts."""
    probe, model = (proportion(row == y, units) for row in says)
    return {
        "probe_accuracy": probe.cross_fitted().estimate(level),
        "model_accuracy": model.estimate(level),
        "disagreement": proportion(says[0] != says[1], units).estimate(level),
        "difference": Difference(probe, model).tested(level),
    }


def _scores(probe: xr.Dataset, layer: int | None) -> np.ndarray:
    layers = np.atleast_1d(probe["layer"]).tolist()
    if layer is None and "best_layer_score" in probe and kept_all(probe, "layer", "head"):
        return probe["best_layer_score"].to_numpy()
    if layer is None and len(layers) > 1:
        raise ProbestatsError(
            "The best layer was chosen among all of them, and this probe is a selection. Pass the "
            "whole result, or name one layer with layer= (--layer)."
        )
    if probe.sizes.get("head", 1) > 1:
        raise ProbestatsError("This probe has heads. Select one, or leave layer= out for the best.")
    if layer is not None and layer not in layers:
        raise ProbestatsError(f"The probe has only the layers {spell_layers(layers)}.")
    position = 0 if layer is None else layers.index(layer)
    return np.asarray(probe["score"].to_numpy().reshape(-1, len(layers))[:, position])
