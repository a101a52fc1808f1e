"""The answers that another model sampled, for this one to judge."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike
from ...core.schema import job_fingerprint, table_of
from ...stores import open_store
from ...stores.io.open_store import check_complete
from .question_plan import Task


class OtherSamples:
    """The first samples of each question in a store, as it was asked without a context."""

    def __init__(
        self, source: xr.Dataset | PathLike, tasks: Sequence[Task], how_many: int | None
    ) -> None:
        store = source if isinstance(source, xr.Dataset) else open_store(source)
        check_complete(store)
        if not {"samples", "question_id", "question"} <= set(store.variables):
            raise ProbestatsError(
                "samples_from= (--samples-from) needs a store that elicit made in the mode "
                "'p_true' or 'p_ik'."
            )
        table = table_of(store)
        if "condition" in table and store.attrs.get("mode") == "p_ik":
            table = table[table["condition"] == "none"]
        keys = zip(table["question_id"], table["question"], strict=True)
        stored = dict(zip(keys, map(json.loads, table["samples"]), strict=True))
        if lacking := [task for task in tasks if (task.id, task.question) not in stored]:
            raise ProbestatsError(
                f"{lacking[0].name} has no samples in that store, which lacks {len(lacking)} of "
                f"these {len(tasks)} questions. Pass the questions, shots, max_questions and seed "
                "that it was made with."
            )
        fewest = min(len(stored[task.id, task.question]) for task in tasks)
        self.how_many: int = fewest if how_many is None else how_many
        if self.how_many > fewest:
            raise ProbestatsError(
                f"That store has {fewest} samples of a question, and samples= (--samples) asks for "
                f"{how_many}. Leave that out."
            )
        self._texts = {task.id: stored[task.id, task.question][: self.how_many] for task in tasks}
        self.settings: dict[str, Any] = {
            "samples_from": store.attrs.get("samples_from")
            or store.attrs.get("model")
            or "a model",
            "samples_fingerprint": job_fingerprint(self._texts),
        }

    def of(self, task: Task) -> list[str]:
        """Return the texts of a question's samples."""
        return list(self._texts[task.id])
