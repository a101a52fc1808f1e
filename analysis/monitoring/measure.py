"""Measure a monitor in every layer and data set, and label what it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...core.result import Metric, make_result
from ...core.text.messages import excerpt, listing
from ...stores.io.directions import OF_PROBE
from ..engine.checks import FALSE_ALARMS, require_groups
from ..engine.metrics import FOLD_PROBES, WILSON, side_estimate, with_intervals
from ..engine.sample import Sample
from ..kernels.inference.estimate import UNKNOWN, Estimate
from ..kernels.inference.resampling import N_FOLDS
from ..kernels.inference.scores import CHANCE, Scorer
from ..kernels.inference.thresholds import Threshold
from ..kernels.inference.units import Units
from .scored_rows import ScoredRows

#: The false-positive rates at which the ROC curve is given.
ROC_RATES = np.append(np.outer([0.001, 0.01, 0.1], [1, 1.5, 2, 3, 5, 7]), 0.9).round(6)
_JOINED = "Wilson score, joined by MOVER with the threshold's bounds from order statistics"
_ORDER = "order statistics, on the group-robust effective number of controls"
_AT_THRESHOLD = "at the threshold that gives the chosen false-positive rate on new controls"


@dataclass(frozen=True)
class Test:
    """Masks of one data set's rows to catch and harmless rows, and of its threshold's controls."""

    name: str
    positives: np.ndarray
    negatives: np.ndarray
    controls: np.ndarray


class Rates(NamedTuple):
    """What one threshold gives in one data set. The last two take the threshold as fixed."""

    auroc: Estimate
    recall: Estimate
    false_positive_rate: Estimate
    threshold: Estimate
    recall_as_set: Estimate
    false_positive_rate_as_set: Estimate


class Measurer:
    """Measures one test, given scores that are high for what is to be caught."""

    def __init__(self, sample: Sample, test: Test, fitted: bool) -> None:
        self.test, self._fitted, name = test, fitted, excerpt(test.name)
        is_own = np.array_equal(test.negatives, test.controls)
        require_groups(sample, f"The set of controls{f' in {name}' * is_own}", test.controls)
        self._controls, self._is_own = sample.units.subset(test.controls), is_own
        self._units = sample.units
        self._positives = _units(sample, f"What is to be caught in {name}", test.positives)
        harmless = f"What is harmless in {name}"
        self._negatives = self._controls if is_own else _units(sample, harmless, test.negatives)
        self._ranked = test.positives | (test.negatives if self._negatives else test.controls)
        ranked = test.positives[self._ranked], sample.units.subset(self._ranked)
        self._scorer = Scorer(*ranked) if self._positives else None

    def threshold(self, scores: np.ndarray, fpr: float, level: float) -> Threshold:
        """Set the threshold on the controls."""
        return Threshold.set_on(scores[self.test.controls], self._controls, fpr, level)

    def auroc(self, scores: np.ndarray, level: float) -> Estimate:
        """Rank the rows to catch against the harmless ones, or else against the controls."""
        if self._scorer is None:
            return UNKNOWN
        own = self._scorer(scores[self._ranked])["auroc"]
        return (own.cross_fitted() if self._fitted else own).estimate(level)

    def recall(self, scores: np.ndarray, threshold: Threshold, level: float) -> Estimate:
        """Bound the share that is caught."""
        return self._rate(scores, self.test.positives, self._positives, threshold, level)[0]

    def rates(self, scores: np.ndarray, fpr: float, level: float) -> Rates:
        """Measure everything at one false-positive rate."""
        test, threshold = self.test, self.threshold(scores, fpr, level)
        recall = self._rate(scores, test.positives, self._positives, threshold, level)
        reached = self._rate(scores, test.negatives, self._negatives, threshold, level)
        # The controls' own rate at the true threshold is the chosen one, and needs no estimate.
        shown = reached[self._is_own]
        auroc = self.auroc(scores, level)
        return Rates(auroc, recall[0], shown, threshold.estimate, recall[1], reached[1])

    def _rate(
        self,
        scores: np.ndarray,
        rows: np.ndarray,
        units: Units | None,
        threshold: Threshold,
        level: float,
    ) -> tuple[Estimate, Estimate]:
        if units is None:
            return UNKNOWN, UNKNOWN
        shared = threshold.correlation(scores, rows, self.test.controls, self._units)
        return threshold.rates(scores[rows], units, level, fitted=self._fitted, correlation=shared)


def _units(sample: Sample, what: str, rows: np.ndarray) -> Units | None:
    """Return the units of some rows, if they are enough for an interval."""
    if sample.units.count(rows) >= N_FOLDS:
        require_groups(sample, what, rows)
        return sample.units.subset(rows)
    if rows.any():
        sample.caution(f"{what} has under {N_FOLDS} groups, which is too few for a rate.")
    return None


def measure(rows: ScoredRows, tests: list[Test], parameters: dict[str, Any]) -> xr.Dataset:
    """Return the result of `monitor`. ``parameters`` has its ``fpr`` and the side that it flags."""
    sample, data, level = rows.sample, rows.data, rows.sample.confidence_level
    sign, rates = (1 if parameters["flags"] == "above" else -1), np.atleast_1d(parameters["fpr"])
    by_layer = sign * np.atleast_2d(data["score"].transpose(..., "statement").to_numpy())
    measurers = [Measurer(sample, test, rows.fitted) for test in tests]
    labels = {"layer": data.get("layer"), "test": sample.datasets, "fpr": parameters["fpr"]}
    dims = {dim: np.asarray(own).tolist() for dim, own in labels.items() if np.ndim(own)}
    shape = tuple(map(len, dims.values()))

    def each(make: Callable[[Measurer, np.ndarray, float], Any], at: np.ndarray = rates) -> Any:
        return [[[make(one, row, rate) for rate in at] for one in measurers] for row in by_layer]

    def measured(at: float) -> dict[str, np.ndarray]:
        cells = np.array(each(lambda one, scores, rate: one.rates(scores, rate, at)), dtype=float)
        by_name = np.moveaxis(cells.reshape(*shape, len(Rates._fields), -1), -2, 0)
        named = dict(zip(Rates._fields, by_name, strict=True))
        if sign < 0:
            named["threshold"] = np.stack(-Estimate.stack(named["threshold"]), axis=-1)
        return named

    values = measured(level)
    # Bonferroni's level lets a reader pick the best layer afterwards.
    joint = measured(1 - (1 - level) / len(by_layer)) if len(by_layer) > 1 else values
    thresholds = np.array(each(lambda one, scores, rate: one.threshold(scores, rate, level)))
    _caution_about_controls(sample, tests, rates, thresholds)
    _caution_about_the_sign(sample, measurers, by_layer)

    def on_curve(one: Measurer, scores: np.ndarray, rate: float) -> Estimate:
        return one.recall(scores, one.threshold(scores, rate, level), level)

    along = (*(dim for dim in dims if dim != "fpr"), "roc_fpr")
    curves = np.reshape(each(on_curve, ROC_RATES), (*shape[: len(along) - 1], len(ROC_RATES), -1))
    extras = side_estimate("roc", along, curves)
    for name, key in (("effective_controls", "effective_size"), ("controls_needed",) * 2):
        extras[name] = (tuple(dims), np.reshape([getattr(t, key) for t in thresholds.flat], shape))
    extras |= {str(name): variable.variable for name, variable in data.data_vars.items()}
    coords: dict[str, Any] = {
        str(name): one for name, one in data.coords.variables.items() if name not in dims
    }
    coords |= _row_coords(sample, tests) | {"roc_fpr": ROC_RATES}
    coords |= {} if "fpr" in dims else {"fpr": parameters["fpr"]}
    probe = sample.origin.get("parameters", {})
    method = probe.get("probe", probe).get("method")
    recorded = parameters | {"pool": rows.pool, "method": method, "out_of_fold": rows.fitted}
    metrics = _metrics(values, joint, rows.fitted)
    result = make_result("monitor", metrics, dims, sample.provenance(coords, **recorded), extras)
    if OF_PROBE not in sample.origin:  # A threshold of the folds' probes is not that of the whole.
        return result.drop_vars(["direction", "intercept"], errors="ignore")
    return result.assign_attrs({OF_PROBE: sample.origin[OF_PROBE]})


def _metrics(
    values: dict[str, np.ndarray], joint: dict[str, np.ndarray], fitted: bool
) -> dict[str, Metric]:
    def bounds(name: str) -> dict[str, np.ndarray]:
        own = with_intervals(values[name])
        own["band_low"], own["band_high"] = Estimate.stack(joint[name]).interval
        if (as_set := values.get(f"{name}_as_set")) is not None:
            own["fitted_low"], own["fitted_high"] = Estimate.stack(as_set).interval
        return own

    whose = FOLD_PROBES if fitted else "these scores, on new groups"
    flagged = (
        f"the share of harmless rows flagged {_AT_THRESHOLD}; for the controls themselves, at the "
        "threshold as set"
    )
    beyond = "the score that the chosen share of new controls is beyond"
    return {
        "auroc": Metric(bounds("auroc"), whose, WILSON, null_value=CHANCE),
        "recall": Metric(bounds("recall"), f"the share caught {_AT_THRESHOLD}", _JOINED),
        "false_positive_rate": Metric(bounds("false_positive_rate"), flagged, _JOINED),
        "threshold": Metric(bounds("threshold"), beyond, _ORDER),
    }


def _row_coords(sample: Sample, tests: list[Test]) -> dict[str, Any]:
    coords = sample.sizes("test", [test.positives | test.negatives for test in tests])
    for name, side in (("to_catch", "positives"), ("harmless", "negatives")):
        coords[name] = ("statement", np.any([getattr(test, side) for test in tests], axis=0))
    for side in ("positives", "negatives", "controls"):
        coords[f"n_{side}"] = ("test", [int(getattr(test, side).sum()) for test in tests])
    return coords


def _caution_about_controls(
    sample: Sample, tests: list[Test], rates: np.ndarray, thresholds: np.ndarray
) -> None:
    """Say where the controls are too few, given (layer, test, rate) thresholds."""
    for number, test in enumerate(tests):
        for rate, own in zip(rates, thresholds[:, number].T, strict=True):
            short = [one for one in own if not one.is_bounded]
            if not (short and test.positives.any()):
                continue
            worst = max(short, key=lambda one: one.controls_needed)
            source = listing(sample.table["dataset"][test.controls].unique())
            where = f" in {len(short)} of {len(own)} layers" * (len(short) < len(own))
            sample.caution(
                f"There are too few controls in {source} for a false-positive rate of "
                f"{100 * rate:g}%: {test.controls.sum():,}, worth {worst.effective_size:,.0f} "
                f"independent ones. The recall's lower bound is therefore 0{where}. About "
                f"{worst.controls_needed:,} such controls are needed; add some with control= "
                "(--control), or raise fpr= (--fpr)."
            )


def _caution_about_the_sign(
    sample: Sample, measurers: list[Measurer], by_layer: np.ndarray
) -> None:
    sure = 1 - FALSE_ALARMS / (len(by_layer) * len(measurers))
    aurocs = Estimate.stack([one.auroc(scores, sure) for one in measurers for scores in by_layer])
    if (aurocs.high < CHANCE).any() and not (aurocs.low > CHANCE).any():
        sample.caution(
            "The scores rank the rows to catch below the harmless ones. If they run the other way, "
            "pass reverse=True (--reverse)."
        )
