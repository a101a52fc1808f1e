"""An estimate with its interval, rounded alike in sentences, figures and tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import xarray as xr

#: The variables of an estimate with its own interval, and with one that holds for all layers.
POINTWISE = ("estimate", "ci_low", "ci_high")
BAND = ("estimate", "band_low", "band_high")
_MOST_DIGITS = 8


@dataclass(frozen=True)
class Number:
    """Its text has two decimals, or more if the interval is narrow, and bounds rounded outwards."""

    value: float
    low: float = math.nan
    high: float = math.nan
    is_percent: bool = False

    @staticmethod
    def of(cell: xr.Dataset, names: Sequence[str] = POINTWISE, *, percent: bool = False) -> Number:
        """Read one cell of a result."""
        value, low, high = (float(cell.variables[name].values.item()) for name in names)
        return Number(value, low, high, percent)

    @property
    def is_known(self) -> bool:
        """Whether there is an estimate, or at least an interval."""
        return not (math.isnan(self.value) and math.isnan(self.low))

    def parts(self, digits: int | None = None) -> tuple[str, str]:
        """Spell the estimate and the interval. Either is empty if there is none."""
        value, low, high = (x * (100 if self.is_percent else 1) for x in self._three)
        digits = _digits(value, high - low, self.is_percent) if digits is None else digits
        scale = 10**digits
        low = math.floor(low * scale + 1e-9) / scale if math.isfinite(low) else low
        high = math.ceil(high * scale - 1e-9) / scale if math.isfinite(high) else high
        return (
            "" if math.isnan(value) else f"{value:z.{digits}f}" + "%" * self.is_percent,
            "" if math.isnan(low) else f"[{low:z.{digits}f}, {high:z.{digits}f}]",
        )

    def spelled(self, digits: int | None = None) -> str:
        """Write the estimate with its interval."""
        return " ".join(filter(None, self.parts(digits)))

    def __str__(self) -> str:
        return self.spelled()

    @property
    def _three(self) -> tuple[float, float, float]:
        return self.value, self.low, self.high


def _digits(value: float, width: float, is_percent: bool) -> int:
    """Count the decimals that show an interval's width; or, without one, a small value's size."""
    least = 0 if abs(value) >= 10 else 1 if is_percent else 2
    if not 0 < width < math.inf:
        step = abs(value) / 10 if 1e-12 < abs(value) < 0.01 else 1
    else:
        # Near 0, a coarse bound could round onto it.
        step = width / 4 if abs(value) < 0.1 else width
    return min(max(math.ceil(-math.log10(step) - 1e-9), least), _MOST_DIGITS)
