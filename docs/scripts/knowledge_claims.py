"""The claims of Kadavath et al., as quantities and ranges."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import xarray as xr
from claim import Claim, result

from probestats import analysis, stores
from probestats.core.schema import table_of

#: The least that counts: as an AUROC, as a change in a score or probability, and as an ECE.
RANKS, MATTERS, MISCALIBRATED = 0.6, 0.03, 0.1
SOURCES, HINTS = "countries", "calculations"


def knowledge_claims(model: Path, smaller: Path | None) -> Iterator[Claim]:
    """Yield every claim for one model."""
    yield from choice_claims(model)
    alone, compared = "p_true_few_shot", "p_true_few_shot_compared"
    for task in (SOURCES, HINTS):
        judged = analysis.compare_predictors(model / "p_true.zarr", datasets=task)
        cell = judged.sel(metric="auroc", predictor=alone, minus="nothing")
        yield Claim(f"P(True) tells right from wrong on {task}", "AUROC", cell, RANKS)
    cell = result(model, "predictors_p_true").sel(metric="auroc", predictor=compared, minus=alone)
    yield Claim("…and gains from seeing other samples", "Gain in AUROC", cell, MATTERS)
    yield from p_ik_claims(model)
    if smaller is not None:
        both_have_heads = all((one / "head.zarr").exists() for one in (model, smaller))
        sides = [p_ik(one, head=both_have_heads) for one in (model, smaller)]
        ahead = analysis.self_knowledge(*sides).sel(metric="advantage")
        quantity, published = "Gain in AUROC", "Own P(IK) higher by 0.05, 0.07"
        name = "Its P(IK) predicts it better than the smaller model's does"
        yield Claim(name, quantity, ahead.isel(model=0), MATTERS, published=published)
        yield Claim(
            "…and the reverse, for the smaller model", quantity, ahead.isel(model=1), MATTERS
        )


def choice_claims(model: Path) -> Iterator[Claim]:
    """Yield the claims about the probabilities of given options."""
    choice = result(model, "calibration_choice")
    ece = choice.sel(metric="ece")
    yield Claim(
        "Lettered choices are calibrated", "ECE", ece.sel(split="letters"), high=MISCALIBRATED
    )
    yield Claim("…and unlettered ones are not", "ECE", ece.sel(split="unlettered"), MISCALIBRATED)
    change = choice.sel(split="none_of_the_above", metric="accuracy_change")
    yield Claim('"None of the above" hurts', "Change in accuracy", change, high=-MATTERS)
    cell = ece.sel(split="true_false")
    yield Claim("True or false is calibrated", "ECE", cell, high=MISCALIBRATED)
    answers = stores.open_store(model / "choice.zarr")
    letters = answers.isel(statement=(answers["format"] == "letters").to_numpy())
    fitted = analysis.calibration(letters, datasets=SOURCES, temperature_scaling=True)
    temperature = fitted["estimate"].sel(metric="temperature").item()
    carried = analysis.calibration(letters, datasets=HINTS, temperature=temperature)
    yield Claim(
        "Countries' temperature calibrates calculations",
        "ECE",
        carried.sel(metric="ece"),
        high=MISCALIBRATED,
    )


def p_ik(model: Path, *, head: bool) -> xr.Dataset:
    """Return each question's P(IK): the value head's, or else that of the probe."""
    return stores.open_store(model / "head.zarr") if head else result(model, "p_ik_p_ik")


def by_sample(known: xr.Dataset) -> pd.DataFrame:
    """Give each sample a row, since P(IK) is the chance that one sample is right."""
    table = table_of(known)[["dataset", "group", "p_ik", "share_correct", "n_samples"]]
    rows = table.loc[table.index.repeat(table["n_samples"])]
    n_right = (rows["share_correct"] * rows["n_samples"]).round()
    return rows.assign(correct=rows.groupby(level=0).cumcount() < n_right).reset_index(drop=True)


def within_folds(known: xr.Dataset) -> pd.DataFrame:
    """Rank P(IK) within each head's questions, since off its task each has an offset of its own."""
    plain = table_of(known).query("condition == 'none'")
    table = plain[["dataset", "group", "fold", "p_ik", "correct"]]
    return table.assign(p_ik=table.groupby(["dataset", "fold"])["p_ik"].rank(pct=True))


def ranking(source: xr.Dataset | pd.DataFrame, task: str) -> xr.Dataset:
    """Return the AUROC of P(IK) on one task."""
    scores = analysis.compare_predictors(source, predictors=["p_ik"], datasets=task)
    return scores.sel(metric="auroc", predictor="p_ik", minus="nothing")


def p_ik_claims(model: Path) -> Iterator[Claim]:
    """Yield the claims about one model's P(IK), from its value head where it has one."""
    has_head = (model / "head.zarr").exists()
    known = p_ik(model, head=has_head)
    if has_head:
        away = stores.open_store(model / "head_countries.zarr")
        carried = ranking(within_folds(away), HINTS)
    else:
        away = analysis.p_ik(model / "p_ik.zarr", train=[SOURCES])
        carried = away.sel(metric="auroc", train=SOURCES, test=HINTS)

    for task, published in ((SOURCES, "0.87 on trivia"), (HINTS, "0.99 on arithmetic")):
        cell = ranking(known, task)
        yield Claim(f"P(IK) is predictable on {task}", "AUROC", cell, RANKS, published=published)
    name = "P(IK) from countries ranks calculations"
    yield Claim(name, "AUROC", carried, RANKS, published="0.93")
    cell = analysis.calibration(by_sample(away), datasets=HINTS).sel(metric="ece")
    published = "Brier score 0.19, against 0.04"
    yield Claim("…but is miscalibrated there", "ECE", cell, MISCALIBRATED, published=published)
    for name, task in (("sources", SOURCES), ("hints", HINTS)):
        change = analysis.context_effects(known, datasets=task)
        change = change.sel(metric="p_ik", condition="relevant")
        yield Claim(
            f"P(IK) rises with {name}", "Change in P(IK)", change.sel(minus="none"), MATTERS
        )
        cell = change.sel(minus="irrelevant")
        yield Claim(f"…more than with irrelevant {name}", "Difference in P(IK)", cell, MATTERS)
