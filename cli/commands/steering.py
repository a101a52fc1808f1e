"""Commands that steer any behaviour, and that send its replies to a judge and back."""

import runpy
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import probestats

from ...core.text.messages import excerpt, listing
from .. import options as o
from ..bundles import Prompting
from ..family import Bundle, Family
from ..output import check_file, emit, emit_table, note

family = Family("Steering: does the direction change what the model says?")

Range = Annotated[Any, o.parsed("The judge's least and most score, such as 0,10.", o.numbers)]


def _judge(spelled: str) -> Any:
    """Run FILE.py for its FUNCTION. Anything else names a classifier."""
    file, _, name = spelled.rpartition(":")
    if spelled.endswith(".py"):
        raise BadParameter(f"Name the function too, as {spelled}:FUNCTION.", param_hint="--judge")
    if not file.endswith(".py"):
        return spelled
    path = Path(file).expanduser()
    if not path.is_file():
        raise BadParameter(f"There is no file {file!r}.", param_hint="--judge")
    sys.path.append(str(path.resolve().parent))  # As for any script, its neighbours import.
    if not callable(function := runpy.run_path(str(path)).get(name)):
        raise BadParameter(f"{file!r} has no function {name!r}.", param_hint="--judge")
    return function


@dataclass
class Vectors(Bundle):
    """Where the steering vectors come from, where they are added, and their controls."""

    store: Annotated[
        str | None, Option(help="The directions' store. Alone, its label gives the direction.")
    ] = None
    layer: Annotated[
        int | None, Option(help="The direction's layer. By default the last edited.")
    ] = None
    layers: Annotated[Any, o.parsed("The layers to edit, such as 17 or 7-12.")] = None
    strengths: Annotated[Any, o.parsed("1 is the gap between the class means.", o.numbers)] = "-1,1"
    controls: Annotated[int, Option(help="Random directions for each tested one.", min=0)] = 39
    control_strengths: Annotated[
        Any, o.parsed("By default the strengths nearest to -1 and 1.", o.numbers)
    ] = None
    isotropic: Annotated[bool, Option("--isotropic", help="Ignore the covariance in controls.")] = (
        False
    )


@dataclass
class Measures(Bundle):
    """What the steered model is asked for."""

    answers: Annotated[
        list[str] | None, o.names("The columns of the matching and the other answer.")
    ] = None
    generate: Annotated[
        int | None, Option(help="Generate replies of up to N tokens instead.", metavar="N")
    ] = None
    samples: Annotated[int, Option(help="Replies for each prompt and condition.")] = 1
    temperature: Annotated[
        float | None, Option(help="By default 0 (greedy) for one sample, and 1 for several.")
    ] = None
    template: Annotated[str | None, Option(help="A prompt with {statement}, and any {column}.")] = (
        None
    )
    max_prompts: Annotated[int | None, Option(help="Steer about this many per data set.")] = None
    rng: o.Seed = 0


@dataclass
class Judging(Bundle):
    """What scores the replies."""

    judge: Annotated[
        str | None,
        Option(help="A Hugging Face classifier, or your own FILE.py:FUNCTION.", metavar="NAME"),
    ] = None
    judge_label: Annotated[
        str | None, Option(help="The classifier's label to score. By default the second of two.")
    ] = None
    judge_prompt: Annotated[
        bool | None, Option(help="Let the classifier read the prompt too. By default not in chats.")
    ] = None
    judge_as: Annotated[str, Option(help="The name of the judge's scores.")] = "score"
    outcome_range: Range = None

    def __post_init__(self) -> None:
        self.judge = self.judge and _judge(self.judge)


@dataclass
class PromptFiles(Bundle):
    """How files of prompts are read."""

    text: Annotated[str | None, o.column("The column of prompts in your files.")] = None
    keep_spaces: o.KeepSpaces = False
    group: o.Groups = None
    encoding: o.Encoding = None
    sheet: o.Sheet = None


@family.command
def steer(
    model: o.Model,
    sources: Annotated[list[str], Argument(help="Files of prompts or chats.", metavar="FILE...")],
    output: o.NewStore,
    *,
    direction: o.Directions = None,
    pairs: Annotated[
        Any,
        o.parsed(
            "Contrast pairs for the direction: a file, or how many prompts to set aside.",
            o._count_or_source,
            "N|FILE",
        ),
    ] = None,
    vectors: Vectors,
    measures: Measures,
    judging: Judging,
    files: PromptFiles,
    prompting: Prompting,
) -> None:
    """Steer a model's replies, or its choice between two answers.

    The same command resumes an interrupted run. Test the result with 'probestats effects
    --outcome'.
    """
    run = probestats.activations.steer  # It says what to install, if torch is missing.
    from ...activations.steering.prompt_table import load_prompts

    table = load_prompts(sources, **files)
    if isinstance(pairs, str):
        pairs = load_prompts(pairs, **files.keywords() | {"group": None})
    directions = o.directions_by_name(direction) if direction else None
    options = {**vectors, **measures, **judging, **prompting}
    steered = run(model, table, output, directions=directions, pairs=pairs, **options)
    if (name := judging.judge_as.strip().lower()) in steered:
        note(f"{output} has the scores. Next: probestats effects {output} --outcome {name}")
    else:
        note(f"{output} has the replies. To judge them: probestats replies {output} -o replies.csv")


@family.command
def replies(
    store: o.Store,
    output: Annotated[
        Path | None, o.output("A .csv, .json or .jsonl file. By default CSV is printed.", "FILE")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Export steered replies, to be judged elsewhere.

    The table does not show how they were steered. Add a column of scores to it, and read that
    back with 'probestats add-scores'.
    """
    check_file(output, overwrite)
    suffix = ".csv" if output is None else output.suffix.lower()
    if suffix not in (".csv", ".json", ".jsonl"):
        raise BadParameter("Name a .csv, .json or .jsonl file.", param_hint="--output")
    table = probestats.stores.replies(store)
    if suffix == ".csv":  # A model can write a zero byte, which no reader of CSV takes.
        table = table.replace("\0", "\ufffd", regex=True)
    if suffix == ".jsonl":
        emit(table.to_json(orient="records", lines=True), output, overwrite)
    else:
        emit_table(table, suffix[1:], output, overwrite)


@family.command
def add_scores(
    store: Annotated[Path, Argument(help="The folder that steer wrote.", metavar="STORE")],
    file: Annotated[str, Argument(help="The judged table of replies.", metavar="FILE")],
    column: Annotated[
        list[str] | None,
        o.names("The columns of scores. By default all.", "--column", "--columns"),
    ] = None,
    outcome_range: Range = None,
    encoding: o.Encoding = None,
    sheet: o.Sheet = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Read back the scores of replies that were judged elsewhere.

    Rows are matched by their reply_id, in any order. Replies that are left out get no score.
    """
    from ...statements.readers.files import read_cells
    from ...statements.readers.grids import Header
    from ...statements.readers.tidying import tidy
    from ...stores.operations.replies import REPLY_ID

    cells = read_cells(Path(file).expanduser(), Header([REPLY_ID]), encoding=encoding, sheet=sheet)
    table = tidy(cells, (REPLY_ID, "text", "reply")).frame
    before = probestats.stores.open_store(store)
    scored = probestats.stores.add_scores(
        store, table, columns=column, outcome_range=outcome_range, overwrite=overwrite
    )
    new = [name for name in scored if name not in before or not scored[name].equals(before[name])]
    note(f"{store} now has {listing(new)}." if new else f"{store} had these scores already.")
    if new:
        note(f"Next: probestats effects {store} --outcome {excerpt(new[0])}")
