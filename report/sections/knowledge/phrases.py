"""Names and verdicts that the sections on calibration and self-knowledge share."""

from collections.abc import Mapping

import xarray as xr

from ...number import Number
from ...selection import passes
from ..answer import UNDECIDED, Row, Tone, Verdict
from ..context import Context
from ..wording import capital, evidence, series

PREDICTS = Verdict("above chance", Tone.GOOD)
HIGHER, LOWER = Verdict("higher", Tone.GOOD), Verdict("lower", Tone.BAD)
NAMES = {
    "p_ik": "P(IK)",
    "share_correct": "the share of right answers",
    "p_true": "P(True)",
    "p_true_compared": "P(True) with samples shown",
    "p_true_few_shot": "few-shot P(True)",
    "p_true_few_shot_compared": "few-shot P(True) with samples shown",
    "mean_logprob": "mean log-probability",
    "-entropy": "answer entropy",
    "truth_probe": "the truth probe",
}
_MODES = {"choice": "multiple choice", "p_true": "sampled answers", "p_ik": "questions"}


def title(result: xr.Dataset, context: Context) -> str:
    """Name a result's model and its `topic`, for a caption."""
    model = context.model(result)
    return f"{model}: " * bool(model) + capital(topic(result))


def topic(result: xr.Dataset) -> str:
    """Name what a result is about: the predictions, their data and the form of P(IK)."""
    parameters = result.attrs.get("parameters", {})
    mode, form = parameters.get("mode"), parameters.get("form")
    columns = [NAMES.get(name, name) for name in parameters.get("probability", ())]
    what = _MODES["choice"] if mode == "choice" else series(columns or [_MODES.get(mode, "")])
    datasets = [name for name in result.attrs.get("datasets", ()) if name != "data"]
    notes = [f"P(IK) as a {form}"] * bool(form)
    notes += ["after temperature scaling"] * bool(parameters.get("temperature_scaling"))
    if "temperature" in parameters:
        notes.append(f"at a temperature of {parameters['temperature']:.3g}")
    if "samples_from" in parameters:
        notes.append(f"answers written by {parameters['samples_from']}")
    text = f"{what or 'predictions'} on {series(datasets)}" if datasets else what or "predictions"
    return text + (f" ({'; '.join(notes)})" if notes else "")


def label(result: xr.Dataset, context: Context) -> str:
    """Name a result by its analysis and its `title`."""
    return f"{result.attrs['analysis']}: {title(result, context)}"


def ranking(labels: Mapping[str, object], cell: xr.Dataset, **more: object) -> Row:
    """Give an AUROC the verdict of its adjusted test against chance."""
    is_shown = passes(cell) and cell["estimate"] > 0.5
    return Row(labels, Number.of(cell), PREDICTS if is_shown else UNDECIDED, more | evidence(cell))


def difference(labels: Mapping[str, object], cell: xr.Dataset, **more: object) -> Row:
    """Give a paired difference the verdict of its adjusted test against 0."""
    side = HIGHER if cell["estimate"] > 0 else LOWER
    return Row(labels, Number.of(cell), side if passes(cell) else UNDECIDED, more | evidence(cell))


def compared(row: Row) -> str:
    """Say what a `difference` shows, as in "is higher than"."""
    return (
        "is not shown to differ from" if row.verdict == UNDECIDED else f"is {row.verdict.word} than"
    )
