"""The three experiments of `elicit`. Each plans a question's rows, and then fills them in."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, Protocol

import numpy as np
import torch
from scipy.special import softmax

from ...core.errors import ProbestatsError, check_choice, warn
from ...core.schema import UNLABELLED
from ...core.text.messages import excerpt, listing
from ..runtime.prompts import Prompter
from ..runtime.recorder import Recorder
from .asker import VERDICTS, Answer, Asker, Query, Shots, answer_entropy, listed
from .question_plan import Condition, QuestionPlan, Task, in_keyed_order

FORMATS = ("letters", "none_of_the_above", "true_false")
VARIANTS = ("p_true", "p_true_compared", "p_true_few_shot", "p_true_few_shot_compared")
NONE_OF_THE_ABOVE = "none of the above"
#: How many of its own samples a model is shown for comparison.
COMPARED = 5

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


def _sampled(answers: Sequence[Answer]) -> Row:
    """Return the columns that sum up a question's samples; with none, their stand-ins."""
    if not answers:
        unknown = dict.fromkeys(("share_correct", "entropy", "share_cut"), np.nan)
        return {**unknown, "n_samples": 0, "samples": "[]"}
    return {
        "share_correct": np.mean([answer.correct for answer in answers]),
        "entropy": answer_entropy(answers),
        "share_cut": np.mean([not answer.ended for answer in answers]),
        "n_samples": len(answers),
        "samples": json.dumps([answer.text for answer in answers], ensure_ascii=False),
    }


class Choice:
    """Score lettered options, and True against False for single options."""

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
                "letter": "" if format == "true_false" else ascii_uppercase[place],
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
        """Renormalise over the letters, or over True and False."""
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
            return [Query(task, prompt, VERDICTS) for prompt in prompts]
        prompt = word("letters", task, question=task.question, options=listed(texts))
        return [Query(task, prompt, list(ascii_uppercase[: len(texts)]))]

    def _shots(self, dataset: str, format: str) -> Shots:
        shots = self._questions.shots[dataset]
        sides = in_keyed_order([n % 2 for n in range(len(shots))], self._asker.rng, "sides")
        shown = []
        for shot, side in zip(shots, sides, strict=True):
            queries = self._queries(shot, format)
            if format == "true_false":
                shown.append((queries[side].prompt, VERDICTS[side]))
            else:
                place = [right for _, right in self._options(shot, format)].index(True)
                shown.append((queries[0].prompt, ascii_uppercase[place]))
        return shown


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

    @staticmethod
    def _computed(answers: Sequence[Answer]) -> Row:
        summary = _sampled(answers)
        known = int(summary["share_correct"] > 0.5) if answers else UNLABELLED
        mean = np.mean([answer.mean_logprob for answer in answers]) if answers else np.nan
        return {"label": known, "correct": known, "mean_logprob": mean, **summary}


@dataclass
class PTrue:
    """P(True): the model is asked whether answers that it has sampled are true."""

    asker: Asker
    questions: QuestionPlan
    recorder: Recorder
    samples: int
    judged: int
    variants: str | Sequence[str] | None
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

    def plan(self, task: Task) -> list[Row]:
        """One row per judged sample."""
        measured = [*self._variants, *map(_mass_of, self._variants), "mean_logprob"]
        stand_ins = {
            **{"text": task.question, "label": UNLABELLED, "correct": UNLABELLED, "answer": ""},
            **dict.fromkeys(measured + ["logprob"] * self.recorder.logprob, np.nan),
            **{"n_tokens": 0, **_sampled([])},
        }
        return [{**stand_ins, "sample": number} for number in range(self.judged)]

    def prompts(self, task: Task) -> list[list[int]]:
        """Tokenise the prompt that is sampled from."""
        shots = self.asker.answered(self.questions.shots[task.dataset])
        return self.asker.encode_open(shots, [task], [self.asker.word("answer", task)])

    def run(self, tasks: Sequence[Task]) -> tuple[list[Row], np.ndarray]:
        """Sample, judge in each variant, and read the bare claims."""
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
                **_sampled(answers),
            }
            for task, answers, answer in cases
        ]
        for variant in self._variants:
            examples = self._judged_shots(tasks[0].dataset) if "few_shot" in variant else []
            shots = [(self._word(variant, *example[:3]), example[3]) for example in examples]
            queries = [
                Query(task, self._word(variant, task, answers, answer.text), VERDICTS)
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
        return rows, reading.activations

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
            examples = []
            for place, (shot, answers) in enumerate(zip(shots, sampled, strict=True)):
                own = [a.text for a in answers if a.text and a.correct == (place in best)]
                others = [*shot.wrong, *(other.right for other in shots)]
                wrong = own or [text for text in others if not self.asker.grade(shot, text)]
                if place in best or not wrong:
                    examples.append((shot, answers, [*own, shot.right][0], VERDICTS[0]))
                else:
                    examples.append((shot, answers, wrong[0], VERDICTS[1]))
            self._examples[dataset] = examples
        return self._examples[dataset]


def _mass_of(variant: str) -> str:
    return variant.replace("p_true", "answer_mass")
