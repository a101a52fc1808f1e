"""A finite population of steered prompts, simulated or from a store, whose values are the truth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from ...core.errors import ProbestatsError
from ..engine.columns import unit_codes
from ..engine.options import Names
from ..inputs.steering import by_direction, in_all
from ..inputs.steering_rows import ColumnNames, read_rows
from .draws import Request
from .simulate import draw
from .store_sampling import sample_sizes
from .worlds import World

_PROMPTS, _CONTROLS = 6000, 40
_STRENGTHS = np.array([1.0, -0.5])


@dataclass(frozen=True)
class _Outcome:
    """An outcome, from a prompt's lean, its steering, its group's luck, and a sample's noise."""

    make: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    samples: int = 1
    #: The range that the analysis is told of.
    stated: tuple[float, float] | None = None


#: No range is stated for the ratings or the lognormal effects, so the one that is seen must do.
OUTCOMES = {
    "ratings": _Outcome(
        lambda lean, dose, luck, noise: np.round(5 + 1.5 * lean + dose + noise).clip(0, 10), 3
    ),
    "binary": _Outcome(
        lambda lean, dose, luck, noise: 1.0 * (lean + 4 * dose + noise / 2 > 1.5), stated=(0, 1)
    ),
    "a tenth responds": _Outcome(
        lambda lean, dose, luck, noise: (
            0.05 + 0.01 * np.tanh(noise) + 0.9 * dose.clip(0, 1) * (luck > special.ndtri(0.9))
        ),
        stated=(0, 1),
    ),
    "lognormal": _Outcome(lambda lean, dose, luck, noise: lean + dose * np.exp(luck) + noise / 10),
}


@dataclass(frozen=True)
class SteeredPopulation:
    """One direction and its controls, on the same prompts. A sample has ``n_groups`` groups."""

    #: Each prompt's group.
    group: np.ndarray
    side_effects: Sequence[str]
    #: The higher strength comes first.
    strengths: np.ndarray
    #: (measure, prompt) values at strength 0: the outcome, and then the side effects.
    baseline: np.ndarray
    #: (direction, strength, measure, prompt) values. All directions but the first are controls.
    steered: np.ndarray
    stated_range: Sequence[float] | None
    n_groups: int

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """The prompts of each group."""
        return list(pd.Series(self.group).groupby(self.group).indices.values())

    @property
    def controls(self) -> np.ndarray:
        """The controls' places among the directions."""
        return np.arange(1, len(self.steered))

    @cached_property
    def effect_size(self) -> float:
        """The groups' mean move at the first strength, over its root mean square."""
        moves = self.steered[0, 0, 0] - self.baseline[0]
        sums = np.array([moves[rows].sum() for rows in self.groups])
        return float(abs(sums.mean()) / (np.sqrt((sums**2).mean()) or 1))

    @classmethod
    def simulated(cls, world: World, kind: str, rng: np.random.Generator) -> SteeredPopulation:
        """Simulate one of the `OUTCOMES`, with the world's groups and the noise that they share."""
        outcome, sources, sides = OUTCOMES[kind], 3, ["kl"] * (kind == "lognormal")
        plain = replace(world, rows=_PROMPTS, width=sources, spectrum="flat", signal=0, cosine=0)
        drawn = draw(replace(plain, agreement=0.5), Request("label"), rng)
        lean, response, frailty = (drawn.x(0) * np.sqrt(sources)).T[..., None]
        group = pd.factorize(drawn.store["group"].to_numpy())[0]
        luck = rng.standard_normal(group.max() + 1)[group, None]
        # Any direction does a little harm, whatever its sign.
        gains = np.append(1, rng.normal(0, 0.3, _CONTROLS))
        doses = np.outer(gains, _STRENGTHS) - 0.1 * np.abs(_STRENGTHS)

        def run(dose: float, strength: float) -> np.ndarray:
            noise = rng.standard_normal((2, len(group), outcome.samples))
            value = outcome.make(lean, dose * (1 + response / 2), luck, noise[0])
            kl = strength**2 * np.exp(2 * np.tanh(frailty / 3) + noise[1] / 2)
            return np.asarray(np.mean([value, kl][: 1 + len(sides)], axis=-1))

        steered = np.array([list(map(run, own, _STRENGTHS)) for own in doses])
        return cls(group, sides, _STRENGTHS, run(0, 0), steered, outcome.stated, world.n_groups)


def steered_worlds(
    store: xr.Dataset, outcome: str | None, groups: Names, sizes: Sequence[int] | None
) -> dict[str, SteeredPopulation]:
    """Return a store's first direction at its outermost strengths, for each number of groups."""
    read = read_rows(store, ColumnNames(outcome), groups)
    own = next(iter(by_direction(read).values()))
    run = sorted(own.controls if len(own.controls) > 1 else own.runs)
    strengths = sorted({run[0], run[-1]}, reverse=True)
    controls = [own.controls.get(strength, {}) for strength in strengths]
    names = [name for name in controls[0] if name in controls[-1]]
    runs = [[own.runs[strength] for strength in strengths]]
    runs += [[at_strength[name] for at_strength in controls] for name in names]
    prompts = in_all([one for row in runs for one in row])
    codes = unit_codes(read.prompts, groups)[0].reshape(len(read.prompts), -1)
    if np.ptp(codes, axis=1).any():
        raise ProbestatsError("The audit draws whole groups, so each prompt must be in one group.")
    group = codes[prompts, 0]
    sizes = sample_sizes(sizes, len(np.unique(group)))
    baseline = own.baseline.at(prompts)
    steered = np.array([[one.at(prompts) for one in row] for row in runs])
    whole = np.isfinite(steered).all(axis=(0, 1, 3)) & np.isfinite(baseline).all(axis=1)
    sides = np.compress(whole[1:], read.measures[1:]).tolist()
    stated = read.recorded.get("outcome_range")
    parts = group, sides, np.array(strengths), baseline[whole], steered[:, :, whole], stated
    return {f"{size} groups": SteeredPopulation(*parts, size) for size in sizes}
