"""Read one layer of a store of tokens in blocks of whole rows, so that memory stays flat."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt, listing
from ..format.ragged import Ragged, runs_of_rows

BLOCK_BYTES = 2**25
#: A token is massive at this many times the median norm.
_MASSIVE = 10


@dataclass(frozen=True)
class TokenReader:
    """The ``tokens`` of a store, in the layer at ``position``."""

    store: xr.Dataset
    tokens: Ragged
    position: int
    block_bytes: int = BLOCK_BYTES

    def blocks(self) -> Iterator[tuple[Ragged, np.ndarray]]:
        """Yield runs of rows, each with its float32 (token, feature) values."""
        activations = self.store["activations"].variable
        size = self.block_bytes // (4 * self.store.sizes["feature"])
        for rows in runs_of_rows(self.tokens.starts, size):
            part = self.tokens.part(rows)
            is_run = (np.diff(part.index) == 1).all()
            index = slice(part.index[0], part.index[-1] + 1) if is_run else part.index
            values = np.asarray(activations[index, self.position], dtype=np.float32)
            if not np.isfinite(values).all():
                raise ProbestatsError(
                    f"Token {part.index[np.isfinite(values).all(axis=1).argmin()]} has a value "
                    f"that is not finite in layer {self.store['layer'][self.position].item()}. "
                    "Remove or recompute it; store.where() needs drop=True to leave tokens out."
                )
            yield part, values

    def pooled(self, rule: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the (row, feature) values under a pooling rule, and each token's norm."""
        pooled, norms = [], []
        for part, values in self.blocks():
            pooled.append(part.pool(values, rule))
            norms.append(np.linalg.norm(values, axis=1))
        return np.concatenate(pooled), np.concatenate(norms)

    def massive(self, norms: np.ndarray) -> np.ndarray:
        """Return the positions along ``token`` of those with a massive activation."""
        return np.asarray(self.tokens.index[norms > _MASSIVE * np.median(norms)])


def about_massive(store: xr.Dataset, positions: np.ndarray) -> str:
    """Describe massive tokens, and the way to leave them out."""
    texts = store["token_text"].to_numpy()[positions] if "token_text" in store.variables else ()
    which = listing(dict.fromkeys(texts), 3) or f"token {positions[0]}"
    where = excerpt(store["text"].sel(statement=store["token_statement"][positions[0]]).item())
    return (
        f"{len(positions)} tokens, such as {which} in {where}, have over {_MASSIVE} times the "
        "usual norm, and can swamp a mean or a maximum. They may be attention sinks. Leave them "
        "out with store.isel(token=...)."
    )
