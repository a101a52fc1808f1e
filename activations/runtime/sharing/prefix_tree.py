"""Merge token sequences that begin alike, so that each prefix is computed once.

The nodes of a tree are run as one long sequence. Each has its depth as its position, and an
attention mask lets it see only its ancestors. Extraction, interventions, sampling and training
all use this one tree.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import chain, repeat

import numpy as np
import torch

from ..batches import Batch
from ..models import Model
from .kv_cache import NodeCache, Storage
from .masks import additive_mask, sparse_mask

#: Families whose attention follows a 4-D mask and explicit positions. Others (ALiBi, local
#: attention, recurrent layers, encoders) accept both and give wrong values with no error.
TREE_FAMILIES = frozenset(
    {"gpt2", "gpt_neox", "gptj", "llama", "mistral", "mixtral", "opt", "phi", "phi3"}
    | {"qwen2", "qwen3", "gemma2", "gemma3_text"}
)
_WINDOWS = ("sliding_window", "attention_chunk_size")
#: Each sequence of a pass over a cache may need a row of logits as wide as the vocabulary.
_MOST_SEQUENCES = 256
_BRANCHES_IN_BLOCK = 16
_ROOT = -1

#: The nodes of a sequence, one for each of its tokens.
Path = list[int]


def longest_shareable(model: Model) -> int:
    """Return the longest sequence that this model runs correctly in a tree; 0 for none."""
    config = model.config
    # Other multimodal models give their text model positions or masks of their own.
    if model.network.config.model_type not in (config.model_type, "gemma3"):
        return 0
    kernels = ("eager",) if config.model_type == "gemma2" else ("eager", "sdpa")
    if config.model_type not in TREE_FAMILIES or config._attn_implementation not in kernels:
        return 0
    if getattr(config, "use_bidirectional_attention", False):
        return 0
    windows = [getattr(config, name, None) for name in _WINDOWS]
    return int(min(filter(None, [model.context, model.original_context, *windows])))


def common_prefix_length(*sequences: Sequence[object]) -> int:
    """Count the first tokens, or characters, that all the sequences share."""
    columns = enumerate(zip(*sequences, strict=False))
    shortest = min(map(len, sequences))
    return next((k for k, column in columns if len(set(column)) > 1), shortest)


class PrefixTree:
    """A tree of tokens that lays its nodes out as forward passes.

    A ``cached`` tree keeps the keys and values of the nodes that were run, and later passes attend
    to them. Without a cache, each pass stands alone. ``long_branches`` says that most cached nodes
    will belong to one sequence each, as in long replies.
    """

    def __init__(self, dtype: torch.dtype, *, cached: bool, long_branches: bool = False) -> None:
        self._dtype = dtype
        # With a cache, a few queries mostly see most of the keys, so there is little to skip.
        self._make_mask: Callable[[np.ndarray, torch.dtype], torch.Tensor]
        self._make_mask = additive_mask if cached else sparse_mask
        if long_branches:
            self._make_mask = partial(sparse_mask, queries_in_block=_BRANCHES_IN_BLOCK)
        self._storage: Storage | None = {} if cached else None
        #: From a parent, a token and an owner to the node. A node's number is its cache slot.
        self._children: dict[tuple[int, int, int | None], int] = {}
        self._tokens: dict[int, int] = {}
        self._free: list[int] = []
        #: By row, the first position whose outputs are needed, if that is not only the last.
        self.needed_from: dict[int, int] = {}
        #: By row, a position and the owner of its nodes from there on. The rest must have been run.
        self.owned_from: dict[int, tuple[int, int]] = {}

    @property
    def nodes(self) -> set[int]:
        """All that the tree holds."""
        return set(self._children.values())

    def find(self, ids: Sequence[int], start: int = 0, owner: int | None = None) -> Path:
        """Return the path of the longest prefix of ``ids`` that the tree holds.

        From the position ``start`` on, the nodes are those of ``owner``.
        """
        path = [_ROOT]
        for token, own in zip(ids, chain(repeat(None, start), repeat(owner)), strict=False):
            if (node := self._children.get((path[-1], token, own))) is None:
                break
            path.append(node)
        return path[1:]

    def extend(self, path: Path, tokens: Sequence[int], owner: int | None = None) -> Path:
        """Return ``path`` continued by ``tokens``, adding the nodes that are missing.

        Nodes with an ``owner`` are shared with no other, so their states may be edited.
        """
        path = [_ROOT, *path]
        for token in tokens:
            key = (path[-1], token, owner)
            if key not in self._children:
                self._children[key] = self._free.pop() if self._free else len(self._children)
                self._tokens[self._children[key]] = token
            path.append(self._children[key])
        return path[1:]

    def prune(self, kept: Set[int] = frozenset()) -> None:
        """Remove every node but those of the paths in ``kept``. New nodes reuse their slots."""
        self._free += [node for node in self._children.values() if node not in kept]
        self._children = {key: node for key, node in self._children.items() if node in kept}

    def batch(self, paths: Mapping[int, Path], nodes: Sequence[int]) -> Batch:
        """Lay out a pass that runs ``nodes``. The rest of ``paths`` must be in the cache."""
        past = sorted(set().union(*paths.values()).difference(nodes))
        place_of = {node: k for k, node in enumerate([*past, *nodes], start=-len(past))}
        places = [np.array([place_of[node] for node in path]) for path in paths.values()]
        visible = np.zeros((len(nodes), len(place_of)), dtype=bool)
        for own in places:
            depths = np.flatnonzero(own >= 0)
            visible[own[depths, None], own + len(past)] = np.arange(len(own)) <= depths[:, None]
        cache = None if self._storage is None else NodeCache(self._storage, past, nodes)
        inputs = {
            "input_ids": torch.tensor([[self._tokens[node] for node in nodes]]),
            "position_ids": torch.from_numpy(visible.sum(axis=1) - 1)[None],
            "attention_mask": self._make_mask(visible, self._dtype),
        }
        return Batch(inputs, list(paths), places, cache)

    def batches(
        self, sequences: Mapping[int, Sequence[int]], *, tokens: int, context: int
    ) -> Iterator[Batch]:
        """Add sequences, and yield passes of about ``tokens`` nodes over what was not yet run.

        Each pass must be run before the next is asked for.
        """
        # In sorted order, no earlier sequence shares more with the next than the last does.
        queue = sorted(sequences, key=lambda row: tuple(sequences[row]), reverse=True)
        while queue:
            paths: dict[int, Path] = {}
            running: dict[int, None] = {}  # A set that keeps its order.
            attended: set[int] = set()
            while queue and (self._storage is None or len(paths) < _MOST_SEQUENCES):
                ids = sequences[queue[-1]]
                start, owner = self.owned_from.get(queue[-1], (0, None))
                known = self.find(ids, start, owner)
                missing = ids[len(known) :]
                # Outputs are not cached, so a needed token that an earlier pass ran is run again.
                first = min(len(known), self.needed_from.get(queue[-1], len(ids) - 1))
                again = [node for node in known[first:] if node not in running]
                n_running = len(running) + len(again) + len(missing)
                # GPT-2 and GPT-J size their causal buffer by the context, so a pass must fit in it.
                n_attended = len(attended) + len(set(known) - attended) + len(missing)
                if paths and (n_running > tokens or n_attended > context):
                    break
                path = paths[queue.pop()] = self.extend(known, missing, owner)
                running |= dict.fromkeys(path[first:])
                attended.update(path)
            yield self.batch(paths, list(running))
            if self._storage is None:
                self.prune()
