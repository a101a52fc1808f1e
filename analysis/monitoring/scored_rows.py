"""What a monitor reads: the scores of a probe's result, or any tool's table of them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_blank, parse_list, truth_value
from ...core.errors import ProbestatsError, check_choice
from ...core.methods import require_binary
from ...core.result import is_out_of_fold, rows_of_tests
from ...core.schema import CORE_COLUMNS, UNLABELLED, table_of
from ...core.table import TEXT_HEADERS, as_table, find_column, header_key
from ...core.text.chat_columns import usual_columns
from ...core.text.conversations import IS_CONVERSATION, MESSAGES
from ...core.text.messages import excerpt, listing
from ...statements.readers.files import dataset_name, read_cells
from ...statements.readers.grids import Cells, Header
from ...statements.readers.tidying import tidy
from ...stores import open_store
from ...stores.backends.locate import is_store
from ...stores.format.ragged import OWNER, POOLING_RULES, Ragged
from ..engine import columns
from ..engine.options import Names
from ..engine.sample import Sample
from ..engine.select import select_rows
from ..engine.target import Target
from ..kernels.inference.units import Units
from ..probes.apply_probe import NO_ACCURACY, OTHER_ZERO

Scores: TypeAlias = xr.Dataset | pd.DataFrame | str | os.PathLike[str]
_KEPT = (*CORE_COLUMNS, MESSAGES, IS_CONVERSATION)
_PLACE = ("layer", "head")
#: What a monitor's result takes over from a probe's, besides the rows' own coordinates.
_CARRIED = ("score", "token_score", "direction", "intercept")


@dataclass(frozen=True)
class ScoredRows:
    """Rows with a target, and their ``score`` in a Dataset that may also have a ``layer``."""

    sample: Sample
    data: xr.Dataset
    pool: str | None
    #: Whether the scores are those of cross-validation on these rows.
    fitted: bool = False


def from_result(given: xr.Dataset, pool: str | None, level: float) -> ScoredRows:
    """Take up the scores, labels and groups of a result of `probe` or `apply_probe`."""
    if given.attrs.get("analysis") not in ("probe", "apply_probe") or "score" not in given:
        raise ProbestatsError(
            "A monitor needs scores: a result of apply_probe or probe, or a table of them."
        )
    require_binary(given.attrs, "A monitor")
    if given.sizes.get("head", 1) > 1:
        raise ProbestatsError("Select one head first, as in result.sel(layer=11, head=7).")
    given = rows_of_tests(given.squeeze("head") if "head" in given.dims else given)
    if "unit_code" not in given.coords:
        raise ProbestatsError("This result does not hold its rows' groups. Run apply_probe again.")
    parameters = given.attrs["parameters"]
    data = given[[name for name in _CARRIED if name in given]]
    rowwise = {"statement", "token", "layer"}
    dropped = [k for k, v in data.coords.items() if k not in _PLACE and rowwise.isdisjoint(v.dims)]
    data = data.drop_vars(dropped).drop_attrs()
    own = parameters.get("pool")
    if pool is not None and pool != own:
        check_choice("pool", pool, POOLING_RULES)
        if "token_score" not in data:
            raise ProbestatsError("These are not scores of tokens. Leave pool= (--pool) out.")
        tokens = Ragged.of(data)
        pooled = tokens.pool(data["token_score"].to_numpy()[tokens.index], pool)
        data["score"] = (data["score"].dims, pooled.astype(float))
    sample = Sample(
        table_of(given),
        Units(given["unit_code"].to_numpy()),
        given["unit"].item(),
        parameters["groups"],
        level,
        given.attrs | {"job": given.attrs.get("store_fingerprint")},
        None,
        Target.of_result(given),
        [one for one in given.attrs["caveats"] if not one.endswith((NO_ACCURACY, OTHER_ZERO))],
    )
    return ScoredRows(sample, data, pool or own, is_out_of_fold(given))


def from_table(
    given: pd.DataFrame | str | os.PathLike[str],
    *,
    score: str,
    target: str,
    flag: Any,
    by: str | None,
    groups: Names,
    pool: str | None,
    level: float,
) -> ScoredRows:
    """Read a table with a number, or a list of its tokens' numbers, in each row."""
    cells, name = _cells(given, score)
    frame = cells.frame.rename(columns=header_key).reset_index(drop=True)
    values = [
        _numbers(cell, cells.locate(row), score)
        for row, cell in enumerate(columns.column(frame, score, cells.source))
    ]
    labels = _target(columns.column(frame, target, cells.source), flag)
    frame = frame.drop(columns=[header_key(score), "label"], errors="ignore")
    if by is not None:
        frame["dataset"] = columns.column(frame, by, cells.source)
    if frame.columns.intersection(TEXT_HEADERS).empty and not any(usual_columns(frame.columns)):
        within = frame.groupby("layer").cumcount() if "layer" in frame else frame.index
        frame["text"] = [f"row {number}" for number in within]
    table = as_table(frame, source=cells.source, row_numbers=cells.row_numbers, dataset=name)
    table["label"] = labels.values
    rows, layers = _by_layer(table, values, cells.source)
    table = table.iloc[rows[0]].reset_index(drop=True)
    data = _scores([[values[row] for row in own] for own in rows], table, pool)
    data = data.assign_coords({k: ("statement", table[k].to_numpy()) for k in _KEPT if k in table})
    data = data.squeeze("layer") if layers is None else data.assign_coords(layer=layers)
    sample = select_rows(table, {}, groups, level).with_target(labels.subset(rows[0]))
    return ScoredRows(sample, data, (pool or "mean") if "token_score" in data else None)


def opened(scores: Scores) -> Scores:
    """Open a saved result; leave a table, or the path of one, as it is."""
    is_saved = isinstance(scores, str | os.PathLike) and is_store(scores)
    return open_store(scores) if is_saved else scores


def _cells(given: Any, score: str) -> tuple[Cells, str]:
    if isinstance(given, pd.DataFrame):
        cells, name = Cells(given, range(len(given)), "The table"), "data"
    elif isinstance(given, str | os.PathLike) and os.path.exists(path := os.path.expanduser(given)):
        read = read_cells(Path(path), Header((header_key(score),), "score"))
        cells, name = tidy(read, {*TEXT_HEADERS, "dataset", "group"}), dataset_name(Path(path))
    else:
        raise ProbestatsError(
            f"{excerpt(given, 200)} is no result, DataFrame or file of scores that can be read."
        )
    keys = [header_key(column) for column in cells.frame.columns]
    if twice := [key for key in keys if key and keys.count(key) > 1]:
        raise ProbestatsError(f"{cells.source} has two columns named {excerpt(twice[0])}.")
    if cells.frame.empty:
        raise ProbestatsError(f"{cells.source} holds no scores.")
    return cells, name


def _numbers(cell: Any, where: str, name: str) -> np.ndarray:
    """Return a cell's number as an array of no dimensions, or its list as one of one."""
    # As Python, "0,85" would be two numbers, and a spreadsheet's negative "(0.5)" a positive one.
    is_listed = isinstance(cell, str) and cell.lstrip().startswith("[")
    try:
        values = np.asarray(parse_list(cell) if is_listed else cell, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ProbestatsError(
            f"{where}: {excerpt(name)} must be a finite number, or a list of them such as "
            f"[0.1, 2]: got {'no value' if is_blank(cell) else excerpt(as_text(cell))}."
        )
    return values


def _target(column: pd.Series, flag: Any) -> Target:
    """Code the class to flag as 1, whatever its word."""
    given = column.map(as_text).where(~columns.missing(column))
    if flag is None:
        if given.nunique() > 2 and given.dropna().map(truth_value).isna().any():
            raise ProbestatsError(
                f"{excerpt(column.name)} holds {listing(given.dropna().unique(), 6)}. Name the one "
                "to catch with flag= (--flag); all others then count as harmless."
            )
        return check_named(Target.of_column(str(column.name), column))
    meant = given.map(lambda word: is_same_class(word, flag)).to_numpy(dtype=bool)
    if not meant.any():
        raise ProbestatsError(
            f"{excerpt(column.name)} has no {excerpt(flag)}, only "
            f"{listing(given.dropna().unique())}."
        )
    values = np.where(given.isna(), UNLABELLED, meant).astype(np.int8)
    others = " or ".join(given[values == 0].unique()) or "other"
    return Target(str(column.name), values, (others, as_text(flag)), as_text(flag))


def check_named(target: Target) -> Target:
    """Refuse to guess which of two words names what is to be caught."""
    if header_key(target.positive) not in ("1", "positive"):
        raise ProbestatsError(
            f"{excerpt(target.name)} holds {listing(target.class_names)}. Name the one to catch "
            "with flag= (--flag)."
        )
    return target


def is_same_class(word: Any, wanted: Any) -> bool:
    """Say whether two cells name one class, as 1 and "yes" do."""
    if truth_value(word) is not None:
        return truth_value(word) == truth_value(wanted)
    return not is_blank(word) and header_key(as_text(word)) == header_key(as_text(wanted))


def _by_layer(
    table: pd.DataFrame, values: list[np.ndarray], source: str
) -> tuple[list[np.ndarray], list[int] | None]:
    """Return the rows of each layer, if the table has a column for them."""
    name = find_column(table.columns, "layer_original")
    if name is None:
        return [np.arange(len(table))], None
    if table[name].dtype.kind != "i":
        raise ProbestatsError(f"{source}: the column 'layer' must hold whole numbers.")
    by_layer = table.groupby(name).indices
    keys = table[list(CORE_COLUMNS)].assign(size=[one.size for one in values]).to_numpy()
    rows = [np.asarray(own) for own in by_layer.values()]
    if not all(np.array_equal(keys[own], keys[rows[0]]) for own in rows):
        raise ProbestatsError(
            f"{source}: every layer needs the same rows in the same order. Sort the table, or "
            "monitor one layer at a time."
        )
    return rows, [int(str(layer)) for layer in by_layer]


def _scores(by_layer: list[list[np.ndarray]], table: pd.DataFrame, pool: str | None) -> xr.Dataset:
    """Pool any lists. A column ``tokens`` may give their texts."""
    flat = np.column_stack([np.hstack(values) for values in by_layer])
    data = xr.Dataset(coords={"statement": np.arange(len(table))})
    if not any(cell.ndim for cell in by_layer[0]):
        if pool is not None:
            raise ProbestatsError("No row has a list of scores to pool. Leave pool= (--pool) out.")
        return data.assign(score=(("statement", "layer"), flat))
    check_choice("pool", pool or "mean", POOLING_RULES)
    tokens = Ragged.adjacent([cell.size for cell in by_layer[0]])
    data = data.assign(
        score=(("statement", "layer"), tokens.pool(flat, pool or "mean")),
        token_score=(("token", "layer"), flat),
    ).assign_coords({OWNER: ("token", tokens.owners)})
    if "tokens" in table and table["tokens"].astype(str).str.startswith("[").all():
        data = data.assign_coords(token_text=("token", _token_texts(table, tokens.lengths)))
    return data


def _token_texts(table: pd.DataFrame, lengths: np.ndarray) -> np.ndarray:
    texts: list[str] = []
    for text, cell, length in zip(table["text"], table["tokens"], lengths, strict=True):
        words = parse_list(cell)
        if not isinstance(words, list) or len(words) != length:
            raise ProbestatsError(
                f"In {excerpt(text)}, 'tokens' must list a text for each of the {length} scores. "
                "Rename the column if it holds something else."
            )
        texts += map(as_text, words)
    return np.array(texts, dtype=object)
