"""Bind a probing method, named or given as an estimator, to the rows of a sample."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from ...core.cells import binary
from ...core.errors import ProbestatsError, check_choice
from ...core.methods import METHODS, Traits
from ...core.schema import UNLABELLED
from .. import estimators
from ..engine.parallel import FACTORISING, STREAMING, Footprint
from ..engine.sample import StoreSample
from ..estimators import FAULTS, Design, LinearProbe
from ..kernels.learners.base import Learner
from ..kernels.learners.sklearn_adapter import ForeignEstimator


@dataclass(frozen=True)
class Method:
    """A probing method: its estimator, and what it declares that it needs and can do."""

    estimator: Any
    traits: Traits

    @classmethod
    def of(cls, method: Any) -> Method:
        """Resolve a name or a scikit-learn classifier."""
        if isinstance(method, str):
            check_choice("method", method, METHODS)
            method = getattr(estimators, METHODS[method].estimator)()
        if not (isinstance(method, BaseEstimator) and is_classifier(method)):
            raise ProbestatsError(
                f"method must be one of {', '.join(METHODS)}, or an instance of a scikit-learn "
                f"classifier: got {method!r}."
            )
        kind = type(method).__name__
        traits = getattr(
            method, "_traits", Traits(kind, kind, "your own classifier", n_shuffles=20)
        )
        # A user's subclass can do what its parent can, under its own name.
        return cls(method, traits if traits.estimator == kind else replace(traits, name=kind))

    @property
    def footprint(self) -> Footprint:
        """What one layer takes of memory."""
        return STREAMING if self.traits.streams else FACTORISING

    def record(self) -> dict[str, str]:
        """Return the parameters that a result keeps."""
        return {"method": self.traits.name, "estimator": " ".join(repr(self.estimator).split())}

    def bind(self, sample: StoreSample, rows: np.ndarray | None = None) -> Callable[[Any], Learner]:
        """Return a function from the activations of ``rows`` (by default all) to a learner."""
        rows = np.ones(len(sample.y), dtype=bool) if rows is None else rows
        splits, datasets = sample.splits.within(rows), sample.dataset_codes[rows]
        if not isinstance(self.estimator, LinearProbe):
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
        lost = self.traits.needs_negations and _centring_erases(sample, negated, datasets)
        if lost:
            sample.caution(
                "Centring each data set erases the polarity direction, so "
                f"{self.traits.name.upper()} uses the general truth direction alone. For its "
                "authors' method, pass center='train' (--center train)."
            )
        if self.traits.needs_pairs:
            cells = np.unique(sample.units.codes[rows], axis=0, return_inverse=True)[1]
            pairs = _contrast_pairs(cells, datasets, sample.y[rows], negated)
        design = Design(splits, datasets, negated, pairs, shows_polarity=not lost)
        return partial(self.estimator._learner, design=design)


def note_faults(sample: StoreSample, details: list[dict[str, np.ndarray]]) -> None:
    """Caution if any layer's `Fits.details` say that a fit went wrong."""
    for name, message in FAULTS.items():
        sample.caution_about_layers([np.any(one.get(name, False)) for one in details], message)


def _centring_erases(sample: StoreSample, negated: np.ndarray | None, datasets: np.ndarray) -> bool:
    """Say whether there are two polarities, and centring gives them the same mean."""
    if sample.center != "dataset" or negated is None or not np.ptp(negated):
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
