"""Write results as one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, check_free, resolve, write_file
from ...core.result import check_result
from ..export import folder, tables
from ..figures import rendering
from ..sections.build import build
from ..sections.context import Context
from ..sections.wording import spans
from . import explorer, methods_paragraph

_TEMPLATES = Path(__file__).parent / "templates"
_SIGNATURE = b'<meta name="generator" content="probestats">'
_MOST_ROWS = 400
#: The explorer gets what the rest leaves of the page's bytes, within bounds.
_PAGE_BYTES, _EXPLORER_BYTES = 14_500_000, (1_000_000, 7_000_000)

Results = xr.Dataset | Iterable[xr.Dataset] | Mapping[str, xr.Dataset]


def write(
    results: Results,
    path: PathLike,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    export: PathLike | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the findings, figures, tables and methods of results as one HTML file.

    The page needs no network. It opens with a sentence for each finding, worded as strongly as its
    adjusted test allows, and has a section for each analysis.

    Parameters
    ----------
    results
        One result, or a list or dictionary of them, from any number of models and stores.
        Results of `analysis.pca` also feed the interactive explorer.
    path
        The file to write.
    title
        The page's heading. By default, the names of the models.
    notes
        Further sentences to show among the caveats.
    export
        A folder that gets ``figures/`` (PDF and SVG), ``tables/`` (CSV and LaTeX, named after the
        dictionary's keys), ``methods.txt``, ``methods.tex`` and their list, ``contents.csv``.
    overwrite
        Needed to replace an earlier export, or any file at ``path`` other than an earlier report.
        Files of the earlier export that are no longer made are then removed.

    Returns
    -------
    pathlib.Path
        The path of the page.

    Notes
    -----
    Tests are adjusted within each result, and not over the results of a report. With a result of
    `analysis.pca`, the page holds your statements and all their columns, and with scores of tokens
    it holds some transcripts, so share it as you would them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from probestats import analysis, report, statements
    >>> probe = analysis.probe(statements.example_store(), datasets="cities", n_resamples=0)
    >>> report.write({"cities": probe}, "report.html", export="paper").name
    'report.html'
    >>> sorted(path.name for path in Path("paper/tables").glob("*.tex"))
    ['cities.tex', 'overview_probe.tex']
    """
    named = _named(results)
    context = Context(list(named.values()))
    target = resolve(path)
    may_replace = check_page(target, overwrite)
    if export is not None:
        folder.check_folder(resolve(export), overwrite)
    sections = build(context)
    figures = [picture.figure for section in sections for picture in section.pictures]
    rendered = rendering.render(figures, vectors=export is not None)
    paragraph = methods_paragraph.paragraph(context.results)
    origins = {result.attrs.get("store_fingerprint"): result.attrs for result in context.results}
    origins.pop(None, None)
    models = dict.fromkeys(origin["model"] for origin in origins.values() if origin.get("model"))
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    body = environment.get_template("sections.html").render(
        sections=sections,
        details=partial(_details, context=context),
        cells=tables.cells,
        rendered=rendered,
    )
    data, scripts = _explorer(context, len(body.encode()))
    page = environment.get_template("report.html").render(
        title=title or ", ".join(models) or "Activations",
        origins=origins.values(),
        caveats=[*notes, *_caveats(context)],
        sections=sections,
        body=body,
        methods=paragraph,
        data=data,
        scripts=scripts,
        allowed=" ".join(map(_hash, scripts)) or "'none'",
    )
    if export is not None:
        folder.write(resolve(export), folder.files(sections, named, paragraph, rendered), overwrite)
    write_file(target, page.encode(), overwrite=may_replace)
    return target


def check_page(path: Path, overwrite: bool) -> bool:
    """Refuse to replace any file but a report unasked; say whether it may be replaced."""
    may_replace = overwrite or _is_report(path)
    check_free(path, may_replace, ".html")
    return may_replace


def _named(results: Results) -> dict[str, xr.Dataset]:
    if isinstance(results, xr.Dataset) or not isinstance(results, Iterable):
        results = [results]
    if isinstance(results, Mapping):
        named = {str(name): check_result(result) for name, result in results.items()}
    else:
        listed = [check_result(result) for result in results]
        label = Context(listed).label
        named = {f"{k} {label(result)}": result for k, result in enumerate(listed, start=1)}
    if not named:
        raise ProbestatsError("There are no results to report.")
    return named


def _explorer(context: Context, used: int) -> tuple[str | None, list[str]]:
    """Return the explorer's data and scripts, if there are components to explore."""
    if not context.results_of("pca"):
        return None, []
    from plotly.offline import get_plotlyjs

    scripts = [get_plotlyjs(), (_TEMPLATES / "explorer.js").read_text(encoding="utf-8")]
    # A browser hashes a script after it has unified the line ends.
    scripts = [script.replace("\r\n", "\n") for script in scripts]
    left = _PAGE_BYTES - used - sum(len(script.encode()) for script in scripts)
    return explorer.payload(context, int(np.clip(left, *_EXPLORER_BYTES))), scripts


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _caveats(context: Context) -> list[str]:
    """State each caveat once, naming its analyses unless it applies to many."""
    owners: dict[str, dict[str, None]] = {}
    for result in context.results:
        for caveat in result.attrs.get("caveats", ()):
            owners.setdefault(caveat, {})[context.label(result)] = None
    return [
        f"{caveat} ({'; '.join(own)})" if len(own) < 4 else caveat for caveat, own in owners.items()
    ]


def _details(result: xr.Dataset, context: Context) -> dict[str, Any]:
    frame, left_out = tables.brief(result), ""
    dim = "layer_a" if "layer_a" in frame else "layer"
    if len(frame) > _MOST_ROWS and dim in frame:
        layers = frame[dim].unique()
        count = max(_MOST_ROWS * len(layers) // len(frame), 1)
        shown = layers[((np.arange(count) + 0.5) * len(layers) / count).astype(int)]
        frame, left_out = frame[frame[dim].isin(shown)], f"This shows {spans(shown)}. "
    if len(frame) > 2 * _MOST_ROWS:
        frame, left_out = frame.head(2 * _MOST_ROWS), f"{left_out}The table is cut short. "
    return {
        "name": context.label(result),
        "frame": frame,
        "left_out": left_out,
        "notes": tables.reading_notes(result),
        "parameters": result.attrs.get("parameters", {}),
    }


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
