"""Read a table of predictions and outcomes: a store, a result, a file or a DataFrame."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_blank, stray_letter, truth_value
from ...core.errors import ProbestatsError
from ...core.numbers import GAPS, could_be_thousands, doubtful_number, parse_numbers
from ...core.schema import UNLABELLED, table_of
from ...core.table import find_column, header_key, with_commas
from ...core.text.messages import excerpt, listing
from ...statements.readers.files import read_cells
from ...statements.readers.grids import Header
from ...statements.readers.tidying import tidy
from ..engine import columns
from ..engine.options import Names, Seed, as_seed
from ..engine.sample import Sample
from ..engine.select import select_rows
from .sources import Outcomes, attributes_of, opened

#: The condition of a question that is asked with nothing added to its prompt.
PLAIN = "none"
#: What stands for the text and the group of a row that has neither.
NUMBERED = r"row \d+"
_ROUNDING = 1e-6
_PERCENT = "If these are percentages, divide them by 100 or write them with %."


@dataclass(frozen=True)
class Predictions:
    """Rows with the columns ``text``, ``dataset`` and ``group``, indexed by their row numbers."""

    table: pd.DataFrame
    source: str
    #: The attributes of the store that they came from; empty for a file or a DataFrame.
    origin: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def has(self, name: str) -> bool:
        """Say whether there is such a column."""
        return find_column(self.table.columns, name) is not None

    def column(self, name: str) -> pd.Series:
        """Return a column by name, in any letter case."""
        return columns.column(self.table, name, self.source)

    def words(self, name: str) -> pd.Series:
        """Return a column as text, with "" for missing."""
        return self.column(name).map(lambda value: "" if is_blank(value) else as_text(value))

    def numbers(self, name: str, *, small: bool = False) -> np.ndarray:
        """Return a column as floats, with NaN for missing; "85%" is 0.85.

        In a column of ``small`` values, a comma cannot be a thousands separator.
        """
        values = self.column(name)
        if values.dtype.kind in "fiub":
            numbers = values.to_numpy(dtype=float, na_value=np.nan)
        else:
            spelled = self.words(name).str.strip()
            missing = spelled.str.lower().isin(GAPS | {""})
            doubt = doubtful_number(set(spelled[~missing]), points_are_decimal=False)
            thousands = (spelled.map(could_be_thousands) | (spelled == doubt)) & (not small)
            self.refuse(thousands, name, "could be thousands or a fraction. Leave the mark out.")
            numbers = parse_numbers(spelled)
            self.refuse(np.isnan(numbers) & ~missing, name, "is not a number.")
        self.refuse(np.isinf(numbers), name, "is not finite.")
        return np.asarray(numbers)

    def probabilities(self, name: str) -> np.ndarray:
        """Return a column of probabilities, with NaN for missing."""
        values = self.numbers(name, small=True)
        percent = not ((values < 0) | (values > 100)).any()
        advice = _PERCENT if percent else "Give probabilities, not logits or log-probabilities."
        outside = (values < -_ROUNDING) | (values > 1 + _ROUNDING)
        self.refuse(outside, name, f"lies outside [0, 1]. {advice}")
        return np.asarray(values.clip(0, 1))

    def outcomes(self, name: str) -> np.ndarray:
        """Return a column as 1, 0, or NaN for missing."""
        spelled = self.words(name).str.strip()
        meanings = {word: truth_value(word) if word else UNLABELLED for word in spelled.unique()}
        meanings[stray_letter(meanings)] = None
        values = spelled.map(meanings).to_numpy(dtype=float, na_value=np.nan)
        advice = "Use 1/0, true/false or yes/no, or leave it empty."
        self.refuse(np.isnan(values), name, f"is neither right nor wrong. {advice}")
        # In our stores -1 is unlabelled; elsewhere it often means wrong.
        if not self.origin and 0 not in values:
            minus = (values == UNLABELLED) & (spelled != "")
            self.refuse(minus, name, "could mean wrong or missing. Write 0, or leave it empty.")
        return np.asarray(np.where(values == UNLABELLED, np.nan, values))

    def refuse(self, faulty: np.ndarray | pd.Series, name: str, message: str) -> None:
        """Name the first faulty row, if there is one."""
        if np.any(faulty):
            position = int(np.argmax(faulty))
            raise ProbestatsError(
                f"{self.source}, row {self.table.index[position]}: "
                f"{excerpt(self.column(name).iloc[position])} in {excerpt(name)} {message}"
            )

    def rows(self, keep: np.ndarray | pd.Series) -> Predictions:
        """Return the rows of a mask."""
        return replace(self, table=self.table[np.asarray(keep)])

    def of(self, datasets: Names) -> Predictions:
        """Return the rows of the named data sets; by default all."""
        if datasets is None:
            return self
        known = self.table["dataset"]
        wanted = with_commas(np.atleast_1d(datasets).tolist(), known.unique())
        if not wanted or set(wanted) - set(known):
            raise ProbestatsError(
                f"datasets cannot be {listing(wanted) or 'empty'}. "
                f"There are {listing(known.unique())}."
            )
        return self.rows(known.isin(wanted))

    def assign(self, **added: object) -> Predictions:
        """Return the table with further columns."""
        return replace(self, table=self.table.assign(**added))

    def without(self, missing: np.ndarray, what: str) -> Predictions:
        """Leave out rows that lack ``what``, and note how many."""
        if missing.all():
            raise ProbestatsError(f"{self.source}: every row lacks {what}.")
        note = f"{missing.sum()} of {len(missing)} rows lack {what} and were left out."
        return replace(self.rows(~missing), notes=(*self.notes, *[note] * bool(missing.any())))

    def plain(self) -> Predictions:
        """Return the rows of questions that were asked with no source or hint."""
        if "condition" not in self.table or PLAIN not in set(self.table["condition"]):
            return self
        return self.rows(self.table["condition"] == PLAIN)

    def questions(self) -> pd.MultiIndex:
        """Identify the question of each row."""
        names = [name for name in ("question", "question_id") if self.has(name)] or ["text"]
        spelled = sum(map(self.words, names[1:]), self.words(names[0]) + "\n")
        if spelled.str.strip().str.fullmatch(NUMBERED + "|").any():
            raise ProbestatsError(
                f"{self.source} must name the question of every row, so that rows can be paired. "
                "Give it a column 'question' or 'question_id'."
            )
        return pd.MultiIndex.from_arrays([self.table["dataset"], spelled])

    def sample(self, groups: Names, confidence_level: float, rng: Seed = 0) -> Sample:
        """Return the rows with their units, as every analysis needs them."""
        table = self.table.reset_index(drop=True)
        sample = select_rows(table, self.origin, groups, confidence_level, seed=as_seed(rng))
        for note in self.notes:
            sample.caution(note)
        return sample

    def describe(self) -> dict[str, str]:
        """Return what a result records of how the predictions were made."""
        keys = ("mode", "form", "samples_from")
        return {key: self.origin[key] for key in keys if key in self.origin}


def read_predictions(
    data: Outcomes, headers: Collection[str], datasets: Names = None, labels: Collection[str] = ()
) -> Predictions:
    """Read any table that has one of ``headers``. Rows about one ``question`` form a group.

    The columns in ``labels`` name things, so they stay as they were typed.
    """
    source = opened(data)
    if isinstance(source, Path):
        cells = read_cells(source, Header([header_key(name) for name in headers]))
        names = ("text", "question", "dataset", "group", "condition", *labels)
        cells = tidy(cells, set(map(header_key, names)))
        frame, name = cells.frame.set_axis(list(cells.row_numbers)), str(source)
    elif isinstance(source, xr.Dataset):
        if "statement" not in source.dims:
            raise ProbestatsError("This store has no rows of predictions. Pass one from elicit().")
        frame, name = table_of(source), "The store"
    else:
        frame, name = source.reset_index(drop=True), "The table"
    if frame.empty:
        raise ProbestatsError(f"{name} has no rows.")
    keys = [header_key(column) for column in frame.columns]
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        raise ProbestatsError(f"{name} has two columns named {excerpt(twice[0])}. Rename one.")
    predictions = Predictions(frame.set_axis(keys, axis="columns"), name, attributes_of(source))

    def first_of(names: Sequence[str], default: pd.Series) -> pd.Series:
        for column in reversed(
            [predictions.words(name) for name in names if predictions.has(name)]
        ):
            default = column.where(column != "", default)
        return default

    numbered = pd.Series([f"row {row}" for row in frame.index], index=frame.index)
    predictions = predictions.assign(
        text=first_of(("text", "question", "question_id"), numbered),
        group=first_of(("group", "question", "question_id", "text"), numbered),
        dataset=first_of(("dataset",), pd.Series("data", index=frame.index)),
    )
    return predictions.of(datasets)
