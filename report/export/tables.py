"""Tables as text, in which a user's words stay words."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.cells import defuse_formula, is_missing
from ...core.errors import check_choice
from ...core.text import markdown
from ...core.text.messages import inert
from . import latex

FORMATS = ("table", "csv", "json", "latex", "markdown")


def render(frame: pd.DataFrame, format: str) -> str:
    """Write a table as aligned text, CSV, JSON, LaTeX (booktabs) or Markdown."""
    check_choice("format", format, FORMATS)
    if format == "csv":
        safe = frame.apply(_defused).rename(columns=defuse_formula)
        # With this line ending the writer quotes a lone carriage return too.
        return str(safe.to_csv(index=False, lineterminator="\r\n")).replace("\r\n", "\n")
    if format == "json":
        records = [
            {key: _json_value(value) for key, value in row.items()}
            for row in frame.to_dict("records")
        ]
        return json.dumps(records, indent=1, allow_nan=False, default=str) + "\n"
    rows, numeric = grid(frame)
    if format == "latex":
        return latex.table(rows, numeric)
    if format == "markdown":
        return markdown.table(rows, numeric)
    return aligned(rows, numeric)


def aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> str:
    """Write a header and rows as plain text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = list(zip(widths, numeric, strict=True))
    return "".join(
        "  ".join(
            c.rjust(w) if right else c.ljust(w) for c, (w, right) in zip(row, layout, strict=True)
        ).rstrip()
        + "\n"
        for row in rows
    )


def grid(frame: pd.DataFrame) -> tuple[list[list[str]], list[bool]]:
    """Return the header and the rounded rows, and which columns hold numbers."""
    rows = [[inert(name) for name in frame.columns], *cells(frame)]
    return rows, [frame[name].dtype.kind in "fiu" for name in frame]


def cells(frame: pd.DataFrame) -> list[list[str]]:
    """Round a table for reading."""
    return [
        [_cell(value, str(name)) for name, value in zip(frame.columns, row, strict=True)]
        for row in frame.itertuples(index=False)
    ]


def _defused(column: pd.Series) -> pd.Series:
    return column if column.dtype.kind in "fiub" else column.astype(object).map(defuse_formula)


def _cell(value: Any, column: str) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return inert(value)
    if column.startswith("pvalue"):
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    return f"{value:.0f}" if abs(value) >= 10 and value.is_integer() else f"{value:.3f}"


def _json_value(value: Any) -> Any:
    if is_missing(value):
        return None
    # JSON has no infinity, and null would hide that an interval is unbounded.
    return str(value) if isinstance(value, float) and np.isinf(value) else value
