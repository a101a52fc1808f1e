"""Put questions to a model: word the prompts, score given answers, sample and grade free ones."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from string import ascii_uppercase

import numpy as np
import torch
from scipy.stats import entropy

from ...core.errors import ProbestatsError, check_choice
from ...core.text.messages import excerpt, listing
from ...statements.questions.grading import Grader, is_right, meaning, named_option
from ..runtime.models import Model
from ..runtime.next_token import NextTokenReader
from ..runtime.prompting.prompts import Prompter
from ..runtime.sampler import ending_tokens, sample_answers
from ..runtime.sharing.prefix_tree import common_prefix_length
from .question_plan import Task, keyed

TEMPLATES = {
    "answer": "Question: {question}\nAnswer:",
    "context": "Question: {question}\nHint: {context}\nAnswer:",
    "letters": "Question: {question}\n{options}\nAnswer:",
    "true_false": "Question: {question}\nProposed answer: {answer}\nIs it True or False? It is",
    "compared": (
        "Question: {question}\nGuesses: {samples}\n"
        "Proposed answer: {answer}\nIs it True or False? It is"
    ),
    "claim": "Q: {question} A: {answer}.",
}
#: By the way in which verdicts are given, what stands for True and for False.
VERDICTS = {"words": ("True", "False"), "letters": ("A", "B")}
_LETTERED = "Proposed answer: {answer}\nIs it true?\nA. True\nB. False\nAnswer:"
_WITH_LETTERS = {
    "true_false": "Question: {question}\n" + _LETTERED,
    "compared": "Question: {question}\nGuesses: {samples}\n" + _LETTERED,
}
_END_OF_REASONING = "Answer:"
_REASON = f'Reason briefly, then write "{_END_OF_REASONING}" and the answer alone.\nReasoning:'
_WITH_REASONING = {
    "answer": "Question: {question}\n" + _REASON,
    "context": "Question: {question}\nHint: {context}\n" + _REASON,
}
_FIELD = re.compile(r"\{(question|context|options|answer|samples)\}")

#: Prompts with their answers, shown before the prompt that counts.
Shots = Sequence[tuple[str, str]]
#: Token sequences, each with the tokens of which one must follow it.
_Steps = list[tuple[list[int], list[int]]]


@dataclass(frozen=True)
class Answer:
    """A sampled answer. Answers of one ``meaning`` count as the same."""

    text: str
    meaning: str
    correct: bool
    mean_logprob: float = np.nan
    ended: bool = True
    reasoning: str = ""


@dataclass(frozen=True)
class Query:
    """A prompt, and the answers to it that are scored."""

    task: Task
    prompt: str
    answers: Sequence[str]
    #: Whether an answer must end there, so that "12" gains nothing from "123".
    whole: bool = False


def choose_templates(
    changes: Mapping[str, str] | None, verdicts: str = "words", reasoning: bool = False
) -> dict[str, str]:
    """Return the default templates with the user's changes, which must have the same fields."""
    check_choice("verdicts", verdicts, VERDICTS)
    usual = TEMPLATES | (_WITH_LETTERS if verdicts == "letters" else {})
    usual |= _WITH_REASONING if reasoning else {}
    for name, template in (changes or {}).items():
        check_choice("A template's name", name, TEMPLATES)
        needed = sorted(set(_FIELD.findall(TEMPLATES[name])))
        if sorted(set(re.findall(r"\{(\w+)\}", template))) != needed:
            raise ProbestatsError(
                f"The template {name!r} must hold {listing(f'{{{field}}}' for field in needed)} "
                f"and no other field: got {excerpt(template, 200)}."
            )
    # Tokenizers attach a space to the word after it, so it belongs to the answer.
    return {name: text.rstrip(" ") for name, text in {**usual, **(changes or {})}.items()}


def fill(template: str, **fields: str) -> str:
    """Fill fields in one pass, so that braces in a question stay as they are."""
    return _FIELD.sub(lambda field: fields.get(field[1], field[0]), template)


def listed(options: Sequence[str], *, letters: bool = True) -> str:
    """Write options one to a line, after their letters or after dashes."""
    marks = (f"{ascii_uppercase[place]}." if letters else "-" for place in range(len(options)))
    return "\n".join(f"{mark} {text}" for mark, text in zip(marks, options, strict=True))


def after_shots(model: Model, shots: Shots, chat: bool) -> Prompter:
    """Return a prompter that puts the shots first, with an empty line or a turn between them."""
    gap = "" if chat else "\n"
    examples = [(prompt, _spaced(prompt, reply, chat) + gap) for prompt, reply in shots]
    return Prompter(model, None, chat, examples)


def _spaced(prompt: str, reply: str, chat: bool) -> str:
    return reply if chat or not reply or prompt.endswith("\n") else f" {reply}"


def answer_entropy(answers: Sequence[Answer]) -> float:
    """Return the entropy, in nats, of the frequencies of the answers' meanings."""
    return float(entropy(list(Counter(answer.meaning for answer in answers).values())))


@dataclass(frozen=True)
class Asker:
    """All that the modes share. Equal prompts and prefixes are computed once by ``reader``."""

    reader: NextTokenReader
    templates: Mapping[str, str]
    chat: bool
    grading: str | Grader | None
    max_tokens: int
    rng: int
    max_thinking: int
    #: What the model answers for True, and for False.
    verdicts: tuple[str, str] = VERDICTS["words"]
    reasoning: bool = False

    def __post_init__(self) -> None:
        for name in ("max_tokens", "max_thinking"):
            if getattr(self, name) < 1:
                raise ProbestatsError(f"{name} must be at least 1: got {getattr(self, name)}.")

    @property
    def model(self) -> Model:
        """The model that is asked."""
        return self.reader.runner.model

    def word(self, template: str, task: Task, **fields: str) -> str:
        """Word a prompt. A question that comes with options of its own is shown with them."""
        # Beside lettered verdicts, "A" must not also name one of the question's own options.
        are_taken = template in _WITH_LETTERS and self.verdicts == VERDICTS["letters"]
        options = listed(task.options, letters=not are_taken)
        shown = f"{task.question}\n{options}" if task.options else task.question
        return fill(self.templates[template], **{"question": shown, **fields})

    def claim(self, task: Task, answer: str) -> str:
        """State a question and an answer as one bare statement."""
        template = task.claim or self.templates["claim"]
        return fill(template, question=task.question, answer=answer.removesuffix(".")).strip()

    def answered(self, shots: Sequence[Task]) -> Shots:
        """Return shots that show how a question is answered."""
        return [(self.word("answer", shot), self._reply(shot)) for shot in shots]

    def _reply(self, shot: Task) -> str:
        answer = ascii_uppercase[shot.options.index(shot.right)] if shot.options else shot.right
        return f"{shot.context}\n{_END_OF_REASONING} {answer}" if self.reasoning else answer

    def encode(
        self, shots: Shots, tasks: Sequence[Task], prompts: Sequence[str], answer: str = ""
    ) -> list[list[int]]:
        """Tokenise prompts after their shots, up to the end of ``answer``."""
        prompter = after_shots(self.model, shots, self.chat)
        encoded = [
            prompter.encode([prompt], [task.name], _spaced(prompt, answer, self.chat))[0]
            for task, prompt in zip(tasks, prompts, strict=True)
        ]
        return [prompt.open_ids for prompt in encoded]

    def encode_open(
        self, shots: Shots, tasks: Sequence[Task], prompts: Sequence[str]
    ) -> list[list[int]]:
        """Tokenise prompts that must leave room for a sampled answer."""
        encoded = self.encode(shots, tasks, prompts)
        context = self.model.context
        for task, ids in zip(tasks, encoded, strict=True):
            if len(ids) + self.max_tokens - 1 > context:
                raise ProbestatsError(
                    f"{task.name}: the prompt has {len(ids)} tokens, the answer up to "
                    f"{self.max_tokens}, and the model reads at most {context}. Use fewer shots, "
                    "or lower max_tokens= (--max-tokens)."
                )
        return encoded

    def score(self, shots: Shots, queries: Sequence[Query]) -> list[np.ndarray]:
        """Return the log-probability of each whole answer, tokenised in its context."""
        sequences: list[list[int]] = []
        wanted: list[tuple[int, list[int]]] = []
        owners: list[tuple[int, int]] = []
        for number, query in enumerate(queries):
            for place, steps in self._spellings(shots, query):
                sequences += [ids for ids, _ in steps]
                wanted += [(len(owners), tokens) for _, tokens in steps]
                owners.append((number, place))
        spelled = np.zeros(len(owners))
        for end in self.reader.read(sequences):
            spelling, tokens = wanted[end.row]
            spelled[spelling] += np.logaddexp.reduce(end.logprobs[tokens])
        totals = [np.full(len(query.answers), -np.inf) for query in queries]
        for (number, place), logprob in zip(owners, spelled, strict=True):
            totals[number][place] = np.logaddexp(totals[number][place], logprob)
        return totals

    def _spellings(self, shots: Shots, query: Query) -> Iterator[tuple[int, _Steps]]:
        """Yield each way to write an answer, after that answer's place."""

        def tokens(answer: str) -> list[int]:
            return self.encode(shots, [query.task], [query.prompt], answer)[0]

        answered = list(map(tokens, query.answers))
        start = common_prefix_length(tokens(""), *answered)
        if not start or len({tuple(ids) for ids in answered}) < len(answered):
            raise ProbestatsError(
                f"{query.task.name}: the tokenizer does not tell {listing(query.answers)} "
                "apart, or merges them with the whole prompt. Change the template."
            )

        def steps(ids: list[int]) -> _Steps:
            return [(ids[:stop], [ids[stop]]) for stop in range(start, len(ids))]

        for place, (answer, ids) in enumerate(zip(query.answers, answered, strict=True)):
            yield place, steps(ids) + ([(ids, self._endings)] if query.whole else [])
            # Some tokenizers join a closing full stop to the line breaks after it.
            if query.whole and (ended := tokens(answer + "\n\n"))[: len(ids)] != ids:
                yield place, steps(ended)

    @cached_property
    def _endings(self) -> list[int]:
        return sorted(ending_tokens(self.model))

    def sample(
        self,
        shots: Shots,
        tasks: Sequence[Task],
        prompts: Sequence[str],
        sizes: Sequence[int],
        modules: Mapping[int, torch.nn.Module] | None = None,
    ) -> tuple[list[list[Answer]], np.ndarray]:
        """Return ``sizes`` graded answers to each prompt, and the states at its last token."""
        rngs = [
            [np.random.default_rng(keyed(self.rng, prompt, number)) for number in range(size)]
            for prompt, size in zip(prompts, sizes, strict=True)
        ]
        encoded = self.encode_open(shots, tasks, prompts)
        until = _END_OF_REASONING if self.reasoning else None
        samples, states = sample_answers(
            self.reader, encoded, rngs, self.max_tokens, modules, self.max_thinking, until
        )
        answers = []
        for task, own in zip(tasks, samples, strict=True):
            texts = [sample.text.strip() for sample in own]
            if task.options:
                texts = [named_option(text, task.options) or text for text in texts]
            answers.append(
                [
                    replace(
                        answer,
                        mean_logprob=sample.mean_logprob,
                        ended=sample.ended and not sample.reasons_until,
                        reasoning=sample.reasoning.strip(),
                    )
                    for answer, sample in zip(self.graded(task, texts), own, strict=True)
                ]
            )
        return answers, states

    def graded(self, task: Task, texts: Sequence[str]) -> list[Answer]:
        """Grade the answers to a question, each distinct one once."""
        right = {text: self.grade(task, text) for text in dict.fromkeys(texts)}
        rule = self.grading if isinstance(self.grading, str) else task.grading
        return [
            Answer(text, text if text in task.options else meaning(text, rule), right[text])
            for text in texts
        ]

    def grade(self, task: Task, answer: str) -> bool:
        """Say whether an answer is right."""
        if callable(self.grading):
            verdict: object = self.grading(answer, list(task.answers))
            if not isinstance(verdict, bool | np.bool_ | int) or verdict not in (0, 1):
                raise ProbestatsError(
                    f"{task.name}: the grading function returned {excerpt(verdict)} for "
                    f"{excerpt(answer)}. It must return True or False."
                )
            return bool(verdict)
        if answer in task.options:
            return answer in task.answers
        return is_right(answer, task.answers, self.grading or task.grading)
