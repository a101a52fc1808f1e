"""Run a model over statements and save their activations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ... import statements
from ...core.errors import ProbestatsError, StoreError, warn
from ...core.files import PathLike, resolve
from ...core.progress import progress_bar
from ...core.schema import CHUNK_ROWS, SHARD, Kind, check_finite
from ...core.table import as_table, free_name
from ...core.text.messages import excerpt
from ...statements.readers.load import Sources
from ...stores import open_store
from ...stores.backends import local
from ...stores.io import shards
from ...stores.io.background import writing_behind
from ...stores.io.row_writer import StoreWriter, chunk_spans
from .. import identity
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.models import NO_SINK, Model
from ..runtime.prompts import Prompt, Prompter, TokenRule, around_statement
from ..runtime.recorder import Recorder
from ..runtime.runner import Reading, Runner
from ..runtime.sites import check_site, choose_layers, find_blocks, site_modules
from .resume import COMPUTED, WAYS_OUT, check_settings, merged_table

#: About three times what bfloat16 rounding moves the activations of small models by.
_LEAST_CHANGE = 0.03
#: A large batch takes its rows from several chunks. A short row adds about this many tokens to it.
_TOKENS_A_ROW = 4
_MOST_HELD_BYTES = 2**29


@documented
def extract(
    model: ModelSource,
    table: Sources,
    path: PathLike,
    *,
    tokenizer: Any = None,
    layers: int | Iterable[int] | None = None,
    site: str = "residual",
    token: str | int = "last",
    span: str | None = None,
    template: str | None = None,
    chat: bool = False,
    chat_options: ChatOptions = None,
    logprob: bool | None = None,
    revision: str | None = None,
    device: str | None = None,
    device_map: DeviceMap = None,
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
    blocks: str | None = None,
    module: str | None = None,
    batch_tokens: int | None = None,
    share_prefixes: bool = True,
    shard: shards.Shard | None = None,
    overwrite: bool = False,
    discard_unfinished: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Save a model's activations on statements to a store, and return the store, opened.

    Calling this again resumes an interrupted run, and adds the data sets that the store lacks.
    Decoders and encoders both work. Of an encoder-decoder, the encoder is run.

    Parameters
    ----------
    {model}
    table
        A table from `statements.load`, or anything that it loads: the name of a built-in data
        set, a file, or a list of them.
    {path}
    layers
        The numbers of the blocks to read, from 0; negative ones count from the end. By default
        all. The forward pass stops at the deepest.
    site
        "residual" is a block's output, before any final norm. "attention" and "mlp" are the
        outputs of those sub-layers, before they are added to the residual stream.
    token
        "last", a negative offset from the end such as -2, or "mean". Tokens that the tokenizer
        adds, such as BOS, never count. In a decoder, a mean also leaves out position 0, whose
        huge activation would swamp the others.
    span
        What ``token`` counts in: the whole "prompt", or the "statement" alone. By default the
        statement for a mean, and otherwise the prompt.
    template
        A prompt that holds ``{statement}`` once, and no other field. By default the bare
        statement is run.
    chat
        Whether to send the prompt as a user's message in the model's chat format.
    {chat_options}
    logprob
        Whether to record each statement's summed log-probability. By default it is recorded if
        the model predicts tokens and its last layer is run anyway.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {blocks}
    module
        The path of a module inside each block, such as "mlp.down_proj", whose output is read in
        place of ``site``.
    {batch_tokens, share_prefixes}
    shard
        A part of the rows to extract, such as "2/4" or (2, 4) for the second quarter. Give every
        machine the same table and a path of its own, and join the stores with `stores.merge`.
    {overwrite}
    discard_unfinished
        Whether to drop the data sets that an earlier run left incomplete, and keep the others.
    {progress}

    Returns
    -------
    xarray.Dataset
        The store. Its float32 ``activations(statement, layer, feature)`` are read only when
        needed. The table's columns are coordinates, with ``n_tokens`` and any ``logprob``.

    Notes
    -----
    A token at position 0 has no log-probability and is left out of ``logprob``, which matters
    for tokenizers without a BOS. A prompt longer than the model's context is refused, never cut.
    A store is continued only with the same weights, dtype, site, token, template and layers.

    Examples
    --------
    >>> from probestats import activations, statements
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> cities = statements.load("cities").head(40)
    >>> store = activations.extract(model, cities, "run.zarr", layers=[1, 2])
    >>> store["activations"].dims
    ('statement', 'layer', 'feature')

    A second call adds another data set to the store.

    >>> negated = statements.load("neg_cities").head(40)
    >>> store = activations.extract(model, negated, "run.zarr", layers=[1, 2])
    >>> store.sizes["statement"]
    80
    """
    rows = as_table(table) if isinstance(table, pd.DataFrame) else statements.load(table)
    first_row = rows[:1]
    rows, shard_record = (rows, None) if shard is None else shards.split(rows, shard)
    rule = TokenRule(token, span)
    check_site(site, module)
    around_statement(template)
    target = resolve(path)
    with local.locked(target):
        writer = None
        local.check_replaceable(target, Kind.ACTIVATIONS, overwrite=True)
        if local.is_occupied(target):
            writer = None if overwrite else StoreWriter(target)
        loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
        loaded = for_run(loading.load(model), target, overwrite, chat, chat_options)
        block_list = find_blocks(loaded, blocks)
        numbers = choose_layers(layers, len(block_list))
        if logprob is None and writer is not None:
            logprob = writer.store.attrs.get("logprob")
        logprob = _wants_logprob(loaded, logprob, numbers[-1] == len(block_list) - 1)
        prompter = Prompter(loaded, template, chat)
        rule = _without_sink(rule, loaded, prompter)
        job = _Job(
            prompter,
            Recorder(site_modules(block_list, numbers, site, module), rule, logprob),
            Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes, caches=False),
        )
        rows = job.with_computed_columns(rows)
        described = identity.start_describing(loaded, Kind.ACTIVATIONS, head=logprob)
        attributes = {
            "n_blocks": len(block_list),
            "site": "module" if module else site,
            "token": rule.token,
            "span": rule.span,
            "template": job.prompter.template,
            "chat_template": job.prompter.chat_template,
            "blocks": blocks,
            "module": module,
            "logprob": logprob,
        }
        with loaded.evaluating():
            if shard_record is not None:
                attributes[SHARD] = shard_record | job.witness(first_row)
            if writer is not None:
                check_settings(writer, described() | attributes, numbers)
                job.check_reproduces(writer)
            sample = job.recorder.verify(job.runner, job.prompts(rows[:CHUNK_ROWS]))
            width = sample.activations.shape[2]
            if writer is not None and discard_unfinished:
                writer = writer if writer.discard_unfinished() else None
            if writer is not None:
                writer.plan(merged_table(writer, rows))
                rows = writer.table.copy()

            @cache
            def opened() -> StoreWriter:
                return writer or StoreWriter.create(
                    target, rows, layers=numbers, width=width, attributes=described() | attributes
                )

            done, row_bytes = writer.committed if writer else 0, sample.activations[0].nbytes
            job.fill(opened, rows.reset_index(drop=True), done, row_bytes, progress)
    return open_store(target)


def _without_sink(rule: TokenRule, model: Model, prompter: Prompter) -> TokenRule:
    """Return the rule that leaves position 0 out of a mean, if a decoder's would hold it."""
    if rule.token != "mean" or not model.causal:
        return rule
    first = rule.positions(prompter.encode(["a"], ["The template"])[0])[0]
    # A statement that brings its own BOS begins at 0 even if the tokenizer adds one.
    skips = model.corrects(NO_SINK) if first == 0 else not model.uncorrected
    return TokenRule(rule.token, rule.span, skips_sink=skips)


def _wants_logprob(model: Model, asked: bool | None, runs_last_layer: bool) -> bool:
    if asked and not model.predicts:
        raise ProbestatsError(
            f"{model.name} has no head that predicts the next token, so it gives no "
            "log-probabilities. Leave logprob= out."
        )
    return model.predicts and runs_last_layer if asked is None else asked


@dataclass(frozen=True)
class _Job:
    prompter: Prompter
    recorder: Recorder
    runner: Runner

    def prompts(self, rows: pd.DataFrame) -> list[Prompt]:
        names = [
            f"Statement {number} ({excerpt(text)} in {excerpt(dataset)})"
            for number, text, dataset in zip(rows.index, rows["text"], rows["dataset"], strict=True)
        ]
        prompts = self.prompter.encode(rows["text"].tolist(), names)
        for prompt, name in zip(prompts, names, strict=True):
            self.recorder.rule.positions(prompt, name)
        return prompts

    def with_computed_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Tokenise everything once, so that a bad row stops the run before it starts."""
        for name in rows.columns.intersection(COMPUTED):
            kept = free_name(name, rows.columns)
            warn(f"Extraction computes {name!r} itself; your column is kept as {kept!r}.")
            rows = rows.rename(columns={name: kept})
        lengths, at_sink = [], []
        for start in range(0, len(rows), CHUNK_ROWS):
            for prompt in self.prompts(rows[start : start + CHUNK_ROWS]):
                lengths.append(len(prompt.statement))
                at_sink.append(self.recorder.rule.positions(prompt)[-1] == 0)
        if self.runner.model.causal and any(at_sink):
            warn(
                f"{sum(at_sink)} statements, such as {excerpt(rows['text'][at_sink].iloc[0])}, are "
                "read at position 0, whose activation is often huge and nearly the same for any "
                "token. Put words before them with template= (--template)."
            )
        rows = rows.assign(n_tokens=lengths)
        return rows.assign(logprob=np.nan) if self.recorder.logprob else rows

    def witness(self, row: pd.DataFrame) -> dict[str, Any]:
        """Record values by which `merge` sees that all machines compute the same."""
        reading = self.recorder.read(self.runner.one_by_one(), self.prompts(row))
        return shards.witness(reading.activations[0], self.runner.model.tolerance)

    def check_reproduces(self, writer: StoreWriter) -> None:
        """Recompute stored rows: equal weights do not rule out another tokenizer or config."""
        if not writer.committed:
            return
        picked = np.unique(np.linspace(0, writer.committed - 1, 3).astype(int))
        rows = writer.table.iloc[picked]
        stored = Reading(
            rows["logprob"].to_numpy() if self.recorder.logprob else np.full(len(rows), np.nan),
            writer.store["activations"].variable[picked].to_numpy(),
        )
        again = self.recorder.read(self.runner.one_by_one(), self.prompts(rows))
        model = self.runner.model
        # In a store of version 0.1.0, only this check can see another configuration.
        tolerance = min(model.tolerance, _LEAST_CHANGE) if model.uncorrected else model.tolerance
        if not again.agrees_with(stored, tolerance):
            raise StoreError(
                f"This model does not reproduce the values in {writer.path}, though its weights "
                f"match: its tokenizer, configuration or head differs. {WAYS_OUT}"
            )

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
        filling = self.runner.tokens // (_TOKENS_A_ROW * CHUNK_ROWS)
        chunks = max(1, min(filling, _MOST_HELD_BYTES // (row_bytes * CHUNK_ROWS)))

        def append(reading: Reading) -> None:
            computed = {"logprob": reading.logprob} if self.recorder.logprob else {}
            writer().append(reading.activations, computed)

        bar = progress_bar("Extracting", len(table), done=done, show=show)
        with bar as advance, writing_behind() as write:
            write(writer)
            for span in chunk_spans(done, len(table), chunks):
                rows = table[span]
                reading = self.recorder.read(self.runner, self.prompts(rows), advance)
                texts = rows["text"].tolist()
                check_finite(reading.activations, layers, texts, advice, first_row=span.start)
                write(partial(append, reading))
