"""Turn prompts with two answers each into labelled activations, from which a direction comes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ...core.errors import ProbestatsError, warn
from ...core.progress import progress_bar
from ...core.table import row_keys
from ...stores import from_arrays
from ..interventions.true_false_prompt import Question
from ..runtime.prompting.prompts import Prompt
from ..runtime.prompting.token_rule import TokenRule
from ..runtime.recorder import Recorder
from ..runtime.runner import Runner
from ..runtime.sharing.prefix_tree import common_prefix_length
from .prompt_table import Prompts, load_prompts


def take_pairs(
    table: pd.DataFrame, pairs: int | Prompts, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the contrast pairs and the prompts to steer. A number draws whole groups of these."""
    if not isinstance(pairs, int | np.integer):
        given = load_prompts(pairs)
        if row_keys(table).isin(row_keys(given)).any():
            warn("Some of the prompts are among the pairs, which flatters the direction.")
        return given, table
    groups = np.random.default_rng(seed).permutation(table["group"].unique().tolist())
    sizes = table["group"].value_counts()[groups].cumsum()
    drawn = table["group"].isin(groups[: np.searchsorted(sizes, pairs) + 1])
    drawn |= row_keys(table).isin(row_keys(table[drawn]))
    if pairs < 2 or drawn.all():
        raise ProbestatsError(
            f"pairs must be at least 2, and leave some of the {len(table)} prompts to steer: got "
            f"{pairs}."
        )
    return table[drawn].reset_index(drop=True), table[~drawn].reset_index(drop=True)


def pair_activations(
    runner: Runner, block: torch.nn.Module, layer: int, questions: Sequence[Question], show: bool
) -> xr.Dataset:
    """Read each answer at the last token in which the two differ; the matching one has label 1.

    For "(A)" and "(B)" that is the letter, which is where CAA reads.
    """
    if len(questions) < 2:
        raise ProbestatsError("A direction needs at least 2 contrast pairs.")
    prompts = []
    for question in questions:
        ending = common_prefix_length(*(answer[::-1] for answer in question.answers))
        for answer in question.answers:
            ids = question.ids + answer[: max(len(answer) - ending, 1)]
            prompts.append(Prompt(ids, np.arange(len(ids)), np.arange(len(ids))))
    recorder = Recorder({layer: block}, TokenRule(), logprob=False)
    recorder.verify(runner, prompts)
    with progress_bar("Reading the pairs", len(prompts), show=show) as advance:
        activations = recorder.read(runner, prompts, advance).activations
    rows = np.arange(len(prompts))
    table = pd.DataFrame({"text": [f"answer {row} of the pairs" for row in rows]})
    return from_arrays(activations, table.assign(label=1 - rows % 2), layers=[layer])
