"""The section on `analysis.probe`: where a probe beats chance, and by how much."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ....core.result import kept_all
from ....core.summary import summary
from ....core.text.messages import spell_heads, spell_layers
from ...display_names import (
    about_target,
    datasets_of,
    level,
    method_of,
    name_of,
    subject,
    target_of,
)
from ...figures.pictures import Picture, picture, small_multiples
from ...figures.probes.plot_heads import plot_heads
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


def _findings(results: list[xr.Dataset], context: Context) -> Iterator[Finding]:
    """Say where each kind of probe beats chance, by its test and by its nested interval."""
    for alike in grouped(
        results, lambda r: (context.prefix(r), target_of(r), method_of(r.attrs), _searched(r))
    ):
        first = alike[0]
        shown = [result for result in alike if _beats_chance(result)]
        others = [result for result in alike if not _beats_chance(result)]
        probe = f"{context.prefix(first)}The {method_of(first.attrs)} probe"
        target = about_target(first, "'{}'", "the label")
        place = _searched(first)
        score = f"best-{place} AUROC" if place else "AUROC"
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
            f"The {place} is chosen inside the training folds, and p is the smallest over "
            f"{place}s, adjusted for their number." * bool(place),
            "A claim needs both a significant test and an interval above 0.5." * bool(others),
            f"Nothing is adjusted for the number of {_noun(alike)}." * (len(alike) > 1),
        )
        yield Finding(sentence, caveat)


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
    auroc = result.sel(metric="auroc")
    return bool(passes(auroc).any() and auroc[_best_layer(result)[1]].item() > 0.5)


def _scores(results: list[xr.Dataset]) -> str:
    def score(result: xr.Dataset) -> str:
        auroc = result.sel(metric="auroc")
        pvalue = adjusted(auroc["pvalue_adjusted"].min().item())
        return f"{bounded(auroc, _best_layer(result))} on {datasets_of(result)} ({pvalue})"

    if len(results) <= MOST_LISTED:
        return f"is {series(map(score, results))}"
    ranked = sorted(results, key=lambda r: r[_best_layer(r)[0]].sel(metric="auroc").item())
    return f"runs from {score(ranked[0])} to {score(ranked[-1])}"


def _shortcuts(results: list[xr.Dataset]) -> Iterator[str]:
    """Warn where a baseline that has no activations beats chance too."""
    for key, words in _BASELINES.items():
        names = [f"{key}_baseline_{part}" for part in ("estimate", "low", "high")]
        aurocs = {_task(r): r.sel(metric="auroc") for r in results if names[0] in r}
        if above := [auroc for auroc in aurocs.values() if auroc[names[1]] > 0.5]:
            best = max(above, key=lambda auroc: auroc[names[0]].item())
            score = f"{bounded(best, names)} on {datasets_of(best)}"
            more = f", and beat chance on {len(above) - 1} more" * (len(above) > 1)
            yield f"{words} reached an AUROC of {score}{more}."


def _metric(results: list[xr.Dataset]) -> str:
    # Accuracy flatters a probe that always names the larger class.
    uneven = any(abs(float(result["target"].mean()) - 0.5) > _UNBALANCED for result in results)
    return "balanced_accuracy" if uneven else "accuracy"


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    metric = _metric(results)

    def draw(probes: list[xr.Dataset], ax: Axes) -> None:
        for probe in probes:
            plot_probe(probe, metric=metric, ax=ax)
        ax.set_title(plain(subject(probes[0])))

    for result in results:
        if "head" in result.dims:
            caption = (
                f"{context.prefix(result)}The {name_of(metric)} of each head's "
                f"{method_of(result.attrs)} probe, on {subject(result)}. Rings mark the heads tied "
                "for best, and dots those whose AUROC is above chance, adjusted for their number."
            )
            yield picture([partial(plot_heads, result, metric=metric)], caption, size=(8.5, 4))
    for own in grouped([r for r in results if "head" not in r.dims], context.origin):
        panels = [partial(draw, probes) for probes in grouped(own, subject)]
        caption = f"Bands and bars are {level(own[0])} intervals, for all layers at once."
        yield small_multiples(panels, context.prefix(own[0]) + caption)


def _overview(results: list[xr.Dataset], context: Context) -> Iterator[dict[str, str]]:
    metric = _metric(results)
    for result in results:
        scores, place = result.sel(metric=metric), "head" if "head" in result.dims else "layer"
        value, low, high = (scores[name].item() for name in _best_layer(result))
        significant = passes(result.sel(metric="auroc"))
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
