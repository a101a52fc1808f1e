"""The data card of a packed store, in Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import xarray as xr

from ...core.schema import ACTIVATION_DIMS, FLOAT16_LAYERS, Kind, kind_of
from ...core.text import markdown
from ...core.text.messages import inert, shorten, spell_layers
from .float16 import TOLERANCE
from .info import facts_of, named_counts

_LONGEST_CELL = 400
_HOW_TO_READ = (
    "`activations` has the dimensions ({}). Layers count blocks from 0. "
    "`label` is 1 and 0 for the two classes that are counted below, and -1 for unlabelled. "
    "Statements of one `group` must stay together in folds and resamples.\n"
)
_OF_TOKENS = (
    "Each statement's tokens are adjacent and in order. `n_tokens` counts them, and "
    "`token_statement` gives each token's row in the table.\n"
)
_OF_STEERING = (
    "Each `row` is one prompt and `sample`, under one `direction` and `strength`. The direction "
    "`none` is the unsteered model, and `control_for` marks random controls. `kl` is the KL "
    "divergence from the unsteered model, in nats a token. Rows of one `group` are not "
    "independent.\n"
)
_HOW_TO_OPEN = """\
## Opening it

```python
from probestats import stores

store = stores.open_store("THIS.zip")  # or its URL; nothing needs unpacking
```

`probestats verify THIS.zip` checks every chunk. Without probestats, unpack the zip into an empty
folder and open that with `xarray.open_zarr`: it is a plain Zarr v3 group.
"""


def data_card(store: xr.Dataset) -> str:
    """Describe a finished store for someone who has only the zip."""
    is_activations = kind_of(store) in ACTIVATION_DIMS
    facts = facts_of(store, store.sizes["statement"] if is_activations else None)
    facts.pop("rows_committed", None)
    introduction = [f"# A probestats store: {markdown.escape(facts.pop('kind'))}\n"]
    introduction += [_OF_STEERING] * (kind_of(store) is Kind.STEERING)
    datasets = []
    if is_activations:
        facts["layers"] = spell_layers(facts["layers"])
        introduction.append(_HOW_TO_READ.format(", ".join(ACTIVATION_DIMS[kind_of(store)])))
        introduction += [_OF_TOKENS] * (kind_of(store) is Kind.TOKENS)
        datasets = ["## Data sets\n", _dataset_table(store, facts)]
        for key in ("datasets", "label_names", "targets"):
            facts.pop(key, None)
    if rounded := facts.pop(FLOAT16_LAYERS, None):
        introduction.append(
            f"In the layers {markdown.escape(spell_layers(rounded))}, each feature is rounded to "
            f"float16 where that adds at most {TOLERANCE:.0%} of its standard deviation as noise.\n"
        )
    known = [(key, value) for key, value in facts.items() if value not in (None, "", [], {})]
    origin = ["## Origin\n", _table(("Fact", "Value"), known)]
    variables = [
        (name, list(variable.dims), "text" if variable.dtype == object else variable.dtype)
        for name, variable in store.variables.items()
    ]
    arrays = ["## Arrays\n", _table(("Name", "Dimensions", "Type"), variables)]
    return "\n".join([*introduction, *origin, *datasets, *arrays, _HOW_TO_OPEN])


def _dataset_table(store: xr.Dataset, facts: Mapping[str, Any]) -> str:
    first = store["text"].to_series().groupby(store["dataset"].to_numpy()).first()
    header, rows = named_counts(facts, stored=False)
    return _table((*header, "first statement"), [[*row, first[row[0]]] for row in rows])


def _table(header: tuple[str, ...], rows: Iterable[Iterable[Any]]) -> str:
    return markdown.table([header, *([_cell(value) for value in row] for row in rows)])


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{name} {entry}" for name, entry in value.items()]
    text = ", ".join(map(str, value)) if isinstance(value, list) else value
    return shorten(inert(text), _LONGEST_CELL)
