"""Run a model over statements or conversations, and save their activations."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ... import statements
from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.schema import CHUNK_ROWS, HEAD_WIDTH, HEADS, N_HEADS, SHARD, Kind
from ...core.table import as_table
from ...core.text.conversations import conversations_of, has_conversations
from ...statements.readers.sources import Sources
from ...stores import open_store
from ...stores.backends import local
from ...stores.format.ragged import N_TOKENS
from ...stores.io import shards
from ...stores.io.row_writer import StoreWriter
from .. import identity
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.models import NO_SINK, Model
from ..runtime.prompting.prompts import Prompter, around_statement
from ..runtime.prompting.token_rule import MESSAGE_SPANS, TokenRule
from ..runtime.recorder import Recorder
from ..runtime.runner import Runner
from ..runtime.sites import check_site, choose_layers, count_heads, find_blocks, site_modules
from .job import Job, with_free_names
from .resume import check_settings, merged_table
from .row_prompter import RowPrompter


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
    """Save a model's activations on statements or conversations, and return the store, opened.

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
        outputs of those sub-layers, before they are added to the residual stream. "heads" is the
        input of the attention's output projection, with the heads side by side.
    token
        "last", a negative offset from the end such as -2, or "mean"; or "all", which writes a
        store of tokens. Tokens that the tokenizer adds, such as BOS, never count. In a decoder, a
        mean also leaves out position 0, whose huge activation would swamp the others.
    span
        What ``token`` counts in: the whole "prompt", or the "statement" alone. By default the
        statement for "mean" and "all", and otherwise the prompt. In a conversation it is the text
        of the messages of the "assistant" (the default), of its "last_turn", of the "user" or of
        "all"; or the "prompt", with the template's own tokens.
    template
        A prompt that holds ``{statement}`` once. Any column fills a field of its name, and
        ``{{name}}`` is sent as ``{name}``. By default the bare statement is run.
    chat
        Whether to send the prompt as a user's message in the model's chat format.
        Conversations always use that format.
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
        needed. The table's columns are coordinates, with ``n_tokens`` and any ``logprob``. With
        ``token="all"`` they are ``activations(token, layer, feature)``.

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
    whole = as_table(table) if isinstance(table, pd.DataFrame) else statements.load(table)
    kind = Kind.TOKENS if TokenRule(token, span).keeps_all else Kind.ACTIVATIONS
    whole = with_free_names(whole, tokens=kind is Kind.TOKENS)
    rows, shard_record = (whole, None) if shard is None else shards.split(whole, shard)
    check_site(site, module)
    around_statement(template)
    if site == HEADS and kind is Kind.TOKENS:
        raise ProbestatsError("Heads are read at one token, or as a mean. Choose another token=.")
    target = resolve(path)
    with local.locked(target):
        local.check_replaceable(target, kind, overwrite=True)
        writer = StoreWriter(target) if local.is_occupied(target) and not overwrite else None
        has_chats = has_conversations(whole) or bool(writer and has_conversations(writer.table))
        rule = _rule(token, span, template, whole, has_chats)
        loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
        loaded = for_run(loading.load(model), target, overwrite, chat or has_chats, chat_options)
        block_list = find_blocks(loaded, blocks)
        numbers = choose_layers(layers, len(block_list))
        if logprob is None and writer is not None:
            logprob = writer.store.attrs.get("logprob")
        logprob = _wants_logprob(loaded, logprob, numbers[-1] == len(block_list) - 1)
        prompter = Prompter(loaded, template, chat, columns=list(rows.columns))
        rule = _without_sink(rule, loaded, prompter, rows)
        modules = site_modules(block_list, numbers, site, module)
        job = Job(
            RowPrompter(loaded, prompter, rule, conversations=has_chats),
            Recorder(modules, rule, logprob, inputs=site == HEADS),
            Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes, caches=False),
        )
        rows, tokens = job.planned(rows)
        described = identity.start_describing(loaded, kind, head=logprob)
        attributes = {
            "n_blocks": len(block_list),
            "site": "module" if module else site,
            "token": rule.token,
            "span": rule.span,
            "template": prompter.template,
            "chat_template": job.prompter.chat_template,
            "blocks": blocks,
            "module": module,
            "logprob": logprob,
        }
        with loaded.evaluating():
            if shard_record is not None:
                attributes[SHARD] = shard_record | job.witness(whole[:1])
            if writer is not None:
                check_settings(writer, described() | attributes, numbers)
                job.check_reproduces(writer)
            sample = job.recorder.verify(job.runner, job.prompter.encode(rows[:CHUNK_ROWS]))
            width, row_bytes = sample.activations.shape[2], sample.activations[0].nbytes
            if site == HEADS:
                attributes[N_HEADS] = count_heads(loaded, width)
                attributes[HEAD_WIDTH] = width // attributes[N_HEADS]
            if writer is not None and discard_unfinished:
                writer = writer if writer.discard_unfinished() else None
            done = writer.committed if writer else 0
            if writer is not None:
                is_new = ~rows["dataset"].isin(writer.table["dataset"]).to_numpy()
                tokens = None if tokens is None else tokens[np.repeat(is_new, rows[N_TOKENS])]
                rows = merged_table(writer, rows)
            if tokens is not None:
                job.check_room(target, int(rows[N_TOKENS][done:].sum()), width, progress)
            if writer is not None:
                writer.plan(rows, tokens)

            @cache
            def opened() -> StoreWriter:
                layout: dict[str, Any] = {"layers": numbers, "width": width, "tokens": tokens}
                return writer or StoreWriter.create(
                    target, rows, attributes=described() | attributes, **layout
                )

            job.fill(opened, rows.reset_index(drop=True), done, row_bytes, progress)
    return open_store(target)


def _rule(
    token: str | int, span: str | None, template: str | None, table: pd.DataFrame, has_chats: bool
) -> TokenRule:
    """Return the token rule, and refuse options that no row of the table has a use for."""
    if span in MESSAGE_SPANS and span != "all" and not has_chats:
        raise ProbestatsError(
            f"span={span!r} names messages, and the table holds no conversations. Load them from "
            "a column 'messages', or use the span 'statement' or 'prompt'."
        )
    if template is not None and all(conversations_of(table)):
        raise ProbestatsError(
            "Conversations are rendered by the model's chat template. Leave template= out."
        )
    return TokenRule(token, span or ("assistant" if has_chats else None))


def _without_sink(
    rule: TokenRule, model: Model, prompter: Prompter, rows: pd.DataFrame
) -> TokenRule:
    """Return the rule that leaves position 0 out of a mean, if a decoder's would hold it."""
    if rule.token != "mean" or not model.causal:
        return rule
    filled = [dict.fromkeys(rows.columns, "a")]
    first = rule.positions(prompter.encode(["a"], ["The template"], rows=filled)[0])[0]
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
