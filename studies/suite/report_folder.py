"""The folder of a report: its page, its saved results and its exported files."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import xarray as xr

from ... import report, stores
from ...core.errors import ProbestatsError, StoreError
from ...core.files import check_free
from ...report.export import folder
from ...stores.backends.local import check_replaceable
from ...stores.format.encoding import array_names


def check_folder(output: Path, overwrite: bool) -> set[Path]:
    """Return the results that an earlier run left, refusing to go on over them unasked."""
    if output.is_file() or (output / "zarr.json").exists():
        raise ProbestatsError(f"{output} is a file or a store. Name a folder for the report.")
    check_free(output / "report.html", overwrite)
    folder.check_folder(output, overwrite)
    earlier = set()
    for path in output.glob("results/*.zarr"):
        table = output / "tables" / f"{path.stem}.csv"
        try:
            check_replaceable(path, "result", overwrite=True)
        except StoreError:
            continue
        if table.exists():
            check_free(table, overwrite)
            earlier.add(path)
    return earlier


def write_folder(
    results: Mapping[str, xr.Dataset],
    output: Path,
    notes: Sequence[str],
    overwrite: bool,
    beside: Mapping[str, xr.Dataset] | None = None,
) -> Path:
    """Save the results, write their report, and return its path.

    The report also shows the results ``beside`` them, which are saved elsewhere.
    """
    earlier = check_folder(output, overwrite)
    for name, stem in array_names(results).items():
        saved = output / "results" / f"{stem}.zarr"
        stores.save(results[name], saved, overwrite=overwrite)
        earlier.discard(saved)
    shown = {**results, **(beside or {})}
    report.write(shown, output / "report.html", notes=notes, export=output, overwrite=overwrite)
    # Left beside the new results, those of other data sets would pass for current.
    for stale in earlier:
        shutil.rmtree(stale)
    return output / "report.html"
