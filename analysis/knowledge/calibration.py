"""Whether stated probabilities are right as often as they say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.limits import check_limits
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt
from ..engine.checks import require_groups
from ..engine.metrics import PAIRED_MEANS, SKEWED_T, WILSON, with_intervals, with_tests
from ..engine.options import Names, Seed, fill_docstring, resample_count
from ..engine.sample import Sample
from ..inputs.forecasts import Forecasts
from ..inputs.sources import Outcomes
from ..kernels.inference import probabilities
from ..kernels.inference.calibration_error import binned_errors, enough_draws, equal_count_bins
from ..kernels.inference.estimate import UNKNOWN
from ..kernels.inference.means import Mean
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.resampling import N_FOLDS
from ..kernels.inference.scores import CHANCE, Scorer
from ..kernels.inference.units import Units

NORM_BOUNDS = "bounds on a norm of the bins' gaps, from their group-robust covariance"
_BRACKET = "lower bound from a held-out isotonic fit, upper bound from the fit in sample"
#: Each metric's estimand and interval.
_METRICS = {
    "accuracy": ("the share of outcomes that are right; with options, of the top ones", WILSON),
    "ece": ("the mean absolute gap over these equal-count bins (Kadavath et al.)", NORM_BOUNDS),
    "rms": ("the root mean square of those gaps", NORM_BOUNDS),
    "brier": ("the mean squared error of the probability", WILSON),
    "miscalibration": ("what the best monotone map would take off the Brier score", _BRACKET),
    "discrimination": ("how far that map's Brier score is below a constant's", _BRACKET),
    "uncertainty": ("the Brier score of the best constant", WILSON),
    "log_loss": ("the mean log loss, in nats", f"the wider of {WILSON}, and {SKEWED_T}"),
    "auroc": ("how often a right prediction has a higher probability than a wrong one", WILSON),
    "share_above": ("the share of predictions above the threshold", WILSON),
    "accuracy_above": ("the accuracy of those", WILSON),
}
_NULLS = dict.fromkeys(("ece", "rms"), "every bin's true gap is 0 (Holm over splits)") | {
    "auroc": "the AUROC is 0.5 (two-sided score test; Holm over splits)"
}
_NULL_VALUES = {"auroc": CHANCE, "ece": 0, "rms": 0, "miscalibration": 0, "discrimination": 0}


@fill_docstring
def calibration(
    data: Outcomes,
    *,
    probability: Names = None,
    outcome: str = "correct",
    options: str | None = None,
    by: Names = None,
    n_bins: int = 10,
    threshold: float = 0.5,
    temperature_scaling: bool = False,
    temperature: float | None = None,
    datasets: Names = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Seed = 0,
) -> xr.Dataset:
    """Measure how well probabilities predict outcomes, and test whether they are calibrated.

    Estimands are those of new groups like these. The estimates of ``ece``, ``rms`` and the Brier
    score's split are the usual ones, which noise inflates; their intervals are for the true values.

    Parameters
    ----------
    data
        A store from `activations.elicit` or `activations.train_head`, a result of `p_ik`, a file,
        or a DataFrame. Without a ``group`` column, rows with one ``question`` form a group.
    probability
        The column of probabilities; by default the first of p_true, p_ik, probability and
        confidence. Several columns are a question's options, and ``outcome`` then holds the right
        one's letter or index. docs/calibration.md lists the tables that need neither.
    {outcome}
    options
        A column that is equal in the rows that are one question's options. Metrics are then those
        of the top prediction, and the reliability curve pools all options.
    by
        Columns to split by. A store of `elicit` is split by its formats or conditions, and its
        options are known.
    n_bins
        The number of bins, which hold equal numbers of rows.
    threshold
        The probability above which answers count for ``share_above`` and ``accuracy_above``.
    temperature_scaling
        First rescale each fold by the temperature that is best for the other folds.
    temperature
        First rescale every split by this temperature, such as the one that ``temperature_scaling``
        found on another task. Intervals take it as given, so fit it on other questions.
    {datasets, groups, confidence_level}
    n_resamples
        Draws for the test and the lower bounds; by default 4,000, and more with many splits.
    {rng}

    Returns
    -------
    xarray.Dataset
        The metrics that docs/calibration.md lists, over ``split`` if there is one; ``floor``,
        ``debiased`` and the test of calibration; the reliability and risk-coverage curves.

    Notes
    -----
    A bin's gap is its share of right answers less its mean probability. The expected calibration
    error, ``ece``, is the mean absolute gap. The Brier score, ``mean((p - y) ** 2)``, is split into
    ``miscalibration - discrimination + uncertainty`` by an isotonic fit (the CORP method).

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Dimitriadis, Gneiting and Jordan (2021). Stable reliability diagrams for probabilistic
    classifiers. PNAS 118(8).

    Examples
    --------
    Answers that are right 20 points less often than is claimed:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> p = rng.uniform(0.3, 1, 1000)
    >>> table = pd.DataFrame({"confidence": p, "correct": rng.random(1000) < p - 0.2})
    >>> result = analysis.calibration(table)
    >>> chosen = result.sel(metric=["ece", "auroc"])
    >>> analysis.summary(chosen)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
      metric  estimate  ci_low  ci_high
    0    ece      0.18    0.15     0.21
    1  auroc      0.73    0.69     0.76
    """
    rows = Forecasts.read(data, probability, outcome, options, by, datasets)
    n_draws = resample_count(n_resamples, enough_draws(len(rows.order)))
    check_limits(n_bins=n_bins)
    if n_bins < 1 or n_draws < 100 or not 0 <= threshold < 1:
        raise ProbestatsError(
            "n_bins must be at least 1, n_resamples at least 100, and threshold from 0 to below 1: "
            f"got {n_bins}, {n_draws} and {threshold}."
        )
    if temperature is not None and (temperature_scaling or not 0 < temperature < np.inf):
        raise ProbestatsError(
            f"temperature must be a number above 0, and takes the place of temperature_scaling: "
            f"got {temperature}{', and both' * temperature_scaling}."
        )
    sample = rows.predictions.sample(groups, confidence_level, rng)
    names = list(rows.order)
    if len(names) / (1 + n_draws) > 1 - confidence_level:
        sample.caution("With so few resamples no split can be significant. Raise n_resamples.")
    settings = Settings(n_bins, threshold, confidence_level, n_draws)
    parts = [
        _Part.of(sample, rows, name, temperature_scaling, temperature, settings) for name in names
    ]
    metrics = {}
    for name, words in _METRICS.items():
        values = _stacked([part.values[name] for part in parts])
        metrics[name] = Metric(values, *words, _NULLS.get(name, ""), _NULL_VALUES.get(name, np.nan))
    if len(parts) > 1:
        metrics |= _changes(sample, parts, names[0])
    if temperature_scaling:
        estimand = "the temperature that is best for all rows; above 1 is overconfidence"
        metrics["temperature"] = Metric(
            {"estimate": [p.temperature for p in parts]}, estimand, null_value=1
        )
    # Splits may have different numbers of bins, and pandas pads the shorter curves with NaN.
    extras: dict[str, Any] = {}
    for dim in ("bin", "point"):
        curves = pd.concat([pd.DataFrame(part.curves[dim]).T for part in parts])
        extras |= {n: (("split", dim), curves.loc[[n]].to_numpy(float)) for n in curves.index}
    provenance = sample.provenance(
        sample.sizes("split", [part.scored for part in parts]),
        **rows.parameters,
        **rows.predictions.describe(),
        n_bins=n_bins,
        threshold=threshold,
        temperature_scaling=temperature_scaling,
        **({} if temperature is None else {"temperature": temperature}),
        n_resamples=n_draws,
    )
    result = make_result("calibration", metrics, {"split": names}, provenance, extras)
    if rows.parameters["by"]:
        return result
    del result.attrs["labels"]["split"]
    return result.isel(split=0).drop_vars("split")


@dataclass(frozen=True)
class Settings:
    """How predictions are assessed."""

    n_bins: int
    threshold: float
    confidence_level: float
    n_draws: int


def assess(
    p: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    units: Units,
    settings: Settings,
    rng: np.random.Generator,
) -> dict[str, dict[str, Any]]:
    """Return each metric's estimate, bounds and further values.

    ``order`` ranks and bins the rows: ``p`` itself, unless each fold was rescaled apart.
    """
    above, level = order > settings.threshold, settings.confidence_level
    estimates = {
        "accuracy": probabilities.share(y, units, level),
        "brier": probabilities.brier(p, y, units).estimate(level),
        **probabilities.brier_split(
            p, order, y, units, probabilities.plain_folds(units, rng), level
        ),
        "log_loss": probabilities.log_loss(p, y, units, level),
        "share_above": probabilities.share(above.astype(float), units, level),
        "accuracy_above": UNKNOWN,
    }
    if above.any():
        estimates["accuracy_above"] = probabilities.share(y[above], units.subset(above), level)
    values: dict[str, dict[str, Any]] = {
        name: with_intervals(one) for name, one in estimates.items()
    }
    auroc = Scorer(y, units)(order)["auroc"].tested(level) if np.ptp(y) else UNKNOWN
    values["auroc"] = with_intervals(auroc) | {"pvalue": auroc.pvalue}
    bins = equal_count_bins(order, settings.n_bins)
    errors = binned_errors(p, y, bins, units, level, settings.n_draws, rng)
    return values | {name: dict(vars(error)) for name, error in errors.items()}


@dataclass(frozen=True)
class _Part:
    """One split's numbers."""

    #: The rows of the sample that are scored, and every row's probability.
    scored: np.ndarray
    p: np.ndarray
    y: np.ndarray
    values: dict[str, dict[str, Any]]
    #: By dimension, the curve's variables.
    curves: dict[str, dict[str, np.ndarray]]
    temperature: float

    @classmethod
    def of(
        cls,
        sample: Sample,
        rows: Forecasts,
        name: str,
        scale: bool,
        given: float | None,
        settings: Settings,
    ) -> _Part:
        members, level = rows.split == name, sample.confidence_level
        what = f"The split {excerpt(name)}" if name else rows.predictions.source
        require_groups(sample, what, members)
        units, p, y = sample.units.subset(members), rows.p[members], rows.y[members]
        top, questions = np.ones(len(p), dtype=bool), None
        if (rows.question[members] >= 0).all():
            questions = np.unique(rows.question[members], return_inverse=True)[1]
            ranked = np.lexsort([sample.rng("halves").random(len(p)), -p, questions])
            top[ranked[1:]] = np.diff(questions[ranked]) != 0
        temperature = probabilities.fit_temperature(p, y, questions) if scale else given
        # The folds' temperatures would break ties, and against their held-out outcomes. Lone
        # probabilities keep their order, so they are ranked as they came, and cuts are rescaled.
        order, of_cuts = p, None
        if temperature and questions is not None:
            order = probabilities.rescaled(p, temperature, questions)
        elif temperature:
            of_cuts, threshold = temperature, np.array(settings.threshold)
            unscaled = probabilities.rescaled(threshold, 1 / temperature, None) * (threshold > 0)
            settings = replace(settings, threshold=float(unscaled))
        if scale:
            folds = probabilities.plain_folds(units, sample.rng("folds"))
            p = probabilities.scale_out_of_fold(p, y, questions, folds)[0]
        elif temperature:
            p = probabilities.rescaled(p, temperature, questions)
        tops = units.subset(top)
        _caution(sample, what, p[top], y[top], tops)
        values = assess(p[top], order[top], y[top], tops, settings, sample.rng("bootstrap"))
        bins = probabilities.reliability(
            p, y, equal_count_bins(order, settings.n_bins), units, level
        )
        points = probabilities.risk_coverage(order[top], y[top], tops, level)
        coverage, cutoffs = points.n_rows / top.sum(), points.probability
        cutoffs = probabilities.rescaled(cutoffs, of_cuts, None) if of_cuts else cutoffs
        curves = {
            "bin": dict(
                bin_rows=bins.n_rows, predicted=bins.probability, **bins.rate.named("observed")
            ),
            "point": dict(cutoff=cutoffs, coverage=coverage, **points.rate.named("risk")),
        }
        scored, everywhere = members.copy(), rows.p.copy()
        scored[members], everywhere[members] = top, p
        return cls(scored, everywhere, rows.y, values, curves, temperature or np.nan)


def _caution(sample: Sample, what: str, p: np.ndarray, y: np.ndarray, units: Units) -> None:
    rarer = min(units.count(y == 0), units.count(y == 1))
    if not rarer:
        kind = "right" if y[0] else "wrong"
        sample.caution(f"{what}: every outcome is {kind}, so there is no AUROC.")
    elif rarer <= N_FOLDS:
        sample.caution(f"{what}: only {rarer} groups have the rarer outcome; the AUROC is rough.")
    if certain := int((np.abs(p - y) > 1 - probabilities.CLIP).sum()):
        sample.caution(
            f"{what}: {certain} predictions are certain and wrong, so the log loss is infinite. "
            f"It was computed with probabilities kept {probabilities.CLIP:g} from 0 and 1."
        )


def split_changes(
    values: Sequence[np.ndarray], masks: Sequence[np.ndarray], units: Units
) -> list[Mean]:
    """Return each later split's mean less the first's, paired as far as they share groups."""
    first, *others = (Mean.of(v, rows, units) for v, rows in zip(values, masks, strict=True))
    return [
        probabilities.with_resolution(
            other - first, min(rows, masks[0], key=np.sum), units, scale=2
        )
        for other, rows in zip(others, masks[1:], strict=True)
    ]


def _changes(sample: Sample, parts: list[_Part], first: str) -> dict[str, Metric]:
    masks, level = [part.scored for part in parts], sample.confidence_level
    return {
        f"{name}_change": Metric(
            with_tests(
                [UNKNOWN, *(m.tested(level) for m in split_changes(rows, masks, sample.units))]
            ),
            f"this split's {name} less that of {excerpt(first)}",
            PAIRED_MEANS,
            f"the splits have the same {name} (Holm over splits)",
            null_value=0,
        )
        for name, rows in (
            ("accuracy", [part.y for part in parts]),
            ("brier", [(part.p - part.y) ** 2 for part in parts]),
        )
    }


def _stacked(cells: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    values = {key: np.array([cell[key] for cell in cells], dtype=float) for key in cells[0]}
    return values | ({"pvalue_adjusted": holm(values["pvalue"])} if "pvalue" in values else {})
