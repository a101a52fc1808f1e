"""The section on `analysis.p_ik`: where P(IK) is predictable, and how it carries over."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import xarray as xr

from ...display_names import level
from ...figures.knowledge.plot_p_ik import plot_p_ik
from ...figures.pictures import Picture, forests, picture
from ...number import Number
from ...selection import passes
from ..answer import Answer, Row, having, overall
from ..context import Context
from ..record import Record, each
from ..wording import some
from .phrases import PREDICTS, label, ranking, title

_CARRIES = "Does P(IK) carry over to other tasks?"


def _transfers(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """Name each pair of a training set and a test set."""
    pooled = "+".join(result["test"].values)
    for test, train in itertools.product(result["test"].values, result["train"].values):
        name = "all" if train == pooled != test else train
        yield f"{name} → {test}", result.sel(train=train, test=test)


def _row(cells: xr.Dataset, **labels: str) -> Row:
    ece = cells.sel(metric="ece")
    more = {"ECE": Number.of(ece), "miscalibrated": "yes" if passes(ece) else "not shown"}
    return ranking(labels, cells.sel(metric="auroc"), **more)


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    first = result.isel(train=0)
    own = [_row(first.sel(test=name), questions=name) for name in first["test"].values]
    form = f"P(IK) as a {result.attrs['parameters']['form']}"
    hard = "The probe may be reading which questions are hard for any model."
    if own := [row for row in own if row.number.is_known]:
        yield _answer(
            own,
            f"{form} {{}} which questions the model gets right",
            "tasks",
            hard,
            context.model(result),
        )
    away = [
        _row(cells, questions=name)
        for name, cells in _transfers(result)
        if cells["test"].item() not in cells["train"].item().split("+")
    ]
    if away := [row for row in away if row.number.is_known]:
        note = "A probe may rank another task's questions well and still be miscalibrated there."
        answer = _answer(
            away,
            f"{form} {{}} success on a task that it was not fitted to",
            "pairs",
            note,
            context.model(result),
        )
        is_off = any(row.more["miscalibrated"] == "yes" for row in away)
        yield replace(
            answer,
            question=_CARRIES,
            sentence=answer.sentence + " Its probabilities can be off there." * is_off,
        )


def _answer(rows: list[Row], claim: str, noun: str, note: str, about: str) -> Answer:
    shown = having(rows, PREDICTS)
    row = (shown or rows)[0]
    claim = claim.replace("{}", "predicts" if shown else "is not shown to predict")
    claim += f", in {some(len(shown), len(rows), noun)}" * (bool(shown) and len(rows) > 1)
    return Answer(
        verdict=overall(rows),
        sentence=f"{claim}: AUROC {row.number} for {row.labels['questions']}.",
        measure="AUROC",
        null=0.5,
        rows=rows,
        notes=[note],
        about=about,
    )


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    caption = (
        f"{title(result, context)}. The held-out AUROC of P(IK) by layer. Bands are "
        f"{level(result)} intervals for one layer at a time."
    )
    yield picture([partial(plot_p_ik, result)], caption)
    views = [
        (
            [(name, Number.of(cell)) for name, cell in _transfers(result.sel(metric=metric))],
            words,
            null,
        )
        for metric, words, null in (
            ("auroc", "ranking: AUROC", 0.5),
            ("ece", "calibration: ECE", 0.0),
        )
    ]
    caption = (
        f"{title(result, context)}. The AUROC and the ECE of P(IK), from the task that it was "
        "fitted to → the task that it is scored on, in the layer that its training folds chose."
    )
    yield replace(forests(views, caption), question=_CARRIES)


RECORD = Record(
    order=150,
    title="Does the model know what it knows?",
    method="P(IK) (Kadavath et al., 2022) was a ridge logistic probe on frozen activations with "
    "soft labels. Its penalty and layer were chosen inside the training folds.",
    inference="Its AUROC has a Wilson interval on an effective sample size.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"metric": "auroc"},
    label=label,
    needs_whole=True,
)
