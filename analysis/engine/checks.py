"""Refuse a sample that is too small or too one-sided for an analysis, or caution about it."""

from __future__ import annotations

import math

import numpy as np

from ...core.errors import ProbestatsError
from ...core.text.messages import excerpt
from ..kernels.inference.means import Mean
from ..kernels.inference.resampling import N_FOLDS
from .sample import Sample, StoreSample

#: Below these counts of groups, in all and in the rarer class, the audit does not vouch for the
#: intervals.
FEW_GROUPS, FEW_IN_CLASS = 12, 6
LEAST_IN_CLASS = 3
_UNLIKE_RATES = 0.1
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


def require_classes(sample: Sample, what: str, rows: np.ndarray | None = None) -> None:
    """Refuse a mask of rows on which a probe cannot be fitted and scored."""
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
    classes = (sample.y == value for value in (0, 1))
    return [sample.units.count(members if rows is None else members & rows) for members in classes]


def require_trainable(sample: Sample, what: str, masks: np.ndarray) -> None:
    """Refuse (fit, row) training masks of which one lacks a class."""
    if not all((masks & (sample.y == value)).any(axis=1).all() for value in (0, 1)):
        raise ProbestatsError(
            f"{what} has too few groups (by {sample.unit}) of one class: holding a fold out "
            "leaves none to train on. Add statements, or choose a finer unit with groups=."
        )


def require_centrable(sample: StoreSample) -> None:
    """Refuse to centre a data set of one class, which would erase what marks that class."""
    for name in sample.datasets if sample.center == "dataset" else ():
        if not sample.target.varies(sample.mask(name)):
            raise ProbestatsError(
                f"{excerpt(name)} has one class only, so centring it on its own mean would "
                "erase the target. Pass center='train' (--center train), or leave it out."
            )


def require_probeable(sample: StoreSample) -> None:
    """Refuse a sample on which one probe for all its data sets cannot be cross-validated."""
    what = f"The selection ({', '.join(map(repr, sample.datasets))})"
    require_classes(sample, what)
    require_trainable(sample, what, sample.splits.train)
    require_centrable(sample)
    rates = np.bincount(sample.dataset_codes, sample.y) / np.bincount(sample.dataset_codes)
    if np.ptp(rates) <= _UNLIKE_RATES or np.isin(rates, (0, 1)).all():
        return
    most, least = (
        Mean.of(sample.y, sample.dataset_codes == code, sample.units)
        for code in (rates.argmax(), rates.argmin())
    )
    if (most - least).pvalue() * math.comb(len(rates), 2) < FALSE_ALARMS:
        sample.caution(
            f"The pooled data sets have the target in {rates.min():.0%} to {rates.max():.0%} of "
            "their rows, so a probe can score well just by telling them apart. Probe them singly."
        )
