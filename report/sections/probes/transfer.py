"""The section on `analysis.transfer`: which probes carry over to other data, and to negations."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ....core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ...display_names import level, method_of, name_of, names_of
from ...figures.pictures import Picture, picture
from ...figures.plot_forest import forest_size, plot_forest
from ...figures.probes.plot_transfer import plot_transfer
from ..answer import NEGATION, TRANSFER, Answer, Row, having, overall
from ..context import Context
from ..record import Record, each
from ..wording import some
from .transfer_pairs import REVERSES, WORKS, Pair, Pairs, claimed, members, shown_layer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TESTED = {
    BINARY: "The test is on the gap between the classes' mean scores, since a probe from shuffled "
    "labels can reach a high AUROC by chance.",
    MULTICLASS: "The test is on how far a statement's own class scores above the others.",
    CONTINUOUS: "The test is on the covariance of the predictions with the target. R² is also "
    "lowered by another offset or scale, and its interval is only for these very probes.",
}
_OLDER = (
    " This result is of an older kind, which a probe from random labels may match. Run it again."
)
_FLIP = (
    "A probe that saw only plain statements can also pick up a feature that flips under negation. "
    "It then reverses, and the directions of a data set and of its negation point apart. One "
    "direction may still serve both, and a probe that is trained on both can find it."
)


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    pairs = Pairs.of(result, context)
    for question, own in pairs.by_question().items():
        rows = [pair.row for pair in own]
        sentence = (_on_negation if question == NEGATION else _on_other_data)(pairs, rows)
        yield Answer(
            question=question,
            verdict=overall(rows),
            sentence=sentence + _OLDER * ("fitted_low" not in result),
            measure=name_of(claimed(result)),
            null=pairs.null,
            rows=rows,
            notes=[_FLIP * (question == NEGATION and bool(having(rows, REVERSES))), *_notes(pairs)],
            about=context.about(result),
        )


def _on_other_data(pairs: Pairs, rows: list[Row]) -> str:
    works, reverses = having(rows, WORKS), having(rows, REVERSES)
    quoted = (works or reverses or rows)[0]
    start, score = f"At layer {pairs.layer}, a probe", _score(pairs, quoted)
    case = _case(pairs, quoted)
    if column := pairs.result.attrs["parameters"].get("leave_out"):
        start += f" that never saw one value of '{column}'"
        cases, target = "values", "it"
    else:
        if len(rows) == 1:
            does = "carries over" if works else "reverses" if reverses else "is not shown to work"
            return f"{start} {does} {case}: {score}."
        cases, target = "pairs", "another data set"
    if not works and not reverses:
        return f"{start} is not shown to carry over to {target}; {case}, {score}."
    does = "carries over to" if works else "reverses on"
    count = some(len(works or reverses), len(rows), cases)
    also = f" It reverses in {len(reverses)}." * bool(works and reverses)
    if works and len(others := [row for row in rows if row.verdict != WORKS]) == 1:
        fails = "reverses" if reverses else "is not shown to work"
        also = f" It {fails} {_case(pairs, others[0])} ({others[0].number.parts()[0]})."
    return f"{start} {does} {target} in {count}, such as {case}: {score}.{also}"


def _on_negation(pairs: Pairs, rows: list[Row]) -> str:
    single = [row for row in rows if row.labels["trained on"] not in pairs.on_both]
    works, reverses = having(single, WORKS), having(single, REVERSES)
    quoted, is_shown = (reverses or works or single)[0], bool(reverses or works)
    does = "reverses" if reverses else "still works" if works else "is not shown to work"
    count = f" in {some(len(reverses or works), len(single), 'pairs')}"
    sentence = (
        f"At layer {pairs.layer}, a probe {does} across negation"
        + f"{count}, such as" * (is_shown and len(single) > 1)
        + ", as" * (not is_shown and len(single) > 1)
        + f" {_case(pairs, quoted)}: {_score(pairs, quoted)}."
    )
    both = [row for row in rows if row.labels["trained on"] in pairs.on_both]
    own = [row for row in both if row.labels["tested on"] in quoted.labels.values()]
    sets = {str(quoted.labels[side]) for side in ("trained on", "tested on")}
    own = [row for row in own if members(pairs.result, str(row.labels["trained on"])) == sets]
    if len(own) == len(sets) and len(works) < len(single):
        holds = all(row.more["verdict"] == WORKS.word for row in own)
        does = "reads" if holds else "is not shown to read"
        sentence += f" A probe trained on both of those {does} both"
        trained = own[0].labels["trained on"]
        away = (pair.row for pair in pairs.pairs if pair.question == TRANSFER)
        failing = [r for r in away if r.labels["trained on"] == trained and r.verdict != WORKS]
        sentence += ", but is not shown to read every other data set." if holds and failing else "."
    return sentence


def _case(pairs: Pairs, row: Row) -> str:
    is_left_out = "leave_out" in pairs.result.attrs["parameters"]
    return ("for {tested on}" if is_left_out else "from {trained on} to {tested on}").format_map(
        row.labels
    )


def _score(pairs: Pairs, row: Row) -> str:
    return f"{name_of(claimed(pairs.result))} {row.number}"


def _notes(pairs: Pairs) -> list[str]:
    result = pairs.result
    return [
        f"This is the layer {pairs.why}. Others may differ." * (np.size(result["layer"]) > 1),
        "A verdict needs both an interval that excludes chance and a test that is adjusted over "
        "all layers and pairs.",
        f"Both allow for another training sample. {_TESTED[target_kind(result.attrs)]}"
        * ("fitted_low" in result),
        "Twins of the test statements were allowed in training."
        * (not result.attrs["parameters"]["hold_out_groups"]),
    ]


def _pictures(result: xr.Dataset, context: Context) -> Iterator[Picture]:
    pairs, metric = Pairs.of(result, context), claimed(result)
    if not pairs.pairs and np.size(result["train"]) == np.size(result["test"]) == 1:
        return
    caption = (
        f"{context.prefix(result)}The {name_of(metric)} of {method_of(result.attrs)} probes for "
        f"{names_of(result).concept} at layer {pairs.layer}, with {level(result)} intervals."
    )
    if result.attrs["parameters"]["center"] == "dataset":
        caption += " Each data set is centred on its own mean."
    if left_out := result.attrs["parameters"].get("leave_out"):
        caption += (
            f" Each '{left_out}' is scored by a probe from all the others. Filled points carry "
            "over, or reverse if they lie to the left of chance."
        )
        yield picture([partial(_forest, pairs)], caption, 1, forest_size(result.sizes["test"]))
        return
    answers = [
        other[["estimate", "ci_low", "ci_high"]].reset_coords(drop=True)
        for other in context.results_of("few_shot")
        if other.attrs.get("model") in (None, result.attrs.get("model"))
        and target_kind(result.attrs) == BINARY
        and result.attrs["parameters"].get("target", "label") == "label"
    ]
    few_shot = xr.concat(answers, "test").drop_duplicates("test") if answers else None
    size = (3.4 + 0.9 * result.sizes["test"], 1.8 + 0.45 * (result.sizes["train"] + len(answers)))
    caption += " A row's probe is scored on the column's data."
    for question, own in (pairs.by_question() or {TRANSFER: []}).items():
        marks = (
            " Pale cells are not counted in this answer."
            + " A solid frame marks a probe that carries over, and a dashed one a probe that "
            "reverses." * ("fitted_low" in result)
        )
        drawn = picture(
            [partial(_matrix, pairs, own, few_shot)], caption + marks * bool(own), 1, size
        )
        yield Picture(drawn.figure, drawn.caption, question)


def _matrix(pairs: Pairs, counted: list[Pair], few_shot: xr.Dataset | None, ax: Axes) -> None:
    from matplotlib.patches import Rectangle

    result = pairs.result
    plot_transfer(result, layer=pairs.layer, metric=claimed(result), few_shot=few_shot, ax=ax)
    verdicts = {pair.cell: pair.row.more.get("verdict", pair.row.verdict.word) for pair in counted}
    for text in ax.texts if counted else ():
        if tuple(text.get_position())[::-1] not in verdicts:
            text.set_color("0.35")
    for row, column in np.ndindex(result.sizes["train"], result.sizes["test"]) if counted else ():
        if (row, column) not in verdicts:
            veil = Rectangle((column - 0.5, row - 0.5), 1, 1, fc="white", alpha=0.8, zorder=2)
            ax.add_patch(veil)
        elif dashes := {WORKS.word: "-", REVERSES.word: "--"}.get(str(verdicts[row, column])):
            for colour, width, style in (("white", 3.2, "-"), ("black", 1.6, dashes)):
                frame = Rectangle((column - 0.45, row - 0.43), 0.9, 0.86, fill=False, zorder=5)
                ax.add_patch(frame).set(edgecolor=colour, linewidth=width, linestyle=style)


def _forest(pairs: Pairs, ax: Axes) -> None:
    plot_forest(pairs.result, layer=pairs.layer, metric=claimed(pairs.result), ax=ax)
    rows = [pair.row for pair in pairs.by_question()[TRANSFER]]
    for point, row in zip(ax.lines, rows, strict=False):
        point.set_markerfacecolor(point.get_color() if row.verdict in (WORKS, REVERSES) else "w")
    ax.set_xlabel(ax.get_xlabel().partition("\n")[0])


RECORD = Record(
    order=30,
    title=TRANSFER,
    text="A probe is fitted on some data and scored on others. One that reverses scores below "
    "chance there: it takes each class for the other.",
    method="For transfer, probes were fitted on some data sets and scored on others.",
    inference="Intervals and tests allow for another training sample, by a jackknife over its "
    "groups. Tests have Holm's adjustment over layers and pairs.",
    answers=each(_answers),
    pictures=each(_pictures),
    focus=lambda result, context: {
        "layer": shown_layer(result, context)[0],
        "metric": claimed(result),
    },
    columns=("shuffled_low", "shuffled_high"),
)
