"""Open a store, a file or a DataFrame that an analysis takes as a table."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_blank
from ...core.errors import ProbestatsError
from ...statements.readers.grids import Cells
from ...stores import open_store
from ...stores.backends.locate import is_store
from ...stores.io.open_store import check_complete

Outcomes: TypeAlias = xr.Dataset | pd.DataFrame | str | os.PathLike[str]


def opened(outcomes: Outcomes) -> xr.Dataset | pd.DataFrame | Path:
    """Open a store; leave a file or a DataFrame as it is."""
    if isinstance(outcomes, str | os.PathLike):
        path = Path(outcomes).expanduser()
        return path if path.is_file() and not is_store(path) else open_store(outcomes)
    if isinstance(outcomes, xr.Dataset):
        check_complete(outcomes)
    elif not isinstance(outcomes, pd.DataFrame):
        raise ProbestatsError(
            f"Outcomes are a store, a file or a DataFrame, not a {type(outcomes).__name__}."
        )
    return outcomes


def attributes_of(source: object) -> Mapping[str, Any]:
    """Return a store's attributes. A file or a DataFrame has none."""
    return source.attrs if isinstance(source, xr.Dataset) else {}


def cells_of(store: xr.Dataset, dims: tuple[Hashable, ...], source: str) -> Cells:
    """Return a store's variables and coordinates along one dimension as a table."""
    frame = pd.DataFrame({n: v.to_numpy() for n, v in store.variables.items() if v.dims == dims})
    return Cells(frame, range(len(frame)), source)


def spelled(values: pd.Series) -> np.ndarray:
    """Return a column as text, which is empty where a cell is."""
    try:
        codes, seen = pd.factorize(values)
    except TypeError:  # Lists, such as a chat's messages, cannot be hashed.
        codes, seen = pd.factorize(values.map(as_text, na_action="ignore"))
    words = ["" if is_blank(value) else as_text(value) for value in seen]
    return np.asarray(np.array([*words, ""], dtype=object)[codes])
