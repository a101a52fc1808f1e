"""Render conversations with a model's chat template, and find their messages in the result.

To search for a message would find an earlier copy of it. So the conversation is rendered a second
time, with marks around each text. That counts only if it is the real rendering plus the marks.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError

from ....core.errors import ProbestatsError
from ....core.text.conversations import ASSISTANT, USER, Message, text_of
from ....core.text.messages import excerpt
from ..models import TODAY, Model

_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# Unicode sets these characters aside for a program's own use.
_MARKED = re.compile("\ufdd0([0-9]+),([0-9]+)\ufdd1([^\ufdd0-\ufdd2]*)\ufdd2")
_TAGS = r"</?(?:think|tool_response)>"
#: What is marked in a text, by what a template may do to it: nothing; trim it; or take it apart
#: at its tags, as when it drops the reasoning of earlier turns.
_PIECES = (
    re.compile(r"(.+)", re.DOTALL),
    re.compile(r"(\S(?:.*\S)?)", re.DOTALL),
    re.compile(rf"{_TAGS}|(\S(?:(?:(?!{_TAGS}).)*(?!{_TAGS})\S)?)", re.DOTALL),
)


class Piece(NamedTuple):
    """Characters ``start`` to ``stop`` of a prompt, which begin at ``offset`` in a message."""

    message: int
    offset: int
    start: int
    stop: int


class ChatTemplate:
    """A model's template, with the run's chat options."""

    def __init__(self, model: Model) -> None:
        if not getattr(model.tokenizer, "chat_template", None):
            raise ProbestatsError(f"{model.name} has no chat template. Use template= instead.")
        self._tokenizer, self._options = model.tokenizer, dict(model.chat_options)
        if TODAY in self._options:
            day = date.fromisoformat(self._options.pop(TODAY))
            self._options["chat_template"] = _dated(model.tokenizer.get_chat_template(), day)

    def render(self, messages: Sequence[Message], tools: Any = None) -> str:
        """Return the prompt. Unless the assistant has the last word, it ends in a call to reply."""
        options = self._options | ({"tools": tools} if tools else {})
        is_open = messages[-1]["role"] != ASSISTANT
        return str(
            self._tokenizer.apply_chat_template(
                list(messages), **options | {"tokenize": False, "add_generation_prompt": is_open}
            )
        )

    def locate(self, messages: list[Message], tools: Any, name: str) -> tuple[str, list[Piece]]:
        """Return the prompt, and where its messages' texts stand in it."""
        messages = [self._readable(message, name) for message in messages]
        try:
            rendered = self.render(messages, tools)
        except (TemplateError, TypeError, ValueError) as error:
            raise ProbestatsError(
                f"{name}: the chat template refuses this conversation ({excerpt(error, 200)})."
            ) from None
        for pattern in _PIECES:
            marked = [_marked(message, k, pattern) for k, message in enumerate(messages)]
            try:
                plain, pieces = _unmarked(self.render(marked, tools))
            except (TemplateError, TypeError, ValueError):
                continue
            if plain == rendered:
                _check_present(messages, pieces, name)
                return rendered, pieces
        raise ProbestatsError(
            f"{name}: the chat template rewrites the text of a message, so its tokens cannot be "
            "told from the template's. Remove the row, or give the whole prompt as a statement."
        )

    def _readable(self, message: Message, name: str) -> Message:
        """Join a message's text parts, for a template that would print or refuse their list."""
        parts = message["content"]
        if not isinstance(parts, list) or self._reads_parts:
            return message
        if not all("text" in part for part in parts):
            raise ProbestatsError(
                f"{name}: a message has parts that are not text, which this chat template cannot "
                "take. Remove them."
            )
        return {**message, "content": text_of(message)}

    @cached_property
    def _reads_parts(self) -> bool:
        def asking(content: Any) -> str:
            return self.render([{"role": USER, "content": content}])

        try:
            return asking([{"type": "text", "text": "Why?"}]) == asking("Why?")
        except (TemplateError, TypeError, ValueError):
            return False


def _marked(message: Message, number: int, pattern: re.Pattern[str]) -> Message:
    """Put each piece of a message between marks that say where in which message it is."""

    def marking(before: int) -> Callable[[re.Match[str]], str]:
        return lambda piece: (
            f"\ufdd0{number},{before + piece.start()}\ufdd1{piece[1]}\ufdd2"
            if piece[1]
            else piece[0]
        )

    def parts(content: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        before = 0
        for part in content:
            text = part.get("text", "")
            yield {**part, "text": pattern.sub(marking(before), text)} if text else part
            before += len(text)

    content = message["content"]
    if isinstance(content, list):
        return {**message, "content": list(parts(content))}
    return {**message, "content": content and pattern.sub(marking(0), content)}


def _unmarked(marked: str) -> tuple[str, list[Piece]]:
    pieces, removed = [], 0
    for piece in _MARKED.finditer(marked):
        start = piece.start() - removed
        pieces.append(Piece(int(piece[1]), int(piece[2]), start, start + len(piece[3])))
        removed += len(piece[0]) - len(piece[3])
    return _MARKED.sub(r"\3", marked), pieces


def _check_present(messages: list[Message], pieces: list[Piece], name: str) -> None:
    shown = {piece.message for piece in pieces}
    for number, message in enumerate(messages):
        if number not in shown and text_of(message).strip():
            raise ProbestatsError(
                f"{name}: the chat template leaves out the text of message {number + 1} "
                f"({message['role']}), so the model would never see it. Remove that message."
            )


def _dated(chat_template: str, day: date) -> str:
    """Write a day into a template in place of the clock, which transformers lets nobody set."""
    dated = _CLOCK.sub(lambda call: json.dumps(day.strftime(call[2])), chat_template)
    if "strftime_now(" in dated:
        raise ProbestatsError(
            "The chat template reads the clock in a way that cannot be fixed, so prompts could "
            "change during the run. Give its text as template= (--template) instead."
        )
    return dated
