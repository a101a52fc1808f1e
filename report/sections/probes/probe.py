"""The section on `analysis.probe`: where a probe beats chance, and by how much."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ....core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ....core.result import kept_all
from ....core.summary import summary
from ....core.text.messages import spell_heads, spell_layers
from ...display_names import (
    about_target,
    chance,
    datasets_of,
    lead_metric,
    level,
    method_of,
    name_of,
    subject,
    target_of,
)
from ...figures.pictures import Picture, picture, small_multiples
from ...figures.probes.plot_heads import plot_heads
from ...figures.probes.plot_predictions import plot_predictions
from ...figures.probes.plot_probe import plot_probe
from ...figures.style import plain
from ..context import Context
from ..record import Finding, Record
from ..selection import grouped, passes
from ..wording import MOST_LISTED, adjusted, bounded, limits, series
from .transcripts import of_probes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NESTED = ("best_layer_estimate", "best_layer_low", "best_layer_high")
_BASELINES = {"text": "The words alone", "logprob": "The log-probability alone"}
_UNBALANCED = 0.1
#: A confusion matrix grows up to this many classes.
_MOST_CLASSES = 24
_CHANCE = {
    BINARY: "",
    MULTICLASS: "Balanced accuracy is the mean over the {n} classes of the share named rightly, so "
    "chance is 1/{n}.",
    CONTINUOUS: "R² is the share of the target's variance that the predictions explain; always "
    "giving the mean scores 0.",
}
_READING = {
    MULTICLASS: "Cells count statements, and those off the diagonal are errors.",
    CONTINUOUS: "Each point is a statement, and a perfect probe would lie on the line.",
}


def _findings(results: list[xr.Dataset], context: Context) -> Iterator[Finding]:
    """Say where each kind of probe beats chance, by its test and by its nested interval."""
    for alike in grouped(
        results,
        lambda r: (context.prefix(r), target_of(r), method_of(r.attrs), _searched(r), _design(r)),
    ):
        first = alike[0]
        shown = [result for result in alike if _beats_chance(result)]
        others = [result for result in alike if not _beats_chance(result)]
        probe = f"{context.prefix(first)}The {method_of(first.attrs)} probe"
        target = about_target(first, "'{}'", "the label")
        place = _searched(first)
        score = f"best-{place} " * bool(place) + name_of(lead_metric(first))
        kind, split = _design(first)
        if shown:
            count = f" in {len(shown)} of {len(alike)} {_noun(alike)}" * (len(alike) > 1)
            sentence = (
                f"{probe} reads {target} of held-out statements better than chance{count}. "
                f"Its {score} {_scores(shown)}."
            )
            if others:
                sentence += f" That is not shown for {series(map(datasets_of, others))}."
        else:
            sentence = (
                f"{probe} is not shown to read {target} better than chance. "
                f"Its {score} {_scores(others)}."
            )
        caveat = limits(
            alike,
            *_shortcuts([r for r in results if _task(r) in map(_task, shown)]),
            "That a probe can read it does not show that the model uses it."
            if shown
            else "That does not show that there is nothing to read.",
            f"Scores are those of the test rows of '{split}'." * bool(split),
            _CHANCE[kind].format(n=len(first.attrs["parameters"].get("class_names", ()))),
            f"The {place} is chosen inside the training {'rows' if split else 'folds'}, and p is "
            f"the smallest over {place}s, adjusted for their number." * bool(place),
            "A claim needs both a significant test and an interval above "
            f"{0.5 if kind == BINARY else 'chance'}." * bool(others),
            f"Nothing is adjusted for the number of {_noun(alike)}." * (len(alike) > 1),
        )
        yield Finding(sentence, caveat)


def _design(result: xr.Dataset) -> tuple[str, str]:
    """Return a probe's kind of target, and the column of its split if it has one."""
    return target_kind(result.attrs), result.attrs["parameters"].get("split", "")


def _leading(result: xr.Dataset) -> xr.Dataset:
    return result.sel(metric=lead_metric(result))


def _best_layer(result: xr.Dataset) -> tuple[str, str, str]:
    """Name the variables of a probe's score that the choice of a layer does not flatter."""
    if _searched(result) and not kept_all(result, "layer", "head"):
        raise LookupError("The nested score is that of all layers, and not of a selection.")
    # The band equals the interval if one layer was run, and is wider if one was picked later.
    return _NESTED if _searched(result) else ("estimate", "band_low", "band_high")


def _searched(result: xr.Dataset) -> str:
    """Name what a result has several of, among which the best is chosen."""
    return next((dim for dim in ("head", "layer") if np.size(result.coords.get(dim, 0)) > 1), "")


def _noun(results: list[xr.Dataset]) -> str:
    names = [name for result in results for name in result.attrs["datasets"]]
    return "data sets" if len(names) == len(set(names)) == len(results) else "selections of data"


def _task(result: xr.Dataset) -> tuple[str | None, str]:
    return result.attrs.get("store_fingerprint"), subject(result)


def _beats_chance(result: xr.Dataset) -> bool:
    scores = _leading(result)
    low = scores[_best_layer(result)[1]].item()
    return bool(passes(scores).any() and low > chance(scores).max())


def _scores(results: list[xr.Dataset]) -> str:
    def score(result: xr.Dataset) -> str:
        scores = _leading(result)
        pvalue = adjusted(scores["pvalue_adjusted"].min().item())
        return f"{bounded(scores, _best_layer(result))} on {datasets_of(result)} ({pvalue})"

    if len(results) <= MOST_LISTED:
        return f"is {series(map(score, results))}"
    ranked = sorted(results, key=lambda r: _leading(r)[_best_layer(r)[0]].item())
    return f"runs from {score(ranked[0])} to {score(ranked[-1])}"


def _shortcuts(results: list[xr.Dataset]) -> Iterator[str]:
    """Warn where a baseline that has no activations beats chance too."""
    for key, words in _BASELINES.items():
        names = [f"{key}_baseline_{part}" for part in ("estimate", "low", "high")]
        scores = {_task(r): _leading(r) for r in results if names[0] in r}
        if above := [own for own in scores.values() if own[names[1]] > chance(own).max()]:
            best = max(above, key=lambda own: own[names[0]].item())
            metric = name_of(lead_metric(best))
            score = f"{bounded(best, names)} on {datasets_of(best)}"
            more = f", and beat chance on {len(above) - 1} more" * (len(above) > 1)
            article = "an" if metric[0].isupper() else "a"
            yield f"{words} reached {article} {metric} of {score}{more}."


def _metric(result: xr.Dataset, results: list[xr.Dataset]) -> str:
    """Choose the metric that a result is shown by, alike for all of its kind."""
    if target_kind(result.attrs) != BINARY:
        return lead_metric(result)
    # Accuracy flatters a probe that always names the larger class.
    shares = (float(r["target"].mean()) for r in results if target_kind(r.attrs) == BINARY)
    uneven = any(abs(share - 0.5) > _UNBALANCED for share in shares)
    return "balanced_accuracy" if uneven else "accuracy"


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    def draw(probes: list[xr.Dataset], ax: Axes) -> None:
        for probe in probes:
            plot_probe(probe, metric=_metric(probe, results), ax=ax)
        ax.set_title(plain(subject(probes[0])))

    for result in results:
        if "head" in result.dims:
            metric, lead = _metric(result, results), name_of(lead_metric(result))
            caption = (
                f"{context.prefix(result)}The {name_of(metric)} of each head's "
                f"{method_of(result.attrs)} probe, on {subject(result)}. Rings mark the heads tied "
                f"for best, and dots those whose {lead} is above chance, adjusted for their number."
            )
            yield picture([partial(plot_heads, result, metric=metric)], caption, size=(8.5, 4))
    for own in grouped([r for r in results if "head" not in r.dims], context.origin):
        panels = [
            partial(draw, probes) for probes in grouped(own, lambda r: (subject(r), _design(r)))
        ]
        caption = f"Bands and bars are {level(own[0])} intervals, for all layers at once."
        yield small_multiples(panels, context.prefix(own[0]) + caption)
        yield from predictions(own, context)


def predictions(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    """Draw the predictions of each probe for many classes or for numbers."""
    for result in results:
        if (kind := target_kind(result.attrs)) == BINARY:
            continue
        n_classes = min(result.sizes.get("class_name", 0), _MOST_CLASSES)
        method = method_of({"parameters": result.attrs["parameters"].get("probe", {})})
        caption = (
            f"{context.prefix(result)}What the {method or method_of(result.attrs)} probe predicts "
            f"on {subject(result)}, in the layer that scores highest. {_READING[kind]}"
        )
        size = (5.2 + 0.25 * n_classes, 3.8 + 0.2 * n_classes)
        yield picture([partial(plot_predictions, result)], caption, size=size)


def _overview(results: list[xr.Dataset], context: Context) -> Iterator[dict[str, str]]:
    for result in results:
        metric = _metric(result, results)
        scores, place = result.sel(metric=metric), "head" if "head" in result.dims else "layer"
        value, low, high = (scores[name].item() for name in _best_layer(result))
        significant = passes(_leading(result))
        yield {
            "data": context.prefix(result) + subject(result),
            "probe": method_of(result.attrs),
            "groups": str(result["n_groups"].item()),
            f"best-{place} {name_of(metric)}": f"{value:.3f} [{low:.3f}, {high:.3f}]",
            f"{place}s tied for best": _named(scores, scores["tied_for_best"].to_numpy()),
            f"{place}s above chance": _named(scores, significant) or "none",
        }


def _named(scores: xr.Dataset, marked: np.ndarray) -> str:
    """Name the marked layers; or the marked heads, the best first."""
    if "head" not in scores.dims:
        return spell_layers(np.atleast_1d(scores["layer"])[np.atleast_1d(marked)])
    table = summary(scores)[marked.ravel()].sort_values("estimate", ascending=False)
    heads = spell_heads(zip(table["layer"], table["head"], strict=True), 5)
    return heads.partition(" ")[2]


RECORD = Record(
    order=10,
    title="Where a probe reads the target",
    text="Each statement is scored by a probe that saw nothing of its group. The best-layer score "
    "picks its layer inside the training folds, so that the choice does not flatter it. Layers "
    "tied for best are those that no other layer is shown to beat.",
    method="Probes were scored by cross-validation that keeps groups whole",
    findings=_findings,
    pictures=_pictures,
    overview=_overview,
    transcripts=of_probes,
    columns=("tied_for_best", "cone", "stability"),
)
