"""Arrange the sections of a report under the questions that they answer."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..figures.pictures import Picture
from ..selection import grouped
from .answer import CAUSAL, COMPARISON, CONFOUND, NEGATION, READABLE, TRANSFER, Answer
from .build import Section

#: After a probe, a reviewer asks these in this order. If nothing answers one, the page says so.
_UNTESTED = {
    TRANSFER: "The probe was not scored on another data set.",
    NEGATION: "",
    CONFOUND: "No other feature of the statements was set against the target.",
    CAUSAL: "No intervention was run. A probe can read what the model itself does not use.",
}


@dataclass(frozen=True)
class Block:
    """What one section has to say to one question."""

    section: Section
    answers: list[Answer]
    pictures: list[Picture]
    #: The section's text, caveats and results stand in its first block.
    is_first: bool


@dataclass(frozen=True)
class Question:
    """A line of the first screen, and all that folds out beneath it."""

    title: str
    blocks: list[Block] = field(default_factory=list)
    #: Why it has no answer, if no analysis asked it.
    untested: str = ""

    def asides(self, lead: Answer) -> list[str]:
        """Return what the other answers on the same model add to the one that is shown."""
        others = (a for block in self.blocks for a in block.answers if a is not lead)
        return [a.aside for a in others if a.aside and a.about == lead.about]

    @property
    def leads(self) -> list[Answer]:
        """The answers that the line shows: one for each model or target, or more if they differ."""
        own = [a for block in self.blocks for a in block.answers if a.question == self.title]
        leads = []
        for answers in grouped(own, lambda answer: answer.about):
            first = [one for one in answers if one.rank == min(a.rank for a in answers)]
            leads += [alike[0] for alike in grouped(first, lambda answer: answer.verdict)]
        return leads


def arrange(sections: list[Section]) -> list[Question]:
    """Return the questions in the order in which they are read."""
    asked = {(a.question, a.about) for section in sections for a in section.answers}

    def home(answer: Answer) -> str:
        return answer.supports if (answer.supports, answer.about) in asked else answer.question

    questions: dict[str, Question] = {}
    for section in sections:
        homes = {answer.question: home(answer) for answer in section.answers}
        titles = list(dict.fromkeys(map(home, section.answers))) or [section.record.question]
        for title in titles:
            answers = [answer for answer in section.answers if home(answer) == title]
            pictures = [p for p in section.pictures if homes.get(p.question, titles[0]) == title]
            block = Block(section, answers, pictures, title == titles[0])
            questions.setdefault(title, Question(title)).blocks.append(block)
    if READABLE not in questions:
        return list(questions.values())
    for title, reason in _UNTESTED.items():
        if reason:
            questions.setdefault(title, Question(title, untested=reason))
    titles = list(questions)
    first = [*titles[: titles.index(READABLE) + 1], COMPARISON, *_UNTESTED]
    return [questions[title] for title in dict.fromkeys([*first, *titles]) if title in questions]
