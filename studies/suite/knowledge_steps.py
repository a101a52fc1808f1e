"""The standard analyses of a model's answers to questions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr

from ... import analysis
from ...analysis.engine.columns import unit_codes
from ...analysis.engine.options import as_list
from ...analysis.engine.sample import known_datasets
from ...analysis.engine.select import datasets_of, known_layers
from ...core.errors import ProbestatsError, warn
from ...core.schema import table_of
from ...core.table import find_column
from ...core.text.messages import listing
from .activation_steps import Choice, Steps

_LEAST_DRAWS = 100


def holds_answers(store: object) -> bool:
    """Say whether a store came from `activations.elicit` or `activations.train_head`."""
    return isinstance(store, xr.Dataset) and {"mode", "job"} <= set(store.attrs)


def chosen_answers(store: xr.Dataset, chosen: Choice, common: Mapping[str, Any]) -> xr.Dataset:
    """Select from a store of answers, and refuse an option that none of its analyses has."""
    idle = {
        "target": chosen.target != "label",
        **chosen.design,
        "full": chosen.full,
        "layers": chosen.layers is not None and "layer" not in store.dims,
        "n_resamples": bool(chosen.n_resamples) and store.attrs["mode"] == "p_ik",
        "--scheduler": isinstance(common["workers"], str) and store.attrs["mode"] != "p_ik",
    }
    if names := [name for name, given in idle.items() if given]:
        raise ProbestatsError(
            f"The analyses of these answers have no use for {listing(names)}. Leave that out."
        )
    unit_codes(table_of(store), common["groups"])
    rows = np.isin(store["dataset"], known_datasets(chosen.datasets, datasets_of(store)))
    store = store.isel(statement=np.flatnonzero(rows))
    if chosen.layers is None:
        return store
    return store.sel(layer=known_layers(chosen.layers, store["layer"].to_numpy().tolist()))


def knowledge_steps(
    answers: Mapping[str, xr.Dataset],
    truth: xr.Dataset | None,
    common: Mapping[str, Any],
    n_resamples: int | None,
) -> Steps:
    """Plan the analyses of one model's stores of answers, by name, beside its statements.

    ``common`` holds ``groups``, ``confidence_level``, ``rng``, ``workers`` and ``memory``.
    """
    of_statements, common = common, dict(common)
    named = as_list(common["groups"])
    if any(
        find_column(table_of(s).columns, name) is None for s in answers.values() for name in named
    ):
        warn(f"The answers lack {listing(named)}, so their own column 'group' is their unit.")
        common["groups"] = "group"
    level = {name: common[name] for name in ("groups", "confidence_level")}
    draws = None if n_resamples is None else max(n_resamples, _LEAST_DRAWS)
    calibration = partial(analysis.calibration, rng=common["rng"], n_resamples=draws, **level)
    steps: Steps = {}
    p_ik_probes: list[Callable[[], xr.Dataset]] = []

    def on(function: Callable[..., xr.Dataset], source: Callable[[], xr.Dataset]) -> xr.Dataset:
        return function(source(), **level)

    for name, store in answers.items():
        if store.attrs["mode"] == "choice":
            steps[f"calibration {name}"] = partial(calibration, store)
            steps[f"calibration {name} rescaled"] = partial(
                calibration, store, temperature_scaling=True
            )
        elif store.attrs["mode"] == "p_ik":
            # A value head's store has its P(IK) already; any other needs a probe first.
            predicted: Callable[[], xr.Dataset] = store.copy
            if "p_ik" not in store.variables:
                predicted = steps[f"p_ik {name}"] = cache(partial(analysis.p_ik, store, **common))
                p_ik_probes.append(predicted)
            steps[f"predictors {name}"] = partial(on, analysis.compare_predictors, predicted)
            if len(set(store["condition"].to_numpy())) > 1:
                steps[f"contexts {name}"] = partial(on, analysis.context_effects, predicted)
            if truth is not None and "activations" in store:
                options = {key: value for key, value in common.items() if key != "groups"}
                steps[f"alignment {name}"] = partial(
                    analysis.p_ik_alignment, store, truth, **options
                )

    def compare_with_p_true(store: xr.Dataset) -> xr.Dataset:
        has_p_ik = p_ik_probes and "samples_from" not in store.attrs
        predictors: dict[str, Any] = {"p_ik": p_ik_probes[0]()} if has_p_ik else {}
        if truth is not None:
            layers = [layer for layer in truth["layer"].values if layer in store["layer"]]
            predictors["probe"] = analysis.probe(
                truth, layers=layers, n_resamples=0, baselines=False, **of_statements
            )
        return analysis.compare_predictors(store, **predictors, **level)

    for name, store in answers.items():
        if store.attrs["mode"] == "p_true":
            for column in (str(key) for key in store.variables if str(key).startswith("p_true")):
                steps[f"calibration {name} {column}"] = partial(
                    calibration, store, probability=column
                )
            steps[f"predictors {name}"] = partial(compare_with_p_true, store)
    return steps
