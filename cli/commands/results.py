"""Commands that turn a saved result into a table or a figure for a paper."""

import base64
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

import probestats

from ...core.errors import ProbestatsError
from ...core.files import check_free, resolve, write_file
from .. import options as o
from ..family import Bundle, Family
from ..output import check_file, emit, note

if TYPE_CHECKING:
    import xarray as xr

family = Family("Results: a table or a figure of any saved result")

_FIGURES = ("pdf", "svg", "png")

Result = Annotated[str, Argument(help="What an analysis saved with -o.", metavar="RESULT")]


class Markup(StrEnum):
    """How a paper's table is written."""

    latex = "latex"
    markdown = "markdown"


@dataclass
class Labels(Bundle):
    """Which cells of a result are shown."""

    layers: o.Layers = None
    select: Annotated[
        list[str] | None,
        Option(
            help="Keep these labels of a dimension, such as test=cities,facts. Repeatable.",
            metavar="NAME=LIST",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Pass each dimension on as a keyword."""
        labels: dict[str, Any] = {} if self.layers is None else {"layer": self.layers}
        for given in self.select or ():
            dim, equals, wanted = given.partition("=")
            if not equals or dim in ("result", "format", "columns", "digits", "ax", "metric"):
                raise BadParameter(
                    f"{given!r} is not a dimension with labels. Write it as test=cities,facts; "
                    "metrics have --metric.",
                    param_hint="--select",
                )
            labels.setdefault(dim, []).append(wanted)
        return labels


@family.command
def table(
    store: Result,
    *,
    metric: Annotated[list[str] | None, o.names("Metrics, with commas. By default all.")] = None,
    labels: Labels,
    columns: Annotated[
        str | None, Option(help="The dimension that heads the columns.", metavar="NAME")
    ] = None,
    digits: Annotated[int | None, Option(help="Decimals. By default, as intervals need.")] = None,
    format: Annotated[
        Markup | None, Option(help="By default latex, or markdown for a FILE that ends in .md.")
    ] = None,
    output: Annotated[Path | None, o.output("Write it here, and do not print it.", "FILE")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """A compact table of estimates with their intervals, in LaTeX or Markdown."""
    check_file(output, overwrite)
    result = _open(store)
    usual = Markup.markdown if output and output.suffix.lower() == ".md" else Markup.latex
    written = probestats.report.table(
        result, format=format or usual, columns=columns, digits=digits, metric=metric, **labels
    )
    emit(written, output, overwrite)
    _note_caveats(result)


@family.command
def plot_forest(
    store: Result,
    output: Annotated[Path, o.output("A .pdf, .svg or .png file.", "FILE")],
    *,
    metric: Annotated[str | None, Option(help="By default the first with intervals.")] = None,
    labels: Labels,
    overwrite: o.Overwrite = False,
) -> None:
    """A forest plot: a row for each estimate, with its interval."""
    from matplotlib.figure import Figure

    from ...report.figures.plot_forest import forest_size
    from ...report.figures.rendering import render

    if (format := output.suffix.lower().removeprefix(".")) not in _FIGURES:
        raise ProbestatsError(f"{output} must end in .pdf, .svg or .png.")
    check_free(resolve(output), overwrite)
    result, figure = _open(store), Figure(layout="constrained")
    ax = probestats.report.plot_forest(result, metric=metric, ax=figure.add_subplot(), **labels)
    figure.set_size_inches(forest_size(len(ax.get_yticks())))
    (panel,), files = render([figure])[figure]
    content = files.get(format) or base64.b64decode(panel.url.partition(",")[2])
    write_file(resolve(output), content, overwrite=overwrite)
    emit(f"{output}\n")
    _note_caveats(result)


def _open(path: str) -> "xr.Dataset":
    result = probestats.stores.open_store(path)
    if "estimate" not in result:
        raise ProbestatsError(
            f"{path} is not a result. Save one with -o, as in: probestats probe STORE -o probe.zarr"
        )
    return result


def _note_caveats(result: "xr.Dataset") -> None:
    for caveat in result.attrs.get("caveats", ()):
        note(f"Caveat: {caveat}")
