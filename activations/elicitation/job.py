"""Plan the rows of an `elicit` run, and fill them in steps that an interruption does not lose."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.computation import COMPUTATION
from ...core.errors import StoreError
from ...core.progress import progress_bar
from ...core.schema import CORE_COLUMNS, RESERVED, SHOT_REPLIES, Kind, check_finite, job_fingerprint
from ...core.table import free_name
from ...stores.backends import local
from ...stores.io.background import writing_behind
from ...stores.io.checkpoint_writer import check_same_job, filling
from ...stores.io.row_writer import StoreWriter
from .. import identity
from ..extraction.resume import WAYS_OUT
from ..runtime.recorder import Recorder
from .asker import Asker
from .modes import Mode, Row
from .question_plan import QuestionPlan

_SECONDS_BETWEEN_SAVES = 20.0
_QUESTIONS_A_STEP = 16
_REGRADED_ROWS = 50
_NOT_HASHED = ("model", "versions", COMPUTATION, SHOT_REPLIES)


def answers_store(
    table: pd.DataFrame, measured: Sequence[str], attributes: Mapping[str, Any]
) -> xr.Dataset:
    """Lay a table out as a store of answers, with ``correct`` and ``measured`` as its data."""
    columns = {name: ("statement", table[name].to_numpy(copy=True)) for name in table}
    data = {name: columns.pop(name) for name in ("correct", *measured)}
    return xr.Dataset(data, columns, dict(attributes))


@dataclass(frozen=True)
class Job:
    """A run: its table, with stand-ins for what the model gives, and how to fill that in."""

    asker: Asker
    questions: QuestionPlan
    mode: Mode
    table: pd.DataFrame
    #: For each row of the table, the number of its task.
    owners: np.ndarray
    attributes: dict[str, Any]
    show: bool

    @classmethod
    def planned(
        cls,
        asker: Asker,
        questions: QuestionPlan,
        mode: Mode,
        attributes: dict[str, Any],
        show: bool,
    ) -> Job:
        """Lay out every row, and fingerprint all that decides the numbers."""
        plans = [mode.plan(task) for task in questions.tasks]
        owners = np.repeat(np.arange(len(plans)), [len(rows) for rows in plans])
        table = pd.DataFrame(
            {**questions.columns(task), **row}
            for task, rows in zip(questions.tasks, plans, strict=True)
            for row in rows
        ).astype({"label": np.int8, "correct": np.int8})
        table = table[[*CORE_COLUMNS, *table.columns.drop(list(CORE_COLUMNS))]]
        for name, values in questions.own_columns(
            [questions.tasks[owner] for owner in owners]
        ).items():
            table[free_name(name, {*table.columns, *RESERVED, "p_ik", "fold"})] = values
        job = job_fingerprint(
            {key: value for key, value in attributes.items() if key not in _NOT_HASHED},
            identity.head_and_config(asker.model, attributes),
            table.to_json(),
            [
                [asdict(task) for task in own]
                for own in (questions.tasks, *questions.shots.values())
            ],
            [job_fingerprint(mode.prompts(task)) for task in questions.tasks],
        )
        return cls(asker, questions, mode, table, owners, {**attributes, "job": job}, show)

    def steps(self, done: int) -> Iterator[tuple[list[Row], np.ndarray]]:
        """Run the questions from row ``done`` on, a few of one data set at a time."""
        tasks = self.questions.tasks
        reader = self.asker.reader
        # All of a step's samples stay in the cache until it ends, and reasoning makes them long.
        first, size = int(self.owners[done]), 1 if self.asker.reasoning else _QUESTIONS_A_STEP
        reader.verify(self.mode.prompts(tasks[first])[0])
        with progress_bar("Asking", len(tasks), done=first, show=self.show) as advance:
            for _, same in groupby(tasks[first:], key=lambda task: task.dataset):
                left = list(same)
                for start in range(0, len(left), size):
                    chosen = left[start : start + size]
                    yield self.mode.run(chosen)
                    reader.forget()
                    advance(len(chosen))

    def fill_answers(self, path: Path, overwrite: bool) -> None:
        """Write or resume a store without activations."""
        planned = answers_store(self.table, ("p_true", "answer_mass"), self.attributes)
        with filling(path, planned, overwrite) as writer:
            # The mass is written last, so a step that was cut short is run again.
            missing = np.flatnonzero(np.isnan(writer.data["answer_mass"].to_numpy()))
            if not len(missing):
                return
            done = int(missing[0])
            for rows, _ in self.steps(done):
                for name in ("p_true", "answer_mass"):
                    writer.data[name][done : done + len(rows)] = [row[name] for row in rows]
                done += len(rows)
                writer.checkpoint()

    def fill_activations(self, path: Path, recorder: Recorder, overwrite: bool) -> None:
        """Write or resume a store of activations."""
        layers = list(recorder.modules)
        with local.locked(path), writing_behind() as write:
            local.check_replaceable(path, Kind.ACTIVATIONS, overwrite=True)
            writer = StoreWriter(path) if local.is_occupied(path) and not overwrite else None
            if writer is not None:
                self._check_same_job(writer)
                if writer.committed == len(writer.table):
                    return
            held: list[tuple[list[Row], np.ndarray]] = []

            def save() -> None:
                steps, held[:] = list(held), []
                write(partial(append, steps))

            def append(steps: list[tuple[list[Row], np.ndarray]]) -> None:
                nonlocal writer
                rows = pd.DataFrame([row for own, _ in steps for row in own])
                states = np.concatenate([own for _, own in steps])
                # The store is made only now, so a run that fails at once leaves what was there.
                writer = writer or StoreWriter.create(
                    path,
                    self.table,
                    layers=layers,
                    width=states.shape[2],
                    attributes=self.attributes,
                )
                rows = rows.astype({"label": np.int8, "correct": np.int8})
                writer.append(states, {name: rows[name].to_numpy() for name in rows})

            done = writer.committed if writer else 0
            saved = time.monotonic()
            advice = "The model overflowed; run it with dtype='float32' or 'bfloat16'."
            try:
                for rows, states in self.steps(done):
                    texts = self.table["text"][done : done + len(rows)].tolist()
                    check_finite(states, layers, texts, advice, first_row=done)
                    held.append((rows, states))
                    done += len(rows)
                    if time.monotonic() - saved >= _SECONDS_BETWEEN_SAVES:
                        save()
                        saved = time.monotonic()
            finally:
                if held:
                    save()

    def _check_same_job(self, writer: StoreWriter) -> None:
        check_same_job(writer.path, writer.store.attrs, self.attributes)
        if not self._grades_agree(writer):
            raise StoreError(
                f"{writer.path} holds another run (it differs in: grading). {WAYS_OUT}"
            )

    def _grades_agree(self, writer: StoreWriter) -> bool:
        """Grade stored samples again: the name of a rule or function does not say what it does."""
        rows = writer.table[: writer.committed]
        rows = rows[rows["n_samples"] > 0]
        # The user's function may be slow, as when it asks another model.
        step = len(rows) // _REGRADED_ROWS + 1 if callable(self.asker.grading) else 1
        for row in rows.index[::step]:
            task = self.questions.tasks[self.owners[row]]
            texts = json.loads(rows["samples"][row])
            right = {text: self.asker.grade(task, text) for text in set(texts)}
            if np.mean([right[text] for text in texts]) != rows["share_correct"][row]:
                return False
        return True
