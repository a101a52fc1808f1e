"""Find the statements that two stores share, whatever their order."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.schema import table_of
from ...core.table import row_keys
from ...core.text.messages import excerpt
from ..engine.options import Layers
from ..engine.sample import StoreSample
from ..engine.select import known_layers
from ..engine.selected_activations import SelectedActivations


@dataclass(frozen=True)
class SecondSample(StoreSample):
    """A sample's statements as another store has them. The two share their caveats."""

    #: For each of the first sample's rows, its position among these.
    order: np.ndarray

    @classmethod
    def of(
        cls, first: StoreSample, store: xr.Dataset, rows: np.ndarray, layers: Layers
    ) -> SecondSample:
        """Select the ``rows`` of a store that match those of the first sample, one for one."""
        try:
            chosen = known_layers(layers, store["layer"].to_numpy().tolist())
        except ProbestatsError as error:
            raise ProbestatsError(
                f"In the second store: {error} Name them with second_layers= (--second-layers)."
            ) from None
        in_store = np.argsort(rows)
        table = first.table.iloc[in_store].reset_index(drop=True)
        own: dict[str, Any] = {
            "table": table,
            "units": first.units.subset(in_store),
            "labels": None,
            "origin": store.attrs,
            "activations": SelectedActivations(store, rows[in_store], table["text"].array, chosen),
        }
        shared = {field.name: getattr(first, field.name) for field in fields(StoreSample)}
        return cls(**shared | own, order=np.argsort(in_store))

    def _spelled(self, layers: list[int]) -> str:
        return f"{super()._spelled(layers)} of the second store"


def matching_rows(wanted: pd.DataFrame, store: xr.Dataset) -> np.ndarray:
    """Return the store's row for each wanted one, or -1. Refuse a store that has none of them.

    Rows are matched by their key. Where a key is repeated, as an answer is under several
    questions, each column on which the two tables agree also tells the rows apart.
    """
    tables = (wanted, table_of(store))
    keys = [[row_keys(table).to_numpy()] for table in tables]
    rows = _positions(keys)
    if (rows < 0).all():
        first, second = (excerpt(row_keys(table).iloc[0]) for table in tables)
        raise ProbestatsError(
            f"The two stores share no statement: the first begins with {first}, and the second "
            f"with {second}. Similarity compares layers on the same statements, so extract the "
            "same ones with both models."
        )
    if any(row_keys(table).duplicated().any() for table in tables):
        for name in wanted.columns.intersection(tables[1].columns):
            finer = [
                [*own, table[name].map(as_text).to_numpy()]
                for own, table in zip(keys, tables, strict=True)
            ]
            if ((closer := _positions(finer)) >= 0).sum() == (rows >= 0).sum():
                keys, rows = finer, closer
    return rows


def _positions(keys: list[list[np.ndarray]]) -> np.ndarray:
    """Match two tables' rows by their columns of keys; rows with equal keys, in their order."""
    indexes = []
    for columns in keys:
        repeats = pd.Series(columns[0]).groupby(columns).cumcount()
        indexes.append(pd.MultiIndex.from_arrays([*columns, repeats]))
    return np.asarray(indexes[1].get_indexer(indexes[0]))
