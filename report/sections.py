"""Arrange results into the sections of a report."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ..stores.errors import spell_layers
from . import figures, knowledge_sections
from .causal_sections import interventions, patches
from .parts import Builder, Section, picture, subject, target_of
from .style import level, plain

_PCA_LAYERS = 6
_MOST_CURVES = 6
_UNBALANCED = 0.1


def build(results: Sequence[xr.Dataset]) -> Iterator[Section]:
    """Yield one section per kind of analysis; kinds without a figure get their tables."""
    kinds: dict[str, list[xr.Dataset]] = {kind: [] for kind in _BUILDERS}
    for result in results:
        kinds.setdefault(result.attrs.get("analysis", "result"), []).append(result)
    for kind, found in kinds.items():
        if found:
            yield (
                _BUILDERS[kind](found, results)
                if kind in _BUILDERS
                else Section(kind.replace("_", " ").capitalize(), "", found)
            )


def _probes(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    # Accuracy flatters a probe that always names the larger class.
    uneven = any(abs(float(result["target"].mean()) - 0.5) > _UNBALANCED for result in results)
    metric = "balanced_accuracy" if uneven else "accuracy"
    panels: dict[tuple[str, str], list[xr.Dataset]] = {}
    for result in results:
        panels.setdefault((subject(result), result.attrs.get("store_fingerprint", "")), []).append(
            result
        )
    several_stores = len({store for _, store in panels}) > 1

    def draw(members: list[xr.Dataset], ax: Axes) -> None:
        for member in members:
            figures.plot_probe(member, metric=metric, ax=ax)
        model = f"\n{plain(members[0].attrs.get('model', ''))}" * several_stores
        ax.set_title(plain(subject(members[0])) + model)

    caption = f"Bands and bars are {level(results[0])} intervals, for all layers at once."
    return Section(
        "Where a probe reads the target",
        "Each statement is scored by a probe that saw nothing of its group. The best-layer score "
        "picks its layer inside the training folds, so that the choice does not flatter it. Layers "
        "tied for best are those that no other layer is shown to beat.",
        results,
        [picture([partial(draw, members) for members in panels.values()], caption)],
        pd.DataFrame([_probe_overview(result, metric) for result in results]),
    )


def _probe_overview(result: xr.Dataset, metric: str) -> dict[str, str]:
    found, layers = result.sel(metric=metric), np.atleast_1d(result["layer"])
    nested = ("best_layer_estimate", "best_layer_low", "best_layer_high")
    value, low, high = (
        found[name].item()
        for name in (nested if len(layers) > 1 else ("estimate", "ci_low", "ci_high"))
    )
    significant = np.atleast_1d(
        result["pvalue_adjusted"].sel(metric="auroc") <= 1 - result["confidence_level"]
    )
    return {
        "data": subject(result),
        "probe": result.attrs["parameters"]["method"].replace("_", "-"),
        "groups": str(result["n_groups"].item()),
        f"best-layer {metric.replace('_', ' ')}": f"{value:.3f} [{low:.3f}, {high:.3f}]",
        "layers tied for best": spell_layers(layers[np.atleast_1d(found["tied_for_best"])]),
        "layers above chance": spell_layers(layers[significant]) or "none",
    }


def _components(results: list[xr.Dataset], everything: Sequence[xr.Dataset]) -> Section:
    targets = [
        target_of(result) for result in everything if result.attrs.get("analysis") == "probe"
    ]
    pictures = []
    for result in results:
        layers = np.atleast_1d(result["layer"])
        shown = layers[np.unique(np.linspace(0, len(layers) - 1, _PCA_LAYERS).round().astype(int))]
        color = next((name for name in targets if name in result.coords), "label")
        panels = [
            partial(_pca_panel, result, int(layer), color, layer == shown[0]) for layer in shown
        ]
        basis = "+".join(result.attrs["parameters"]["basis"])
        own = "its own components" if basis == subject(result) else f"the components of {basis}"
        pictures.append(picture(panels, f"{subject(result)}, on {own}.", _PCA_LAYERS, (2.1, 2.3)))
    return Section(
        "Principal components by layer",
        "The components are fitted without labels. The tables give the share of variance that they "
        "explain in held-out groups.",
        results,
        pictures,
    )


def _pca_panel(result: xr.Dataset, layer: int, color: str, legend: bool, ax: Axes) -> None:
    figures.plot_pca(result, layer=layer, color=color, legend=legend, ax=ax)


def _transfers(results: list[xr.Dataset], everything: Sequence[xr.Dataset]) -> Section:
    pictures = []
    for result in results:
        answers = [
            other.reset_coords(drop=True)
            for other in everything
            if other.attrs.get("analysis") == "few_shot"
            and other.attrs.get("model") in (None, result.attrs.get("model"))
        ]
        few_shot = xr.concat(answers, "test").drop_duplicates("test") if answers else None
        scores = result["estimate"].sel(metric="auroc")
        own = [
            scores.sel(train=name, test=name)
            for name in result["test"].values
            if name in result["train"].values
        ]
        layer, why = None, "the middle one"
        if own and "layer" in result.dims:
            layer = int(result["layer"][np.mean(own, axis=0).argmax()])
            why = "where the diagonal is highest, which makes the diagonal a little optimistic"
        size = (
            2.9 + 0.75 * result.sizes["test"],
            1.6 + 0.45 * (result.sizes["train"] + len(answers)),
        )
        panels = [
            partial(_transfer_panel, result, layer, metric, few_shot)
            for metric in ("accuracy", "auroc")
        ]
        centred = result.attrs["parameters"]["center"] == "dataset"
        caption = (
            f"The layer shown is {why}. " + "Each data set is centred on its own mean." * centred
        )
        pictures.append(picture(panels, caption, 2 if size[0] < 7 else 1, size))
    return Section(
        "Transfer between data sets",
        "A probe is fitted on the row's data and scored on the column's. Below 0.5, the direction "
        "points the wrong way there.",
        results,
        pictures,
    )


def _transfer_panel(
    result: xr.Dataset, layer: int | None, metric: str, few_shot: xr.Dataset | None, ax: Axes
) -> None:
    figures.plot_transfer(result, layer=layer, metric=metric, few_shot=few_shot, ax=ax)


def _alignments(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    pictures = []
    for result in results:
        names = result["dataset_a"].to_numpy().tolist()
        twins = [(name, f"neg_{name}") for name in names if f"neg_{name}" in names]
        others = itertools.combinations(
            [name for name in names if name not in dict(twins).values()], 2
        )
        lists = [pairs[:_MOST_CURVES] for pairs in (twins, list(others)) if pairs]
        panels = [partial(_alignment_panel, result, pairs) for pairs in lists]
        pictures.append(picture(panels, _cosine_caption(result)))
    return Section(
        "Do the data sets share a direction?",
        "The cosine between their mass-mean directions, corrected for estimation noise: 1 is the "
        "same direction, 0 orthogonal and -1 opposed.",
        results,
        pictures,
    )


def _alignment_panel(result: xr.Dataset, pairs: list[tuple[str, str]], ax: Axes) -> None:
    figures.plot_alignment(result, pairs=pairs, ax=ax)


def _cosines(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    def draw(result: xr.Dataset, ax: Axes) -> None:
        figures.plot_cosine(result, ax=ax).set_title(plain(subject(result)))

    return Section(
        "The target against correlated features",
        "All directions are fitted together, so that each is free of the others. The raw cosine "
        "also reflects how the columns happen to go together in these statements.",
        results,
        [picture([partial(draw, result) for result in results], _cosine_caption(results[0]))],
    )


def _decompositions(results: list[xr.Dataset], _: Sequence[xr.Dataset]) -> Section:
    def draw(result: xr.Dataset, topic: str, ax: Axes) -> None:
        figures.plot_decomposition(result, topic=topic, ax=ax)

    panels = [
        partial(draw, r, topic)
        for r in results
        if r.sizes["topic"] > 1
        for topic in r["topic"].values
    ]
    verdicts = [
        {"data": subject(result), "verdict": verdict, "layers": spell_layers(layers)}
        for result in results
        for verdict, layers in pd.Series(np.atleast_1d(result["layer"])).groupby(
            np.atleast_1d(result["verdict"])
        )
    ]
    return Section(
        "Is one direction shared by statements and their negations?",
        "The general direction is fitted on the other topics, in both polarities, and applied to a "
        'held-out topic. The verdict is "shared" only if, for every topic, it both aligns with '
        "that topic's own and classifies both polarities better than chance.",
        results,
        [picture(panels, f"Bands are pointwise {level(results[0])} intervals.")] if panels else [],
        pd.DataFrame(verdicts),
    )


def _cosine_caption(result: xr.Dataset) -> str:
    return (
        f"Bands are pointwise {level(result)} intervals. A pale bar from -1 to 1 marks a layer "
        "where a direction cannot be told from zero."
    )


_BUILDERS: dict[str, Builder] = {
    "probe": _probes,
    "pca": _components,
    "transfer": _transfers,
    "alignment": _alignments,
    "decompose": _decompositions,
    "cosine": _cosines,
    "effects": interventions,
    "patching": patches,
    **knowledge_sections.BUILDERS,
}
