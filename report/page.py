"""Write results as one HTML file that needs no network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import xarray as xr

from ..stores.errors import ProbestatsError
from ..stores.folder import PathLike, resolve, write_file
from ..stores.result import check_result
from . import sections, tables
from .parts import subject

_SIGNATURE = b'<meta name="generator" content="probestats">'
_MOST_ROWS = 800

Results = xr.Dataset | Iterable[xr.Dataset] | Mapping[str, xr.Dataset]


def write(
    results: Results,
    path: PathLike,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    overwrite: bool = False,
) -> Path:
    """Write a report with the figures, tables and caveats of results, and return its path.

    Parameters
    ----------
    results
        One result, or a list or dictionary of them.
    notes
        Further sentences to show among the caveats.
    overwrite
        Needed to replace any file other than an earlier report.
    """
    if isinstance(results, xr.Dataset) or not isinstance(results, Iterable):
        results = [results]
    found = [
        check_result(r) for r in (results.values() if isinstance(results, Mapping) else results)
    ]
    if not found:
        raise ProbestatsError("There are no results to report.")
    target = resolve(path)
    origins = {result.attrs.get("store_fingerprint"): result.attrs for result in found}
    origins.pop(None, None)
    models = dict.fromkeys(origin["model"] for origin in origins.values() if origin.get("model"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title or " and ".join(models) or "Activations",
        origins=origins.values(),
        caveats=[*notes, *_caveats(found)],
        sections=list(sections.build(found)),
        details=_details,
        cells=tables.cells,
        versions=found[0].attrs.get("versions", {}),
    )
    write_file(target, page.encode(), overwrite=overwrite or _is_report(target))
    return target


def _caveats(results: list[xr.Dataset]) -> list[str]:
    """State each caveat once, naming its analyses unless it applies to many."""
    owners: dict[str, list[xr.Dataset]] = {}
    for result in results:
        for caveat in result.attrs.get("caveats", ()):
            owners.setdefault(caveat, []).append(result)
    return [
        f"{caveat} ({'; '.join(dict.fromkeys(map(_name, own)))})" if len(own) < 4 else caveat
        for caveat, own in owners.items()
    ]


def _name(result: xr.Dataset) -> str:
    method = result.attrs.get("parameters", {}).get("method", "").replace("_", "-")
    return f"{method} {result.attrs.get('analysis', 'result')} on {subject(result)}".strip()


def _details(result: xr.Dataset) -> dict[str, Any]:
    frame, parameters = tables.brief(result), result.attrs.get("parameters", {})
    return {
        "name": _name(result),
        "frame": frame.head(_MOST_ROWS),
        "left_out": max(len(frame) - _MOST_ROWS, 0),
        "notes": tables.reading_notes(result),
        "parameters": parameters,
    }


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
