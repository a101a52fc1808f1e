"""The rows of a steering run, and the two ways to fill them in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.limits import check_limits
from ...core.schema import UNLABELLED
from ...core.table import free_name
from ...core.text.messages import excerpt
from ...stores.io.checkpoint_writer import OutcomeWriter
from ..elicitation.question_plan import keyed
from ..interventions.editor import Editor, checked
from ..interventions.edits import adding
from ..interventions.session import Item
from ..interventions.steering_vectors import SteeringVector
from ..interventions.sweeps import run_steps
from ..interventions.true_false_prompt import Question
from ..runtime.runner import Runner
from .generation import Reply, cut, generate
from .steered_reader import SteeredReader

BASELINE = "none"
#: What a run records, with the value of a row that is still to do.
OF_REPLIES = {"kl": np.nan, "reply": "", "reply_logprob": np.nan, "reply_tokens": 0}
OF_ANSWERS = {"kl": np.nan, "score": np.nan, "answer_mass": np.nan}
_OWN_COLUMNS = ("row", "direction", "strength", "control_for", "sample", *OF_REPLIES, *OF_ANSWERS)


@dataclass(frozen=True)
class Job:
    """Every prompt under every condition, so many times each. Rows lie in that order, reversed."""

    table: pd.DataFrame
    #: ``direction``, ``strength`` and ``control_for``; and what each condition adds.
    conditions: pd.DataFrame
    vectors: np.ndarray
    samples: int
    blocks: Sequence[torch.nn.Module]
    layers: Sequence[int]
    show: bool

    @property
    def sample_numbers(self) -> np.ndarray:
        """By prompt and sample. A prompt that the table repeats goes on counting."""
        repeats = self.table.groupby(["dataset", "text"], sort=False).cumcount().to_numpy()
        return np.asarray(repeats[:, None] * self.samples + np.arange(self.samples))

    def planned(self, variables: Mapping[str, object], reserved: str) -> xr.Dataset:
        """Return the store before the run. A prompt's column gives way to one of the run's."""
        shape = len(self.conditions), len(self.table), self.samples
        check_limits(rows=np.prod(shape))
        condition, prompt, sample = np.indices(shape).reshape(3, -1)
        table, taken = self.table, {*_OWN_COLUMNS, reserved}
        if (table["label"] == UNLABELLED).all():
            table = table.drop(columns="label")
        names = {name: free_name(name, {*taken, *table}) for name in table if name in taken}
        columns = {names.get(name, name): table[name].to_numpy()[prompt] for name in table}
        columns |= {name: own.to_numpy()[condition] for name, own in self.conditions.items()}
        columns["sample"] = self.sample_numbers[prompt, sample]
        empty = {
            name: ("row", np.full(len(prompt), value, object if value == "" else None))
            for name, value in variables.items()
        }
        return xr.Dataset(empty, {name: ("row", values) for name, values in columns.items()})

    def generate(
        self,
        writer: OutcomeWriter,
        runner: Runner,
        prompts: Sequence[tuple[int, ...]],
        most_tokens: int,
        temperature: float,
        seed: int,
    ) -> None:
        """Generate the missing replies; those to one prompt together, as they share most."""
        reader = SteeredReader(runner, self.blocks, self.layers, self.vectors)
        reader.verify(prompts[0], max(map(len, prompts)) + most_tokens)
        kl, texts, logprobs, lengths = self._cells(writer, OF_REPLIES)
        numbers = self.sample_numbers
        order = np.array(sorted(range(len(prompts)), key=prompts.__getitem__))

        def start(prompt: int, condition: int, sample: int) -> Reply:
            # A sample has the same random stream under every condition, which pairs the replies.
            stream = seed, prompts[prompt], numbers[prompt, sample]
            rng = np.random.default_rng(keyed(*stream)) if temperature else None
            return Reply(prompts[prompt], condition, rng)

        def step(cells: list[list[int]]) -> None:
            replies = [start(*cell) for cell in cells]
            generate(reader, replies, most_tokens, temperature)
            for (prompt, condition, sample), reply in zip(cells, replies, strict=True):
                at = condition, prompt, sample
                texts[at], logprobs[at] = reply.text(runner.model), reply.logprob
                lengths[at] = len(reply.tokens)
                # A NaN in kl says that a row is still to do, so it is written last.
                kl[at] = reply.divergence / len(reply.tokens)

        left = np.argwhere(np.isnan(kl).swapaxes(0, 1)[order])
        left[:, 0] = order[left[:, 0]]
        batches = cut(
            [prompts[prompt] for prompt in left[:, 0].tolist()], most_tokens, runner.tokens
        )
        steps = [(len(left[rows]), partial(step, left[rows].tolist())) for rows in batches]
        run_steps("Generating", steps, kl.size, writer, self.show)

    def score(self, writer: OutcomeWriter, runner: Runner, questions: Sequence[Question]) -> None:
        """Score the pairs of answers that are missing."""
        items = [Item(question, question.statement, onward=True) for question in questions]
        editor = Editor(runner, self.blocks, self.layers, items)
        kl, scores, masses = (cells[..., 0] for cells in self._cells(writer, OF_ANSWERS))
        batches = editor.cut_uneven(items)
        session = lru_cache(maxsize=1)(lambda number: editor.open(items[batches[number]]))

        def step(number: int, k: int) -> None:
            rows, logprobs, gaps = batches[number], session(number).baseline, np.zeros(1)
            if self.vectors[k].any():
                edit = adding(np.tile(self.vectors[k], (len(logprobs), 1)))
                logprobs, gaps = session(number).compare(dict.fromkeys(self.layers, edit))
            direction, strength, _ = self.conditions.iloc[k]
            what = f"{excerpt(direction)} at strength {strength}"
            both = np.logaddexp(*checked(logprobs, what).T)
            scores[k, rows], masses[k, rows] = np.exp(logprobs[:, 0] - both), np.exp(both)
            kl[k, rows] = checked(gaps, what)

        steps = [
            (rows.stop - rows.start, partial(step, number, k))
            for number, rows in enumerate(batches)
            for k in np.flatnonzero(np.isnan(kl[:, rows]).any(axis=1)).tolist()
        ]
        run_steps("Scoring answers", steps, kl.size, writer, self.show)

    def _cells(self, writer: OutcomeWriter, names: Mapping[str, object]) -> list[np.ndarray]:
        """Return (condition, prompt, sample) views of the writer's variables."""
        shape = len(self.conditions), len(self.table), self.samples
        return [writer.data[name].to_numpy().reshape(shape) for name in names]


def list_conditions(
    vectors: Sequence[SteeringVector], strengths: Sequence[float], of_controls: Sequence[float]
) -> tuple[pd.DataFrame, np.ndarray]:
    """List the baseline, the sweeps and the controls, and the vector that each adds."""
    listed = [(BASELINE, 0.0, "", np.zeros_like(vectors[0].vector))]
    for own in vectors:
        wanted = sorted({*strengths, *(of_controls if len(own.controls) else ())})
        listed += [(own.name, strength, "", strength * own.vector) for strength in wanted]
    for own in vectors:
        listed += [
            (f"{own.name} control {k}", strength, own.name, strength * control)
            for k, control in enumerate(own.controls, start=1)
            for strength in of_controls
        ]
    conditions = pd.DataFrame(listed, columns=["direction", "strength", "control_for", "vector"])
    names = conditions.drop_duplicates(["direction", "control_for"])["direction"]
    if names.duplicated().any() or {BASELINE, ""} & {own.name for own in vectors}:
        raise ProbestatsError(
            f"A direction needs a name of its own, which is not {BASELINE!r} or that of a control."
        )
    return conditions.drop(columns="vector"), np.stack(conditions["vector"].tolist())
