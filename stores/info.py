"""Say what a store holds, without reading its activations."""

from __future__ import annotations

from typing import Any

from .folder import PathLike, resolve
from .reader import read_store
from .schema import CORE_COLUMNS, UNLABELLED, fingerprint, table_of


def describe(path: PathLike) -> dict[str, Any]:
    """Return a store's attributes, size, state and data sets; it may be unfinished."""
    folder = resolve(path)
    store, committed = read_store(folder)
    facts: dict[str, Any] = {
        **store.attrs,
        "sizes": {str(dim): size for dim, size in store.sizes.items()},
        "bytes": sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()),
    }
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
