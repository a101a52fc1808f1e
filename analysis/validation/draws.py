"""What a check needs of a population, whether it is simulated or a real store."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

#: The data sets of each design. A name with "neg_" marks the negations of the one without.
DATASETS = {
    "label": ("topic0",),
    "features": ("topic0",),
    "twins": ("topic0", "neg_topic0"),
    "transfer": ("topic0", "neg_topic0", "topic1"),
    "orthogonal": ("topic0", "neg_topic0", "topic1"),
    "shared": tuple(f"{side}topic{topic}" for topic in range(3) for side in ("", "neg_")),
}


@dataclass(frozen=True)
class Request:
    """What to draw: a store whose layers are trials on one table of statements."""

    design: str
    n_trials: int = 1
    #: Take all signal away.
    null: bool = False
    #: Data sets that keep their signal, but whose labels do not follow it.
    scrambled: tuple[str, ...] = ()
    #: Replace a simulated world's signal by this multiple of one that mass-mean barely finds.
    faint: float = 0.0
    #: Draw all trials from one population, so that they can be averaged.
    alike: bool = False
    #: Make each trial a run of related layers; simulated ones get these shares of the signal.
    profile: tuple[float, ...] = ()


@dataclass(frozen=True)
class Draw(ABC):
    """A store, and the truth about the population that it came from."""

    store: xr.Dataset
    #: (layer, effect, feature): the true direction of each data set, or of each column.
    effects: np.ndarray

    @cached_property
    def y(self) -> np.ndarray:
        """The labels."""
        return self.store["label"].to_numpy()

    def x(self, layer: int) -> np.ndarray:
        """Return one layer's activations."""
        return self.store["activations"].to_numpy()[:, layer].astype(float)

    @abstractmethod
    def true_scores(
        self,
        layer: int,
        directions: np.ndarray,
        intercepts: np.ndarray,
        tests: np.ndarray,
        *,
        centred: bool = False,
    ) -> dict[str, float]:
        """Return what probes score on new rows like those of their (probe, row) ``tests`` masks.

        ``centred`` first takes the population mean off those rows.
        """

    @abstractmethod
    def true_shares(self, layer: int, axes: np.ndarray) -> np.ndarray:
        """Return the share of the first data set's variance along (..., feature) unit vectors."""

    @abstractmethod
    def new_rows(
        self, layer: int, direction: np.ndarray, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the projections on a direction of new rows of the first data set, and labels."""
