"""P(IK) as the paper has it: a value head that is trained together with the model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from sklearn.model_selection import GroupKFold

from ...core.computation import differences
from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.limits import check_limits
from ...core.progress import progress_bar
from ...core.schema import SHOT_REPLIES, Kind, job_fingerprint, table_of
from ...core.table import with_commas
from ...core.text.messages import excerpt, listing
from ...stores import open_store
from ...stores.backends import local
from ...stores.io.checkpoint_writer import filling
from ...stores.io.open_store import check_complete
from .. import identity
from ..parameters import documented
from ..runs import for_run
from ..runtime.loading import Loading, ModelSource
from ..runtime.prompting.token_rule import TokenRule
from ..runtime.recorder import Recorder
from ..runtime.runner import Runner
from ..runtime.sites import choose_layers, find_blocks
from .asker import Shots, after_shots
from .job import answers_store
from .value_head import Recipe, ValueHead

#: Gradients take room that the usual size of a batch does not allow for.
_MOST_TOKENS = 2048


@documented
def train_head(
    model: ModelSource,
    store: xr.Dataset | PathLike,
    path: PathLike,
    *,
    folds: int = 3,
    train: Sequence[str] | None = None,
    few_shot: bool = False,
    epochs: int = 3,
    batch_size: int = 16,
    learning_rate: float = 3e-5,
    layers: int | Iterable[int] | None = None,
    rng: int = 0,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str | None = None,
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
    blocks: str | None = None,
    batch_tokens: int | None = None,
    share_prefixes: bool = True,
    overwrite: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Fine-tune copies of a model to say whether it knows, and save their held-out P(IK).

    In each fold a fresh copy, with a linear head at the prompt's last token, learns the share of
    right answers on the other folds' questions without context. It then scores its own fold's
    rows under every condition. The copies are not kept. Calling this again resumes by fold.

    Parameters
    ----------
    model
        The model that answered: a Hugging Face name, a folder, or a loaded model, which needs
        ``tokenizer`` and is left unchanged.
    store
        A store from `elicit` in the mode "p_ik", or its path.
    {path}
    folds
        How many parts the groups of questions are split into.
    train
        The names of the data sets to learn from; by default all. All are scored.
    few_shot
        Put the store's shots before each question, as the paper does. Prompts are then those that
        the answers were sampled from, and training takes longer.
    epochs
        The number of passes over the questions.
    batch_size
        The number of questions in each step of the optimiser.
    learning_rate
        Adam's peak rate for the blocks. At 0, only the head is trained.
    layers
        The blocks that are trained; by default all. The embeddings stay as they are.
    rng
        The seed of the folds and of the order of the questions.
    {tokenizer, revision, device, dtype, trust_remote_code}
    {blocks, batch_tokens, share_prefixes, overwrite, progress}

    Returns
    -------
    xarray.Dataset
        A store of answers with the rows and columns of ``store``, and ``p_ik`` and ``fold``.

    Notes
    -----
    The loss is the cross-entropy with ``share_correct`` as a soft label. Training is in float32
    whatever the model's type, and needs about five times the memory of the float32 weights. An
    interval computed from ``p_ik`` leaves out how training again would change the heads.

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Examples
    --------
    >>> from probestats import activations
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> store = activations.elicit(
    ...     model, "capitals", "p_ik.zarr", mode="p_ik", max_questions=6, samples=2, max_tokens=4
    ... )
    >>> scored = activations.train_head(model, store, "head.zarr", epochs=1, layers=[-1])
    >>> scored["p_ik"].shape
    (6,)
    """
    source = store if isinstance(store, xr.Dataset) else open_store(store)
    check_complete(source)
    table, learned = _questions(source, train)
    shots = _shots(source) if few_shot else {}
    check_limits(epochs=epochs)
    if min(epochs, batch_size) < 1 or not 0 <= learning_rate < math.inf:
        raise ProbestatsError(
            "epochs and batch_size must be at least 1, and learning_rate 0 or more: got "
            f"{epochs}, {batch_size} and {learning_rate}."
        )
    fold_of = _folds(table, learned, folds, rng)
    target = resolve(path)
    local.check_replaceable(target, Kind.ANSWERS, overwrite=True)
    loading = Loading(tokenizer, revision, device, None, dtype, trust_remote_code)
    chat, chat_options = source.attrs["chat"], source.attrs.get("chat_options")
    loaded = for_run(loading.load(model), target, overwrite, chat, chat_options)
    origin = identity.attributes(loaded, Kind.ANSWERS)
    if origin["weights_fingerprint"] != source.attrs.get("weights_fingerprint"):
        raise ProbestatsError(
            f"The answers are those of {excerpt(source.attrs.get('model'))} in "
            f"{source.attrs.get('dtype')}, whose weights differ from those of {loaded.name} in "
            f"{origin['dtype']}. Pass the model and dtype that answered."
        )
    if differing := differences(source.attrs, origin, network_only=True):
        raise ProbestatsError(
            f"The model that answered differs from this one in {' and '.join(differing)}. Pass "
            "the model as it was then."
        )
    block_list = find_blocks(loaded, blocks)
    recipe = Recipe(epochs, batch_size, learning_rate, choose_layers(layers, len(block_list)))
    prompters = {
        name: after_shots(loaded, shots.get(name, ()), chat) for name in {*table["dataset"]}
    }
    prompts = [
        prompters[name].encode([text], [f"The prompt {excerpt(text)}"])[0]
        for name, text in zip(table["dataset"], table["text"], strict=True)
    ]
    sequences = [prompt.open_ids for prompt in prompts]
    settings = {"folds": folds, "train": sorted(set(table["dataset"][learned])), "seed": rng}
    settings |= {"few_shot": True} if few_shot else {}
    attributes = origin | {"mode": "p_ik", "form": "value head"} | settings | asdict(recipe)
    attributes["job"] = job_fingerprint(
        [
            origin["weights_fingerprint"],
            identity.head_and_config(loaded, attributes),
            settings,
            asdict(recipe),
        ],
        table.to_json(),
        sequences,
    )
    planned = answers_store(table.assign(fold=fold_of, p_ik=np.nan), ["p_ik"], attributes)
    shares = table["share_correct"].to_numpy()
    work = [epochs * int((learned & (fold_of != fold)).sum()) for fold in range(folds)]
    with filling(target, planned, overwrite) as writer:
        left = np.unique(fold_of[np.isnan(writer.data["p_ik"].to_numpy())]).tolist()
        runner = Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes)
        runner.tokens = batch_tokens or min(runner.tokens, _MOST_TOKENS)
        if left:
            with loaded.evaluating():
                Recorder({0: block_list[-1]}, TokenRule(), False).verify(runner, prompts)
        done = sum(work) - sum(work[fold] for fold in left)

        def run_fold(fold: int) -> None:
            held = fold_of == fold
            rows = np.flatnonzero(learned & ~held)
            head = ValueHead(runner, [block_list[k] for k in recipe.layers])
            order = np.random.default_rng([rng, fold])
            head.fit([sequences[row] for row in rows], shares[rows], recipe, order, advance)
            scored = [sequences[row] for row in np.flatnonzero(held)]
            writer.data["p_ik"][held] = head.predict(scored)

        with progress_bar("Training", sum(work), done=done, show=progress) as advance:
            for fold in left:
                runner.until_it_fits(partial(run_fold, fold))
                writer.checkpoint()
    return open_store(target)


def _questions(store: xr.Dataset, train: Sequence[str] | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a store's columns, and which rows may be learned from."""
    needed = {"text", "dataset", "group", "condition", "share_correct", "correct"}
    if (
        store.attrs.get("mode") != "p_ik"
        or "chat" not in store.attrs
        or needed - {*store.variables}
    ):
        raise ProbestatsError("A value head learns from a store that elicit made with mode='p_ik'.")
    table = table_of(store)
    known = list(table["dataset"].unique())
    names = (
        known if train is None else [train] if isinstance(train, str) else with_commas(train, known)
    )
    if unknown := [name for name in names if name not in known]:
        raise ProbestatsError(f"There is no data set {listing(unknown)}, only {listing(known)}.")
    learned = table["dataset"].isin(names) & (table["condition"] == "none")
    return table, (learned & table["share_correct"].notna()).to_numpy()


def _shots(store: xr.Dataset) -> dict[str, Shots]:
    if set(store["dataset"].values) - set(store.attrs.get(SHOT_REPLIES, ())):
        raise ProbestatsError(
            "This store, like all of version 0.1.0, did not record the answers to its shots. "
            "Run elicit again into a new store, or leave few_shot= (--few-shot) out."
        )
    return dict(store.attrs[SHOT_REPLIES])


def _folds(table: pd.DataFrame, learned: np.ndarray, folds: int, rng: int) -> np.ndarray:
    """Split the groups that are learned from evenly, and deal the others out after them."""
    groups = np.unique(table["group"][learned])
    if not 2 <= folds <= len(groups):
        raise ProbestatsError(
            f"folds must be from 2 up to the {len(groups)} groups to learn from: got {folds}."
        )
    splits = GroupKFold(folds, shuffle=True, random_state=rng).split(groups, groups=groups)
    place = {group: fold for fold, (_, held) in enumerate(splits) for group in groups[held]}
    others = sorted(set(table["group"]) - set(place))
    place |= {group: number % folds for number, group in enumerate(others)}
    return np.array([place[group] for group in table["group"]])
