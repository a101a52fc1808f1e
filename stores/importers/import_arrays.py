"""Make a store from files of activations that another tool wrote."""

from __future__ import annotations

import fnmatch
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.schema import CHUNK_ROWS, UNLABELLED, Kind
from ...core.table import as_table
from ...core.text.messages import excerpt, listing
from ..backends import local
from ..io.save import ReadLayer, placeholder, save_from
from ..parameters import with_shared_parameters
from .from_arrays import as_store, layer_numbers
from .tensor_files import Tensor, read_tensors
from .token_columns import Lengths, TokenColumns, with_tokens

_NUMBERED = re.compile(r"(\D*)([0-9]{1,5})(\D*)")
_HOW_TO_REDUCE = (
    "Take one token, or the mean, of each statement first; or save the tokens end to end, without "
    "padding, and pass lengths= (--lengths)."
)


@dataclass(frozen=True)
class Stack:
    """Activations in files; ``layers`` are their numbers, if the files say."""

    shape: tuple[int, ...]
    layers: Sequence[int] | None
    read: ReadLayer


@with_shared_parameters
def import_arrays(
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
    """Write a .npy, .npz or .safetensors file of activations as a store.

    Parameters
    ----------
    source
        The file. It holds one array of (statement, feature), (statement, layer, feature) or
        (layer, statement, feature); or an array of (statement, feature) for each layer, with the
        layer's number in its name.
    {table, path}
    layers
        The block that each layer came from, counted from 0. It numbers the layers, and does not
        select. By default the numbers in the arrays' names, an array named "layers", or else
        0, 1, 2 and so on.
    key
        The array's name, or a pattern such as ``"blocks.*.resid"``, if the file holds others.
    layer_axis
        Which axis holds the layers, 0 or 1. Needed only if there are as many layers as statements.
    {model, site, token, lengths, tokens, overwrite}

    Returns
    -------
    xarray.Dataset
        The new store, opened.

    See Also
    --------
    probestats.activations.import_torch : The same for .pt files.

    Notes
    -----
    Floats of 16 to 64 bits, bfloat16 included, are stored as float32. Python objects in a file
    are never loaded. The order of the rows can be checked only if the file has an array named
    "labels", which must then agree with the table.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from probestats import stores
    >>> table = pd.DataFrame({"text": ["Snow is white.", "Snow is green."], "label": [1, 0]})
    >>> np.savez("acts.npz", layer_4=np.zeros((2, 8)), layer_12=np.ones((2, 8)))
    >>> store = stores.import_arrays("acts.npz", table, "run.zarr", model="my-model")
    >>> store["layer"].values.tolist()
    [4, 12]
    """
    rows, columns = with_tokens(as_table(table), lengths, tokens)
    file = existing(source)
    stack = stack_of(read_tensors(file), file, rows, columns, key=key, layer_axis=layer_axis)
    origin = {"model": model, "site": site, "token": token}
    return write_stack(
        stack, rows, columns, path, layers=layers, origin=origin, overwrite=overwrite
    )


def existing(source: PathLike) -> Path:
    """Return the path of a file or folder to import."""
    path = resolve(source)
    if not path.exists():
        raise ProbestatsError(f"There is no file or folder at {path}.")
    return path


def stack_of(
    tensors: Mapping[str, Tensor],
    file: Path,
    rows: pd.DataFrame,
    tokens: pd.DataFrame | None,
    *,
    key: str | None,
    layer_axis: int | None,
) -> Stack:
    """Find the activations among a file's arrays, and refuse to guess."""
    if layer_axis not in (None, 0, 1):
        raise ProbestatsError(f"layer_axis (--layer-axis) is 0 or 1, not {layer_axis!r}.")
    size, noun = (len(rows), "statement") if tokens is None else (len(tokens), "token")
    chosen = _candidates(tensors, file, key)
    _check_labels(tensors, file, rows)
    # np.savez numbers unnamed arrays itself, and those numbers are no layers.
    matches = {name: None if "arr_" in name else _NUMBERED.fullmatch(name) for name in chosen}
    patterns = {match and (match[1], match[3]) for match in matches.values()}
    if len(chosen) > 1 and (len(patterns) > 1 or None in patterns):
        raise ProbestatsError(
            f"{file} holds several arrays ({listing(chosen)}). Name one with key= (--key), or "
            "those of each layer with a pattern such as 'layer_*'."
        )
    load = lru_cache(maxsize=1)(lambda name: chosen[name].load())
    name, first = next(iter(chosen.items()))
    if len(chosen) == 1 and len(first.shape) == 3:
        listed = _vector(tensors, ("layers", "layer"))
        return _stack_of_one_array(
            first.shape, lambda: load(name), file, size, noun, layer_axis, listed
        )
    for name, tensor in chosen.items():
        if tensor.shape != (size, first.shape[-1]):
            raise ProbestatsError(
                f"{file}: the array {excerpt(name) if name else 'in it'} is shaped {tensor.shape}, "
                f"and the table's {size} {noun}s need ({size}, {first.shape[-1]}). "
                + (_HOW_TO_REDUCE if len(tensor.shape) > 2 else "Give the table that made it.")
            )
    numbers = {name: int(match[2]) for name, match in matches.items() if match}
    names = sorted(chosen, key=lambda name: numbers.get(name, 0))
    listed = _vector(tensors, ("layers", "layer"))
    # A lone array's name may have a number that is no layer's, as "gpt2" has.
    goes_by_name = numbers and (len(chosen) > 1 or listed is None or len(listed) != 1)
    return Stack(
        (size, len(names), first.shape[1]),
        sorted(numbers.values()) if goes_by_name else listed,
        lambda span, position: load(names[position])[span],
    )


def write_stack(
    stack: Stack,
    rows: pd.DataFrame,
    tokens: pd.DataFrame | None,
    path: PathLike,
    *,
    layers: Sequence[int] | None,
    origin: Mapping[str, str],
    overwrite: bool,
) -> xr.Dataset:
    """Save activations from files as a store, a layer at a time."""
    if 0 in stack.shape:
        raise ProbestatsError(f"The activations are empty: their shape is {stack.shape}.")
    numbers = layer_numbers(stack.layers if layers is None else layers, stack.shape[1])
    if layers is not None and stack.layers is not None and (np.diff(numbers) < 0).any():
        raise ProbestatsError(
            f"The files name the layers {listing(stack.layers)}. layers= (--layers) gives them "
            "new numbers, and must rise as they do."
        )
    kind = Kind.ACTIVATIONS if tokens is None else Kind.TOKENS
    local.check_replaceable(resolve(path), kind, overwrite)
    digest, size = hashlib.sha256(), stack.shape[0]
    for position in range(stack.shape[1]):
        for start in range(0, size, CHUNK_ROWS):
            block = stack.read(slice(start, min(start + CHUNK_ROWS, size)), position)
            with np.errstate(over="ignore"):
                digest.update(np.ascontiguousarray(block, dtype=np.float32).data)
    store = as_store(
        placeholder(stack.shape).data, rows, tokens, numbers, origin, digest.hexdigest()
    )
    return save_from(store, path, overwrite, stack.read)


def _candidates(tensors: Mapping[str, Tensor], file: Path, key: str | None) -> dict[str, Tensor]:
    names = [name for name, t in tensors.items() if t.is_float and len(t.shape) >= 2]
    if key is not None:
        names = [key] if key in names else [n for n in names if fnmatch.fnmatchcase(n, key)]
    if not names:
        shapes = [f"{name} {tensor.shape}".strip() for name, tensor in tensors.items()]
        raise ProbestatsError(
            f"{file} holds no array of floats shaped (statement, feature) or (statement, layer, "
            f"feature){'' if key is None else ' named ' + excerpt(key)}. "
            f"It holds: {listing(shapes) or 'no numbers'}."
        )
    return {name: tensors[name] for name in names}


def _stack_of_one_array(
    shape: tuple[int, ...],
    load: Callable[[], Any],
    file: Path,
    size: int,
    noun: str,
    layer_axis: int | None,
    layers: Sequence[int] | None,
) -> Stack:
    axes = [axis for axis in (0, 1) if shape[1 - axis] == size]
    axes = [axis for axis in axes if layer_axis in (None, axis)]
    if len(axes) == 2 and size > 1:
        raise ProbestatsError(
            f"{file} is shaped {shape}, so either of two axes could be the {size} "
            f"{noun}s. Say which holds the layers with layer_axis= (--layer-axis)."
        )
    if not axes:
        raise ProbestatsError(
            f"{file} is shaped {shape}, and the table has {size} {noun}s. Give the table that "
            f"made it, with one row for each statement. Arrays of tokens need lengths= "
            "(--lengths), and no padding."
        )
    if axes[0] == 0:
        return Stack((shape[1], shape[0], shape[2]), layers, lambda rows, i: load()[i, rows])
    return Stack(shape, layers, lambda rows, i: load()[rows, i])


def _vector(tensors: Mapping[str, Tensor], names: Sequence[str]) -> list[Any] | None:
    for name in names:
        if name in tensors and len(tensors[name].shape) == 1 and tensors[name].shape[0]:
            return list(tensors[name].load()[:].tolist())
    return None


def _check_labels(tensors: Mapping[str, Tensor], file: Path, rows: pd.DataFrame) -> None:
    """Labels that came with the arrays are the only evidence that the rows are in order."""
    in_file = np.array(_vector(tensors, ("labels", "label")) or [])
    in_table = rows["label"].to_numpy()
    if in_file.shape == in_table.shape and np.isin(in_file, (0, 1)).all():
        differing = np.flatnonzero((in_file != in_table) & (in_table != UNLABELLED))
        if len(differing):
            raise ProbestatsError(
                f"{file} has labels of its own, and {len(differing)} differ from the table's, "
                f"first at {excerpt(rows['text'][differing[0]])}. Put the table in the order of "
                "the arrays. To change labels, import first and then use 'probestats add-columns'."
            )
