"""The cosine between directions that live in two stores of one model: truth and P(IK)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from ...core.errors import ProbestatsError
from ...core.schema import DIMS, UNLABELLED, fingerprint, table_of
from ...core.table import concat_tables
from ...core.text.messages import listing, spell_layers
from ...stores.operations.origin import check_origin
from ..engine.checks import LEAST_IN_CLASS
from ..engine.cluster import Workers
from ..engine.options import Layers, Names, Seed, Store, fill_docstring
from ..engine.select import as_store, select
from ..geometry.alignment import alignment
from ..inputs.predictions import PLAIN


@fill_docstring
def p_ik_alignment(
    store: Store,
    truth: Store,
    *,
    datasets: Names = None,
    truth_datasets: Names = None,
    layers: Layers = None,
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Compare the direction of "I know" in questions with that of truth in statements.

    Both are mass-mean directions: a penalised probe's direction is biased, so no interval for its
    cosine would hold. A question counts as known if more than half of its samples are right.

    Parameters
    ----------
    store
        A store from `activations.elicit` with ``mode="p_ik"``, or its path.
    truth
        A store of statements from the same model, or its path.
    datasets, truth_datasets
        The data sets to use of each; by default all.
    layers
        The numbers of the layers to use; by default all that both stores have.
    {confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        A result of `alignment`, in which each set of questions is named "P(IK) on" it.

    Examples
    --------
    With two simulated stores, whose directions are unrelated:

    >>> from probestats import analysis
    >>> questions, truth = (analysis.simulate("flat", design="label", rng=n) for n in (0, 1))
    >>> questions["text"] = "Is it so that " + questions["text"]
    >>> result = analysis.p_ik_alignment(questions, truth)
    >>> chosen = result.isel(dataset_a=0, dataset_b=1)
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
           metric  estimate  ci_low  ci_high
    0      cosine     -0.11   -0.28     0.05
    1  raw_cosine     -0.08     NaN      NaN
    """
    sides = [as_store(truth), as_store(store)]
    check_origin(sides[0], sides[1].attrs, sides[1].sizes["feature"])
    common = np.intersect1d(sides[0]["layer"], sides[1]["layer"])
    if not len(common):
        own, other = (spell_layers(side["layer"].values) for side in sides)
        raise ProbestatsError(f"The stores share no layer: one has {own}, and the other {other}.")
    parts, left_out = [], []
    for side, names in zip(sides, (truth_datasets, datasets), strict=True):
        table = table_of(side)
        keep = table["dataset"].isin(select(side, datasets=names).datasets)
        keep &= (table["label"] != UNLABELLED) & (table.get("condition", PLAIN) == PLAIN)
        # A set with hardly any of one class has no direction; a model may know all, or nothing.
        groups = table[keep].groupby(["dataset", "label"])["group"].nunique()
        rarer = groups.unstack(fill_value=0).reindex(columns=[0, 1], fill_value=0).min(axis=1)
        left_out += rarer.index[rarer < LEAST_IN_CLASS].tolist()
        keep &= table["dataset"].isin(rarer.index[rarer >= LEAST_IN_CLASS])
        if not keep.any():
            raise ProbestatsError(
                f"Each store needs a data set with each label in {LEAST_IN_CLASS} groups or more."
            )
        parts.append(side.isel(statement=np.flatnonzero(keep)).sel(layer=common))
    tables = [table_of(part) for part in parts]
    tables[1]["dataset"] = "P(IK) on " + tables[1]["dataset"]
    table, stacked = concat_tables(tables), _Stacked([p["activations"].variable for p in parts])
    joined = xr.Dataset(
        {"activations": xr.Variable(DIMS, indexing.LazilyIndexedArray(stacked))},
        {"layer": common} | {name: ("statement", table[name].to_numpy()) for name in table},
        sides[0].attrs,
    )
    result = alignment(
        joined,
        layers=layers,
        confidence_level=confidence_level,
        rng=rng,
        workers=workers,
        memory=memory,
    )
    parameters = result.attrs["parameters"] | {
        "truth_datasets": tables[0]["dataset"].unique().tolist(),
        "p_ik_store": fingerprint(sides[1]),
    }
    if left_out:
        result.attrs["caveats"].append(
            f"Left out, with a label in fewer than {LEAST_IN_CLASS} groups: {listing(left_out)}."
        )
    return result.assign_attrs(store_fingerprint=fingerprint(sides[0]), parameters=parameters)


class _Stacked(BackendArray):
    """Stores' activations, one below the other, read only when used."""

    def __init__(self, parts: Sequence[xr.Variable]) -> None:  # type: ignore[type-arg, unused-ignore]
        self._parts, self._ends = parts, np.cumsum([len(part) for part in parts])
        self.shape, self.dtype = (int(self._ends[-1]), *parts[0].shape[1:]), np.dtype(np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = np.arange(self.shape[0])[key[0]]
        rows = np.atleast_1d(wanted)
        owner = np.searchsorted(self._ends, rows, side="right")
        blocks = [
            self._parts[k][(rows[owner == k] - self._ends[k] + len(self._parts[k]), *key[1:])]
            for k in np.unique(owner)
        ]
        values = np.concatenate([block.to_numpy() for block in blocks])
        values = values[np.argsort(np.argsort(owner, kind="stable"))]
        return np.asarray(values if np.ndim(wanted) else values[0])
