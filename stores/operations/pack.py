"""Make one zip of a store, to hand to someone else."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError, warn
from ...core.files import PathLike, check_apart, check_free, resolve
from ...core.schema import ACTIVATION_DIMS, FLOAT16_LAYERS, kind_of
from ...core.table import with_commas
from ...core.text.messages import listing, spell_layers
from ..backends import local
from ..format.metadata import ROOT
from ..io.open_store import check_complete, open_store
from ..io.save import ReadLayer, as_saved, write_store
from .data_card import data_card
from .float16 import rounded, safe_features

_CARD = "README.md"


def pack(
    store: xr.Dataset | PathLike,
    path: PathLike,
    *,
    layers: int | Iterable[int] | None = None,
    datasets: str | Iterable[str] | None = None,
    float16: bool = False,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write a store of any kind as one zip with a data card, to hand to someone else.

    Every chunk is checked on the way. The zip appears whole or not at all; while it is made,
    a second copy of its contents lies beside it.

    Parameters
    ----------
    store
        An opened store, or the folder, zip or URL of one.
    path
        The file to write; its name ends in .zip.
    layers
        The numbers of the layers to keep. By default all.
    datasets
        The names of the data sets to keep. By default all.
    float16
        Round to float16, which nearly halves the size. A feature stays exact if rounding would
        overflow, or add more than 1% of its standard deviation in some data set as noise.
    overwrite
        Replace a file at ``path``.

    Returns
    -------
    xarray.Dataset
        The zip, opened. It is read in place, and never needs unpacking.

    Examples
    --------
    >>> from probestats import statements, stores
    >>> packed = stores.pack(statements.example_store(), "run.zip", layers=14, datasets="cities")
    >>> packed["layer"].values.tolist(), set(packed["dataset"].values)
    ([14], {'cities'})
    """
    target = resolve(path)
    if target.suffix.lower() != ".zip":
        raise ProbestatsError(f"A pack is a zip. Name it {target.with_suffix('.zip').name}.")
    check_apart([target], [store])
    opened = store if isinstance(store, xr.Dataset) else open_store(store)
    check_complete(opened)
    if kind_of(opened) in ACTIVATION_DIMS:
        opened = as_saved(_subset(as_saved(opened), layers, datasets))
    elif layers is not None or datasets is not None or float16:
        raise ProbestatsError(
            "Only activations can be packed in part or in float16. Leave those options out."
        )
    with local.locked(target), local.workspace(target) as scratch:
        check_free(target, overwrite, ".zip")
        opened, read = _in_float16(opened) if float16 else (opened, None)
        scratch.mkdir()
        write_store(opened, scratch / "store", read)
        _zip(scratch / "store", scratch / "zip")
        (scratch / "zip").replace(target)
    return open_store(target)


def _subset(
    store: xr.Dataset, layers: int | Iterable[int] | None, datasets: str | Iterable[str] | None
) -> xr.Dataset:
    for name, dim, given in (("layer", "layer", layers), ("dataset", "statement", datasets)):
        if given is None:
            continue
        wanted = [given] if isinstance(given, str | int | np.integer) else list(given)
        present = dict.fromkeys(store[name].to_numpy().tolist())
        wanted = with_commas(wanted, present)
        if not wanted or set(wanted) - set(present):
            absent = [value for value in wanted if value not in present]
            raise ProbestatsError(
                f"The store has no {name} {listing(absent) or 'in an empty list'}. "
                f"It has {spell_layers(present) if name == 'layer' else listing(present)}."
            )
        store = store.isel({dim: np.flatnonzero(store[name].to_series().isin(wanted))})
    if FLOAT16_LAYERS in store.attrs:
        kept = np.intersect1d(store.attrs[FLOAT16_LAYERS], store["layer"])
        store = store.assign_attrs({FLOAT16_LAYERS: kept.tolist()})
    return store


def _in_float16(store: xr.Dataset) -> tuple[xr.Dataset, ReadLayer | None]:
    layers = store["layer"].to_numpy()
    safe = np.array([safe_features(store, position) for position in range(len(layers))])
    if safe.mean() < 0.5:
        warn(
            f"float16 would overflow or blur {1 - safe.mean():.0%} of the features. They are kept "
            "exact, so the zip is not much smaller."
        )
    if not safe.any():
        return store, None

    def read(rows: slice, position: int) -> np.ndarray:
        values = store["activations"].variable[rows, position].to_numpy()
        return np.where(safe[position], rounded(values), values)

    rounded_layers = {*store.attrs.get(FLOAT16_LAYERS, ()), *layers[safe.any(axis=1)].tolist()}
    return store.assign_attrs({FLOAT16_LAYERS: sorted(rounded_layers)}), read


def _zip(source: Path, target: Path) -> None:
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        archive.writestr(_CARD, data_card(open_store(source)), zipfile.ZIP_DEFLATED)
        for file in sorted(filter(Path.is_file, source.rglob("*"))):
            # Chunks are compressed already.
            method = zipfile.ZIP_DEFLATED if file.name == ROOT else zipfile.ZIP_STORED
            archive.write(file, file.relative_to(source).as_posix(), method)
