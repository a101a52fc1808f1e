"""The section on `analysis.few_shot`: the accuracy of the model's own answers."""

from collections.abc import Iterator

import xarray as xr

from ...number import Number
from ...selection import with_dims
from ..answer import UNDECIDED, Answer, Row, Tone, Verdict, overall
from ..context import Context
from ..record import Record, each
from ..wording import evidence

_ABLE = Verdict("above chance", Tone.GOOD)


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    rows, result = [], with_dims(result, "test")
    for cells in (result.sel(test=name) for name in result["test"].values):
        auroc, accuracy = (Number.of(cells.sel(metric=name)) for name in ("auroc", "accuracy"))
        more = {"accuracy": accuracy, **evidence(cells.sel(metric="auroc"))}
        rows.append(
            Row(
                {"data": cells["test"].item()}, auroc, _ABLE if auroc.low > 0.5 else UNDECIDED, more
            )
        )
    row = min(rows, key=lambda row: row.number.value)
    yield Answer(
        verdict=overall(rows),
        sentence=f"Asked whether a statement is true, the model has AUROC {row.number} on "
        f"{row.labels['data']}{', its weakest data set' * (len(rows) > 1)}.",
        measure="AUROC",
        null=0.5,
        rows=rows,
        notes=["This is for one prompt. For accuracy, answers are cut at each data set's median."],
        about=context.model(result),
    )


RECORD = Record(
    order=105,
    title="Can the model tell by itself?",
    method="The model was asked whether each statement is true, and its answers were cut at each "
    "data set's median.",
    inference="Its scores have Wilson intervals on an effective sample size.",
    answers=each(_answers),
    of_interventions=True,
)
