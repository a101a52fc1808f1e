"""Find the modules that give the residual stream, attention, heads and MLP of each block."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch

from ...core.errors import ProbestatsError, check_choice
from ...core.schema import HEADS
from ...core.text.messages import listing
from .models import Model

# The first path that a block has is used. Inner projections come first, for the families
# (BERT, BLOOM, MPT, T5) whose outer module already adds the residual stream.
_PATHS = {
    "residual": ("",),
    "attention": (
        *("attention.output.dense", "attention.attn", "self_attention.dense"),
        *("layer.0.SelfAttention", "self_attn", "attn", "attention"),
    ),
    "mlp": (
        *("mlp.dense_4h_to_h", "ffn.down_proj", "output.dense", "layer.1.DenseReluDense"),
        *("fc2", "mlp", "feed_forward", "block_sparse_moe", "ffn"),
    ),
    # The attention's output projection. Its input is read, which has the heads side by side.
    HEADS: (
        *("self_attn.o_proj", "self_attn.out_proj", "self_attn.dense", "self_attention.dense"),
        *("attn.c_proj", "attn.out_proj", "attn.attention.out_proj", "attention.dense"),
        *("attention.output.dense", "attention.out_lin", "layer.0.SelfAttention.o", "attn.Wo"),
    ),
}
#: Where one of these stands beside the path that was found, the block adds up several MLPs.
_OTHER_MLPS = ("experts", "shared_mlp", "shared_expert", "shared_experts", "residual_mlp", "mlps")


def find_blocks(model: Model, path: str | None = None) -> list[torch.nn.Module]:
    """Return the outermost list with one module per layer, or the list at ``path``."""
    network = model.network
    lists = {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, torch.nn.ModuleList)
    }
    if path is None:
        # A multimodal model has a second list, for images; only the decoder reads text.
        inside = set(network.get_decoder().modules())
        depth = getattr(model.config, "num_hidden_layers", None)
        fitting = [name for name, module in lists.items() if len(module) == depth]
        path = min(fitting, key=lambda n: (lists[n] not in inside, n.count(".")), default=None)
    if path not in lists:
        raise ProbestatsError(
            f"No list of blocks was found in {model.name}{f' at {path!r}' if path else ''}. "
            f"Name it with blocks= (--blocks); its module lists are: {listing(lists, 6)}."
        )
    return list(lists[path])


def choose_layers(layers: int | Iterable[int] | None, depth: int) -> list[int]:
    """Return sorted block numbers; negative ones count from the end."""
    if layers is None:
        return list(range(depth))
    wanted = list(layers) if isinstance(layers, Iterable) else [layers]
    wrong = [k for k in wanted if not isinstance(k, int | np.integer) or not -depth <= k < depth]
    if wrong or not wanted:
        raise ProbestatsError(
            f"The model has layers 0 to {depth - 1}; it has no layer {listing(wrong) or 'list []'}."
        )
    return sorted({int(k) % depth for k in wanted})


def check_site(site: str, module: str | None) -> None:
    """Refuse an unknown site, or one that ``module`` would override."""
    check_choice("site", site, _PATHS)
    if module and site != "residual":
        raise ProbestatsError("module= takes the place of site=. Leave one of them out.")


def site_modules(
    blocks: list[torch.nn.Module], layers: list[int], site: str, module: str | None = None
) -> dict[int, torch.nn.Module]:
    """Return, for each layer, the module that gives ``site`` or that lies at ``module``."""
    modules = {}
    for layer in layers:
        children = dict(blocks[layer].named_modules())
        path = next((p for p in ([module] if module else _PATHS[site]) if p in children), None)
        if path is None:
            raise ProbestatsError(
                f"Block {layer} has no known module for {module or site!r}. Name one with module= "
                f"(--module); it has: {listing(filter(None, children))}."
            )
        if site == "mlp" and not module and (others := [p for p in _OTHER_MLPS if p in children]):
            raise ProbestatsError(
                f"Block {layer} adds up several MLPs ({listing([path, *others])}), and no module "
                "gives their sum. Name one of them with module= (--module), or read the residual."
            )
        modules[layer] = children[path]
    return modules


def count_heads(model: Model, width: int) -> int:
    """Return the number of attention heads that lie side by side in so many features."""
    n_heads = getattr(model.config, "num_attention_heads", None)
    if not isinstance(n_heads, int) or width % n_heads:
        raise ProbestatsError(
            f"The configuration of {model.name} does not say how {width} features divide into "
            "attention heads. Use site='attention'."
        )
    return n_heads
