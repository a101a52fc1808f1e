"""Pair each steered prompt with its unsteered self, by direction and strength."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt, listing
from .steering_rows import SteeringRows

_NO_BASELINE = (
    "The steered prompts have no baseline. Add each one's unsteered outcome, in a row of strength "
    "0 with the same text and data set. The text is the prompt alone, without the reply."
)


@dataclass(frozen=True)
class Run:
    """Prompts under one condition. A prompt's value is the mean of its samples."""

    #: Rising positions in the table of prompts.
    prompts: np.ndarray
    #: (measure, prompt) values: the outcome, and then the side effects.
    values: np.ndarray

    def at(self, prompts: np.ndarray) -> np.ndarray:
        """Return the (measure, prompt) values of some of its prompts."""
        return self.values[:, np.searchsorted(self.prompts, prompts)]

    def among(self, other: Run) -> Run:
        """Keep the prompts that another run has too."""
        places = np.searchsorted(other.prompts, self.prompts).clip(max=len(other.prompts) - 1)
        kept = other.prompts[places] == self.prompts
        return Run(self.prompts[kept], self.values[:, kept])


@dataclass(frozen=True)
class Steered:
    """One direction: its baseline, its runs by strength, and its controls by strength and name."""

    baseline: Run
    runs: dict[float, Run]
    controls: dict[float, dict[str, Run]]


def in_all(runs: list[Run]) -> np.ndarray:
    """Return the prompts that every run has."""
    if all(np.array_equal(run.prompts, runs[0].prompts) for run in runs[1:]):
        return runs[0].prompts
    return np.asarray(reduce(np.intersect1d, (run.prompts for run in runs)))


def by_direction(read: SteeringRows) -> dict[str, Steered]:
    """Arrange the rows, leaving out prompts without a baseline. This adds to their caveats."""
    rows = read.rows[read.rows["outcome"].notna()]
    is_baseline = rows["strength"] == 0
    if is_baseline.all():
        raise ProbestatsError("All rows with a value have strength 0, so there is no effect.")
    if not is_baseline.any():
        raise ProbestatsError(_NO_BASELINE)
    steered = rows[~is_baseline]
    owners = dict(steered[["name", "owner"]].drop_duplicates().itertuples(index=False))
    baselines = _baselines(read, rows[is_baseline], list(dict.fromkeys(owners.values())))
    directions = {name: Steered(baselines[owner], {}, {}) for name, owner in owners.items()}
    planned = read.rows.loc[read.rows["control"] == "", ["name", "strength"]].drop_duplicates()
    tested, unpaired = set(planned.itertuples(index=False, name=None)), set[int]()
    for (name, strength, control), run in _runs(steered, ["name", "strength", "control"], read):
        if (name, strength) not in tested:
            raise ProbestatsError(
                f"{excerpt(control)} is a control for {excerpt(name)} at strength {strength:g}, "
                "which was not run itself. Check control_for."
            )
        own = directions[name]
        paired = run.among(own.baseline)
        if control:
            own.controls.setdefault(strength, {})[control] = paired
        else:
            own.runs[strength] = paired
            unpaired.update(np.setdiff1d(run.prompts, paired.prompts, assume_unique=True))
    if not any(len(run.prompts) for own in directions.values() for run in own.runs.values()):
        raise ProbestatsError(_NO_BASELINE)
    if unpaired:
        read.cautions.append(
            f"{len(unpaired):,} of the prompts have no baseline, such as "
            f"{excerpt(read.prompts['text'][min(unpaired)])}, and were left out. Add their "
            "unsteered outcomes in rows of strength 0."
        )
    return directions


def _baselines(read: SteeringRows, rows: pd.DataFrame, owners: list[str]) -> dict[str, Run]:
    """Give each direction its own rows of strength 0, or else those that name no steered one.

    They are never pooled over directions, since each may have a judge of its own.
    """
    rows = rows.assign(owner=rows["owner"].where(rows["owner"].isin(owners), ""))
    runs = {key[0]: run for key, run in _runs(rows, ["owner"], read)}
    if "" not in runs and (bare := [name for name in owners if name not in runs]):
        if len(runs) > 1:
            raise ProbestatsError(
                f"There is no baseline for {listing(bare)}, though other directions have their "
                "own. Add rows of strength 0; those of a direction 'none' serve all."
            )
        ((lender, runs[""]),) = runs.items()
        read.notes.append(f"The baseline of {excerpt(lender)} also served {listing(bare)}.")
    return {name: runs[name if name in runs else ""] for name in owners}


def _runs(rows: pd.DataFrame, keys: list[str], read: SteeringRows) -> list[tuple[Any, Run]]:
    """Average the samples of each prompt, for each combination of ``keys``."""
    run = rows.groupby(keys, sort=False).ngroup().to_numpy()
    firsts = rows[keys].iloc[np.unique(run, return_index=True)[1]]
    size = len(read.prompts)
    means = rows[read.measures].groupby(run * size + rows["prompt"].to_numpy()).mean()
    run, prompt = np.divmod(means.index.to_numpy(), size)
    cuts = np.flatnonzero(np.diff(run)) + 1
    runs = map(Run, np.split(prompt, cuts), np.split(means.to_numpy().T, cuts, axis=1))
    return list(zip(firsts.itertuples(index=False, name=None), runs, strict=True))
