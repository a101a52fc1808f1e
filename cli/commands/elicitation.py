"""Commands that ask a model questions."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import BadParameter, Option

import probestats

from .. import options as o
from ..bundles import Prompting, Running
from ..family import Bundle, Family
from ..output import emit, note

family = Family("Questions: ask a model, and record its confidence")


@dataclass
class QuestionFiles(Bundle):
    """For `statements.load_questions`."""

    text: Annotated[str | None, o.column("The column of questions in your files.")] = None
    answer: Annotated[str | None, o.column("The column of answers in your files.")] = None
    context: Annotated[str | None, o.column("The column of source texts or hints.")] = None
    group: Annotated[str | None, o.column("The column of what must stay together.")] = None
    answer_is: Annotated[
        str | None,
        Option(
            help="How an answer names an option: text, letter, index (from 0) or number (from 1)."
        ),
    ] = None
    encoding: o.Encoding = None
    sheet: o.Sheet = None


@dataclass
class Asking(Bundle):
    """How the questions are asked, and how the answers are graded."""

    mode: Annotated[str, Option(help="choice, p_true or p_ik.")] = "choice"
    shots: o.Shots = "4"
    max_questions: Annotated[int | None, Option(help="Score this many per data set.")] = None
    formats: Annotated[
        list[str] | None,
        o.names("choice: letters, none_of_the_above, true_false (by default these), unlettered."),
    ] = None
    samples: Annotated[
        int | None, Option(help="Answers per question: 30 for p_ik, 10 for p_true.")
    ] = None
    judged: Annotated[int | None, Option(help="p_true: how many of them are judged (3).")] = None
    variants: Annotated[
        list[str] | None,
        o.names(
            "p_true: p_true, p_true_compared, p_true_few_shot, p_true_few_shot_compared. "
            "By default all."
        ),
    ] = None
    verdicts: Annotated[
        str | None, Option(help="True and False as words (the default), or as letters.")
    ] = None
    samples_from: Annotated[
        str | None,
        Option(help="p_true: judge the samples in another model's store.", metavar="STORE"),
    ] = None
    reasoning: Annotated[
        bool, Option("--reasoning", help="Let samples reason before they answer.")
    ] = False
    contexts: Annotated[
        list[str] | None,
        o.names("p_ik: relevant, wrong, irrelevant, or a part such as relevant:0.5."),
    ] = None
    sample_contexts: Annotated[
        bool, Option(help="p_ik: sample answers under the contexts too.")
    ] = True
    grading: Annotated[
        str | None, Option(help="match, contains or numeric. By default by data set.")
    ] = None
    max_tokens: Annotated[int, Option(help="The longest sampled answer.")] = 16
    max_thinking: Annotated[int, Option(help="The longest reasoning before an answer.")] = 1024
    layers: o.Layers = None
    rng: o.Seed = 0


@family.command
def questions(sources: o.Sources, files: QuestionFiles) -> None:
    """Print questions as they are understood, as JSON Lines.

    Built in: capitals, symbols, arithmetic, countries and calculations.
    """
    table = probestats.statements.load_questions(sources, **files)
    emit(table.to_json(orient="records", lines=True, force_ascii=False, date_format="iso"))


@family.command
def elicit(
    model: o.Model,
    sources: o.Sources,
    output: o.NewStore,
    asking: Asking,
    *,
    template: Annotated[
        list[str] | None,
        Option(
            help=r"Replace a prompt, as in 'answer=Q: {question}\nA:'. Repeatable.",
            metavar="NAME=TEXT",
        ),
    ] = None,
    files: QuestionFiles,
    prompting: Prompting,
) -> None:
    """Ask a model questions; save its answers and confidence.

    The same command resumes an interrupted run. 'probestats questions --help' lists built-in sets.
    """
    templates = {}
    for change in template or ():
        name, equals, wording = change.partition("=")
        if not equals:
            raise BadParameter(f"{change!r} is not NAME=TEXT.", param_hint="--template")
        templates[name] = wording.replace(r"\n", "\n")
    table = probestats.statements.load_questions(sources, **files)
    store = probestats.activations.elicit(
        model, table, output, templates=templates, **asking, **prompting
    )
    asked = len(set(store["question_id"].to_numpy()))
    note(f"{output} holds {store.sizes['statement']} rows on {asked} questions.")


@dataclass
class Training(Bundle):
    """What a value head learns from, and how."""

    folds: Annotated[int, Option(help="Parts to split the groups into.")] = 3
    train: Annotated[list[str] | None, o.names("The data sets to learn from. By default all.")] = (
        None
    )
    few_shot: Annotated[
        bool, Option("--few-shot", help="Put the store's shots before each question.")
    ] = False
    epochs: Annotated[int, Option(help="Passes over the questions.")] = 3
    batch_size: Annotated[int, Option(help="Questions per step.")] = 16
    learning_rate: Annotated[float, Option(help="Adam's peak rate for the blocks.")] = 3e-5
    layers: Annotated[Any, o.parsed("The blocks to train. By default all.")] = None
    rng: o.Seed = 0


@family.command
def train_head(
    model: o.Model, store: o.Store, output: o.NewStore, training: Training, running: Running
) -> None:
    """Fine-tune a model with a value head; save held-out P(IK).

    STORE comes from 'probestats elicit --mode p_ik'. The same command resumes an interrupted run.
    """
    saved = probestats.activations.train_head(model, store, output, **training, **running)
    note(f"{output} holds P(IK) for {saved.sizes['statement']} rows.")
