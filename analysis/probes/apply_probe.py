"""Score a store with a probe that was fitted elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.result import make_result
from ...core.schema import UNLABELLED
from ...core.text.messages import excerpt, listing, spell_layers
from ...stores import load_directions
from ...stores.io.directions import Directions, check_origin, was_trained_on
from ..engine.checks import FEW_GROUPS, require_classes
from ..engine.metrics import score_metrics
from ..engine.options import Layers, Names, Store, fill_docstring
from ..engine.sample import Sample
from ..engine.select import as_store, select
from ..engine.target import Target
from ..kernels.inference.scores import Score


@fill_docstring
def apply_probe(
    probe: Directions,
    store: Store,
    *,
    target: str | None = None,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Score every statement of a store, labelled or not, with a fitted linear probe.

    Intervals are for this one probe on new groups, and hold only if it was not trained on these.

    Parameters
    ----------
    probe
        A result of `probe`, saved or not, or a safetensors file of directions. One from another
        model, site or width is refused.
    {store}
    target
        The column to score against; by default the one that the probe was fitted to.
    {datasets}
    layers
        The numbers of the layers to use; by default all that the probe and the store both have.
    {groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        ``score(statement, layer)``, and for each data set (``test``) its accuracy, balanced
        accuracy and AUROC, which are NaN where it lacks labels of both classes.

    Examples
    --------
    A probe from cities reads the truth of translations too:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> fitted = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> result = analysis.apply_probe(fitted, store, datasets="sp_en_trans")
    >>> chosen = result.sel(metric="auroc")
    >>> analysis.summary(chosen)[["layer", "estimate", "ci_low", "ci_high"]].round(2)
       layer  estimate  ci_low  ci_high
    0      8      0.57    0.51     0.63
    1     14      0.91    0.81     0.96
    2     20      1.00    0.81     1.00
    """
    directions, opened = load_directions(probe), as_store(store)
    check_origin(directions, opened.attrs, opened.sizes["feature"])
    fitted = directions.attrs.get("parameters", {})
    known = directions["layer"].to_numpy().tolist()
    common = [layer for layer in known if layer in opened["layer"]]
    layers = (common or known) if layers is None else layers
    sample = select(opened, datasets, layers, groups, confidence_level, center=fitted.get("center"))
    if not set(sample.layers) <= set(known):
        raise ProbestatsError(f"The probe has only the layers {spell_layers(known)}.")
    sample = sample.with_target(_target(sample, target, fitted))
    for key in ("token", "span", "template", "chat_template"):
        own, other = directions.attrs.get(key), opened.attrs.get(key)
        if own and other and own != other:
            sample.caution(f"The probe was fitted with another {key}: {excerpt(own)}.")
    if was_trained_on(directions, sample.table):
        sample.caution("The probe was trained on groups that are scored here, which flatters it.")
    if fitted.get("center") == "dataset":
        _check_centring(sample)

    def score(layer: int) -> np.ndarray:
        chosen = directions.sel(layer=layer)
        x = sample.activations.load(layer)
        return np.asarray(x @ chosen["direction"].to_numpy() + chosen["intercept"].item())

    scores = np.array([score(layer) for layer in sample.layers])
    tests = {name: sample.mask(name) & sample.target.labelled for name in sample.datasets}
    by_test = [_scored(sample, name, rows, scores) for name, rows in tests.items()]
    by_layer = list(zip(*by_test, strict=True))
    metrics = score_metrics(sample, by_layer, "this fitted probe, on new groups")
    coords = sample.statement_coords() | sample.sizes("test", tests.values())
    dims = {"layer": sample.layers, "test": sample.datasets}
    extras = {"score": (("statement", "layer"), scores.T)}
    return make_result(
        "apply_probe", metrics, dims, sample.provenance(coords, probe=fitted), extras
    )


def _scored(
    sample: Sample, dataset: str, rows: np.ndarray, scores: np.ndarray
) -> list[dict[str, Score]]:
    """Score each layer on a data set's labelled rows, or leave it empty if they are too few."""
    try:
        require_classes(sample, excerpt(dataset), rows)
    except ProbestatsError:
        sample.note(f"{excerpt(dataset)} has too few labels of both classes for an accuracy.")
        return [{}] * len(scores)
    return list(map(sample.scorer(rows), scores[:, rows]))


def _target(sample: Sample, asked: str | None, fitted: Mapping[str, Any]) -> Target:
    """Code the target as the probe's training did, whatever the sort order of its words here."""
    name = asked or fitted.get("target", "label")
    if asked is None and name not in sample.table:
        return Target(name, np.full(len(sample.table), UNLABELLED, dtype=np.int8))
    column = sample.column(name)
    target, positive = Target.of_column(name, column), fitted.get("positive", "1")
    if asked or positive == "1":
        return target
    words = column.map(as_text).where(target.labelled)
    others = words[words != positive].dropna().unique()
    if len(others) > 1:
        raise ProbestatsError(
            f"The probe was fitted to recognise {excerpt(positive)}, and {excerpt(column.name)} "
            f"holds {listing(words.dropna().unique())} here. Use the same words."
        )
    values = np.where(target.labelled, words == positive, UNLABELLED).astype(np.int8)
    return Target(name, values, (next(iter(others), "0"), positive), positive)


def _check_centring(sample: Sample) -> None:
    """A probe that centres each data set needs sets with both classes, or it scores the mixture."""
    for name in sample.datasets:
        y = sample.y[sample.mask(name)]
        if len(y) < FEW_GROUPS or set(y) in ({0}, {1}):
            raise ProbestatsError(
                f"This probe centres each data set on its own mean, which would erase the answer "
                f"in {excerpt(name)}: it is tiny, or of one class. Fit with center='train'."
            )
    note = sample.note if sample.target.labelled.all() else sample.caution
    note("Each data set was centred on its own mean, so scores assume that it has both classes.")
