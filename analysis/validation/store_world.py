"""A real store as a world: groups are drawn with replacement, and its own value is the truth."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ...stores import from_arrays
from ..kernels.inference.scores import METRICS
from ..kernels.learners.base import class_weights
from .draws import DATASETS, Draw, Request

#: With fewer groups of a make-up than this, trials that share a table are too much alike.
_ENOUGH_ALIKE = 20


@dataclass(frozen=True)
class StoreWorld:
    """Samples of ``n_groups`` groups from one layer of a store."""

    #: The columns ``dataset`` (as `DATASETS` names them), ``group``, ``label`` and ``negated``,
    #: and ``other`` if the store has a second feature.
    table: pd.DataFrame
    #: (row, feature) activations: the audited layer, and then its nearest neighbours.
    layers: Sequence[np.ndarray]
    n_groups: int
    #: The true directions of each design and layer, once a draw has needed them.
    _known: dict[tuple[str, int], np.ndarray] = field(default_factory=dict, init=False)

    def datasets(self, design: str) -> list[str]:
        """Return the store's data sets that a design uses; none if it lacks what is needed."""
        names = [name for name in DATASETS[design] if name in set(self.table["dataset"])]
        enough = {
            "features": "other" in self.table,
            "twins": len(names) == 2,
            "orthogonal": False,
            "shared": "neg_topic0" in names and "neg_topic1" in names,
        }
        return names if enough.get(design, True) else []

    def draw(self, request: Request, rng: np.random.Generator) -> StoreDraw:
        """Draw groups for one table, and then for each trial other groups of the same make-up."""
        names = self.datasets(request.design)
        scrambled = self.table["dataset"].isin(names if request.null else request.scrambled)
        slots = self._slots(names, scrambled.to_numpy(), rng)
        picks = [pool[rng.integers(len(pool), size=request.n_trials)] for _, pool in slots]
        like = np.concatenate([rows for rows, _ in slots])
        group = np.repeat(np.arange(len(slots)), [len(rows) for rows, _ in slots])
        table = self.table.iloc[like].reset_index(drop=True).assign(group=group.astype(str))
        rows, loose = np.concatenate(picks, axis=1), scrambled.to_numpy()[like]
        if loose.any():
            # A group with few others like it would keep its own labels, so those are flipped.
            rare = np.array([len(pool) < _ENOUGH_ALIKE for _, pool in slots])
            table["label"] ^= (rng.integers(2, size=len(slots)) * rare)[group] * loose
            rows = np.take_along_axis(rows, _shuffled_places(table, loose, len(rows), rng), axis=1)
        if "other" in table:
            table["other"] = self.table["other"].to_numpy()[rows[0]]
        order = np.argsort([names.index(name) for name in table["dataset"]], kind="stable")
        table, rows = table.iloc[order].reset_index(drop=True), rows[:, order]
        table["text"] = [f"statement {row}" for row in range(len(table))]
        table["topic"] = table["dataset"].str.removeprefix("neg_")
        sources = range(len(request.profile) or 1)
        x = np.stack([self.layers[source][rows.T] for source in sources], axis=2)
        for key in {(request.design, source) for source in sources} - set(self._known):
            self._known[key] = self._effects(*key)
        effects = np.array([self._known[request.design, source] for source in sources])
        store = from_arrays(x.reshape(len(table), -1, x.shape[-1]), table)
        effects = np.tile(effects * (not request.null), (request.n_trials, 1, 1))
        return StoreDraw(store, effects, self, len(sources), request.null)

    @cached_property
    def is_uniform(self) -> bool:
        """Whether nearly all groups have many of their make-up, so trials can share a table."""
        kinds = (self.table["dataset"] + self.table["label"].astype(str)).groupby(
            self.table["group"]
        )
        make_up = kinds.sum()
        return bool((make_up.map(make_up.value_counts()) >= _ENOUGH_ALIKE).mean() >= 0.9)

    def population(self, name: str, source: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return all the activations and labels of a data set."""
        rows = self._spans[name]
        return self.layers[source][rows], self.table["label"].to_numpy()[rows]

    @cached_property
    def _spans(self) -> dict[str, slice]:
        places = self.table.groupby("dataset").indices
        return {str(name): slice(rows[0], rows[-1] + 1) for name, rows in places.items()}

    @cached_property
    def _topics(self) -> pd.Series:
        return self.table["dataset"].str.removeprefix("neg_")

    def _slots(
        self, names: list[str], scrambled: np.ndarray, rng: np.random.Generator
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Draw each topic's groups, each with the (group, row) rows of all that are like it."""
        table, slots = self.table, []
        labels = np.where(scrambled, 2, table["label"])
        kinds = 3 * pd.factorize(table["dataset"])[0] + labels
        for topic in dict.fromkeys(name.removeprefix("neg_") for name in names):
            own = np.flatnonzero(table["dataset"].isin(names) & (self._topics == topic))
            groups = [own[rows] for rows in table.iloc[own].groupby("group").indices.values()]
            pools: dict[bytes, list[np.ndarray]] = defaultdict(list)
            for rows in groups:
                pools[kinds[rows].tobytes()].append(rows)
            arrays = {key: np.array(pool) for key, pool in pools.items()}
            drawn = (groups[number] for number in rng.integers(len(groups), size=self.n_groups))
            slots += [(rows, arrays[kinds[rows].tobytes()]) for rows in drawn]
        return slots

    def _effects(self, design: str, source: int) -> np.ndarray:
        if design == "features":
            x, y = self.population("topic0", source)
            columns = np.column_stack([y, self.table["other"].to_numpy()[self._spans["topic0"]]])
            return np.asarray(np.linalg.pinv(columns - columns.mean(axis=0)) @ x)
        sets = (self.population(name, source) for name in self.datasets(design))
        return np.vstack(
            [np.subtract(*class_weights(y, np.ones((1, len(y))))) @ x for x, y in sets]
        )


@dataclass(frozen=True)
class StoreDraw(Draw):
    """Groups drawn from a store. New rows are the store's rows, including those that were drawn."""

    world: StoreWorld
    #: The number of layers in a trial.
    run: int
    null: bool

    def true_scores(
        self,
        layer: int,
        directions: np.ndarray,
        intercepts: np.ndarray,
        tests: np.ndarray,
        *,
        centred: bool = False,
    ) -> dict[str, float]:
        """Score the probes on the whole store, each weighted by the rows that it tests."""
        if self.null:  # The plain accuracy would depend on the classes' shares.
            return dict.fromkeys(METRICS, 0.5) | {"accuracy": np.nan}
        names = pd.unique(self._datasets[tests.any(axis=0)])
        sets = [self.world.population(name, layer % self.run) for name in names]
        parts = [directions.astype(np.float32) @ x.T for x, _ in sets]
        parts = [part - centred * part.mean(axis=1, keepdims=True) for part in parts]
        scores, y = np.hstack(parts) + intercepts[:, None], np.concatenate([y for _, y in sets])
        return population_scores(scores, y, tests.sum(axis=1) / tests.sum())

    def true_shares(self, layer: int, axes: np.ndarray) -> np.ndarray:
        """Measure the shares on the whole first data set."""
        flat = axes.reshape(-1, axes.shape[-1]).astype(np.float32)
        along = (self.world.population("topic0")[0] @ flat.T).var(axis=0, dtype=float)
        return np.reshape(along / self._total_variance, axes.shape[:-1])

    def new_rows(
        self, layer: int, direction: np.ndarray, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``size`` rows that go evenly through the first data set."""
        x, y = self.world.population("topic0", layer % self.run)
        rows = np.resize(rng.permutation(len(y)), size)
        return (x @ direction.astype(np.float32))[rows], y[
            rng.permutation(rows) if self.null else rows
        ]

    @cached_property
    def _datasets(self) -> np.ndarray:
        return self.store["dataset"].to_numpy()

    @cached_property
    def _total_variance(self) -> float:
        return float(self.world.population("topic0")[0].var(axis=0, dtype=float).sum())


def population_scores(scores: np.ndarray, y: np.ndarray, shares: np.ndarray) -> dict[str, float]:
    """Score a population's (probe, row) scores, where each probe has its share of new rows."""
    right = shares @ ((scores > 0) == y)
    balanced = (right[y == 1].mean() + right[y == 0].mean()) / 2
    auroc = _mixed_auroc(scores[:, y == 1], scores[:, y == 0], shares)
    return dict(zip(METRICS, map(float, (right.mean(), balanced, auroc)), strict=True))


def _shuffled_places(
    table: pd.DataFrame, loose: np.ndarray, n_trials: int, rng: np.random.Generator
) -> np.ndarray:
    """Shuffle the ``loose`` rows inside each group and data set; twins move together."""
    cells = table.groupby(["group", "dataset"], sort=False)
    place, group = cells.cumcount().to_numpy(), pd.factorize(table["group"])[0]
    shared = np.unique(np.column_stack([group, place]), axis=0, return_inverse=True)[1]
    keys = np.where(loose, rng.random((n_trials, shared.max() + 1))[:, shared], place / len(table))
    return np.argsort(cells.ngroup().to_numpy() + keys, axis=1)


def _mixed_auroc(ones: np.ndarray, zeros: np.ndarray, shares: np.ndarray) -> float:
    """Return the AUROC of pooled (probe, row) scores, where each probe has its share of rows."""
    order = np.argsort(zeros, axis=None)
    below = np.append(0, np.cumsum(np.repeat(shares, zeros.shape[1])[order])) / zeros.shape[1]
    ranks = [np.searchsorted(zeros.ravel()[order], ones, side) for side in ("left", "right")]
    return float(shares @ below[np.array(ranks)].mean(axis=(0, 2)))
