"""The section on `analysis.self_knowledge`: whether P(IK) suits a model's own successes."""

import itertools
from collections.abc import Iterator

import xarray as xr

from ...number import Number
from ..answer import Answer, having, overall
from ..context import Context
from ..record import Record, each
from ..wording import series
from .phrases import HIGHER, compared, difference

_SHOWN = {"own": "on its own", "other": "on the other's", "advantage": "advantage"}


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    rows = []
    for own, other in itertools.permutations(result["model"].values):
        cells = result.sel(model=own)
        more = {heading: Number.of(cells.sel(metric=name)) for name, heading in _SHOWN.items()}
        labels = {"P(IK) of": own, "beside": other}
        rows.append(difference(labels, cells.sel(metric="own_minus_other"), **more))
    row = (having(rows, HIGHER) or rows)[0]
    rest = ["", " That is not shown for the other model.", " So is the other's."]
    yield Answer(
        verdict=overall(rows),
        sentence=f"The AUROC of {row.labels['P(IK) of']}'s P(IK) on its own successes "
        f"{compared(row)} that on {row.labels['beside']}'s: the difference is {row.number}."
        + rest[len(having(rows, HIGHER))],
        measure="AUROC, own minus other",
        null=0,
        rows=rows,
        notes=["One model's successes may be easier to predict for any P(IK)."],
        about=series(result["model"].values) * (len(context.results_of("self_knowledge")) > 1),
    )


RECORD = Record(
    order=170,
    title="Is P(IK) about the model itself?",
    text="Each model's P(IK) is scored by AUROC on its own successes and on the other model's. The "
    "advantage is over the other model's P(IK), on the same successes.",
    method="Each model's P(IK) was scored on its own and on the other's successes.",
    inference="The differences were paired by question.",
    answers=each(_answers),
    needs_whole=True,
)
