"""Turn the rows of a table into prompts, whether they are statements or conversations."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...core.cells import is_blank
from ...core.errors import ProbestatsError
from ...core.text.conversations import ASSISTANT, USER, Message, conversations_of, last_reply
from ...core.text.messages import excerpt
from ...stores.format.ragged import SINK
from ..runtime.models import Model
from ..runtime.prompting.chat_template import ChatTemplate
from ..runtime.prompting.prompts import Prompt, Prompter, Source, check_fits
from ..runtime.prompting.token_rule import TokenRule

_FRAME = [{"role": USER, "content": "{prompt}"}, {"role": ASSISTANT, "content": "{reply}"}]
TOKEN_COLUMNS = (
    *("token_position", "token_id", "token_text", "token_role"),
    *("token_message", "token_start", "token_stop", SINK),
)


class RowPrompter:
    """Gives statements to ``statements``, and renders conversations with the model's template."""

    def __init__(
        self, model: Model, statements: Prompter, rule: TokenRule, *, conversations: bool
    ) -> None:
        if (conversations or rule.keeps_all) and not getattr(model.tokenizer, "is_fast", False):
            raise ProbestatsError(
                f"The tokenizer of {model.name} gives no character offsets, so tokens cannot be "
                "matched with the text. Use its fast tokenizer."
            )
        if conversations and not getattr(model.tokenizer, "chat_template", None):
            raise ProbestatsError(
                f"{model.name} has no chat template, which conversations need. Use its chat or "
                "instruct version, or pass a tokenizer= that has one."
            )
        self._model, self._statements, self._rule = model, statements, rule
        frames = [statements.chat_template, self._chat.render(_FRAME) if conversations else None]
        #: What a store records of the chat format.
        self.chat_template = "\n".join(filter(None, frames)) or None

    def encode(self, rows: pd.DataFrame) -> list[Prompt]:
        """Tokenise rows, and refuse any that cannot be run or read."""
        chats, cells = conversations_of(rows), rows.to_dict("records")
        names = [
            f"{'Conversation' if chat else 'Statement'} {number} ({excerpt(row['text'])} in "
            f"{excerpt(row['dataset'])})"
            for number, chat, row in zip(rows.index, chats, cells, strict=True)
        ]
        bare = [k for k, chat in enumerate(chats) if chat is None]
        prompts: dict[int, Prompt] = {}
        if bare:
            own: list[Any] = [cells[k] for k in bare]
            texts, own_names = [row["text"] for row in own], [names[k] for k in bare]
            prompts |= zip(bare, self._statements.encode(texts, own_names, rows=own), strict=True)
        for k, (chat, name) in enumerate(zip(chats, names, strict=True)):
            if chat is not None:
                prompts[k] = self._conversation(chat, _tools(cells[k].get("tools"), name), name)
            self._rule.positions(prompts[k], name)
        return [prompts[k] for k in range(len(rows))]

    def describe_tokens(self, prompts: Sequence[Prompt]) -> pd.DataFrame:
        """Return the columns of the tokens that are read, end to end."""
        parts = zip(*map(self._columns, prompts), strict=True)
        return pd.DataFrame(dict(zip(TOKEN_COLUMNS, map(np.concatenate, parts), strict=True)))

    @cached_property
    def _chat(self) -> ChatTemplate:
        return ChatTemplate(self._model)

    def _conversation(self, messages: list[Message], tools: Any, name: str) -> Prompt:
        text, pieces = self._chat.locate(messages, tools, name)
        # A chat template writes its own BOS; the tokenizer would add a second one.
        encoded = self._model.tokenizer(
            text,
            add_special_tokens=False,
            truncation=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        ids, roles, span = encoded["input_ids"], [m["role"] for m in messages], self._rule.span
        check_fits(ids, self._model, name)
        source = Source(text, np.reshape(encoded["offset_mapping"], (-1, 2)), pieces, roles)
        chosen: Any = {
            "last_turn": [last_reply(messages)],
            "all": range(len(roles)),
            "prompt": range(-1, len(roles)),
        }.get(span, [number for number, role in enumerate(roles) if role == span])
        owners = np.array([*(piece.message for piece in pieces), -1])[source.piece_of_tokens()]
        if not len(positions := np.flatnonzero(np.isin(owners, chosen))):
            raise ProbestatsError(
                f"{name} has no text in the span {span!r}. Remove it, or choose another span= "
                "(--span): assistant, last_turn, user, all or prompt."
            )
        return Prompt(ids, positions, np.arange(len(ids)), source)

    def _columns(self, prompt: Prompt) -> tuple[np.ndarray, ...]:
        source, positions = prompt.source, self._rule.positions(prompt)
        assert source is not None
        # The last row stands for the template, whose tokens have the piece -1.
        pieces = np.array([*source.pieces, (-1, 0, 0, 0)])[source.piece_of_tokens()[positions]]
        message, offset, start, stop = pieces.T
        within = np.clip(source.offsets[positions].T, start, stop) - start + offset
        # Tokens that share a character give it to the first, so that their texts join up.
        ends = np.maximum.accumulate([0, *source.offsets[:, 1]]).tolist()
        texts = [source.text[ends[k] : ends[k + 1]] for k in positions.tolist()]
        return (
            positions.astype(np.int32),
            np.take(prompt.ids, positions).astype(np.int32),
            np.array(texts, dtype=object),
            np.array([*source.roles, "template"], dtype=object)[message],
            *np.vstack([message, within]).astype(np.int32),
            (positions == 0) & self._model.causal,
        )


def _tools(cell: Any, name: str) -> Any:
    """Read the tools that a conversation's row offers the model."""
    try:
        return None if is_blank(cell) else json.loads(cell)
    except (TypeError, ValueError):
        raise ProbestatsError(
            f"{name}: its 'tools' are given to the chat template, and must be a JSON list. Rename "
            "the column if it holds something else."
        ) from None
