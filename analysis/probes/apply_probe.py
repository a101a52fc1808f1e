"""Score a store with a probe that was fitted elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ...core.result import make_result
from ...core.schema import UNLABELLED, json_attributes
from ...core.text.label_names import label_names
from ...core.text.messages import excerpt, listing, spell_layers
from ...stores import load_directions
from ...stores.format.ragged import Ragged
from ...stores.io.directions import OF_PROBE, READING, Directions
from ...stores.operations.origin import check_origin, other_origin, was_trained_on
from ..engine.checks import FEW_GROUPS, require_target
from ..engine.metrics import confusion, score_metrics
from ..engine.options import Layers, Names, Store, fill_docstring
from ..engine.read_target import read_target, target_name, with_class_names
from ..engine.sample import Sample, StoreSample
from ..engine.select import as_store, select
from ..engine.target import Target
from ..kernels.inference.scores import Score
from ..kernels.targets.class_scores import count_confusions
from .tokens.token_scores import (
    POOL_FIRST,
    caution_about_tokens,
    pooling_rule,
    reader,
    used_tokens,
    with_token_scores,
)

#: Caveats about the accuracy alone, which a monitor does not use.
NO_ACCURACY = "has too few labels of both classes for an accuracy."
OTHER_ZERO = (
    "The probe was fitted to other tokens, or under another pooling rule, so 0 need not divide the "
    "classes here. Go by the AUROC, and set a threshold with monitor."
)


@fill_docstring
def apply_probe(
    probe: Directions,
    store: Store,
    *,
    target: str | None = None,
    other_model: bool = False,
    pool: str | None = None,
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
    store
        A store of activations or of tokens, or the path or URL of one. Any probe scores tokens,
        also one that was fitted to bare statements.
    target
        The column to score against; by default the one that the probe was fitted to.
    other_model
        Allow a store from another model of the same width, such as a fine-tune of the probe's.
        The result records both models. A monitor's threshold is not carried over.
    pool
        For tokens: how their scores become a row's. "mean", "max", "min" or "last"; by default the
        rule that the probe carries, or else the mean.
    {datasets}
    layers
        The numbers of the layers to use; by default all that the probe and the store both have.
    {groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        ``score(statement, layer)``, and for each data set (``test``) its accuracy, balanced
        accuracy and AUROC, which are NaN where it lacks labels of both classes. Tokens add
        ``token_score``. A probe that carries a monitor's ``threshold`` adds ``flagged``.
        Other kinds of target have the metrics that `probe` gives them. The ``score`` of a
        continuous one is its prediction, and many classes have one for each ``class_name``.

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
    directions, opened = load_directions(probe), as_store(store, tokens=True)
    is_foreign = _from_other_model(directions, opened, other_model)
    fitted, kind = directions.attrs.get("parameters", {}), target_kind(directions.attrs)
    known = directions["layer"].to_numpy().tolist()
    common = [layer for layer in known if layer in opened["layer"]]
    layers = (common or known) if layers is None else layers
    rule = directions.attrs.get("monitor", {})
    pool = pooling_rule(opened, pool, rule.get("pool") or fitted.get("pool") or "mean")
    if pool is not None and kind != BINARY:
        raise ProbestatsError(f"Tokens are scored by probes for two classes. {POOL_FIRST}")
    options: dict[str, Any] = {"center": fitted.get("center"), "tokens": True}
    sample = select(opened, datasets, layers, groups, confidence_level, **options)
    if not set(sample.layers) <= set(known):
        raise ProbestatsError(f"The probe has only the layers {spell_layers(known)}.")
    sample = sample.with_target(_target(sample, target, fitted, kind))
    own_model = directions.attrs.get("model")
    if is_foreign:
        directions = directions.drop_vars("threshold", errors="ignore")
        sample.note(
            f"The probe was fitted to another model, {excerpt(own_model or 'which has no name')}. "
            "A direction carries over only between models that share their coordinates, as a "
            "fine-tune and its base may. Even then the scores may be shifted, which lowers "
            "accuracy and R², but not the AUROC or Spearman's correlation."
        )
    _note_differences(sample, directions, pool)
    _caution_about_names(sample, directions)
    if was_trained_on(directions, sample.table):
        sample.caution("The probe was trained on groups that are scored here, which flatters it.")
    if fitted.get("center") == "dataset":
        _check_centring(sample)

    directions = directions.sel(layer=sample.layers)
    axes = sample.target.prediction_axes
    searched = [str(dim) for dim in directions["intercept"].dims if dim not in axes]
    if pool is None:
        scores = np.array([_scores(sample, directions.sel(layer=k)) for k in sample.layers])
    else:
        tokens = used_tokens(sample)
        by_token = _token_scores(sample, directions, tokens)
        scores = np.array([tokens.pool(own, pool) for own in by_token], dtype=float)
    tests = {name: sample.mask(name) & sample.target.labelled for name in sample.datasets}
    shape = scores.shape[: len(searched)]
    flat = scores.reshape(-1, *scores.shape[len(searched) :])
    cells = np.empty((len(flat), len(tests)), dtype=object)
    for number, (name, rows) in enumerate(tests.items()):
        cells[:, number] = _scored(sample, name, rows, flat)
    cells = cells.reshape(*shape, len(tests))
    metrics = score_metrics(sample, cells, "this fitted probe, on new groups")
    coords = sample.scored_coords() | axes | sample.sizes("test", tests.values())
    dims = {dim: directions[dim].to_numpy().tolist() for dim in searched}
    extras: dict[str, Any] = {
        "score": (("statement", *searched, *axes), np.moveaxis(scores, len(searched), 0))
    }
    if kind == MULTICLASS:
        counts = np.array(
            [
                [count_confusions(sample.y[rows], own[rows]) for rows in tests.values()]
                for own in flat
            ]
        )
        extras |= confusion(
            sample.target, (*searched, "test"), counts.reshape(shape + counts.shape[1:])
        )
    extras |= {name: directions[name].variable for name in ("direction", "intercept")}
    if "threshold" in directions:
        extras |= _flags(sample, directions, scores, pool)
    asked: dict[str, Any] = {"pool": pool} if pool else {}
    asked |= {"other_model": True, "probe_model": own_model} if other_model else {}
    provenance = sample.provenance(coords, probe=fitted, **asked)
    result = make_result(
        "apply_probe", metrics, dims | {"test": sample.datasets}, provenance, extras
    )
    own = {
        key: value
        for key, value in directions.attrs.items()
        if key != "monitor" or "flagged" in extras
    }
    result = result.assign_attrs({OF_PROBE: json_attributes(own)})
    return result if pool is None else with_token_scores(result, sample, tokens, by_token)


def _from_other_model(directions: xr.Dataset, store: xr.Dataset, is_allowed: bool) -> bool:
    """Say whether a probe is another model's, and refuse it unless that is allowed and can work."""
    width = store.sizes["feature"]
    check_origin(directions, {"site": store.attrs.get("site")}, width)
    differences = other_origin(directions, store.attrs, width)
    if differences and not is_allowed:
        try:
            check_origin(directions, store.attrs, width)
        except ProbestatsError as error:
            raise ProbestatsError(
                f"{error} To see whether it carries over to a related model, pass "
                "other_model=True (--other-model)."
            ) from None
    return bool(differences)


def _caution_about_names(sample: StoreSample, directions: xr.Dataset) -> None:
    """Say so if the probe's label and the store's were read with opposite positive words."""
    own, here = directions.attrs.get("label_names"), label_names(sample.table)
    if own and here and sample.target.name == "label" and own["classes"] == here["classes"][::-1]:
        sample.caution(
            f"The probe's positive value of {excerpt(own['column'])} is "
            f"{excerpt(own['classes'][1])}, and here it is {excerpt(here['classes'][1])}. "
            "So a probe that works scores below chance."
        )


def _note_differences(sample: StoreSample, directions: xr.Dataset, pool: str | None) -> None:
    """Say how the probe's own rows were read, where that differs from how these are."""
    differing = [
        key
        for key in READING
        if (own := directions.attrs.get(key)) and (other := sample.origin.get(key)) and own != other
    ]
    if pool is None:
        for key in differing:
            own = excerpt(directions.attrs[key])
            sample.caution(f"The probe was fitted with another {key}: {own}.")
    elif differing or pool != directions.attrs.get("parameters", {}).get("pool"):
        sample.note(OTHER_ZERO)


def _scores(sample: StoreSample, probe: xr.Dataset) -> np.ndarray:
    """Return one layer's scores, shaped (head, row, class) if the probe has those."""
    x = sample.activations.load(probe["layer"].item())
    direction, intercept = probe["direction"].to_numpy(), probe["intercept"].to_numpy()
    if "head" not in probe.dims:
        return np.asarray(x @ direction.T + intercept)
    heads = x.reshape(len(x), -1, direction.shape[-1])[:, probe["head"].to_numpy()]
    return np.array([heads[:, k] @ own.T + intercept[k] for k, own in enumerate(direction)])


def _token_scores(sample: StoreSample, probes: xr.Dataset, tokens: Ragged) -> list[np.ndarray]:
    """Return the scores of the tokens in each layer."""
    if "head" in probes.dims:
        raise ProbestatsError("A probe on heads cannot score a store of tokens.")
    by_layer, massive = [], []
    for number in sample.layers:
        probe, layer = (
            probes.sel(layer=number),
            reader(sample.activations.store, tokens, number, None),
        )
        direction = probe["direction"].to_numpy().astype(float)
        blocks = [(x @ direction, np.sqrt(np.vecdot(x, x))) for _, x in layer.blocks()]
        scores, norms = map(np.concatenate, zip(*blocks, strict=True))
        if sample.center == "dataset":
            codes = sample.dataset_codes
            means = np.bincount(codes, tokens.pool(scores, "mean")) / np.bincount(codes)
            scores -= means[codes[tokens.owners]]
        # Rounded as the result keeps them, so that pooling them again gives the same scores.
        by_layer.append((scores + probe["intercept"].item()).astype(np.float32))
        massive.append(layer.massive(norms))
    caution_about_tokens(sample, massive)
    return by_layer


def _flags(
    sample: StoreSample, probes: xr.Dataset, scores: np.ndarray, pool: str | None
) -> dict[str, Any]:
    """Flag the rows whose (..., row) scores are beyond the threshold that the probe carries."""
    rule, threshold = probes.attrs["monitor"], probes["threshold"]
    for key, here in {"pool": pool, **{key: sample.origin.get(key) for key in READING}}.items():
        if here != rule.get(key):
            sample.caution(
                f"The probe's threshold was set with the {key} {excerpt(rule.get(key))}, and does "
                f"not hold for {excerpt(here)}, so no row is flagged."
            )
            return {}
    beyond = np.moveaxis(scores, -1, 0) - threshold.to_numpy()
    flagged = beyond > 0 if rule["flags"] == "above" else beyond < 0
    return {"threshold": threshold.variable, "flagged": (("statement", *threshold.dims), flagged)}


def _scored(
    sample: Sample, dataset: str, rows: np.ndarray, scores: np.ndarray
) -> list[dict[str, Score]]:
    """Score each layer on a data set's labelled rows, or leave it empty if they are too few."""
    try:
        require_target(sample, excerpt(dataset), rows, trains=False)
    except ProbestatsError:
        lack = NO_ACCURACY if sample.target.kind == BINARY else "has too few labels to be scored."
        sample.note(f"{excerpt(dataset)} {lack}")
        return [{}] * len(scores)
    return list(map(sample.scorer(rows), scores[:, rows]))


def _target(sample: Sample, asked: str | None, fitted: Mapping[str, Any], kind: str) -> Target:
    """Code the target as the probe's training did, whatever the sort order of its words here."""
    name = asked or fitted.get("target", "label")
    if kind != BINARY:
        name = target_name(sample.table, name)
        is_there = asked is not None or name in sample.table
        column = sample.column(name) if is_there else pd.Series(np.nan, sample.table.index)
        if kind == MULTICLASS:
            return with_class_names(name, column, list(fitted["class_names"]))
        return read_target(name, column, kind)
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
        is_constant = sample.target.labelled[sample.mask(name)].all() and not np.ptp(y)
        if len(y) < FEW_GROUPS or is_constant:
            raise ProbestatsError(
                f"This probe centres each data set on its own mean, which would erase the answer "
                f"in {excerpt(name)}: it is tiny, or of one class. Fit with center='train'."
            )
    note = sample.note if sample.target.labelled.all() else sample.caution
    if sample.target.kind != CONTINUOUS:
        has = (
            "both classes" if sample.target.kind == BINARY else "the classes in the probe's shares"
        )
        note(f"Each data set was centred on its own mean, so scores assume that it has {has}.")
