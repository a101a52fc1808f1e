"""Write the tables and the figure of docs/findings.md from docs/findings.csv."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np
import pandas as pd
from claim import FAILS, HOLDS, UNDECIDED
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from probestats.report.export.tables import render
from probestats.report.number import Number

DOCS = Path(__file__).resolve().parents[1]
#: Each verdict's sign and colour.
LOOKS = {
    HOLDS: ("\N{CHECK MARK}", "#9CCBEB"),
    FAILS: ("\N{BALLOT X}", "#F2B183"),
    UNDECIDED: ("?", "#EBEBEB"),
}
TITLES = {
    "truth": "The Geometry of Truth",
    "knowledge": "Language Models (Mostly) Know What They Know",
    "chats": "False replies in chats",
}
_TOO_MANY = 100_000


def read_cells() -> pd.DataFrame:
    """Return a row for each claim and model, with the model named by its size."""
    cells = pd.read_csv(DOCS / "findings.csv").fillna({"published": "", "reason": ""})
    return cells.assign(model=cells["model"].str.extract(r"-([\d.]+[MB])", expand=False))


def _claims(cells: pd.DataFrame) -> pd.DataFrame:
    """Return each claim once, in the order of the last model, which has them all."""
    return cells[cells["model"] == cells["model"].iloc[-1]]


def _range(claim: pd.Series) -> str:
    low, high = claim["range_low"], claim["range_high"]
    if np.isfinite([low, high]).all():
        return f"within ±{high:g}"
    return f"above {low:g}" if np.isfinite(low) else f"below {high:g}"


def _verdict(cell: pd.Series, unit: str) -> str:
    if cell["reason"]:
        return f"{UNDECIDED}: {cell['reason']}"
    said = (
        f"{Number(cell['estimate'], cell['ci_low'], cell['ci_high']).spelled(2)} {cell['verdict']}"
    )
    if np.isnan(needed := cell["groups_needed"]):
        return said
    # A plan is rough, so two digits of it are plenty.
    count = f"over {_TOO_MANY:,}" if needed > _TOO_MANY else f"{float(f'{needed:.2g}'):,.0f}"
    return f"{said}: needs {count} {unit}"


def table(cells: pd.DataFrame, unit: str) -> str:
    """Lay out one study's claims by model, in Markdown."""
    claims = _claims(cells).set_index("claim", drop=False)
    frame = pd.DataFrame(
        {
            "Claim": claims["claim"],
            "Quantity": claims["quantity"] + ": " + claims.apply(_range, axis=1),
            "Published": claims["published"],
        }
    )
    for model, own in cells.set_index("claim").groupby("model", sort=False):
        frame[model] = own.apply(_verdict, axis=1, unit=unit)
    frame = frame.fillna("")
    return render(frame.loc[:, (frame != "").any()], "markdown")


def with_tables(page: str, cells: pd.DataFrame) -> str:
    """Put each study's table between the page's two comments of its name."""
    for study, own in cells.groupby("study", sort=False):
        text = table(own, "questions" if study == "knowledge" else "groups")
        start, end = re.search(f"<!-- {study} -->\n(.*)<!-- /{study} -->", page, re.DOTALL).span(1)
        page = page[:start] + text + page[end:]
    return page


def _draw(ax: Axes, cells: pd.DataFrame, models: list[str], title: str) -> None:
    claims = _claims(cells)["claim"].tolist()
    for cell in cells.itertuples():
        (sign, colour), x, y = (
            LOOKS[cell.verdict],
            models.index(cell.model),
            claims.index(cell.claim),
        )
        ax.add_patch(Rectangle((x - 0.48, y - 0.45), 0.96, 0.9, color=colour, linewidth=0))
        number = "" if cell.reason else f" {Number(cell.estimate).spelled(2)}"
        ax.text(x, y, sign + number.replace("-", "\N{MINUS SIGN}"), ha="center", va="center")
    ax.set(xlim=(-0.5, len(models) - 0.5), ylim=(len(claims) - 0.5, -0.5), frame_on=False)
    ax.set_xticks(range(len(models)), models)
    ax.set_yticks(range(len(claims)), claims)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.set_title(title, loc="right", fontweight="bold", fontsize="medium")


def figure(cells: pd.DataFrame) -> Figure:
    """Draw every verdict with its estimate, a panel for each study."""
    studies = dict(list(cells.groupby("study", sort=False)))
    rows = [len(_claims(own)) for own in studies.values()]
    drawn = Figure(figsize=(7.5, 0.24 * sum(rows) + 0.6 * len(rows) + 0.4), layout="constrained")
    panels = drawn.subplots(len(rows), height_ratios=rows, squeeze=False)[:, 0]
    for ax, (study, own) in zip(panels, studies.items(), strict=True):
        _draw(ax, own, list(cells["model"].unique()), TITLES[study])
    key = [Patch(color=colour, label=f"{sign} {name}") for name, (sign, colour) in LOOKS.items()]
    drawn.legend(handles=key, loc="outside lower right", ncols=len(key), frameon=False)
    return drawn


def write_page() -> None:
    """Rewrite the page's tables, and its figure."""
    cells, page = read_cells(), DOCS / "findings.md"
    page.write_text(with_tables(page.read_text(encoding="utf-8"), cells), encoding="utf-8")
    figure(cells).savefig(DOCS / "figures" / "findings.png", dpi=100, metadata={"Software": None})
