"""Make a store from activations that came from anywhere."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...core.errors import ProbestatsError
from ...core.schema import ACTIVATION_DIMS, Kind, check_finite, header
from ...core.table import as_table
from ..format.ragged import N_TOKENS, ragged_coords
from ..parameters import with_shared_parameters
from .token_columns import Lengths, TokenColumns, with_tokens


@with_shared_parameters
def from_arrays(
    x: ArrayLike,
    table: pd.DataFrame,
    *,
    layers: Sequence[int] | None = None,
    model: str = "",
    site: str = "",
    token: str = "",
    lengths: Lengths = None,
    tokens: TokenColumns = None,
) -> xr.Dataset:
    """Label an array of activations as a store, in memory. `save` writes it to disk.

    Parameters
    ----------
    x
        Real numbers shaped (statement, layer, feature), or (statement, feature) for one layer.
        They are kept as float32, and must be finite. With ``lengths``, the first axis is tokens.
    {table}
    layers
        The block that each layer came from, counted from 0. By default 0, 1, 2 and so on.
    {model, site, token, lengths, tokens}

    Returns
    -------
    xarray.Dataset
        ``activations(statement, layer, feature)``, with the table's columns as coordinates. Every
        analysis takes it as it is.

    See Also
    --------
    import_arrays : Make a store from a file, without loading all its layers.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from probestats import stores
    >>> table = pd.DataFrame({"text": ["Snow is white.", "Snow is green."], "label": [1, 0]})
    >>> x = np.random.default_rng(0).normal(size=(2, 3, 8))
    >>> store = stores.from_arrays(x, table, layers=[4, 8, 12], model="my-model")
    >>> store["activations"].sel(layer=8).shape
    (2, 8)
    """
    rows, columns = with_tokens(as_table(table), lengths, tokens)
    values = _as_float32(x)
    if columns is not None and len(values) != len(columns):
        raise ProbestatsError(
            f"x has {len(values)} rows (its shape is {values.shape}) and the lengths add up to "
            f"{len(columns)}. x must be (token, layer, feature). Drop any padding with x[mask]."
        )
    if columns is None and len(values) != len(rows):
        raise ProbestatsError(
            f"x has {len(values)} statements (its shape is {values.shape}) and the table has "
            f"{len(rows)}. x must be (statement, layer, feature), in the table's order. If its "
            "rows are tokens, pass lengths=."
        )
    numbers = layer_numbers(layers, values.shape[1])
    advice = "Remove or recompute that statement; float16 overflows above 65,504."
    owners = np.repeat(np.arange(len(rows)), 1 if columns is None else rows[N_TOKENS])
    check_finite(values, numbers.tolist(), rows["text"].tolist(), advice, owners=owners)
    origin = {"model": model, "site": site, "token": token}
    digest = hashlib.sha256(values.data).hexdigest()
    return as_store(values, rows, columns, numbers, origin, digest)


def layer_numbers(layers: Sequence[int] | None, n_layers: int) -> np.ndarray:
    """Return the block that each layer came from; by default 0, 1, 2 and so on."""
    numbers = np.arange(n_layers) if layers is None else np.atleast_1d(layers)
    if numbers.dtype.kind not in "iu" or numbers.shape != (n_layers,):
        raise ProbestatsError(
            f"layers must be {n_layers} whole numbers, one per layer of the activations: "
            f"got {layers}."
        )
    if len(set(numbers.tolist())) < len(numbers) or numbers.min() < 0:
        raise ProbestatsError(f"layers must be distinct and not negative: got {layers}.")
    return numbers.astype(np.int64)


def as_store(
    activations: np.ndarray,
    rows: pd.DataFrame,
    tokens: pd.DataFrame | None,
    layers: np.ndarray,
    origin: Mapping[str, str],
    digest: str,
) -> xr.Dataset:
    """Put checked activations, their table and the hash of their values together."""
    kind = Kind.ACTIVATIONS if tokens is None else Kind.TOKENS
    if tokens is not None:
        if origin["token"] not in ("", "all"):
            raise ProbestatsError("With lengths=, the store holds all tokens. Leave token= out.")
        origin = {**origin, "token": "all"}
    return xr.Dataset(
        {"activations": (ACTIVATION_DIMS[kind], activations)},
        coords={**ragged_coords(rows, tokens), "layer": layers},
        attrs={**header(kind), **origin, "data_fingerprint": digest[:16]},
    )


def _as_float32(x: ArrayLike) -> np.ndarray:
    try:
        given = np.asarray(x)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ProbestatsError(
            f"x is not an array of numbers ({error}). "
            "Convert a tensor with .detach().float().cpu().numpy(). Join arrays of tokens with "
            "np.concatenate(), and pass lengths=."
        ) from error
    if given.dtype.kind not in "biuf" or given.ndim not in (2, 3) or 0 in given.shape:
        raise ProbestatsError(
            "x must be real numbers shaped (statement, layer, feature) or (statement, feature): "
            f"got {given.dtype} shaped {given.shape}."
        )
    with np.errstate(over="ignore"):
        values = np.ascontiguousarray(given, dtype=np.float32)
    return values[:, None] if values.ndim == 2 else values
