"""Say what a store holds, without reading its activations."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ...core.computation import COMPUTATION, corrections_of
from ...core.files import PathLike
from ...core.schema import CORE_COLUMNS, SHARD, UNLABELLED, fingerprint, table_of
from ...core.table import TARGET_COLUMN
from ...core.text.label_names import label_names
from ..backends.locate import locate
from ..io.open_store import read_store


def describe(path: PathLike) -> dict[str, Any]:
    """Return a store's attributes, size, state and data sets; it may be unfinished."""
    return {**facts_of(*read_store(path)), "bytes": locate(path).size()}


def facts_of(store: xr.Dataset, committed: int | None) -> dict[str, Any]:
    """Describe an opened store, of which ``committed`` rows are stored (None for a result)."""
    facts: dict[str, Any] = {
        **store.attrs,
        "sizes": {str(dim): size for dim, size in store.sizes.items()},
    }
    if isinstance(record := facts.get(SHARD), dict):
        facts[SHARD] = {key: record.get(key) for key in ("number", "of", "job")}
    if facts.pop(COMPUTATION, None) and (rules := corrections_of(store.attrs)):
        facts["corrections"] = rules
    if committed is None:
        return facts
    table = table_of(store)
    if names := label_names(table):
        facts["label_names"] = names
    if TARGET_COLUMN in table and (table["label"] == UNLABELLED).all():
        targets = [name for name in table[TARGET_COLUMN].dropna().unique() if name in table]
        facts["targets"] = {name: table[name].nunique() for name in targets}
    return facts | {
        "fingerprint": fingerprint(store),
        "complete": committed == len(table),
        "rows_committed": committed,
        "layers": store["layer"].to_numpy().tolist(),
        "columns": [name for name in table if name not in CORE_COLUMNS],
        "datasets": [
            {"dataset": name, **_counts(rows, committed, list(facts.get("targets", ())))}
            for name, rows in table.groupby("dataset", sort=False)
        ],
    }


def named_counts(
    facts: Mapping[str, Any], stored: bool = True
) -> tuple[list[str], list[list[Any]]]:
    """Return a header and a row for each data set, with the labels under the user's own names."""
    headings = {"true": "true", "false": "false", "unlabelled": "unlabelled"}
    if names := facts.get("label_names"):
        headings["false"], headings["true"] = (f"{names['column']}={c}" for c in names["classes"])
    if facts.get("targets"):
        headings = {"with_target": f"with {' or '.join(facts['targets'])}"}
    headings = {key: key for key in ("dataset", "statements", *["stored"] * stored)} | headings
    headings["groups"] = "groups"
    return list(headings.values()), [[row[key] for key in headings] for row in facts["datasets"]]


def _counts(rows: pd.DataFrame, committed: int, targets: list[str]) -> dict[str, int]:
    counts = {
        "statements": len(rows),
        "stored": int((rows.index < committed).sum()),
        "true": int((rows["label"] == 1).sum()),
        "false": int((rows["label"] == 0).sum()),
        "unlabelled": int((rows["label"] == UNLABELLED).sum()),
        "groups": rows["group"].nunique(),
    }
    if targets:
        counts["with_target"] = int(rows[targets].notna().any(axis="columns").sum())
    return counts
