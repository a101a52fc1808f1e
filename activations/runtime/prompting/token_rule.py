"""Which tokens of a prompt are read, and what is made of them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from ....core.errors import ProbestatsError, check_choice

if TYPE_CHECKING:
    from .prompts import Prompt

#: The spans that name messages of a conversation. In a bare statement they are the statement.
MESSAGE_SPANS = ("assistant", "last_turn", "user", "all")


class TokenRule:
    """Which positions of a prompt are read. Several are averaged, unless ``token`` is "all".

    In a decoder, position 0 is an attention sink, with up to 100 times the norm of other tokens.
    With ``skips_sink``, a mean leaves it out unless there is no other token.
    """

    def __init__(
        self, token: str | int = "last", span: str | None = None, *, skips_sink: bool = False
    ) -> None:
        spelled = {"-1": "last"}.get(str(token), str(token))
        if not re.fullmatch(r"last|mean|all|-[1-9]\d*", spelled):
            raise ProbestatsError(
                f"token cannot be {token!r}. Use 'last', 'mean', 'all', or a negative offset from "
                "the end: -1 is the last token and -2 the one before it."
            )
        self.token, self._skips_sink = spelled, skips_sink
        self.keeps_all = spelled == "all"
        self.span = span or ("statement" if spelled in ("mean", "all") else "prompt")
        check_choice("span", self.span, ("prompt", "statement", *MESSAGE_SPANS))

    def positions(self, prompt: Prompt, name: str = "A statement") -> np.ndarray:
        """Return the positions to read. Tokens that the tokenizer adds (BOS, SEP) never count."""
        span = prompt.written if self.span == "prompt" else prompt.statement
        if self.token in ("mean", "all"):
            return span[span > 0] if self._skips_sink and len(span) > 1 else span
        offset = -1 if self.token == "last" else int(self.token)
        if -offset > len(span):
            raise ProbestatsError(f"{name}: there are {len(span)} tokens, so none at {offset}.")
        return span[[offset]]
