"""Audit the analysis of interventions and patches, on simulated answers."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special, stats

from ....core.schema import table_of
from ...causal.effects import effects
from ...causal.few_shot import few_shot
from ...engine.columns import unit_codes
from ...kernels.inference.estimate import Estimate
from ...kernels.inference.units import Units
from ..draws import Request
from ..simulate import draw
from ..worlds import World, noise_scales
from . import textbook
from .batch import Batch, unseen
from .textbook import mean_interval

_CONTROLS = 19
#: Over the root of the number of groups, a gain that the test of a shift finds half of the time.
_FAINT = 2.5
_POPULATION = 200_000
_GAINS = {"first": 2.0, "second": 1.2}
_CONTROL_GAINS = 0.6 + 0.3 * special.ndtri((np.arange(25) + 0.5) / 25)


class _Model:
    """Answers are a sigmoid of the label, noise and steering whose gain varies by statement."""

    def __init__(self, world: World, y: np.ndarray, noise: np.ndarray) -> None:
        self.towards, self._noise = 1 - 2.0 * y, noise
        self._lean = -3 * world.signal * self.towards

    def answer(self, gain: float, *, redrawn: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return p_true - p_false and p_true + p_false; ``redrawn`` takes other noise."""
        own, other, response, mass = self._noise.T
        logit = self._lean + (other if redrawn else own) + self.towards * gain * (1 + response / 2)
        total = special.expit(2 + mass - gain / 4)
        return total * np.tanh(logit / 2), total

    def moves(self, gain: float) -> np.ndarray:
        """Return each statement's move towards the goal."""
        return np.asarray(self.towards * (self.answer(gain)[0] - self.answer(0)[0]))


def check_effects(batch: Batch) -> None:
    """Every metric of `effects`, and the few-shot baseline."""
    world, tally, rng = batch.simulated, batch.tally, batch.rng
    truth = _truths(world, 0.5 if world.groups in ("pairs", "crossed") else world.balance, rng)
    for _ in range(batch.trials):
        table, noise = noisy_statements(batch)
        y = table["label"].to_numpy()
        model = _Model(world, y, noise)
        # Under the null, "alike" is one more draw from the controls' distribution.
        runs = [("none", 0.0, "", 0.0), ("first", 0.5, "", 1.0), ("inert", 1.0, "", 0.0)]
        runs += [
            (name, 1.0, "", gain)
            for name, gain in (*_GAINS.items(), ("alike", rng.normal(0.6, 0.3)))
        ]
        runs += [("faint", 1.0, "", _FAINT / np.sqrt(world.n_groups))]
        runs += [
            (f"c{k}", 1.0, name, rng.normal(0.6, 0.3))
            for name in ("first", "second", "alike")
            for k in range(_CONTROLS)
        ]
        answers = np.concatenate(
            [model.answer(gain, redrawn=name in ("inert", "faint")) for name, _, _, gain in runs],
            axis=1,
        )
        frame = table.iloc[np.tile(np.arange(len(y)), len(runs))].reset_index(drop=True)
        frame[["direction", "strength", "control_for"]] = pd.DataFrame(
            [run[:3] for run in runs for _ in y]
        )
        frame["p_true"], frame["p_false"] = (
            (answers[1] + answers[0]) / 2,
            (answers[1] - answers[0]) / 2,
        )
        with warnings.catch_warnings():
            # Raw p-values are audited, so this warning must not count as excusing a miss.
            warnings.filterwarnings("ignore", "With these controls")
            result = effects(frame, groups=batch.groups).sel(strength=1)
        both, moves = result.sel(goal="both"), model.moves(_GAINS["first"])
        first = both.sel(direction="first")
        base, usual = model.answer(0)[0], mean_interval(moves)
        gap = base[y == 1].mean() - base[y == 0].mean()
        textbooks: dict[str, ArrayLike] = {
            "shift": usual,
            "nie": np.sort(np.divide(usual, gap)),
            "wrong_way": mean_interval(moves < 0),
            "flip_rate": mean_interval(
                (model.towards * model.answer(_GAINS["first"])[0] > 0)[model.towards * base <= 0]
            ),
            "answer_mass": mean_interval(model.answer(_GAINS["first"])[1]),
            "specificity": mean_interval(moves - model.moves(runs[7][3])),
            "shift_minus_second": mean_interval(moves - model.moves(_GAINS["second"])),
        }
        units = Units(unit_codes(table, "group")[0])
        floor, plain = unseen(units), {"shift": textbook.cluster_mean(moves, units)}
        for name, bounds in textbooks.items():
            if name != "nie" or world.signal:
                estimate = estimate_of(first.sel(metric=name))
                tally.interval(name, estimate, truth[name], bounds, plain.get(name), floor)
        one_goal = result.sel(goal="to_false", direction="first", metric="shift")
        tally.interval(
            "shift to false",
            estimate_of(one_goal),
            truth["to_false"],
            mean_interval(moves[y == 1]),
            floor=unseen(units.subset(y == 1)),
        )
        slopes = mean_interval((moves + model.moves(1.0) / 2) / 1.25)
        tally.interval(
            "slope",
            Estimate(*(first[f"slope{end}"].item() for end in ("", "_low", "_high"))),
            truth["slope"],
            slopes,
            floor=floor,
        )
        inert = model.towards * (model.answer(0, redrawn=True)[0] - base)
        shifts, ranks = (both["pvalue"].sel(metric=m).to_series() for m in ("shift", "specificity"))
        tally.null("test of shift", shifts["inert"], stats.ttest_1samp(inert, 0).pvalue)
        tally.alternative("test of shift", shifts["faint"])
        # The textbook tests against one random direction, with the statement as its unit.
        alike, control = model.moves(runs[5][3]), model.moves(runs[-1][3])
        usual_test = stats.ttest_rel(alike, control, alternative="greater").pvalue
        tally.null("test of specificity", ranks["alike"], usual_test)
        tally.alternative("test of specificity", ranks["second"])
        if not world.signal:
            unbounded = not np.isfinite(first["ci_low"].sel(metric="nie"))
            tally.null("bounded nie with no gap", float(unbounded), 0)
        own = few_shot(frame[: len(y)], groups=batch.groups).isel(test=0)
        errors = textbook.score_errors(y, base - np.median(base))
        for name in ("accuracy", "auroc"):
            usual = textbook.normal_interval(*errors[name])
            tally.interval(
                f"few-shot {name}",
                estimate_of(own.sel(metric=name)),
                truth[name],
                usual,
                floor=floor,
            )


def check_patching(batch: Batch) -> None:
    """A map with one skewed effect, one faint one, and none in its other 22 cells."""
    for _ in range(batch.trials):
        table, noise = noisy_statements(batch, 27)
        patched = noise[:, 3:].reshape(-1, 6, 4) / 2
        # exp(u) and cosh(u) have the same mean for a symmetric u, so this is skewed around 0.
        patched[:, :, 1] = np.exp(np.tanh(2 * patched[:, :, 1])) - np.cosh(np.tanh(noise[:, [2]]))
        patched[:, 2, 1] += 1
        patched[:, 4, 2] += _FAINT / 2 / np.sqrt(batch.simulated.n_groups)
        runs = {"false_run": noise[:, 0], "true_run": noise[:, 0] + 3 + noise[:, 1]}
        patches = xr.Dataset(
            {name: ("pair", values) for name, values in runs.items()}
            | {"patched": (("pair", "layer", "token"), patched + noise[:, :1, None])},
            {name: ("pair", table[name].to_numpy()) for name in table}
            | {"layer": range(6), "token": ["changed", "end -1", "+1", "+2"]},
        )
        result = effects(patches, groups=batch.groups)
        cell, usual = result.sel(layer=2, token="end -1"), np.array(mean_interval(patched[:, 2, 1]))
        batch.tally.interval("change", estimate_of(cell.sel(metric="change")), 1, usual)
        usual /= 3 + noise[:, 1].mean()
        batch.tally.interval("recovered", estimate_of(cell.sel(metric="recovered")), 1 / 3, usual)
        adjusted = result["pvalue_adjusted"].sel(metric="change").to_numpy().ravel()
        raw = stats.ttest_1samp(patched, 0).pvalue.ravel()
        batch.tally.null(
            "some empty cell significant",
            np.delete(adjusted, [9, 18]).min(),
            np.delete(raw, [9, 18]).min(),
        )
        batch.tally.alternative("some empty cell significant", adjusted[18])


def noisy_statements(batch: Batch, sources: int = 4) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the world's statements, and noise of variance 1 that their groups share."""
    world = replace(
        batch.simulated, width=sources, spectrum="flat", signal=0, cosine=0, agreement=0.5
    )
    batch.warnings.begin(1)
    drawn = draw(world, Request("label"), batch.rng)
    return table_of(drawn.store).assign(dataset="data"), drawn.x(0) * np.sqrt(sources)


def _truths(world: World, balance: float, rng: np.random.Generator) -> dict[str, float]:
    """Measure the estimands on a population large enough for its error not to matter."""
    y = (np.arange(_POPULATION) < balance * _POPULATION).astype(int)
    scale = noise_scales(world, (_POPULATION, 1), rng)
    model = _Model(world, y, scale * rng.standard_normal((_POPULATION, 4)))
    base, (after, mass) = model.answer(0)[0], model.answer(_GAINS["first"])
    moves = model.moves(_GAINS["first"])
    scores = textbook.score_errors(y, base - np.median(base))
    return {
        "shift": moves.mean(),
        "to_false": moves[y == 1].mean(),
        "nie": moves.mean() / (base[y == 1].mean() - base[y == 0].mean()),
        "wrong_way": (moves < 0).mean(),
        "flip_rate": (model.towards * after > 0)[model.towards * base <= 0].mean(),
        "answer_mass": mass.mean(),
        "specificity": moves.mean()
        - np.mean([model.moves(gain).mean() for gain in _CONTROL_GAINS]),
        "shift_minus_second": (moves - model.moves(_GAINS["second"])).mean(),
        "slope": (moves + model.moves(1.0) / 2).mean() / 1.25,
        **{name: scores[name][0] for name in ("accuracy", "auroc")},
    }


def estimate_of(cell: xr.Dataset) -> Estimate:
    """Return the numbers of a result with one estimate."""
    return Estimate(*(cell[name].item() for name in ("estimate", "ci_low", "ci_high")))
