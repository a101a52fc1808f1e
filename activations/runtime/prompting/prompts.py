"""Put statements into prompts, and find their tokens there by character offsets."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....core.cells import as_text, is_blank
from ....core.errors import ProbestatsError
from ....core.table import find_column
from ....core.text.conversations import is_messages
from ....core.text.messages import excerpt, listing
from ..models import NO_FIELDS, ONE_BOS, Model
from .chat_template import ChatTemplate, Piece

_PLACEHOLDER = re.compile(r"\{(?:statement|text|)\}")
_MARKER = "{statement}"
#: A name in braces; two pairs of them stand for one pair that is meant as text.
FIELD = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{[^\W\d]\w*\}")
#: Stands for the statement where a field's text might hold the marker.
_SPOT = "\ufdd3"

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Source:
    """The text of a prompt, the (token, 2) characters of its tokens, and its messages' places."""

    text: str
    offsets: np.ndarray
    pieces: Sequence[Piece]
    roles: Sequence[str]

    def piece_of_tokens(self) -> np.ndarray:
        """Return for each token the number of the piece that it overlaps, or -1."""
        numbers = np.full(len(self.offsets), -1)
        for number, piece in enumerate(self.pieces):
            starts, stops = self.offsets.T
            # From the first to the last, since a token of white space may have no characters.
            if len(inside := np.flatnonzero((starts < piece.stop) & (stops > piece.start))):
                numbers[inside[0] : inside[-1] + 1] = number
        return numbers


@dataclass(frozen=True)
class Prompt:
    """Token ids, with the positions of the statement and of all that the text itself gave.

    In a conversation, the span that was asked for stands in for the statement.
    """

    ids: list[int]
    statement: np.ndarray
    written: np.ndarray
    #: None if the tokenizer gives no offsets.
    source: Source | None = None

    @property
    def open_ids(self) -> list[int]:
        """The ids without any that the tokenizer adds at the end, so that more can follow."""
        return self.ids[: self.written[-1] + 1]


def check_plain_text(text: str, name: str) -> None:
    """Refuse a text that is a list of chat messages, written out."""
    if is_messages(text):
        raise ProbestatsError(
            f"{name} is a list of chat messages, which would be sent as one text. Give the user's "
            "words alone with chat=True (--chat), or the chat as its template writes it."
        )


def around_statement(template: str | None) -> list[str]:
    """Return the text of a template before the statement, and after it."""
    parts = _PLACEHOLDER.split(_MARKER if template is None else template)
    if len(parts) != 2:
        raise ProbestatsError(f"The template {excerpt(template)} must hold {_MARKER} exactly once.")
    return parts


class Prompter:
    """Tokenises statements in a template and chat format, after any (text, answer) shots.

    The template's other fields are filled from the ``columns`` of each statement's row.
    """

    def __init__(
        self,
        model: Model,
        template: str | None = None,
        chat: bool = False,
        shots: Sequence[tuple[str, str]] = (),
        columns: Sequence[str] = (),
    ) -> None:
        parts = around_statement(template)
        self._model, self._shots = model, shots
        self._chat = ChatTemplate(model) if chat else None
        self.template = _MARKER.join(parts)
        self._has_fields = any(map(FIELD.search, parts)) and model.corrects(NO_FIELDS)
        named = (field[0] for field in FIELD.finditer(" ".join(parts)) if field[1] is None)
        self._columns = {name: _column(name, columns) for name in named if self._has_fields}
        self._before, self._after = parts
        self._bare = not (chat or shots or self._before or self._after)
        self._has_offsets = getattr(model.tokenizer, "is_fast", False)
        if not (self._bare or self._has_offsets):
            raise ProbestatsError(
                f"The tokenizer of {model.name} gives no character offsets, so a statement cannot "
                "be found inside a template. Use its fast tokenizer, or no template."
            )
        unfilled = {column: field for field, column in self._columns.items()}
        self._frame = self._render(_SPOT, unfilled, "")
        self.chat_template = self._frame.replace(_SPOT, _MARKER) if chat else None

    def encode(
        self,
        texts: Sequence[str],
        names: Sequence[str],
        ending: str = "",
        rows: Sequence[Row] | None = None,
    ) -> list[Prompt]:
        """Tokenise prompts followed by ``ending``; ``names`` say which row a message is about."""
        rows = rows or [{}] * len(texts)
        rendered = [self._render(*one) + ending for one in zip(texts, rows, names, strict=True)]
        # A chat template writes its own BOS; the tokenizer would add a second one.
        encoded = self._model.tokenizer(
            rendered,
            add_special_tokens=not self._chat,
            truncation=False,
            padding=False,
            return_special_tokens_mask=True,
            return_offsets_mapping=self._has_offsets,
            verbose=False,
        )
        prompts = []
        for row, (text, name) in enumerate(zip(texts, names, strict=True)):
            if not self._model.uncorrected:
                check_plain_text(text, name)
            ids, added = encoded["input_ids"][row], encoded["special_tokens_mask"][row]
            doubled = added[:2] == [1, 0] and ids[0] == ids[1] and self._model.corrects(ONE_BOS)
            kept = slice(int(doubled), None)
            ids, written = ids[kept], np.flatnonzero(np.equal(added[kept], 0))
            statement, source = written, None
            if self._has_offsets:
                piece = self._locate(text, rows[row], rendered[row], name)
                offsets = np.reshape(encoded["offset_mapping"][row][kept], (-1, 2))
                source = Source(rendered[row], offsets, [piece], ["statement"])
            if source and not self._bare:
                statement = written[source.piece_of_tokens()[written] == 0]
            if not len(statement):
                raise ProbestatsError(f"{name}: the tokenizer makes no token of this statement.")
            check_fits(ids, self._model, name)
            prompts.append(Prompt(ids, statement, written, source))
        return prompts

    def _render(self, text: str, row: Row, name: str) -> str:
        before, after = (self._filled(part, row, name) for part in (self._before, self._after))
        if not self._chat:
            shown = (before + shot + after + answer for shot, answer in self._shots)
            return "\n".join([*shown, before + text + after])
        conversation = []
        for shot, answer in self._shots:
            conversation.append({"role": "user", "content": before + shot + after})
            conversation.append({"role": "assistant", "content": answer})
        conversation.append({"role": "user", "content": before + text + after})
        return self._chat.render(conversation)

    def _filled(self, part: str, row: Row, name: str) -> str:
        def value(field: re.Match[str]) -> str:
            if field[1] is not None:
                return field[1]
            if is_blank(cell := row[self._columns[field[0]]]):
                raise ProbestatsError(
                    f"{name} has no value for the template's {field[0]}. Fill it in or remove "
                    "the row."
                )
            return as_text(cell)

        return FIELD.sub(value, part) if self._has_fields else part

    def _locate(self, text: str, row: Row, rendered: str, name: str) -> Piece:
        if self._bare:
            return Piece(0, 0, 0, len(text))
        # Search from where it belongs: the same words may stand earlier, in a few-shot example.
        frame = self._render(_SPOT, row, name) if self._columns else self._frame
        expected, words = frame.rfind(_SPOT), text.strip()
        start = rendered.find(words, expected)
        if min(expected, start) < 0:
            raise ProbestatsError(f"{name}: the chat template changes the statement's text.")
        return Piece(0, text.index(words), start, start + len(words))


def check_fits(ids: list[int], model: Model, name: str) -> None:
    """Refuse a prompt that is too long for the model, or has a token that it lacks."""
    if len(ids) > model.context:
        raise ProbestatsError(
            f"{name}: the prompt has {len(ids)} tokens, and the model reads at most "
            f"{model.context}. Shorten or remove it; nothing is cut silently."
        )
    if max(ids) >= model.n_embeddings:
        raise ProbestatsError(
            f"{name}: the token {max(ids)} is outside the model's vocabulary of "
            f"{model.n_embeddings}. Check that the tokenizer belongs to this model."
        )


def _column(field: str, columns: Sequence[str]) -> str:
    if name := find_column(columns, field[1:-1]):
        return name
    way = f"The columns are {listing(columns)}. Name one"
    raise ProbestatsError(
        f"The template holds {field}, which nothing fills. "
        f"{way if len(columns) else 'Put that into the statements'}, or write {{{field}}} to send "
        "it as it stands."
    )
