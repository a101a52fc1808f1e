"""The part of any result that fits a screen or a page, around the cells that its answer quotes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..cells import choose, has_number
from ..display_names import name_of
from ..number import BAND, POINTWISE
from ..sections.context import Context
from ..sections.registry import record_of
from .grid import Grid
from .table import grid_of

#: Rows, and columns of numbers. A paper's further columns follow in blocks.
ON_A_PAGE, ON_A_SCREEN = (34, 12), (12, 4)


def short_table(result: xr.Dataset, context: Context, size: tuple[int, int]) -> Grid | None:
    """Select until two dimensions are left, and thin those to ``size``. No estimates give None."""
    if not has_number(result).any():
        return None
    record, focus = record_of(result), _focus(result, context)
    has_bands = record.bounds == BAND and set(BAND) <= set(result)
    has_bands = has_bands and not result["band_low"].equals(result["ci_low"])
    if has_bands:
        result = result.assign(
            {own: result[band] for own, band in zip(POINTWISE, BAND, strict=True)}
        )
    chosen = _with_numbers(choose(result, {}))
    if has_number(chosen).sum() > size[0]:
        for dim in dict.fromkeys([*focus, *sorted(chosen["estimate"].dims, key=_selected_first)]):
            if len(_free(chosen)) > 2 and dim in _free(chosen):
                chosen = _with_numbers(_thinned(chosen, str(dim), 1, focus))
    free, notes, columns = _free(chosen), [], None
    if len(free) <= 2:
        free.sort(key=lambda dim: (dim == "metric" and chosen.sizes[dim] <= size[1], dim == "test"))
        if len(free) == 2 and chosen.sizes[free[1]] > max(chosen.sizes[free[0]], size[1]):
            free.reverse()
        columns = free[1] if len(free) == 2 else None
        for dim, most in zip(free, size, strict=False):
            if (count := chosen.sizes[dim]) > most:
                chosen = _thinned(chosen, dim, most, focus)
                notes.append(f"This shows {most} of the {count} values of {name_of(dim)}.")
    grid = grid_of(chosen, columns)
    if free == ["metric"] and chosen.sizes["metric"] > size[1]:
        grid = Grid.of([["metric", "estimate"], *zip(*grid.rows, strict=True)], 1, grid.note)
    notes += ["The intervals hold for all layers at once."] * has_bands
    return grid._replace(note=" ".join([grid.note, *notes]))


def _focus(result: xr.Dataset, context: Context) -> Mapping[str, Any]:
    try:
        return record_of(result).focus(result, context)
    except (LookupError, TypeError, ValueError):
        # A selection may lack what its answer would be about.
        return {}


def _selected_first(dim: object) -> tuple[bool, bool]:
    return not str(dim).startswith("layer"), dim != "metric"


def _free(chosen: xr.Dataset) -> list[str]:
    return [str(dim) for dim, count in chosen["estimate"].sizes.items() if count > 1]


def _with_numbers(chosen: xr.Dataset) -> xr.Dataset:
    """Drop the labels under which nothing was run."""
    known = has_number(chosen)
    return chosen.isel({d: known.any([o for o in known.dims if o != d]).values for d in known.dims})


def _thinned(chosen: xr.Dataset, dim: str, count: int, focus: Mapping[str, Any]) -> xr.Dataset:
    """Keep the first names or evenly spaced numbers, and always the label of the answer."""
    labels = chosen[dim].values.tolist()
    kept = np.arange(count)
    if not isinstance(labels[0], str):
        kept = ((kept + 0.5) * len(labels) / count).astype(int)
    if focus.get(dim) in labels:
        own = labels.index(focus[dim])
        kept[np.abs(kept - own).argmin()] = own
    return chosen.isel({dim: kept})
