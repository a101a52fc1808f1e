"""Decide which cells of the audit pass."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .tally import ALPHA, COVERAGE, FACTOR, FALSE_POSITIVES, MEAN

PASSED = "passed"
#: The most that an interval may miss, or a test fire on a null.
_MOST_ERRORS = 0.07
_MEAN_WITHIN, _MOST_FACTOR = 0.02, 1.6
#: An interval twice as wide as it needs to be asks for four times the data.
_MOST_WIDTH = 2.0


def judge(cells: pd.DataFrame) -> pd.DataFrame:
    """Add each cell's ``excused``, ``pooled_rate``, ``verdict`` and ``passed``.

    A cell is excused if the product warned in most of its trials. It then counts in no summary.

    One cell has too few trials to tell 92% from 95%. So a cell whose error rate is above 7% by
    less than two Monte Carlo errors passes only if its method does: the same check and quantity,
    pooled over the cells that are not excused.
    """
    excused = cells["warned"] > 0.5
    trials = cells["trials"].where(cells["rate"].notna() & ~excused, 0)
    method = [cells["check"], cells["quantity"]]
    pooled_trials = trials.groupby(method).transform("sum")
    pooled = (cells["rate"] * trials).groupby(method).transform("sum") / pooled_trials
    table = cells.assign(excused=excused, pooled_rate=pooled)
    verdicts = [_verdict(*pair) for pair in zip(table.itertuples(), pooled_trials, strict=True)]
    return table.assign(verdict=verdicts, passed=[verdict == PASSED for verdict in verdicts])


def _verdict(cell: Any, pooled_trials: int) -> str:
    if cell.not_a_number:
        return "not a number"
    if not cell.trials:
        return "no result"
    if cell.kind == MEAN:
        return PASSED if abs(cell.rate - 0.5) <= _MEAN_WITHIN else "biased"
    if cell.kind == FACTOR:
        return PASSED if 1 / _MOST_FACTOR <= cell.rate <= _MOST_FACTOR else "biased"
    errors, pooled = (
        rate if cell.kind == FALSE_POSITIVES else 1 - rate for rate in (cell.rate, cell.pooled_rate)
    )
    fault = "covers too seldom" if cell.kind == COVERAGE else "fires too often"
    if errors > _MOST_ERRORS + 2 * _mc_error(_MOST_ERRORS, cell.trials):
        return fault
    # From about 1,070 trials on, a pool has no allowance at all.
    limit = max(_MOST_ERRORS, ALPHA + 3 * _mc_error(ALPHA, max(pooled_trials, 1)))
    if errors > _MOST_ERRORS + 1e-9 and pooled > limit + 1e-9:
        return f"{fault}, pooled"
    needed = np.fmax(cell.oracle_width, cell.least_width)
    if cell.kind == COVERAGE and not cell.width_or_power <= _MOST_WIDTH * needed:
        return "too wide"
    return PASSED


def _mc_error(rate: float, trials: int) -> float:
    return float(np.sqrt(rate * (1 - rate) / trials))
