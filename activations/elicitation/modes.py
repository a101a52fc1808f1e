"""What the modes of `elicit` share. Each plans a question's rows, and then fills them in."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ...core.errors import check_choice
from .asker import Answer, answer_entropy
from .question_plan import Task

Row = dict[str, Any]


class Mode(Protocol):
    """An experiment. The tasks of one call are of one data set."""

    #: The options that decide its numbers.
    settings: dict[str, Any]

    def plan(self, task: Task) -> list[Row]:
        """Return a question's rows, with stand-ins for what the model gives."""

    def prompts(self, task: Task) -> list[list[int]]:
        """Tokenise the prompts known beforehand, so that a bad one stops the run at its start."""

    def run(self, tasks: Sequence[Task]) -> tuple[list[Row], np.ndarray]:
        """Return what the model gives for each planned row, and the rows' activations."""


def chosen_names(option: str, names: str | Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the names that were asked for, in their usual order, and refuse unknown ones."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names or [""]:
        check_choice(option, name, known)
    return [name for name in known if name in names]


def sampled_columns(answers: Sequence[Answer], reasoning: bool) -> Row:
    """Return the columns that sum up a question's samples; with none, their stand-ins."""
    thoughts = json.dumps([answer.reasoning for answer in answers], ensure_ascii=False)
    reasons = {"reasoning": thoughts} if reasoning else {}
    if not answers:
        unknown = dict.fromkeys(("share_correct", "entropy", "share_cut"), np.nan)
        return {**unknown, "n_samples": 0, "samples": "[]", **reasons}
    return {
        "share_correct": np.mean([answer.correct for answer in answers]),
        "entropy": answer_entropy(answers),
        "share_cut": np.mean([not answer.ended for answer in answers]),
        "n_samples": len(answers),
        "samples": json.dumps([answer.text for answer in answers], ensure_ascii=False),
        **reasons,
    }
