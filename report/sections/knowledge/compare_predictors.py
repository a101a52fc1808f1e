"""The section on `analysis.compare_predictors`: which scores tell right answers from wrong."""

from collections.abc import Iterator

import xarray as xr

from ...figures.pictures import Picture, forests
from ...number import Number
from ..answer import NOT_SHOWN, YES, Answer, Row, having
from ..context import Context
from ..record import Record, each
from ..wording import some
from .phrases import NAMES, PREDICTS, difference, label, ranking, title, topic

#: P(True) with other samples shown, and without.
_WITHOUT_SAMPLES = {"p_true_compared": "p_true", "p_true_few_shot_compared": "p_true_few_shot"}


def _rows(result: xr.Dataset) -> list[Row]:
    rows, aurocs = [], result.sel(metric="auroc")
    for name in result["predictor"].values:
        own, more = aurocs.sel(predictor=name), {}
        if (plain := _WITHOUT_SAMPLES.get(name)) in list(result["predictor"].values):
            gain = difference({}, own.sel(minus=plain))
            more["against no samples"] = f"{gain.verdict.word}: {gain.number}"
        rows.append(ranking({"predictor": NAMES.get(name, name)}, own.isel(minus=0), **more))
    return [row for row in rows if row.number.is_known]


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    if not (rows := _rows(result)):
        return
    shown = having(rows, PREDICTS)
    row = max(shown or rows, key=lambda row: row.number.value)
    claim = "no score is shown to tell right from wrong"
    if shown:
        count = some(len(shown), len(rows), "scores") if len(rows) > 1 else "the score"
        claim = f"right is told from wrong by {count}"
    yield Answer(
        verdict=YES if shown else NOT_SHOWN,
        sentence=f"For {topic(result)}, {claim}. The highest is "
        f"{row.labels['predictor']}: AUROC {row.number}.",
        measure="AUROC",
        null=0.5,
        rows=rows,
        notes=[
            "Data sets are pooled, so a score gains by telling easy ones from hard ones."
            * (len(result.attrs["datasets"]) > 1)
        ],
        about=context.model(result),
    )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    cells: list[tuple[str, Number]] = [
        (str(r.labels["predictor"]), r.number) for r in _rows(result)
    ]
    if cells:
        caption = f"{title(result, context)}. How well each score tells right answers from wrong."
        yield forests([(cells, "AUROC", 0.5)], caption)


RECORD = Record(
    order=140,
    title="Can right answers be told from wrong ones?",
    text="All scores are judged on the same answers. Intervals that overlap can still differ; the "
    "result has each paired difference.",
    method="Predictors of a right answer, after Kadavath et al. (2022), were compared on the same "
    "answers.",
    inference="Their differences were paired, and tests have Holm's adjustment.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"minus": "nothing"},
    label=label,
    needs_whole=True,
)
