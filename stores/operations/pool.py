"""Reduce a store of tokens to one vector for each statement."""

from __future__ import annotations

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError, check_choice, warn
from ...core.files import PathLike, check_apart
from ...core.schema import (
    DIMS,
    SHARD,
    Kind,
    coords_of,
    header,
    kind_of,
    table_of,
)
from ...core.text.messages import spell_layers
from ..format.ragged import N_TOKENS, POOLING_RULES, Ragged
from ..io.open_store import check_complete, open_store
from ..io.save import check_activations, placeholder, save_from
from ..io.token_reader import TokenReader, about_massive


def pool(
    tokens: xr.Dataset | PathLike,
    rule: str = "mean",
    path: PathLike | None = None,
    *,
    overwrite: bool = False,
) -> xr.Dataset:
    """Turn a store of tokens into an ordinary store, on which every analysis works.

    Parameters
    ----------
    tokens
        A store of tokens, or its folder, zip or URL.
    rule
        "mean" of each statement's tokens, its "last" token, or each feature's "max" or "min".
    path
        A folder to write the store to, a layer at a time. By default it stays in memory.
    overwrite
        Replace a store at ``path``.

    Returns
    -------
    xarray.Dataset
        ``activations(statement, layer, feature)``, with the same table.

    Notes
    -----
    Tokens marked in ``token_sink`` are left out, unless a statement has no other. Extraction marks
    position 0 of a decoder, whose huge activation would swamp the rest.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from probestats import stores
    >>> table = pd.DataFrame({"text": ["Yes.", "No, never."]})
    >>> tokens = stores.from_arrays(np.arange(1.0, 6.0)[:, None], table, lengths=[2, 3])
    >>> stores.pool(tokens, "mean")["activations"].values.ravel().tolist()
    [1.5, 4.0]
    """
    check_choice("rule", rule, POOLING_RULES)
    check_apart([path], [tokens])
    store = tokens if isinstance(tokens, xr.Dataset) else open_store(tokens)
    if kind_of(store) is not Kind.TOKENS:
        raise ProbestatsError(
            "This is not a store of tokens, so there is nothing to pool. Make one with "
            "token='all' (--token all)."
        )
    check_activations(store, tokens=True)
    check_complete(store)
    every = Ragged.of(store)
    used, layers = every.without_sinks(store), store["layer"].to_numpy()
    massive: dict[int, list[np.ndarray]] = {}

    def read(rows: slice, position: int) -> np.ndarray:
        reader = TokenReader(store, used.part(rows), position)
        values, norms = reader.pooled(rule)
        if rule != "last" and len(found := reader.massive(norms)):
            massive.setdefault(int(layers[position]), []).append(found)
        return values.astype(np.float32)

    table = table_of(store).assign(**{N_TOKENS: every.lengths})
    own = header(Kind.ACTIVATIONS)
    attributes = {**own, **store.attrs, "token": rule}
    attributes |= {key: own[key] for key in ("kind", "format_version")}
    if SHARD in attributes:
        raise ProbestatsError("This is one shard of a job. Merge the shards, and then pool.")
    shape = (len(table), *store["activations"].shape[1:])
    coords = {**coords_of(table), "layer": layers}
    pooled = xr.Dataset({"activations": placeholder(shape)}, coords, attributes)
    if path is None:
        values = np.empty(shape, np.float32)
        for position in range(len(layers)):
            values[:, position] = read(slice(0, len(table)), position)
        pooled["activations"] = (DIMS, values)
    else:
        pooled = save_from(pooled, path, overwrite, read)
    if massive:
        positions = np.unique(np.concatenate([part for one in massive.values() for part in one]))
        where = f"layer{'s' * (len(massive) > 1)} {spell_layers(massive)}"
        warn(f"In {where}, {about_massive(store, positions)}")
    return pooled
