"""A result as a tidy table."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from .result import LEADING, WORDS, check_result


def summary(result: xr.Dataset, *, brief: bool = False) -> pd.DataFrame:
    """Flatten a result into a tidy DataFrame with one row per estimate.

    Each row carries its interval, its test, and the coordinates that say how to read them.
    Variables over statements or features, such as ``direction`` and ``score``, are left out.

    Parameters
    ----------
    result
        What an analysis returned, or a selection from it.
    brief
        Keep only the dimensions, ``estimate``, ``ci_low``, ``ci_high`` and any ``pvalue_adjusted``,
        and only the rows that have a number.

    Returns
    -------
    pandas.DataFrame
        The result's dimensions, ``estimate``, ``ci_low``, ``ci_high`` and any p-values come first.

    Examples
    --------
    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.probe(store, datasets="cities", layers=[20])
    >>> analysis.summary(result, brief=True).round(3)
                  metric  layer  estimate  ci_low  ci_high  pvalue_adjusted
    0           accuracy     20     0.800   0.661    0.899              NaN
    1  balanced_accuracy     20     0.800   0.661    0.899              NaN
    2              auroc     20     0.932   0.830    0.981            0.001
    >>> analysis.summary(result)["n_groups"].tolist()
    [20, 20, 20]
    """
    estimate = check_result(result)["estimate"]
    fitting = [str(name) for name, v in result.variables.items() if {*v.dims} <= {*estimate.dims}]
    keys = [str(dim) for dim in estimate.dims]
    leading = [name for name in (*keys, *LEADING) if name in fitting]
    last = [name for name in (*WORDS, "null_value") if name in fitting]
    rest = [name for name in fitting if name not in (*leading, *last)]
    names = [name for name in leading if name != "pvalue"] if brief else [*leading, *rest, *last]
    frame = pd.DataFrame(
        {n: result.variables[n].set_dims(dict(estimate.sizes)).to_numpy().ravel() for n in names}
    )
    if not brief:
        return frame
    has_number = frame.filter(["estimate", "ci_low"]).notna().any(axis="columns")
    return frame[has_number].dropna(axis="columns", how="all").reset_index(drop=True)
