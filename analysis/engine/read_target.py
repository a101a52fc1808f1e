"""Read a column as a target, and find its kind where the values leave no doubt."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ...core.cells import as_text
from ...core.errors import ProbestatsError, check_choice
from ...core.methods import BINARY, CONTINUOUS, KINDS, MULTICLASS
from ...core.numbers import GAPS, as_numbers, doubtful_number
from ...core.schema import UNLABELLED
from ...core.table import TARGET_COLUMN
from ...core.text.messages import excerpt, listing
from . import columns
from .target import Classes, Numbers, Target

#: Whole numbers with no more values than this may be the names of classes.
_FEW_INTEGERS = 20
_MOST_CLASSES = 1000


def target_name(table: pd.DataFrame, name: str) -> str:
    """Follow ``label`` to the column of classes or numbers that was loaded as the label."""
    if name != "label" or TARGET_COLUMN not in table:
        return name
    named = table[TARGET_COLUMN].dropna().unique().tolist()
    if not named or (table["label"] != UNLABELLED).any():
        return name
    if len(named) > 1:
        raise ProbestatsError(
            f"The data sets have their labels in {listing(named)}. Name one with target= "
            "(--target)."
        )
    return str(named[0])


def read_target(name: str, column: pd.Series, kind: str | None) -> Target:
    """Read a column as a target of some kind; None finds the kind."""
    if kind is not None:
        check_choice("kind", kind, KINDS)
    if kind == BINARY:
        return Target.of_column(name, column)
    if column.dtype.kind in "mM" and kind != MULTICLASS:
        raise ProbestatsError(
            f"The column {excerpt(name)} holds dates or times. Add a column of numbers, such as "
            "the year."
        )
    given = column.where(~columns.missing(column))
    if kind == CONTINUOUS:
        return _numbers(name, given)
    try:
        return Target.of_column(name, column)
    except ProbestatsError:
        is_classes = kind == MULTICLASS or _holds_classes(name, given)
    return _classes(name, given) if is_classes else _numbers(name, given)


def with_class_names(name: str, column: pd.Series, names: list[str]) -> Classes:
    """Code a column by a probe's own classes, and refuse any other."""
    words = column.map(as_text).where(~columns.missing(column))
    codes = pd.Index(names).get_indexer(pd.Index(words))
    if len(unknown := words[codes < 0].dropna().unique()):
        raise ProbestatsError(
            f"The probe knows the classes {listing(names)}, and {excerpt(name)} also holds "
            f"{listing(unknown)}. Use the same words, or leave those cells empty."
        )
    return Classes(name, codes.astype(np.int8 if len(names) < 128 else np.int16), tuple(names))


def _holds_classes(name: str, given: pd.Series) -> bool:
    """Say whether more than two values are classes and not numbers; ask where it is unclear."""
    distinct = pd.Series(given[~_gaps(given)].unique(), dtype=object)
    numbers = as_numbers(distinct)
    # A column of numbers with a few words in it is still one, and reading it names those words.
    if (np.isnan(numbers) & ~distinct.map(as_text).str.fullmatch(r"[-+\d.,]+")).mean() >= 0.5:
        return True
    if not np.isfinite(numbers).all() or (numbers % 1).any():
        return False
    are_codes = numbers.min() in (0, 1) and np.ptp(numbers) + 1 == len(numbers) <= len(given) / 3
    if len(numbers) <= _FEW_INTEGERS or are_codes:
        raise ProbestatsError(
            f"The column {excerpt(name)} holds {len(numbers)} whole numbers from "
            f"{numbers.min():.0f} to {numbers.max():.0f}, which may be classes or amounts. Pass "
            "kind='multiclass' or kind='continuous' (--kind)."
        )
    return False


def _gaps(given: pd.Series) -> pd.Series:
    """Mark what is missing in a column of numbers."""
    return given.isna() | given.map(lambda cell: isinstance(cell, str) and cell.lower() in GAPS)


def _numbers(name: str, given: pd.Series) -> Numbers:
    values, column = as_numbers(given), f"The column {excerpt(name)}"
    if len(words := given[np.isnan(values) & ~_gaps(given)].unique()):
        texts = {as_text(cell) for cell in given[~_gaps(given)]}
        if doubt := doubtful_number(texts, points_are_decimal=False):
            raise ProbestatsError(
                f"{column} holds {excerpt(doubt)}, which could be thousands or a fraction. Write "
                "its numbers without marks for thousands."
            )
        raise ProbestatsError(
            f"{column} holds {listing(words, 5)}, where a continuous target needs a number. Leave "
            "those cells empty; or, if the values are classes, pass kind='multiclass' (--kind)."
        )
    if count := int(np.isinf(values).sum()):
        raise ProbestatsError(
            f"{column} is infinite in {count} of its rows, as the logarithm of 0 is. Give them "
            "a finite value, or leave those cells empty."
        )
    return Numbers(name, values)


def _classes(name: str, given: pd.Series) -> Classes:
    distinct = given.dropna().unique()
    if len(distinct) > _MOST_CLASSES:
        raise ProbestatsError(
            f"The column {excerpt(name)} has {len(distinct):,} different values, and the limit "
            f"for classes is {_MOST_CLASSES:,}. Name a column that many statements share."
        )
    words = pd.Series(sorted({as_text(value) for value in distinct}), dtype=object)
    numbers = as_numbers(words)
    if not np.isnan(numbers).any():
        words = words.iloc[np.argsort(numbers, kind="stable")]
    return with_class_names(name, given, words.tolist())
