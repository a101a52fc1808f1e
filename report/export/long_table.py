"""Every row of a result, with the notes that say how to read them."""

from __future__ import annotations

import numpy as np
import pandas as pd
import xarray as xr

from ...core.summary import summary
from ..cells import sample_note
from ..sections.registry import record_of

_SHOWN = ("estimate", "ci_low", "ci_high", "pvalue", "pvalue_adjusted")


def long_table(result: xr.Dataset) -> pd.DataFrame:
    """Return the columns of a summary that people read; the CSV has them all."""
    frame = summary(record_of(result).printed(result)[0])
    names = (*_SHOWN, *record_of(result).columns)
    shown = [name for name in names if name in frame and frame[name].notna().any()]
    run = frame[["estimate", "ci_low"]].notna().any(axis="columns")
    return frame.loc[run, [*result["estimate"].dims, *shown]]


def reading_notes(result: xr.Dataset) -> list[str]:
    """Say what each metric estimates, how it is bounded and what is tested."""
    result, further = record_of(result).printed(result)
    words: dict[tuple[str, ...], list[str]] = {}
    for metric, *key in zip(
        *(np.atleast_1d(result[n]) for n in ("metric", "estimand", "interval", "null")), strict=True
    ):
        words.setdefault(tuple(key), []).append(metric)
    suggested = result.attrs.get("suggested_layers")
    return [
        *([] if suggested is None else [f"Suggested layers: {suggested or 'none'}."]),
        f"{sample_note(result)}.",
        *(
            f"{', '.join(metrics)}: {estimand}. Interval: {interval}."
            + f" Null: {null}." * bool(null)
            for (estimand, interval, null), metrics in words.items()
        ),
        *further,
    ]
