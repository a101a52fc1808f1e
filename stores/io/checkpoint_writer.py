"""Stores of what a model answered, filled in over a run that can be interrupted."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from ...core.computation import COMPUTATION, differences
from ...core.errors import StoreError
from ...core.schema import ASKING, SHOT_REPLIES, kind_of
from ..backends import local
from .background import Submit, writing_behind
from .open_store import read_store
from .save import write_store

_SECONDS_BETWEEN_SAVES = 20.0
_RECORDED_IF_GIVEN = (*ASKING, "few_shot", "max_thinking")


class OutcomeWriter:
    """Holds a Dataset whose NaN values are still to be computed, and saves it now and then.

    Outcomes are small, so each save writes a whole new store and renames it into place.
    """

    def __init__(self, path: Path, planned: xr.Dataset, overwrite: bool, write: Submit) -> None:
        self._path, self._write = path, write
        self._last_saved = time.monotonic()
        resumes = local.is_occupied(path) and not overwrite
        self.data = read_store(path)[0] if resumes else planned
        if resumes:
            check_same_job(path, self.data.attrs, planned.attrs)
        self.has_new_values = False
        self._failure: OSError | None = None

    def checkpoint(self) -> None:
        """Note that values were filled in, and start to save them if enough time has passed."""
        self.has_new_values = True
        if self._failure is not None:
            raise self._failure
        if time.monotonic() - self._last_saved >= _SECONDS_BETWEEN_SAVES:
            values = {name: variable.to_numpy().copy() for name, variable in self.data.items()}
            self._write(partial(self._try_saving, self.data.copy(data=values)))
            self._last_saved = time.monotonic()

    def save(self, *, complete: bool) -> None:
        """Save now, also if a checkpoint has failed."""
        self._write(lambda: None)  # It waits for the write before it.
        write_store(self.data.assign_attrs(complete=complete), self._path)
        self._last_saved = time.monotonic()

    def _try_saving(self, data: xr.Dataset) -> None:
        try:
            write_store(data.assign_attrs(complete=False), self._path)
        except OSError as error:
            self._failure = error


@contextmanager
def filling(path: Path, planned: xr.Dataset, overwrite: bool) -> Iterator[OutcomeWriter]:
    """Resume or start a run. It is marked complete on success, and otherwise kept as it stands."""
    with local.locked(path), writing_behind() as write:
        local.check_replaceable(path, kind_of(planned), overwrite=True)
        writer = OutcomeWriter(path, planned, overwrite, write)
        if writer.data.attrs.get("complete"):
            yield writer
            return
        finished = False
        try:
            yield writer
            finished = True
        finally:
            # A run that fails before its first value must leave what was there.
            if finished or writer.has_new_values:
                writer.save(complete=finished)


def check_same_job(path: Path, stored: Mapping[Any, Any], planned: Mapping[Any, Any]) -> None:
    """Refuse the store at ``path`` if its attributes show that another job wrote it."""
    computed = differences(stored, planned) if COMPUTATION in stored else []
    if stored.get("job") == planned["job"] and not computed:
        return
    keys = dict.fromkeys([*planned, *_RECORDED_IF_GIVEN])
    differing = [key for key in keys if stored.get(key) != planned.get(key)]
    named = [key for key in differing if key not in ("job", "versions", COMPUTATION, SHOT_REPLIES)]
    cause = ", ".join(named or computed) or "the statements, questions, directions or tokenizer"
    raise StoreError(
        f"{path} holds another run (it differs in: {cause}). Write to a new store, or replace "
        "this one with overwrite=True (--overwrite)."
    )
