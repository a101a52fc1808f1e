"""Find the conversations among a file's columns: lists of messages, or prompts with responses."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import partial
from typing import Any

from ..cells import as_text, is_blank, truth_value
from ..errors import ProbestatsError
from .conversations import (
    ASSISTANT,
    IS_CONVERSATION,
    MESSAGES,
    SYSTEM,
    USER,
    Message,
    is_messages,
    read_messages,
)

_LISTS = (MESSAGES, "conversations", "conversation")
_RESPONSES = ("response", "completion")
#: A header with one of these names is that of a table of conversations.
CHAT_HEADERS = (*_LISTS, *_RESPONSES)
PROMPT = "prompt"

Columns = dict[str, list[Any]]
Chats = list[list[Message] | None]


def marked_chats(columns: Columns, locate: Callable[[int], str]) -> Chats | None:
    """Read the conversations of a table that probestats made, if this is one."""
    if not {MESSAGES, IS_CONVERSATION} <= set(columns):
        return None
    cells = columns.pop(MESSAGES)
    marks = [truth_value(mark) == 1 for mark in columns.pop(IS_CONVERSATION)]
    read = partial(_in_row, read_messages, locate)
    return [read(row, cell) if marks[row] else None for row, cell in enumerate(cells)]


def usual_columns(columns: Container[str]) -> tuple[str | None, str | None]:
    """Name the column of messages, or those of prompts and responses, by their usual names."""
    if listed := next((name for name in _LISTS if name in columns), None):
        return listed, None
    response = next((name for name in _RESPONSES if name in columns), None)
    return (PROMPT, response) if response and PROMPT in columns else (None, None)


def listed_chats(
    columns: Columns, name: str, locate: Callable[[int], str], *, every: bool
) -> Chats:
    """Read the cells of a column that hold messages. With ``every``, all must."""
    read = partial(_in_row, read_messages, locate)
    chats = [
        read(row, cell) if every or is_messages(cell) else None
        for row, cell in enumerate(columns[name])
    ]
    return _with_system(chats, columns)


def paired_chats(
    columns: Columns, prompt: str, response: str, locate: Callable[[int], str]
) -> Chats:
    """Join each prompt with its response. Either may be a text or a list of messages."""

    def joined(cells: tuple[Any, Any]) -> list[Message]:
        turns: list[Message] = []
        for role, name, cell in zip((USER, ASSISTANT), (PROMPT, "response"), cells, strict=True):
            if is_blank(cell):
                raise ProbestatsError(f"the {name} is empty. Fill it in or remove the row.")
            turns += read_messages(
                cell if is_messages(cell) else [{"role": role, "content": as_text(cell)}]
            )
        return turns

    pairs = enumerate(zip(columns[prompt], columns[response], strict=True))
    return _with_system([_in_row(joined, locate, row, pair) for row, pair in pairs], columns)


def _with_system(chats: Chats, columns: Columns) -> Chats:
    """Begin each chat with its row's text in the column ``system``, unless it has its own."""
    prompts = columns.get(SYSTEM, [None] * len(chats))
    return [
        read_messages([{"role": SYSTEM, "content": prompt}]) + chat
        if chat and isinstance(prompt, str) and prompt.strip() and chat[0]["role"] != SYSTEM
        else chat
        for chat, prompt in zip(chats, prompts, strict=True)
    ]


def _in_row(
    read: Callable[[Any], list[Message]], locate: Callable[[int], str], row: int, cell: Any
) -> list[Message]:
    try:
        return read(cell)
    except ProbestatsError as error:
        raise ProbestatsError(f"{locate(row)}: {error}") from None
    except RecursionError:
        raise ProbestatsError(f"{locate(row)}: the messages are nested too deeply.") from None
