"""What a probe predicted against what was so: a confusion matrix, or a scatter of numbers."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError
from ....core.methods import BINARY, CONTINUOUS, target_kind
from ....core.result import check_result, rows_of_tests
from ....core.schema import UNLABELLED
from ...display_names import lead_metric, names_of
from .. import mpl
from ..style import COLOURS, GREY, axes, documented, pick, plain

_MOST_POINTS = 4000
#: With more classes than these, the cells lose their counts, and then the axes their names.
_MOST_COUNTED, _MOST_NAMED = 15, 40


@documented
def plot_predictions(
    result: xr.Dataset, *, layer: int | None = None, ax: mpl.Axes | None = None
) -> mpl.Axes:
    """Draw one layer's held-out predictions against the target.

    Classes give a confusion matrix: each cell has its count, and is shaded by its share of the
    true class. Numbers give a scatter, of at most 4,000 statements, in which a perfect probe
    would lie on the grey line.

    Parameters
    ----------
    result
        A result of `analysis.probe` or `analysis.apply_probe`.
    layer
        The number of the layer to show. By default the one that scores highest.
    {ax}

    Examples
    --------
    >>> from probestats import analysis, report, statements
    >>> store = statements.example_store()
    >>> probe = analysis.probe(store, target="logprob", datasets="cities", n_resamples=0)
    >>> report.plot_predictions(probe).get_ylabel()
    'predicted logprob'
    """
    if check_result(result).attrs.get("analysis") != "apply_probe":
        check_result(result, "probe")
    if "head" in result.dims:
        raise ProbestatsError("This probe has heads. Select one, as in result.sel(head=7).")
    layer = highest_layer(result) if layer is None else layer
    shown, name = (
        pick(rows_of_tests(result), layer=layer),
        plain(names_of(result).column or "label"),
    )
    y, scores, kind = (
        shown["target"].to_numpy(),
        shown["score"].to_numpy(),
        target_kind(shown.attrs),
    )
    labelled = ~np.isnan(y) if kind == CONTINUOUS else y != UNLABELLED
    if not labelled.any():
        raise ProbestatsError(
            f"No statement here has a value of {name} to draw predictions against."
        )
    ax, y, scores = axes(ax), y[labelled], scores[labelled]
    ax.set_title(f"layer {layer}")
    if kind == CONTINUOUS:
        some = np.random.default_rng(0).permutation(len(y))[:_MOST_POINTS]
        size = float(np.clip(4000 / len(some), 3, 16))
        ax.scatter(y[some], scores[some], s=size, color=COLOURS[0], linewidths=0, alpha=0.6)
        ax.axline((y.mean(), y.mean()), slope=1, color=GREY, linewidth=0.8, zorder=0)
        centred = ", from its data set's mean" * _is_centred(result)
        ax.set(xlabel=name + centred, ylabel=f"predicted {name}")
        return ax
    names = list(names_of(result).classes)
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, (y, (scores > 0) * 1 if kind == BINARY else scores.argmax(axis=1)), 1)
    _confusion(ax, counts, names)
    ax.set(xlabel=f"predicted {name}", ylabel=f"true {name}")
    return ax


def highest_layer(result: xr.Dataset) -> int:
    """Return the layer whose leading metric is highest, on average over any data sets."""
    if "layer" not in result.dims:
        return int(result["layer"])
    scores = pick(result, metric=lead_metric(result))["estimate"]
    return int(
        scores.mean([dim for dim in scores.dims if dim != "layer"]).fillna(0).idxmax("layer")
    )


def _is_centred(result: xr.Dataset) -> bool:
    return bool(result.attrs["parameters"].get("center") == "dataset")


def _confusion(ax: mpl.Axes, counts: np.ndarray, names: list[str]) -> None:
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="share of the true class")
    for (row, column), count in np.ndenumerate(counts) if len(names) <= _MOST_COUNTED else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        ax.text(column, row, str(count or ""), ha="center", va="center", fontsize=8, color=colour)
    if len(names) <= _MOST_NAMED:
        places, shown = range(len(names)), [plain(name, 30, names) for name in names]
        size = "small" if len(names) <= _MOST_COUNTED else "xx-small"
        ax.set_xticks(places, shown, rotation=40, ha="right", rotation_mode="anchor", fontsize=size)
        ax.set_yticks(places, shown, fontsize=size)
