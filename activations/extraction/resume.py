"""Decide whether a run may continue a store, and which rows it adds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...core import computation
from ...core.cells import as_text, is_missing
from ...core.errors import StoreError
from ...core.schema import FLOAT16_LAYERS, IDENTITY, SHARD
from ...core.table import concat_tables
from ...core.text.messages import excerpt, listing
from ...stores.io import shards
from ...stores.io.row_writer import StoreWriter

WAYS_OUT = "Write to a new store, or replace this one with overwrite=True (--overwrite)."
#: Columns that extraction fills in.
COMPUTED = ("n_tokens", "logprob")


def check_settings(writer: StoreWriter, attributes: Mapping[str, Any], layers: list[int]) -> None:
    """Refuse to put activations of another model, site, token rule or prompt into a store."""
    stored = {**writer.store.attrs, "layers": writer.store["layer"].to_numpy().tolist()}
    wanted = {**attributes, "layers": layers}
    stored[SHARD], wanted[SHARD] = shards.spell(stored.get(SHARD)), shards.spell(wanted.get(SHARD))
    differences = [
        f"{key} is {stored.get(key)!r} there and {wanted.get(key)!r} here"
        for key in (*IDENTITY, "layers", "logprob", SHARD, FLOAT16_LAYERS)
        if stored.get(key) != wanted.get(key)
    ]
    if computation.COMPUTATION in stored and not differences:
        differences = [f"{part} changed" for part in computation.differences(stored, wanted)]
    if differences:
        raise StoreError(
            f"{writer.path} was made from {excerpt(stored.get('model'))} with other settings: "
            f"{'; '.join(differences)}. {WAYS_OUT}"
        )


def merged_table(writer: StoreWriter, table: pd.DataFrame) -> pd.DataFrame:
    """Return the store's table followed by the data sets of ``table`` that it lacks.

    A data set that is in both must have the same statements. It may gain values where the store
    has none, as when its twin arrives, but no stored value is changed.
    """
    stored = writer.table
    unfinished = set(stored["dataset"].iloc[writer.committed :]) - set(table["dataset"])
    if unfinished:
        raise StoreError(
            f"{writer.path} has unfinished data sets that this run does not name: "
            f"{listing(sorted(unfinished))}. Name them too, to finish them, or drop them with "
            "discard_unfinished=True (--discard-unfinished)."
        )
    columns = {name: np.array(stored[name], dtype=object) for name in stored}
    known = table["dataset"].isin(stored["dataset"])
    for dataset, given in table[known].groupby("dataset", sort=False):
        rows = np.flatnonzero(stored["dataset"] == dataset)
        where = f"{writer.path} already has a data set {excerpt(dataset)}"
        if len(rows) != len(given):
            raise StoreError(
                f"{where}, with {len(rows)} statements and not {len(given)}. "
                f"Give the new one another name. Or: {WAYS_OUT}"
            )
        for name in given.columns.drop("logprob", errors="ignore"):
            column = columns.setdefault(name, np.full(len(stored), None, dtype=object))
            for number, (row, value) in enumerate(zip(rows, given[name], strict=True), start=1):
                if is_missing(column[row]):
                    column[row] = value
                elif not is_missing(value) and not _same(column[row], value):
                    raise StoreError(
                        f"{where}, and its statement {number} has the {name} "
                        f"{excerpt(column[row])}, not {excerpt(value)}. "
                        f"Give the new one another name. Or: {WAYS_OUT}"
                    )
    return concat_tables([pd.DataFrame(columns, dtype=object), table[~known]])


def _same(stored: Any, given: Any) -> bool:
    """Compare across the change of type that a column undergoes when data sets are stacked."""
    return bool(stored == given) or as_text(stored) == as_text(given)
