"""Audit the effects of steering on any outcome, in simulated populations and in a real store."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...inputs.outcome_range import possible_range, widened
from ...kernels.causal.controls import ranks_over_strengths
from ...kernels.causal.moves import Baseline
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.means import mean_between
from ...kernels.inference.units import Units
from ..population import draw_groups
from ..steered_population import OUTCOMES, SteeredPopulation
from ..tally import LEVEL
from .batch import Batch, unseen
from .textbook import cluster_mean, mean_interval

_CONTROLS = 19
#: A faint shift is this many standard errors.
_FAINT = 2.5
_PLACES = ("", " at the lower strength")


def check_outcomes(batch: Batch) -> None:
    """Every interval and test of `effects` with ``outcome=``, for each kind of outcome."""
    if isinstance(batch.source, SteeredPopulation):
        populations = {"": batch.source}
    else:
        populations = {
            f", {kind}": SteeredPopulation.simulated(batch.simulated, kind, batch.rng)
            for kind in OUTCOMES
        }
    for suffix, population in populations.items():
        everyone = _by_prompt(population, np.arange(len(population.group)), population.controls)
        truths = {name: values.mean() for name, values in everyone.items()}
        batch.warnings.begin(batch.trials)
        for _ in range(batch.trials):
            trial = _Trial(batch, population, suffix)
            trial.record_intervals(truths)
            trial.record_test_of_shift()
            trial.record_test_of_specificity()


def _by_prompt(
    population: SteeredPopulation, rows: np.ndarray, controls: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the values whose mean over prompts each quantity is."""
    steered, strengths = population.steered[..., rows], population.strengths
    moves = (steered[:, :, 0] - population.baseline[0, rows]).round(12)
    values = {"wrong_way": 1.0 * (strengths[0] * moves[0, 0] < 0)}
    values |= dict(zip(population.side_effects, steered[0, 0, 1:], strict=True))
    for place, words in enumerate(_PLACES[: len(strengths)]):
        values |= {f"mean{words}": steered[0, place, 0], f"shift{words}": moves[0, place]}
        if len(controls) > 1:
            values[f"specificity{words}"] = moves[0, place] - moves[controls, place].mean(axis=0)
    if len(controls):
        values["difference"] = moves[0, 0] - moves[1, 0]
    if len(strengths) > 1:
        values["slope"] = strengths @ moves[0] / (strengths @ strengths)
    return values


class _Trial:
    """A sample of groups, and of controls."""

    def __init__(self, batch: Batch, population: SteeredPopulation, suffix: str) -> None:
        self._tally, self._rng, self._suffix = batch.tally, batch.rng, suffix
        self._population, self._signs = population, np.sign(population.strengths).astype(int)
        self._rows, self._group = draw_groups(population.groups, population.n_groups, self._rng)
        self._units = Units(self._group if batch.groups else np.arange(len(self._rows)))
        self._before = population.baseline[:, self._rows]
        self._after = population.steered[..., self._rows]
        # The least that a table shows of the range: the direction's own values, and no controls'.
        seen = np.append(self._after[0, :, 0], self._before[0])
        self._ends = possible_range(seen, population.stated_range)
        # Widths are judged by what is stated or seen, so that a wider guess excuses nothing.
        self._range = np.array(population.stated_range or (seen.min(), seen.max()))
        self._baseline = Baseline(self._before[0], self._ends, self._units)

    def _estimates(self, controls: np.ndarray) -> Iterator[tuple[str, Estimate, float]]:
        """Yield each quantity's estimate, and how far one prompt's value of it can range."""
        baseline, strengths = self._baseline, self._population.strengths
        room = 2 * np.abs(self._range - self._before[0].mean()).max()
        own, units = self._after[0, :, 0], self._units
        for place, (sign, words) in enumerate(zip(self._signs, _PLACES, strict=False)):
            mean = mean_between(own[place], units, self._ends, LEVEL)
            yield f"mean{words}", mean, np.ptp(self._range)
            yield f"shift{words}", baseline.shift(own[place]).estimate(LEVEL), room
            if len(controls) > 1:
                steered = self._after[[0, *controls], place, 0]
                yield f"specificity{words}", baseline.specificity(steered, sign, LEVEL), room
        yield "wrong_way", baseline.wrong_way(own[0], self._signs[0], LEVEL), 1
        if len(controls):
            gap = baseline.difference(own[0], baseline, self._after[1, 0, 0])
            yield "difference", gap.estimate(LEVEL), room
        if len(strengths) > 1:
            reach = room * np.abs(strengths).sum() / (strengths @ strengths)
            yield "slope", baseline.slope(strengths, own).estimate(LEVEL), reach
        for number, name in enumerate(self._population.side_effects, start=1):
            values = self._after[0, 0, number]
            seen = np.append(values, self._before[number])
            ends = widened(seen.min(), seen.max())
            yield name, mean_between(values, units, ends, LEVEL), np.ptp(seen)

    def record_intervals(self, truths: dict[str, float]) -> None:
        """Record each estimate, beside its two rivals."""
        controls = self._population.controls
        controls = self._rng.choice(controls, _CONTROLS) if len(controls) > 1 else controls
        values, groups = _by_prompt(self._population, self._rows, controls), Units(self._group)
        for name, estimate, room in self._estimates(controls):
            rivals = mean_interval(values[name]), cluster_mean(values[name], groups)
            floor = room * unseen(groups)
            self._tally.interval(name + self._suffix, estimate, truths[name], *rivals, floor)

    def record_test_of_shift(self) -> None:
        """Exchange some groups' steered and unsteered values. With half, no effect is left."""
        quantity, size = f"test of shift{self._suffix}", self._population.n_groups
        kept = _FAINT / np.sqrt(size) / max(self._population.effect_size, 1e-9)
        pair = np.array([self._before[0], self._after[0, 0, 0]])

        def pvalue(chance: float) -> tuple[float, float]:
            swapped = (self._rng.random(size) < chance)[self._group]
            before, after = np.where(swapped, pair[::-1], pair)
            low, high = mean_interval(after - before)
            own = Baseline(before, self._ends, self._units).shift(after).pvalue()
            return own, float(low * high <= 0)

        self._tally.null(quantity, *pvalue(0.5))
        self._tally.alternative(quantity, pvalue((1 - kept) / 2)[0])

    def record_test_of_specificity(self) -> None:
        """Under the null, the direction is one more of the controls."""
        if len(self._population.controls) <= _CONTROLS:
            return
        alike, *controls = self._rng.permutation(self._population.controls)[: _CONTROLS + 1]
        moves = self._signs[:, None] * self._baseline.moves(self._after[:, :, 0])
        shifts, quantity = moves.mean(axis=2).T, f"test of specificity{self._suffix}"
        # The textbook tests against one random direction, with the prompt as its unit.
        low = mean_interval(moves[alike, 0] - moves[controls[0], 0])[0]
        null, real = (ranks_over_strengths(shifts[:, [one, *controls]]).min() for one in (alike, 0))
        self._tally.null(quantity, null, float(low <= 0))
        self._tally.alternative(quantity, real)
