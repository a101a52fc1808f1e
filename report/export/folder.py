"""A report's figures, tables and methods as files for a paper."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ...core.errors import ProbestatsError
from ...core.files import check_free, write_file
from ...core.summary import summary
from ...stores.format.encoding import array_names
from ..figures.rendering import Rendered
from ..sections.build import Section
from . import latex, tables

_INDEX = "contents.csv"
_OWN_FILE = re.compile(r"figures/\w+\.(pdf|svg)|tables/\w+\.(csv|tex)", re.ASCII)


def files(
    sections: Sequence[Section],
    results: Mapping[str, xr.Dataset],
    methods: str,
    rendered: Mapping[Figure, Rendered],
) -> dict[str, bytes]:
    """Return the content of each file by its path, with a list of them and their captions."""
    figures, overviews = {}, {}
    for section in sections:
        for number, picture in enumerate(section.pictures, start=1):
            caption = f"{section.title}: {picture.caption}"
            figures[f"{section.name} {number}"] = picture.figure, caption
        if not section.overview.empty:
            overviews[f"overview {section.name}"] = section.overview, section.title
    made = {
        "methods.txt": (f"{methods}\n".encode(), "Methods"),
        "methods.tex": (f"{latex.text(methods)}\n".encode(), "Methods"),
    }
    for name, stem in array_names(figures).items():
        figure, caption = figures[name]
        for format, content in rendered[figure].files.items():
            made[f"figures/{stem}.{format}"] = content, caption
    stems = array_names(results)
    listed = [(stem, summary(results[n]), tables.brief(results[n]), n) for n, stem in stems.items()]
    for name, stem in array_names(overviews, taken=stems.values()).items():
        frame, title = overviews[name]
        listed.append((stem, frame, frame, title))
    for stem, whole, brief, caption in listed:
        typeset = latex.table(*tables.grid(brief), long=len(brief) > latex.LINES_ON_A_PAGE)
        made[f"tables/{stem}.csv"] = tables.render(whole, "csv").encode(), caption
        made[f"tables/{stem}.tex"] = typeset.encode(), caption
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
    for path in _earlier(folder / _INDEX) - set(contents):
        (folder / path).unlink(missing_ok=True)
    for path, content in contents.items():
        write_file(folder / path, content, overwrite=overwrite)


def _earlier(index: Path) -> set[str]:
    if not index.exists():
        return set()
    with index.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = list(csv.reader(file))
    is_ours = rows[:1] == [["file", "caption"]]
    return {row[0] for row in rows if is_ours and row and _OWN_FILE.fullmatch(row[0])}
