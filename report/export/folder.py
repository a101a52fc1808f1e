"""A report's figures, tables and methods as files for a paper."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ...core.errors import ProbestatsError
from ...core.files import check_free, write_file
from ...core.summary import summary
from ..figures.rendering import Rendered
from . import tables
from .exhibits import Exhibits

_INDEX = "contents.csv"
_OWN_FILE = re.compile(r"figures/\w+\.(pdf|svg)|tables/\w+\.(csv|tex)", re.ASCII)


def files(
    exhibits: Exhibits, rendered: Mapping[Figure, Rendered], methods: str, typeset_methods: str
) -> dict[str, bytes]:
    """Return the content of each file by its path, with a list of them and their captions."""
    made = {
        "methods.txt": (methods.encode(), "Methods"),
        "methods.tex": (typeset_methods.encode(), "Methods"),
    }
    for stem, picture in exhibits.figures.items():
        for format, content in rendered[picture.figure].files.items():
            made[f"figures/{stem}.{format}"] = content, picture.caption
    for table in exhibits.tables:
        source = table.source
        whole = summary(source) if isinstance(source, xr.Dataset) else table.grid.frame()
        made[f"tables/{table.stem}.csv"] = tables.render(whole, "csv").encode(), table.caption
        made[f"tables/{table.stem}.tex"] = table.latex().encode(), table.caption
    index = pd.DataFrame({"file": list(made), "caption": [text for _, text in made.values()]})
    contents = {path: content for path, (content, _) in made.items()}
    return contents | {_INDEX: tables.render(index, "csv").encode()}


def check_folder(folder: Path, overwrite: bool) -> None:
    """Refuse a place that cannot take an export, before any figure is drawn."""
    for place in (folder, folder / "figures", folder / "tables"):
        if place.is_file() or (place / "zarr.json").exists():
            raise ProbestatsError(
                f"{place} is a file or a store. Name another folder to export to."
            )
    for name in (_INDEX, "methods.txt", "methods.tex"):
        check_free(folder / name, overwrite)


def write(folder: Path, contents: Mapping[str, bytes], overwrite: bool) -> None:
    """Write all files or, if one is in the way, none; and remove what an earlier export left."""
    for path in contents:
        check_free(folder / path, overwrite)
    # Left beside the new files, the figures of other results would pass for current.
    for path in set(listed(folder)) - set(contents):
        (folder / path).unlink(missing_ok=True)
    for path, content in contents.items():
        write_file(folder / path, content, overwrite=overwrite)


def listed(folder: Path) -> list[str]:
    """Return the figures and tables of the export that is in a folder, in their order."""
    if not (index := folder / _INDEX).exists():
        return []
    with index.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = list(csv.reader(file))
    is_ours = rows[:1] == [["file", "caption"]]
    return [row[0] for row in rows if is_ours and row and _OWN_FILE.fullmatch(row[0])]
