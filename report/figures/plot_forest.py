"""Any result as a forest plot."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...core.errors import ProbestatsError
from ...core.text.messages import listing
from ..cells import Cell, cells_of, choose, has_number, label_of, varying
from ..display_names import level, name_of
from . import mpl
from .pictures import forest
from .style import abridged, axes, documented, plain

#: Above the first number of rows, one layer is shown. Above the second, none could be read.
_MANY_ROWS, _MOST_ROWS = 60, 300
#: In inches.
_WIDTH, _ROW, _FRAME = 7.0, 0.22, 1.2


@documented
def plot_forest(
    result: xr.Dataset, *, metric: str | None = None, ax: mpl.Axes | None = None, **labels: Any
) -> mpl.Axes:
    """Draw one metric of any result, with a row for each estimate and its interval.

    A grey line marks the value of no effect. A point is hollow if it has an adjusted test that does
    not reject. An arrow ends an interval that is unbounded.

    Parameters
    ----------
    result
        What an analysis returned, or a selection from it.
    metric
        The metric to draw. By default, the first that has intervals.
    {ax}
    labels
        What to keep of each other dimension, as one label or a list: ``layer=14``. If that leaves
        over 60 rows and no layer is chosen, the middle layer is drawn, and named in the title.

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> transfer = analysis.transfer(statements.example_store(), train="cities", layers=20)
    >>> ax = report.plot_forest(transfer, metric="auroc", test=["neg_cities", "sp_en_trans"])
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['neg_cities', 'sp_en_trans']
    """
    chosen = _few_rows(_one_metric(choose(result, {"metric": metric, **labels})), labels)
    cells = cells_of(chosen)
    free = varying(cells)
    if ax is None:
        ax = axes(None)
        ax.get_figure(root=True).set_size_inches(forest_size(len(cells)))  # type: ignore[union-attr]
    name = name_of(str(cells[0].labels["metric"]))
    if chosen["ci_low"].notnull().any():
        name += f", with {level(chosen)} interval"
    rows = [(_name(cell, free, chosen), cell.number) for cell in cells]
    hollow = [cell.is_tested and not cell.passes for cell in cells]
    forest(rows, name, [cell.null for cell in cells], ax, hollow)
    if any(hollow):
        alpha = 1 - float(chosen["confidence_level"].max())
        ax.set_xlabel(f"{ax.get_xlabel()}\n(hollow: adjusted p above {alpha:.3g})")
    fixed = {d: label for d, label in cells[0].labels.items() if d not in (*free, "metric")}
    title = ", ".join(label_of(dim, label, alone=True) for dim, label in fixed.items())
    ax.set_title(plain(title, 80), fontsize="medium")
    ax.set_ylabel(plain(", ".join(map(name_of, free)), 60))
    _shade(ax, cells, free)
    numbers = ax.secondary_yaxis("right")
    spelled = [str(cell.number).replace("-", "\N{MINUS SIGN}") for cell in cells]
    numbers.set_ticks(range(len(cells)), spelled, fontsize="small")
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)
    return ax


def forest_size(n_rows: int) -> tuple[float, float]:
    """Return the inches of a figure in which so many rows can be read."""
    return _WIDTH, _FRAME + _ROW * n_rows


def _one_metric(chosen: xr.Dataset) -> xr.Dataset:
    others = [dim for dim in chosen["estimate"].dims if dim != "metric"]
    worth = chosen["ci_low"].notnull().any(others) * 1 + has_number(chosen).any(others)
    return chosen.isel(metric=[int(worth.values.argmax())])


def _few_rows(chosen: xr.Dataset, labels: dict[str, Any]) -> xr.Dataset:
    free = [str(dim) for dim, size in chosen["estimate"].sizes.items() if size > 1]
    layers = [dim for dim in free if dim.startswith("layer") and labels.get(dim) is None]
    if has_number(chosen).sum() > _MANY_ROWS and layers and len(free) > 1:
        chosen = chosen.isel({layers[0]: [chosen.sizes[layers[0]] // 2]})
    if (count := int(has_number(chosen).sum())) > _MOST_ROWS:
        raise ProbestatsError(
            f"A forest plot of {count} estimates could not be read. Keep at most {_MOST_ROWS}, by "
            f"choosing labels of {listing(free)}, as with {free[0]}=... (--select)."
        )
    return chosen


def _name(cell: Cell, free: list[str], chosen: xr.Dataset) -> str:
    """Name a row. Among several labels a number names its dimension, and a long one is cut."""
    room = 48 // max(len(free), 1)

    def spelled(dim: str, label: Any) -> str:
        return label_of(dim, label, alone=len(free) > 1 and _needs_name(dim, label))

    return ", ".join(
        abridged(
            spelled(d, cell.labels[d]), room, (spelled(d, o) for o in chosen[d].values.tolist())
        )
        for d in free
    )


def _needs_name(dim: str, label: Any) -> bool:
    return dim == "minus" or not isinstance(label, str)


def _shade(ax: mpl.Axes, cells: list[Cell], free: list[str]) -> None:
    """Shade every other run of rows that share all labels but the last."""
    if len(free) < 2:
        return
    outer = [[cell.labels[dim] for dim in free[:-1]] for cell in cells]
    starts = [row for row in range(len(cells)) if not row or outer[row] != outer[row - 1]]
    for start, stop in zip(starts[1::2], [*starts, len(cells)][2::2], strict=True):
        ax.axhspan(start - 0.5, stop - 0.5, color="0.94", linewidth=0, zorder=-1)
