"""The section on `analysis.calibration`: which splits are shown to be miscalibrated."""

from collections.abc import Iterator
from functools import partial

import xarray as xr

from ...figures.knowledge.plot_reliability import plot_reliability
from ...figures.knowledge.plot_risk_coverage import plot_risk_coverage
from ...figures.knowledge.split_curves import splits
from ...figures.pictures import Picture, picture
from ...number import Number
from ...selection import passes
from ..answer import NO, UNDECIDED, Answer, Row, Tone, Verdict, having
from ..context import Context
from ..record import Record, each
from ..wording import evidence, some
from .phrases import label, title, topic

_OFF, _NO_FAULT = Verdict("miscalibrated", Tone.BAD), Verdict("Perhaps", Tone.OPEN)


def _has_accuracy(split: str) -> bool:
    # Right and wrong answers are put to true/false in equal numbers, so its share says nothing.
    return "true_false" not in split


def _row(name: str, part: xr.Dataset) -> Row:
    ece, more = part.sel(metric="ece"), dict[str, object]()
    more["noise floor"] = Number(ece["floor"].item())
    if _has_accuracy(name):
        more["share right"] = Number.of(part.sel(metric="accuracy"))
        if "accuracy_change" in part["metric"] and passes(
            cell := part.sel(metric="accuracy_change")
        ):
            more["its change from the first"] = Number.of(cell)
    more["Brier score"], more["AUROC"] = (Number.of(part.sel(metric=m)) for m in ("brier", "auroc"))
    return Row(
        {"split": name}, Number.of(ece), _OFF if passes(ece) else UNDECIDED, more | evidence(ece)
    )


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    rows = [_row(name, part) for name, part in splits(result)]
    off = having(rows, _OFF)
    row = (off or rows)[0]
    claim = "are miscalibrated" if off else "are not shown to be miscalibrated"
    if off and len(rows) > 1:
        claim += f" in {some(len(off), len(rows), 'splits')}"
    where = f" for '{row.labels['split']}'" * bool(row.labels["split"])
    yield Answer(
        verdict=NO if off else _NO_FAULT,
        sentence=f"The probabilities for {topic(result)} {claim}: ECE {row.number}{where}.",
        measure="ECE",
        null=0,
        rows=rows,
        notes=["An error as large as the upper bound is not ruled out."],
        about=context.model(result),
    )


def _pictures(result: xr.Dataset, context: Context) -> list[Picture]:
    panels = [partial(plot_reliability, result), partial(plot_risk_coverage, result)]
    caption = (
        f"{title(result, context)}. First, how often answers are right against their stated "
        "probability. Then, the share that is wrong if only the surest are given. Bands are "
        "intervals for one point at a time."
    )
    return [picture(panels, caption)]


RECORD = Record(
    order=130,
    title="Is the model calibrated?",
    text="Calibrated predictions are right as often as they say. The noise floor is the ECE that "
    "such a predictor would get on this many questions; the interval is for the true error.",
    method="As in Kadavath et al. (2022), stated probabilities were scored against outcomes, in "
    "bins of equal counts.",
    inference="The test of calibration and the bounds of its error were simulated from a "
    "covariance of the bins that is robust to the grouping.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {"metric": "ece"},
    label=label,
    needs_whole=True,
)
