"""Add a judge's scores to the replies of a steering run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_blank, truth_value
from ...core.errors import ProbestatsError, StoreError, warn
from ...core.files import PathLike, resolve
from ...core.numbers import GAPS, as_numbers
from ...core.schema import CORE_COLUMNS, OUTCOME_RANGE
from ...core.table import find_column, header_key
from ...core.text.messages import excerpt, listing
from ..backends import local
from ..io.open_store import open_store
from ..io.save import write_store
from .replies import REPLY_ID, identified

#: The attribute of a variable that names the judge which `steer` ran.
JUDGE = "judge"
_FIXED = (
    *(*CORE_COLUMNS, "row", "direction", "strength", "control_for", "sample", "activations"),
    *("kl", "reply", "reply_logprob", "reply_tokens", REPLY_ID, ""),
)


def add_scores(
    path: PathLike,
    table: pd.DataFrame | Mapping[str, Any],
    *,
    columns: str | Sequence[str] | None = None,
    outcome_range: Sequence[float] | None = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Add the scores that a judge gave to the table of `replies`, as variables of the store.

    An interruption changes all or nothing. `analysis.effects` tests a score with ``outcome=``.

    Parameters
    ----------
    path
        The folder of a finished store from `activations.steer`.
    table
        The judged replies, matched by their ``reply_id`` in any order. Replies that it leaves
        out, and empty cells, get no score.
    columns
        The columns of scores: numbers, true and false, or yes and no. By default all that hold
        such values. Names are put in lower case.
    outcome_range
        The least and the most that the judge could give, which intervals make use of.
    overwrite
        Replace scores of the same name.

    Returns
    -------
    xarray.Dataset
        The store with its new variables, opened.

    Examples
    --------
    >>> from probestats import activations, statements, stores
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> store = activations.extract(model, statements.load("cities").head(40), "run.zarr", layers=1)
    >>> _ = activations.steer(model, ["Rome is"], "s.zarr", store=store, controls=0, generate=4)
    >>> judged = stores.replies("s.zarr")
    >>> judged["length"] = judged["reply"].str.len()
    >>> stores.add_scores("s.zarr", judged)["length"].dims
    ('row',)
    """
    check_range(outcome_range)
    try:
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise ProbestatsError(f"The scores do not form a table ({error}).") from None
    if frame.index.name == REPLY_ID and REPLY_ID not in frame:
        frame = frame.reset_index()
    frame = frame.rename(columns=header_key).reset_index(drop=True)
    # A table's own row numbers are saved under no name.
    frame = frame.loc[:, [bool(name) and not name.startswith("unnamed: ") for name in frame]]
    if frame.columns.has_duplicates or REPLY_ID not in frame:
        raise ProbestatsError(
            f"The table needs the column {REPLY_ID!r} of stores.replies() ('probestats replies'), "
            f"and no column twice. It has {listing(frame.columns) or 'none'}."
        )
    ids = frame[REPLY_ID].map(lambda cell: "" if is_blank(cell) else header_key(cell))
    scores = {name: _scores(frame[name], ids) for name in _chosen(frame, columns)}
    judged = pd.DataFrame({REPLY_ID: ids, **scores})
    return write_scores(resolve(path), judged, outcome_range, None, overwrite=overwrite)


def write_scores(
    path: Path,
    judged: pd.DataFrame,
    bounds: Sequence[float] | None,
    judge: str | None,
    *,
    overwrite: bool,
) -> xr.Dataset:
    """Save columns of numbers, by their ``reply_id``, as variables of the store at ``path``."""
    with local.locked(path):
        store = open_store(path)
        ids = identified(store)[REPLY_ID]
        matched = _by_id(judged, set(ids)).reindex(ids)
        for name, column in matched.items():
            _check_free(store, name, overwrite)
            attributes = {} if judge is None else {JUDGE: judge}
            known = {} if bounds is None else {OUTCOME_RANGE: [float(end) for end in bounds]}
            store[name] = ("row", _checked(column, bounds), attributes | known)
            if name == "score":
                kept = {k: v for k, v in store.attrs.items() if k not in (JUDGE, OUTCOME_RANGE)}
                store.attrs = kept | attributes | known
        write_store(store, path)
    for name, n_missing in matched.isna().sum().items():
        if n_missing:
            warn(
                f"{n_missing} of the store's {len(ids)} rows have no {excerpt(name)}. If the judge "
                "skipped the replies that steering broke, the rest flatter the direction."
            )
    return open_store(path)


def check_name(name: str, option: str = "A score's name") -> None:
    """Refuse a name that the run itself uses."""
    if name in _FIXED:
        raise ProbestatsError(f"{option} cannot be {excerpt(name)}, which the run uses. Rename it.")


def check_range(bounds: Sequence[float] | None) -> None:
    """Refuse anything but two rising numbers, or None."""
    ends = np.ravel([0, 1] if bounds is None else bounds)
    if ends.dtype.kind not in "iuf" or len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
        raise ProbestatsError(
            f"outcome_range must be the least and the most score, such as (0, 10): got {bounds}."
        )


def _chosen(frame: pd.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    own = [name for name in frame if name not in (REPLY_ID, "text", "reply")]
    if columns is None:
        # One score is enough: a column with a stray word is then refused, and not passed over.
        names = [name for name in own if np.isfinite(_numbers(frame[name])).any()]
        if not names:
            raise ProbestatsError(
                f"The table has no column of scores. Beside the replies it has "
                f"{listing(own) or 'none'}; add one of numbers, true and false, or yes and no."
            )
        return names
    wanted = [columns] if isinstance(columns, str) else list(columns)
    if absent := [name for name in wanted or [""] if not find_column(own, name)]:
        raise ProbestatsError(
            f"The table has no column {listing(absent)}. Beside the replies "
            f"it has {listing(own) or 'none'}."
        )
    return list(map(header_key, wanted))


def _numbers(cells: pd.Series) -> np.ndarray:
    """Read numbers, and truth values as 1 and 0. Any other cell is NaN."""
    trimmed = cells.astype(object).map(lambda c: c.strip() if isinstance(c, str) else c)
    words = trimmed.map(lambda cell: truth_value(cell) if as_text(cell).isalpha() else None)
    numbers = as_numbers(trimmed.where(words.isna() & ~trimmed.map(is_blank)))
    return np.where(words.isna(), numbers, words.astype(float))


def _scores(cells: pd.Series, ids: pd.Series) -> np.ndarray:
    numbers = _numbers(cells)
    for row in np.flatnonzero(~np.isfinite(numbers)):
        if not (is_blank(cells[row]) or header_key(cells[row]) in GAPS):
            raise ProbestatsError(
                f"The reply {excerpt(ids[row])} has {excerpt(cells[row])} in "
                f"{excerpt(cells.name)}, which is not clearly a finite number. Correct or empty "
                "the cell, or name the columns of scores with columns= (--column)."
            )
    return numbers


def _by_id(judged: pd.DataFrame, known: set[str]) -> pd.DataFrame:
    """Return one row for each id. Lines that repeat one must agree, where they have a score."""
    scored = judged.set_index(REPLY_ID).dropna(how="all")
    if unknown := [one for one in scored.index.unique() if one not in known]:
        raise ProbestatsError(
            f"{len(unknown)} of the table's ids are not in this store: {listing(unknown, 3)}. "
            "Check that the replies came from it, and that every score has its reply_id."
        )
    by_id = scored.groupby(level=0)
    if (twice := by_id.nunique().gt(1).any(axis="columns")).any():
        raise ProbestatsError(
            f"The reply {excerpt(twice.idxmax())} is scored twice, differently. Keep one score, "
            "such as the mean, or give each judge a column."
        )
    return by_id.first()


def _check_free(store: xr.Dataset, name: str, overwrite: bool) -> None:
    check_name(name)
    if name in store.coords:
        raise ProbestatsError(
            f"{excerpt(name)} is a column of the prompts. Rename the scores, or name the columns "
            "of scores with columns= (--column)."
        )
    if name in store.data_vars and not overwrite:
        raise StoreError(
            f"The store already has {excerpt(name)}. Give the new scores another name, or pass "
            "overwrite=True (--overwrite)."
        )


def _checked(column: pd.Series, bounds: Sequence[float] | None) -> np.ndarray:
    if column.isna().all():
        raise ProbestatsError(f"No reply has a score in {excerpt(column.name)}. Nothing was added.")
    if bounds is not None and len(outside := column[(column < bounds[0]) | (column > bounds[1])]):
        raise ProbestatsError(
            f"The reply {excerpt(outside.index[0])} has {outside.iloc[0]:g} in "
            f"{excerpt(column.name)}, outside the outcome_range {bounds[0]:g} to {bounds[1]:g}. "
            "Correct one of them; the replies are saved."
        )
    return np.array(column, dtype=float)
