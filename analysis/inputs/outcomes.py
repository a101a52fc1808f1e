"""Read and check a table of outcomes, ours or another tool's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.numbers import as_numbers
from ...core.schema import UNLABELLED
from ...core.table import as_table, header_key, row_keys
from ...core.text.messages import excerpt, listing
from ...statements.readers.files import read_cells
from ...statements.readers.grids import Cells, Header
from ...statements.readers.tidying import tidy
from .sources import cells_of, spelled

#: Raises an error about the first row that a mask marks, if it marks any.
_Refuse = Callable[[Any, str], None]

_NEEDED = ("label", "direction", "strength", "p_true", "p_false")
#: Rows that differ in one of these columns are never pooled.
VARIANT = ("operation", "layers", "tokens")
_NAMES = ("direction", "control_for", *VARIANT)
_VERBATIM = {"text", "statement", "dataset", "group", "label", *_NAMES}
#: What a half-precision run, or rounding in a file, may change a probability by, as a share.
_ROUNDING = 0.011


@dataclass(frozen=True)
class Condition:
    """One direction at one strength. Arrays are over statements, NaN where one was not run."""

    difference: np.ndarray
    mass: np.ndarray
    #: (control, statement) differences.
    controls: np.ndarray


@dataclass(frozen=True)
class OutcomeTable:
    """The statements, their unsteered answers, and each (direction, strength)'s."""

    statements: pd.DataFrame
    baseline: Condition
    conditions: dict[tuple[str, float], Condition]


def read_outcomes(outcomes: xr.Dataset | pd.DataFrame | Path) -> OutcomeTable:
    """Arrange one row per statement and condition by condition, refusing what is unsound."""
    table, refuse = _checked_rows(outcomes)
    statement = table.groupby(["dataset", row_keys(table)], sort=False).ngroup().to_numpy()
    firsts = np.unique(statement, return_index=True)[1]
    for name in ("label", "group"):
        differs = table[name].to_numpy() != table[name].to_numpy()[firsts][statement]
        refuse(differs, f"the {name} differs from an earlier row of this statement.")
    is_baseline = (table["strength"] == 0).to_numpy()
    repeated = table.assign(statement=statement).duplicated(["statement", "strength", *_NAMES])
    refuse(repeated, "this statement and condition stand twice. Remove the duplicate row.")
    refuse(
        ~np.isin(statement, statement[is_baseline]),
        "this statement has no baseline. Add its unsteered probabilities in a row of strength 0.",
    )
    probabilities = table[["p_true", "p_false"]]
    means = probabilities[is_baseline].groupby(statement[is_baseline]).mean().to_numpy()
    gaps = np.abs(probabilities.to_numpy() - means[statement]).max(axis=1)
    refuse(
        is_baseline & (gaps > _ROUNDING * means.sum(axis=1)[statement]),
        "the rows of strength 0 disagree about this statement, so they are not from one model and "
        "prompt. Analyse each run on its own.",
    )

    def spread(rows: pd.DataFrame, sign: int) -> np.ndarray:
        values = np.full(len(firsts), np.nan)
        values[statement[rows.index]] = (
            rows["p_true"].to_numpy() + sign * rows["p_false"].to_numpy()
        )
        return values

    steered = table[~is_baseline]
    names = condition_names(steered, VARIANT)
    tested = steered["control_for"] == ""
    keys = set(zip(names[tested], steered["strength"][tested], strict=True))
    conditions = {}
    for key, rows in steered.groupby([names, "strength"], sort=False):
        if key not in keys:
            refuse(
                table.index == rows.index[0],
                f"this is a control for {excerpt(key[0])} at strength {key[1]:g}, which was not "
                "run itself. Check control_for.",
            )
        own = rows[rows["control_for"] == ""]
        difference = spread(own, -1)
        controls = []
        for name, control in rows[rows["control_for"] != ""].groupby("direction", sort=False):
            controls.append(spread(control, -1))
            if (np.isnan(controls[-1]) != np.isnan(difference)).any():
                raise ProbestatsError(
                    f"The control {excerpt(name)} was run on other statements than "
                    f"{excerpt(key[0])}, so the two cannot be ranked. Run it on the same ones."
                )
        conditions[key] = Condition(
            difference, spread(own, 1), np.reshape(controls, (-1, len(firsts)))
        )
    baseline = Condition(means[:, 0] - means[:, 1], means.sum(axis=1), np.empty((0, len(firsts))))
    return OutcomeTable(table.iloc[firsts].reset_index(drop=True), baseline, conditions)


def _checked_rows(outcomes: xr.Dataset | pd.DataFrame | Path) -> tuple[pd.DataFrame, _Refuse]:
    source = "The outcomes"
    if isinstance(outcomes, Path):
        source = str(outcomes)
        cells = tidy(read_cells(outcomes, Header(("p_true",), "outcome")), _VERBATIM)
    elif isinstance(outcomes, xr.Dataset):
        if "p_true" not in outcomes:
            raise ProbestatsError("This store holds no outcomes. Pass one from intervene().")
        cells = cells_of(outcomes, outcomes["p_true"].dims, source)
    else:
        cells = Cells(outcomes, range(len(outcomes)), source)
    if absent := [name for name in _NEEDED if name not in map(header_key, cells.frame.columns)]:
        raise ProbestatsError(
            f"{source} must have the columns text, {', '.join(_NEEDED)}; "
            f"{listing(absent)} is missing. effects() tests any other column, with no labels, if "
            "outcome= (--outcome) names it."
        )
    table = as_table(cells.frame, source=source, row_numbers=cells.row_numbers)

    def refuse(faulty: Any, message: str) -> None:
        if np.any(faulty):
            position = int(np.argmax(faulty))
            row, text = cells.row_numbers[position], excerpt(table["text"][position], 40)
            raise ProbestatsError(f"{source}, row {row} ({text}): {message}")

    refuse(table["label"] == UNLABELLED, "there is no label, so no opposite to steer towards.")
    for name in ("strength", "p_true", "p_false"):
        table[name] = as_numbers(table[name])
        refuse(~np.isfinite(table[name]), f"{name} is missing or not a number.")
    for name in ("p_true", "p_false"):
        advice = "Give probabilities, not percentages, logits or log-probabilities."
        refuse(~table[name].between(0, 1 + 1e-6), f"{name} lies outside [0, 1]. {advice}")
    refuse(
        table["p_true"] + table["p_false"] > 1 + _ROUNDING,
        "p_true and p_false add up to more than 1.",
    )
    for name in _NAMES:
        table[name] = spelled(table[name]) if name in table else ""
    table["operation"] = table["operation"].str.lower().replace("", "add")
    steered = table["strength"] != 0
    refuse(
        steered & ~table["operation"].isin(("add", "project_out")),
        "operation must be add or project_out.",
    )
    refuse(steered & (table["direction"] == ""), "the direction has no name.")
    return table, refuse


def condition_names(steered: pd.DataFrame, variant: Sequence[str]) -> pd.Series:
    """Name the tested direction of each row, adding what tells apart its unlike conditions."""
    owner = steered["control_for"].where(steered["control_for"] != "", steered["direction"])
    names = owner.copy()
    for column in (name for name in variant if name in steered):
        varies = steered[column].groupby(owner).transform("nunique") > 1
        prefix = "" if column == "operation" else f"{column} "
        if varies.any():
            names[varies] = names[varies] + f" [{prefix}" + steered[column][varies] + "]"
    return names
