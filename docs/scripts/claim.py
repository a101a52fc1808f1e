"""A claim of a paper: a quantity, the range that it must lie in, and the verdict of an interval."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from probestats import analysis, stores

HOLDS, FAILS, UNDECIDED = "holds", "fails", "undecided"


@dataclass(frozen=True)
class Claim:
    """``cell`` is one estimate of a result, or the reason why there is none."""

    name: str
    quantity: str
    cell: xr.Dataset | str
    low: float = -np.inf
    high: float = np.inf
    published: str = ""

    def row(self) -> dict[str, Any]:
        """Return the claim, its estimate and its verdict, as plain values."""
        known = {"claim": self.name, "quantity": self.quantity, "published": self.published}
        known |= {"range_low": self.low, "range_high": self.high}
        if isinstance(self.cell, str):
            return known | {"verdict": UNDECIDED, "reason": self.cell}
        numbers = {name: self.cell[name].item() for name in ("estimate", "ci_low", "ci_high")}
        low, high = numbers["ci_low"], numbers["ci_high"]
        holds, fails = self.low < low and high < self.high, high < self.low or low > self.high
        verdict = HOLDS if holds else FAILS if fails else UNDECIDED
        if "n_groups" in self.cell.variables:
            numbers["n_groups"] = self.cell["n_groups"].item()
            if verdict == UNDECIDED:
                numbers["groups_needed"] = self._groups_needed(self.cell)
        return known | numbers | {"verdict": verdict}

    def _groups_needed(self, cell: xr.Dataset) -> float:
        """Plan for an 80% chance of a verdict, if the truth is where it is now estimated."""
        debiased = cell["debiased"].item() if "debiased" in cell else np.nan
        value = cell["estimate"].item() if np.isnan(debiased) else debiased
        distance = min(abs(value - self.low), abs(value - self.high))
        return float(analysis.power(cell, effect=distance)["estimate"].item())


def result(model: Path, name: str) -> xr.Dataset:
    """Open one of a model's saved results."""
    return stores.open_store(model / "results" / f"{name}.zarr")
