"""Audit what hangs on a few groups, which a sample may lack: failures, and effects of steering."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from ...causal.effects import effects
from ...engine.columns import unit_codes
from ...kernels.inference.probabilities import brier
from ...kernels.inference.scores import Scorer
from ...kernels.inference.units import Units
from ..tally import LEVEL
from . import textbook
from .batch import Batch, unseen
from .causal import estimate_of, noisy_statements
from .textbook import mean_interval

_POPULATION = 200_000
#: How many failing groups a sample holds on average. One in six samples then has none.
_FAILING = 1.8
_NORMAL = special.ndtri((np.arange(4000) + 0.5) / 4000)
#: From a group's standard normal luck to its move.
_RARE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "a tenth responds": lambda luck: 1.2 * (luck > special.ndtri(0.9)),
    "lognormal": lambda luck: np.minimum(0.1 * np.exp(luck), 1.6),
}


def check_failing_groups(batch: Batch) -> None:
    """Two nearly equal probes, of which the second is wrong about a few whole groups."""
    rng, rate = batch.rng, _FAILING / batch.simulated.n_groups

    def rivals(y: np.ndarray, noise: np.ndarray, fails: np.ndarray) -> np.ndarray:
        first, second = 1.5 * (2 * y - 1) + noise[0] + 0.2 * noise[1:3]
        return np.array([first, np.where(fails, -second, second)])

    many = np.arange(_POPULATION) % 2
    big = rivals(many, rng.standard_normal((3, _POPULATION)), rng.random(_POPULATION) < rate)
    first, second = (
        {name: value for name, (value, _) in textbook.score_errors(many, scores).items()}
        for scores in big
    )
    true_brier = ((special.expit(3 * big[1]) - many) ** 2).mean()
    gaussian = replace(batch, source=replace(batch.simulated, tails="gaussian"))
    for _ in range(batch.trials):
        table, noise = noisy_statements(gaussian, 3)
        y, group = table["label"].to_numpy(), pd.factorize(table["group"])[0]
        scores = rivals(y, noise.T, (rng.random(group.max() + 1) < rate)[group])
        units = Units(unit_codes(table, batch.groups)[0])
        one, other = map(Scorer(y, units), scores)
        usual = {"accuracy": textbook.accuracy_difference(y, *scores)}
        for name in ("accuracy", "auroc"):
            truth = first[name] - second[name]
            batch.difference(f"{name} difference", one[name], other[name], truth, usual.get(name))
        errors = textbook.score_errors(y, scores[1])
        batch.scores(other, second, errors, metrics=("accuracy", "auroc"))
        p = special.expit(3 * scores[1])
        plain = mean_interval((p - y) ** 2), textbook.cluster_mean((p - y) ** 2, units)
        estimate = brier(p, y, units).estimate(LEVEL)
        batch.tally.interval("brier", estimate, true_brier, *plain, unseen(units))


def check_rare_effects(batch: Batch) -> None:
    """Shifts that come from a tenth of the groups, or that are lognormal."""
    for _ in range(batch.trials):
        table, noise = noisy_statements(batch)
        y, group = table["label"].to_numpy(), pd.factorize(table["group"])[0]
        units, before = Units(unit_codes(table, "group")[0]), (2 * y - 1) * 0.7
        luck = batch.rng.standard_normal(group.max() + 1)[group]
        moves = {"none": 0 * luck} | {
            name: size(luck) + 0.01 * np.tanh(noise[:, 0]) for name, size in _RARE.items()
        }
        runs = [
            table.assign(
                direction=name, strength=int(name != "none"), after=before + (1 - 2 * y) * move
            )
            for name, move in moves.items()
        ]
        frame = pd.concat(runs).eval("p_true = (1 + after) / 2").eval("p_false = 1 - p_true")
        result = effects(frame, groups=batch.groups).sel(strength=1, goal="both")
        for name, size in _RARE.items():
            truth, cell = size(_NORMAL).mean(), result.sel(direction=name)
            rivals = np.array(
                [mean_interval(moves[name]), textbook.cluster_mean(moves[name], units)]
            )
            for metric, scale in (("shift", 1), ("nie", 1.4)):
                batch.tally.interval(
                    f"{metric}, {name}",
                    estimate_of(cell.sel(metric=metric)),
                    truth / scale,
                    rivals[0] / scale,
                    rivals[1] / scale,
                    floor=1.7 * unseen(units) / scale,
                )
