"""What a probe predicts, and all that depends on its kind: strata, permutations and metrics."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, binary
from ...core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ...core.schema import UNLABELLED
from ..kernels.inference import resampling
from ..kernels.inference.differences import Difference
from ..kernels.inference.scores import CHANCE, METRICS, Scorer
from ..kernels.inference.units import Units
from ..kernels.targets.class_scores import ClassScorer
from ..kernels.targets.number_scores import NumberDifference, NumberScorer
from ..kernels.targets.trading import traded

#: A continuous target is cut into this many ranges, of which every fold gets like shares.
_RANGES = 5
#: So many permutations show whether they move the values half as far as a plain shuffle does.
_INSPECTED = 50


@dataclass(frozen=True)
class Target:
    """A two-valued column. Its subclasses are the other kinds of target."""

    name: str
    #: For each row 1, 0, or `UNLABELLED`.
    values: np.ndarray
    #: The column's own words for 0 and for 1.
    class_names: tuple[str, ...] = ("0", "1")
    #: The word that was chosen to count as 1; "1" if the column holds truth values.
    positive: str = "1"

    kind: ClassVar[str] = BINARY
    #: What bounds the paired difference of two of its scores.
    difference: ClassVar[type[Difference]] = Difference

    @staticmethod
    def of_column(name: str, column: pd.Series) -> Target:
        """Read a column, and refuse one with more than two values."""
        values, positive = binary(column)
        words = dict(zip(values[::-1], column.iloc[::-1], strict=True))
        names = as_text(words.get(0, 0)), as_text(words.get(1, 1))
        return Target(name, values, names, positive)

    @staticmethod
    def of_result(result: xr.Dataset) -> Target:
        """Return the target of the rows that a result has scored."""
        given = result.attrs["parameters"]
        kind = {MULTICLASS: Classes, CONTINUOUS: Numbers}.get(target_kind(result.attrs), Target)
        names = tuple(given.get("class_names", kind.class_names))
        return kind(given["target"], result["target"].to_numpy(), names, given.get("positive", "1"))

    @property
    def null_values(self) -> Mapping[str, float]:
        """The metrics of predictions, each with its value for a probe that knows nothing."""
        return dict.fromkeys(METRICS, CHANCE)

    @property
    def labelled(self) -> np.ndarray:
        """Mark the rows that have a value."""
        return np.asarray(self.values != UNLABELLED)

    @property
    def prediction_axes(self) -> dict[str, list[str]]:
        """The dimensions, with their labels, that one row's prediction has."""
        return {}

    def subset(self, rows: np.ndarray) -> Target:
        """Return the target on the rows of a mask."""
        return replace(self, values=self.values[rows])

    def centred(self, datasets: np.ndarray) -> Target:
        """Return what is left to predict once each data set's activations are centred."""
        return self

    def varies(self, rows: np.ndarray) -> bool:
        """Say whether the rows of a mask differ, so that there is something to predict."""
        return bool(np.ptp(self.values[rows]))

    def indicators(self) -> np.ndarray:
        """Return (row, column) numbers that stand for the target, with a spread like a label's."""
        return self.values[:, None]

    def strata(self, datasets: np.ndarray) -> np.ndarray:
        """Code the kinds of row that every fold should have in like shares."""
        return np.asarray(2 * datasets + (self.values == 1))

    def permutations(
        self,
        units: Units,
        datasets: np.ndarray,
        splits: resampling.Splits,
        n_draws: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Return (draw, row) values: the real ones, then permutations that all splits can fit."""
        draws = resampling.permutations(self.values, units, datasets, splits, n_draws, rng)
        draws = np.concatenate([self.values[None], draws])
        return np.asarray(draws[resampling.trainable(draws, splits)])

    def scrambled(
        self, draws: np.ndarray, units: Units, datasets: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Take from (draw, row) permutations any pattern that they keep inside the groups."""
        return draws

    def is_shuffled_by(self, draws: np.ndarray, datasets: np.ndarray) -> bool:
        """Say whether (draw, row) permutations are worth refitting a probe to."""
        return True

    def shuffles_inside(self, units: Units, datasets: np.ndarray) -> bool:
        """Say whether `permutations` takes the rows of some group to be exchangeable."""
        return resampling.shuffles_inside(self.values, units, datasets)

    def scorer(self, units: Units) -> Scorer:
        """Return what scores predictions of these rows by the target's metrics."""
        return Scorer(self.values, units)

    def record(self) -> dict[str, Any]:
        """Return the parameters that a result keeps."""
        return {"target": self.name, "positive": self.positive, "class_names": self.class_names}


@dataclass(frozen=True)
class _Traded(Target):
    """A target that is permuted by letting like groups trade all their values."""

    def permutations(
        self,
        units: Units,
        datasets: np.ndarray,
        splits: resampling.Splits,
        n_draws: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        draws = traded(self.values, units, datasets, splits, n_draws, rng)
        draws = np.concatenate([self.values[None], draws])
        usable = [resampling.can_fit(np.array(True), draws[:, rows]) for rows in splits.train]
        return np.asarray(draws[np.all(usable, axis=0)])

    def is_shuffled_by(self, draws: np.ndarray, datasets: np.ndarray) -> bool:
        # Groups that are all unlike cannot trade, and those alike row by row do so in vain.
        plain = self.values.copy()
        varied = any(self.varies(datasets == code) for code in np.unique(datasets))
        order = np.lexsort([np.random.default_rng(0).random(len(plain)), datasets * varied])
        plain[np.argsort(datasets * varied, kind="stable")] = self.values[order]
        moved = [self._distance(values) for values in draws[1:_INSPECTED]]
        return bool(moved and np.mean(moved) > self._distance(plain) / 2)

    def scrambled(
        self, draws: np.ndarray, units: Units, datasets: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        cells, shuffled = units.codes[:, 0] * (datasets.max() + 1) + datasets, np.empty_like(draws)
        order = np.argsort(cells + rng.random(draws.shape) / 2, axis=1)
        shuffled[:, np.argsort(cells, kind="stable")] = np.take_along_axis(draws, order, axis=1)
        return shuffled

    def _distance(self, other: np.ndarray) -> float:
        return float(np.mean(other != self.values))

    def shuffles_inside(self, units: Units, datasets: np.ndarray) -> bool:
        return False


@dataclass(frozen=True)
class Classes(_Traded):
    """Three or more classes. A value is a position in ``class_names``, or `UNLABELLED`."""

    kind: ClassVar[str] = MULTICLASS

    @property
    def null_values(self) -> Mapping[str, float]:
        """The share of the largest class, and one over the number of classes."""
        sizes = np.bincount(self.values[self.labelled], minlength=1)
        return {
            "accuracy": sizes.max() / sizes.sum() if sizes.any() else np.nan,
            "balanced_accuracy": 1 / len(self.class_names),
        }

    @property
    def prediction_axes(self) -> dict[str, list[str]]:
        """Every class has a score."""
        return {"class_name": list(self.class_names)}

    def indicators(self) -> np.ndarray:
        """Mark each class in a column."""
        return np.asarray(self.values[:, None] == np.arange(len(self.class_names)))

    def strata(self, datasets: np.ndarray) -> np.ndarray:
        """Code each class of each data set."""
        return np.asarray(len(self.class_names) * datasets + self.values.clip(0))

    def scorer(self, units: Units) -> Scorer:
        """Score by accuracy and balanced accuracy."""
        return ClassScorer(self.values, units, len(self.class_names))

    def record(self) -> dict[str, Any]:
        """Return the parameters that a result keeps."""
        return {"target": self.name, "kind": self.kind, "class_names": self.class_names}


@dataclass(frozen=True)
class Numbers(_Traded):
    """A continuous column. A value is a float, which is NaN where the row has none."""

    class_names: tuple[str, ...] = ()

    kind: ClassVar[str] = CONTINUOUS
    difference: ClassVar[type[Difference]] = NumberDifference

    @property
    def null_values(self) -> Mapping[str, float]:
        """Both metrics are 0 for a probe that always gives the mean."""
        return dict.fromkeys(NumberScorer.metrics, 0.0)

    @property
    def labelled(self) -> np.ndarray:
        """Mark the rows that have a value."""
        return np.asarray(~np.isnan(self.values))

    def centred(self, datasets: np.ndarray) -> Target:
        """Subtract each data set's mean, of which centred activations know nothing."""
        by_dataset = pd.Series(self.values).groupby(datasets)
        return replace(self, values=self.values - by_dataset.transform("mean").to_numpy())

    def _distance(self, other: np.ndarray) -> float:
        return float(np.mean((other - self.values) ** 2))

    def indicators(self) -> np.ndarray:
        """Scale the values to the spread of a balanced label."""
        return np.asarray(self.values[:, None] / (2 * self.values.std()))

    def strata(self, datasets: np.ndarray) -> np.ndarray:
        """Code ranges of the values, with equally many rows in each, in each data set."""
        edges = np.nanquantile(self.values, np.arange(1, _RANGES) / _RANGES)
        return np.asarray(_RANGES * datasets + np.searchsorted(edges, self.values))

    def scorer(self, units: Units) -> Scorer:
        """Score by R² and Spearman's correlation."""
        return NumberScorer(self.values, units)

    def record(self) -> dict[str, Any]:
        """Return the parameters that a result keeps."""
        return {"target": self.name, "kind": self.kind}
