"""Copy one state from a true statement's run into a false one's, and record the answer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.schema import Kind, job_fingerprint
from ...statements.readers.sources import Sources
from ...statements.readers.subsets import first_groups
from ...stores import open_store
from ...stores.backends import local
from ...stores.io.checkpoint_writer import OutcomeWriter, filling
from .. import identity
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.models import Model
from ..runtime.prompting.prompts import around_statement
from ..runtime.runner import Runner
from ..runtime.sharing.prefix_tree import common_prefix_length
from ..runtime.sites import choose_layers, find_blocks
from .editor import Editor, checked
from .session import Item, Session
from .sweeps import run_steps
from .true_false_prompt import ANSWERS, TEMPLATE, Question, TrueFalsePrompter, labelled, take_shots

_ENDING_TOKENS = 3

#: For one role, the pairs that have it: pair number to (true item, false item).
Role = dict[int, tuple[Item, Item]]


@documented
def patch(
    model: ModelSource,
    table: Sources,
    path: PathLike,
    *,
    layers: int | Iterable[int] | None = None,
    max_pairs: int | None = 50,
    shots: int | Sources = 6,
    template: str = TEMPLATE,
    answers: Sequence[str] = ANSWERS,
    chat: bool = False,
    chat_options: ChatOptions = None,
    rng: int = 0,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str | None = None,
    device_map: DeviceMap = None,
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
    blocks: str | None = None,
    batch_tokens: int | None = None,
    share_prefixes: bool = True,
    overwrite: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Find which hidden states carry a statement's truth to the answer, by activation patching.

    Each true statement is paired with the false one of its group that shares the longest prefix.
    One (layer, token) state at a time is copied from the true statement's run into the false
    one's. `analysis.effects` maps the changes. Calling this again resumes an interrupted run.

    Parameters
    ----------
    {model}
    table
        Labelled statements whose groups hold a true and a false one, as a table or anything that
        `statements.load` loads.
    {path}
    layers
        The blocks whose outputs are patched. By default all.
    max_pairs
        About how many pairs of each data set to use, in whole groups; None for all.
    {shots, template, answers, chat, chat_options}
    rng
        The seed for the shots and the pairs.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {blocks, batch_tokens, share_prefixes, overwrite, progress}

    Returns
    -------
    xarray.Dataset
        The logit difference, log P(true) - log P(false), of each pair's ``true_run`` and
        ``false_run``, and of ``patched(pair, layer, token)``, which is NaN where a pair has no
        token in that role.

    Notes
    -----
    Statements differ in length, so tokens are aligned by role. "changed" is the last token in
    which the two differ. "end -1" is the statement's last token, where both have the same. "+1"
    is the next token of the prompt.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    A small map, over two layers and four pairs:

    >>> from probestats import activations
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> patches = activations.patch(model, "cities", "patches.zarr", layers=[1, 2], max_pairs=4)
    >>> patches["patched"].dims
    ('pair', 'layer', 'token')
    >>> patches["token"].values.tolist()
    ['changed', 'end ...', '+1 ...]
    """
    around_statement(template)
    target = resolve(path)
    local.check_replaceable(target, Kind.PATCHES, overwrite=True)
    examples, rows = take_shots(labelled(table), shots, np.random.default_rng(rng))
    pairs = first_groups(_pairs(rows), max_pairs, rng)
    loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
    loaded = for_run(loading.load(model), target, overwrite, chat, chat_options)
    prompter = TrueFalsePrompter(loaded, examples, template, answers, chat)
    block_list = find_blocks(loaded, blocks)
    numbers = choose_layers(layers, len(block_list))
    questions = [prompter.ask(pairs[name].tolist()) for name in ("true_text", "text")]
    roles = _roles(loaded, *questions)
    attributes = (
        identity.answering_attributes(loaded, Kind.PATCHES)
        | {"n_blocks": len(block_list)}
        | prompter.settings
    )
    job = job_fingerprint(
        attributes["weights_fingerprint"],
        identity.head_and_config(loaded, attributes),
        numbers,
        [[vars(q) for q in side] for side in questions],
        pairs[["dataset", "group"]].to_numpy(),
    )
    variables = {
        "true_run": ("pair", np.full(len(pairs), np.nan)),
        "false_run": ("pair", np.full(len(pairs), np.nan)),
        "patched": (
            ("pair", "layer", "token"),
            np.full((len(pairs), len(numbers), len(roles)), np.nan),
        ),
    }
    columns = {
        name: ("pair", pairs[name].to_numpy())
        for name in pairs
        if name not in (*variables, "pair", "token")
    }
    planned = xr.Dataset(
        variables, {**columns, "layer": numbers, "token": list(roles)}, attributes | {"job": job}
    )
    with filling(target, planned, overwrite) as writer, loaded.evaluating():
        if not writer.data.attrs.get("complete"):
            items = [item for role in roles.values() for both in role.values() for item in both]
            runner = Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes)
            editor = Editor(runner, block_list, numbers, items)
            runner.until_it_fits(partial(_fill, writer, editor, list(roles.values()), progress))
    return open_store(target)


def _pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the false statements that have a partner, with its text as ``true_text``."""
    partners = {}
    for _, members in rows.groupby(["dataset", "group"], sort=False):
        free = members["text"][members["label"] == 0].to_dict()
        for text in members["text"][members["label"] == 1]:
            if free:
                closest = max(free, key=lambda row: common_prefix_length(text, free[row]))
                partners[closest] = text
                del free[closest]
    if not partners:
        raise ProbestatsError(
            "Patching needs groups that hold a true and a false statement, and there is none. "
            "Name the column that pairs them with group= (--group)."
        )
    return (
        rows.loc[list(partners)]
        .assign(true_text=list(partners.values()))
        .drop(columns="label")
        .reset_index(drop=True)
    )


def _roles(model: Model, true: Sequence[Question], false: Sequence[Question]) -> dict[str, Role]:
    """Align each pair's tokens from the end of the prompt, where both have the same."""
    roles: dict[tuple[int, int, str], Role] = {}
    for number, pair in enumerate(zip(true, false, strict=True)):
        room = min(len(q.ids) - q.statement[0] for q in pair) - 1
        same = min(common_prefix_length(pair[0].ids[::-1], pair[1].ids[::-1]), room)
        after = len(pair[1].ids) - 1 - pair[1].statement[-1]
        keys = {same: (0, 0, "changed")}
        for back in range(min(same, after + _ENDING_TOKENS)):
            offset = after - back
            word = model.tokenizer.decode(pair[1].ids[-1 - back]).strip()
            name = f"+{offset} {word}".strip() if offset > 0 else f"end {offset - 1}"
            keys[back] = (1, offset, name)
        for back, key in keys.items():
            items = [Item(q, np.array([len(q.ids) - 1 - back])) for q in pair]
            roles.setdefault(key, {})[number] = (items[0], items[1])
    return {key[2]: roles[key] for key in sorted(roles)}


def _fill(writer: OutcomeWriter, editor: Editor, roles: list[Role], show: bool) -> None:
    true_run, false_run, patched = (
        writer.data[name].to_numpy() for name in ("true_run", "false_run", "patched")
    )

    @lru_cache(maxsize=1)
    def sessions(token: int, pairs: tuple[int, ...]) -> list[Session]:
        return [editor.open([roles[token][pair][side] for pair in pairs]) for side in (0, 1)]

    def step(token: int, pairs: tuple[int, ...], k: int) -> None:
        source, target = sessions(token, pairs)
        layer = editor.layers[k]
        rows = list(pairs)
        copied = target.run({layer: lambda _, owners: source.states[layer][owners]})
        logprobs = checked(np.array([source.baseline, target.baseline, copied]), "patching")
        differences = logprobs[..., 0] - logprobs[..., 1]
        true_run[rows], false_run[rows], patched[rows, k, token] = differences

    steps = []
    for token, role in enumerate(roles):
        for batch in editor.cut([false for _, false in role.values()]):
            pairs = tuple(role)[batch]
            pending = np.flatnonzero(np.isnan(patched[list(pairs), :, token]).any(axis=0))
            steps += [(len(pairs), partial(step, token, pairs, k)) for k in pending.tolist()]
    run_steps("Patching", steps, sum(map(len, roles)) * len(editor.layers), writer, show)
