"""List the replies of a steering run, so that they can be judged elsewhere."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike
from ...core.schema import Kind, kind_of, short_hash
from ..io.open_store import check_complete, open_store

REPLY_ID = "reply_id"


def replies(store: xr.Dataset | PathLike) -> pd.DataFrame:
    """List a steering run's distinct replies for a judge, who cannot tell how they were steered.

    `add_scores` reads the judged table back.

    Parameters
    ----------
    store
        A store from `activations.steer` with ``generate=``, or its path or URL.

    Returns
    -------
    pandas.DataFrame
        ``reply_id``, the prompt as ``text``, and ``reply``. A reply that several conditions gave
        to one prompt is listed once. The rows are in the order of their ids, which are hashes.

    Examples
    --------
    >>> from probestats import activations, statements, stores
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> store = activations.extract(model, statements.load("cities").head(40), "run.zarr", layers=1)
    >>> _ = activations.steer(model, ["Rome is"], "s.zarr", store=store, controls=0, generate=4)
    >>> stores.replies("s.zarr").columns.tolist()
    ['reply_id', 'text', 'reply']
    """
    table = identified(store if isinstance(store, xr.Dataset) else open_store(store))
    return table.drop_duplicates(REPLY_ID).sort_values(REPLY_ID, ignore_index=True)


def identified(store: xr.Dataset) -> pd.DataFrame:
    """Return each row's prompt and reply, after an id that no spreadsheet takes for a number."""
    if kind_of(store) is not Kind.STEERING or "reply" not in store.data_vars:
        raise ProbestatsError(
            "This store holds no replies. They come from steer with generate= (--generate)."
        )
    check_complete(store)
    texts, written = (store[name].to_numpy().tolist() for name in ("text", "reply"))
    ids = [f"r{short_hash(pair)}" for pair in zip(texts, written, strict=True)]
    return pd.DataFrame({REPLY_ID: ids, "text": texts, "reply": written})
