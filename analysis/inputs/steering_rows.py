"""Read and check the rows of a steering experiment, from our store or any tool's table."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, binary, is_blank, truth_value
from ...core.errors import ProbestatsError
from ...core.numbers import GAPS, as_numbers, parse_numbers
from ...core.schema import GROUP_COLUMNS, UNLABELLED, Kind, kind_of
from ...core.table import TEXT_HEADERS, as_table, find_column, header_key
from ...core.text.chat_columns import PROMPT
from ...core.text.conversations import MESSAGES
from ...core.text.messages import excerpt, listing
from ...statements.readers.files import dataset_name, read_cells
from ...statements.readers.grids import Cells, Header
from ...statements.readers.tidying import tidy
from ..engine.options import Names, as_list
from .outcomes import VARIANT, condition_names
from .sources import cells_of, spelled

SCORE = "score"
SIDE_EFFECTS = ("kl", "reply_logprob", "answer_mass")
_REPLY, _REPLY_TOKENS = "reply", "reply_tokens"
_TEXTS = (*TEXT_HEADERS, PROMPT, "question", MESSAGES)
_VARIANT = (*VARIANT, "layer")
#: Columns that are known to count the samples of a prompt.
_COUNTERS = ("sample", "seed", "repeat", "trial")


class ColumnNames(NamedTuple):
    """What the user calls the columns. None is the usual name."""

    outcome: str | None = None
    text: str | None = None
    direction: str | None = None
    strength: str | None = None


@dataclass(frozen=True)
class SteeringRows:
    """Checked rows, with what the reader of a result should know of them."""

    #: One row for each prompt, with its ``text``, ``dataset`` and groups.
    prompts: pd.DataFrame
    #: ``prompt`` (a position in `prompts`), ``strength``, ``owner`` (the direction that the row
    #: is, or is a control for), ``name`` (that, with its variant), ``control`` ("" for none), and
    #: the `measures`.
    rows: pd.DataFrame
    #: The columns of numbers: "outcome", and then the side effects.
    measures: list[str]
    outcome: str
    #: What a store records of the outcome, such as its ``outcome_range`` and its ``judge``.
    recorded: Mapping[str, Any]
    notes: list[str]
    cautions: list[str]


def outcomes_in(store: xr.Dataset) -> list[str]:
    """Name the variables of a steering store that can be tested; ``score`` comes first."""
    names = [
        str(name)
        for name, values in store.data_vars.items()
        if values.dims == ("row",)
        and name not in (*SIDE_EFFECTS, _REPLY, _REPLY_TOKENS)
        and (values.dtype.kind in "fiub" or _is_binary(pd.Series(values.to_numpy())))
    ]
    return sorted(names, key=SCORE.__ne__)


def read_rows(
    source: xr.Dataset | pd.DataFrame | Path, names: ColumnNames, groups: Names
) -> SteeringRows:
    """Find the columns, and refuse by row what is not a prompt, a condition or a number."""
    outcome = names.outcome or _default_outcome(source)
    reader = _Reader(_cells(source, outcome, names, groups))
    given = reader.column(outcome, "outcome")
    if not len(given):
        raise ProbestatsError(f"{reader.cells.source} holds no rows.")
    dataset = dataset_name(source) if isinstance(source, Path) else "data"
    prompt, prompts = reader.prompts(names.text, groups, dataset)
    rows = reader.conditions(names).assign(prompt=prompt, outcome=reader.outcome(given))
    sides = [name for name in SIDE_EFFECTS if name in reader.frame and name != given.name]
    rows = rows.assign(**{name: reader.side_effect(name) for name in sides})
    if "reply_logprob" in sides and _REPLY_TOKENS in reader.frame:
        # A reply that stops early has a higher sum, however odd it is.
        lengths = reader.side_effect(_REPLY_TOKENS)
        rows["token_logprob"] = rows["reply_logprob"] / np.where(lengths > 0, lengths, np.nan)
        sides.append("token_logprob")
    reader.explain_repeats(rows, header_key(outcome))
    is_steered = np.isin(prompt, prompt[rows["strength"] != 0])
    if is_steered.any() and not is_steered.all():
        example = excerpt(prompts["text"][prompt[is_steered.argmin()]])
        reader.notes.append(f"Prompts that were never steered, such as {example}, were left out.")
        rows = rows[is_steered]
    measures = ["outcome", *(name for name in sides if rows[name].notna().any())]
    recorded = _recorded(source, outcome) if isinstance(source, xr.Dataset) else {}
    return SteeringRows(prompts, rows, measures, outcome, recorded, reader.notes, reader.cautions)


def _recorded(store: xr.Dataset, outcome: str) -> dict[str, Any]:
    """Return a variable's own attributes. Those of the store itself are about ``score``."""
    name = find_column(store.variables, outcome)
    return (store.attrs if name == SCORE else {}) | (store[name].attrs if name else {})


def _default_outcome(source: object) -> str:
    names = outcomes_in(source) if isinstance(source, xr.Dataset) else []
    if not names:
        raise ProbestatsError(
            "This store holds no outcome: its replies were not judged. Steer with a judge, or add "
            "scores from elsewhere. effects() tests a side effect alone with outcome='kl'."
        )
    if names[0] != SCORE and len(names) > 1:
        raise ProbestatsError(f"Choose one of {listing(names)} with outcome= (--outcome).")
    return names[0]


def _cells(
    source: xr.Dataset | pd.DataFrame | Path, outcome: str, names: ColumnNames, groups: Names
) -> Cells:
    if isinstance(source, Path):
        own = (names.text, names.direction, *as_list(groups))
        verbatim = {*_TEXTS, *_VARIANT, "dataset", "group", "direction", "control_for"}
        verbatim |= {header_key(name) for name in own if name}
        return tidy(read_cells(source, Header((header_key(outcome),), "outcome")), verbatim)
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name not in (None, *source.columns)]
        frame = source.reset_index(level=levels) if levels else source
        return Cells(frame, range(len(frame)), "The table")
    if "row" not in source.dims or kind_of(source) in (Kind.OUTCOMES, Kind.PATCHES):
        raise ProbestatsError(
            f"outcome= (--outcome) is for a store from steer() or a table, and this store holds "
            f"{kind_of(source)}. For one from intervene() or patch(), leave it out."
        )
    return cells_of(source, ("row",), "The store")


class _Reader:
    def __init__(self, cells: Cells) -> None:
        self.cells, self.frame = cells, cells.frame.reset_index(drop=True)
        self.frame.columns = pd.Index([header_key(name) for name in self.frame.columns])
        self.notes, self.cautions = list[str](), list[str]()

    def column(self, name: str, option: str) -> pd.Series:
        """Return the column that an option names, in any letter case."""
        count, source = list(self.frame.columns).count(header_key(name)), self.cells.source
        if count > 1:
            raise ProbestatsError(f"{source} has two columns named {excerpt(name)}. Rename one.")
        if not count:
            raise ProbestatsError(
                f"{source} has no column {excerpt(name)}. It has "
                f"{listing(self.cells.frame.columns, 30)}. Name the right one with {option}= "
                f"(--{option})."
            )
        return self.frame[header_key(name)]

    def refuse(self, faulty: Any, values: pd.Series, message: str) -> None:
        """Raise an error about the first row that a mask marks. Its value fills the braces."""
        if np.any(faulty):
            position = int(np.argmax(faulty))
            value = "empty" if is_blank(values[position]) else excerpt(as_text(values[position]))
            raise ProbestatsError(
                f"{self.cells.locate(position)}: {excerpt(values.name)} {message.format(value)}"
            )

    def prompts(
        self, text: str | None, groups: Names, dataset: str
    ) -> tuple[np.ndarray, pd.DataFrame]:
        """Return each row's prompt, and the table of prompts."""
        usual = next((name for name in _TEXTS if name in self.frame), "text")
        texts = self.column(text or usual, "text")
        keys = pd.DataFrame({"text": spelled(texts), "dataset": self._words("dataset")})
        prompt = keys.groupby(["dataset", "text"], sort=False).ngroup().to_numpy()
        firsts = np.unique(prompt, return_index=True)[1]
        kept = {"text": texts, "dataset": keys["dataset"]}
        for name in self._unit_columns(groups):
            kept[name] = self.column(name, "groups")
            words = spelled(kept[name])
            self.refuse(
                words != words[firsts][prompt],
                kept[name],
                "is {}, and differs from an earlier row of this prompt. All rows of a prompt are "
                "in one group; leave the column out if the prompts are unrelated.",
            )
        table = as_table(
            pd.DataFrame({name: values.to_numpy()[firsts] for name, values in kept.items()}),
            source=self.cells.source,
            row_numbers=[self.cells.row_numbers[row] for row in firsts.tolist()],
            dataset=dataset,
        )
        return prompt, table

    def _unit_columns(self, groups: Names) -> list[str]:
        names = [name for name in ("group", GROUP_COLUMNS) if name in self.frame]
        names += [header_key(name) for name in as_list(groups) if name != "group"]
        listed = " ".join(pd.unique(self._words(GROUP_COLUMNS)))
        names += [name for name in self.frame.columns if json.dumps(name) in listed]
        return [name for name in dict.fromkeys(names) if name not in ("text", "dataset")]

    def conditions(self, names: ColumnNames) -> pd.DataFrame:
        """Return each row's strength, and the direction that it is or is a control for."""
        strengths = self.column(names.strength or "strength", "strength")
        directions = self.column(names.direction or "direction", "direction")
        present = ["control_for", *(name for name in _VARIANT if name in self.frame)]
        table = pd.DataFrame({name: self._words(name) for name in present})
        # Adding 0 turns -0.0 into 0.0.
        table["direction"], table["strength"] = spelled(directions), as_numbers(strengths) + 0.0
        self.refuse(
            ~np.isfinite(table["strength"]),
            strengths,
            "is {}, and must be a finite number. Unsteered rows have strength 0.",
        )
        steered, is_control = table["strength"] != 0, table["control_for"] != ""
        self.refuse(steered & (table["direction"] == ""), directions, "is {}. Name the direction.")
        return pd.DataFrame(
            {
                "strength": table["strength"],
                "owner": table["control_for"].where(is_control, table["direction"]),
                "name": condition_names(table[steered], _VARIANT).reindex(
                    table.index, fill_value=""
                ),
                "control": table["direction"].where(is_control & steered, ""),
            }
        )

    def _words(self, name: str) -> np.ndarray:
        if name not in self.frame:
            return np.full(len(self.frame), "", dtype=object)
        return spelled(self.column(name, name))

    def outcome(self, values: pd.Series) -> np.ndarray:
        """Return numbers, or 1 and 0 for two words; NaN where there is no value."""
        numbers = as_numbers(values) if values.dtype.kind in "fiub" else self._from_text(values)
        self.refuse(
            np.isinf(numbers),
            values,
            "is {}, which has no mean. Cap the value, or empty the cell to leave the row out.",
        )
        if (missing := np.isnan(numbers)).all():
            raise ProbestatsError(f"{self.cells.source} has no value in {excerpt(values.name)}.")
        if missing.any():
            self.cautions.append(
                f"{missing.sum():,} of {len(missing):,} rows have no value in "
                f"{excerpt(values.name)} and were left out. If steering is what makes a value "
                "missing, as when a judge fails on broken text, the shifts are biased."
            )
        return numbers

    def _from_text(self, values: pd.Series) -> np.ndarray:
        words = _without_gaps(values)
        if _is_binary(words):
            codes, positive = binary(words.rename("outcome"))
            if positive != "1":
                self.notes.append(f"In {excerpt(values.name)}, {excerpt(positive)} counts as 1.")
            return np.where(codes == UNLABELLED, np.nan, codes)
        numbers = as_numbers(values.astype(object).where(words.notna(), None))
        unread = np.isnan(numbers) & words.notna()
        # One word among decimal commas leaves them all unread, so the words are shown first.
        for faulty in (unread & np.isnan(parse_numbers(words.fillna(""))), unread):
            self.refuse(
                faulty,
                values,
                "is {}. An outcome is a plain number, or one of two words such as yes and no. "
                "Score the text first; an empty cell leaves its row out.",
            )
        return numbers

    def side_effect(self, name: str) -> np.ndarray:
        """Return a side effect, with NaN for what is not a finite number."""
        values = self.column(name, name)
        numbers = as_numbers(values)
        known = np.isfinite(numbers)
        if lost := _without_gaps(values[~known]).notna().sum():
            self.cautions.append(
                f"{lost:,} values of {name!r} are not finite numbers and were left out, so that "
                "side effect may be understated."
            )
        return np.where(known, numbers, np.nan)

    def explain_repeats(self, rows: pd.DataFrame, outcome: str) -> None:
        """Say that repeated rows count as samples, and caution if they look like conditions."""
        steered = rows[rows["strength"] != 0]
        run = steered.groupby(["name", "strength", "control", "prompt"], sort=False).ngroup()
        if (most := int(np.bincount(run, minlength=1).max())) < 2:
            return
        self.notes.append(f"Up to {most} rows of a prompt and condition were averaged as samples.")
        if any(name in self.frame for name in _COUNTERS):
            return
        for position, name in enumerate(self.frame.columns):
            words = spelled(self.frame.iloc[steered.index, position])
            is_apart = not pd.DataFrame({"run": run, "word": words}).duplicated().any()
            if is_apart and len(set(words)) == most and name not in (outcome, *SIDE_EFFECTS):
                self.cautions.append(
                    f"Rows that differ in {excerpt(name)} were averaged as samples of one prompt. "
                    "If they are, call that column 'sample'. If not, analyse each value on its "
                    "own, or add it to the direction's name."
                )


def _without_gaps(values: pd.Series) -> pd.Series:
    words = pd.Series(spelled(values), dtype=object).str.strip()
    return words.where((words != "") & ~words.str.lower().isin(GAPS))


def _is_binary(values: pd.Series) -> bool:
    """Say whether a column holds truth values in any spelling, or exactly two other words."""
    words = _without_gaps(values).dropna().unique()
    if not len(words):
        return False
    if all(truth_value(word) in (0, 1) for word in words):
        return True
    return len(words) == 2 and bool(np.isnan(parse_numbers(words)).all())
