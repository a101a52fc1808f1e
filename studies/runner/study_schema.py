"""What each table of a study file may hold, and the messages for what it may not."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
)

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt

#: A file from someone else must not be able to run code or replace work.
_FLAGS_ONLY = ("trust_remote_code", "overwrite", "discard_unfinished")
#: Keywords that the runner fills in itself.
_SUPPLIED = ("tokenizer", "rng", "progress", "directions", "shard", "outcomes", "probe")

AnyNames = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(description='a name or a list of names, as in ["a", "b"]'),
]
Names = Annotated[AnyNames, Field(min_length=1)]
Table = Annotated[dict[str, Any], Field(description="a table, with one pair of brackets")]

#: Types for the keywords whose annotations pydantic would misjudge. To pydantic any text is an
#: Iterable and no list is a tuple; and the functions read more forms than their annotations name.
_TYPES: dict[str, Any] = {"layers": int | list[int], "controls": int | dict[str, Any]}
_TYPES |= {"samples_from": str}
_TYPES |= dict.fromkeys(("tokens", "heads", "shots", "device_map", "pair", "workers"), Any)


class Options(BaseModel):
    """A table of a study file. TOML has types of its own, so no value is converted."""

    model_config = ConfigDict(strict=True, extra="forbid", arbitrary_types_allowed=True)


_Options = TypeVar("_Options", bound=Options)


def validate(model: type[_Options], table: Mapping[str, Any], where: str) -> _Options:
    """Check a table, and refuse it by its first mistake. ``where`` names it in the message."""
    if forbidden := [key for key in table if key in _FLAGS_ONLY]:
        raise ProbestatsError(
            f"{where}: {forbidden[0]} cannot be set in a study file, only by a flag."
        )
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key explains the missing one, so it comes first.
        mistake = min(error.errors(), key=lambda entry: entry["type"] != "extra_forbidden")
    key, fields = str(mistake["loc"][0]), model.model_fields
    if key not in fields:
        close = difflib.get_close_matches(key, fields, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(fields)}."
        raise ProbestatsError(f"{where}: there is no option {excerpt(key)}. {hint}")
    if key not in table:
        raise ProbestatsError(f"{where} needs {key} = ...")
    wanted = fields[key].description or _in_words(fields[key].annotation)
    raise ProbestatsError(f"{where}: {key} must be {wanted}, not {excerpt(table[key])}.")


def with_keywords(model: type[_Options], *functions: Callable[..., Any]) -> type[_Options]:
    """Extend a table's model with the keyword options of ``functions``."""
    fields: dict[str, Any] = {
        name: (_TYPES.get(name, parameter.annotation), None)
        for function in functions
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
        and name not in (*model.model_fields, *_SUPPLIED, *_FLAGS_ONLY)
    }
    return create_model(model.__name__, __base__=model, **fields)


def _in_words(annotation: Any) -> str:
    """Spell those of an annotation's types that TOML can write."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(filter(None, map(_in_words, arguments)))
    if container := {list: "a list", Sequence: "a list", dict: "a table", Mapping: "a table"}.get(
        origin
    ):
        items = _in_words(arguments[-1])
        return f"{container} of {items}" if items else container
    return str(annotation.__name__) if annotation in (int, float, bool, str) else ""
