"""Write results as one HTML file that needs no network."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, check_free, resolve, write_file
from ...core.result import check_result
from ..display_names import names_of
from ..export import folder
from ..export.exhibits import Exhibits
from ..figures import rendering
from ..sections.build import Section, build
from ..sections.context import Context
from ..sections.questions import arrange
from ..sections.wording import capital, series
from .body import TEMPLATES, Body, template
from .downloads import download, packed
from .methods import Methods, methods_of
from .payload import payload

_SIGNATURE = b'<meta name="generator" content="probestats">'
#: In the order in which they need each other.
_SCRIPTS = ("page.js", "statements.js", "markers.js", "explorer.js", "start.js")
#: The statements and the explorer get what the rest leaves of the page's bytes, within bounds.
_PAGE_BYTES, _LEAST_ROOM, _MOST_ROOM = 14_500_000, 1_000_000, 9_000_000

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
    """Write the answers, figures, tables and methods of results as one HTML file.

    The page needs no network. It opens with a line for each question: a verdict that is as strong
    as the adjusted tests allow, a number with its interval, and a small figure. Tables, figures and
    caveats fold out beneath. Probes add a table of statements that can be searched.

    Parameters
    ----------
    results
        One result, or a list or dictionary of them, from any number of models and stores.
        Results of `analysis.pca` also feed the interactive explorer.
    path
        The file to write.
    title
        The page's heading. By default, the concept and the models.
    notes
        Further sentences to show under the answers.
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
    Tests are adjusted within each result, and not over the results of a report. With a probe the
    page holds your statements, and with a result of `analysis.pca` all their columns too, so share
    it as you would them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from probestats import analysis, report, statements
    >>> probe = analysis.probe(statements.example_store(), datasets="cities", n_resamples=0)
    >>> report.write({"cities": probe}, "report.html", export="paper").name
    'report.html'
    >>> sorted(path.name for path in Path("paper/tables").glob("*.tex"))
    ['cities.tex', 'overview_probe.tex', 'overview_probe_2.tex']
    """
    named = _named(results)
    context = Context(list(named.values()))
    target = resolve(path)
    may_replace = check_page(target, overwrite)
    if export is not None:
        folder.check_folder(resolve(export), overwrite)
    sections = build(context)
    exhibits, methods = Exhibits.of(sections, named, context), methods_of(context.results)
    drawn = [p.figure for p in exhibits.figures.values() if p.is_on_page or export is not None]
    rendered = rendering.render(drawn)
    shown = [section for section in sections if not section.is_unsupported] or sections
    body = Body(arrange(shown), context, exhibits, rendered)
    asked = [*(own.title for own in body.questions), *(own.record.question for own in shown)]
    left_out = [
        f'"{section.record.question}" is left out, since these data cannot answer it.'
        for section in sections
        if section.record.question not in asked
    ]
    page = _page(body, shown, methods, title, [*notes, *left_out])
    if export is not None:
        files = folder.files(exhibits, rendered, methods.text(), methods.latex())
        folder.write(resolve(export), files, overwrite)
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


def _page(
    body: Body, sections: list[Section], methods: Methods, title: str | None, notes: list[str]
) -> str:
    results, questions = body.context.results, body.html()
    origins = {result.attrs.get("store_fingerprint"): result.attrs for result in results}
    origins.pop(None, None)
    models = dict.fromkeys(r.attrs["model"] for r in results if r.attrs.get("model"))
    datasets = dict.fromkeys(name for r in results for name in r.attrs.get("datasets", ()))
    script = "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    plotly = _plotly() if body.context.results_of("pca") else ""
    library = packed(plotly.encode()) if plotly else ""
    probes = [probe for section in sections for probe in section.scores]
    left = _PAGE_BYTES - len(questions.encode()) - len(library)
    return template("report.html").render(
        title=title or _title(body.context, series(models) if models else "", list(datasets)),
        datasets=list(datasets),
        origins=origins.values(),
        notes=notes,
        questions=questions,
        probes=probes,
        payload=payload(probes, body.context, min(max(left, _LEAST_ROOM), _MOST_ROOM)),
        methods=methods,
        methods_files=[
            download("Text", "methods.txt", methods.text().encode()),
            download("LaTeX", "methods.tex", methods.latex().encode()),
        ],
        script=script,
        library=library,
        allowed=" ".join(map(_hash, filter(None, [script, plotly]))),
    )


def _title(context: Context, models: str, datasets: list[str]) -> str:
    """Say what "it" is in the questions, if the probes all read one concept that has a name."""
    names = {names_of(probes.readings[0].result) for probes in context.probes}
    place = models or series(datasets or ["Results"])
    if len(names) == 1 and ((own := names.pop()).column or own.is_truth):
        return f"{capital(own.concept)} in {place}"
    return place


def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def _hash(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _SIGNATURE in file.read(512)
