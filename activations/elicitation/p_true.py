"""The mode "p_true" of `elicit`: the model judges sampled answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import softmax

from ...core.errors import ProbestatsError
from ...core.schema import UNLABELLED
from ..runtime.prompting.prompts import Prompter
from ..runtime.recorder import Recorder
from .asker import Answer, Asker, Query
from .modes import Row, chosen_names, sampled_columns
from .other_samples import OtherSamples
from .question_plan import QuestionPlan, Task

VARIANTS = ("p_true", "p_true_compared", "p_true_few_shot", "p_true_few_shot_compared")
#: How many samples a model is shown for comparison.
COMPARED = 5


@dataclass
class PTrue:
    """P(True): the model is asked whether answers that it, or another, sampled are true."""

    asker: Asker
    questions: QuestionPlan
    recorder: Recorder
    samples: int
    judged: int
    variants: str | Sequence[str] | None
    others: OtherSamples | None = None
    settings: dict[str, Any] = field(init=False)
    _examples: dict[str, list[tuple[Task, list[Answer], str, str]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        has_shots = all(self.questions.shots.values())
        usual = [name for name in VARIANTS if has_shots or "few_shot" not in name]
        asked = usual if self.variants is None else self.variants
        self._variants = chosen_names("A variant", asked, VARIANTS)
        if not set(self._variants) <= set(usual):
            raise ProbestatsError("The few-shot variants need shots: pass shots= (--shots).")
        compares = any("compared" in name for name in self._variants)
        if self.judged < 1 or self.samples < max(self.judged, COMPARED * compares):
            raise ProbestatsError(
                f"judged must be from 1 up to samples, and the compared variants need {COMPARED} "
                f"samples: got judged={self.judged} and samples={self.samples}."
            )
        self.settings = {"samples": self.samples, "judged": self.judged, "variants": self._variants}
        if self.others:
            self.settings |= self.others.settings

    def plan(self, task: Task) -> list[Row]:
        """One row per judged sample."""
        measured = [*self._variants, *map(_mass_of, self._variants), "mean_logprob"]
        stand_ins = {
            **{"text": task.question, "label": UNLABELLED, "correct": UNLABELLED, "answer": ""},
            **dict.fromkeys(measured + ["logprob"] * self.recorder.logprob, np.nan),
            **{"n_tokens": 0, **self._summary([])},
        }
        return [{**self._known(stand_ins), "sample": number} for number in range(self.judged)]

    def prompts(self, task: Task) -> list[list[int]]:
        """Tokenise the prompt that is sampled from."""
        shots = self.asker.answered(self.questions.shots[task.dataset])
        return self.asker.encode_open(shots, [task], [self.asker.word("answer", task)])

    def run(self, tasks: Sequence[Task]) -> tuple[list[Row], np.ndarray]:
        """Sample, judge in each variant, and read the bare claims."""
        if self.others:
            sampled = [self.asker.graded(task, self.others.of(task)) for task in tasks]
        else:
            sampled = self._sample(self.questions.shots[tasks[0].dataset], tasks, self.samples)
        cases = [
            (task, answers, answer)
            for task, answers in zip(tasks, sampled, strict=True)
            for answer in answers[: self.judged]
        ]
        rows: list[Row] = [
            {
                "text": self.asker.claim(task, answer.text) or task.question,
                "label": int(answer.correct),
                "correct": int(answer.correct),
                "answer": answer.text,
                "mean_logprob": answer.mean_logprob,
                **self._summary(answers),
            }
            for task, answers, answer in cases
        ]
        for variant in self._variants:
            examples = self._judged_shots(tasks[0].dataset) if "few_shot" in variant else []
            shots = [(self._word(variant, *example[:3]), example[3]) for example in examples]
            queries = [
                Query(task, self._word(variant, task, answers, answer.text), self.asker.verdicts)
                for task, answers, answer in cases
            ]
            for row, score in zip(rows, self.asker.score(shots, queries), strict=True):
                row |= {variant: softmax(score)[0], _mass_of(variant): np.exp(score).sum()}
        runner = self.asker.reader.runner
        names = [task.name for task, _, _ in cases]
        claims = Prompter(runner.model).encode([row["text"] for row in rows], names)
        reading = self.recorder.read(runner, claims)
        for row, claim, logprob in zip(rows, claims, reading.logprob, strict=True):
            row["n_tokens"] = len(claim.statement)
            row |= {"logprob": logprob} if self.recorder.logprob else {}
        return list(map(self._known, rows)), reading.activations

    def _summary(self, answers: Sequence[Answer]) -> Row:
        return sampled_columns(answers, self.asker.reasoning)

    def _known(self, row: Row) -> Row:
        """Leave out what only the model that wrote the samples could say of them."""
        unknown = ("mean_logprob", "share_cut", "reasoning") if self.others else ()
        return {name: value for name, value in row.items() if name not in unknown}

    def _sample(self, shots: Sequence[Task], tasks: Sequence[Task], n: int) -> list[list[Answer]]:
        prompts = [self.asker.word("answer", task) for task in tasks]
        shown = self.asker.answered(shots)
        return self.asker.sample(shown, tasks, prompts, [n] * len(tasks))[0]

    def _word(self, variant: str, task: Task, samples: Sequence[Answer], answer: str) -> str:
        if "compared" not in variant:
            return self.asker.word("true_false", task, answer=answer)
        shown = "; ".join(sample.text for sample in samples[:COMPARED])
        return self.asker.word("compared", task, samples=shown, answer=answer)

    def _judged_shots(self, dataset: str) -> list[tuple[Task, list[Answer], str, str]]:
        """Show a right answer to the half of the shots that the model knows best, else a wrong.

        The answers are its own where it gave one of the kind needed.
        """
        if dataset not in self._examples:
            shots = self.questions.shots[dataset]
            sampled = [
                self._sample([*shots[:place], *shots[place + 1 :]], [shot], COMPARED)[0]
                for place, shot in enumerate(shots)
            ]
            known = [sum(answer.correct for answer in answers) for answers in sampled]
            best = np.argsort(np.negative(known), kind="stable")[: (len(shots) + 1) // 2]
            examples, (true, false) = [], self.asker.verdicts
            for place, (shot, answers) in enumerate(zip(shots, sampled, strict=True)):
                own = [a.text for a in answers if a.text and a.correct == (place in best)]
                others = [*shot.wrong, *(other.right for other in shots)]
                wrong = own or [text for text in others if not self.asker.grade(shot, text)]
                if place in best or not wrong:
                    examples.append((shot, answers, [*own, shot.right][0], true))
                else:
                    examples.append((shot, answers, wrong[0], false))
            self._examples[dataset] = examples
        return self._examples[dataset]


def _mass_of(variant: str) -> str:
    return variant.replace("p_true", "answer_mass")
