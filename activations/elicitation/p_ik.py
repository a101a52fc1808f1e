"""The mode "p_ik" of `elicit`: how often sampled answers are right."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ...core.errors import ProbestatsError, warn
from ...core.schema import UNLABELLED
from ...core.text.messages import excerpt, listing
from .asker import Answer, Asker, Shots
from .modes import Row, sampled_columns
from .question_plan import Condition, QuestionPlan, Task


class PIK:
    """P(IK): the share of sampled answers that are right, and the states before the answer."""

    def __init__(
        self,
        asker: Asker,
        questions: QuestionPlan,
        modules: Mapping[int, torch.nn.Module],
        samples: int,
        contexts: str | Sequence[str],
        sample_contexts: bool,
    ) -> None:
        if samples < 1:
            raise ProbestatsError(f"samples must be at least 1: got {samples}.")
        self._asker, self._questions, self._modules = asker, questions, modules
        names = ["none", *([contexts] if isinstance(contexts, str) else contexts)]
        self._sizes = {
            condition: samples if sample_contexts or condition.kind == "none" else 0
            for condition in map(Condition.named, names)
        }
        self.settings: dict[str, Any] = {
            "samples": samples,
            "conditions": [condition.name for condition in self._sizes],
            "sample_contexts": sample_contexts,
        }
        for condition in list(self._sizes)[1:]:
            lacking = [task for task in questions.tasks if not condition.context(task)]
            column = "wrong_context" if condition.kind == "wrong" else "context"
            if len(lacking) == len(questions.tasks):
                raise ProbestatsError(
                    f"No question has a {condition.kind} context. Give your file a column "
                    f"{column!r}, or leave {excerpt(condition.name)} out of contexts= (--contexts)."
                )
            if lacking:
                warn(
                    f"{len(lacking)} questions of {listing({t.dataset: 0 for t in lacking})} have "
                    f"no {condition.kind} context, and so no row for it."
                )

    def plan(self, task: Task) -> list[Row]:
        """One row per condition."""
        return [
            {"text": prompt, "condition": condition.name, **self._computed([])}
            for condition, prompt in self._worded(task).items()
        ]

    def prompts(self, task: Task) -> list[list[int]]:
        """Tokenise every prompt."""
        prompts = list(self._worded(task).values())
        return self._asker.encode_open(self._shots(task), [task] * len(prompts), prompts)

    def run(self, tasks: Sequence[Task]) -> tuple[list[Row], np.ndarray]:
        """Sample under all conditions at once."""
        cases = [
            (t, prompt, self._sizes[c]) for t in tasks for c, prompt in self._worded(t).items()
        ]
        asked, prompts, sizes = zip(*cases, strict=True)
        answers, states = self._asker.sample(
            self._shots(tasks[0]), asked, prompts, sizes, self._modules
        )
        return [self._computed(own) for own in answers], states

    def _shots(self, task: Task) -> Shots:
        return self._asker.answered(self._questions.shots[task.dataset])

    def _worded(self, task: Task) -> dict[Condition, str]:
        word = self._asker.word
        return {
            condition: word("context", task, context=text) if text else word("answer", task)
            for condition in self._sizes
            if (text := condition.context(task)) or condition.kind == "none"
        }

    def _computed(self, answers: Sequence[Answer]) -> Row:
        summary = sampled_columns(answers, self._asker.reasoning)
        known = int(summary["share_correct"] > 0.5) if answers else UNLABELLED
        mean = np.mean([answer.mean_logprob for answer in answers]) if answers else np.nan
        return {"label": known, "correct": known, "mean_logprob": mean, **summary}
