"""Read the prompts to steer, which need no labels, and the columns of their answers."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import pandas as pd

from ... import statements
from ...core.cells import as_text, is_blank
from ...core.errors import ProbestatsError, ProbestatsWarning, warn
from ...core.schema import CORE_COLUMNS
from ...core.table import TEXT_HEADERS, as_table, find_column
from ...core.text.chat_columns import CHAT_HEADERS, PROMPT, usual_columns
from ...core.text.conversations import (
    ASSISTANT,
    MESSAGES,
    conversations_of,
    is_messages,
    transcript,
)
from ...core.text.messages import excerpt, listing
from ...statements.builtin.builtin_names import builtin_files
from ...statements.readers.grids import Header
from ...statements.readers.sources import Origin, Sources, read_sources

Prompts: TypeAlias = Sources | Sequence[Any]
#: What the column of prompts may be called, if the file has no statements or chats.
_PROMPT_HEADERS = (PROMPT, "question", "instruction")
#: The names by which a pair of answers is known: those of CAA's files, and shorter ones.
_PAIRS = (("answer_matching_behavior", "answer_not_matching_behavior"), ("matching", "other"))
_FILE_NAME = re.compile(r"\S+\.(csv|tsv|txt|jsonl?|parquet|arrow|xlsx?|gz)", re.IGNORECASE)


def load_prompts(sources: Prompts, *, text: str | None = None, **options: Any) -> pd.DataFrame:
    """Return a table of prompts. ``text`` and the ``options`` are those of `statements.load`."""
    given: Any = sources
    if isinstance(given, pd.DataFrame) and tuple(given.columns[:4]) == CORE_COLUMNS:
        return _without_replies(as_table(given))  # It was loaded, perhaps with its spaces kept.
    if isinstance(given, list | tuple) and given and all(map(_is_prompt, given)):
        given = pd.DataFrame({"text": list(given)})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).* has no labels", ProbestatsWarning)
        if not (text or options.get("response")):
            text = _prompt_column(given, options.get("encoding"), options.get("sheet"))
        return _without_replies(statements.load(given, text=text, **options))


def answer_columns(table: pd.DataFrame, answers: Sequence[str] | None, what: str) -> list[str]:
    """Find the columns of the matching and the other answer, and refuse a row without both."""
    if answers is None:
        answers = next((pair for pair in _PAIRS if set(pair) <= set(table)), None)
    if answers is None:
        raise ProbestatsError(
            f"{what} The columns are {listing(table.columns)}; a pair of answers is known as "
            f"{' or '.join(' and '.join(map(repr, pair)) for pair in _PAIRS)}."
        )
    names = [] if isinstance(answers, str) else [find_column(table, name) for name in answers]
    if len(names) != 2 or len(set(filter(None, names))) != 2:
        raise ProbestatsError(
            "answers must name two columns, with the answer that matches the behaviour and the "
            f"other one: got {answers!r}. The columns are {listing(table.columns)}."
        )
    for name in names:
        if (blank := table[name].map(is_blank)).any():
            raise ProbestatsError(
                f"The prompt {excerpt(table['text'][blank].iloc[0])} has no answer in "
                f"{excerpt(name)}. Fill it in or remove the row."
            )
    return list(map(str, names))


def _is_prompt(source: object) -> bool:
    """Tell a prompt or a chat from the name of a file, even of one that is missing."""
    if not isinstance(source, str):
        return is_messages(source)
    is_file = _FILE_NAME.fullmatch(source) or os.path.exists(os.path.expanduser(source))
    return not (is_file or source in builtin_files(".csv"))


def _prompt_column(sources: Sources, encoding: str | None, sheet: str | None) -> str | None:
    """Name the column of prompts, unless `statements.load` finds statements or chats itself."""
    header = Header((*TEXT_HEADERS, *CHAT_HEADERS, *_PROMPT_HEADERS), "text")

    def peek(origin: Origin) -> pd.DataFrame:
        with warnings.catch_warnings(action="ignore"):  # The file is read again.
            present = origin.cells(header, encoding, sheet).frame.columns
        known = [name for name in header.names if find_column(present, name)]
        listed, response = usual_columns(known)
        is_usual = set(known) & set(TEXT_HEADERS) or (listed and not response)
        column = None if is_usual else next((n for n in _PROMPT_HEADERS if n in known), None)
        return pd.DataFrame({"dataset": [origin.dataset], "column": [column]}, dtype=object)

    parts = read_sources(sources, builtin_files(".csv"), peek)
    own = [part["column"][0] for origin, part in parts if not origin.is_builtin]
    return own[0] if own else None


def _without_replies(table: pd.DataFrame) -> pd.DataFrame:
    """Take off the replies that end conversations, since the model is to write them."""
    table, n_answered = table.reset_index(drop=True), 0
    for row, chat in enumerate(conversations_of(table)):
        if chat is None or chat[-1]["role"] != ASSISTANT:
            continue
        while chat and chat[-1]["role"] == ASSISTANT:
            chat.pop()
        if not chat:
            raise ProbestatsError(
                f"The conversation {excerpt(table['text'][row])} has no prompt. Remove it."
            )
        table.loc[row, ["text", MESSAGES]] = transcript(chat), as_text(chat)
        n_answered += 1
    if n_answered:
        warn(
            f"{n_answered} of the conversations end in the assistant's reply. It is left out, and "
            "the model replies in its place."
        )
    return table
