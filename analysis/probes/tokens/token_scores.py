"""Score each token of a sample's rows, and label those scores in a result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError, check_choice
from ....core.schema import Kind, kind_of
from ....stores.format.ragged import OWNER, POOLING_RULES, Ragged, tokens_of
from ....stores.io.token_reader import BLOCK_BYTES, TokenReader, about_massive
from ...engine.parallel import budget
from ...engine.sample import StoreSample

#: A block of tokens is held in this many forms while it is read and used.
_BLOCK_COPIES = 8

POOL_FIRST = (
    "For anything else, make an ordinary store with stores.pool(store, 'mean'), or "
    "'probestats pool'."
)


def pooling_rule(store: xr.Dataset, pool: str | None, usual: str = "mean") -> str | None:
    """Return the rule for a store of tokens, and None for any other store."""
    if kind_of(store) is Kind.TOKENS:
        check_choice("pool", pool or usual, POOLING_RULES)
        return pool or usual
    if pool is not None:
        raise ProbestatsError(
            "pool= (--pool) joins the scores of tokens, and this store has one vector for each "
            "row. Leave it out, or extract with token='all'."
        )
    return None


def used_tokens(sample: StoreSample) -> Ragged:
    """Return the tokens of a sample's rows that are pooled and fitted."""
    store = sample.activations.store
    return Ragged.of(store, sample.activations.rows).without_sinks(store)


def reader(store: xr.Dataset, tokens: Ragged, layer: int, memory: float | None) -> TokenReader:
    """Return what reads a layer in blocks that fit the budget."""
    position = store["layer"].to_numpy().tolist().index(layer)
    return TokenReader(
        store, tokens, position, int(min(BLOCK_BYTES, budget(memory) / _BLOCK_COPIES))
    )


def caution_about_tokens(sample: StoreSample, massive: Sequence[np.ndarray]) -> None:
    """Caution about the massive tokens of each layer, if there are any."""
    if len(positions := np.unique(np.concatenate(massive))):
        message = about_massive(sample.activations.store, positions)
        sample.caution_about_layers([len(own) > 0 for own in massive], message)


def with_token_scores(
    result: xr.Dataset, sample: StoreSample, tokens: Ragged, by_layer: Sequence[np.ndarray]
) -> xr.Dataset:
    """Add ``token_score`` to a result, with the coordinates that say which token is which."""
    columns = tokens_of(sample.activations.store).iloc[tokens.index]
    coords: dict[str, Any] = {name: ("token", columns[name].to_numpy()) for name in columns}
    coords[OWNER] = ("token", sample.activations.rows[tokens.owners])
    scores = np.column_stack(by_layer).astype(np.float32)
    return result.assign(token_score=(("token", "layer"), scores)).assign_coords(coords)
