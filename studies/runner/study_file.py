"""Read a study file: its models, its steps, and the options of their analysis."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from ...core.errors import ProbestatsError
from ...core.text.messages import listing
from ...statements.readers.decoding import decode
from ..suite.analyze import NUMBERS, analyze, check_numbers
from .step_kinds import KINDS, StepOptions
from .study_schema import AnyNames, Names, Options, Table, validate, with_keywords

#: The name of the one step of the kind "extract".
STATEMENTS = "statements"
_MOST_BYTES = 100_000


class _File(Options):
    model: AnyNames = Field([])
    models: AnyNames = Field([])
    output: str | None = None
    seed: int = Field(0, ge=0, description="a whole number from 0")
    load: Table = Field({})
    analyze: Table = Field({})
    extract: Table = Field({})
    intervene: Table = Field({})
    patch: Table = Field({})
    elicit: Table = Field({})
    train_head: Table = Field({})


class _Load(Options):
    revision: str | None = None
    device: str | int | None = None
    device_map: Any = None
    dtype: str | None = None
    blocks: str | None = None
    batch_tokens: int | None = Field(None, ge=1, description="a whole number from 1")


class _Models(Options, extra="ignore"):
    models: Names


@dataclass(frozen=True)
class Step:
    """One call of a function of `activations`, for each of ``models``."""

    kind: str
    name: str
    models: Sequence[str]
    #: The options that the study adds to those of the function.
    own: StepOptions
    #: All options just as they were written, which is what the stamps of done steps hash.
    options: Mapping[str, Any]
    #: The file and table, for messages.
    where: str


@dataclass(frozen=True)
class Study:
    """Models, steps, and the options of their analysis. Paths are relative to ``home``."""

    home: Path
    output: Path
    models: Sequence[str]
    seed: int
    loading: Mapping[str, Any]
    steps: Sequence[Step]
    analysis: Mapping[str, Any]

    def folder(self, model: str) -> Path:
        """Return the folder of a model's stores and report."""
        return self.output / _folder_name(model)

    def store(self, model: str, name: str) -> Path:
        """Return the path of a step's store."""
        return self.folder(model) / f"{name}.zarr"

    def steps_of(self, model: str) -> list[Step]:
        """Return a model's steps, in order."""
        return [step for step in self.steps if model in step.models]

    def local(self, source: str) -> str:
        """Return a path beside the study file if there is one, and otherwise the name itself."""
        path = self.home / Path(source).expanduser()
        is_output = path.resolve() == self.output.resolve() and not any(path.glob("*config.json"))
        return str(path) if path.exists() and not is_output else source


def read_study(path: Path, output: Path | None, models: Sequence[str] | None) -> Study:
    """Read a study; ``output`` and ``models`` take the place of the file's."""
    content = _read_toml(path)
    written = validate(_File, content, str(path))
    if models:
        content |= {"model": list(models), "models": list(models)}
    file = validate(_File, content, str(path))
    validate(_Load, file.load, f"{path}, [load]")
    _check_analysis(file.analyze, f"{path}, [analyze]")
    models = list(dict.fromkeys(file.models or file.model))
    if not models:
        raise ProbestatsError(f"{path} needs model = ... or models = [...]")
    if len({_folder_name(model).lower() for model in models}) < len(models):
        raise ProbestatsError(f"{path}: two models would share a folder. Run them with -o apart.")

    steps: list[Step] = []
    for kind in filter(content.__contains__, KINDS):
        tables = {STATEMENTS: content[kind]} if kind == "extract" else content[kind]
        for name, table in tables.items():
            step = _read_step(path, kind, name, table, models, [*written.models, *written.model])
            if name.lower() in (other.name.lower() for other in steps):
                raise ProbestatsError(f"{step.where}: another step has this name. Rename one.")
            steps.append(step)
    if not steps:
        raise ProbestatsError(f"{path} has no step. Add [extract] or [elicit.NAME].")
    # transformers would take a folder of a model's name for the model.
    hides_model = path.stem in models and not path.with_suffix("").exists()
    usual = path.stem + "-study" * hides_model
    output = output or path.parent / Path(content.get("output", usual)).expanduser()
    return Study(path.parent, output, models, file.seed, file.load, steps, file.analyze)


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > _MOST_BYTES:
        raise ProbestatsError(f"{path} is over {_MOST_BYTES:,} bytes, the limit for a study file.")
    try:
        # tomllib.load would refuse the byte-order mark and the UTF-16 that Windows tools write.
        return tomllib.loads(decode(path.read_bytes(), str(path), None))
    except tomllib.TOMLDecodeError as error:
        raise ProbestatsError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise ProbestatsError(f"{path} is nested too deeply to be a study file.") from None


def _check_analysis(options: Mapping[str, Any], where: str) -> None:
    validate(with_keywords(Options, analyze), options, where)
    try:
        check_numbers(**{key: options[key] for key in NUMBERS if key in options})
    except ProbestatsError as error:
        raise ProbestatsError(f"{where}: {error}") from None


def _read_step(
    path: Path, kind: str, name: str, table: object, models: list[str], written: list[str]
) -> Step:
    """Read a step for the ``models`` of this run; ``written`` are those that the file lists."""
    if not isinstance(table, dict) or not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise ProbestatsError(
            f"{path}: each [{kind}] step needs a name of letters, digits, - and _, as in "
            f"[{kind}.first]."
        )
    where = f"{path}, [extract]" if kind == "extract" else f"{path}, [{kind}.{name}]"
    limited_to = validate(_Models, {"models": models} | table, where).models
    if not set(limited_to) & {*models, *written}:
        raise ProbestatsError(
            f"{where}: models names {listing(limited_to)}, but the study has {listing(models)}, so "
            "the step would never run. List its model in the study's models too; --model then "
            "chooses among them."
        )
    options = {key: value for key, value in table.items() if key != "models"}
    # The functions' own keywords are known only with torch, so they wait until the step must run.
    own = {key: value for key, value in options.items() if key in KINDS[kind].model_fields}
    chosen = [model for model in models if model in limited_to]
    return Step(kind, name, chosen, validate(KINDS[kind], own, where), options, where)


def _folder_name(model: str) -> str:
    return re.sub(r"[^\w.-]", "_", Path(model).name).lstrip(".") or "model"
