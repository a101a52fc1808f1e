"""The section on `analysis.transfer`: which probes carry over to other data sets."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr

from ....core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ...display_names import about_target, chance, lead_metric, method_of, name_of
from ...figures.pictures import Picture, picture
from ...figures.plot_forest import forest_size, plot_forest
from ...figures.probes.plot_transfer import plot_transfer
from ...figures.style import middle_layer
from ..context import Context
from ..record import Finding, Record, each
from ..selection import passes, with_dims
from ..wording import limits, with_pvalue

_TESTED = {
    BINARY: "The test is on the gap between the classes' mean scores, since shuffled labels can "
    "reach a high AUROC by chance.",
    MULTICLASS: "The test is on how far a statement's own class scores above the others.",
    CONTINUOUS: "The test is on the covariance of the predictions with the target. R² is also "
    "lowered by another offset or scale, and its interval is only for these very probes.",
}


def _claimed(result: xr.Dataset) -> str:
    """Return the metric of the claims. R² would also count another offset or scale as a failure."""
    return "spearman" if target_kind(result.attrs) == CONTINUOUS else lead_metric(result)


def _members(result: xr.Dataset, name: str) -> set[str]:
    """Return the data sets of a training set or a test set."""
    known = result.attrs["parameters"].get("unions", {})
    if name in known or name in result.attrs["datasets"]:
        return set(known.get(name, [name]))
    return {one for one in result.attrs["datasets"] if f"+{one}+" in f"+{name}+"}


def _shown_layer(result: xr.Dataset) -> tuple[int, str]:
    """Return the layer that the section is about, and why."""
    scores = result["estimate"].sel(metric=_claimed(result))
    if "leave_out" in result.attrs["parameters"] and "layer" in result.dims:
        best = with_dims(scores.to_dataset(), "test")["estimate"].mean("test").idxmax()
        return int(best), "where the mean score is highest, which flatters it a little"
    names = [name for name in result["test"].values if name in result["train"].values]
    if not names or "layer" not in result.dims:
        return middle_layer(result), "the middle one"
    diagonal = np.mean([scores.sel(train=name, test=name) for name in names], axis=0)
    why = "where the diagonal is highest, which makes the diagonal a little optimistic"
    return int(result["layer"][diagonal.argmax()]), why


def _by_chance(cell: xr.Dataset) -> str:
    """Say what probes from shuffled labels reach, if any were fitted."""
    if "shuffled_low" not in cell or cell["shuffled_low"].isnull():
        return ""
    low, high = (cell[name].item() for name in ("shuffled_low", "shuffled_high"))
    return f"; shuffled labels reach {low:.2f} to {high:.2f}"


def _findings(result: xr.Dataset, context: Context) -> Iterator[Finding]:
    """Count the pairs of different data sets that transfer at a layer, or point the wrong way."""
    layer, _ = _shown_layer(result)
    metric, left_out = _claimed(result), result.attrs["parameters"].get("leave_out")
    cells = with_dims(result, "layer").sel(layer=layer, metric=metric)
    if left_out:
        cells = cells.drop_vars("train").expand_dims(train=["the others"])
    cells = cells.transpose("train", "test", ...)
    trains, tests = cells["train"].values, cells["test"].values
    apart = np.array(
        [
            [bool(left_out) or _members(result, a).isdisjoint(_members(result, b)) for b in tests]
            for a in trains
        ]
    )
    if not apart.any():
        return
    values, low, high = (cells[name].to_numpy() for name in ("estimate", "ci_low", "ci_high"))
    significant = passes(cells) & apart
    right, wrong = significant & (low > chance(cells)), significant & (high < chance(cells))

    def extreme(among: np.ndarray, sign: int) -> str:
        train, test = np.unravel_index(np.where(among, sign * values, -2).argmax(), among.shape)
        cell = cells.isel(train=train, test=test)
        score = with_pvalue(cell) + _by_chance(cell)
        return f"from {trains[train]} to {tests[test]} ({name_of(metric)} {score})"

    probe = f"the {method_of(result.attrs)} probe" + about_target(result, " for '{}'")
    # Results from before the training sample was allowed for are about the fitted probes alone.
    learned = "fitted_low" in result
    subject, does, to_do = (
        (f"what {probe} learned", "carries over", "carry over")
        if learned
        else (probe, "beats chance", "beat chance")
    )
    start = f"{context.prefix(result)}At layer {layer}, {subject}"
    pairs = f"of {apart.sum()} pair{'s' * bool(apart.sum() > 1)} of training and other test data"
    if left_out:
        pairs = f"of the {apart.sum()} values of '{left_out}' that were left out in turn"
    if right.any():
        sentence = f"{start} {does} in {right.sum()} {pairs}, best {extreme(right, 1)}."
    else:
        sentence = f"{start} is shown to {to_do} in none {pairs}"
        undecided = apart & ~wrong
        sentence += f"; the highest is {extreme(undecided, 1)}." if undecided.any() else "."
    if wrong.any():
        sentence += f" It points the wrong way in {wrong.sum()}, most of all {extreme(wrong, -1)}."
    caveat = limits(
        [result],
        "Other layers may differ." * (np.size(result["layer"]) > 1),
        "Tests are adjusted over all layers and pairs; intervals are not, so the extremes are "
        "somewhat exaggerated.",
        "Both allow for another training sample, and a claim needs both. "
        + _TESTED[target_kind(result.attrs)]
        if learned
        else "A probe fitted on another sample, or to random labels, may score as well.",
        "Twins of the test statements were allowed in training."
        * (not result.attrs["parameters"]["hold_out_groups"]),
    )
    yield Finding(sentence, caveat)


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    answers = [
        other[["estimate", "ci_low", "ci_high"]].reset_coords(drop=True)
        for other in context.results_of("few_shot")
        if other.attrs.get("model") in (None, result.attrs.get("model"))
    ]
    few_shot = xr.concat(answers, "test").drop_duplicates("test") if answers else None
    layer, why = _shown_layer(result)
    metrics = ["r2" if target_kind(result.attrs) == CONTINUOUS else "accuracy", _claimed(result)]
    few_shot = few_shot if target_kind(result.attrs) == BINARY else None
    panels = [
        partial(plot_transfer, result, layer=layer, metric=metric, few_shot=few_shot)
        for metric in metrics
    ]
    centred = result.attrs["parameters"]["center"] == "dataset"
    caption = f"{context.prefix(result)}The layer shown is {why}."
    if "r2" in metrics:
        caption += " R²'s intervals are for these very probes, and not for another training sample."
    caption += " Each data set is centred on its own mean." * centred
    if left_out := result.attrs["parameters"].get("leave_out"):
        panels = [partial(plot_forest, result, layer=layer, metric=metric) for metric in metrics]
        caption += f" Each '{left_out}' is scored by a probe from all the others."
        yield picture(panels, caption, 1, forest_size(result.sizes["test"]))
        return
    width = 2.9 + 0.75 * result.sizes["test"]
    height = 1.6 + 0.45 * (result.sizes["train"] + len(answers))
    yield picture(panels, caption, 2 if width < 7 else 1, (width, height))


RECORD = Record(
    order=30,
    title="Transfer between data sets",
    text="A probe is fitted on some data and scored on others: in a matrix, the row's and the "
    "column's. Below chance, which is 0.5 for two classes, it points the wrong way there.",
    method="For transfer, probes were fitted on some data sets and scored on others",
    findings=each(_findings),
    pictures=each(_pictures),
    columns=("shuffled_low", "shuffled_high"),
)
