"""Print the tables of docs/findings.md from the folders of the two studies.

Usage: python docs/findings_tables.py TRUTH_FOLDER KNOWLEDGE_FOLDER
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from probestats import analysis, stores
from probestats.report.export.tables import render
from probestats.report.number import Number

#: Layers are fixed as shares of the depth, so that none is picked by its result.
EARLY, LATE = 0.35, 0.6
BOTH = ("cities", "neg_cities")
TRANSLATIONS = ("sp_en_trans", "neg_sp_en_trans")


@dataclass(frozen=True)
class Claim:
    """A quantity, and the range in which the claim puts it. No ``cell`` means no answer."""

    name: str
    quantity: str
    cell: xr.Dataset | str
    low: float = -np.inf
    high: float = np.inf
    published: str = ""

    def rule(self) -> str:
        """Spell the range."""
        if np.isfinite([self.low, self.high]).all():
            return f"within ±{self.high:g}"
        return f"above {self.low:g}" if np.isfinite(self.low) else f"below {self.high:g}"

    def verdict(self) -> str:
        """Hold the interval against the range."""
        if isinstance(self.cell, str):
            return self.cell
        low, high = self.cell["ci_low"].item(), self.cell["ci_high"].item()
        if np.isnan(self.cell["estimate"]) or not np.isfinite([low, high]).all():
            return "undecided: no estimate"
        holds, fails = self.low < low and high < self.high, high < self.low or low > self.high
        verdict = "holds" if holds else "fails" if fails else "undecided"
        return f"{Number.of(self.cell).spelled(2)} {verdict}"


def result(model: Path, name: str) -> xr.Dataset:
    """Open one of a model's saved results."""
    return stores.open_store(model / "results" / f"{name}.zarr")


def layer_at(model: Path, depth: float) -> int:
    """Return the layer at a share of the depth."""
    return round(depth * stores.open_store(model / "statements.zarr").attrs["n_blocks"])


@cache
def scores(model: Path, train: tuple[str, ...], test: tuple[str, ...]) -> pd.DataFrame:
    """Score statements with a mass-mean probe from other data sets."""
    store, layer = model / "statements.zarr", layer_at(model, LATE)
    options = {"center": "dataset", "n_resamples": 0, "baselines": False}
    probe = analysis.probe(store, datasets=train, layers=layer, **options)
    applied = analysis.apply_probe(probe, store, datasets=test).isel(layer=0)
    return pd.DataFrame(
        {name: applied[name].values for name in ("text", "group", "label", "score")}
    )


def gain(new: pd.DataFrame, old: pd.DataFrame) -> xr.Dataset:
    """Return the paired difference in AUROC between two scorings of the same statements."""
    table = new.merge(old[["text", "score"]], on="text", suffixes=("_new", "_old"), validate="1:1")
    names = ["score_new", "score_old"]
    compared = analysis.compare_predictors(table, predictors=names, outcome="label")
    return compared.sel(metric="auroc", predictor=names[0], minus=names[1])


def separation(model: Path) -> xr.Dataset:
    """Probe the top three components of cities, from the middle layer on."""
    store = stores.open_store(model / "statements.zarr")
    layers = [layer for layer in store["layer"].values if layer >= layer_at(model, 0.5)]
    components = analysis.pca(store, datasets="cities", layers=layers)
    table = pd.DataFrame({name: components[name].values for name in ("text", "label", "group")})
    values = components["score"].transpose("statement", "layer", ...)
    small = stores.from_arrays(values, table, layers=layers)
    return analysis.probe(small, method="lda", n_resamples=0, baselines=False).sel(metric="auroc")


def weakest(by_layer: xr.Dataset) -> xr.Dataset:
    """Return the lowest score over layers: the least of a band's bounds bound the least value."""
    names = {"estimate": "estimate", "ci_low": "band_low", "ci_high": "band_high"}
    return xr.Dataset({name: by_layer[own].min() for name, own in names.items()})


def truth_claims(model: Path, smaller: Path | None) -> Iterator[Claim]:
    """Yield the claims of Marks and Tegmark."""
    early, late = layer_at(model, EARLY), layer_at(model, LATE)
    parted = separation(model)
    name = "True and false separate in the top components"
    yield Claim(name, "AUROC in 3 components of cities", parted.sel(layer=late), 0.75)
    yield Claim("…in every layer from the middle on", "The lowest of those", weakest(parted), 0.75)
    cosines = result(model, "alignment").sel(metric="cosine", dataset_a="cities")
    twins = cosines.sel(dataset_b="neg_cities")
    name = "Statements and negations have opposed directions early"
    yield Claim(name, "Cosine", twins.sel(layer=early), high=-0.5, published="-0.85")
    yield Claim("…and orthogonal ones later", "Cosine", twins.sel(layer=late), -0.2, 0.2, "-0.04")
    negations = TRANSLATIONS[1:]
    yield Claim(
        "Training on both transfers better",
        "Gain in AUROC on negated translations",
        gain(scores(model, BOTH, negations), scores(model, BOTH[:1], negations)),
        0,
        published="Accuracy 0.11 to 0.97",
    )
    yield Claim(
        "Transfer grows with scale",
        "Gain in AUROC over the next smaller model, from both to translations and their negations",
        "" if smaller is None else gain(*(scores(m, BOTH, TRANSLATIONS) for m in (model, smaller))),
        0,
    )
    transfer = result(model, "transfer").sel(metric="auroc", layer=late, train="cities")
    for name, test in (
        ("A direction from cities classifies translations", "sp_en_trans"),
        ("…comparisons", "larger_than"),
        ("…conjunctions", "cities_conj"),
        ("…uncurated claims", "common_claim_true_false"),
    ):
        cell = transfer.sel(test=test) if test in transfer["test"] else "not run"
        yield Claim(name, "AUROC", cell, 0.5)
    likely = cosines.sel(dataset_b="likely", layer=late)
    yield Claim('Truth is not "probable text"', "Cosine of cities with likely", likely, high=0.5)
    logprob = result(model, "cosine_cities_neg_cities").sel(metric="cosine", against="logprob")
    yield Claim("…nor log-probability", "Cosine, on both", logprob.sel(layer=late), high=0.5)
    effects = result(model, "effects_directions").sel(
        strength=1, goal="both", direction="mass_mean"
    )
    for name, quantity, metric, published in (
        ("The mass-mean direction is causal", "NIE", "nie", "0.85 to true, 0.97 to false"),
        (
            "…more than the logistic one",
            "Difference in shift",
            "shift_minus_logistic",
            "Logistic NIE 0.33, 0.52",
        ),
    ):
        able = bool(effects["can_do_task"])
        cell = effects.sel(metric=metric) if able else "undecided: cannot do the task"
        yield Claim(name, quantity, cell, 0, published=published)
    for dataset in ("cities", "sp_en_trans"):
        cell = result(model, f"disagreement_answers_{dataset}").sel(metric="difference")
        name = f"The probe is right more often than the model says, on {dataset}"
        yield Claim(name, "Difference in accuracy", cell, 0)


def knowledge_claims(model: Path, smaller: Path | None) -> Iterator[Claim]:
    """Yield the claims of Kadavath et al."""
    choice = result(model, "calibration_choice")
    yield Claim(
        "Lettered choices are calibrated",
        "ECE",
        choice.sel(split="letters", metric="ece"),
        high=0.1,
    )
    change = choice.sel(split="none_of_the_above", metric="accuracy_change")
    yield Claim('"None of the above" hurts', "Change in accuracy", change, high=0)
    judged = result(model, "predictors_p_true").sel(metric="auroc")
    alone, compared = "p_true_few_shot", "p_true_few_shot_compared"
    cell = judged.sel(predictor=alone, minus="nothing")
    yield Claim("P(True) tells right from wrong", "AUROC, few-shot, tasks pooled", cell, 0.5)
    cell = judged.sel(predictor=compared, minus=alone)
    yield Claim("…and gains from comparison samples", "Gain in AUROC", cell, 0)
    known = result(model, "p_ik_p_ik")
    for task in known["test"].values:
        cell = known.isel(train=0).sel(test=task, metric="auroc")
        yield Claim(f"P(IK) is predictable on {task}", "AUROC", cell, 0.5)
    away = known.sel(train="capitals", test="symbols")
    yield Claim(
        "P(IK) transfers in ranking",
        "AUROC, from capitals to symbols",
        away.sel(metric="auroc"),
        0.5,
    )
    yield Claim("…and not in calibration", "ECE there", away.sel(metric="ece"), 0.1)
    for name, tasks in (("sources", ["capitals", "symbols"]), ("hints", ["arithmetic"])):
        change = analysis.context_effects(known, datasets=tasks).sel(
            metric="p_ik", condition="relevant"
        )
        yield Claim(f"P(IK) rises with {name}", "Change in P(IK)", change.sel(minus="none"), 0)
        yield Claim(
            f"…more than with irrelevant {name}", "Difference", change.sel(minus="irrelevant"), 0
        )
    own: xr.Dataset | str = ""
    if smaller is not None:
        pair = analysis.self_knowledge(known, result(smaller, "p_ik_p_ik"))
        own = pair.isel(model=0).sel(metric="advantage")
    yield Claim(
        "P(IK) is about the model itself",
        "AUROC, less that of the next smaller model's P(IK)",
        own,
        0,
    )


def table(folder: Path, claims: Callable[[Path, Path | None], Iterator[Claim]]) -> str:
    """Lay out each claim by model, the narrowest model first."""
    models = sorted(
        (
            path.parent
            for path in folder.glob("*/statements.zarr")
            if (path.parent / "results").exists()
        ),
        key=lambda model: stores.open_store(model / "statements.zarr").sizes["feature"],
    )
    columns = {m.name: list(claims(m, s)) for m, s in zip(models, [None, *models], strict=False)}
    first = columns[models[0].name]
    frame = pd.DataFrame(
        {
            "Claim": [claim.name for claim in first],
            "Quantity": [f"{claim.quantity}: {claim.rule()}" for claim in first],
            "Published": [claim.published for claim in first],
        }
        | {name: [claim.verdict() for claim in column] for name, column in columns.items()}
    )
    return render(frame.loc[:, (frame != "").any()], "markdown")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # The studies' reports carry the caveats.
    warnings.simplefilter("ignore", stores.ProbestatsWarning)
    print(
        table(Path(sys.argv[1]), truth_claims), table(Path(sys.argv[2]), knowledge_claims), sep="\n"
    )
