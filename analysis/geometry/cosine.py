"""Cosines between the target's direction and those of correlated features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import make_result
from ...core.text.messages import excerpt, listing
from ..engine import columns
from ..engine.checks import require_classes
from ..engine.cluster import Workers
from ..engine.options import Layers, Names, Seed, Store, as_list, fill_docstring
from ..engine.sample import StoreSample
from ..engine.select import as_store, select
from ..kernels.inference.debiased_products import centre_within
from .angles import AnglePlan, Margins

_NEARLY_COLLINEAR = 0.9
_SEPARATE = (
    "Add statements in which they come apart: negations, true statements that are improbable, "
    "false ones that are probable, or the `likely` control."
)


@fill_docstring
def cosine(
    store: Store,
    *,
    target: str = "label",
    against: Names = None,
    whiten: bool = False,
    orthogonal_within: float = 0.2,
    same_above: float = 0.8,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Compare the target's direction with those of correlated features.

    A column's direction is its coefficient when the activations are regressed on the target and
    all of ``against`` together, with one intercept per data set. The estimand is the cosine
    between those population coefficients. It assumes independent groups; a confound that is not
    in ``against``, or that acts non-linearly, stays in the target's direction.

    Parameters
    ----------
    {store, target}
    against
        Binary or continuous columns; by default ``logprob`` and ``n_tokens``, where stored.
    {whiten, orthogonal_within, same_above, datasets, layers, groups}
    {confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        Over ``layer`` and ``against``: ``cosine``, corrected, with its interval and tests, and
        ``raw_cosine``, as papers report it, which is descriptive.

    Notes
    -----
    Noise lengthens every fitted direction, so the plain cosine of two is too near 0. Here each
    inner product has its estimated noise taken off before ``a @ b / sqrt((a @ a) * (b @ b))`` is
    formed. The interval is Fieller's, and is [-1, 1] where a direction cannot be told from zero.

    References
    ----------
    Fieller (1954). Some problems in interval estimation. Journal of the Royal Statistical
    Society B 16(2), 175-185.

    Examples
    --------
    With negations in the data, truth comes apart from the log-probability:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.cosine(store, against="logprob", datasets=["cities", "neg_cities"])
    >>> chosen = result.sel(layer=20)
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
           metric  estimate  ci_low  ci_high
    0      cosine     -0.08   -0.24     0.03
    1  raw_cosine      0.13     NaN      NaN
    """
    margins, opened = Margins(orthogonal_within, same_above), as_store(store)
    if against is None:
        against = [name for name in ("logprob", "n_tokens") if name in opened.variables]
    names = list(dict.fromkeys(as_list(against)))
    if not names:
        raise ProbestatsError("Name the columns to compare with in against= (--against).")
    sample = select(
        opened, datasets, layers, groups, confidence_level, rng, target=target, complete=names
    )
    plan, intercepts = cosine_plan(sample, names, whiten=whiten)
    metrics = plan.metrics(margins, workers, memory)
    provenance = sample.provenance(
        vars(margins), against=names, intercepts=intercepts, whiten=whiten, **vars(margins)
    )
    return make_result("cosine", metrics, {"layer": sample.layers, "against": names}, provenance)


def cosine_plan(
    sample: StoreSample, against: Sequence[str], *, whiten: bool
) -> tuple[AnglePlan, str]:
    """Build the joint design of the target and other columns, and say what its intercepts are."""
    require_classes(sample, "The selection")
    names = [sample.target.name, *against]
    values = np.column_stack([sample.y, *(columns.numeric(sample.column(n)) for n in against)])
    if constant := [
        name for name, spread in zip(names, np.ptp(values, axis=0), strict=True) if not spread
    ]:
        raise ProbestatsError(
            f"{listing(constant)} is the same in every selected statement, so it has no direction. "
            "Leave it out, or add data sets in which it differs."
        )
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    blocks, intercepts = choose_intercepts(sample, values, names)
    centred = centre_within(values, blocks)
    for number, name in enumerate(names):
        own, others = centred[:, number], np.delete(centred, number, axis=1)
        left = own - others @ np.linalg.lstsq(others, own)[0]
        explained, rest = 1 - left @ left / (own @ own), listing(n for n in names if n != name)
        if explained > 1 - 1e-9:
            raise ProbestatsError(
                f"{excerpt(name)} is collinear with {rest or 'itself'} in these statements, so "
                f"their directions cannot be told apart. {_SEPARATE}"
            )
        if explained > _NEARLY_COLLINEAR:
            sample.caution(
                f"{excerpt(name)} is nearly collinear with {rest} (R² = {explained:.2f}), so few "
                f"statements tell their directions apart. {_SEPARATE}"
            )
    pairs = [(0, k) for k in range(1, len(names))]
    return AnglePlan(sample, values, blocks, pairs, whiten=whiten), intercepts


def choose_intercepts(
    sample: StoreSample, values: np.ndarray, names: list[str]
) -> tuple[np.ndarray, str]:
    """Give each data set an intercept, unless that would absorb a column such as ``negated``."""
    datasets = sample.table["dataset"]
    candidates = {
        "data set": sample.dataset_codes,
        "topic": pd.factorize(sample.table.get("topic", datasets).fillna(datasets))[0],
    }
    absorbed: list[str] = []
    for kind, blocks in candidates.items():
        flat = np.abs(centre_within(values, blocks)).max(axis=0) < 1e-9
        if not flat.any():
            if absorbed:
                sample.note(
                    f"{listing(absorbed)} is constant within each data set, so intercepts are per "
                    "topic, and its direction includes all else that sets those data sets apart."
                )
            return np.asarray(blocks), kind
        absorbed = np.compress(flat, names).tolist()
    sample.caution(
        f"{listing(absorbed)} is constant within each data set and topic, so its direction is "
        "simply the difference between those data sets, whatever causes it."
    )
    return np.zeros(len(values), dtype=int), "one"
