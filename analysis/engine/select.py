"""The step with which every analysis begins: choose rows and layers, and find their groups."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError, check_choice
from ...core.methods import BINARY
from ...core.schema import table_of
from ...core.text.messages import excerpt, listing, spell_layers
from ...stores import open_store
from ...stores.io.open_store import check_complete
from ...stores.io.save import check_activations
from ..kernels.inference.units import Units
from . import columns
from .leaks import cut_groups, split_twins, ungrouped
from .options import Layers, Names, Seed, Store, as_list, as_seed, check_level
from .read_target import read_target, target_name
from .sample import Sample, StoreSample, known_datasets
from .selected_activations import SelectedActivations
from .target import Target


def select(
    store: Store,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    *,
    target: str | None = None,
    kind: str | None = BINARY,
    center: str | None = None,
    complete: Sequence[str] = (),
    tokens: bool = False,
) -> StoreSample:
    """Choose rows and layers, leaving out rows without the ``target`` or a ``complete`` column.

    A store of ``tokens`` is refused unless the analysis says that it takes one. One that takes
    any ``kind`` of target passes the user's, or None to have it found.
    """
    opened = as_store(store, tokens=tokens)
    check_level(confidence_level)
    if center is not None:
        check_choice("center", center, ("train", "dataset"))
    table = table_of(opened)
    table["dataset"] = table["dataset"].map(as_text)
    table = table[table["dataset"].isin(known_datasets(datasets, datasets_of(opened)))]
    seed = as_seed(rng)

    labels = None
    if target is not None:
        target = target_name(table, target)
        labels = read_target(target, columns.column(table, target), kind)
    gaps = {} if labels is None else {labels.name: ~labels.labelled}
    gaps |= {name: columns.missing(columns.column(table, name)) for name in complete}
    keep, caveats = _without_gaps(table, gaps)
    rows = table.index[keep].to_numpy()
    table = table[keep].reset_index(drop=True)

    codes, unit, n_without_unit = columns.unit_codes(table, groups)
    activations = SelectedActivations(
        opened,
        rows,
        table["text"].array,
        known_layers(layers, opened["layer"].to_numpy().tolist()),
        pd.factorize(table["dataset"])[0] if center == "dataset" else None,
    )
    sample = StoreSample(
        table=table,
        units=Units(codes),
        unit=unit,
        groups=groups if groups is None or isinstance(groups, str) else as_list(groups),
        confidence_level=confidence_level,
        origin=opened.attrs,
        seed=seed,
        labels=None,
        caveats=caveats,
        activations=activations,
        center=center,
    )
    if labels is not None:
        sample = sample.with_target(labels.subset(keep))
    _note_missing_units(sample, n_without_unit)
    _note_dependence(sample)
    return sample


def select_rows(
    table: pd.DataFrame,
    origin: Mapping[str, Any],
    groups: Names,
    confidence_level: float,
    *,
    seed: int | None = None,
    target: str | None = None,
) -> Sample:
    """Make a sample of rows that have no activations. ``origin`` is their store's attributes."""
    check_level(confidence_level)
    codes, unit, n_without_unit = columns.unit_codes(table, groups)
    labels = None if target is None else Target(target, table[target].to_numpy())
    caveats = list(origin.get("caveats", ()))
    sample = Sample(
        table, Units(codes), unit, groups, confidence_level, origin, seed, labels, caveats
    )
    _note_missing_units(sample, n_without_unit)
    _note_dependence(sample)
    return sample


def _note_missing_units(sample: Sample, count: int) -> None:
    if count:
        sample.caution(
            f"{count} statements have no value in {sample.groups!r}; 'group' was used for them."
        )


def _without_gaps(
    table: pd.DataFrame, gaps: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, list[str]]:
    """Mark the rows that have no gap in any column, and say what each column's gaps cost."""
    keep, caveats = np.ones(len(table), dtype=bool), []
    for name, missing in gaps.items():
        lost = keep & missing
        keep &= ~missing
        if not keep.any():
            raise ProbestatsError(
                f"Every selected statement is unlabelled in {excerpt(name)}. Fill the column in, "
                "or name another; pca() needs no labels."
            )
        if lost.any():
            caveats.append(
                f"{lost.sum()} statements are unlabelled in {excerpt(name)} and were left out "
                f"(from {listing(table['dataset'][lost].unique())})."
            )
    return keep, caveats


def as_store(store: Store, *, tokens: bool = False) -> xr.Dataset:
    """Open a path, and refuse what is not a finished store of activations."""
    opened = open_store(store) if isinstance(store, str | os.PathLike) else store
    if not isinstance(opened, xr.Dataset):
        raise ProbestatsError(
            f"A {type(opened).__name__} is not a store. Wrap arrays with stores.from_arrays()."
        )
    check_activations(opened, tokens=tokens)
    check_complete(opened)
    return opened


def datasets_of(store: xr.Dataset) -> list[str]:
    """Return the names of a store's data sets, in its order."""
    return [as_text(name) for name in pd.unique(store["dataset"].to_numpy())]


def known_layers(wanted: Layers, available: list[int]) -> list[int]:
    """Return the layers that were asked for, by default all, and refuse unknown ones."""
    if wanted is None:
        wanted = available
    chosen = list(wanted) if isinstance(wanted, Iterable) else [wanted]
    unknown = [layer for layer in chosen if layer not in available]
    if unknown or not chosen:
        raise ProbestatsError(
            f"The store has no layer {listing(unknown) or 'in an empty list'}. "
            f"Its layers are {spell_layers(available)}."
        )
    return sorted({int(layer) for layer in chosen})


def _note_dependence(sample: Sample) -> None:
    table, units = sample.table, sample.units
    sample.caveats.extend(ungrouped(table, units))
    cut = [] if sample.groups is None else cut_groups(table, units, sample.unit)
    for message in (*cut, *split_twins(table, units)):
        sample.caution(message)
