"""Find the built-in sets, files and DataFrames that a user names, and name their data sets."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from ...core.errors import ProbestatsError
from ...core.text.docstrings import shared_parameters
from ...core.text.messages import excerpt
from .files import dataset_name, read_cells
from .grids import Cells, Header

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
Sources: TypeAlias = Source | Iterable[Source] | Mapping[str, Source]

file_parameters = shared_parameters(
    encoding='The encoding of your text files, such as "cp1252". By default it is detected, and '
    "anything but Unicode is read with a warning that shows some words to check.",
    sheet="The name of the sheet to read from Excel files. By default it is the one sheet that "
    "holds such a table.",
)


@dataclass(frozen=True)
class Origin:
    """A source's content, its data set's name, and its name in messages."""

    content: Path | pd.DataFrame
    dataset: str
    description: str
    is_builtin: bool = False

    def cells(self, header: Header, encoding: str | None, sheet: str | None) -> Cells:
        """Return a DataFrame's cells, or those of a file's table that has the header."""
        if isinstance(self.content, pd.DataFrame):
            return Cells(self.content, range(len(self.content)), self.description)
        return read_cells(self.content, header, encoding=encoding, sheet=sheet)


def read_sources(
    sources: Sources, builtin: Mapping[str, Path], read: Callable[[Origin], pd.DataFrame]
) -> list[tuple[Origin, pd.DataFrame]]:
    """Make a table of each source with ``read``. No two may give the same data set."""
    tables = []
    owners: dict[str, str] = {}
    for origin in _find_origins(sources, builtin):
        table = read(origin)
        if isinstance(sources, Mapping):
            table["dataset"] = origin.dataset
        for name in table["dataset"].unique():
            if name in owners:
                raise ProbestatsError(
                    f"{owners[name]} and {origin.description} both give the data set "
                    f"{excerpt(name)}. Rename one, or name them: {{'a': ..., 'b': ...}}."
                )
            owners[name] = origin.description
        tables.append((origin, table))
    return tables


def _find_origins(sources: Sources, builtin: Mapping[str, Path]) -> list[Origin]:
    if isinstance(sources, str | os.PathLike | pd.DataFrame):
        sources = [sources]
    named = sources.items() if isinstance(sources, Mapping) else [(None, s) for s in sources]
    origins: list[Origin] = []
    for name, source in named:
        if isinstance(source, pd.DataFrame):
            number = 1 + sum(isinstance(origin.content, pd.DataFrame) for origin in origins)
            dataset = name or ("data" if number == 1 else f"data_{number}")
            origins.append(Origin(source, dataset, f"The DataFrame {excerpt(dataset)}"))
        elif isinstance(source, str) and source in builtin:
            origins.append(Origin(builtin[source], name or source, source, is_builtin=True))
        elif isinstance(source, str | os.PathLike) and os.path.exists(os.path.expanduser(source)):
            path = Path(source).expanduser()
            origins.append(Origin(path, name or dataset_name(path), str(path)))
        else:
            raise ProbestatsError(
                f"{excerpt(source, 300)} is neither a file nor a built-in data set "
                f"({', '.join(builtin)})."
            )
    if not origins:
        raise ProbestatsError("No source was given. Name a file or a built-in data set.")
    return origins
