"""A finite population of tokens or of heads, from which groups are drawn with replacement."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ...core.schema import N_HEADS
from ...stores import from_arrays
from ...stores.format.ragged import Ragged
from .draws import Request
from .simulate import draw
from .worlds import World

#: A simulated population has this many times its world's rows.
_TIMES = 20
_SCORED_ROWS, _SCORE_GAP = 24_000, 2.5
_MARKED_SHARE, _TYPICAL_LENGTH = 1 / 3, 5
#: The share of the signal in each simulated head: most have none, and three are nearly alike.
_HEADS = (0.0,) * 16 + (0.3, 0.5, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)


@dataclass(frozen=True)
class Population:
    """Rows whose own values are the truth. A sample has ``n_groups`` of their groups."""

    #: The columns ``label``, ``group``, and ``is_control`` for rows that no probe is fitted to.
    table: pd.DataFrame
    #: (token, feature) values; or with heads, (row, feature) ones.
    x: np.ndarray
    n_groups: int
    tokens: Ragged | None = None
    n_heads: int = 0
    #: For each token, whether a span marks it.
    marked: np.ndarray | None = None

    @classmethod
    def of_tokens(cls, world: World, rng: np.random.Generator) -> Population:
        """Simulate rows of uneven length. The signal is in a third of the tokens of class 1."""
        drawn = draw(replace(world, rows=_TIMES * world.rows), Request("label"), rng)
        effect, y = drawn.effects[0, 0], drawn.y
        lengths = np.ceil(_TYPICAL_LENGTH * rng.lognormal(0, 0.7, len(y))).astype(int)
        tokens = Ragged.adjacent(lengths)
        marked = (rng.random(lengths.sum()) < _MARKED_SHARE) & (y == 1)[tokens.owners]
        noise = rng.standard_normal((lengths.sum(), world.width)) * np.sqrt(world.variances())
        x = (drawn.x(0) - np.outer(y, effect))[tokens.owners] + noise
        x += np.outer(marked, effect / np.sqrt(_MARKED_SHARE))
        return cls(_table(drawn.store), x.astype(np.float32), world.n_groups, tokens, 0, marked)

    @classmethod
    def of_scores(cls, world: World, rng: np.random.Generator) -> Population:
        """Simulate one score for each of many rows, of which half of the groups are controls."""
        drawn = draw(replace(world, rows=_SCORED_ROWS, width=2), Request("label", null=True), rng)
        noise, table = drawn.x(0)[:, :1], _table(drawn.store)
        table["is_control"] = table["group"] % 2 == 1
        table.loc[table["is_control"], "label"] = 0
        x = noise / noise.std() + _SCORE_GAP * table[["label"]].to_numpy()
        return cls(table, x, world.n_groups, Ragged.adjacent([1] * len(x)))

    @classmethod
    def of_heads(cls, world: World, rng: np.random.Generator) -> Population:
        """Simulate heads that share half of their noise."""
        larger = replace(world, rows=_TIMES * world.rows)
        store = draw(larger, Request("label", profile=_HEADS), rng).store
        x = store["activations"].to_numpy().reshape(store.sizes["statement"], -1)
        return cls(_table(store), x, world.n_groups, n_heads=len(_HEADS))

    @cached_property
    def y(self) -> np.ndarray:
        """The labels."""
        return np.asarray(self.table["label"])

    @cached_property
    def tested(self) -> np.ndarray:
        """Mark the rows that are not controls."""
        return np.asarray(~self.table["is_control"])

    def groups(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the rows of a mask, group by group."""
        own = np.flatnonzero(rows)
        return [own[places] for places in self.table[rows].groupby("group").indices.values()]

    def rows(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw a sample's groups; return their rows, and each row's group."""
        return draw_groups(self._groups, self.n_groups, rng)

    def sample(self, rng: np.random.Generator, *, null: bool = False) -> xr.Dataset:
        """Draw groups as a store. For a ``null``, a coin swaps each group's labels or not."""
        rows, group = self.rows(rng)
        y = self.y[rows] ^ (rng.integers(2, size=self.n_groups) * null)[group]
        texts = [f"statement {row}" for row in range(len(rows))]
        table = pd.DataFrame({"text": texts, "label": y, "group": group})
        if self.tokens is None:
            return from_arrays(self.x[rows], table).assign_attrs({N_HEADS: self.n_heads})
        starts = self.tokens.starts
        index = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in rows])
        columns = None if self.marked is None else {"marked": self.marked[index]}
        return from_arrays(self.x[index], table, lengths=self.tokens.lengths[rows], tokens=columns)

    @cached_property
    def _groups(self) -> list[np.ndarray]:
        return self.groups(self.tested)


def draw_groups(
    groups: list[np.ndarray], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw so many groups with replacement; return their rows, and each row's number of draw."""
    drawn = [groups[number] for number in rng.integers(len(groups), size=count)]
    return np.concatenate(drawn), np.repeat(np.arange(count), [len(rows) for rows in drawn])


def _table(store: xr.Dataset) -> pd.DataFrame:
    group = pd.factorize(store["group"].to_numpy())[0]
    return pd.DataFrame({"label": store["label"].to_numpy(), "group": group, "is_control": False})
