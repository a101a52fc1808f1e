"""The paired comparisons between directions, of which a table has room for few."""

import numpy as np
import xarray as xr

from ....core.text.messages import excerpt
from ...number import Number
from ...selection import passes
from ..wording import MOST_LISTED

PREFIX = "shift_minus_"


def beaten(cell: xr.Dataset, sign: float) -> str:
    """Name the directions that one is shown to beat at its strength, in the way of ``sign``."""
    names = (name for name in cell["metric"].values if name.startswith(PREFIX))
    wins = [
        f"{name.removeprefix(PREFIX)}, by {Number.of(own)}"
        for name in names
        if passes(own := cell.sel(metric=name)) and sign * own["estimate"] > 0
    ]
    return "; ".join(wins[:MOST_LISTED])


def with_few_pairs(result: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Of many directions' comparisons, keep those with the one that moves the outcome most."""
    metrics = np.atleast_1d(result["metric"]).tolist()
    names = [metric.removeprefix(PREFIX) for metric in metrics if metric.startswith(PREFIX)]
    if len(names) <= MOST_LISTED or "shift" not in metrics or "direction" not in result.dims:
        return result, []
    shifts = abs(result["estimate"].sel(metric="shift"))
    largest = shifts.max([dim for dim in shifts.dims if dim != "direction"]).to_series()
    leader = largest.reindex(names).fillna(0).idxmax()
    kept = [name for name in metrics if not name.startswith(PREFIX) or name == PREFIX + leader]
    note = (
        f"Only the comparisons with {excerpt(leader)} are shown, whose shift is the largest. The "
        "result and its CSV table have the others, and tests are adjusted over all."
    )
    return result.sel(metric=kept), [note]
