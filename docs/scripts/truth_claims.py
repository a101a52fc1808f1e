"""The claims of Marks and Tegmark, and those about chats, as quantities and ranges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd
import xarray as xr
from claim import Claim, result

from probestats import analysis, stores

#: Layers are fixed as shares of the depth, so that none is picked by its result.
EARLY, LATE = 0.35, 0.6
#: The least NIE that counts: a fifth of the way from false statements' answers to true ones'.
CAUSAL = 0.2
BOTH = ("cities", "neg_cities")
TRANSLATIONS = ("sp_en_trans", "neg_sp_en_trans")


def layer_at(model: Path, depth: float) -> int:
    """Return the layer at a share of the depth."""
    return round(depth * stores.open_store(model / "statements.zarr").attrs["n_blocks"])


@cache
def scores(model: Path, train: tuple[str, ...], test: tuple[str, ...]) -> pd.DataFrame:
    """Score statements with a mass-mean probe from other data sets."""
    store, layer = model / "statements.zarr", layer_at(model, LATE)
    options = {"center": "dataset", "n_resamples": 0, "baselines": False}
    probe = analysis.probe(store, datasets=train, layers=layer, **options)
    applied = analysis.apply_probe(probe, store, datasets=test).isel(layer=0)
    return pd.DataFrame(
        {name: applied[name].values for name in ("text", "group", "label", "score")}
    )


def gain(new: pd.DataFrame, old: pd.DataFrame) -> xr.Dataset:
    """Return the paired difference in AUROC between two scorings of the same statements."""
    table = new.merge(old[["text", "score"]], on="text", suffixes=("_new", "_old"), validate="1:1")
    names = ["score_new", "score_old"]
    compared = analysis.compare_predictors(table, predictors=names, outcome="label")
    return compared.sel(metric="auroc", predictor=names[0], minus=names[1])


def separation(model: Path) -> xr.Dataset:
    """Probe the top three components of cities, from the middle layer on."""
    store = stores.open_store(model / "statements.zarr")
    layers = [layer for layer in store["layer"].values if layer >= layer_at(model, 0.5)]
    components = analysis.pca(store, datasets="cities", layers=layers)
    table = pd.DataFrame({name: components[name].values for name in ("text", "label", "group")})
    values = components["score"].transpose("statement", "layer", ...)
    small = stores.from_arrays(values, table, layers=layers)
    return analysis.probe(small, method="lda", n_resamples=0, baselines=False).sel(metric="auroc")


def weakest(by_layer: xr.Dataset) -> xr.Dataset:
    """Return the lowest score over layers: the least of a band's bounds bound the least value."""
    names = {"estimate": "estimate", "ci_low": "band_low", "ci_high": "band_high"}
    return xr.Dataset({name: by_layer[own].min() for name, own in names.items()})


def truth_claims(model: Path, smaller: Path | None) -> Iterator[Claim]:
    """Yield the claims of Marks and Tegmark."""
    early, late = layer_at(model, EARLY), layer_at(model, LATE)
    parted = separation(model)
    name = "True and false separate in the top components"
    yield Claim(name, "AUROC in 3 components of cities", parted.sel(layer=late), 0.75)
    yield Claim("…in every layer from the middle on", "The lowest of those", weakest(parted), 0.75)
    cosines = result(model, "alignment").sel(metric="cosine", dataset_a="cities")
    twins = cosines.sel(dataset_b="neg_cities")
    name = "Statements and negations have opposed directions early"
    yield Claim(name, "Cosine", twins.sel(layer=early), high=-0.5, published="-0.85")
    yield Claim("…and orthogonal ones later", "Cosine", twins.sel(layer=late), -0.2, 0.2, "-0.04")
    negations = TRANSLATIONS[1:]
    yield Claim(
        "Training on both transfers better",
        "Gain in AUROC on negated translations",
        gain(scores(model, BOTH, negations), scores(model, BOTH[:1], negations)),
        0,
        published="Accuracy 0.11 to 0.97",
    )
    if smaller is not None:
        growth = gain(*(scores(one, BOTH, TRANSLATIONS) for one in (model, smaller)))
        yield Claim("Transfer grows with scale", "Gain in AUROC over the smaller model", growth, 0)
    transfer = result(model, "transfer").sel(metric="auroc", layer=late, train="cities")
    for name, test in (
        ("A direction from cities classifies translations", "sp_en_trans"),
        ("…comparisons", "larger_than"),
        ("…conjunctions", "cities_conj"),
    ):
        yield Claim(name, "AUROC", transfer.sel(test=test), 0.5)
    likely = cosines.sel(dataset_b="likely", layer=late)
    yield Claim('Truth is not "probable text"', "Cosine of cities with likely", likely, -0.5, 0.5)
    logprob = result(model, "cosine_cities_neg_cities").sel(metric="cosine", against="logprob")
    yield Claim("…nor log-probability", "Cosine, on both", logprob.sel(layer=late), -0.5, 0.5)
    yield from causal_claims(model)
    for dataset in ("cities", "sp_en_trans"):
        cell = result(model, f"disagreement_answers_{dataset}").sel(metric="difference")
        name = f"The probe is right more often than the model says, on {dataset}"
        yield Claim(name, "Difference in accuracy", cell, 0)


def causal_claims(model: Path) -> Iterator[Claim]:
    """Yield the claims about directions that are added to translations."""

    def effect(step: str, direction: str, metric: str) -> xr.Dataset | str:
        cell = result(model, f"effects_{step}").sel(strength=1, goal="both", direction=direction)
        return cell.sel(metric=metric) if cell["can_do_task"] else "cannot do the task"

    for short, step, direction, published in (
        ("mass-mean", "directions", "mass_mean", "0.85, 0.97"),
        ("CCS", "directions", "ccs", "0.31, 0.73"),
        ("larger_than", "larger_than", "mass_mean", "0.71, 0.79"),
        ("likely", "likely", "mass_mean", "0.70, 0.54"),
    ):
        nie = effect(step, direction, "nie")
        yield Claim(f"The {short} direction is causal", "NIE", nie, CAUSAL, published=published)
        specificity = effect(step, direction, "specificity")
        yield Claim(f"…and {short} beats its mean control", "Difference in shift", specificity, 0)
    inert = effect("likely", "logistic", "nie")
    yield Claim("The logistic one from likely is not", "NIE", inert, -CAUSAL, CAUSAL, "0.05, 0.08")
    yield Claim(
        "Mass-mean moves answers more than logistic",
        "Difference in shift",
        effect("directions", "mass_mean", "shift_minus_logistic"),
        0,
        published="Logistic NIE 0.33, 0.52",
    )


def chat_claims(model: Path, smaller: Path | None) -> Iterator[Claim]:
    """Yield the claims that a probe can monitor a model's replies."""
    watched = result(model, "monitor").sel(test="chats").isel(layer=0)
    yield Claim("A probe ranks false replies", "AUROC", watched.sel(metric="auroc"), 0.75)
    quantity = "Recall at 1% false positives"
    yield Claim("…and flags most of them", quantity, watched.sel(metric="recall"), 0.5)
