"""A small store of real activations that comes with the package."""

from __future__ import annotations

import xarray as xr

from ...stores import open_store
from .builtin_names import DATA

#: Written by docs/scripts/example_store.py.
EXAMPLE = DATA / "example.zip"


def example_store() -> xr.Dataset:
    """Open a small real store, on which every analysis of activations runs in seconds.

    It holds three layers of SmolLM2-360M-Instruct for a few hundred built-in statements about
    cities, Spanish words and chemical elements, with their negations and log-probabilities. It
    needs no model and no download.

    Returns
    -------
    xarray.Dataset
        A store with ``activations(statement, layer, feature)``, which are read when they are
        needed. The statements' ``text``, ``label``, ``dataset``, ``group`` and other columns are
        coordinates on ``statement``.

    Examples
    --------
    >>> from probestats import statements
    >>> store = statements.example_store()
    >>> store["activations"].dims
    ('statement', 'layer', 'feature')
    >>> store.sizes["layer"], store.sizes["feature"]
    (3, 960)
    """
    return open_store(EXAMPLE)
