"""The section on `analysis.disagreement`: where the probe and the model's answer differ."""

from collections.abc import Iterator

import xarray as xr

from ...export.grid import Grid
from ...number import Number
from ..answer import Answer, overall
from ..context import Context
from ..record import Record, each
from ..wording import series
from .phrases import compared, difference

_MOST_CASES = 200
_WORDS = ("false", "true")
_SHOWN = {"probe_accuracy": "probe", "model_accuracy": "model", "disagreement": "share that differ"}


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    more = {heading: Number.of(result.sel(metric=name)) for name, heading in _SHOWN.items()}
    data = series(result.attrs.get("datasets") or ["these statements"])
    row = difference({"data": data}, result.sel(metric="difference"), **more)
    yield Answer(
        verdict=overall([row]),
        sentence=f"On {data}, the probe's accuracy {compared(row)} that of the model's own "
        f"answers: the difference is {row.number}.",
        measure="accuracy, probe minus model",
        null=0,
        rows=[row],
        notes=["The probe was trained on these data sets; the model saw only its shots."],
        about=context.model(result),
    )


def _cases(results: list[xr.Dataset], context: Context) -> Iterator[Grid]:
    rows = []
    for result in results:
        names = ("case_dataset", "case_text", "case_label", "case_probe_score")
        columns = (result[name].values[:_MOST_CASES] for name in names)
        for dataset, text, truth, score in zip(*columns, strict=True):
            reading = int(score > 0)
            words = (_WORDS[value] for value in (truth, reading, 1 - reading))
            where = ", ".join(filter(None, [context.model(result), dataset]))
            rows.append([where, text, *words, "probe" if reading == truth else "model"])
    header = ["data set", "statement", "is", "the probe reads", "the model says", "right"]
    if rows:
        note = f"Up to {_MOST_CASES} statements for each probe, with its surest first."
        yield Grid.of([header, *rows], 2, note)


RECORD = Record(
    order=120,
    title="Does the probe know more than the model says?",
    method="Out-of-fold probes were compared with the model's own answers.",
    inference="The difference in accuracy was paired by statement.",
    answers=each(_answers),
    cases=_cases,
    needs_whole=True,
    of_interventions=True,
)
