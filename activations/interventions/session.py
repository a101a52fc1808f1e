"""Score a batch of questions once unedited, and then under any number of edits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from ..runtime.batches import Batch
from ..runtime.hooks import hooked, recording, replaying
from ..runtime.logits import divergences, logits_at, token_logprobs
from ..runtime.runner import Runner
from ..runtime.sharing.prefix_tree import PrefixTree
from ..runtime.transfers import Places, on_devices, to_host
from .true_false_prompt import Question

#: From (position, feature) states, and a number for each that says whose it is, to new states.
Edit = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Item:
    """A question, and the positions in it that edits apply to."""

    question: Question
    positions: np.ndarray
    #: Whether the answers' own tokens are edited too, as those of a generated reply would be.
    onward: bool = False

    @property
    def prefix(self) -> list[int]:
        """The tokens before the first edited one, which no edit can change."""
        return self.question.ids[: self.positions[0]]

    @property
    def n_edited(self) -> int:
        """About how many tokens are run again for each edit."""
        in_answers = sum(len(answer) - 1 for answer in self.question.answers)
        return len(self.question.ids) - len(self.prefix) + self.onward * in_answers

    @property
    def sequences(self) -> list[tuple[int, ...]]:
        """What must be run to score each answer: all but that answer's last token."""
        return [(*self.question.ids, *answer[:-1]) for answer in self.question.answers]


@dataclass(frozen=True)
class _Pass:
    """A batch, with the places in it that are edited and those that predict the answers."""

    batch: Batch
    edited: np.ndarray
    #: For each edited place, its number among the edited positions of all items.
    slots: np.ndarray
    scored: np.ndarray
    #: For each token of an answer: its item, its answer, its index in ``scored``, its id, and
    #: its number in the answer.
    targets: np.ndarray


class Session:
    """Items that have been run unedited, and can be run again with edits of block outputs.

    Given ``projections``, by layer, the edits are of those modules' inputs instead.

    Without a ``tree``, every run is of whole prompts, which is right for any decoder. With one,
    each item's prefix is computed once. An edit then runs only its suffix, from the first edited
    token on, through the blocks above the first edited layer.
    """

    def __init__(
        self,
        runner: Runner,
        blocks: Sequence[torch.nn.Module],
        layers: Sequence[int],
        items: Sequence[Item],
        tree: PrefixTree | None,
        projections: Mapping[int, torch.nn.Module] | None = None,
    ) -> None:
        self._projections = projections
        # A block whose inside is edited must run, so the one below it is the last to be replayed.
        self._below = 0 if projections is None else 1
        self._model, self._blocks, self._items = runner.model, blocks, items
        self._owners = np.repeat(np.arange(len(items)), [len(item.positions) for item in items])
        #: Each distinct sequence, after the number of its item.
        self._rows = [
            (number, ids)
            for number, item in enumerate(items)
            for ids in dict.fromkeys(item.sequences)
        ]
        if tree is None:
            batches = runner.batches([ids for _, ids in self._rows])
            first_passes = self._passes = [self._plan(batch) for batch in batches]
        else:
            whole, suffixes = self._grow(tree)
            first_passes = [self._plan(whole)]
            self._passes = [self._plan(suffixes)]

        #: By layer, the unedited (position, feature) states at the items' positions.
        self.states: dict[int, torch.Tensor] = {}
        replayed = [blocks[k - self._below] for k in layers if tree and k >= self._below]
        n_suffix_tokens = self._passes[0].batch.inputs["input_ids"].shape[1]
        keeping = {layer: partial(self._keep, layer) for layer in layers}
        with recording(replayed, n_suffix_tokens) as self._outputs:
            #: The unedited (item, answer) log-probabilities.
            slots = np.arange(len(self._owners))
            self.baseline = self._totals(self._logits(first_passes, keeping, slots))

    def run(self, edits: Mapping[int, Edit]) -> np.ndarray:
        """Return (item, answer) log-probabilities. Each edit is told the item of every state."""
        return self._totals(self._edited(edits))

    def compare(self, edits: Mapping[int, Edit]) -> tuple[np.ndarray, np.ndarray]:
        """Return what `run` does, and each item's KL divergence from the unedited model.

        That is the mean over the distinct places that predict a token of one of its answers.
        """
        edited = list(self._edited(edits))
        by_item: list[dict[tuple[int, ...], float]] = [{} for _ in self._items]
        for (one, logits), reference in zip(edited, self._unedited, strict=True):
            (by_place,) = to_host(divergences(logits.float().log_softmax(dim=-1), reference))
            for number, k, place, _, depth in one.targets.tolist():
                before = tuple(self._items[number].question.answers[k][:depth])
                by_item[number][before] = by_place[place]
        return self._totals(edited), np.array([np.mean([*own.values()]) for own in by_item])

    @cached_property
    def _unedited(self) -> list[torch.Tensor]:
        """For each pass, the log-probabilities of all tokens at the places that it scores."""
        unchanged = self._edited({min(self.states): lambda states, _: states})
        return [logits.float().log_softmax(dim=-1) for _, logits in unchanged]

    def _edited(self, edits: Mapping[int, Edit]) -> Iterator[tuple[_Pass, torch.Tensor]]:
        below = self._blocks[: min(edits) + 1 - self._below] if self._outputs else []
        return self._logits(self._passes, edits, self._owners, below)

    def _grow(self, tree: PrefixTree) -> tuple[Batch, Batch]:
        """Add the items to the tree. Return a pass over all new nodes, and one over suffixes."""
        cached = [tree.find(item.prefix) for item in self._items]
        prefixes: list[int] = []
        suffixes: list[int] = []
        paths = {}
        for row, (number, ids) in enumerate(self._rows):
            start, stop = len(cached[number]), self._items[number].positions[0]
            prefix = tree.extend(cached[number], ids[start:stop])
            paths[row] = tree.extend(prefix, ids[stop:], owner=number)
            prefixes += prefix[start:]
            suffixes += paths[row][stop:]
        # The suffixes come last, which is where `recording` takes them from.
        whole = tree.batch(paths, list(dict.fromkeys(prefixes + suffixes)))
        return whole, tree.batch(paths, list(dict.fromkeys(suffixes)))

    def _plan(self, batch: Batch) -> _Pass:
        slot_at: dict[int, int] = {}
        answer_tokens = []
        for row, places in zip(batch.rows, batch.places, strict=True):
            number, ids = self._rows[row]
            item = self._items[number]
            slots = np.flatnonzero(self._owners == number)
            slot_at.update(zip(places[item.positions], slots, strict=True))
            if item.onward:
                slot_at.update(dict.fromkeys(places[len(item.question.ids) :], slots[-1]))
            for k, answer in enumerate(item.question.answers):
                if item.sequences[k] == ids:
                    predicted = enumerate(zip(places[-len(answer) :], answer, strict=True))
                    answer_tokens += [(number, k, *pair, depth) for depth, pair in predicted]
        targets = np.array(answer_tokens)
        scored, targets[:, 2] = np.unique(targets[:, 2], return_inverse=True)
        edited, slots = np.array([list(slot_at), list(slot_at.values())])
        return _Pass(batch, edited, slots, scored, targets)

    def _logits(
        self,
        passes: Sequence[_Pass],
        edits: Mapping[int, Edit],
        tags: np.ndarray,
        replayed: Sequence[torch.nn.Module] = (),
    ) -> Iterator[tuple[_Pass, torch.Tensor]]:
        """Run the passes. With the states, each edit is given the ``tags`` of their slots."""
        for one in passes:
            places, own_tags = on_devices(one.edited), on_devices(tags[one.slots])
            hooks = {
                (self._projections or self._blocks)[layer]: partial(edit_at, edit, places, own_tags)
                for layer, edit in edits.items()
            }
            with (
                replaying(replayed, self._outputs[replayed[-1]] if replayed else None),
                hooked(hooks, inputs=self._projections is not None),
            ):
                logits = logits_at(self._model, one.batch, one.scored)
            yield one, logits

    def _totals(self, results: Iterable[tuple[_Pass, torch.Tensor]]) -> np.ndarray:
        totals = np.zeros((len(self._items), len(self._items[0].question.answers)))
        for one, logits in results:
            item, answer, place, token, _ = one.targets.T
            np.add.at(totals, (item, answer), *to_host(token_logprobs(logits, place, token)))
        return totals

    def _keep(self, layer: int, states: torch.Tensor, slots: torch.Tensor) -> torch.Tensor:
        room = states.new_empty((len(self._owners), states.shape[1]))
        self.states.setdefault(layer, room)[slots] = states
        return states


def edit_at(edit: Edit, places: Places, tags: Places, hidden: torch.Tensor) -> torch.Tensor:
    """Edit some places of a pass's hidden states, in float32."""
    index, flat = places(hidden.device), hidden.flatten(0, 1)
    edited = edit(flat[index].float(), tags(hidden.device))
    return flat.index_copy(0, index, edited.to(flat.dtype)).view_as(hidden)
