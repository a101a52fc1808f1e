"""Choose the signs of principal components so that a picture does not flip between layers."""

import numpy as np
import pandas as pd
import xarray as xr

from ....core.schema import UNLABELLED

#: Scores that correlate more than this in two layers are one component.
_SAME = 0.5
#: A component that correlates less than this with the target has no side for it.
_SORTS = 0.2


def with_aligned_signs(result: xr.Dataset, target: str) -> xr.Dataset:
    """Flip a result's scores, whose signs are arbitrary, so that each layer follows the one before.

    Components also trade places, and then there is nothing to follow. So each run of layers in
    which a component stays itself is turned to have the higher values of ``target`` on its
    positive side.
    """
    if not {"layer", "component"} <= set(result["score"].dims):
        return result
    fitted = np.isin(result["dataset"], result.attrs["parameters"]["basis"])
    scores = result["score"].transpose("component", "layer", "statement").to_numpy()[..., fitted]
    if not fitted.any():
        return result
    column = pd.Series(result[target].to_numpy()[fitted])
    column = column.where(column != UNLABELLED) if target == "label" else column
    if column.dtype.kind != "f":
        codes, distinct = pd.factorize(column, sort=True)
        column = pd.Series(codes).where((codes >= 0) & (len(distinct) == 2))
    known, signs = column.notna().to_numpy(), np.ones(scores.shape[:2], dtype=np.float32)
    for own, by_layer in zip(signs, scores, strict=True):
        following = _correlation(by_layer[1:], by_layer[:-1])
        own[1:] = np.cumprod(np.where(following < 0, -1, 1))
        if not known.any():
            continue
        sorting = own * _correlation(by_layer[:, known], column.to_numpy()[known])
        for run in np.split(np.arange(len(own)), 1 + np.flatnonzero(np.abs(following) < _SAME)):
            if np.abs(sorting[run]).max() > _SORTS and (sorting[run] ** 3).sum() < 0:
                own[run] *= -1
    return result.assign(score=result["score"] * xr.DataArray(signs, dims=("component", "layer")))


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Correlate along the last axis; what does not vary correlates with nothing."""
    a, b = (values - values.mean(axis=-1, keepdims=True, dtype=float) for values in (a, b))
    scale = np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)
    return np.asarray((a * b).sum(axis=-1) / np.where(scale > 0, scale, 1))
