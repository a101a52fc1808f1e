"""Bind a probing method, named or given as an estimator, to the rows of a sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import get_tags

from ...core.cells import binary
from ...core.errors import ProbestatsError, check_choice
from ...core.methods import ALL_METHODS, BINARY, CONTINUOUS, MULTICLASS, RIDGE, Traits
from ...core.schema import UNLABELLED
from .. import estimators
from ..engine.parallel import FACTORISING, STREAMING, Footprint
from ..engine.sample import Sample, StoreSample
from ..estimators import FAULTS, Design, LinearProbe, RidgeProbe
from ..kernels.inference.resampling import Splits
from ..kernels.learners.base import Learner
from ..kernels.learners.sklearn_adapter import ForeignEstimator
from ..kernels.learners.standardized import Standardized


@dataclass(frozen=True)
class Method:
    """A probing method: its estimator, and what it declares that it needs and can do."""

    estimator: Any
    traits: Traits
    standardize: bool = False

    @classmethod
    def of(cls, method: Any, standardize: bool = False, kind: str = BINARY) -> Method:
        """Resolve a name or a scikit-learn estimator, for a ``kind`` of target."""
        if isinstance(method, str):
            check_choice("method", method, ALL_METHODS)
            named = RIDGE if (method, kind) == ("mass_mean", CONTINUOUS) else ALL_METHODS[method]
            method = getattr(estimators, named.estimator)()
        traits = _traits(method)
        if kind not in traits.kinds:
            able = [name for name, other in ALL_METHODS.items() if kind in other.kinds]
            raise ProbestatsError(
                f"The target is {kind}, and {traits.name} is for {' or '.join(traits.kinds)} ones. "
                f"Use {', '.join(able)} or a scikit-learn "
                f"{'regressor' if kind == CONTINUOUS else 'classifier'}; or pass another kind=."
            )
        if kind == MULTICLASS:
            traits = replace(traits, n_resamples=Traits.n_resamples)
        if standardize or kind != BINARY:
            # Resamples keep the scale, so they would understate how the direction varies.
            traits = replace(traits, streams=False, unbiased_direction=False, has_cone=False)
        return cls(method, traits, standardize)

    @property
    def footprint(self) -> Footprint:
        """What one layer takes of memory."""
        return STREAMING if self.traits.streams else FACTORISING

    def record(self) -> dict[str, Any]:
        """Return the parameters that a result keeps."""
        named = {"method": self.traits.name, "estimator": " ".join(repr(self.estimator).split())}
        return {**named, "standardize": True} if self.standardize else named

    def learnable(self, sample: StoreSample, masks: Sequence[np.ndarray] = ()) -> StoreSample:
        """Undo a centring that would erase what the method learns from any mask, or from all rows.

        TTPD would fit its polarity direction to rounding noise.
        """
        if not (self.traits.needs_negations and sample.center == "dataset"):
            return sample
        masks = masks or [np.ones(len(sample.y), dtype=bool)]
        if not any(_polarity_is_in_the_means(sample, rows) for rows in masks):
            return sample
        sample.caution(
            f"Centring each data set would erase the polarity direction of "
            f"{self.traits.name.upper()}. As in its paper, only the general truth direction is "
            "fitted to centred data sets, which is what center='train' (--center train) asks for."
        )
        uncentred = replace(sample.activations, center_within=None)
        return replace(sample, center="train", activations=uncentred)

    def bind(self, sample: Sample, rows: np.ndarray | None = None) -> Callable[[Any], Learner]:
        """Return a function from the activations of ``rows`` (by default all) to a learner."""
        make = self._bind(sample, np.ones(len(sample.y), dtype=bool) if rows is None else rows)
        return partial(Standardized, make=make) if self.standardize else make

    def on_tokens(self, x: Any, splits: Splits, weights: np.ndarray) -> Learner:
        """Return the learner of tokens, or of their means, which count by their ``weights``."""
        design = Design(splits, np.zeros(len(weights), dtype=int), weights=weights)
        make: Callable[[Any], Learner] = partial(self.estimator._learner, design=design)
        return Standardized(x, make) if self.standardize else make(x)

    def _bind(self, sample: Sample, rows: np.ndarray) -> Callable[[Any], Learner]:
        splits, datasets = sample.splits.within(rows), sample.dataset_codes[rows]
        if not _has_learner(self.estimator):
            return lambda x: ForeignEstimator(x, splits, self.estimator, sample.seed or 0)
        negated = pairs = None
        if self.traits.needs_negations or self.traits.needs_pairs:
            negated = _negated(sample.table[rows])
        if self.traits.needs_negations and (negated is None or not np.ptp(negated)):
            sample.caution(
                f"{self.traits.name.upper()} was trained on one polarity, where it cannot separate "
                "truth from polarity. Train on statements and their negations, marked by a "
                "'negated' column."
            )
        if self.traits.needs_pairs:
            cells = np.unique(sample.units.codes[rows], axis=0, return_inverse=True)[1]
            pairs = _contrast_pairs(cells, datasets, sample.y[rows], negated)
        groups = None if sample.units.crossed else sample.units.codes[rows, 0]
        design = Design(
            splits, datasets, negated, pairs, None, len(sample.target.class_names), groups
        )
        return partial(self.estimator._learner, design=design)


def _traits(estimator: Any) -> Traits:
    is_estimator = isinstance(estimator, BaseEstimator)
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise ProbestatsError(
            f"method must be one of {', '.join(ALL_METHODS)}, or an instance of a scikit-learn "
            f"classifier or regressor: got {estimator!r}."
        )
    name, kinds = type(estimator).__name__, [CONTINUOUS]
    if is_classifier(estimator):
        kinds = [BINARY, *[MULTICLASS] * get_tags(estimator).classifier_tags.multi_class]
    traits = Traits(name, name, "your own estimator", n_shuffles=20, kinds=tuple(kinds))
    if _has_learner(estimator):
        # A user's subclass can do what its parent can, under its own name.
        traits = getattr(estimator, "_traits", traits)
    return traits if traits.estimator == name else replace(traits, name=name)


def _has_learner(estimator: Any) -> bool:
    """Say whether our kernels compute what it does: a subclass may fit or score in its own way."""
    return any(
        isinstance(estimator, base)
        and all(getattr(type(estimator), name) is getattr(base, name) for name in ("fit", scoring))
        for base, scoring in ((LinearProbe, "decision_function"), (RidgeProbe, "predict"))
    )


def note_faults(sample: StoreSample, details: list[dict[str, np.ndarray]]) -> None:
    """Caution if any layer's `Fits.details` say that a fit went wrong."""
    for name, message in FAULTS.items():
        sample.caution_about_layers([np.any(one.get(name, False)) for one in details], message)


def _polarity_is_in_the_means(sample: StoreSample, rows: np.ndarray) -> bool:
    """Say whether the rows have both polarities, and each of their data sets has only one."""
    negated, datasets = _negated(sample.table[rows]), sample.dataset_codes[rows]
    if negated is None or not np.ptp(negated):
        return False
    return not any(np.ptp(negated[datasets == code]) for code in np.unique(datasets))


def _negated(table: pd.DataFrame) -> np.ndarray | None:
    if "negated" not in table:
        return None
    values, _ = binary(table["negated"])
    return np.where(values == UNLABELLED, 0, values).astype(int)


def _contrast_pairs(
    group: np.ndarray, datasets: np.ndarray, y: np.ndarray, negated: np.ndarray | None
) -> np.ndarray | None:
    """Pair a group's k-th plain row with its k-th negated one; failing that, neighbours in it.

    Labels only confirm that the rows of a pair are opposed; they never order it.
    """
    order = pd.Series(group).groupby([group, datasets]).cumcount()
    candidates = [(datasets, order.to_numpy() // 2, np.zeros_like(group))]
    if negated is not None:
        rank = pd.Series(group).groupby([group, negated]).cumcount().to_numpy()
        candidates.insert(0, (np.zeros_like(group), rank, negated))
    for block, position, side in candidates:
        keys = np.column_stack([group, block, position])
        _, pair, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        rows = np.lexsort([side, pair])
        rows = rows[sizes[pair[rows]] == 2].reshape(-1, 2)
        if 4 * len(rows) >= len(y) and (y[rows].sum(axis=1) == 1).all():
            return np.asarray(rows)
    return None
