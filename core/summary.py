"""A result as a tidy table."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from .result import LEADING, WORDS, check_result


def summary(result: xr.Dataset) -> pd.DataFrame:
    """Flatten a result into a tidy DataFrame with one row per estimate.

    Each row carries its interval, its test, and the coordinates that say how to read them.
    Variables over statements or features, such as ``direction`` and ``score``, are left out.

    Parameters
    ----------
    result
        What an analysis returned, or a selection from it.

    Returns
    -------
    pandas.DataFrame
        The result's dimensions, ``estimate``, ``ci_low``, ``ci_high`` and any p-values come first.

    Examples
    --------
    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> table = analysis.summary(analysis.probe(store, datasets="cities", layers=[20]))
    >>> table[["metric", "estimate", "ci_low", "ci_high", "n_groups"]].round(2)
                  metric  estimate  ci_low  ci_high  n_groups
    0           accuracy      0.80    0.66     0.90        20
    1  balanced_accuracy      0.80    0.66     0.90        20
    2              auroc      0.93    0.83     0.98        20
    """
    estimate = check_result(result)["estimate"]
    fitting = [str(name) for name, v in result.variables.items() if {*v.dims} <= {*estimate.dims}]
    keys = [str(dim) for dim in estimate.dims]
    leading = [name for name in (*keys, *LEADING) if name in fitting]
    last = [name for name in (*WORDS, "null_value") if name in fitting]
    rest = [name for name in fitting if name not in (*leading, *last)]
    return pd.DataFrame(
        {
            name: result.variables[name].set_dims(dict(estimate.sizes)).to_numpy().ravel()
            for name in (*leading, *rest, *last)
        }
    )
