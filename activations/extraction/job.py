"""One extraction: check its rows, say how large it is, and fill its store."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from rich.filesize import decimal

from ...core.errors import ProbestatsError, StoreError, warn
from ...core.progress import progress_bar
from ...core.schema import CHUNK_ROWS, check_finite
from ...core.text.messages import excerpt
from ...stores.format.ragged import N_TOKENS, OWNER, offsets, runs_of_rows
from ...stores.importers.token_columns import keep_apart
from ...stores.io import shards
from ...stores.io.background import writing_behind
from ...stores.io.row_writer import StoreWriter, chunk_spans
from ..runtime.recorder import Recorder
from ..runtime.runner import Reading, Runner
from .resume import COMPUTED, WAYS_OUT
from .row_prompter import TOKEN_COLUMNS, RowPrompter

#: About three times what bfloat16 rounding moves the activations of small models by.
_LEAST_CHANGE = 0.03
#: A large batch takes its rows from several chunks. A short row adds about this many tokens to it.
_TOKENS_A_ROW = 4
_MOST_HELD_BYTES = 2**29
#: A commit of tokens takes at most this many bytes and tokens, unless one row has more.
_TOKEN_BYTES, _MOST_TOKENS = 2**27, 2**14
#: The least share of their size that compressed activations take, by the model's dtype.
_PACKED = {torch.float32: 0.8, torch.float16: 0.45, torch.bfloat16: 0.33}


@dataclass(frozen=True)
class Job:
    """What tokenises, runs and reads the rows of one store."""

    prompter: RowPrompter
    recorder: Recorder
    runner: Runner

    def planned(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Tokenise everything once, so that a bad row stops the run before it starts.

        Return the table with the columns that extraction fills, and any tokens' columns.
        """
        rule = self.recorder.rule
        lengths, at_sink, tokens = [], [], []
        for start in range(0, len(rows), CHUNK_ROWS):
            prompts = self.prompter.encode(rows[start : start + CHUNK_ROWS])
            for prompt in prompts:
                positions = rule.positions(prompt)
                lengths.append(len(positions if rule.keeps_all else prompt.statement))
                at_sink.append(positions[-1] == 0)
            if rule.keeps_all:
                tokens.append(self.prompter.describe_tokens(prompts))
        if self.runner.model.causal and any(at_sink):
            warn(
                f"{sum(at_sink)} statements, such as {excerpt(rows['text'][at_sink].iloc[0])}, are "
                "read at position 0, whose activation is often huge and nearly the same for any "
                "token. Put words before them with template= (--template)."
            )
        rows = rows.assign(n_tokens=lengths)
        rows = rows.assign(logprob=np.nan) if self.recorder.logprob else rows
        return rows, pd.concat(tokens, ignore_index=True) if tokens else None

    def witness(self, row: pd.DataFrame) -> dict[str, Any]:
        """Record values by which `merge` sees that all machines compute the same."""
        reading = self.recorder.read(self.runner.one_by_one(), self.prompter.encode(row))
        return shards.witness(reading.activations[-1], self.runner.model.tolerance)

    def check_reproduces(self, writer: StoreWriter) -> None:
        """Recompute stored rows: equal weights do not rule out another tokenizer or config."""
        if not writer.committed:
            return
        picked = np.unique(np.linspace(0, writer.committed - 1, 3).astype(int))
        rows, starts = writer.table.iloc[picked], writer.starts
        vectors = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in picked])
        stored = Reading(
            rows["logprob"].to_numpy() if self.recorder.logprob else np.full(len(rows), np.nan),
            writer.store["activations"].variable[vectors].to_numpy(),
        )
        again = self.recorder.read(self.runner.one_by_one(), self.prompter.encode(rows))
        model = self.runner.model
        # In a store of version 0.1.0, only this check can see another configuration.
        tolerance = min(model.tolerance, _LEAST_CHANGE) if model.uncorrected else model.tolerance
        if len(again.activations) != len(vectors) or not again.agrees_with(stored, tolerance):
            raise StoreError(
                f"This model does not reproduce the values in {writer.path}, though its weights "
                f"match: its tokenizer, configuration or head differs. {WAYS_OUT}"
            )

    def check_room(self, path: Path, n_tokens: int, width: int, show: bool) -> None:
        """State the size of so many more tokens, and refuse what the disk cannot hold."""
        n_layers = len(self.recorder.modules)
        size, free = 4 * n_tokens * n_layers * width, shutil.disk_usage(path.parent).free
        sum_ = (
            f"{n_tokens:,} tokens x {n_layers} layer{'s' * (n_layers > 1)} x {width:,} features "
            f"take up to {decimal(size)}"
        )
        if size * _PACKED.get(self.runner.model.dtype, 0) > free:
            raise ProbestatsError(
                f"{sum_}, and the disk of {path} has {decimal(free)} free. Choose fewer layers= "
                "(--layers), a smaller span= (--span), or token='mean' (--token mean)."
            )
        if show and n_tokens:
            print(f"{sum_}; {decimal(free)} are free.", file=sys.stderr, flush=True)

    def fill(
        self,
        writer: Callable[[], StoreWriter],
        table: pd.DataFrame,
        done: int,
        row_bytes: int,
        show: bool,
    ) -> None:
        """Run the rows from ``done`` on. Meanwhile another thread opens the writer and commits."""
        advice = (
            "The model overflowed; run it with dtype='float32' or 'bfloat16' into a new store. "
            "The rows before it are kept."
        )
        layers = list(self.recorder.modules)

        def append(reading: Reading) -> None:
            computed = {"logprob": reading.logprob} if self.recorder.logprob else {}
            writer().append(reading.activations, computed)

        bar = progress_bar("Extracting", len(table), done=done, show=show)
        with bar as advance, writing_behind() as write:
            write(writer)
            for span in self._spans(table, done, row_bytes):
                rows = table[span]
                reading = self.recorder.read(self.runner, self.prompter.encode(rows), advance)
                sizes = rows[N_TOKENS] if self.recorder.rule.keeps_all else 1
                owners, texts = np.repeat(np.arange(len(rows)), sizes), rows["text"].tolist()
                check_finite(reading.activations, layers, texts, advice, span.start, owners)
                write(partial(append, reading))

    def _spans(self, table: pd.DataFrame, done: int, row_bytes: int) -> Iterator[slice]:
        """Cut the rows that are left into those of one commit each."""
        if self.recorder.rule.keeps_all:
            tokens = min(_TOKEN_BYTES // row_bytes, _MOST_TOKENS)
            return runs_of_rows(offsets(table[N_TOKENS]), tokens, done)
        filling = self.runner.tokens // (_TOKENS_A_ROW * CHUNK_ROWS)
        chunks = max(1, min(filling, _MOST_HELD_BYTES // (row_bytes * CHUNK_ROWS)))
        return chunk_spans(done, len(table), chunks)


def with_free_names(rows: pd.DataFrame, *, tokens: bool) -> pd.DataFrame:
    """Rename the user's columns that have the name of one which extraction computes."""
    return keep_apart(rows, [*COMPUTED, *("token", OWNER, *TOKEN_COLUMNS) * tokens])
