"""Files inside the page, which its links save."""

from __future__ import annotations

import base64
import gzip
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.result import LEADING
from ...core.summary import summary
from ..export.exhibits import Table
from ..export.tables import render
from ..figures.rendering import Rendered
from ..sections.registry import record_of

_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "csv": "text/csv"}
#: A file is compressed if that saves this many bytes. The page's script unpacks it again.
_WORTH = 4000
_FIGURES = 5


class Download(NamedTuple):
    """A link's words, its file's name, and the file as a data URL."""

    label: str
    name: str
    url: str


def packed(content: bytes) -> str:
    """Compress bytes and spell them as base64. The same bytes give the same text."""
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


def download(label: str, name: str, content: bytes) -> Download:
    """Put a file into a link. Without scripts, a compressed one is saved as ``NAME.gz``."""
    plain, small = base64.b64encode(content).decode(), packed(content)
    if len(plain) - len(small) > _WORTH and not name.endswith(".pdf"):
        return Download(label, f"{name}.gz", f"data:application/gzip;base64,{small}")
    kind = _TYPES.get(name.rpartition(".")[2], "application/octet-stream")
    return Download(label, name, f"data:{kind};base64,{plain}")


def of_figure(stem: str, rendered: Rendered) -> list[Download]:
    """Offer a figure in each vector format."""
    return [download(f.upper(), f"{stem}.{f}", content) for f, content in rendered.files.items()]


def of_table(table: Table) -> list[Download]:
    """Offer a table as it is shown; for a result, the CSV has all its estimates."""
    if isinstance(table.source, xr.Dataset):
        csv, count = _estimates(table.source)
        label = f"CSV of all {count:,} estimates" if count > 1 else "CSV"
    else:
        csv, label = render(table.grid.frame(), "csv"), "CSV"
    return [
        download("LaTeX", f"{table.stem}.tex", table.latex().encode()),
        download(label, f"{table.stem}.csv", csv.encode()),
    ]


def _estimates(result: xr.Dataset) -> tuple[str, int]:
    """Write the main columns to five figures, since all digits of a large study would not fit."""
    record, frame = record_of(result), summary(result)
    names = [*result["estimate"].dims, *LEADING, *record.bounds, *record.columns, "n_groups"]
    frame = frame[[name for name in dict.fromkeys(names) if name in frame]]
    frame = frame.dropna(subset=["estimate", "ci_low"], how="all")
    for name in frame.select_dtypes(float).columns.difference(list(result["estimate"].dims)):
        frame[name] = np.char.mod(f"%.{_FIGURES}g", frame[name].to_numpy()).astype(float)
    return render(frame, "csv"), len(frame)
