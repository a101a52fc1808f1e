"""Count how often intervals cover and tests fire, and measure how wide the intervals are."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.errors import ProbestatsWarning
from ..kernels.inference.estimate import Estimate

LEVEL = 0.95
ALPHA = 0.05
COVERAGE, FALSE_POSITIVES, MEAN, FACTOR = "coverage", "false positives", "mean", "factor"

#: From the (trial, part) errors of a cell to the width that would just cover 95% of them.
Oracle = Callable[[np.ndarray], float]


def quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Return a quantile over the trials. NumPy's default would lean towards the middle."""
    return np.asarray(np.nanquantile(values, share, axis=0, method="median_unbiased"))


def central_range(errors: np.ndarray) -> float:
    """The oracle of an interval: the central 95% range of estimate minus truth."""
    return float((quantile(errors, 1 - ALPHA / 2) - quantile(errors, ALPHA / 2)).mean())


def joint_range(errors: np.ndarray) -> float:
    """The oracle of a band: the same multiple of each part's spread, to hold all at once."""
    spreads = errors.std(axis=0)
    standard = np.abs(errors - errors.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    return float(2 * quantile(standard.max(axis=1), LEVEL) * spreads.mean())


def upper_bound(errors: np.ndarray) -> float:
    """The oracle of a bound on a distance, such as a cone."""
    return float(quantile(errors, LEVEL)[0])


@dataclass
class _Cell:
    kind: str
    oracle: Oracle | None
    values: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[np.ndarray] = field(default_factory=list)


class Tally:
    """Outcomes of the trials of one check in one world, by quantity."""

    def __init__(self) -> None:
        self._cells: dict[str, _Cell] = {}

    def interval(
        self,
        quantity: str,
        estimate: Estimate,
        truth: ArrayLike,
        textbook: ArrayLike | None = None,
        cluster_t: ArrayLike | None = None,
        floor: float = 0.0,
    ) -> None:
        """Record an interval, and its two rivals' (low, high) bounds on the same truth.

        Arrays count as the share of them that cover. ``floor`` is the width below which no valid
        interval can go in a sample of this size, however little the estimate varies.
        """
        rivals = {"textbook": textbook, "cluster_t": cluster_t}
        self.add(
            quantity,
            COVERAGE,
            oracle=central_range,
            errors=np.subtract(estimate.value, truth),
            rate=coverage(estimate.interval, truth).mean(),
            size=np.mean(np.subtract(estimate.high, estimate.low)),
            floor=floor,
            **{
                name: coverage(one, truth).mean() for name, one in rivals.items() if one is not None
            },
        )

    def null(
        self,
        quantity: str,
        pvalue: float,
        textbook: SupportsFloat | None = None,
        cluster_t: SupportsFloat | None = None,
    ) -> None:
        """Record the p-value of a true null hypothesis, and those of its two rivals."""
        pvalues = {"rate": pvalue, "textbook": textbook, "cluster_t": cluster_t}
        fired: dict[str, Any] = {name: _fires(p) for name, p in pvalues.items() if p is not None}
        self.add(quantity, FALSE_POSITIVES, **fired)

    def alternative(self, quantity: str, pvalue: float) -> None:
        """Record the p-value of a false null hypothesis, for the power."""
        self.add(quantity, FALSE_POSITIVES, size=_fires(pvalue))

    def add(
        self,
        quantity: str,
        kind: str,
        *,
        oracle: Oracle | None = None,
        errors: ArrayLike | None = None,
        **values: SupportsFloat,
    ) -> None:
        """Record a trial's ``rate``, ``size`` (width or power), ``floor`` or rivals' rates."""
        cell = self._cells.setdefault(quantity, _Cell(kind, oracle))
        if errors is not None:
            cell.errors.append(np.ravel(errors))
        for name, value in values.items():
            cell.values[name].append(float(value))

    def rows(self) -> list[dict[str, Any]]:
        """Return one row per quantity, not yet judged."""
        return [{"quantity": name, **_measure(cell)} for name, cell in self._cells.items()]


class WarningLog:
    """Counts the trials in which the product warned. ``caught`` grows as warnings are issued."""

    def __init__(self, caught: list[warnings.WarningMessage]) -> None:
        self._caught, self._starts, self._sizes = caught, list[int](), list[int]()

    def begin(self, n_trials: int) -> None:
        """Charge the warnings that follow to this many new trials."""
        self._starts.append(len(self._caught))
        self._sizes.append(n_trials)

    def share(self) -> float:
        """Return the share of trials that were warned of."""
        ours = np.array([issubclass(one.category, ProbestatsWarning) for one in self._caught])
        warned = [part.any() for part in np.split(ours, self._starts[1:])]
        return float(np.average(warned, weights=self._sizes or None))


def coverage(bounds: ArrayLike, truth: ArrayLike) -> np.ndarray:
    """Return 1 for truths within their (low, high) bounds, up to rounding; NaN for NaN bounds."""
    low, high = np.asarray(bounds, dtype=float)
    truth = np.asarray(truth, dtype=float)
    inside = (low <= truth + 1e-12) & (truth - 1e-12 <= high)
    return np.asarray(np.where(np.isnan(low) | np.isnan(high) | np.isnan(truth), np.nan, inside))


def _fires(pvalue: SupportsFloat) -> float:
    return np.nan if np.isnan(float(pvalue)) else float(float(pvalue) <= ALPHA)


def _measure(cell: _Cell) -> dict[str, Any]:
    series = {name: pd.Series(values, dtype=float) for name, values in cell.values.items()}
    rates, sizes, floors, usual, clustered = (
        series.get(name, pd.Series(dtype=float))
        for name in ("rate", "size", "floor", "textbook", "cluster_t")
    )
    # A ratio's interval can be unbounded, and one such trial would hide all the others.
    size = sizes.median() if np.isinf(sizes).any() else sizes.mean()
    oracle = np.nan
    if cell.oracle is not None and not np.isnan(errors := _padded(cell.errors)).all():
        oracle = cell.oracle(errors)
    return {
        "kind": cell.kind,
        "trials": len(rates),
        "rate": rates.median() if cell.kind == FACTOR else rates.mean(),
        "mc_error": rates.std(ddof=0) / np.sqrt(max(len(rates), 1)),
        "width_or_power": size,
        "oracle_width": oracle,
        "width_ratio": size / oracle if oracle else np.inf,
        "least_width": floors.mean(),
        "textbook": usual.mean(),
        "cluster_t": clustered.mean(),
        "not_a_number": max(int(rates.isna().sum()), int(sizes.isna().sum())),
    }


def _padded(rows: list[np.ndarray]) -> np.ndarray:
    """Stack arrays that may differ in length, as curves do."""
    table = np.full((len(rows), max(map(len, rows))), np.nan)
    for place, row in zip(table, rows, strict=True):
        place[: len(row)] = row
    return table
