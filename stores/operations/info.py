"""Say what a store holds, without reading its activations."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...core.computation import COMPUTATION, corrections_of
from ...core.files import PathLike
from ...core.schema import CORE_COLUMNS, SHARD, UNLABELLED, fingerprint, table_of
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
    return facts | {
        "fingerprint": fingerprint(store),
        "complete": committed == len(table),
        "rows_committed": committed,
        "layers": store["layer"].to_numpy().tolist(),
        "columns": [name for name in table if name not in CORE_COLUMNS],
        "datasets": [
            {
                "dataset": name,
                "statements": len(rows),
                "stored": int((rows.index < committed).sum()),
                "true": int((rows["label"] == 1).sum()),
                "false": int((rows["label"] == 0).sum()),
                "unlabelled": int((rows["label"] == UNLABELLED).sum()),
                "groups": rows["group"].nunique(),
            }
            for name, rows in table.groupby("dataset", sort=False)
        ],
    }
