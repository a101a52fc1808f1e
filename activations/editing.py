"""Answer questions under many edits of the residual stream, computing nothing twice.

The shots are run once. A batch of questions is run once unedited, as a prefix tree. Each edit
then runs only the tokens from the first edited one on, through the blocks above the first
edited layer, and attends to the keys and values that were kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np
import torch
from transformers import DynamicCache

from ..stores.errors import ProbestatsError, warn
from .batches import Batch, additive_mask, common_length, longest_shareable
from .forward import Runner, rounding_tolerance, run_batch, token_logprobs
from .models import Model
from .questions import Question
from .sites import hooked

#: From the (position, feature) states at the edited positions, and the number of the item that
#: each belongs to, to new states.
Edit = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
KeysAndValues = dict[int, tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class Item:
    """A question, and the positions in it that edits apply to."""

    question: Question
    positions: np.ndarray


class Session(Protocol):
    """A batch of items that has been run unedited."""

    #: (item, answer) log-probabilities.
    baseline: np.ndarray
    #: By layer, the unedited (position, feature) states at the items' positions.
    states: dict[int, torch.Tensor]

    def run(self, edits: Mapping[int, Edit]) -> np.ndarray:
        """Return (item, answer) log-probabilities with these edits of block outputs."""


class Editor:
    """Opens sessions: shared ones where they equal full prompts with plain hooks."""

    def __init__(
        self,
        model: Model,
        blocks: list[torch.nn.Module],
        layers: Sequence[int],
        items: Sequence[Item],
        *,
        batch_tokens: int | None,
        share_prefixes: bool,
    ) -> None:
        self.model, self.blocks, self.layers = model, blocks, list(layers)
        self.runner = Runner(model, batch_tokens=batch_tokens, share_prefixes=False)
        longest = max(len(ids) for item in items for ids in _sequences(item))
        self.shares = share_prefixes and longest <= longest_shareable(model)
        heads = [item.question.ids[: item.positions[0]] for item in items]
        self.opening = reduce(lambda a, b: a[: common_length(a, b)], heads)
        self.past: KeysAndValues = {}
        if self.shares and not self._sharing_holds([*items[:2], items[-1]]):
            warn(
                f"Sharing prefixes changes the values of {model.name}, so it is not used. This is slower."
            )
            self.shares = False

    def open(self, items: Sequence[Item]) -> Session:
        """Run items unedited."""
        return _Shared(self, items) if self.shares else _Plain(self, items)

    def cut(self, items: Sequence[Item]) -> list[slice]:
        """Cut items into batches whose edited part is a few hundred tokens."""
        tails = [len(item.question.ids) - item.positions[0] for item in items]
        heads = [len(item.question.ids) - len(self.opening) for item in items]
        size = max(
            1, min(self.runner.tokens // (2 * max(tails)), 2 * self.runner.tokens // max(heads))
        )
        return [
            slice(part[0], part[-1] + 1)
            for part in np.array_split(np.arange(len(items)), -(-len(items) // size))
        ]

    def _sharing_holds(self, items: Sequence[Item]) -> bool:
        edits = dict.fromkeys(
            self.layers[:2], lambda states, _: states + states.roll(1, dims=1) / 2
        )
        plain = _Plain(self, items)
        expected = np.array([plain.baseline, plain.run(edits)])
        try:
            if self.opening:
                cache = _Past({})
                inputs = {"input_ids": torch.tensor([self.opening]), "logits_at": torch.tensor([0])}
                _forward(self.model, inputs, cache)
                self.past = cache.added
            shared = _Shared(self, items)
            found = np.array([shared.baseline, shared.run(edits)])
        except (RuntimeError, ValueError, TypeError):
            return False
        tolerance = rounding_tolerance(self.model.dtype)
        return np.allclose(found, expected, rtol=tolerance, atol=tolerance)


def _sequences(item: Item) -> list[list[int]]:
    """Return what must be run to score each answer: all but that answer's last token."""
    return [item.question.ids + answer[:-1] for answer in item.question.answers]


def _edit_hook(
    edit: Edit, places: np.ndarray, owners: np.ndarray
) -> Callable[[torch.Tensor], torch.Tensor]:
    def hook(hidden: torch.Tensor) -> torch.Tensor:
        index, flat = torch.from_numpy(places).to(hidden.device), hidden.flatten(0, 1)
        edited = edit(flat[index].float(), torch.from_numpy(owners).to(hidden.device))
        return flat.index_copy(0, index, edited.to(flat.dtype)).view_as(hidden)

    return hook


def _answer_totals(
    items: Sequence[Item], logits: torch.Tensor, places: Sequence[np.ndarray]
) -> np.ndarray:
    """Add up each answer's token log-probabilities; ``places`` index ``logits``, per answer."""
    answers = [answer for item in items for answer in item.question.answers]
    each = token_logprobs(logits, np.concatenate(places), np.concatenate(answers))
    return np.add.reduceat(each, np.cumsum([0, *map(len, answers[:-1])])).reshape(len(items), -1)


def checked(logprobs: np.ndarray, what: str) -> np.ndarray:
    """Refuse log-probabilities that an overflow has turned into NaN."""
    if np.isnan(logprobs).any():
        raise ProbestatsError(
            f"The model overflowed under {what}. Use smaller strengths, or dtype='float32'."
        )
    return logprobs


class _Plain:
    """Full prompts with plain hooks: right for every decoder, and the reference for sharing."""

    def __init__(self, editor: Editor, items: Sequence[Item]) -> None:
        self._editor, self._items = editor, items
        distinct: dict[tuple[int, tuple[int, ...]], int] = {}
        self._row_of = [
            [distinct.setdefault((number, tuple(ids)), len(distinct)) for ids in _sequences(item)]
            for number, item in enumerate(items)
        ]
        self._owner = np.array([number for number, _ in distinct])
        self._batches = list(editor.runner.batches([list(ids) for _, ids in distinct]))
        seen: dict[int, dict[int, torch.Tensor]] = {layer: {} for layer in editor.layers}

        def keep(layer: int, states: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
            seen[layer] |= {row: states[rows == row] for row in rows.unique().tolist()}
            return states

        self.baseline = self._run(
            {layer: partial(keep, layer) for layer in seen}, np.arange(len(distinct))
        )
        self.states = {
            layer: torch.cat([by_row[rows[0]] for rows in self._row_of])
            for layer, by_row in seen.items()
        }

    def run(self, edits: Mapping[int, Edit]) -> np.ndarray:
        return self._run(edits, self._owner)

    def _run(self, edits: Mapping[int, Edit], tags: np.ndarray) -> np.ndarray:
        needed: dict[int, torch.Tensor] = {}
        for batch in self._batches:
            items = [self._items[self._owner[row]] for row in batch.rows]
            edited = [
                places[item.positions] for places, item in zip(batch.places, items, strict=True)
            ]
            owners = np.repeat(tags[batch.rows], [len(places) for places in edited])
            hooks = {
                self._editor.blocks[layer]: _edit_hook(edit, np.concatenate(edited), owners)
                for layer, edit in edits.items()
            }
            with hooked(hooks):
                logits = torch.as_tensor(run_batch(self._editor.model, batch))
            for row, places, item in zip(batch.rows, batch.places, items, strict=True):
                needed[row] = logits[places[len(item.question.ids) - 1 :]]
        parts = [needed[row] for rows in self._row_of for row in rows]
        ends = np.cumsum([len(part) for part in parts])
        return _answer_totals(
            self._items, torch.cat(parts), np.split(np.arange(ends[-1]), ends[:-1])
        )


class _Shared:
    """A prefix tree whose heads, before the first edited token, are computed once."""

    def __init__(self, editor: Editor, items: Sequence[Item]) -> None:
        self._editor, self._items = editor, items
        start = len(editor.opening)
        # From its first edited token on, an item's nodes are its own, and come after all heads.
        nodes: dict[tuple[int, int, int], int] = {}

        def walk(path: list[int], tokens: Sequence[int], owner: int) -> list[int]:
            for token in tokens:
                path = [
                    *path,
                    nodes.setdefault((path[-1] if path else -1, token, owner), len(nodes)),
                ]
            return path

        heads = [walk([], item.question.ids[start : item.positions[0]], -1) for item in items]
        self._n_heads = len(nodes)
        paths = [
            [np.array(walk(head, ids[item.positions[0] :], number)) for ids in _sequences(item)]
            for number, (item, head) in enumerate(zip(items, heads, strict=True))
        ]
        self._tokens = np.array([token for _, token, _ in nodes])
        self._visible = np.zeros((len(nodes), start + len(nodes)), dtype=bool)
        self._visible[:, :start] = True
        for (parent, _, _), node in nodes.items():
            if parent >= 0:
                self._visible[node] = self._visible[parent]
            self._visible[node, start + node] = True
        pairs = list(zip(items, paths, strict=True))
        scoring = [
            path[len(item.question.ids) - 1 - start :] for item, own in pairs for path in own
        ]
        self._scored = np.unique(np.concatenate(scoring))
        self._answer_places = [np.searchsorted(self._scored, places) for places in scoring]
        self._edited = (
            np.concatenate([own[0][item.positions - start] for item, own in pairs]) - self._n_heads
        )
        self._owners = np.repeat(np.arange(len(items)), [len(item.positions) for item in items])

        self._outputs: dict[int, Any] = {}
        cache = _Past(editor.past)
        with ExitStack() as stack:
            for layer in editor.layers:
                stack.enter_context(
                    editor.blocks[layer].register_forward_hook(partial(self._keep, layer))
                )
            self.baseline = self._score(self._inputs(0), cache)
        self._past = {
            layer: _joined(editor.past.get(layer), [part[:, :, : self._n_heads] for part in pair])
            for layer, pair in cache.added.items()
        }
        self._tail_inputs = self._inputs(self._n_heads)
        self.states = {
            layer: (output if isinstance(output, torch.Tensor) else output[0])[
                0, self._edited
            ].float()
            for layer, output in self._outputs.items()
        }

    def run(self, edits: Mapping[int, Edit]) -> np.ndarray:
        blocks, first = self._editor.blocks, min(edits)
        hooks = {
            blocks[layer]: _edit_hook(edit, self._edited, self._owners)
            for layer, edit in edits.items()
        }
        with _replaying(blocks[: first + 1], self._outputs[first]), hooked(hooks):
            return self._score(self._tail_inputs, _Past(self._past, record=False))

    def _keep(self, layer: int, _module: torch.nn.Module, _inputs: Any, output: Any) -> None:
        bare = isinstance(output, torch.Tensor)
        tail = (output if bare else output[0])[:, self._n_heads :].clone()
        self._outputs[layer] = tail if bare else (tail, *output[1:])

    def _inputs(self, first: int) -> dict[str, torch.Tensor]:
        return {
            "input_ids": torch.from_numpy(self._tokens[first:])[None],
            "position_ids": torch.from_numpy(self._visible[first:].sum(axis=1) - 1)[None],
            "attention_mask": additive_mask(self._visible[first:], self._editor.model.dtype),
            "logits_at": torch.from_numpy(self._scored - first),
        }

    def _score(self, inputs: dict[str, torch.Tensor], cache: _Past) -> np.ndarray:
        return _answer_totals(
            self._items, _forward(self._editor.model, inputs, cache), self._answer_places
        )


class _Past(DynamicCache):
    """Keys and values that a forward pass reads and cannot change, as it would a usual cache."""

    def __init__(self, past: KeysAndValues, record: bool = True) -> None:
        super().__init__()
        self._past, self._record = past, record
        self.added: KeysAndValues = {}

    def update(
        self,
        key_states: torch.Tensor,
        value_states: torch.Tensor,
        layer_idx: int,
        *_: Any,
        **__: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if self._record:
            self.added[layer_idx] = (key_states, value_states)
        return _joined(self._past.get(layer_idx), (key_states, value_states))

    def get_seq_length(self, layer_idx: int = 0) -> int:
        return self._past[0][0].shape[2] if self._past else 0


def _joined(
    past: Sequence[torch.Tensor] | None, new: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, torch.Tensor]:
    keys, values = (
        new if past is None else (torch.cat(pair, dim=2) for pair in zip(past, new, strict=True))
    )
    return keys, values


def _forward(model: Model, inputs: dict[str, torch.Tensor], cache: _Past) -> torch.Tensor:
    """Run one sequence, and apply the head only at the positions ``logits_at``."""
    given = {name: tensor for name, tensor in inputs.items() if name != "logits_at"}
    head = model.network.get_output_embeddings()
    with head.register_forward_pre_hook(
        lambda _, args: args[0][:, inputs["logits_at"].to(args[0].device)]
    ):
        return torch.as_tensor(run_batch(model, Batch(given, [], []), cache))


@contextmanager
def _replaying(blocks: Sequence[torch.nn.Module], output: Any) -> Iterator[None]:
    """Have blocks return a recorded output and compute nothing."""
    # accelerate puts its own forward on the instance, which must come back afterwards.
    own = [vars(block).get("forward") for block in blocks]
    try:
        for block in blocks:
            vars(block)["forward"] = lambda *_, **__: output
        yield
    finally:
        for block, forward in zip(blocks, own, strict=True):
            vars(block).pop("forward", None)
            if forward is not None:
                vars(block)["forward"] = forward
