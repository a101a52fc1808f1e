"""Turn stored arrays back into variables. Unlike writing, this does not need to import Zarr."""

from __future__ import annotations

import numpy as np
import xarray as xr

from .metadata import Layout

CHECKSUM_ATTRIBUTES = ("checksum", "rows_written")
_OWN_ATTRIBUTES = (
    *("variable", "role", "position", "logical_type", "missing_text", "coordinates"),
    *CHECKSUM_ATTRIBUTES,
)


def decode_variable(layout: Layout, values: np.ndarray) -> xr.Variable:  # type: ignore[type-arg, unused-ignore]
    """Undo `encoding.write_variable`."""
    attributes = layout.attributes
    if "logical_type" in attributes:
        values = np.array(values.tolist(), dtype=attributes["logical_type"])
    elif values.dtype.kind == "O" and "missing_text" in attributes:
        values[values == attributes["missing_text"]] = np.nan
    kept = {key: value for key, value in attributes.items() if key not in _OWN_ATTRIBUTES}
    return xr.Variable(layout.dims, values, kept)
