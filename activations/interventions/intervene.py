"""Add a direction to a model's activations, or project it out, and record its answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ...core.errors import ProbestatsError, check_choice
from ...core.files import PathLike, resolve
from ...core.limits import check_limits
from ...core.schema import HEADS, Kind, job_fingerprint
from ...core.text.messages import excerpt, spell_layers
from ...statements.readers.sources import Sources
from ...statements.readers.subsets import first_groups
from ...stores import open_store
from ...stores.backends import local
from ...stores.io.checkpoint_writer import OutcomeWriter, filling
from .. import identity
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.prompting.prompts import around_statement
from ..runtime.runner import Runner
from ..runtime.sites import choose_layers, find_blocks, site_modules
from .editor import Editor, checked
from .edits import edits_by_layer
from .session import Edit, Item
from .steering_vectors import DirectionSources, Heads, SteeringVector, steering_vectors
from .sweeps import run_steps
from .true_false_prompt import ANSWERS, TEMPLATE, Question, TrueFalsePrompter, labelled, take_shots


@dataclass(frozen=True)
class _Condition:
    direction: str
    strength: float
    control_for: str | None = None
    vector: np.ndarray | None = None


@documented
def intervene(
    model: ModelSource,
    table: Sources,
    path: PathLike,
    *,
    directions: DirectionSources = None,
    store: xr.Dataset | PathLike | None = None,
    layer: int | None = None,
    layers: int | Iterable[int] | None = None,
    heads: Heads | None = None,
    tokens: str | Sequence[int] = (-2, -1),
    operation: str = "add",
    strengths: Sequence[float] = (0.5, 1.0, 2.0),
    controls: int | Mapping[str, int] = 99,
    isotropic: bool = False,
    shots: int | Sources = 6,
    template: str = TEMPLATE,
    answers: Sequence[str] = ANSWERS,
    chat: bool = False,
    chat_options: ChatOptions = None,
    max_statements: int | None = None,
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
    """Steer each statement towards the opposite label, and save the model's answers as outcomes.

    The model is asked, after a few shots, whether each statement is true: once unsteered, and
    once for every direction and strength. `analysis.effects` tests the outcomes. Calling this
    again resumes an interrupted run.

    Parameters
    ----------
    {model}
    table
        The labelled statements to score, as a table or anything that `statements.load` loads.
        Take them from data sets that the directions never saw.
    {path}
    directions
        A result of `analysis.probe` or a file of directions; or a dictionary of those, or of
        plain vectors, by name. Without directions, only the unsteered answers are recorded.
    store
        The store of activations that the directions came from, or its path. It gives the scale
        of the steering vectors and the covariance of the controls.
    layer
        The layer whose direction is used. By default the last of ``layers``, or the only layer
        that the store and the directions all have.
    layers
        The blocks whose outputs are edited. By default ``layer`` alone.
    heads
        Attention heads to edit in place of ``layers``, as (layer, head) pairs. The directions and
        the store are then those of ``site="heads"``, and each head has its own steering vector.
    tokens
        The positions to edit, as offsets from the statement's end: -1 is its last token and 0 the
        next one. Or "statement" for all its tokens, or "all" for those and the rest of the prompt.
    operation
        "add" adds the steering vector to false statements and subtracts it from true ones.
        "project_out" zeroes the component along it, and ignores ``strengths``.
    strengths
        The multiples of the steering vector to add.
    controls
        How many random vectors of the same length to run at strength 1: one number for every
        direction, or numbers by name. They take most of the time.
    isotropic
        Whether controls point equally in all directions, which is too easy a test. By default
        they have the activations' within-class covariance.
    {shots, template, answers, chat, chat_options}
    max_statements
        About how many statements of each data set to score, in whole groups. By default all.
    rng
        The seed for the shots, the statements and the controls.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {blocks, batch_tokens, share_prefixes, overwrite, progress}

    Returns
    -------
    xarray.Dataset
        One ``row`` for each statement and condition, with ``p_true`` and ``p_false``, which are
        not renormalised. Its coordinates are the table's columns, ``direction``, ``strength``,
        and ``control_for``, which names the direction that a control belongs to.

    Notes
    -----
    The steering vector of a direction d is ``d (g . d) / (d . d)``, where g is the mean of the
    true less the mean of the false statements that trained d. So strength 1 moves an average
    false statement as far along d as an average true one lies, whatever the probing method.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    >>> from probestats import activations, analysis, statements
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> cities = statements.load("cities").head(100)
    >>> store = activations.extract(model, cities, "run.zarr", layers=2)
    >>> probe = analysis.probe(store, n_resamples=0)
    >>> outcomes = activations.intervene(
    ...     model,
    ...     "sp_en_trans",
    ...     "outcomes.zarr",
    ...     directions={"truth": probe},
    ...     store=store,
    ...     controls=2,
    ...     max_statements=8,
    ... )
    >>> outcomes.to_dataframe()["direction"].unique().tolist()
    ['none', 'truth', 'truth control 1', 'truth control 2']
    """
    strengths = np.atleast_1d(strengths).tolist()
    tokens = tokens if isinstance(tokens, str) else np.atleast_1d(tokens).tolist()
    check_choice("operation", operation, ("add", "project_out"))
    if not np.isfinite(strengths).all():
        raise ProbestatsError(f"strengths must be finite numbers: got {strengths}.")
    check_limits(controls=sum(controls.values()) if isinstance(controls, Mapping) else controls)
    around_statement(template)
    heads = None if heads is None else _sorted_heads(heads, layer, layers, directions)
    target = resolve(path)
    local.check_replaceable(target, Kind.OUTCOMES, overwrite=True)
    examples, rows = take_shots(labelled(table), shots, np.random.default_rng(rng))
    rows = first_groups(rows, max_statements, rng)
    loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
    loaded = for_run(loading.load(model), target, overwrite, chat, chat_options)
    prompter = TrueFalsePrompter(loaded, examples, template, answers, chat)
    block_list = find_blocks(loaded, blocks)
    attributes = identity.answering_attributes(loaded, Kind.OUTCOMES) | {
        "n_blocks": len(block_list)
    }
    edited = None if layers is None else choose_layers(layers, len(block_list))
    vectors, layer = steering_vectors(
        directions,
        store,
        layer=edited[-1] if layer is None and edited else layer,
        heads=heads,
        origin=attributes | ({"site": HEADS} if heads else {}),
        width=loaded.config.hidden_size,
        scored=rows,
        controls=controls,
        isotropic=isotropic,
        seed=rng,
    )
    edited = sorted(dict(heads)) if heads else edited or choose_layers(layer or 0, len(block_list))
    texts = rows["text"].tolist()
    items = [
        Item(q, _positions(q, tokens, text))
        for q, text in zip(prompter.ask(texts), texts, strict=True)
    ]
    conditions = _conditions(vectors, [1.0] if operation == "project_out" else strengths)
    edit_columns = {
        "operation": operation,
        "layers": spell_layers(edited),
        "tokens": tokens if isinstance(tokens, str) else ",".join(map(str, sorted(set(tokens)))),
    }
    if heads:
        edit_columns["heads"] = ",".join(f"{k}.{head}" for k, head in heads)
    settings = prompter.settings | edit_columns
    settings |= {"layer": layer, "isotropic": isotropic, "seed": rng}
    job = job_fingerprint(
        attributes["weights_fingerprint"],
        identity.head_and_config(loaded, attributes),
        settings,
        [steering.identity for steering in vectors],
        [(condition.direction, condition.strength) for condition in conditions],
        [vars(item.question) for item in items],
        rows[["label", "dataset", "group"]].to_numpy(),
    )
    lengths = {steering.name: float(np.linalg.norm(steering.vector)) for steering in vectors}
    planned = _planned(rows, conditions, edit_columns).assign_attrs(
        attributes | settings, push_lengths=lengths, job=job
    )
    with filling(target, planned, overwrite) as writer, loaded.evaluating():
        if writer.data["p_true"].isnull().any():
            runner = Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes)
            projections = site_modules(block_list, edited, HEADS) if heads else None
            editor = Editor(runner, block_list, edited, items, projections)
            edits = partial(edits_by_layer, operation, edited, heads, loaded.config)
            labels = rows["label"].to_numpy()
            runner.until_it_fits(
                partial(_fill, writer, editor, items, conditions, labels, edits, progress)
            )
    return open_store(target)


def _sorted_heads(heads: Heads, layer: object, layers: object, directions: object) -> Heads:
    if layer is not None or layers is not None or directions is None:
        raise ProbestatsError(
            "heads= names the layers too, and needs directions=. Leave layer= and layers= out."
        )
    pairs = [tuple(np.ravel(pair).tolist()) for pair in heads]
    if not pairs or any(tuple(map(type, pair)) != (int, int) for pair in pairs):
        raise ProbestatsError(f"heads must be (layer, head) pairs, such as [(11, 7)]: got {heads}.")
    return sorted({(k, head) for k, head in pairs})


def _positions(question: Question, tokens: str | Sequence[int], text: str) -> np.ndarray:
    own = question.statement
    if isinstance(tokens, str):
        check_choice("tokens", tokens, ("statement", "all"))
        return own if tokens == "statement" else np.arange(own[0], len(question.ids))
    positions = own[-1] + 1 + np.unique(tokens).astype(int)
    if not len(positions) or positions[0] < own[0] or positions[-1] >= len(question.ids):
        raise ProbestatsError(
            f"For {excerpt(text)}, tokens must be offsets from {-len(own)} to "
            f"{len(question.ids) - own[-1] - 2}: got {list(tokens)}."
        )
    return np.asarray(positions)


def _conditions(vectors: Sequence[SteeringVector], strengths: Sequence[float]) -> list[_Condition]:
    """List the baseline, the sweeps and the controls, in the order in which they are run."""
    conditions = [_Condition("none", 0.0)]
    for steering in vectors:
        wanted = {*map(float, strengths), *[1.0] * bool(len(steering.controls))} - {0.0}
        conditions += [
            _Condition(steering.name, strength, None, steering.vector)
            for strength in sorted(wanted)
        ]
    for steering in vectors:
        drawn = enumerate(steering.controls, start=1)
        conditions += [
            _Condition(f"{steering.name} control {k}", 1.0, steering.name, v) for k, v in drawn
        ]
    return conditions


def _planned(
    rows: pd.DataFrame, conditions: Sequence[_Condition], edit_columns: Mapping[str, str]
) -> xr.Dataset:
    """Return the outcome table, condition by condition, with NaN for its probabilities."""
    size = len(rows) * len(conditions)
    columns = {name: np.tile(rows[name].to_numpy(), len(conditions)) for name in rows}
    for name, kind in (("direction", object), ("strength", float), ("control_for", object)):
        columns[name] = np.repeat(
            np.array([getattr(c, name) for c in conditions], dtype=kind), len(rows)
        )
    columns |= {name: np.full(size, value, dtype=object) for name, value in edit_columns.items()}
    probabilities = {name: ("row", np.full(size, np.nan)) for name in ("p_true", "p_false")}
    coords = {
        name: ("row", values)
        for name, values in columns.items()
        if name not in (*probabilities, "row")
    }
    return xr.Dataset(probabilities, coords)


def _fill(
    writer: OutcomeWriter,
    editor: Editor,
    items: list[Item],
    conditions: list[_Condition],
    labels: np.ndarray,
    edits: Callable[[np.ndarray, np.ndarray], dict[int, Edit]],
    show: bool,
) -> None:
    p_true, p_false = (
        writer.data[name].to_numpy().reshape(len(conditions), -1) for name in ("p_true", "p_false")
    )
    batches = editor.cut(items)
    session = lru_cache(maxsize=1)(lambda number: editor.open(items[batches[number]]))

    def step(number: int, k: int) -> None:
        rows = batches[number]
        condition = conditions[k]
        logprobs = session(number).baseline
        if condition.vector is not None:
            amounts = condition.strength * (1 - 2.0 * labels[rows])
            logprobs = session(number).run(edits(condition.vector, amounts))
        what = f"{excerpt(condition.direction)} at strength {condition.strength}"
        # A NaN in p_true says that a cell is still to do, so it is written last.
        p_false[k, rows], p_true[k, rows] = np.exp(checked(logprobs, what)).T[::-1]

    steps = [
        (rows.stop - rows.start, partial(step, number, k))
        for number, rows in enumerate(batches)
        for k in np.flatnonzero(np.isnan(p_true[:, rows]).any(axis=1)).tolist()
    ]
    run_steps("Intervening", steps, p_true.size, writer, show)
