"""Refuse a sample that is too small or too one-sided for an analysis, or caution about it."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from ...core.errors import ProbestatsError
from ...core.methods import BINARY, CONTINUOUS, MULTICLASS
from ...core.text.messages import excerpt, listing
from ..kernels.inference.means import Mean
from ..kernels.inference.resampling import N_FOLDS, can_fit
from .sample import Sample, StoreSample

#: Below these counts of groups, in all and in the rarer class, the audit does not vouch for the
#: intervals.
FEW_GROUPS, FEW_IN_CLASS = 12, 6
LEAST_IN_CLASS = 3
_UNLIKE_RATES = 0.1
#: Numbers are heavy-tailed if their variance lies in less than one in this many groups.
_HEAVY_TAILS = 8
#: The level of the tests behind warnings, which must seldom fire on noise.
FALSE_ALARMS = 0.002


def require_groups(sample: Sample, what: str, rows: np.ndarray | None = None) -> None:
    """Refuse too few groups for an interval in a mask of rows, and caution about few."""
    count = sample.units.n_units if rows is None else sample.units.count(rows)
    if count < N_FOLDS:
        raise ProbestatsError(
            f"{what} has {count} group{'s' * (count != 1)} (by {sample.unit}), and intervals "
            f"need at least {N_FOLDS}. Add statements, or choose a finer unit with groups= "
            "(--group)."
        )
    units = sample.units if rows is None else sample.units.subset(rows)
    effective = units.degrees_of_freedom(np.ones(units.n_rows)) + 1
    if effective < FEW_GROUPS - 1e-9:
        sample.caution(
            f"{what} has {count} groups (by {sample.unit}), worth {effective:.0f} of equal size. "
            f"Intervals are only shown to hold from {FEW_GROUPS}; treat these as rough."
        )


def require_target(
    sample: Sample, what: str, rows: np.ndarray | None = None, *, trains: bool = True
) -> None:
    """Refuse a mask of rows on which a probe for any kind of target cannot be fitted and scored.

    Rows on which nothing ``trains`` need not have every one of many classes.
    """
    target, rows = sample.target, np.ones(len(sample.y), dtype=bool) if rows is None else rows
    if target.kind == BINARY:
        return require_classes(sample, what, rows)
    if not (rows.any() and target.varies(rows)):
        raise ProbestatsError(
            f"{what} has one value of {excerpt(target.name)} only, so there is nothing to predict. "
            "Add statements or data sets with other values."
        )
    require_groups(sample, what, rows)
    if target.kind == MULTICLASS:
        return _require_many_classes(sample, what, rows, trains)
    return _require_spread(sample, what, rows)


def _require_many_classes(sample: Sample, what: str, rows: np.ndarray, trains: bool) -> None:
    names, counts = (
        np.array(sample.target.class_names, object),
        np.array(class_counts(sample, rows)),
    )
    counted = trains | (counts > 0)

    def rare(least: int) -> str:
        return (
            f"{what} has {listing(names[counted & (counts < least)], 6)} of "
            f"{excerpt(sample.target.name)} in fewer than {least} groups"
        )

    if (counts >= LEAST_IN_CLASS).sum() < (len(counts) if trains else 2):
        raise ProbestatsError(
            f"{rare(LEAST_IN_CLASS)}, which is too few for a class. Add statements; or merge those "
            "classes, or leave their cells empty, in a new column (probestats add-columns)."
        )
    if counts[counted].min() < FEW_IN_CLASS:
        sample.caution(f"{rare(FEW_IN_CLASS)}; treat its intervals as rough.")
    if len(alike := names[pd.Series(names).str.casefold().duplicated(keep=False)]):
        sample.caution(
            f"The classes {listing(alike)} differ only in letter case, and were kept apart."
        )


def _require_spread(sample: Sample, what: str, rows: np.ndarray) -> None:
    """Refuse numbers that vary in a few groups only, and caution if a few hold their variance."""
    y, units, name = sample.y[rows], sample.units.subset(rows), excerpt(sample.target.name)
    if (count := units.count(y != np.median(y))) < LEAST_IN_CLASS:
        raise ProbestatsError(
            f"{what} has one value of {name} in all but {count} of its groups, and needs "
            f"{LEAST_IN_CLASS} that differ. Add statements with other values."
        )
    squares = units.sums(((y - y.mean()) / np.ptp(y)) ** 2)
    # A normal target spreads its variance over a third of its groups, by this measure.
    worth = squares.sum() ** 2 / (squares @ squares)
    if worth < min(FEW_GROUPS, units.n_units / _HEAVY_TAILS):
        sample.caution(
            f"{what} has most of the variance of {name} in about {worth:.0f} of its groups, so R² "
            "is about those; treat its interval as rough. Go by Spearman's correlation, or take "
            "the logarithm."
        )


def require_classes(sample: Sample, what: str, rows: np.ndarray | None = None) -> None:
    """Refuse a mask of rows on which a probe for two classes cannot be fitted and scored."""
    target, counts = excerpt(sample.target.name), class_counts(sample, rows)
    if not min(counts):
        raise ProbestatsError(
            f"{what} has one class only: {target} is {int(counts[1] > 0)} wherever it is "
            "given. A probe needs both; add statements or data sets of the other class."
        )
    require_groups(sample, what, rows)
    rare = f"{what} has {target} = {int(np.argmin(counts))} in only {min(counts)} of its groups"
    if min(counts) < LEAST_IN_CLASS:
        raise ProbestatsError(f"{rare}, and needs {LEAST_IN_CLASS}. Add statements of that class.")
    if min(counts) < FEW_IN_CLASS:
        sample.caution(f"{rare}; treat its intervals as rough.")


def class_counts(sample: Sample, rows: np.ndarray | None = None) -> list[int]:
    """Count the groups that have each class, in a mask of rows."""
    classes = (sample.y == value for value in range(len(sample.target.class_names)))
    return [sample.units.count(members if rows is None else members & rows) for members in classes]


def require_trainable(sample: Sample, what: str, masks: np.ndarray) -> None:
    """Refuse (fit, row) training masks of which one lacks a class."""
    if not can_fit(masks, sample.y).all():
        raise ProbestatsError(
            f"{what} has too few groups (by {sample.unit}) of one {_value(sample)}: holding a "
            "fold out leaves none to train on. Add statements, or choose a finer unit with groups=."
        )


def require_centrable(sample: StoreSample) -> None:
    """Refuse to centre a data set of one class, which would erase what marks that class."""
    for name in sample.datasets if sample.center == "dataset" else ():
        if not sample.target.varies(sample.mask(name)):
            raise ProbestatsError(
                f"{excerpt(name)} has one {_value(sample)} only, so centring it on its own mean "
                "would erase the target. Pass center='train' (--center train), or leave it out."
            )
    if sample.center == "dataset" and sample.target.kind == MULTICLASS and _unlike(sample):
        sample.caution(
            "The data sets have the classes in unlike shares, so centring each on its own mean "
            "moves the same class to different places. Pass center='train' (--center train)."
        )


def _value(sample: Sample) -> str:
    return "value" if sample.target.kind == CONTINUOUS else "class"


def require_probeable(sample: StoreSample) -> None:
    """Refuse a sample on which one probe for all its data sets cannot be cross-validated."""
    what = f"The selection ({', '.join(map(repr, sample.datasets))})"
    require_target(sample, what)
    require_trainable(sample, what, sample.splits.train)
    require_centrable(sample)
    if rates := _unlike(sample):
        how = f"differ in {excerpt(sample.target.name)}"
        if sample.target.kind == BINARY:
            how = f"have the target in {rates[0]:.0%} to {rates[1]:.0%} of their rows"
        sample.caution(
            f"The pooled data sets {how}, so a probe can score well just by telling them apart. "
            "Probe them singly."
        )


def _unlike(sample: Sample) -> tuple[float, float] | None:
    """Return the least and most of the data sets' means of the target, if they surely differ."""
    codes, target = sample.dataset_codes, sample.target
    if not (codes.any() and any(target.varies(codes == code) for code in np.unique(codes))):
        return None
    indicators = target.indicators().T * 1.0
    by_column = np.array([np.bincount(codes, own) for own in indicators]) / np.bincount(codes)
    chosen = np.ptp(by_column, axis=1).argmax()
    rates, tests = by_column[chosen], math.comb(codes.max() + 1, 2) * len(indicators)
    most, least = (
        Mean.of(indicators[chosen], codes == code, sample.units)
        for code in (rates.argmax(), rates.argmin())
    )
    is_unlike = np.ptp(rates) > _UNLIKE_RATES and (most - least).pvalue() * tests < FALSE_ALARMS
    return (rates.min(), rates.max()) if is_unlike else None
