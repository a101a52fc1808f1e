"""Tokenise the prompts to steer, and each one's own pair of answers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.text.conversations import conversations_of, has_conversations
from ...core.text.messages import excerpt
from ..extraction.row_prompter import RowPrompter
from ..interventions.true_false_prompt import Question
from ..runtime.models import Model
from ..runtime.prompting.prompts import Prompt, Prompter, check_fits
from ..runtime.prompting.token_rule import TokenRule
from ..runtime.sharing.prefix_tree import common_prefix_length


def open_prompts(
    model: Model, table: pd.DataFrame, template: str | None, chat: bool
) -> list[Prompt]:
    """Tokenise prompts or conversations, as `extract` would."""
    statements = Prompter(model, template, chat, columns=list(table.columns))
    rows = RowPrompter(model, statements, TokenRule(), conversations=has_conversations(table))
    return rows.encode(table)


def check_room(model: Model, table: pd.DataFrame, prompts: Sequence[Prompt], tokens: int) -> None:
    """Refuse a prompt that leaves no room for a reply of so many tokens."""
    for text, prompt in zip(table["text"], prompts, strict=True):
        if (length := len(prompt.open_ids)) + tokens > model.context:
            raise ProbestatsError(
                f"The prompt {excerpt(text)} has {length} tokens, and with {tokens} more it "
                f"exceeds the {model.context} that the model reads. Shorten it, or lower "
                "generate= (--generate)."
            )


def with_answers(
    model: Model, table: pd.DataFrame, template: str | None, chat: bool, columns: Sequence[str]
) -> list[Question]:
    """Tokenise each answer after its prompt: alone, it may split into other tokens."""
    prompts = open_prompts(model, table, template, chat)
    in_chat = [chat or messages is not None for messages in conversations_of(table)]
    pairs = table[list(columns)].itertuples(index=False)
    return [
        _question(model, prompt, [as_text(a).strip() for a in pair], is_chat, text)
        for prompt, pair, is_chat, text in zip(prompts, pairs, in_chat, table["text"], strict=True)
    ]


def _question(model: Model, prompt: Prompt, answers: list[str], chat: bool, text: str) -> Question:
    name, bare = f"The prompt {excerpt(text)}", prompt.open_ids
    before = prompt.source.text if prompt.source else text
    # A reply begins where the chat template ends. After plain text, an answer is the next word.
    space = "" if chat or before[-1].isspace() else " "
    alone, *answered = model.tokenizer(
        [before, *(before + space + answer for answer in answers)],
        add_special_tokens=False,
        verbose=False,
    )["input_ids"]
    added = bare[: len(bare) - len(alone)]
    whole = [added + ids for ids in answered]
    start = common_prefix_length(bare, *whole)
    if not 0 < start < min(map(len, whole)) or whole[0] == whole[1]:
        raise ProbestatsError(
            f"{name}: its answers merge with it, or have the same tokens. Change the answers."
        )
    if common_prefix_length(*whole) == min(map(len, whole)):
        raise ProbestatsError(
            f"{name}: one answer begins with the whole of the other, and so can never be the "
            "likelier. End both, as with a full stop."
        )
    check_fits(max(whole, key=len), model, name)
    return Question(bare[:start], np.array([start - 1]), [ids[start:] for ids in whole])
