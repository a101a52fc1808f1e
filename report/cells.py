"""The cells of any result, chosen by label, and their numbers as a paper prints them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import ProbestatsError
from ..core.result import check_result
from ..core.text.messages import excerpt, listing
from ..core.upgrades import upgraded
from .display_names import level, name_of
from .number import Number
from .selection import passes

_NUMBERS = ("estimate", "ci_low", "ci_high", "pvalue_adjusted", "null_value")


@dataclass(frozen=True)
class Cell:
    """One estimate: its label on each dimension, and its numbers."""

    labels: dict[str, Any]
    number: Number
    null: float
    is_tested: bool
    #: Its adjusted test rejects.
    passes: bool


def choose(result: xr.Dataset, labels: Mapping[str, Any]) -> xr.Dataset:
    """Keep the numbers with the given labels, on dimensions that begin with ``metric``.

    A dimension that was selected away comes back with its one label, so that it can be named.
    """
    result = upgraded(check_result(result))
    known = dict.fromkeys(["metric", *result.attrs.get("labels", {}), *result["estimate"].dims])
    dims = [str(dim) for dim in known if dim in result.coords or dim in result.dims]
    kept = [name for name in _NUMBERS if name in result]
    chosen = result[kept].assign({n: np.nan for n in _NUMBERS if n not in kept})
    chosen = chosen.expand_dims([d for d in dims if d not in chosen.dims and not chosen[d].ndim])
    dims = [dim for dim in dims if dim in chosen.dims]
    for dim, wanted in labels.items():
        if wanted is None:
            continue
        if dim not in dims:
            raise ProbestatsError(
                f"The result has no dimension {excerpt(dim)} to select {listing(_as_list(wanted))} "
                f"from. It has {listing(dims)}."
            )
        chosen = chosen.isel({dim: _positions(dim, chosen[dim].values.tolist(), wanted)})
    return chosen.broadcast_like(chosen["estimate"]).transpose(*dims)


def cells_of(chosen: xr.Dataset) -> list[Cell]:
    """List the cells that have a number, and refuse a selection that has none."""
    dims = [str(dim) for dim in chosen["estimate"].dims]
    labels = [chosen[dim].values.tolist() for dim in dims]
    numbers = np.stack([chosen[name].to_numpy() for name in _NUMBERS], axis=-1)
    passed, cells = passes(chosen), []
    for place in map(tuple, np.argwhere(has_number(chosen).values)):
        value, low, high, pvalue, null = numbers[place].tolist()
        own = {dim: names[at] for dim, names, at in zip(dims, labels, place, strict=True)}
        is_tested = not math.isnan(pvalue)
        cells.append(Cell(own, Number(value, low, high), null, is_tested, bool(passed[place])))
    if not cells:
        raise ProbestatsError("The selection holds no estimate. Choose another metric or label.")
    return cells


def has_number(chosen: xr.Dataset) -> xr.DataArray:
    """Mark the cells that were run: they have an estimate, or at least an interval."""
    return chosen["estimate"].notnull() | chosen["ci_low"].notnull()


def varying(cells: list[Cell]) -> list[str]:
    """Name the dimensions on which the cells differ."""
    return [dim for dim in cells[0].labels if len({cell.labels[dim] for cell in cells}) > 1]


def label_of(dim: str, label: Any, *, alone: bool = False) -> str:
    """Spell a label. One that stands ``alone``, under no heading, names its dimension."""
    if dim == "metric":
        return name_of(str(label))
    if dim == "layer" and label == -1:
        return "best layer"
    words = f"{label:zg}" if isinstance(label, float) else str(label)
    return f"{name_of(dim)}{':' * isinstance(label, str)} {words}" if alone else words


def sample_note(chosen: xr.Dataset) -> str:
    """Say what the intervals are, and over how many groups."""
    levels = " or ".join(level(xr.Dataset({"confidence_level": one})) for one in _distinct(chosen))
    if not {"n_groups", "unit"} <= set(chosen.coords):
        return f"{levels} intervals"
    counts = np.setdiff1d(chosen["n_groups"], [0]).tolist() or [0]
    groups = " to ".join(dict.fromkeys(f"{count:g}" for count in (counts[0], counts[-1])))
    units = " or ".join(map(str, _distinct(chosen, "unit")))
    return f"{levels} intervals over {groups} groups (unit: {units})"


def _distinct(chosen: xr.Dataset, name: str = "confidence_level") -> list[Any]:
    return list(dict.fromkeys(np.ravel(chosen[name]).tolist()))


def _as_list(wanted: Any) -> list[Any]:
    return [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else list(wanted)


def _positions(dim: str, known: list[Any], wanted: Any) -> list[int]:
    """Find labels, which may also be given as the command line has them: as text, with commas."""
    positions = []
    for label in _as_list(wanted):
        parts = label.split(",") if isinstance(label, str) and label not in known else [label]
        for part in parts:
            found = [at for at, own in enumerate(known) if _is_label(own, part)]
            if not found:
                raise ProbestatsError(
                    f"The result has no {dim} {listing([part])}, only {listing(known, 100)}."
                )
            positions.append(found[0])
    return list(dict.fromkeys(positions))


def _is_label(own: Any, given: Any) -> bool:
    if isinstance(own, str) or not isinstance(given, str):
        return bool(own == given)
    try:
        return bool(own == float(given))
    except ValueError:
        return str(own) == given
