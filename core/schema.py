"""Names and constants of the store format, which docs/store-format.md specifies."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .computation import COMPUTATION, exact_parts
from .errors import ProbestatsError
from .text.messages import excerpt

FORMAT = "probestats"
#: What the first release would misread is version 2. All else is still written as version 1.
FORMAT_VERSIONS = (1, 2)
DIMS = ("statement", "layer", "feature")
TOKEN_DIMS = ("token", "layer", "feature")
CHUNK_ROWS = 256
UNLABELLED = -1
CORE_COLUMNS = ("text", "label", "dataset", "group")
#: For rows whose units are crossed: a JSON list of the columns that name those units.
GROUP_COLUMNS = "group_columns"
#: Attributes that only some stores have: which part of a job it is, and what `pack` rounded.
SHARD = "shard"
FLOAT16_LAYERS = "float16_layers"
#: The site whose features are attention heads side by side, and the attributes that divide them.
HEADS, N_HEADS, HEAD_WIDTH = "heads", "n_heads", "head_width"
#: The attribute of a store of steering, and of its variables, with the bounds of a score.
OUTCOME_RANGE = "outcome_range"
#: The attribute with each data set's shots, as (prompt, reply).
SHOT_REPLIES = "shot_replies"
#: Attributes on how questions were asked, which a store has only if they are not the default.
ASKING = ("verdicts", "reasoning", "samples_from")
#: Names that a user's column cannot have in a store.
RESERVED = (*DIMS, "activations")
#: The attributes that decide what the numbers in a store are.
IDENTITY = (
    "weights_fingerprint",
    "data_fingerprint",
    "dtype",
    "site",
    "token",
    "span",
    "template",
    "chat_template",
    "blocks",
    "module",
)


class Kind(StrEnum):
    """What a store holds. Every store records this in its attribute ``kind``."""

    ACTIVATIONS = "activations"
    ANSWERS = "answers"
    OUTCOMES = "outcomes"
    PATCHES = "patches"
    RESULT = "result"
    STEERING = "steering"
    TOKENS = "tokens"


#: The kinds that have activations, with the dimensions of those.
ACTIVATION_DIMS: Mapping[str, tuple[str, ...]] = {Kind.ACTIVATIONS: DIMS, Kind.TOKENS: TOKEN_DIMS}


#: The variable that a store of each kind cannot be without.
_MAIN_VARIABLE = {
    Kind.ACTIVATIONS: "activations",
    Kind.ANSWERS: "correct",
    Kind.OUTCOMES: "p_true",
    Kind.PATCHES: "patched",
    Kind.RESULT: "estimate",
    Kind.STEERING: "kl",
}


def kind_of(store: xr.Dataset) -> Kind:
    """Return the kind that a store records.

    A Dataset that a user built or reshaped may record none, or one that no longer fits it. It
    gets the first kind whose main variable it has.
    """
    if "activations" in store.data_vars and store["activations"].dims[:1] == ("token",):
        return Kind.TOKENS
    fitting = [kind for kind, name in _MAIN_VARIABLE.items() if name in store.data_vars]
    recorded = store.attrs.get("kind")
    if recorded in fitting and Kind.ACTIVATIONS not in fitting:
        return Kind(recorded)
    return fitting[0] if fitting else Kind.RESULT


def header(kind: str, libraries: Sequence[str] = ()) -> dict[str, Any]:
    """Return the attributes with which every store and result begins."""
    names = ("probestats", "numpy", "xarray", "zarr", *libraries)
    return {
        "format": FORMAT,
        "format_version": 2 if kind in (Kind.TOKENS, Kind.STEERING) else 1,
        "kind": str(kind),
        "versions": {name: metadata.version(name) for name in names},
    }


def table_of(store: xr.Dataset) -> pd.DataFrame:
    """Return a store's statement columns, the core ones first."""
    names = [str(name) for name, v in store.variables.items() if v.dims == ("statement",)]
    if kind_of(store) is Kind.TOKENS:
        names = [name for name in names if name != "statement"]  # It only numbers the rows.
    ordered = [name for name in CORE_COLUMNS if name in names]
    ordered += [name for name in names if name not in CORE_COLUMNS]
    return pd.DataFrame({name: store.variables[name].to_numpy() for name in ordered})


def coords_of(table: pd.DataFrame) -> dict[str, tuple[str, np.ndarray]]:
    """Return a table's columns as coordinates along ``statement``; `table_of` undoes this."""
    return {name: ("statement", table[name].to_numpy()) for name in table}


def fingerprint(store: xr.Dataset) -> str:
    """Identify a store by its origin, layers and labelled statements; copies agree."""
    content = [
        {key: store.attrs.get(key) for key in IDENTITY},
        *(store[name].to_numpy().tolist() for name in ("layer", *CORE_COLUMNS)),
    ]
    if kind_of(store) is Kind.TOKENS:
        content.append(store.sizes["token"])
    if rounded := store.attrs.get(FLOAT16_LAYERS):
        content.append(rounded)
    if COMPUTATION in store.attrs:
        content.append(exact_parts(store.attrs))
    return short_hash(content)


def short_hash(content: object) -> str:
    """Return 16 hex digits of the SHA-256 of JSON-like content, in which arrays count as lists."""
    text = json.dumps(content, sort_keys=True, default=lambda array: array.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def job_fingerprint(*parts: object) -> str:
    """Hash all that decides a run's numbers."""
    return short_hash(parts)


def check_finite(
    x: np.ndarray,
    layers: Sequence[int],
    texts: Sequence[str],
    advice: str,
    first_row: int = 0,
    owners: np.ndarray | None = None,
) -> None:
    """Refuse (row, layer, feature) values that hold NaN or infinity, by statement and layer.

    ``owners`` gives each row's position in ``texts``, where that is not its own.
    """
    finite = np.isfinite(x).all(axis=-1)
    if not finite.all():
        row, layer = np.argwhere(~finite)[0].tolist()
        row = row if owners is None else owners[row]
        raise ProbestatsError(
            f"Statement {first_row + row} ({excerpt(texts[row])}) has a value that is not finite "
            f"in layer {layers[layer]}. {advice}"
        )


def json_attributes(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return attributes as strict JSON, which has no NaN: such numbers become null."""

    def convert(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        raise ProbestatsError(
            f"An attribute holds a {type(value).__name__}, which cannot be stored. "
            "Use text, numbers, lists and dictionaries."
        )

    text = json.dumps(dict(attributes), default=convert)
    strict: dict[str, Any] = json.loads(text, parse_constant=lambda _: None)
    return strict
