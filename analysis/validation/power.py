"""How many groups a study needs, from a pilot."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import xarray as xr
from scipy.optimize import brentq
from scipy.stats import nct

from ...core.errors import ProbestatsError, check_choice, warn
from ...core.methods import MULTICLASS, target_kind
from ...core.result import Metric, Provenance, check_result, make_result
from ...core.upgrades import upgraded
from ..engine.checks import FEW_GROUPS
from ..engine.options import check_level
from ..kernels.inference.scores import t_quantile

_MOST_GROUPS = 1e9


def power(
    pilot: xr.Dataset,
    *,
    metric: str | None = None,
    width: float | None = None,
    power: float | None = None,
    effect: float | None = None,
) -> xr.Dataset:
    """Estimate the number of groups that gives a wanted interval width, or power.

    New groups are taken to be like the pilot's. Its standard error shrinks with the square root
    of their number. What a score's interval adds for a small sample shrinks with the number
    itself. The answer is a plan and has no interval: it inherits the pilot's noise, and more data
    also improve a probe.

    Parameters
    ----------
    pilot
        The result of any analysis on the pilot store, such as `probe` or `cosine`.
    metric
        By default ``auroc`` where the pilot has it, ``balanced_accuracy`` for many classes, and
        otherwise its first metric.
    width
        The wanted distance between the interval's ends.
    power
        The wanted chance that the interval excludes the pilot's ``null_value``: 0.5 for an
        AUROC, and 0 for R², a difference or a cosine. Without ``width``, 0.8 by default.
    effect
        The distance from the null value to plan for. By default the pilot's estimate, which is
        too hopeful if you pick its best layer. A metric with no null value, such as the Brier
        score, needs it.

    Returns
    -------
    xarray.Dataset
        ``groups_for_width`` and ``groups_for_power`` over the pilot's dimensions; NaN where the
        pilot could not bound the quantity.

    Examples
    --------
    An interval half as wide needs three to four times the groups:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> pilot = analysis.probe(store, datasets="cities", n_resamples=0)
    >>> result = analysis.power(pilot, width=0.1)
    >>> analysis.summary(result)[["layer", "n_groups", "pilot_width", "estimate"]].round(2)
       layer  n_groups  pilot_width  estimate
    0      8        20         0.16      48.0
    1     14        20         0.14      33.0
    2     20        20         0.15      38.0
    """
    names = check_result(pilot)["metric"].to_numpy().ravel().tolist()
    leading = "balanced_accuracy" if target_kind(pilot.attrs) == MULTICLASS else "auroc"
    metric = metric or (leading if leading in names else names[0])
    check_choice("metric", metric, names)
    pilot = upgraded(pilot)
    chosen = pilot.sel(metric=metric) if "metric" in pilot.dims else pilot
    if chosen["ci_low"].isnull().all():
        raise ProbestatsError(f"{metric} is descriptive and has no interval to plan with.")
    level = float(chosen["confidence_level"])
    power = 0.8 if width is None and power is None else power
    for name, value in (("width", width), ("effect", effect)):
        if value is not None and not value > 0:
            raise ProbestatsError(f"{name} must be positive: got {value}.")
    if power is not None:
        check_level(power, "power")

    estimate = chosen["estimate"]
    groups = chosen["n_groups"].broadcast_like(estimate).transpose(*estimate.dims).to_numpy()
    span = (chosen["ci_high"] - chosen["ci_low"]).where(chosen.get("identified", 1) != 0).to_numpy()
    error = span / (2 * np.vectorize(t_quantile)(level, groups - 1))
    error = np.where(np.isfinite(span) & (span > 0), error, np.nan)
    measured = np.fmin(error, chosen.get("standard_error", np.nan))
    # At n groups, the error is the first of these over the root of n, plus the second over n.
    terms = np.array([measured * np.sqrt(groups), (error - measured) * groups])
    needs, caveats = {}, list(pilot.attrs.get("caveats", ()))
    if width is not None:
        needs["groups_for_width"] = _smallest(
            lambda n, cell: width - 2 * t_quantile(level, n - 1) * _error(cell, n), terms
        )
    if power is not None:
        gap = effect or abs(estimate - chosen["null_value"]).to_numpy()
        if effect is None and (chosen["null_value"].isnull() & estimate.notnull()).any():
            caveats.append(f"{metric} itself has no null value. Pass effect= (--effect) for power.")
            warn(caveats[-1])
        needs["groups_for_power"] = _smallest(
            lambda n, cell: _power(1 / (_error(cell, n) * np.sqrt(n)), n, level) - power,
            terms / np.maximum(gap, 1e-100),
        )
    estimand = f"the groups needed for {metric}, if they are like the pilot's"
    of_pilot = {"pilot_estimate": estimate.to_numpy(), "pilot_width": span}
    metrics = {name: Metric({"estimate": n, **of_pilot}, estimand) for name, n in needs.items()}
    origin = {
        k: pilot.attrs[k] for k in ("model", "store_fingerprint", "datasets") if k in pilot.attrs
    }
    asked = {"metric": metric, "width": width, "power": power, "effect": effect}
    coords = {
        "confidence_level": level,
        "unit": chosen["unit"].item(),
        "n_groups": (estimate.dims, groups),
    }
    provenance = Provenance(
        origin, {"pilot": pilot.attrs.get("analysis"), **asked}, caveats, coords
    )
    dims = {str(dim): chosen[dim].to_numpy() for dim in estimate.dims}
    return make_result("power", metrics, dims, provenance)


def _error(terms: np.ndarray, n: float) -> float:
    return float(terms[0] / np.sqrt(n) + terms[1] / n)


def _power(effect_size: float, n: float, level: float) -> float:
    # Far out, the noncentral t gives NaN for what is a certainty.
    if effect_size * np.sqrt(n) > 8 + t_quantile(level, n - 1):
        return 1.0
    return float(nct.sf(t_quantile(level, n - 1), n - 1, effect_size * np.sqrt(n)))


def _smallest(surplus: Callable[[float, np.ndarray], float], cells: np.ndarray) -> np.ndarray:
    """Return the least n at which ``surplus(n, cell)`` reaches 0, for each of (term, ...) cells."""

    def solve(cell: np.ndarray) -> float:
        if np.isnan(cell).any():
            return np.nan
        if surplus(FEW_GROUPS, cell) >= 0:
            return FEW_GROUPS
        if not surplus(_MOST_GROUPS, cell) > 0:
            return np.inf
        return float(np.ceil(brentq(surplus, FEW_GROUPS, _MOST_GROUPS, (cell,), xtol=0.01)))

    return np.apply_along_axis(lambda cell: np.float64(solve(cell)), 0, cells)
