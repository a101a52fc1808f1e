"""Whether directions fit a model, and whether some rows helped to fit them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ...core import computation
from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.schema import N_HEADS
from ...core.table import row_keys
from ...core.text.messages import excerpt

_ORIGIN = ("model", "n_blocks", "site", "module")


def check_origin(directions: xr.Dataset, target: Mapping[Any, Any], width: int) -> None:
    """Refuse to apply directions, or a store's statistics, to another model, site or width."""
    if differences := other_origin(directions, target, width):
        model = excerpt(directions.attrs.get("model") or "another model")
        raise ProbestatsError(
            f"The directions come from {model}, with {'; '.join(differences)}. A direction means "
            "nothing elsewhere; fit a probe here."
        )


def other_origin(directions: xr.Dataset, target: Mapping[Any, Any], width: int) -> list[str]:
    """Say how the model, site and width that directions came from differ from a ``target``'s."""
    origin = directions.attrs
    # Casting changes the fingerprint, so across dtypes the name has to do.
    by_weights = origin.get("weights_fingerprint") and origin.get("dtype") == target.get("dtype")
    keys = ("weights_fingerprint", *_ORIGIN[1:]) if by_weights else _ORIGIN
    differences = [
        f"{key} {origin[key]!r}, not {target[key]!r}"
        for key in keys
        if origin.get(key) and target.get(key) and origin[key] != target[key]
    ]
    if not differences and (others := computation.differences(origin, target, network_only=True)):
        differences.append(f"a change in {' and '.join(others)}")
    own = directions.sizes["feature"] * (origin[N_HEADS] if "head" in directions.dims else 1)
    if own != width:
        differences.append(f"{own} features, not {width}")
    return differences


def training_record(table: pd.DataFrame, units: list[str]) -> dict[str, list[str]]:
    """Return the attributes by which `was_trained_on` knows a table's rows and their units."""
    return {"trained_on": _digests(table, units), "trained_by": units}


def was_trained_on(directions: xr.Dataset, table: pd.DataFrame) -> bool:
    """Say whether any of a table's statements, groups or units helped to fit the directions."""
    units = [name for name in directions.attrs.get("trained_by", ()) if name in table]
    return not set(directions.attrs.get("trained_on", ())).isdisjoint(_digests(table, units))


def _digests(table: pd.DataFrame, units: list[str]) -> list[str]:
    """Hash statements and units, so that a shared file can know them without showing them."""
    named = set(row_keys(table))
    for name in ("group", *units):
        given = table[table[name].notna()]
        # Units that are mere numbers would match between unrelated files.
        pairs = zip(given["dataset"], map(as_text, given[name]), strict=True)
        named |= {f"{dataset}/{unit}" if unit.isdigit() else unit for dataset, unit in pairs}
    return sorted(hashlib.sha256(str(value).encode()).hexdigest()[:12] for value in named)
