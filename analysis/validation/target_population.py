"""A finite population with many classes or a continuous target, and the truth about its probes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.methods import CONTINUOUS
from ..engine.target import Classes, Numbers, Target
from ..kernels.learners.base import Fits
from .draws import Request
from .population import draw_groups
from .simulate import draw
from .worlds import World

#: A simulated population has this many times its world's rows.
_TIMES = 20
#: The share of the signal in each simulated layer, the audited one first.
_LAYERS = (1.0, 0.95, 0.5)
#: The share of a simulated number's variance that no activation carries.
_UNEXPLAINED = 0.2
#: A simulated world gets one class for so many groups, and from 3 to 8 classes.
_GROUPS_PER_CLASS = 16


class Drawn(NamedTuple):
    """The groups of one trial."""

    y: np.ndarray
    group: np.ndarray
    #: (layer, row, feature) activations: the rows' own, and some that the target has no part in.
    x: np.ndarray
    unrelated: np.ndarray


@dataclass(frozen=True)
class TargetPopulation:
    """Rows whose own values are the truth. A sample has ``n_groups`` of their groups."""

    kind: str
    #: (layer, row, feature) activations: the audited layer, and then its nearest neighbours.
    x: np.ndarray
    #: Numbers, or classes that are counted from 0.
    y: np.ndarray
    group: np.ndarray
    n_groups: int
    #: Another topic, with the same kind of target, to transfer to.
    other: TargetPopulation | None = None

    @classmethod
    def of_world(cls, world: World, rng: np.random.Generator, kind: str) -> TargetPopulation:
        """Simulate two topics, whose directions have the world's cosine."""
        n_classes = int(np.clip(world.n_groups // _GROUPS_PER_CLASS, 3, 8))
        shape = (2, 1 if kind == CONTINUOUS else n_classes, world.width)
        effects = rng.standard_normal(shape) * np.sqrt(world.variances())
        effects[..., 0] *= world.spectrum != "spike"
        effects *= world.signal / 2 / np.linalg.norm(effects, axis=2, keepdims=True)
        effects[1] = world.cosine * effects[0] + np.sqrt(1 - world.cosine**2) * effects[1]
        first, second = (cls._planted(world, rng, kind, own) for own in effects)
        return replace(first, other=second)

    @classmethod
    def _planted(
        cls, world: World, rng: np.random.Generator, kind: str, effects: np.ndarray
    ) -> TargetPopulation:
        larger = replace(world, rows=_TIMES * world.rows)
        store = draw(larger, Request("label", null=True, profile=_LAYERS), rng).store
        group = pd.factorize(store["group"].to_numpy())[0]
        # Rows that would share a label share the target; those that would not may still be alike.
        cell = 2 * group + store["label"].to_numpy()
        if kind == CONTINUOUS:
            shares = np.sqrt([world.shared, 1 - world.shared])
            noise = rng.standard_normal((2, 2, cell.max() + 1))
            carried, rest = shares[0] * noise[0][:, group] + shares[1] * noise[1][:, cell]
            y = carried + np.sqrt(_UNEXPLAINED / (1 - _UNEXPLAINED)) * rest
            y = np.exp(y / 2) if world.tails == "t" else y
            signal = np.outer(carried, effects[0])
        else:
            shares = np.geomspace(1 - world.balance, world.balance, len(effects))
            y = rng.choice(len(effects), cell.max() + 1, p=shares / shares.sum())[cell]
            signal = effects[y]
        x = store["activations"].to_numpy().swapaxes(0, 1) + np.multiply.outer(_LAYERS, signal)
        return cls(kind, x.astype(np.float32), y, group, world.n_groups)

    def draw(self, rng: np.random.Generator) -> Drawn:
        """Draw groups; and for a null, the rows of other groups in their places, in any order."""
        rows, group = draw_groups(self._groups, self.n_groups, rng)
        donors = rng.integers(len(self._groups), size=self.n_groups)
        given = (rng.permutation(self._groups[donor]) for donor in donors)
        unrelated = np.concatenate(list(map(np.resize, given, np.bincount(group))))
        return Drawn(self.y[rows], group, self.x[:, rows], self.x[:, unrelated])

    def target(self, values: np.ndarray) -> Target:
        """Return drawn values as a target."""
        if self.kind == CONTINUOUS:
            return Numbers("value", values)
        return Classes("value", values, tuple(map(str, range(self.y.max() + 1))))

    def true_scores(
        self, fits: Fits, probes: slice, shares: np.ndarray, layer: int = 0
    ) -> dict[str, float]:
        """Return what some probes score on all rows, where each has its share of them."""
        return self.scores_of(self.predictions(fits, probes, layer), shares)

    def predictions(self, fits: Fits, probes: slice, layer: int = 0) -> np.ndarray:
        """Return the (probe, row) numbers or classes that some probes predict."""
        directions = np.asarray(fits.directions)[probes].astype(np.float32)
        scores = directions @ self.x[layer].T + np.asarray(fits.intercepts)[probes, ..., None]
        return np.asarray(scores if self.kind == CONTINUOUS else scores.argmax(axis=1))

    def scores_of(self, predictions: np.ndarray, shares: np.ndarray) -> dict[str, float]:
        """Score (probe, row) predictions, where each probe has its share of new rows."""
        if self.kind != CONTINUOUS:
            right = shares @ (predictions == self.y)
            recalls = np.bincount(self.y, right) / np.bincount(self.y)
            return {"accuracy": right.mean(), "balanced_accuracy": recalls.mean()}
        weights = np.repeat(shares, len(self.y))
        ranks = _ranks(predictions.ravel(), weights), np.tile(self._ranks, len(shares))
        spreads = np.cov(*ranks, aweights=weights)
        return {
            "r2": 1 - shares @ ((predictions - self.y) ** 2).mean(axis=1) / self.y.var(),
            "spearman": spreads[0, 1] / (np.sqrt(np.prod(np.diag(spreads))) or 1),
        }

    @cached_property
    def _ranks(self) -> np.ndarray:
        return _ranks(self.y, np.ones(len(self.y)))

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        return list(pd.Series(self.group).groupby(self.group).indices.values())


def _ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weight below each value, with half of what ties with it."""
    codes = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(codes, weights)
    return np.asarray((np.cumsum(tied) - tied / 2)[codes])
