"""Ask a model whether a statement is true: the few-shot prompt, and the answers' tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ... import statements
from ...core.errors import ProbestatsError
from ...core.schema import UNLABELLED
from ...core.table import as_table, row_keys
from ...core.text.conversations import has_conversations
from ...core.text.messages import excerpt
from ...statements.readers.sources import Sources
from ..runtime.models import Model
from ..runtime.prompting.prompts import FIELD, Prompter
from ..runtime.sharing.prefix_tree import common_prefix_length

TEMPLATE = "{statement} This statement is: {answer}"
ANSWERS = ("True", "False")


@dataclass(frozen=True)
class Question:
    """A prompt's tokens with the positions of its statement, and the tokens of each answer."""

    ids: list[int]
    statement: np.ndarray
    answers: list[list[int]]


class TrueFalsePrompter:
    """Builds questions that all begin with the same shots."""

    def __init__(
        self, model: Model, shots: pd.DataFrame, template: str, answers: Sequence[str], chat: bool
    ) -> None:
        model.check_predicts("answer")
        before, _, after = template.partition("{answer}")
        if after.strip():
            raise ProbestatsError(
                f"In the template {excerpt(template)}, {{answer}} must come last."
            )
        words = [] if isinstance(answers, str) else [word.strip() for word in answers]
        if len(words) != 2 or len(set(filter(None, words))) != 2:
            raise ProbestatsError(
                f"answers must be two words, for true and for false: got {answers!r}."
            )
        if any(map(FIELD.fullmatch, words)):
            raise ProbestatsError(
                f"answers are the same two words for every statement, and no column fills them: "
                f"got {answers!r}."
            )
        # Tokenizers attach a space to the word after it, so it belongs to the answer.
        space = before[len(before.rstrip()) :] if "{answer}" in template else " "
        self._answers = words if chat else [space + word for word in words]
        examples = [
            (text, self._answers[1 - label])
            for text, label in zip(shots["text"], shots["label"], strict=True)
        ]
        self._prompter = Prompter(model, before.rstrip(), chat, examples)
        self.settings: dict[str, Any] = {
            "template": template,
            "answers": words,
            "chat": chat,
            "shots": shots["text"].tolist(),
        }

    def ask(self, texts: Sequence[str]) -> list[Question]:
        """Tokenise each answer in its context: alone, it may split into other tokens."""
        names = [f"The statement {excerpt(text)}" for text in texts]
        encoded = [self._prompter.encode(texts, names, ending) for ending in ("", *self._answers)]
        questions = []
        for name, *prompts in zip(names, *encoded, strict=True):
            bare, *answered = (prompt.open_ids for prompt in prompts)
            start = common_prefix_length(bare, *answered)
            if start <= prompts[0].statement[-1] or answered[0] == answered[1]:
                raise ProbestatsError(
                    f"{name}: the answers merge with it, or have the same tokens. Change the "
                    "template or the answers."
                )
            questions.append(
                Question(bare[:start], prompts[0].statement, [ids[start:] for ids in answered])
            )
        return questions


def labelled(sources: Sources) -> pd.DataFrame:
    """Return the distinct statements that have a label."""
    table = as_table(sources) if isinstance(sources, pd.DataFrame) else statements.load(sources)
    if has_conversations(table):
        raise ProbestatsError(
            "The table holds conversations, and here the model is asked whether statements are "
            "true. Give the claims as statements."
        )
    keys = table[["dataset", "label"]].assign(key=row_keys(table))
    kept = (table["label"] != UNLABELLED) & ~keys.duplicated()
    table = table[kept]
    if table.empty:
        raise ProbestatsError("No statement has a label, so none can be steered to the opposite.")
    if (twice := keys[kept].duplicated(["dataset", "key"])).any():
        raise ProbestatsError(
            f"{excerpt(table['text'][twice].iloc[0])} is both true and false. Remove one."
        )
    return table.reset_index(drop=True)


def take_shots(
    table: pd.DataFrame, shots: int | Sources, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the shots, and the rows to score, which share no text or group with them."""
    if isinstance(shots, int):
        pool = table.iloc[rng.permutation(len(table))].drop_duplicates("group")
        chosen = pd.concat(
            [pool[pool["label"] == label].head((shots + label) // 2) for label in (1, 0)]
        )
        if shots < 0 or len(chosen) < shots:
            raise ProbestatsError(
                f"There are too few groups of each label to draw {shots} shots from. Pass fewer, "
                "or a table of your own, as shots= (--shots)."
            )
        chosen = chosen.iloc[rng.permutation(shots)]
    else:
        chosen = labelled(shots)
    rest = table[~table["group"].isin(chosen["group"]) & ~row_keys(table).isin(row_keys(chosen))]
    if rest.empty:
        raise ProbestatsError(
            "Every statement is in the group of a shot. Add some, or use fewer shots."
        )
    return chosen, rest.reset_index(drop=True)
