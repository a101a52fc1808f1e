"""Any result as a compact table for a paper."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...core.errors import ProbestatsError, check_choice
from ...core.text import markdown
from ..cells import Cell, cells_of, choose, label_of, sample_note, varying
from ..display_names import name_of
from ..sections.wording import series
from ..selection import grouped
from . import fitted_latex
from .grid import Grid

FORMATS = ("latex", "markdown")
_MOST_DIGITS = 12
#: More metrics than this would seldom stand side by side.
_MOST_METRICS = 4


def table(
    result: xr.Dataset,
    *,
    format: str = "latex",
    columns: str | None = None,
    digits: int | None = None,
    **labels: Any,
) -> str:
    r"""Write any result as a table in which each cell is an estimate with its interval.

    Bounds are rounded outwards. A star marks an estimate whose adjusted test rejects; a selection
    keeps the adjustment of the whole result. A note under the table says what the intervals are.

    Parameters
    ----------
    result
        What an analysis returned, or a selection from it.
    format
        ``"latex"`` or ``"markdown"``. The LaTeX needs ``booktabs`` and fits the width of an
        article's page: columns that do not fit follow in a further block. Above 40 lines it is a
        ``longtable``, which cannot stand in a float.
    columns
        The dimension whose labels head the columns. By default ``metric``; for one metric, the
        last of several dimensions; for over four metrics, the shortest dimension.
    digits
        The number of decimals. By default two, and more for a narrow interval, as in the report.
    labels
        What to keep of each dimension, as one label or a list: ``metric="auroc", layer=[8, 14]``.

    Returns
    -------
    str
        The table, to be pasted or written to a file.

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> probe = analysis.probe(statements.example_store(), datasets="cities", n_resamples=0)
    >>> lines = report.table(probe, format="markdown", metric="auroc", layer=[8, 20]).splitlines()
    >>> print(*lines[:4], sep="\n")
    | layer | AUROC |
    | --- | --: |
    | 8 | 0.54 \[0.45, 0.62] |
    | 20 | 0.93 \[0.82, 0.99]\* |
    """
    check_choice("format", format, FORMATS)
    if digits is not None and digits not in range(_MOST_DIGITS + 1):
        raise ProbestatsError(
            f"digits must be a whole number up to {_MOST_DIGITS}: got {digits!r}."
        )
    grid = grid_of(choose(result, labels), columns, digits and int(digits))
    if format == "latex":
        return fitted_latex.table(grid)
    return f"{markdown.table(grid.rows, grid.numeric)}\n{markdown.escape(grid.note)}\n"


def grid_of(chosen: xr.Dataset, columns: str | None = None, digits: int | None = None) -> Grid:
    """Lay out the cells that `choose` has kept, with a note on what they are."""
    cells = cells_of(chosen)
    free = varying(cells)
    columns = _usual_columns(cells, free) if columns is None else columns
    check_choice("columns", columns, cells[0].labels)
    stubs = [dim for dim in free if dim != columns]
    fixed = [
        label_of(dim, label, alone=True)
        for dim, label in cells[0].labels.items()
        if dim not in (*stubs, columns)
    ]
    rows = _rows(chosen, cells, stubs, columns, digits)
    return Grid.of(rows, len(stubs), _note(chosen, cells, fixed, columns))


def _usual_columns(cells: list[Cell], free: list[str]) -> str:
    counts = {dim: len({cell.labels[dim] for cell in cells}) for dim in free}
    if counts.get("metric", 0) > _MOST_METRICS:
        return min(counts, key=counts.__getitem__)
    return free[-1] if len(free) > 1 and "metric" not in free else "metric"


def _rows(
    chosen: xr.Dataset, cells: list[Cell], stubs: list[str], columns: str, digits: int | None
) -> list[list[str]]:
    """Return the header, and a row for each combination of the labels of ``stubs``."""
    present = {cell.labels[columns] for cell in cells}
    heads = [label for label in chosen[columns].values.tolist() if label in present]
    orders = [chosen[dim].values.tolist() for dim in stubs]

    def place(cell: Cell) -> tuple[int, ...]:
        return tuple(order.index(cell.labels[d]) for d, order in zip(stubs, orders, strict=True))

    rows = [[*map(name_of, stubs), *(label_of(columns, label) for label in heads)]]
    for own in grouped(sorted(cells, key=place), place):
        spelled = {
            cell.labels[columns]: cell.number.spelled(digits) + "*" * cell.passes for cell in own
        }
        names = (label_of(dim, own[0].labels[dim]) for dim in stubs)
        rows.append([*names, *(spelled.get(label, "") for label in heads)])
    return rows


def _note(chosen: xr.Dataset, cells: list[Cell], fixed: list[str], columns: str) -> str:
    heading = ", ".join([*fixed, *[f"columns by {name_of(columns)}"] * (columns != "metric")])
    alpha = 1 - float(chosen["confidence_level"].max())
    tested = dict.fromkeys(cell.labels["metric"] for cell in cells if cell.is_tested)
    is_partly_tested = tested and any(cell.labels["metric"] not in tested for cell in cells)
    sentences = [
        heading[:1].upper() + heading[1:],
        f"In brackets: {sample_note(chosen)}" * bool(chosen["ci_low"].notnull().any()),
        f"A star marks an adjusted p of at most {alpha:.3g}" * bool(tested),
        f"Tests are of {series(map(name_of, tested))} only" if is_partly_tested else "",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)
