"""Put statements into prompts, and find their tokens there by character offsets."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from ...core.errors import ProbestatsError, check_choice
from ...core.text.messages import excerpt
from .models import NO_FIELDS, ONE_BOS, TODAY, Model

_PLACEHOLDER = re.compile(r"\{(?:statement|text|)\}")
_MARKER = "{statement}"
#: A name in braces; two pairs of them stand for one pair that is meant as text.
FIELD = re.compile(r"\{(\{[^\W\d]\w*\})\}|\{[^\W\d]\w*\}")
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_MESSAGES = re.compile(
    r"""\s*(?:\{\s*["']\w+["']\s*:\s*)?\[\s*\{[^{}]*"""
    r"""["'](?:role|from)["']\s*:\s*["'](?:system|user|assistant|human|gpt)["']"""
)


@dataclass(frozen=True)
class Prompt:
    """Token ids, with the positions of the statement and of all that the text itself gave."""

    ids: list[int]
    statement: np.ndarray
    written: np.ndarray

    @property
    def open_ids(self) -> list[int]:
        """The ids without any that the tokenizer adds at the end, so that more can follow."""
        return self.ids[: self.written[-1] + 1]


def check_plain_text(text: str, name: str) -> None:
    """Refuse a text that is a list of chat messages, written out."""
    if _MESSAGES.match(text):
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
    """Tokenises statements in a template and chat format, after any (text, answer) shots."""

    def __init__(
        self,
        model: Model,
        template: str | None = None,
        chat: bool = False,
        shots: Sequence[tuple[str, str]] = (),
    ) -> None:
        parts = around_statement(template)
        if chat and not getattr(model.tokenizer, "chat_template", None):
            raise ProbestatsError(f"{model.name} has no chat template. Use template= instead.")
        self._model, self._chat, self._shots = model, chat, shots
        self.template = _MARKER.join(parts)
        if any(map(FIELD.search, parts)) and model.corrects(NO_FIELDS):
            parts = [FIELD.sub(_as_text, part) for part in parts]
        self._before, self._after = parts
        self._context = model.context
        self._vocabulary = model.n_embeddings
        self._bare = not (chat or shots or self._before or self._after)
        if not (self._bare or getattr(model.tokenizer, "is_fast", False)):
            raise ProbestatsError(
                f"The tokenizer of {model.name} gives no character offsets, so a statement cannot "
                "be found inside a template. Use its fast tokenizer, or no template."
            )
        self._frame = self._render(_MARKER)
        self.chat_template = self._frame if chat else None

    def encode(self, texts: Sequence[str], names: Sequence[str], ending: str = "") -> list[Prompt]:
        """Tokenise prompts followed by ``ending``; ``names`` say which row a message is about."""
        rendered = [self._render(text) + ending for text in texts]
        # A chat template writes its own BOS; the tokenizer would add a second one.
        encoded = self._model.tokenizer(
            rendered,
            add_special_tokens=not self._chat,
            truncation=False,
            padding=False,
            return_special_tokens_mask=True,
            return_offsets_mapping=not self._bare,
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
            statement = written
            if not self._bare:
                start, stop = self._locate(text, rendered[row], name)
                offsets = np.reshape(encoded["offset_mapping"][row][kept], (-1, 2))[written]
                inside = np.flatnonzero((offsets[:, 0] < stop) & (offsets[:, 1] > start))
                statement = written[inside[0] : inside[-1] + 1] if len(inside) else written[:0]
            self._check(ids, statement, name)
            prompts.append(Prompt(ids, statement, written))
        return prompts

    def _render(self, text: str) -> str:
        prompt = self._before + text + self._after
        if not self._chat:
            shown = (self._before + shot + self._after + answer for shot, answer in self._shots)
            return "\n".join([*shown, prompt])
        conversation = []
        for shot, answer in self._shots:
            conversation.append({"role": "user", "content": self._before + shot + self._after})
            conversation.append({"role": "assistant", "content": answer})
        conversation.append({"role": "user", "content": prompt})
        options = {**self._model.chat_options, "tokenize": False, "add_generation_prompt": True}
        if TODAY in options:
            template = self._model.tokenizer.get_chat_template()
            options["chat_template"] = _dated(template, date.fromisoformat(options.pop(TODAY)))
        return str(self._model.tokenizer.apply_chat_template(conversation, **options))

    def _locate(self, text: str, rendered: str, name: str) -> tuple[int, int]:
        # Search from where it belongs: the same words may stand earlier, in a few-shot example.
        expected = self._frame.rfind(_MARKER)
        start = rendered.find(text.strip(), expected)
        if min(expected, start) < 0:
            raise ProbestatsError(f"{name}: the chat template changes the statement's text.")
        return start, start + len(text.strip())

    def _check(self, ids: list[int], statement: np.ndarray, name: str) -> None:
        if not len(statement):
            raise ProbestatsError(f"{name}: the tokenizer makes no token of this statement.")
        if len(ids) > self._context:
            raise ProbestatsError(
                f"{name}: the prompt has {len(ids)} tokens, and the model reads at most "
                f"{self._context}. Shorten or remove it; nothing is cut silently."
            )
        if max(ids) >= self._vocabulary:
            raise ProbestatsError(
                f"{name}: the token {max(ids)} is outside the model's vocabulary of "
                f"{self._vocabulary}. Check that the tokenizer belongs to this model."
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


def _as_text(field: re.Match[str]) -> str:
    if field[1] is None:
        raise ProbestatsError(
            f"The template holds {field[0]}, which nothing fills. Put that into the statements' "
            f"text, or write {{{field[0]}}} to send it as it stands."
        )
    return field[1]


class TokenRule:
    """Which positions of a prompt are read, and averaged if there are several.

    In a decoder, position 0 is an attention sink, with up to 100 times the norm of other tokens.
    With ``skips_sink``, a mean leaves it out unless there is no other token.
    """

    def __init__(
        self, token: str | int = "last", span: str | None = None, *, skips_sink: bool = False
    ) -> None:
        spelled = {"-1": "last"}.get(str(token), str(token))
        if not re.fullmatch(r"last|mean|-[1-9]\d*", spelled):
            raise ProbestatsError(
                f"token cannot be {token!r}. Use 'last', 'mean', or a negative offset from the "
                "end: -1 is the last token and -2 the one before it."
            )
        self.token, self._skips_sink = spelled, skips_sink
        self.span = span or ("statement" if spelled == "mean" else "prompt")
        check_choice("span", self.span, ("prompt", "statement"))

    def positions(self, prompt: Prompt, name: str = "A statement") -> np.ndarray:
        """Return the positions to read. Tokens that the tokenizer adds (BOS, SEP) never count."""
        span = prompt.statement if self.span == "statement" else prompt.written
        if self.token == "mean":
            return span[span > 0] if self._skips_sink and len(span) > 1 else span
        offset = -1 if self.token == "last" else int(self.token)
        if -offset > len(span):
            raise ProbestatsError(f"{name}: there are {len(span)} tokens, so none at {offset}.")
        return span[[offset]]
