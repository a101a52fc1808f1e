"""Cut a range into slices, and index by a slice where rows allow it."""

from __future__ import annotations

import numpy as np


def cuts(length: int, size: int) -> list[slice]:
    """Cut ``range(length)`` into runs of ``size``, of which the last may be shorter."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def run_or_rows(rows: np.ndarray) -> slice | np.ndarray:
    """Index sorted rows by a slice if they are unbroken, which spares a copy."""
    together = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    return slice(rows[0], rows[-1] + 1) if together else rows
