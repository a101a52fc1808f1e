"""The options that analyses share: their types, their checks and their words in `help()`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.limits import check_limits
from ...core.methods import describe_methods
from ...core.text.docstrings import shared_parameters

Store = xr.Dataset | str | os.PathLike[str]
Names = str | Sequence[str] | None
Layers = int | Iterable[int] | None
Seed = int | np.random.Generator | None

fill_docstring = shared_parameters(
    store="A store of activations, or the path or URL of one.",
    target="The two-valued column to read from the activations. Rows where it is missing are "
    "left out. Of two words that are not truth values, the later in the alphabet counts as 1.",
    kind='What the target is: "binary", "multiclass" or "continuous". By default two values are '
    "binary, more words are classes, and other numbers are continuous. A few whole numbers, such "
    "as ratings from 1 to 5, may be either, and need this.",
    split="A column that fixes which rows train and which test, in the place of cross-validation. "
    'It holds "train" and "test"; or true and false, as a column ``is_test`` or ``is_train`` does.',
    method=f"The kind of probe: {describe_methods()}, which get it by default. Or a scikit-learn "
    "classifier or regressor.",
    standardize="Scale each feature to a variance of 1 before fitting, so that a few massive ones "
    "cannot hide the rest. The scale uses no labels. Directions are still those of the stored "
    "activations, and get no cone.",
    center='"train" subtracts the mean of the training rows, and so uses nothing of the test '
    'rows. "dataset" centres each data set on its own mean, as Marks and Tegmark do.',
    datasets="The names of the data sets to use; by default all.",
    layers="The numbers of the layers to use; by default all.",
    groups="The column that says which rows are related, such as a statement and its negation. "
    "Folds and resamples keep a group whole, and intervals take groups to be independent. Name "
    "several columns if a row belongs to several groups, or pass None for independent rows.",
    confidence_level="The level of every interval. Tests are read at 1 minus this.",
    rng="A seed, a NumPy Generator, or None for a fresh seed. The result records the seed.",
    workers="How many layers run at once; or the address or Client of a Dask scheduler, whose "
    "workers then read the store themselves. It does not change the answer.",
    memory="Gigabytes for activations, by default 2; for each worker if ``workers`` is given. "
    "Mass-mean probes, PCA and cosines without whitening stream a larger layer through a "
    "temporary file. Other methods hold a whole layer.",
    outcomes="A store from `activations.intervene`, or its path. Or another tool's DataFrame or "
    "file, with the columns ``text``, ``label``, ``direction``, ``strength``, ``p_true`` and "
    "``p_false``, and optionally ``group``, ``dataset``, ``control_for``, ``operation``, "
    "``layers`` and ``tokens``. Rows of strength 0 are the model's unsteered answers.",
    outcome="The column that says whether each answer is right: 1/0, true/false or yes/no.",
    whiten="Also give ``whitened_cosine``, the cosine once the features are decorrelated. Two "
    "fifths of the groups are set aside to fit the whitening.",
    orthogonal_within='The margin of the equivalence test for "orthogonal": a cosine nearer to 0 '
    "than this.",
    same_above='The margin of the equivalence test for "the same": a cosine above this.',
)


def as_list(names: Names) -> list[str]:
    """Return one name, several or none as a list."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def check_level(level: float, name: str = "confidence_level") -> None:
    """Refuse a level that is not a probability."""
    if not 0 < level < 1:
        raise ProbestatsError(f"{name} must lie between 0 and 1: got {level}.")


def as_seed(rng: Seed) -> int:
    """Return a seed that the result can record, drawing one if none was given."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    if not isinstance(rng, int | np.integer) or rng < 0:
        raise ProbestatsError(
            f"rng must be a seed of 0 or more, or a NumPy Generator: got {rng!r}."
        )
    return int(rng)


def resample_count(asked: int | None, default: int) -> int:
    """Return how many resamples to draw; 0 skips resampling."""
    if asked is not None and (not isinstance(asked, int | np.integer) or asked < 0):
        raise ProbestatsError(f"n_resamples must be a whole number, 0 or more: got {asked!r}.")
    check_limits(n_resamples=asked)
    return default if asked is None else int(asked)
