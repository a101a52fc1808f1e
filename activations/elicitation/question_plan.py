"""Choose the questions, shots, order of options and contexts of a run. No model has a say."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt
from ...statements import load_questions
from ...statements.questions.grading import normalise
from ...statements.questions.load_questions import COLUMNS
from ...statements.readers.sources import Sources

_T = TypeVar("_T")
_CONDITION = re.compile(r"(relevant|wrong|irrelevant)(?:[ :]+(\d*\.?\d+))?")
_STEP = re.compile(r"(?<=[.!?])\s+|\n+")


def keyed(*parts: object) -> int:
    """Return a seed that depends on these values alone, and not on what else is run."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts, default=int).encode()).digest()[:16])


def in_keyed_order(values: Sequence[_T], *parts: object) -> list[_T]:
    """Shuffle by a key."""
    return [values[i] for i in sorted(range(len(values)), key=lambda i: keyed(*parts, i))]


@dataclass(frozen=True)
class Task:
    """A row of the table of questions. ``lettered`` has the options in the order shown."""

    question: str
    answers: list[str]
    options: list[str]
    distractors: list[str]
    context: str
    wrong_context: str
    claim: str
    grading: str
    dataset: str
    group: str
    row: int
    lettered: list[str]
    irrelevant_context: str = ""

    @property
    def name(self) -> str:
        """The question, for a message."""
        return f"The question {excerpt(self.question)} in {excerpt(self.dataset)}"

    @property
    def id(self) -> str:
        """The key on which stores of one file of questions are joined."""
        return f"{self.dataset}/{self.row}"

    @property
    def right(self) -> str:
        """The right answer, as it stands among the options."""
        return next((option for option in self.options if option in self.answers), self.answers[0])

    @property
    def wrong(self) -> list[str]:
        """The wrong options."""
        return [option for option in self.lettered if option not in self.answers]


@dataclass(frozen=True)
class QuestionPlan:
    """The questions to score, and by data set the shots that go before them."""

    table: pd.DataFrame
    tasks: list[Task]
    shots: dict[str, list[Task]]

    def columns(self, task: Task) -> dict[str, Any]:
        """Return the columns that say which question a row of a store is about."""
        return {
            "dataset": task.dataset,
            "group": task.group,
            "question": task.question,
            "question_id": task.id,
            "right_answer": task.right,
        }

    def own_columns(self, tasks: Sequence[Task]) -> pd.DataFrame:
        """Return the user's further columns, one row for each task."""
        rows = pd.MultiIndex.from_tuples([(task.dataset, task.row) for task in tasks])
        numbers = self.table.groupby("dataset").cumcount()
        table = self.table.set_index(["dataset", numbers], drop=False)
        return table.drop(columns=list(COLUMNS)).loc[rows].reset_index(drop=True)


def plan_questions(
    questions: Sources, shots: int | Sources, most: int | None, rng: int
) -> QuestionPlan:
    """Score the first questions of a seeded order, and take the shots from its other end."""
    table = load_questions(questions)
    if most is not None and most < 1:
        raise ProbestatsError(f"max_questions must be at least 1: got {most}.")
    pools = {str(name): _tasks(rows, rng) for name, rows in table.groupby("dataset", sort=False)}
    if not isinstance(shots, int | np.integer):
        own = sorted(_tasks(load_questions(shots), rng), key=lambda task: task.row)
        examples = dict.fromkeys(pools, own)
    elif shots < 0:
        raise ProbestatsError(f"shots cannot be negative: got {shots}.")
    else:
        examples = {name: _last_of(pool, int(shots), rng) for name, pool in pools.items()}
    tasks = []
    for name, pool in pools.items():
        groups = {shot.group for shot in examples[name]}
        texts = {(shot.question, shot.right) for shot in examples[name]}
        rest = [t for t in pool if t.group not in groups and (t.question, t.right) not in texts]
        if not rest:
            raise ProbestatsError(
                f"Every question of {excerpt(name)} is a shot or in the group of one. Pass fewer "
                "shots, or a file of other questions, as shots= (--shots)."
            )
        tasks += sorted(rest[:most], key=lambda task: task.row)
    return QuestionPlan(table, tasks, examples)


def _last_of(pool: list[Task], how_many: int, rng: int) -> list[Task]:
    """Take one question from each of the last groups, and vary the right letter among them."""
    groups: dict[str, list[Task]] = {}
    for task in reversed(pool):
        groups.setdefault(task.group, []).append(task)
    chosen = enumerate(list(groups.values())[:how_many])
    shots = [_lettered(own[place % len(own)], place, rng) for place, own in chosen]
    return in_keyed_order(shots, rng, "shots")


def _lettered(task: Task, rank: int, rng: int) -> Task:
    """Keep options in their order; put the right answer among distractors by ``rank``."""
    lettered = task.options
    if task.distractors and not lettered:
        lettered = in_keyed_order(task.distractors, rng, task.question)
        lettered.insert((rank + keyed(rng)) % (len(lettered) + 1), task.right)
    return replace(task, lettered=lettered)


def _tasks(table: pd.DataFrame, rng: int) -> list[Task]:
    """Return questions in their seeded order, in which the right letter goes round."""
    records = table[list(COLUMNS)].to_dict("records")
    tasks = [Task(**record, row=row, lettered=[]) for row, record in enumerate(records)]
    tasks.sort(key=lambda task: (keyed(rng, task.group), keyed(rng, task.question)))
    for rank, task in enumerate(tasks):
        others = (tasks[(rank + step) % len(tasks)] for step in range(1, len(tasks)))
        unrelated = (other.context for other in others if _is_unrelated(other, task))
        context = next(unrelated, "") if task.context else ""
        tasks[rank] = replace(_lettered(task, rank, rng), irrelevant_context=context)
    return tasks


def _is_unrelated(other: Task, task: Task) -> bool:
    """Say whether another question's context is about something else, and has no right answer."""
    if other.group == task.group or other.context in ("", task.context):
        return False
    words = f" {normalise(other.context)} "
    return not any(f" {normalise(answer)} " in words for answer in task.answers)


@dataclass(frozen=True)
class Condition:
    """Which context goes into the prompt, and how much of it."""

    kind: str
    part: float = 1.0

    @classmethod
    def named(cls, spelled: str) -> Condition:
        """Read "none", "wrong" or "relevant 0.5"."""
        if spelled == "none":
            return cls("none")
        match = _CONDITION.fullmatch(str(spelled).strip())
        if not match or not 0 < float(match[2] or 1) <= 1:
            raise ProbestatsError(
                f"A context cannot be {excerpt(spelled)}. Use 'relevant', 'wrong' or 'irrelevant', "
                "alone or with the part to show, above 0 and up to 1: 'relevant 0.5'."
            )
        return cls(match[1], float(match[2] or 1))

    @property
    def name(self) -> str:
        """The value of the column ``condition``."""
        return self.kind if self.part == 1 else f"{self.kind} {self.part:g}"

    def context(self, task: Task) -> str:
        """Return the first sentences or lines of the context; of a single one, words."""
        whole = {
            "none": "",
            "relevant": task.context,
            "wrong": task.wrong_context,
            "irrelevant": task.irrelevant_context,
        }[self.kind]
        gaps = list(_STEP.finditer(whole)) or list(re.finditer(r"\s+", whole))
        kept = max(1, int(self.part * (len(gaps) + 1) + 1e-9))
        return whole if kept > len(gaps) else whole[: gaps[kept - 1].start()]
