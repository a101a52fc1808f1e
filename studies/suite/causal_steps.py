"""The standard analyses of the outcomes of interventions, of steering and of patching."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from ... import analysis
from ...analysis.engine.sample import known_datasets
from ...analysis.engine.select import datasets_of
from ...analysis.inputs.outcomes import read_outcomes
from ...analysis.inputs.steering_rows import outcomes_in
from ...core.errors import ProbestatsError
from ...core.schema import Kind, kind_of
from ...core.text.messages import listing
from .activation_steps import Choice, Steps


def holds_steering(store: object) -> bool:
    """Say whether a store came from `activations.steer`."""
    return isinstance(store, xr.Dataset) and kind_of(store) is Kind.STEERING


def steering_steps(store: xr.Dataset, chosen: Choice, options: Mapping[str, Any]) -> Steps:
    """Plan the tests of a steering store's target, or of all its outcomes."""
    idle = [name for name in ("layers", "n_resamples") if getattr(chosen, name) is not None]
    idle += [name for name, given in chosen.design.items() if given]
    idle += ["full"] * chosen.full + ["--scheduler"] * isinstance(options["workers"], str)
    if idle:
        raise ProbestatsError(
            f"The analysis of steering has no use for {listing(idle)}. Leave that out."
        )
    names = known_datasets(chosen.datasets, datasets_of(store))
    store = store.isel(row=np.isin(store["dataset"], names))
    units = {name: options[name] for name in ("groups", "confidence_level")}
    return _outcome_steps("", store, None if chosen.target == "label" else [chosen.target], units)


def _outcome_steps(
    name: str, store: xr.Dataset, outcomes: Sequence[str] | None, options: Mapping[str, Any]
) -> Steps:
    """Test each outcome. With none, the one step says how to get one."""
    return {
        " ".join(filter(None, ["effects", name, outcome])): partial(
            analysis.effects, store, outcome=outcome, **options
        )
        for outcome in outcomes or outcomes_in(store)
    } or {f"effects {name}".strip(): partial(analysis.effects, store, **options)}


def causal_steps(name: str, outcomes: Any, probes: Steps, options: Mapping[str, Any]) -> Steps:
    """Plan the tests of ``outcomes``, and set their unsteered answers against the ``probes``."""
    if holds_steering(outcomes):
        return _outcome_steps(name, outcomes, None, options)
    effects = {f"effects {name}": partial(analysis.effects, outcomes, **options)}
    if isinstance(outcomes, xr.Dataset) and kind_of(outcomes) is Kind.PATCHES:
        return Steps(effects)

    def against(probe: Callable[[], xr.Dataset]) -> xr.Dataset:
        return analysis.disagreement(probe(), outcomes, **options)

    table = read_outcomes(outcomes)
    steps: Steps = {f"few shot {name}": partial(analysis.few_shot, outcomes, **options)}
    if table.conditions:
        steps |= effects
    for dataset in table.statements["dataset"].unique():
        if probe := probes.get(f"probe mass_mean {dataset}"):
            steps[f"disagreement {name} {dataset}"] = partial(against, probe)
    return steps
