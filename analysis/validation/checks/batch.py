"""A batch of trials in one world, and the records that several checks keep."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...engine.checks import FEW_GROUPS
from ...engine.sample import StoreSample
from ...engine.select import select
from ...kernels.inference.differences import Difference
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.scores import METRICS, Score
from ...kernels.inference.units import Units
from ...kernels.learners.base import Fits
from ..draws import DATASETS, Draw, Request
from ..population import Population
from ..simulate import draw
from ..steered_population import SteeredPopulation
from ..store_sampling import Real
from ..store_world import StoreWorld
from ..tally import ALPHA, LEVEL, Tally, WarningLog
from ..worlds import World
from . import textbook

_FAINT_SHARE = 4


@dataclass(frozen=True)
class Batch:
    """Trials that share their table of statements, their folds and their resamples."""

    source: World | Real | SteeredPopulation
    trials: int
    rng: np.random.Generator
    tally: Tally
    groups: str | None
    warnings: WarningLog

    @property
    def world(self) -> World | StoreWorld:
        """Where the statements come from, in a check of ordinary stores."""
        assert isinstance(self.source, World | StoreWorld)
        return self.source

    def population(
        self, simulate: Callable[[World, np.random.Generator], Population]
    ) -> Population:
        """Return a real store's tokens or heads, or else have the world's simulated."""
        if isinstance(self.source, Population):
            return self.source
        return simulate(self.simulated, self.rng)

    @property
    def simulated(self) -> World:
        """The world of a check that no store can serve."""
        assert isinstance(self.world, World)
        return self.world

    @property
    def has_signal(self) -> bool:
        """Whether there is anything to find."""
        return isinstance(self.world, StoreWorld) or self.world.signal > 0

    def datasets(self, design: str) -> list[str]:
        """Return the data sets that a draw of this design has."""
        world = self.world
        return list(DATASETS[design]) if isinstance(world, World) else world.datasets(design)

    def request(self, design: str, **changes: Any) -> Request:
        """Ask for this batch's trials; of a faint signal, which only measures power, for fewer."""
        n_trials = -(-self.trials // _FAINT_SHARE) if changes.get("faint") else self.trials
        return Request(design, **{"n_trials": n_trials, **changes})

    def cases(self, design: str, faint: float = 1.0, **changes: Any) -> list[Request]:
        """Ask for no signal, the world's own, and in a simulated world a faint one."""
        cases = [self.request(design, null=True, **changes)]
        cases += [self.request(design, **changes)] * self.has_signal
        return cases + [self.request(design, faint=faint, **changes)] * isinstance(
            self.world, World
        )

    def measures_power(self, request: Request) -> bool:
        """Say whether a case gives the power: the faint one, or a store's own signal."""
        return request.faint > 0 or (isinstance(self.world, StoreWorld) and not request.null)

    def draw(self, request: Request, **options: Any) -> tuple[Draw, StoreSample]:
        """Draw the trials, and select them as an analysis would."""
        world = self.world
        self.warnings.begin(request.n_trials)
        if isinstance(world, StoreWorld):
            drawn: Draw = world.draw(request, self.rng)
        else:
            # Twins split a world's rows, which must not leave fewer groups than are vouched for.
            if len(DATASETS[request.design]) > 1 and world.n_groups < 2 * FEW_GROUPS:
                world = replace(world, rows=world.rows * (1 + (world.groups != "crossed")))
            drawn = draw(world, request, self.rng)
        options = {"target": "label", "groups": self.groups, "rng": self.rng, **options}
        return drawn, select(drawn.store, **options)

    def draws(self, request: Request, **options: Any) -> Iterator[tuple[Draw, StoreSample]]:
        """Like `draw`, but with a table for each trial if a store's groups are too unlike."""
        alone = isinstance(self.world, StoreWorld) and not self.world.is_uniform
        parts = [replace(request, n_trials=1)] * request.n_trials if alone else [request]
        return (self.draw(part, **options) for part in parts)

    def scores(
        self,
        scores: dict[str, Score],
        truth: dict[str, float],
        usual: dict[str, tuple[float, float]],
        suffix: str = "",
        metrics: tuple[str, ...] = METRICS,
        estimates: dict[str, Estimate] | None = None,
    ) -> None:
        """Record scores, or other ``estimates`` of them, beside the textbook's (value, error)."""
        for name in metrics:
            score = scores[name]
            self.tally.interval(
                name + suffix,
                estimates[name] if estimates else score.estimate(LEVEL),
                truth[name],
                textbook.normal_interval(*usual[name]),
                textbook.cluster_t(score.value, score.influence),
                floor=UNSEEN * score.resolution,
            )

    def difference(
        self, quantity: str, first: Score, second: Score, truth: float, usual: Any = None
    ) -> None:
        """Record the paired difference between two cross-validated scores."""
        gap = Difference(first, second)
        plain = textbook.cluster_t(gap.value, first.influence - second.influence)
        floor = 2 * UNSEEN * first.resolution
        self.tally.interval(quantity, gap.tested(LEVEL), truth, usual, plain, floor)


#: A sample of n groups cannot rule out a kind of group that makes up this many in n.
UNSEEN = float(-np.log(ALPHA / 2))


def unseen(units: Units) -> float:
    """Return the share of rows that a sample of these units cannot rule out."""
    return UNSEEN * units.typical_size() / units.n_rows


def true_scores(
    drawn: Draw, layer: int, fits: Fits, probes: slice, tests: np.ndarray, *, centred: bool = False
) -> dict[str, float]:
    """Return what some of the fitted probes truly score, given their (probe, row) test masks."""
    directions, intercepts = np.asarray(fits.directions), np.asarray(fits.intercepts)
    return drawn.true_scores(layer, directions[probes], intercepts[probes], tests, centred=centred)


def others_mean(values: np.ndarray) -> np.ndarray:
    """Return for each trial the mean of all others: the expected value, found without it."""
    return np.asarray((values.sum(axis=0) - values) / (len(values) - 1))
