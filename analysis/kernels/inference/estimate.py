"""An estimate with its confidence interval and its test."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """Numbers for one quantity; or, from `stack`, arrays of them. Without a test, p is NaN."""

    value: Any
    low: Any
    high: Any
    pvalue: Any = np.nan
    #: The standard error, where the interval has one. A small sample's interval adds to it.
    error: Any = np.nan

    @classmethod
    def stack(cls, estimates: Any) -> Estimate:
        """Turn nested lists of estimates into one whose fields are arrays of that shape."""
        return cls(*np.moveaxis(np.asarray(estimates, dtype=float), -1, 0))

    @property
    def interval(self) -> tuple[Any, Any]:
        """The lower and the upper bound."""
        return self.low, self.high

    def named(self, name: str, value: str = "") -> dict[str, Any]:
        """Return ``name`` with the ending ``value``, ``name_low`` and ``name_high``."""
        return {name + value: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def __neg__(self) -> Estimate:
        return Estimate(-self.value, -self.high, -self.low, self.pvalue, self.error)


#: Stands where the data do not allow an estimate.
UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def unknown(shape: tuple[int, ...]) -> np.ndarray:
    """Return a table of `UNKNOWN`, to be filled in cell by cell and read by `Estimate.stack`."""
    return np.full((*shape, len(UNKNOWN)), np.nan)
