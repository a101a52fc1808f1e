"""Commands for causal evidence: two that need a model, and one that tests their outcomes."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import probestats

from .. import options as o
from ..bundles import Prompting, StatementFiles, Units
from ..family import Bundle, Family
from ..output import Outputs, note, show

family = Family("Interventions: does the model use the direction?")


def _tokens(spelled: str) -> str | list[float]:
    return spelled if spelled.isalpha() else o.numbers(spelled, int)


def _heads(spelled: str) -> list[tuple[int, int]]:
    pairs = [re.fullmatch(r"(\d{1,5})\.(\d{1,5})", part.strip()) for part in spelled.split(",")]
    if not all(pairs):
        raise BadParameter(f"{spelled!r} is not a list of LAYER.HEAD, such as 11.7,12.4.")
    return [(int(pair[1]), int(pair[2])) for pair in pairs if pair]


@dataclass
class TrueFalsePrompt(Bundle):
    """How the model is asked whether a statement is true."""

    shots: o.Shots = "6"
    template: Annotated[str, Option(help="The prompt, with {statement} and then {answer}.")] = (
        "{statement} This statement is: {answer}"
    )
    answers: Annotated[
        Any, o.parsed("The words for true and false.", lambda words: words.split(","))
    ] = "True,False"
    rng: o.Seed = 0


@dataclass
class Steering(Bundle):
    """Where and how strongly the activations are edited, and against which controls."""

    store: Annotated[str | None, Option(help="The store that the directions came from.")] = None
    layer: Annotated[
        int | None, Option(help="The direction's layer. By default the last edited.")
    ] = None
    layers: Annotated[Any, o.parsed("The layers to edit, such as 7-12.")] = None
    heads: Annotated[Any, o.parsed("Heads to edit instead, such as 11.7,12.4.", _heads)] = None
    tokens: Annotated[
        Any, o.parsed("Offsets from the statement's end, 'statement' or 'all'.", _tokens)
    ] = "-2,-1"
    operation: Annotated[str, Option(help="add or project_out.")] = "add"
    strengths: Annotated[Any, o.parsed("1 is the gap between the class means.", o.numbers)] = (
        "0.5,1,2"
    )
    controls: Annotated[int, Option(help="Random directions for each tested one.", min=0)] = 99
    isotropic: Annotated[bool, Option("--isotropic", help="Ignore the covariance in controls.")] = (
        False
    )
    max_statements: Annotated[int | None, Option(help="Score about this many per data set.")] = None


@dataclass
class AnyOutcome(Bundle):
    """For testing a column with no labels."""

    outcome: Annotated[
        str | None, o.column("The numbers to test, with no labels. Of a steering store, 'score'.")
    ] = None
    text: Annotated[str | None, o.column("With --outcome: the prompts, if not 'text'.")] = None
    direction: Annotated[str | None, o.column("The directions' names, if not 'direction'.")] = None
    strength: Annotated[str | None, o.column("The strengths, if not 'strength'.")] = None
    outcome_range: Annotated[
        Any, o.parsed("The least and greatest possible outcome.", o.numbers, "LOW,HIGH")
    ] = None
    reverse: Annotated[
        bool, Option("--reverse", help="A positive strength is meant to lower the outcome.")
    ] = False
    against: Annotated[
        list[str] | None, o.names("Compare with these directions. By default all, if they are few.")
    ] = None


@family.command
def intervene(
    model: o.Model,
    sources: o.Sources,
    output: o.NewStore,
    *,
    direction: o.Directions = None,
    steering: Steering,
    prompt: TrueFalsePrompt,
    files: StatementFiles,
    prompting: Prompting,
) -> None:
    """Steer statements along directions and save the answers.

    The same command resumes an interrupted run. Without --direction, only the unsteered answers
    are saved. Test the outcomes with 'probestats effects'.
    """
    directions = o.directions_by_name(direction) if direction else None
    table = probestats.statements.load(sources, **files)
    probestats.activations.intervene(
        model, table, output, directions=directions, **steering, **prompt, **prompting
    )
    note(f"The outcomes are in {output}. Next: probestats effects {output}")


@family.command
def patch(
    model: o.Model,
    sources: o.Sources,
    output: o.NewStore,
    *,
    layers: o.Layers = None,
    max_pairs: Annotated[int, Option(help="About this many true/false pairs per data set.")] = 50,
    prompt: TrueFalsePrompt,
    files: StatementFiles,
    prompting: Prompting,
    format: o.ResultFormat = o.ResultFormats.table,
) -> None:
    """Find the layers and tokens that carry truth to the answer.

    States are copied from true statements' runs into those of their false partners. The same
    command resumes an interrupted run.
    """
    table = probestats.statements.load(sources, **files)
    patches = probestats.activations.patch(
        model, table, output, layers=layers, max_pairs=max_pairs, **prompt, **prompting
    )
    show(probestats.analysis.effects(patches), format)


@family.command
def effects(
    outcomes: Annotated[
        str,
        Argument(
            help="A store from steer, intervene or patch, or a table.", metavar="FILE_OR_STORE"
        ),
    ],
    *,
    few_shot: Annotated[
        bool, Option("--few-shot", help="Score the unsteered answers instead.")
    ] = False,
    column: AnyOutcome,
    units: Units,
    outputs: Outputs,
) -> None:
    """Test the outcomes of steering and patching. Needs no model.

    With --outcome, any table with a prompt, a direction, a strength and a number in each row will
    do. Rows of strength 0 are the baseline.
    """
    if not few_shot:
        outputs.show(probestats.analysis.effects(outcomes, **column, **units))
    elif column == AnyOutcome():
        outputs.show(probestats.analysis.few_shot(outcomes, **units))
    else:
        raise BadParameter(
            "It scores true and false answers. Leave out --outcome and its options.",
            param_hint="--few-shot",
        )
