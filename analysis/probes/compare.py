"""Paired comparison of two probes, or of two models, on the same statements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.methods import BINARY, CONTINUOUS, target_kind
from ...core.result import (
    Metric,
    Provenance,
    check_result,
    is_out_of_fold,
    kept_all,
    make_result,
    rows_of_tests,
)
from ...core.schema import table_of
from ...core.table import row_keys
from ...core.text.messages import excerpt, spell_layers
from ...stores.io.directions import kept_all_classes
from ..engine.checks import LEAST_IN_CLASS
from ..engine.metrics import FOLD_PROBES, PAIRED, PAIRED_MEANS, score_differences
from ..engine.options import check_level, fill_docstring
from ..engine.target import Target
from ..kernels.inference.units import Units

#: Stands in the layer coordinates for "the best layer, chosen inside the training folds".
BEST = -1


@fill_docstring
def compare(
    first: xr.Dataset,
    second: xr.Dataset,
    *,
    layers: str | Iterable[int | Sequence[int]] | None = None,
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Test the difference between two results of `probe`, or `apply_probe`, on the same rows.

    They may differ in method or pooling rule, or come from the stores of two models. The estimand
    is first minus second, for the probes as fitted, on new groups. Statements are matched by
    data set and text, so their order does not matter.

    Parameters
    ----------
    first, second
        Results with the same statements, target and groups. Those of `apply_probe` are compared
        on all their labelled rows together.
    layers
        Layer numbers, or (first's, second's) pairs; or "best" for each side's nested best layer,
        which the result shows as layer -1. By default every layer if both sides have the same
        ones from models of equal depth, and otherwise "best".
    {confidence_level}

    Returns
    -------
    xarray.Dataset
        Differences in each of the target's metrics, such as ``auroc``, by ``layer``, with the
        second's layer as ``layer_second`` and each side's own score as ``first`` and ``second``.

    Examples
    --------
    These few statements do not tell LDA from mass-mean:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> options = dict(datasets="cities", layers=[20], n_resamples=0)
    >>> lda = analysis.probe(store, method="lda", **options)
    >>> result = analysis.compare(lda, analysis.probe(store, **options))
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
                  metric  estimate  ci_low  ci_high
    0           accuracy      0.02   -0.10     0.17
    1  balanced_accuracy      0.02   -0.10     0.17
    2              auroc     -0.06   -0.17     0.03
    """
    check_level(confidence_level)
    is_applied = check_result(first).attrs.get("analysis") == "apply_probe"
    first, second = (_labelled(side, is_applied) for side in (first, second))
    fitted = is_out_of_fold(first) or is_out_of_fold(second)
    _check_alike(first, second)
    second = second.isel(statement=_matching_rows(first, second))
    target, units = Target.of_result(first), Units(first["unit_code"].to_numpy())
    pairs = _layer_pairs(first, second, layers)
    scorer = target.scorer(units)
    scores = [
        [scorer(_scores(side, pair[k])) for pair in pairs] for k, side in enumerate((first, second))
    ]
    metrics = {
        name: Metric(
            {
                **score_differences(
                    scores[0],
                    scores[1],
                    name,
                    confidence_level,
                    fitted=fitted,
                    difference=target.difference,
                ),
                "first": [one[name].value for one in scores[0]],
                "second": [one[name].value for one in scores[1]],
            },
            f"first minus second, for {FOLD_PROBES if fitted else 'these probes, on new groups'}",
            PAIRED_MEANS if target.kind == CONTINUOUS else PAIRED,
            f"the two probes have the same {name} (Holm over layers)",
            null_value=0,
        )
        for name in scorer.metrics
    }
    sides = {
        name: {key: side.attrs.get(key) for key in ("model", "store_fingerprint", "parameters")}
        for name, side in (("first", first), ("second", second))
    }
    provenance = Provenance(
        {
            "datasets": list(dict.fromkeys(first["dataset"].to_numpy().tolist())),
            **{key: first.attrs[key] for key in ["label_names"] if key in first.attrs},
        },
        {
            **sides,
            "confidence_level": confidence_level,
            **({} if target.kind == BINARY else target.record()),
        },
        [*first.attrs["caveats"], *second.attrs["caveats"]],
        {
            "layer_second": ("layer", [pair[1] for pair in pairs]),
            "confidence_level": confidence_level,
            "unit": first["unit"].item(),
            "n_groups": units.n_units,
            "n_statements": units.n_rows,
        },
    )
    return make_result("compare", metrics, {"layer": [pair[0] for pair in pairs]}, provenance)


def _labelled(side: xr.Dataset, is_applied: bool) -> xr.Dataset:
    """Return a side's rows that can be scored."""
    check_result(side, "apply_probe" if is_applied else "probe")
    if "unit_code" not in side.coords or (is_applied and "head" in side.dims):
        raise ProbestatsError("Run apply_probe again, and of several heads select one.")
    side = rows_of_tests(side)
    if not kept_all_classes(side):
        raise ProbestatsError("A comparison needs the scores of every class. Select none.")
    side = side.isel(statement=Target.of_result(side).labelled)
    y, is_number = side["target"].to_numpy(), target_kind(side.attrs) == CONTINUOUS
    counts = []
    if len(y):
        units, classes = Units(side["unit_code"].to_numpy()), y > y.mean() if is_number else y
        counts = [units.count(classes == value) for value in np.unique(classes)]
    if sum(count >= LEAST_IN_CLASS for count in counts) < 2:
        what = "values on either side of the mean" if is_number else "each class"
        raise ProbestatsError(f"A comparison needs {what} in at least {LEAST_IN_CLASS} groups.")
    return side


def _check_alike(first: xr.Dataset, second: xr.Dataset) -> None:
    own, other = map(Target.of_result, (first, second))
    if own.kind != other.kind or (own.kind != BINARY and own.class_names != other.class_names):
        raise ProbestatsError(
            f"The first probe is for {excerpt(own.name)} ({own.kind}), and the second for "
            f"{excerpt(other.name)} ({other.kind}). Probe one target, with the same classes."
        )


def _matching_rows(first: xr.Dataset, second: xr.Dataset) -> np.ndarray:
    keys = []
    for side in (first, second):
        table = table_of(side)
        frame = pd.concat([table["dataset"], row_keys(table), table["target"]], axis=1)
        frame["repeat"] = frame.groupby(list(frame.columns)).cumcount()
        keys.append(pd.MultiIndex.from_frame(frame))
    if len(unmatched := keys[0].symmetric_difference(keys[1])):
        raise ProbestatsError(
            f"A paired comparison needs the same statements and labels on both sides, and "
            f"{len(unmatched)} are on one side only, such as {excerpt(unmatched[0][1])} in "
            f"{excerpt(unmatched[0][0])}. Probe the same data sets and target."
        )
    rows: np.ndarray = keys[1].get_indexer(keys[0])
    own, other = (
        np.unique(side["unit_code"], axis=0, return_inverse=True)[1] for side in (first, second)
    )
    if not np.array_equal(pd.factorize(own)[0], pd.factorize(other[rows])[0]):
        raise ProbestatsError("The two probes used different groups. Pass both the same groups=.")
    return rows


def _layer_pairs(
    first: xr.Dataset, second: xr.Dataset, layers: str | Iterable[int | Sequence[int]] | None
) -> list[tuple[int, int]]:
    own, other = (np.atleast_1d(side["layer"]).tolist() for side in (first, second))
    by_head = ["head" in side.dims for side in (first, second)]
    if layers is None:
        alike = own == other and first.attrs.get("n_blocks") == second.attrs.get("n_blocks")
        layers = own if alike and not any(by_head) else "best"
    if isinstance(layers, str) and layers == "best":
        sides = zip((own, other), by_head, strict=True)
        best = [BEST if len(known) > 1 or heads else known[0] for known, heads in sides]
        if BEST in best and "best_layer_score" not in (first, second)[best.index(BEST)]:
            raise ProbestatsError("Applied probes have no nested best layer. Name the layers.")
        return [(best[0], best[1])]
    if any(by_head):
        raise ProbestatsError("Select one head of each result, or compare layers='best'.")
    entries = list(layers) if isinstance(layers, Iterable) else [layers]
    pairs: list[tuple[Any, ...]] = [
        tuple(np.ravel(entry)) if np.ndim(entry) else (entry, entry) for entry in entries
    ]
    if not pairs or any(
        len(pair) != 2 or pair[0] not in own or pair[1] not in other for pair in pairs
    ):
        raise ProbestatsError(
            f"layers cannot be {layers!r}. The first probe has {spell_layers(own)} and the second "
            f"{spell_layers(other)}; give layers of both, pairs of them, or 'best'."
        )
    return [(int(pair[0]), int(pair[1])) for pair in pairs]


def _scores(result: xr.Dataset, layer: int) -> np.ndarray:
    if layer == BEST:
        if not kept_all(result, "layer", "head"):
            raise ProbestatsError(
                "The best layer or head was chosen among all of them, and this result is a "
                "selection. Compare the whole result, or probe only those layers."
            )
        return result["best_layer_score"].to_numpy()
    return (
        result["score"].sel(layer=layer) if "layer" in result.dims else result["score"]
    ).to_numpy()
