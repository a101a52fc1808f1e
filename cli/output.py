"""Results go to standard output; everything else goes to standard error."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import xarray as xr


def note(message: str) -> None:
    """Print a line for the person at the terminal."""
    from ..stores.errors import inert

    print(inert(message), file=sys.stderr, flush=True)


def note_contents(path: Path, store: xr.Dataset) -> None:
    """Say what a store of activations that was just written holds."""
    from ..stores.errors import spell_layers

    statements, _, features = store["activations"].shape
    layers = spell_layers(store["layer"].to_numpy().tolist())
    note(f"{path} holds {statements} statements x layers {layers} x {features} features.")


def emit(text: str, path: Path | None = None, overwrite: bool = False) -> None:
    """Write text to a file, or as UTF-8 to standard output."""
    from ..stores import folder
    from ..stores.errors import inert

    if path is not None:
        folder.write_file(folder.resolve(path), text.encode(), overwrite=overwrite)
        return
    shown = "\n".join(map(inert, text.split("\n"))) if sys.stdout.isatty() else text
    sys.stdout.flush()
    sys.stdout.buffer.write(shown.encode())
    sys.stdout.buffer.flush()


def check_outputs(overwrite: bool, *, store: Path | None = None, file: Path | None = None) -> None:
    """Refuse an occupied output before the work starts, and not after it."""
    from ..stores import folder

    if store is not None:
        folder.check_replaceable(folder.resolve(store), "result", overwrite)
    if file is not None:
        folder.check_free(folder.resolve(file), overwrite)


def show(
    result: xr.Dataset, format: str, path: Path | None = None, overwrite: bool = False
) -> None:
    """Print a result with what is needed to read it, and save it if asked."""
    from ..report import tables
    from ..stores import save
    from ..stores.result import summary

    if path is not None:
        save(result, path, overwrite=overwrite)
    emit(
        tables.render(
            summary(result) if format in ("csv", "json") else tables.brief(result), format
        )
    )
    for line in (*tables.reading_notes(result), *(f"Caveat: {c}" for c in result.attrs["caveats"])):
        note(line)
