"""The questions of a report as HTML: each one's line, and what folds out beneath it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from ...core.text.messages import inert
from ..display_names import level
from ..export.exhibits import Exhibits
from ..export.long_table import reading_notes
from ..figures.rendering import Rendered
from ..sections.answer import NOT_TESTED, Answer
from ..sections.context import Context
from ..sections.questions import Block, Question
from ..sections.wording import series
from . import downloads, thumbnail
from .glossary import Glossary

TEMPLATES = Path(__file__).parent / "templates"
_ESTIMATE = re.compile(r"(-?\d[\d.]*%? \[-?[\dinf.]+, -?[\dinf.]+\])")


def template(name: str) -> jinja2.Template:
    """Load a template in which all text is escaped, and shows its control characters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["inert"] = inert
    return environment.get_template(name)


@dataclass(frozen=True)
class Body:
    """What the template of the questions asks for."""

    questions: list[Question]
    context: Context
    exhibits: Exhibits
    rendered: Mapping[Figure, Rendered]

    def html(self) -> str:
        """Render the questions. The lines explain their terms first, since folds may stay shut."""
        glossary = Glossary(series(dict.fromkeys(map(level, self.context.results)), "or"))
        on_lines = [
            glossary.new_in(t for a in q.leads for t in (q.title, a.sentence, *q.asides(a)))
            for q in self.questions
        ]
        return template("questions.html").render(
            body=self,
            lines=zip(self.questions, on_lines, strict=True),
            terms_of=lambda block: glossary.new_in(self._texts(block)),
            thumbnail=thumbnail,
            downloads=downloads,
            not_tested=NOT_TESTED,
        )

    def caveats(self, block: Block) -> list[str]:
        """State each caveat of a section once, naming its results unless it applies to many."""
        owners: dict[str, dict[str, None]] = {}
        for result in block.section.results if block.is_first else ():
            for caveat in result.attrs.get("caveats", ()):
                owners.setdefault(caveat, {})[self.context.label(result)] = None
        is_alone = len(block.section.results) == 1
        return [
            caveat if is_alone or len(own) > 3 else f"{caveat} ({'; '.join(own)})"
            for caveat, own in owners.items()
        ]

    def hints(self, question: Question) -> list[str]:
        """Say what else a closed line holds."""
        further = sum(len(block.answers) for block in question.blocks) - len(question.leads)
        caveats = sum(len(self.caveats(block)) for block in question.blocks)
        counts = {"caveat": caveats, "further result": further}
        return [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]

    def notes(self, block: Block) -> list[str]:
        """Return the notes of a block's answers, each once."""
        return list(dict.fromkeys(note for answer in block.answers for note in answer.notes))

    def around_numbers(self, sentences: list[str]) -> list[str]:
        """Split sentences so that every second part is an estimate with its interval."""
        return _ESTIMATE.split(inert(" ".join(sentences)))

    def is_lead(self, question: Question, answer: Answer) -> bool:
        """Say whether the line has shown an answer already."""
        return any(answer is lead for lead in question.leads)

    def recorded(self, result: xr.Dataset) -> list[str]:
        """Return what a result says of its own estimands, intervals, tests and parameters."""
        parameters = result.attrs.get("parameters", {})
        given = ", ".join(f"{key}={value}" for key, value in parameters.items())
        return [*reading_notes(result), *[f"Parameters: {given}."] * bool(given)]

    def _texts(self, block: Block) -> Iterator[str]:
        yield from self.notes(block)
        yield block.section.record.text
        yield from (picture.caption for picture in block.pictures)
        for answer in block.answers:
            yield answer.sentence
            yield from (c for row in self.exhibits.table_of(answer).grid.rows[:2] for c in row)
