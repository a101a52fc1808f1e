"""Options that go together. A field has the name of the keyword that it is passed on as."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from typer import BadParameter, Option

from . import options as o
from .family import Bundle


@dataclass
class Units(Bundle):
    """The independent units, and the level of the intervals: for every analysis."""

    groups: o.Groups = None
    confidence_level: o.Level = 0.95

    def keywords(self) -> dict[str, Any]:
        """Fall back on the column ``group``; None would take every row as independent."""
        return vars(self) | {"groups": self.groups or "group"}


@dataclass
class Rows(Units):
    """For an analysis of a table, whose data sets can be chosen."""

    datasets: o.Datasets = None


@dataclass
class Selection(Rows):
    """For an analysis of activations, whose layers can be chosen too."""

    layers: o.Layers = None


@dataclass
class Computing(Bundle):
    """The seed, and where and in how much memory the layers are analysed."""

    rng: o.Seed = 0
    workers: o.Workers = None
    scheduler: Annotated[
        str | None,
        Option(help="Run on this Dask cluster; its workers read the store.", metavar="ADDRESS"),
    ] = None
    memory: Annotated[
        float | None,
        Option(
            help="Memory for activations; larger layers are streamed. By default 2.", metavar="GB"
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler is not None:
            raise BadParameter(
                "A cluster has its own number of workers. Leave --workers out.",
                param_hint="--scheduler",
            )

    def keywords(self) -> dict[str, Any]:
        """Pass a scheduler's address on as ``workers``."""
        workers = self.workers if self.scheduler is None else self.scheduler
        return {"rng": self.rng, "workers": workers, "memory": self.memory}


@dataclass
class StatementFiles(Bundle):
    """For `statements.load`."""

    text: o.Text = None
    response: Annotated[
        str | None, o.column("The column of replies; --text then names the prompts.")
    ] = None
    label: Annotated[
        str | None, o.column("The column of labels in your files: classes or numbers.")
    ] = None
    positive: o.Positive = None
    unlabelled: Annotated[
        list[str] | None, o.names("Labels of a third kind, such as neutral, to leave out.")
    ] = None
    keep_spaces: o.KeepSpaces = False
    group: o.Groups = None
    pair: Annotated[bool, Option("--pair", help="Pair each file x with neg_x, row by row.")] = False
    encoding: o.Encoding = None
    sheet: o.Sheet = None


@dataclass
class Loading(Bundle):
    """How a model is loaded."""

    device: o.Device = None
    dtype: Annotated[
        str | None, Option(help="float32, bfloat16 or float16. On a CPU, float32 by default.")
    ] = None
    revision: Annotated[str | None, Option(help="The model's branch, tag or commit.")] = None
    trust_remote_code: o.TrustRemoteCode = False


@dataclass
class Running(Loading):
    """For a function that runs a model on one device, and writes a store."""

    blocks: Annotated[str | None, Option(help="The path of the model's list of blocks.")] = None
    batch_tokens: Annotated[int | None, Option(help="Tokens per forward pass.", min=1)] = None
    share_prefixes: Annotated[bool, Option(help="Compute shared prefixes once, where safe.")] = True
    overwrite: o.Overwrite = False


@dataclass
class Prompting(Running):
    """For a function that prompts a model, on any number of devices, and writes a store."""

    device_map: o.DeviceMap = None
    chat: o.Chat = False
    chat_option: Annotated[
        list[str] | None,
        Option(help="For the chat template, such as enable_thinking=false.", metavar="NAME=VALUE"),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Pass the chat options on as one mapping; a value is JSON, or else text."""
        keywords, options = dict(vars(self)), {}
        for given in keywords.pop("chat_option") or ():
            name, equals, value = given.partition("=")
            if not equals:
                raise BadParameter("Write it as NAME=VALUE.", param_hint="--chat-option")
            try:
                options[name] = json.loads(value.lower() if value in ("True", "False") else value)
            except ValueError:
                options[name] = value
        return keywords | {"chat_options": options or None}
