"""Results go to standard output; everything else goes to standard error."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..core.files import check_free, resolve, write_file
from ..core.text.messages import inert, spell_layers
from . import options as o
from .family import Bundle

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


def note(message: str) -> None:
    """Print a line for the person at the terminal."""
    print(inert(message), file=sys.stderr, flush=True)


def note_contents(path: Path, store: "xr.Dataset") -> None:
    """Say what a store of activations that was just written holds."""
    statements, features = store.sizes["statement"], store.sizes["feature"]
    tokens = f"{store.sizes['token']} tokens of " if "token" in store.dims else ""
    layers = spell_layers(store["layer"].to_numpy().tolist())
    note(f"{path} holds {tokens}{statements} statements x layers {layers} x {features} features.")


def emit(text: str, path: Path | None = None, overwrite: bool = False) -> None:
    """Write text to a file, or as UTF-8 to standard output."""
    if path is not None:
        write_file(resolve(path), text.encode(), overwrite=overwrite, kind="text")
        return
    shown = "\n".join(map(inert, text.split("\n"))) if sys.stdout.isatty() else text
    if not hasattr(sys.stdout, "buffer"):  # As in a notebook.
        sys.stdout.write(shown)
        return
    sys.stdout.flush()
    sys.stdout.buffer.write(shown.encode())
    sys.stdout.buffer.flush()


def emit_table(
    table: "pd.DataFrame", format: str, path: Path | None = None, overwrite: bool = False
) -> None:
    """Write a table to a file, or to standard output."""
    from ..report.export.tables import render

    emit(render(table, format), path, overwrite)


def check_file(path: Path | None, overwrite: bool, kind: str = "text") -> None:
    """Refuse an occupied output before the work starts, and not after it."""
    if path is not None:
        check_free(resolve(path), overwrite, kind)


@dataclass
class Outputs(Bundle):
    """Where an analysis sends its result. Occupied paths are refused before the work starts."""

    html: Annotated[
        Path | None, Option("--report", help="Also write an HTML report.", metavar="FILE")
    ] = None
    format: o.ResultFormat = o.ResultFormats.table
    output: Annotated[Path | None, o.output("Also save the whole result as Zarr.", "PATH")] = None
    overwrite: o.Overwrite = False

    def __post_init__(self) -> None:
        from ..stores.backends import local

        if self.output is not None:
            local.check_replaceable(resolve(self.output), "result", self.overwrite)
        if self.html is not None:
            from ..report.page.write import check_page

            check_page(resolve(self.html), self.overwrite)

    def show(self, result: "xr.Dataset") -> None:
        """Save the result and its report, where they were asked for, and print it."""
        from .. import report, stores

        if self.output is not None:
            stores.save(result, self.output, overwrite=self.overwrite)
        if self.html is not None:
            report.write(result, self.html, overwrite=self.overwrite)
        show(result, self.format)


def show(result: "xr.Dataset", format: str) -> None:
    """Print a result's answer, its table, and what is needed to read that."""
    from ..core.summary import summary
    from ..report import printing
    from ..report.export.long_table import long_table, reading_notes

    if format == "brief":
        emit(printing.as_text(result, caveats=False) + "\n")
        notes = ["--format table prints every row, and --report FILE writes a page with figures."]
    else:
        for line in printing.answer_lines(result):
            note(line)
        is_whole = format in ("csv", "json")
        emit_table(summary(result) if is_whole else long_table(result), format)
        notes = reading_notes(result)
    for line in (*notes, *(f"Caveat: {caveat}" for caveat in result.attrs["caveats"])):
        note(line)
