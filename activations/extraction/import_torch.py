"""Make a store from .pt files, which only torch can read."""

from __future__ import annotations

import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike
from ...core.table import as_table
from ...core.text.messages import excerpt, listing, spell_layers
from ...stores.importers.import_arrays import Stack, existing, stack_of, write_stack
from ...stores.importers.tensor_files import Tensor
from ...stores.importers.token_columns import Lengths, TokenColumns, with_tokens

_BATCH_FILE = re.compile(r"layer_([0-9]+)_([0-9]+)\.pt")

#: The files of one data set, by layer and then by first row.
_Batches = dict[int, dict[int, Path]]


def import_torch(
    source: PathLike,
    table: pd.DataFrame,
    path: PathLike,
    *,
    layers: Sequence[int] | None = None,
    key: str | None = None,
    layer_axis: int | None = None,
    model: str = "",
    site: str = "",
    token: str = "",
    lengths: Lengths = None,
    tokens: TokenColumns = None,
    overwrite: bool = False,
) -> xr.Dataset:
    """Write a .pt file, or a folder of them, as a store, and return the store, opened.

    Files are read with ``weights_only=True``, so they can hold tensors but run no code.

    Parameters
    ----------
    source
        A file with one tensor of (statement, feature), (statement, layer, feature) or (layer,
        statement, feature), or with a dictionary that has a tensor for each layer. Or a folder of
        ``layer_<L>_<first row>.pt`` files, as the code of *The Geometry of Truth* writes. Or a
        folder with one of those for each data set of the table, named after it.
    table
        The statements, in the order of the tensors' rows, with a column ``text``.
    path
        The folder of the store to write.
    layers
        The block that each layer came from, counted from 0. By default the numbers in the names,
        a tensor named "layers", or else 0, 1, 2 and so on.
    key
        The tensor's name, or a pattern such as ``"blocks.*.resid"``, if the file holds others.
    layer_axis
        The axis of the layers, 0 or 1. It is needed if there are as many layers as statements.
    lengths, tokens
        For one file whose rows are tokens, end to end: each statement's number of tokens, or the
        column that holds it; and columns with a value for each token, such as ``text``.
    model, site, token
        Where the activations came from, for the record. `stores.merge` compares them.
    overwrite
        Whether to replace a store of activations at ``path``.

    Returns
    -------
    xarray.Dataset
        The store, with float32 ``activations(statement, layer, feature)``.

    Examples
    --------
    >>> import torch
    >>> from probestats import activations, statements
    >>> table = statements.load("cities").head(10)
    >>> torch.save({"layer_4": torch.randn(10, 8), "layer_9": torch.randn(10, 8)}, "states.pt")
    >>> store = activations.import_torch("states.pt", table, "run.zarr")
    >>> store["layer"].values.tolist()
    [4, 9]
    """
    rows, columns = with_tokens(as_table(table), lengths, tokens)
    place = existing(source)
    if not place.is_dir():
        stack = stack_of(_tensors(place), place, rows, columns, key=key, layer_axis=layer_axis)
    elif key is None and layer_axis is None and columns is None:
        stack = _folders(place, rows)
    else:
        raise ProbestatsError("key=, layer_axis= and lengths= apply to one file. Leave them out.")
    origin = {"model": model, "site": site, "token": token}
    return write_stack(
        stack, rows, columns, path, layers=layers, origin=origin, overwrite=overwrite
    )


@dataclass(frozen=True)
class _AsNumpy:
    tensor: torch.Tensor

    def __getitem__(self, key: Any) -> np.ndarray:
        part = self.tensor.detach()[key]
        return (part.float() if part.is_floating_point() else part).numpy()


def _tensors(file: Path) -> dict[str, Tensor]:
    try:
        with warnings.catch_warnings():
            # Advice on how to load what is about to be refused.
            warnings.filterwarnings("ignore", "Detected pickle protocol")
            content = torch.load(
                file, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(file)
            )
    except Exception as error:  # A damaged file can fail anywhere in the unpickler.
        unsafe = isinstance(error, pickle.UnpicklingError)
        raise ProbestatsError(
            f"{file} {'holds more than tensors, or is' if unsafe else 'is'} damaged. Nothing in it "
            "was run. Save a tensor, or a dictionary of tensors, with torch.save()."
        ) from None
    if not isinstance(content, torch.Tensor | Mapping):
        raise ProbestatsError(
            f"{file} holds a {type(content).__name__}. Save one tensor (torch.stack joins a "
            "list), or a dictionary of tensors."
        )
    named = content if isinstance(content, Mapping) else {"": content}
    return {
        str(name): Tensor(tuple(value.shape), value.is_floating_point(), partial(_AsNumpy, value))
        for name, value in named.items()
        if isinstance(value, torch.Tensor)
        and value.layout == torch.strided
        and not (value.is_meta or value.is_nested or value.is_quantized)
    }


def _folders(place: Path, rows: pd.DataFrame) -> Stack:
    names = rows["dataset"].to_numpy()
    if _batches(place):
        if len(set(names)) > 1:
            raise ProbestatsError(
                f"{place} holds one data set, and the table has {listing(pd.unique(names))}. "
                "Name the folder above it, which has a folder for each."
            )
        folders = {names[0]: place}
    else:
        inside = {child.name: child for child in place.iterdir() if child.is_dir()}
        folders = {name: inside.get(name, place) for name in pd.unique(names)}
    batches = {name: _batches(folder) for name, folder in folders.items()}
    layers = sorted(batches[names[0]])
    for name, by_layer in batches.items():
        if not by_layer:
            raise ProbestatsError(
                f"There are no files named layer_<L>_<first row>.pt in {place}, nor in a folder "
                f"{excerpt(name)} within it. Name the table's files after those folders."
            )
        if sorted(by_layer) != layers:
            raise ProbestatsError(
                f"{folders[name]} has the layers {spell_layers(by_layer)}, and {folders[names[0]]} "
                f"has {spell_layers(layers)}. Import each into a store of its own."
            )
    width = _batch(next(iter(batches[names[0]][layers[0]].values()))).shape[1]

    @lru_cache(maxsize=1)
    def layer(position: int) -> np.ndarray:
        values = np.empty((len(rows), width), np.float32)
        for name, by_layer in batches.items():
            own = np.flatnonzero(names == name)
            values[own] = _joined(by_layer[layers[position]], len(own), width)
        return values

    return Stack((len(rows), len(layers), width), layers, lambda span, i: layer(i)[span])


def _batches(folder: Path) -> _Batches:
    files: _Batches = {}
    for file in sorted(folder.iterdir()):
        if match := _BATCH_FILE.fullmatch(file.name):
            other = files.setdefault(int(match[1]), {}).setdefault(int(match[2]), file)
            if other != file:
                raise ProbestatsError(f"{file} and {other.name} claim the same rows. Remove one.")
    return files


def _batch(file: Path) -> np.ndarray:
    tensor = _tensors(file).get("")
    if tensor is None or not tensor.is_float or len(tensor.shape) != 2:
        raise ProbestatsError(f"{file} must hold one tensor of floats, (statement, feature).")
    return np.asarray(tensor.load()[:])


def _joined(files: Mapping[int, Path], n_statements: int, width: int) -> np.ndarray:
    parts, rows = [], 0
    for first, file in sorted(files.items()):
        parts.append(_batch(file))
        if first != rows:
            cause = "a file is missing" if first > rows else "files of two runs are mixed"
            raise ProbestatsError(
                f"{file} starts at row {first}, and the files before it hold {rows} rows: {cause}."
            )
        if parts[-1].shape[1] != width:
            raise ProbestatsError(
                f"{file} has {parts[-1].shape[1]} features and others have {width}: files of two "
                "models are mixed."
            )
        rows += len(parts[-1])
    if rows != n_statements:
        raise ProbestatsError(
            f"The files up to {file} hold {rows} rows, and the table has {n_statements} statements "
            "for them. Give the table that made them, and check that no file is missing."
        )
    return np.concatenate(parts)
