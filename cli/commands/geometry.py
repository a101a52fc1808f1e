"""Commands on the directions in activations, and the angles between them."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from .. import options as o
from ..bundles import Computing, Selection
from ..family import Bundle, Family
from ..output import Outputs

family = Family("Geometry: is it the concept, or something that goes with it?")


@dataclass
class Angles(Bundle):
    """Whose direction is measured, and how its cosines are judged."""

    target: o.Target = "label"
    whiten: Annotated[bool, Option("--whiten", help="Add the whitened cosine.")] = False
    orthogonal_within: Annotated[float, Option(help="The margin of the test for 'orthogonal'.")] = (
        0.2
    )
    same_above: Annotated[float, Option(help="The margin of the test for 'the same'.")] = 0.8


@family.analysis
def pca(
    store: o.Store,
    *,
    n_components: Annotated[int | None, Option(help="How many components. By default 3.")] = None,
    basis: Annotated[list[str] | None, o.names("The data sets to fit on. By default all.")] = None,
    center: o.Center = "dataset",
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """Principal components, with held-out explained variance."""


@family.analysis
def cosine(
    store: o.Store,
    *,
    against: Annotated[list[str] | None, o.names("Columns. By default logprob,n_tokens.")] = None,
    angles: Angles,
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """The target's direction against those of correlated features."""


@family.analysis
def alignment(
    store: o.Store, angles: Angles, selection: Selection, computing: Computing, outputs: Outputs
) -> None:
    """The cosine between the directions of data sets."""


@family.analysis
def similarity(
    first: o.Store,
    second: Annotated[
        str | None, Argument(help="Another store. By default the first.", metavar="[SECOND]")
    ] = None,
    *,
    target: Annotated[
        str | None, o.column("Also compare the direction of this column of two values or numbers.")
    ] = None,
    selection: Selection,
    second_layers: Annotated[Any, o.parsed("Those of SECOND. By default as --layers.")] = None,
    rng: o.Seed = 0,
    workers: o.Workers = None,
    memory: Annotated[
        float | None,
        Option(help="Memory for activations; the rest waits on disk. By default 2.", metavar="GB"),
    ] = None,
    outputs: Outputs,
) -> None:
    """How alike all layers of one store are, or those of two: CKA, and a target's cosine."""


@family.analysis
def decompose(
    store: o.Store,
    *,
    by: Annotated[str, o.column("The column of polarity.")] = "negated",
    topic: Annotated[str, o.column("The column of topics.")] = "topic",
    shared_above: Annotated[float, Option(help="The held-out cosine that counts as shared.")] = 0.3,
    target: o.Target = "label",
    selection: Selection,
    computing: Computing,
    outputs: Outputs,
) -> None:
    """General and polarity-dependent directions, tested on held-out topics."""
