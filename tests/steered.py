"""Judged outcomes of steering, with planted effects."""

import numpy as np
import pandas as pd
import xarray as xr

from probestats.core.schema import Kind, header


def judged(gains, *, n=40, strengths=(-1, 1), controls=0, control_gain=0.0, samples=1):
    """Scores that a direction moves by its gain for each unit of strength, in groups of two."""
    rng, runs = np.random.default_rng(0), [("none", "", 0.0, 0.0)]
    for name, gain in gains.items():
        own = [(name, "", gain)]
        own += [
            (f"{name} control {k}", name, rng.normal(control_gain, 0.005)) for k in range(controls)
        ]
        runs += [(*run, float(strength)) for run in own for strength in strengths]
    prompts = pd.DataFrame({"text": [f"Prompt {k}" for k in range(n)], "group": np.arange(n) // 2})
    table = (
        pd.DataFrame(runs, columns=["direction", "control_for", "gain", "strength"])
        .merge(prompts.assign(dataset="data", lean=rng.uniform(0.35, 0.65, n)), how="cross")
        .merge(pd.DataFrame({"sample": range(samples)}), how="cross")
    )
    noise = rng.normal(0, 0.02, len(table))
    table["score"] = table.pop("lean") + table.pop("gain") * table["strength"] + noise
    table["kl"] = table["strength"] ** 2 * rng.uniform(0.1, 0.3, len(table))
    table["reply_tokens"] = rng.integers(4, 9, len(table))
    return table.assign(reply_logprob=-table["reply_tokens"] * (1 + table["kl"]))


def steering_store(table):
    """Lay a table out as `activations.steer` does, with a score from 0 to 1."""
    coords = ("text", "dataset", "group", "direction", "strength", "control_for", "sample")
    store = xr.Dataset({name: ("row", table[name].to_numpy()) for name in table})
    return store.set_coords(coords).assign_attrs(header(Kind.STEERING), outcome_range=[0, 1])
