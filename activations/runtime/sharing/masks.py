"""Attention masks for prefix trees, in which a token sees few of the others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

_QUERIES_IN_BLOCK = 64
#: Gathering each key more often than this costs more than the attention that it saves.
_MOST_COPIES = 4


def additive_mask(visible: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
    """Turn (query, key) visibility into a 4-D mask. Eager attention misreads a boolean one."""
    mask = torch.zeros(visible.shape, dtype=dtype)
    return mask.masked_fill_(torch.from_numpy(~visible), torch.finfo(dtype).min)[None, None]


def sparse_mask(
    visible: np.ndarray, dtype: torch.dtype, queries_in_block: int = _QUERIES_IN_BLOCK
) -> torch.Tensor:
    """Return `additive_mask`, with which PyTorch's attention skips most of what is hidden."""
    n_queries, n_keys = visible.shape
    n_blocks = -(-n_queries // queries_in_block)
    size = -(-n_queries // n_blocks)
    queries = np.minimum(np.arange(n_blocks * size), n_queries - 1).reshape(n_blocks, size)
    seen = visible[queries].any(axis=1)
    keys = np.argsort(~seen, axis=1, kind="stable")[:, : seen.sum(axis=1).max()]
    if keys.size > _MOST_COPIES * n_keys:
        return additive_mask(visible, dtype)
    with torch.inference_mode(False):  # In that mode a tensor has no version.
        mask = additive_mask(visible, dtype).clone().as_subclass(_SparseMask)
    within = additive_mask(visible[queries[:, :, None], keys[:, None]], dtype)[0]
    mask.blocks = _Blocks(torch.from_numpy(queries), torch.from_numpy(keys), within)
    return mask


@dataclass(frozen=True)
class _Blocks:
    """Runs of queries, the keys that each run sees, and their (1, block, query, key) mask."""

    queries: torch.Tensor
    keys: torch.Tensor
    mask: torch.Tensor

    def attend(
        self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, scale: float | None
    ) -> torch.Tensor:
        """Attend with (1, head, token, feature) states, each block to its own keys."""
        gathered = (
            states[0].index_select(1, index.ravel()).unflatten(1, index.shape)
            for states, index in ((query, self.queries), (key, self.keys), (value, self.keys))
        )
        own_query, own_key, own_value = gathered
        output = scaled_dot_product_attention(own_query, own_key, own_value, self.mask, scale=scale)
        return output.flatten(1, 2)[None, :, : query.shape[2]]


class _SparseMask(torch.Tensor):
    """To all but one plain call of attention, this is the dense mask.

    So the model needs no change, and whatever moves, slices or adds to the mask gets the usual
    values at the usual speed.
    """

    blocks: _Blocks

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func is scaled_dot_product_attention and len(args) == 3:
                mask, (query, key, value) = kwargs.get("attn_mask"), args
                special = any(kwargs[name] for name in kwargs.keys() - {"attn_mask", "scale"})
                shape = (len(query), 1, query.shape[2], key.shape[2])
                # The version counts changes in place, of which the blocks would know nothing.
                if isinstance(mask, cls) and mask.shape == shape and not (special or mask._version):
                    return mask.blocks.attend(query, key, value, kwargs.get("scale"))
            return func(*args, **kwargs)
