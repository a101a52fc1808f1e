"""Conversations: lists of messages as users save them, and as a table of statements holds them.

A conversation's row has its messages as JSON in ``messages``, a transcript in ``text``, and
``is_conversation`` set. That mark tells it from a statement that has a column of the same name.
"""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..cells import as_text, is_blank, parse_list, truth_value
from ..errors import ProbestatsError
from ..schema import short_hash
from .messages import excerpt, listing, shorten

MESSAGES, IS_CONVERSATION = "messages", "is_conversation"
USER, ASSISTANT, SYSTEM = "user", "assistant", "system"
#: The roles that chat templates know, and ShareGPT's names for them.
_ROLES = {
    **{role: role for role in (SYSTEM, "developer", USER, ASSISTANT, "tool", "ipython")},
    **{"human": USER, "gpt": ASSISTANT, "model": ASSISTANT, "observation": "tool"},
}
_SHAREGPT_KEYS = {"from": "role", "value": "content"}
_WRITTEN_OUT = re.compile(
    r"""\s*(?:\{\s*["']\w+["']\s*:\s*)?\[\s*\{[^{}]*"""
    r"""["'](?:role|from)["']\s*:\s*["'](?:system|user|assistant|human|gpt)["']"""
)
_EXAMPLE = '[{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]'

Message = dict[str, Any]


def is_messages(cell: Any) -> bool:
    """Say whether a cell is a list of chat messages, or such a list written out."""
    if isinstance(cell, str):
        return bool(_WRITTEN_OUT.match(cell))
    listed = isinstance(cell, list | tuple | np.ndarray) and len(cell) > 0
    return listed and isinstance(cell[0], Mapping) and not {"role", "from"}.isdisjoint(cell[0])


def read_messages(cell: Any) -> list[Message]:
    """Return a cell's messages with the usual keys and roles. Errors do not name the row."""
    given = _plain(parse_list(cell) if isinstance(cell, str) else cell)
    if isinstance(given, dict) and len(given) == 1:
        given = next(iter(given.values()))
    if is_blank(given) or given == []:
        raise ProbestatsError("the conversation is empty. Fill it in or remove the row.")
    if not isinstance(given, list) or not all(isinstance(one, dict) for one in given):
        raise ProbestatsError(f"{excerpt(as_text(given))} is not a list such as {_EXAMPLE}.")
    return [_message(one, number) for number, one in enumerate(given, start=1)]


def conversations_of(table: pd.DataFrame) -> list[list[Message] | None]:
    """Return each row's messages, or None for a bare statement."""
    if not {MESSAGES, IS_CONVERSATION} <= set(table):
        return [None] * len(table)
    pairs = zip(table[MESSAGES], table[IS_CONVERSATION], strict=True)
    return [json.loads(cell) if truth_value(mark) == 1 else None for cell, mark in pairs]


def has_conversations(table: pd.DataFrame) -> bool:
    """Say whether any row of a table is a conversation."""
    return IS_CONVERSATION in table and bool(table[IS_CONVERSATION].map(truth_value).eq(1).any())


def text_of(message: Message) -> str:
    """Return a message's text: its content, or the text parts of that, end to end."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def transcript(messages: list[Message]) -> str:
    """Spell a conversation for a reader, so that two differ wherever their messages do."""

    def line(message: Message) -> str:
        content = message.get("content")
        rest = {key: value for key, value in message.items() if key not in ("role", "content")}
        if isinstance(content, list) and (parts := [p for p in content if "text" not in p]):
            rest["parts"] = parts
        return f"{message['role']}: {text_of(message)}" + (f" {as_text(rest)}" if rest else "")

    return "\n".join(map(line, messages))


def last_reply(messages: list[Message]) -> int | None:
    """Return the number of the assistant's last message, counted from 0."""
    replies = [number for number, one in enumerate(messages) if one["role"] == ASSISTANT]
    return replies[-1] if replies else None


def prompt_name(messages: list[Message]) -> str:
    """Name all that stands before the last reply. Replies to one prompt are one group."""
    prompt = messages[: last_reply(messages) or None]
    return f"{shorten(' '.join(text_of(prompt[-1]).split()), 60)} [{short_hash(prompt)[:10]}]"


def _plain(value: Any) -> Any:
    """Return nested cells as JSON has them, with accents composed as in statements."""
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(inner) for inner in value]
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    return None if is_blank(value) else value.item() if isinstance(value, np.generic) else value


def _message(given: Message, number: int) -> Message:
    # Parquet gives every message all the keys that any has, and templates ask which are there.
    named = {_SHAREGPT_KEYS.get(key, key): v for key, v in given.items() if v is not None}
    word, content = named.pop("role", None), named.pop("content", None)
    role = _ROLES.get(str(word).strip().lower())
    if role is None:
        raise ProbestatsError(
            f"message {number} has {'no role' if word is None else f'the role {excerpt(word)}'}. "
            f"The roles are {listing(dict.fromkeys(_ROLES.values()))}."
        )
    if isinstance(content, list):
        content = [_part(part, number) for part in content]
    elif isinstance(content, dict | int | float):
        content = as_text(content)
    message = {"role": role, "content": content, **named}
    is_wordless = not text_of(message).strip()
    if role == ASSISTANT and is_wordless and not message.get("tool_calls"):
        raise ProbestatsError(f"message {number} is an empty reply. Fill it in or remove the row.")
    if content is None and role != ASSISTANT:
        raise ProbestatsError(f"message {number} has no content. Fill it in or remove it.")
    return message


def _part(part: Any, number: int) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if not isinstance(part, dict) or not isinstance(part.get("text") or "", str):
        raise ProbestatsError(
            f"message {number} has the part {excerpt(as_text(part))}, which is not an object "
            'such as {"type": "text", "text": "..."}.'
        )
    return {key: value for key, value in part.items() if value is not None}
