"""How a function becomes a command, and how it gets a whole bundle of options at once."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import probestats

from ..core.files import check_apart

Command = Callable[..., None]
#: The parameters that name what a command writes, and what it reads.
_OUTPUTS = ("output", "html", "directions")
_INPUTS = (
    *("store", "parts", "arrays", "data", "truth", "first", "second"),
    *("outcomes", "probe", "p_ik", "direction", "shots", "scores"),
)


class Bundle:
    """The base of dataclasses whose fields are options that several commands share.

    A command with a parameter of such a class takes all those options, and gets an instance.
    ``**bundle`` passes them on to a function, under the names of the fields.
    """

    def keywords(self) -> dict[str, Any]:
        """Return what ``**bundle`` passes on."""
        return vars(self)

    def keys(self) -> Iterable[str]:
        """Name the keywords, for ``**``."""
        return self.keywords()

    def __getitem__(self, name: str) -> Any:
        return self.keywords()[name]


@dataclass(frozen=True)
class Family:
    """Commands that do one job. ``probestats --help`` lists them under ``title``."""

    title: str
    commands: dict[str, Command] = field(default_factory=dict)

    def command(self, function: Command) -> Command:
        """Make a function the command of its name, with hyphens. Its docstring is its help."""
        self.commands[function.__name__.rstrip("_").replace("_", "-")] = _unbundled(function)
        return function

    def analysis(self, declaration: Command) -> Command:
        """Make a command that passes its options to the analysis of its name, and shows the result.

        ``declaration`` has parameters and a docstring, but no body. One parameter is ``outputs``.
        """

        @wraps(declaration)
        def run(outputs: Any, **values: Any) -> None:
            keywords: dict[str, Any] = {}
            for name, value in values.items():
                keywords |= value.keywords() if isinstance(value, Bundle) else {name: value}
            outputs.show(getattr(probestats.analysis, declaration.__name__)(**keywords))

        return self.command(run)


def _check_paths(values: dict[str, Any]) -> None:
    """Refuse, for every command, an output that would replace one of its inputs."""
    given = [values.get(name) for name in _INPUTS]
    inputs = [one for value in given for one in (value if isinstance(value, list) else [value])]
    # A source that is no file is a built-in name, which a store of that name does not hide.
    inputs += [source for source in values.get("sources") or () if os.path.isfile(source)]
    check_apart(map(values.get, _OUTPUTS), inputs)


def _unbundled(function: Command) -> Command:
    """Return a function that has each bundle's fields as parameters, which is what Typer reads."""
    parameters: list[inspect.Parameter] = []
    bundles: dict[str, tuple[type[Bundle], list[str]]] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        kind = parameter.annotation
        if inspect.isclass(kind) and issubclass(kind, Bundle):
            options = inspect.signature(kind).parameters
            bundles[name] = kind, list(options)
            parameters += options.values()
        else:
            parameters.append(parameter)

    @wraps(function)
    def command(**values: Any) -> None:
        _check_paths(values)
        filled = {
            name: kind(**{option: values.pop(option) for option in options})
            for name, (kind, options) in bundles.items()
        }
        function(**values, **filled)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
