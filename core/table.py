"""The statement table: one definition for files, DataFrames, extraction and stores."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .cells import as_text, is_blank, plain_column, stray_letter, truth_value
from .errors import ProbestatsError
from .numbers import parse_numbers
from .schema import CORE_COLUMNS, GROUP_COLUMNS, RESERVED, UNLABELLED
from .text import chat_columns
from .text.conversations import IS_CONVERSATION, MESSAGES, prompt_name, transcript
from .text.label_names import LABEL_AS_GIVEN, LABEL_COLUMN
from .text.messages import excerpt, listing

TEXT_HEADERS = ("text", "statement")
#: Where the labels are classes or numbers, which ``label`` cannot hold: the column that has them.
TARGET_COLUMN = "target_column"
#: A value in fewer rows than this, among true and false ones, is a slip and not a class.
_LEAST_CLASS = 3
_THIRD_KIND = "To leave out labels of a third kind, name them with unlabelled= (--unlabelled)."

Columns = dict[str, list[Any]]
Locate = Callable[[int], str]


def row_keys(table: pd.DataFrame) -> pd.Series:
    """Return what identifies each statement within its data set, wherever rows are matched."""
    return table["text"]


def header_key(name: object) -> str:
    """Return a header without its letter case and outer spaces."""
    return str(name).strip().lower()


def find_column(names: Iterable[Any], wanted: str) -> str | None:
    """Find a column by its exact name or, failing that, in any letter case."""
    available = [str(name) for name in names]
    if wanted in available:
        return wanted
    return next((name for name in available if header_key(name) == header_key(wanted)), None)


def free_name(name: str, taken: Collection[str]) -> str:
    """Return the name under which a displaced column is kept."""
    while name in taken:
        name += "_original"
    return name


def as_table(
    frame: pd.DataFrame,
    *,
    source: str = "the table",
    row_numbers: Sequence[int] | None = None,
    dataset: str = "data",
    text: str | None = None,
    response: str | None = None,
    label: str | None = None,
    positive: str | None = None,
    unlabelled: Collection[str] = (),
    group: Sequence[str] = (),
) -> pd.DataFrame:
    """Give a frame the columns ``text``, ``label``, ``dataset`` and ``group``, and keep the rest.

    ``source`` and ``row_numbers`` locate a fault in messages. Applying this to its own output
    changes nothing.
    """
    if not isinstance(frame, pd.DataFrame):
        raise ProbestatsError(
            f"The statements must be a DataFrame, not a {type(frame).__name__}. "
            "statements.load() makes one from files and built-in names."
        )
    if not len(frame):
        raise ProbestatsError(f"{source} holds no statements.")

    def locate(position: int) -> str:
        return f"{source}, row {position if row_numbers is None else row_numbers[position]}"

    columns = _columns(frame, source)
    check_unicode(columns, locate)
    texts, own_groups = _take_texts(columns, text, response, source, locate)
    label_column = _named(columns, label, source) if label else "label"
    if label and positive is None and has_many_values(columns[label_column], unlabelled):
        _set_aside(columns, label_column, unlabelled)
        label_column = "label"
        cells = [None] * len(texts)
    else:
        cells = columns.get(label_column, [None] * len(texts))
    labels = _labels(
        cells,
        locate,
        positive=positive,
        unlabelled=unlabelled,
        own_table={"dataset", "group"} <= set(columns),
    )
    names = texts_or_defaults(columns.pop("dataset", None), [dataset] * len(texts))
    groups = texts_or_defaults(columns.get("group"), own_groups)
    units = [_named(columns, name, source) for name in group]
    if units:
        groups = _regroup(columns, units, groups)
    if label_column == "label":
        words = columns.pop("label", None)
        if words and positive is not None and truth_value(positive) is None:
            label_column = free_name(LABEL_AS_GIVEN, columns)
            columns[label_column] = words
    if label_column != "label":
        _displace(columns, LABEL_COLUMN)
        columns[LABEL_COLUMN] = [label_column] * len(texts)
    if units in ([], ["group"]):
        columns.pop("group", None)

    table: dict[str, Any] = {"text": texts, "label": labels, "dataset": names, "group": groups}
    for name, values in columns.items():
        displaced = name in (*CORE_COLUMNS, *RESERVED)
        table[free_name(name, {*columns, *table}) if displaced else name] = plain_column(values)
    return pd.DataFrame(table)


def concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack tables; a column that one of them lacks is missing in its rows."""
    # As objects, so that pandas rounds no integer to fit another table's floats or gaps.
    stacked = pd.concat([table.astype(object) for table in tables])
    columns = {name: plain_column(values) for name, values in stacked.items()}
    return pd.DataFrame(columns).astype({"label": np.int8})


def check_unicode(columns: Columns, locate: Locate) -> None:
    """Refuse text with a lone surrogate, which JSON can spell but no file can hold."""
    for name, values in columns.items():
        for position, value in enumerate(values):
            if isinstance(value, str) and not value.isascii():
                try:
                    value.encode()
                except UnicodeEncodeError:
                    raise ProbestatsError(
                        f"{locate(position)}: {excerpt(value)} in the column {excerpt(name)} "
                        "holds half of a Unicode character. Repair or remove it."
                    ) from None


def texts_or_defaults(values: list[Any] | None, defaults: list[str]) -> list[str]:
    """Spell a column as text, with a row's default where its cell, or the column, is missing."""
    pairs = zip(values or defaults, defaults, strict=True)
    return [default if is_blank(value) else as_text(value) for value, default in pairs]


def _columns(frame: pd.DataFrame, source: str) -> Columns:
    index_names = [name for name in frame.index.names if name not in (None, *frame.columns)]
    if index_names:
        frame = frame.reset_index(level=index_names)
    keys = [header_key(name) for name in frame.columns]
    columns: Columns = {}
    for position, (key, original) in enumerate(zip(keys, frame.columns, strict=True)):
        name = key or f"column_{position + 1}"
        if key and keys.count(key) > 1:
            name = str(original)
            if key in (*CORE_COLUMNS, *TEXT_HEADERS) or name in columns:
                raise ProbestatsError(
                    f"{source} has two columns named {excerpt(key)}. Rename or remove one."
                )
        columns[name] = frame.iloc[:, position].tolist()
    return columns


def _named(columns: Columns, wanted: str, source: str) -> str:
    name = find_column(columns, wanted)
    if name is None:
        raise ProbestatsError(
            f"{source} has no column {excerpt(wanted)}. Its columns are {listing(columns)}."
        )
    return name


def _take_texts(
    columns: Columns, text: str | None, response: str | None, source: str, locate: Locate
) -> tuple[list[str], list[str]]:
    """Take the statements or conversations out of the columns; return texts and default groups."""
    chats = None if text or response else chat_columns.marked_chats(columns, locate)
    is_unnamed = not (text or response or chats or any(name in columns for name in TEXT_HEADERS))
    if is_unnamed:
        text, response = chat_columns.usual_columns(columns)
    if response:
        pair = (_named(columns, name, source) for name in (text or chat_columns.PROMPT, response))
        chats = chat_columns.paired_chats(columns, next(pair), next(pair), locate)
        cells: list[Any] = [None] * len(chats)
    elif chats and "text" not in columns:
        cells = [None] * len(chats)
    else:
        name = _text_column(columns, text, source)
        chats = chats or chat_columns.listed_chats(columns, name, locate, every=is_unnamed)
        cells = columns.pop(name)
    pairs = list(zip(chats, cells, strict=True))
    texts = _texts([transcript(chat) if chat else cell for chat, cell in pairs], locate)
    if any(chats):
        for name in {MESSAGES, IS_CONVERSATION} & set(columns):
            columns[free_name(name, columns)] = columns.pop(name)
        columns[MESSAGES] = [chat and as_text(chat) for chat in chats]
        columns[IS_CONVERSATION] = [chat is not None for chat in chats]
        check_unicode({MESSAGES: columns[MESSAGES]}, locate)
    named = zip(chats, texts, strict=True)
    return texts, [prompt_name(chat) if chat else text for chat, text in named]


def _text_column(columns: Columns, wanted: str | None, source: str) -> str:
    if wanted:
        return _named(columns, wanted, source)
    present = [name for name in TEXT_HEADERS if name in columns]
    if not present:
        raise ProbestatsError(
            f"{source} has no column 'statement' or 'text', nor 'messages', nor 'prompt' with "
            f"'response'. Its columns are {listing(columns)}. "
            "Name the one that holds the statements with text= (--text)."
        )
    if len(present) > 1 and columns["text"] != columns["statement"]:
        raise ProbestatsError(
            f"{source} has both a 'text' and a 'statement' column, and they differ. "
            "Name the one to use with text= (--text)."
        )
    return present[0]


def _texts(values: list[Any], locate: Locate) -> list[str]:
    for position, value in enumerate(values):
        if is_blank(value):
            raise ProbestatsError(
                f"{locate(position)}: the statement is empty. Fill it in or remove the row."
            )
    return [as_text(value) for value in values]


def label_key(value: Any) -> str:
    """Spell a label so that letter case does not count, nor the ".0" of a whole number."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", header_key(as_text(value)))


def has_many_values(values: Iterable[Any], unlabelled: Collection[str] = ()) -> bool:
    """Say whether labels are numbers or more than two classes, and not two with a slip."""
    left_out = set(map(label_key, unlabelled))
    counts = Counter(header_key(as_text(value)) for value in values if not is_blank(value))
    counts = Counter({word: n for word, n in counts.items() if label_key(word) not in left_out})
    others = Counter({word: n for word, n in counts.items() if truth_value(word) is None})
    are_few = max(others.values(), default=0) < _LEAST_CLASS and 2 * others.total() < counts.total()
    # Amounts can be 0 or 1 in most rows.
    are_amounts = len(others) > 1 and np.isfinite(parse_numbers(others)).sum() > 1
    return len(counts) > 2 and bool(are_amounts or not are_few)


def _set_aside(columns: Columns, name: str, unlabelled: Collection[str]) -> None:
    """Keep labels that are classes or numbers in a column of their own, and point to it."""
    left_out, values = set(map(label_key, unlabelled)), columns[name]
    if name in (*CORE_COLUMNS, *RESERVED):
        kept = columns[name] if name == "group" else columns.pop(name)
        name = free_name(name, {*columns, name})
        columns[name] = kept
    if left_out:
        columns[free_name(name, columns)] = values
        columns[name] = [None if label_key(v) in left_out else v for v in values]
    _displace(columns, "label", TARGET_COLUMN)
    columns[TARGET_COLUMN] = [name] * len(values)


def _displace(columns: Columns, *names: str) -> None:
    """Keep a user's columns of these names under other ones."""
    for name in names:
        if name in columns:
            columns[free_name(name, columns)] = columns.pop(name)


def _labels(
    values: list[Any],
    locate: Locate,
    *,
    positive: str | None,
    unlabelled: Collection[str],
    own_table: bool,
) -> np.ndarray:
    left_out = set(map(label_key, unlabelled))
    given = {
        position: as_text(value)
        for position, value in enumerate(values)
        if not is_blank(value) and not (left_out and label_key(value) in left_out)
    }
    labels = np.full(len(values), UNLABELLED, dtype=np.int8)
    if positive is not None:
        labels[list(given)] = _against_positive(given, positive, locate)
        return labels
    distinct = dict.fromkeys(given.values())
    meanings = {word: truth_value(word) for word in distinct} | {stray_letter(distinct): None}
    for position, word in given.items():
        if (meaning := meanings[word]) is None:
            raise ProbestatsError(
                f"{locate(position)}: the label {excerpt(word)} is neither true nor false; the "
                f"labels are {listing(distinct, 6)}. Use 1/0, true/false or yes/no. For two other "
                f"words, name the one that means 1 with positive= (--positive). {_THIRD_KIND} "
                "For numbers, or more than two classes, name the column with label= (--label)."
            )
        labels[position] = meaning
    # Elsewhere -1 often means false. Only our own tables, or a 0 beside it, settle its meaning.
    minus = [position for position in given if labels[position] == UNLABELLED]
    if minus and not own_table and 1 in labels and 0 not in labels:
        raise ProbestatsError(
            f"{locate(minus[0])}: the label -1 could mean false or unlabelled. If it means false, "
            "pass positive='1' (--positive 1); if unlabelled, leave the cell empty."
        )
    return labels


def _against_positive(given: dict[int, Any], positive: str, locate: Locate) -> list[bool]:
    wanted = header_key(as_text(positive))
    words = {position: header_key(as_text(value)) for position, value in given.items()}
    others: list[str] = []
    for position, word in words.items():
        if word != wanted and word not in others:
            others.append(word)
        if len(others) > 1:
            raise ProbestatsError(
                f"{locate(position)}: with {excerpt(positive)} as the positive label, both "
                f"{listing(others)} would be negative. Check the spelling. {_THIRD_KIND}"
            )
    return [word == wanted for word in words.values()]


def _regroup(columns: Columns, units: list[str], defaults: list[str]) -> list[str]:
    cells = zip(*(columns[name] for name in units), strict=True)
    joined = [
        " & ".join(sorted(as_text(value) for value in row if not is_blank(value))) for row in cells
    ]
    if len(units) > 1:
        columns[GROUP_COLUMNS] = [json.dumps(units)] * len(defaults)
    elif units != ["group"]:
        columns.pop(GROUP_COLUMNS, None)
    return texts_or_defaults(joined, defaults)


def with_commas(wanted: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """Join again the parts of a known name that the command line has split at its commas."""
    names, known = list(wanted), list(known)
    for name in (name for name in known if isinstance(name, str) and "," in name):
        parts = [part.strip() for part in name.split(",")]
        for start in range(len(names)):
            if names[start : start + len(parts)] == parts and not set(parts) <= set(known):
                names[start : start + len(parts)] = [name]
    return names
