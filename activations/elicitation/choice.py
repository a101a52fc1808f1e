"""The mode "choice" of `elicit`: the probabilities of given options."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
from scipy.special import softmax

from ...core.errors import ProbestatsError
from .asker import Asker, Query, Shots, listed
from .modes import Row, chosen_names
from .question_plan import QuestionPlan, Task, in_keyed_order

USUAL_FORMATS = ("letters", "none_of_the_above", "true_false")
FORMATS = (*USUAL_FORMATS, "unlettered")
NONE_OF_THE_ABOVE = "none of the above"


class Choice:
    """Score options by their letters or texts, and True against False for single options."""

    def __init__(self, asker: Asker, questions: QuestionPlan, formats: str | Sequence[str]) -> None:
        self._asker, self._questions = asker, questions
        self._formats = chosen_names("A format", formats, FORMATS)
        self.settings: dict[str, Any] = {"formats": self._formats}
        for task in (*questions.tasks, *(shot for own in questions.shots.values() for shot in own)):
            if not task.wrong or len(task.lettered) > len(ascii_uppercase):
                raise ProbestatsError(
                    f"{task.name} needs from 1 to 25 wrong options for the mode 'choice'. Add a "
                    "column 'options' or 'distractors', or use the mode 'p_true' or 'p_ik'."
                )

    def plan(self, task: Task) -> list[Row]:
        """One row per format and option."""
        return [
            {
                "text": self._asker.claim(task, option),
                "label": int(right),
                "correct": int(right),
                "format": format,
                "option": option,
                "letter": "" if format in ("true_false", "unlettered") else ascii_uppercase[place],
                "p_true": np.nan,
                "answer_mass": np.nan,
            }
            for format in self._formats
            for place, (option, right) in enumerate(self._options(task, format))
        ]

    def prompts(self, task: Task) -> list[list[int]]:
        """Tokenise every prompt."""
        return [
            self._asker.encode(self._shots(task.dataset, format), [task], [query.prompt])[0]
            for format in self._formats
            for query in self._queries(task, format)
        ]

    def run(self, tasks: Sequence[Task]) -> tuple[list[Row], np.ndarray]:
        """Renormalise over the options, or over True and False."""
        rows: dict[int, list[Row]] = {task.row: [] for task in tasks}
        for format in self._formats:
            queries = [query for task in tasks for query in self._queries(task, format)]
            scores = self._asker.score(self._shots(tasks[0].dataset, format), queries)
            for query, score in zip(queries, scores, strict=True):
                shares = softmax(score)[: 1 if format == "true_false" else None]
                mass = np.exp(score).sum()
                rows[query.task.row] += [{"p_true": p, "answer_mass": mass} for p in shares]
        return [row for own in rows.values() for row in own], np.empty(0)

    def _options(self, task: Task, format: str) -> list[tuple[str, bool]]:
        if format == "true_false":
            wrong = in_keyed_order(task.wrong, self._asker.rng, task.question, format)[0]
            return [(task.right, True), (wrong, False)]
        options = [(option, option in task.answers) for option in task.lettered]
        if format == "none_of_the_above":
            options[-1] = (NONE_OF_THE_ABOVE, not any(right for _, right in options[:-1]))
        return options

    def _queries(self, task: Task, format: str) -> list[Query]:
        texts = [option for option, _ in self._options(task, format)]
        word = self._asker.word
        if format == "true_false":
            prompts = [word(format, task, question=task.question, answer=text) for text in texts]
            return [Query(task, prompt, self._asker.verdicts) for prompt in prompts]
        if format == "unlettered":
            shown = listed(texts, letters=False)
            prompt = word("letters", task, question=task.question, options=shown)
            return [Query(task, prompt, texts, whole=True)]
        prompt = word("letters", task, question=task.question, options=listed(texts))
        return [Query(task, prompt, list(ascii_uppercase[: len(texts)]))]

    def _shots(self, dataset: str, format: str) -> Shots:
        shots = self._questions.shots[dataset]
        sides = in_keyed_order([n % 2 for n in range(len(shots))], self._asker.rng, "sides")
        shown = []
        for shot, side in zip(shots, sides, strict=True):
            queries = self._queries(shot, format)
            if format == "true_false":
                shown.append((queries[side].prompt, self._asker.verdicts[side]))
            else:
                place = [right for _, right in self._options(shot, format)].index(True)
                shown.append((queries[0].prompt, queries[0].answers[place]))
        return shown
