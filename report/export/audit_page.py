"""The audit's cells, summed up by method and laid out as a Markdown page."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ...core.text.messages import inert
from .tables import render

#: Widths are summed up from this many groups. Below it, every valid interval is wide.
_ENOUGH_GROUPS = 40
_PAGE = """# Audit results

Written by `{command}`. docs/audit.md describes the checks and the rules.

Rates are in percent. Coverage is that of 95% intervals, beside that of a plain cluster t interval
where there is one. Width is the median, from {groups} groups on, of the mean width over the least
that would cover. Cells in which the product mostly warns are left out.

{overview}
## Cells that failed

{failed}
## Every cell

A cell is **our rate / the cluster t's / the textbook method's**, as far as there are rivals. An
interval's width ratio follows in brackets, or a test's power. `FAIL` marks a cell that did not
pass, and `*` a world in which the product warns in most trials.
"""


def overview(cells: pd.DataFrame) -> pd.DataFrame:
    """Return one row per method: coverage, width, false positives, power and failures."""
    rows = {}
    for method, own in cells[~cells["excused"]].groupby("method", sort=False):
        intervals, tests = (own[own["kind"] == kind] for kind in ("coverage", "false positives"))
        rows[method] = {
            "coverage": percent(intervals["rate"].mean()),
            "lowest": percent(intervals["rate"].min()),
            "cluster t": percent(intervals["cluster_t"].mean()),
            "width": _number(median_width(intervals)),
            "false positives": percent(tests["rate"].mean()),
            "power": _number(100 * tests["width_or_power"].mean(), 0),
            "failed": f"{(~own['passed']).sum()} of {len(own)}",
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method").reset_index()


def median_width(cells: pd.DataFrame) -> float:
    """Return the median width ratio of the cells that have enough groups."""
    return float(cells["width_ratio"][cells["n_groups"] >= _ENOUGH_GROUPS].dropna().median())


def audit_page(cells: pd.DataFrame, command: str) -> str:
    """Lay out the overview, the failures, and one table per check with a row per world."""
    failed = cells.loc[~cells["passed"], ["check", "world", "quantity", "verdict"]]
    parts = [
        _PAGE.format(
            command=inert(command).replace("`", "'"),
            groups=_ENOUGH_GROUPS,
            overview=render(overview(cells), "markdown"),
            failed=render(failed, "markdown") if len(failed) else "None.\n",
        )
    ]
    for check, rows in cells.groupby("check", sort=False):
        spelled = rows.assign(cell=[_cell(row) for row in rows.itertuples()])
        matrix = spelled.pivot(index="world", columns="quantity", values="cell")
        matrix = matrix.loc[rows["world"].unique(), rows["quantity"].unique()]
        warned = rows.groupby("world")["excused"].any()
        matrix.index = pd.Index(
            [name + " *" * bool(warned[name]) for name in matrix.index], name="world"
        )
        parts.append(
            f"### {check}, {rows['trials'].max()} trials\n\n"
            + render(matrix.reset_index(), "markdown")
        )
    return "\n".join(parts)


def _cell(row: Any) -> str:
    rates = " / ".join(filter(None, map(percent, (row.rate, row.cluster_t, row.textbook))))
    if row.kind == "factor":
        rates = f"{row.rate:.2f} times"
    is_test = row.kind == "false positives"
    size = _number(100 * row.width_or_power, 0) if is_test else _number(row.width_ratio)
    return " ".join(filter(None, [rates, size and f"({size})", "" if row.passed else "FAIL"]))


def percent(rate: float) -> str:
    """Write a rate in percent, and nothing for NaN."""
    return _number(100 * rate, 1)


def _number(value: float, digits: int = 2) -> str:
    return "" if np.isnan(value) else f"{value:.{digits}f}"
