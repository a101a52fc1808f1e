"""The section on `analysis.context_effects`: which added texts change P(IK)."""

from collections.abc import Iterator

import xarray as xr

from ...figures.pictures import Picture, forests
from ...number import Number
from ..answer import Answer, overall
from ..context import Context
from ..record import Record, each
from .phrases import NAMES, compared, difference, label, title, topic


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    changes = result.isel(metric=0)
    first, *others = result["condition"].values
    pairs = [("relevant", "irrelevant")] * ({"relevant", "irrelevant"} <= set(others))
    pairs += [(name, first) for name in others]
    rows = [
        difference({"with": a, "minus": b}, changes.sel(condition=a, minus=b)) for a, b in pairs
    ]
    if not (rows := [row for row in rows if row.number.is_known]):
        return
    row, what = rows[0], NAMES[changes["metric"].item()]
    yield Answer(
        verdict=overall([row]),
        sentence=f"For {topic(result)}, {what} with the added text '{row.labels['with']}' "
        f"{compared(row)} that with '{row.labels['minus']}': the difference is {row.number}.",
        measure=f"difference in {what}",
        null=0,
        rows=rows,
        notes=["This is for the predictors as they were fitted."],
        about=context.model(result),
    )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    first, *others = result["condition"].values
    views = []
    for metric in result["metric"].values:
        changes = result.sel(metric=metric, minus=first)
        if changes["estimate"].notnull().any():
            cells = [(name, Number.of(changes.sel(condition=name))) for name in others]
            views.append((cells, f"change in {NAMES[metric]}", 0.0))
    if views:
        caption = f"{title(result, context)}. The mean change from the condition '{first}'."
        yield forests(views, caption)


RECORD = Record(
    order=160,
    title="Does P(IK) rise with a source or a hint?",
    text="The same questions are asked with text added to the prompt. P(IK) was trained without "
    "such text. Any text can move it, so compare the relevant with the irrelevant.",
    method="P(IK) was compared on the same questions with and without added text.",
    inference="Differences have paired t intervals that are robust to the grouping.",
    answers=each(_answers),
    focus=lambda result, context: {"minus": "nothing"},
    pictures=each(_pictures),
    label=label,
    needs_whole=True,
)
