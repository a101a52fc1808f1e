"""How much a file of text may hold. Past these limits it is refused before it fills the memory."""

from __future__ import annotations

from ...core.errors import ProbestatsError

MOST_BYTES = 500_000_000
MOST_LINE_CHARACTERS = 10_000_000
MOST_CELLS = 100_000_000


def check_size(size: int, source: str) -> None:
    """Refuse a file that holds too many bytes once it is unpacked."""
    if size > MOST_BYTES:
        raise ProbestatsError(
            f"{source} holds over {MOST_BYTES // 10**6} MB once unpacked, which is the limit for a "
            "file of text. Split it, or pass the rows that you need as a DataFrame."
        )


def check_cells(n_rows: int, n_columns: int, source: str) -> None:
    """Refuse a table with too many cells, which a small file of repeated values can declare."""
    if n_rows * n_columns > MOST_CELLS:
        raise ProbestatsError(
            f"{source} has {n_rows:,} rows and {n_columns:,} columns, and the limit is "
            f"{MOST_CELLS:,} cells. Split it, or pass the rows that you need as a DataFrame."
        )


def check_lines(lines: list[str], source: str) -> None:
    """Refuse delimited text with too long a line."""
    for number, line in enumerate(lines, start=1):
        if len(line) > MOST_LINE_CHARACTERS:
            raise ProbestatsError(
                f"{source}, row {number}: the line has {len(line):,} characters, and the limit is "
                f"{MOST_LINE_CHARACTERS:,}. Put each row on a line of its own."
            )
