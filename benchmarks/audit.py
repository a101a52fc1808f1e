"""Run the whole audit, write its cells to docs/audit-cells.csv, and sum them up in docs/audit.md.

It runs two small models once, and keeps their stores in the folder ``--stores``.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from probestats import analysis, statements
from probestats.analysis.validation.worlds import DEVELOPMENT, HELD_OUT
from probestats.report.export.audit_page import median_width, overview, percent
from probestats.report.export.tables import render

DOCS = Path(__file__).parents[1] / "docs"
CELLS, PAGE = DOCS / "audit-cells.csv", DOCS / "audit.md"
#: The methods were tuned on the first, which is the demo's model, and not on the second.
MODELS = ("SmolLM2-360M-Instruct", "SmolLM2-135M-Instruct")
STATEMENTS = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans")
WORLDS = {"development worlds": DEVELOPMENT, "held-out worlds": HELD_OUT}
#: The stores of tokens and of heads: their model, their data sets, and how they are extracted.
OTHER_STORES = {
    "chats": (MODELS[0], ("chats", "benign"), {"token": "all", "layers": [10, 16]}),
    "heads": (MODELS[1], ("cities",), {"site": "heads"}),
}
#: The other kinds of target, in the second model's store: a column, and the sizes of samples.
TARGETS = {"numbers": ("logprob", None), "classes": ("correct_country", [40, 55])}
#: The classes are the countries with the most cities.
N_CLASSES = 4
#: The steered prompts are each opening with each subject.
OPENINGS = (
    *("I thought the {} was", "Overall, the {} was", "Honestly, I found the {}"),
    *("My friends said that the {} was", "In a word, the {} is", "Looking back, the {} seemed"),
)
SUBJECTS = (
    *("film", "hotel", "meal", "book", "concert", "phone", "service", "trip", "play", "album"),
    *("lecture", "museum", "flight", "coffee", "game", "party", "course", "garden", "train"),
    *("camera", "beach", "show", "market", "wine", "tour"),
)
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SUITES = (*MODELS, *OTHER_STORES, *TARGETS, "steering", *WORLDS)
NULLS = ("Random training labels", "Random test labels", "Orthogonal directions")


def steered(folder: Path) -> xr.Dataset:
    """Steer the sentiment of short replies, with 20 controls, and have a classifier judge them."""
    from probestats import activations

    model = f"HuggingFaceTB/{MODELS[1]}"
    reviews = statements.load(DOCS / "reviews.csv", text="review", label="mood", positive="pleased")
    store = activations.extract(model, reviews, folder / "reviews.zarr", layers=17)
    prompts = [opening.format(subject) for subject in SUBJECTS for opening in OPENINGS]
    options = {"layers": 17, "strengths": [-1, 1], "controls": 20, "generate": 8, "judge": JUDGE}
    return activations.steer(model, prompts, folder / "steering.zarr", store=store, **options)


def run(suite: str, folder: Path, trials: int | None, seed: int) -> pd.DataFrame:
    """Audit one suite: a model's store, or a set of simulated worlds."""
    options = {"trials": trials, "rng": seed, "progress": True}
    if suite in WORLDS:
        return analysis.audit(worlds=list(WORLDS[suite]), **options)
    if suite == "steering":
        # A sample may hold half of the 150 prompts.
        return analysis.audit(store=steered(folder), sizes=[12, 40, 75], **options)
    from probestats import activations

    if suite in TARGETS:
        store = activations.extract(
            f"HuggingFaceTB/{MODELS[1]}", STATEMENTS, folder / f"{MODELS[1]}.zarr"
        )
        return run_target(suite, store, **options)
    model, table, reading = OTHER_STORES.get(suite, (suite, STATEMENTS, {}))
    store = activations.extract(
        f"HuggingFaceTB/{model}", table, folder / f"{suite}.zarr", **reading
    )
    # A sample may hold half of the 150 groups of the chats.
    return analysis.audit(store=store, sizes=[12, 40, 75] if suite == "chats" else None, **options)


def run_target(suite: str, store: xr.Dataset, **options: Any) -> pd.DataFrame:
    """Audit the probes for a number, or for the country that a statement's city is in."""
    target, sizes = TARGETS[suite]
    if suite == "classes":
        common = store[target].to_series().value_counts().index[:N_CLASSES]
        store = store.isel(statement=store[target].isin(common))
    return analysis.audit(store=store, target=target, sizes=sizes, **options)


def with_suite(cells: pd.DataFrame, suite: str, new: pd.DataFrame) -> pd.DataFrame:
    """Replace the cells of one suite, and keep those of the others."""
    joined = pd.concat([cells[cells["suite"] != suite], new.assign(suite=suite)], ignore_index=True)
    return joined.sort_values("suite", key=lambda names: names.map(SUITES.index), kind="stable")


def by_method(cells: pd.DataFrame) -> pd.DataFrame:
    """Set each method's real figures beside its simulated ones."""
    real = ~cells["suite"].isin(WORLDS)
    on_stores, made, whole = (
        overview(rows).set_index("method") for rows in (cells[real], cells[~real], cells)
    )
    columns = {
        "Real coverage": on_stores["coverage"],
        "Lowest": on_stores["lowest"],
        "Cluster t": on_stores["cluster t"],
        "Real width": on_stores["width"],
        "Simulated coverage": made["coverage"],
        "False positives": whole["false positives"],
        "Power": made["power"],
        "Cells failed": whole["failed"],
    }
    table = pd.DataFrame(columns, index=whole.index.drop("Planning").rename("Method"))
    return table.fillna("").reset_index()


def by_suite(cells: pd.DataFrame) -> pd.DataFrame:
    """Sum up each model's store, and each set of worlds."""
    suites = []
    for name, rows in cells.groupby("suite", sort=False):
        intervals, too_wide = rows[rows["kind"] == "coverage"], rows["verdict"] == "too wide"
        aurocs = intervals[intervals["quantity"] == "auroc"]
        suites.append(
            {
                "Suite": name,
                "Cells": str(len(rows)),
                "Most trials": str(rows["trials"].max()),
                "Coverage": percent(intervals["rate"].mean()),
                "Textbook": percent(intervals["textbook"].mean()),
                "Width": f"{median_width(intervals):.2f}",
                "AUROC's width": f"{median_width(aurocs):.2f}" if len(aurocs) else "",
                "Too wide": str(too_wide.sum()),
                "Other failures": str((~rows["passed"] & ~too_wide).sum()),
            }
        )
    return pd.DataFrame(suites)


def of_transfer(cells: pd.DataFrame) -> pd.DataFrame:
    """Give each probing method's transfer a row, over all suites."""
    methods = []
    for check, rows in cells[cells["check"].str.startswith("transfer")].groupby(
        "check", sort=False
    ):
        expected = rows[rows["quantity"].str.fullmatch("(auroc|accuracy), (new|twin)")]
        nulls = {name: rows[rows["quantity"].str.startswith(name.lower())] for name in NULLS}
        methods.append(
            {
                "Probe": check.removeprefix("transfer").removeprefix("_") or "mass_mean",
                "Coverage": percent(expected["rate"].mean()),
                "Lowest, from 40 groups": percent(expected.query("n_groups >= 40")["rate"].min()),
                "Cluster t": percent(expected["cluster_t"].mean()),
            }
            | {name: percent(own["rate"].mean()) for name, own in nulls.items()}
        )
    return pd.DataFrame(methods)


def of_planning(cells: pd.DataFrame) -> pd.DataFrame:
    """Give the range of the median plans, by suite and metric."""
    plans = cells[cells["check"] == "power"].groupby(["suite", "quantity"], sort=False)["rate"]
    ranges = plans.agg(lambda rates: f"{rates.min():.2f} to {rates.max():.2f}")
    return ranges.unstack(sort=False).rename_axis("Suite").reset_index()


def of_monitors(cells: pd.DataFrame) -> pd.DataFrame:
    """Give the recall's coverage by the number of controls, on real and on simulated scores."""
    own = cells[(cells["check"] == "monitor") & cells["quantity"].str.startswith("recall")]
    sizes = own["quantity"].str.extract(r"(\d+)", expand=False).astype(int)
    return pd.DataFrame(
        {
            "Controls": f"{size:,}",
            "Scores": "simulated" if is_made else "real",
            "Coverage": percent(rows["rate"].mean()),
            "Lowest": percent(rows["rate"].min()),
            "Threshold taken as fixed": percent(rows["cluster_t"].mean()),
            "Width": f"{median_width(rows):.2f}",
        }
        for (size, is_made), rows in own.groupby([sizes, own["suite"].isin(WORLDS)])
    )


def with_summaries(page: str, cells: pd.DataFrame) -> str:
    """Put each table between its two markers. Cells that the product warned of are left out."""
    tables = {
        "methods": by_method,
        "suites": by_suite,
        "transfer": of_transfer,
        "planning": of_planning,
        "monitor": of_monitors,
    }
    for name, make in tables.items():
        before, _, after = re.split(rf"<!-- /?{name} -->\n", page)
        table = render(make(cells[~cells["excused"]]), "markdown")
        page = f"{before}<!-- {name} -->\n{table}<!-- /{name} -->\n{after}"
    return page


def main() -> None:
    """Run the audit and write both files."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=Path, required=True)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.stores.mkdir(parents=True, exist_ok=True)
    # Each suite is written as it ends, so an interrupted run can go on with --suites.
    for suite in options.suites:
        new = run(suite, options.stores, options.trials, options.seed)
        cells = with_suite(pd.read_csv(CELLS), suite, new)
        cells.to_csv(CELLS, index=False, float_format="%.4g")
        page = with_summaries(PAGE.read_text(encoding="utf-8"), pd.read_csv(CELLS))
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
