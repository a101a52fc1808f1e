"""What steering did to any numeric or binary outcome, with no labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text
from ...core.errors import ProbestatsError, check_choice
from ...core.result import BROKEN_MASS, Metric, make_result
from ...core.table import with_commas
from ...core.text.messages import excerpt, listing
from ..engine.checks import require_groups
from ..engine.metrics import (
    BOUNDED_T,
    SKEWED_T,
    WILSON,
    both_ways,
    side_estimate,
    with_intervals,
    with_tests,
)
from ..engine.options import Names
from ..engine.sample import Sample
from ..engine.select import select_rows
from ..inputs.outcome_range import checked_range, widened
from ..inputs.sources import attributes_of
from ..inputs.steering import Run, Steered, by_direction, in_all
from ..inputs.steering_rows import ColumnNames, SteeringRows, read_rows
from ..kernels.causal.controls import ranks_over_strengths
from ..kernels.causal.moves import Baseline
from ..kernels.inference.estimate import Estimate, unknown
from ..kernels.inference.means import mean_between
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.resampling import N_FOLDS
from ..kernels.inference.units import Units
from .caveats import check_controls, note_small_shift

#: Up to this many directions, every pair is compared.
MOST_PAIRED = 8
#: A result with more cells than this must not be nearly empty.
_LARGE_GRID, _LEAST_FILLED = 10_000, 0.1
_RANGED = f"the wider of Wilson's within the values' range, and {SKEWED_T}"
_METRICS = {
    "mean": Metric({}, "the mean outcome, over prompts", _RANGED),
    "shift": Metric(
        {},
        "the mean change of a prompt's outcome from strength 0",
        BOUNDED_T,
        "the shift is 0 (Holm over directions and strengths)",
        null_value=0,
    ),
    "wrong_way": Metric({}, "the share of prompts that move against the steering", WILSON),
    "specificity": Metric(
        {},
        "the shift, less the mean shift of directions drawn like the controls",
        BOUNDED_T + ", with the controls' own spread",
        "the direction steers no better than one drawn like the controls (rank test; the largest "
        "over strengths, and Bonferroni over directions)",
        null_value=0,
    ),
    "kl": Metric({}, "the mean KL divergence from the unsteered model", _RANGED),
    "reply_logprob": Metric(
        {}, "the reply's mean log-probability under the unsteered model", _RANGED
    ),
    "token_logprob": Metric({}, "that log-probability for each of the reply's tokens", _RANGED),
    "answer_mass": Metric({}, "the mean probability of the two answers together", _RANGED),
}
_COMPARISON = Metric(
    {},
    "the paired difference between two directions' shifts",
    BOUNDED_T,
    "the difference between two shifts is 0 (Holm over pairs and strengths)",
    null_value=0,
)

Cell = tuple[int, int]


def steering_effects(
    source: xr.Dataset | pd.DataFrame | Path,
    names: ColumnNames,
    *,
    outcome_range: Sequence[float] | None,
    reverse: bool,
    against: Names,
    groups: Names,
    confidence_level: float,
) -> xr.Dataset:
    """Return each direction's effect on an outcome, by strength."""
    read, origin = read_rows(source, names, groups), attributes_of(source)
    directions = by_direction(read)
    sample = select_rows(read.prompts, origin, groups, confidence_level)
    bounds = checked_range(read, outcome_range)
    sample.caveats.extend(read.notes)
    for message in read.cautions:
        sample.caution(message)
    return _Effects(read, directions, sample, bounds, reverse).result(against)


class _Effects:
    def __init__(
        self,
        read: SteeringRows,
        directions: Mapping[str, Steered],
        sample: Sample,
        bounds: np.ndarray,
        reverse: bool,
    ) -> None:
        self._read, self._sample, self._bounds, self._reverse = read, sample, bounds, reverse
        self._names, self._directions = list(directions), list(directions.values())
        self._strengths = sorted({0.0, *(s for own in self._directions for s in own.runs)})
        self._places = {strength: place for place, strength in enumerate(self._strengths)}
        self._shape, self._level = (len(directions), len(self._strengths)), sample.confidence_level
        self._check_grid()
        self._sides = read.measures[1:]
        #: (side effect, strength, end), from the values at that strength and at weaker ones.
        self._side_ranges = [self._side_range(name) for name in self._sides]
        names = ["mean", "shift", "wrong_way", "specificity", *self._sides]
        self._estimates = {name: unknown(self._shape) for name in names}
        self._n_groups, self._n_prompts = np.zeros((2, *self._shape), dtype=int)
        most = max((len(c) for own in self._directions for c in own.controls.values()), default=0)
        #: (measure, direction, strength, control): the controls' shifts, and mean side effects.
        self._controls = np.full((len(read.measures), *self._shape, most), np.nan)
        self._adjusted = np.full(self._shape, np.nan)
        self._fragile = np.zeros(self._shape, dtype=bool)
        self._known_units: dict[bytes, Units] = {}
        self._smallest: tuple[float, np.ndarray, str] | None = None

    def _check_grid(self) -> None:
        size, filled = np.prod(self._shape), sum(len(own.runs) + 1 for own in self._directions)
        if size > _LARGE_GRID and filled < _LEAST_FILLED * size:
            raise ProbestatsError(
                f"The {self._shape[0]:,} directions have {self._shape[1]:,} strengths, and share "
                "few of them. Give strengths on a scale that they have in common."
            )

    def _side_range(self, name: str) -> np.ndarray:
        rows = self._read.rows
        ends = rows[name].groupby(rows["strength"].abs()).agg(["min", "max"])
        ends = ends.assign(min=ends["min"].cummin(), max=ends["max"].cummax())
        return np.array([widened(*seen) for seen in ends.reindex(np.abs(self._strengths)).values])

    def result(self, against: Names) -> xr.Dataset:
        references = self._references(against)
        for number, own in enumerate(self._directions):
            self._direction(number, own)
        self._check_sizes()
        n_controls = np.isfinite(self._controls[0]).sum(axis=2)
        tested = n_controls.any(axis=1)
        bare = [name for name, has in zip(self._names, tested, strict=True) if not has]
        check_controls(self._sample, bare, tested.sum() / (1 + n_controls.max()))
        values = {name: with_intervals(table) for name, table in self._estimates.items()}
        values |= {name: with_tests(self._estimates[name]) for name in ("shift", "specificity")}
        values["specificity"]["pvalue_adjusted"] = (self._adjusted * tested.sum()).clip(max=1)
        significant = values["shift"]["pvalue_adjusted"] <= 1 - self._level
        if small := np.compress((self._fragile & significant).any(axis=1), self._names).tolist():
            note_small_shift(self._sample, small)
        self._check_answer_mass()
        metrics = {name: replace(_METRICS[name], values=own) for name, own in values.items()}
        cells = ("direction", "strength")
        extras = self._dose_response() | {"n_controls": (cells, n_controls)}
        if tested.any():
            for name, table in zip(("shift", *self._sides), self._controls, strict=True):
                extras[f"control_{name}"] = ((*cells, "control"), table)
        metrics |= self._comparisons(references)
        provenance = self._sample.provenance(
            {"n_groups": (cells, self._n_groups), "n_statements": (cells, self._n_prompts)},
            outcome=self._read.outcome,
            outcome_range=self._bounds.tolist(),
            reverse=self._reverse,
        )
        dims = {"direction": self._names, "strength": self._strengths}
        how = {
            "edited_layers": self._sample.origin.get("layers"),
            "judge": self._read.recorded.get("judge"),
        }
        result = make_result("steering", metrics, dims, provenance, extras)
        return result.assign_attrs({key: value for key, value in how.items() if value})

    def _units(self, prompts: np.ndarray) -> Units | None:
        """Return the units of some prompts, if they are enough for an interval."""
        if len(prompts) < N_FOLDS:
            return None
        if (key := prompts.tobytes()) not in self._known_units:
            self._known_units[key] = self._sample.units.subset(prompts)
        units = self._known_units[key]
        return units if units.n_units >= N_FOLDS else None

    def _baseline(self, own: Steered, prompts: np.ndarray) -> Baseline | None:
        """Return a direction's unsteered outcomes of some prompts, if they are enough."""
        if (units := self._units(prompts)) is None:
            return None
        return Baseline(own.baseline.at(prompts)[0], self._bounds, units)

    def _direction(self, number: int, own: Steered) -> None:
        """Measure a direction at each strength, and its baseline on the prompts that it steered."""
        steered = np.unique(np.concatenate([[], *(run.prompts for run in own.runs.values())]))
        steered = steered.astype(int)
        ranked = {}
        for strength, run in {0.0: Run(steered, own.baseline.at(steered)), **own.runs}.items():
            cell = number, self._places[strength]
            if (baseline := self._baseline(own, run.prompts)) is None:
                continue
            self._levels(cell, run)
            if not strength:
                self._estimates["shift"][cell] = Estimate(0, 0, 0)
                continue
            shift, sign = baseline.shift(run.values[0]), self._intended(strength)
            self._estimates["shift"][cell] = shift.tested(self._level)
            self._estimates["wrong_way"][cell] = baseline.wrong_way(
                run.values[0], sign, self._level
            )
            self._fragile[cell] = shift.could_be_cancelled(self._level)
            if shifts := self._specificity(cell, own, strength):
                ranked[cell[1]] = shifts
        if ranked:
            self._adjusted[number, list(ranked)] = self._over_strengths(number, ranked)

    def _intended(self, strength: float) -> int:
        """Return the sign of the move that a strength is meant to cause."""
        return 1 if (strength > 0) != self._reverse else -1

    def _levels(self, cell: Cell, run: Run) -> None:
        units = self._known_units[run.prompts.tobytes()]
        self._n_groups[cell], self._n_prompts[cell] = units.n_units, units.n_rows
        worth = units.n_rows / units.typical_size()
        if self._smallest is None or worth < self._smallest[0]:
            name = f"{excerpt(self._names[cell[0]])} at strength {self._strengths[cell[1]]:g}"
            self._smallest = worth, run.prompts, name
        ranges = [self._bounds, *(ends[cell[1]] for ends in self._side_ranges)]
        for name, values, ends in zip(("mean", *self._sides), run.values, ranges, strict=True):
            known = ~np.isnan(values)
            if (own := self._units(run.prompts[known])) is not None:
                self._estimates[name][cell] = mean_between(values[known], own, ends, self._level)

    def _specificity(self, cell: Cell, own: Steered, strength: float) -> dict[str, float]:
        """Test a cell against its controls. Return the intended shifts; its own is named ""."""
        if not (controls := own.controls.get(strength)):
            return {}
        run, sign = own.runs[strength], self._intended(strength)
        prompts = in_all([run, *controls.values()])
        baseline = self._baseline(own, prompts)
        if len(prompts) < len(run.prompts):
            outcome = "too few" if baseline is None else "so only those count for its specificity"
            self._sample.caution(
                f"{excerpt(self._names[cell[0]])} at strength {strength:g} shares {len(prompts):,} "
                f"of its {len(run.prompts):,} prompts with all of its controls, {outcome}."
            )
        if baseline is None:
            return {}
        values = np.stack([one.at(prompts) for one in (run, *controls.values())], axis=1)
        self._estimates["specificity"][cell] = baseline.specificity(values[0], sign, self._level)
        values[0] = baseline.moves(values[0])
        with np.errstate(invalid="ignore"):
            means = np.nansum(values, axis=2) / np.isfinite(values).sum(axis=2)
        self._controls[:, *cell, : len(controls)] = means[:, 1:]
        return dict(zip(["", *controls], sign * means[0], strict=True))

    def _over_strengths(self, number: int, ranked: Mapping[int, dict[str, float]]) -> np.ndarray:
        """Adjust a direction's rank tests by the largest statistic, if its controls allow that."""
        raw = Estimate.stack(self._estimates["specificity"][number, list(ranked)]).pvalue
        first, *others = ranked.values()
        if any(shifts.keys() != first.keys() for shifts in others):
            self._sample.note(
                f"{excerpt(self._names[number])} has other controls at each strength, so Holm's "
                "method adjusted its specificity. The same ones at all strengths give more power."
            )
            return holm(raw)
        statistics = np.array([[shifts[name] for name in first] for shifts in ranked.values()])
        return np.asarray(np.maximum(ranks_over_strengths(statistics), raw))

    def _check_sizes(self) -> None:
        """Refuse a table with too few groups everywhere, and caution about its smallest cell."""
        sample = self._sample
        left_out = [
            f"{name} at {strength:g}"
            for name, own, counts in zip(self._names, self._directions, self._n_groups, strict=True)
            for strength in own.runs
            if not counts[self._places[strength]]
        ]
        if self._smallest is None or len(left_out) == sum(len(d.runs) for d in self._directions):
            raise ProbestatsError(
                f"No direction was run on {N_FOLDS} groups (by {sample.unit}) at one strength, "
                "which an interval needs. Add prompts, or choose a finer unit with groups= "
                "(--group); samples of one prompt do not count."
            )
        if left_out:
            sample.caution(f"Left out for having under {N_FOLDS} groups: {listing(left_out, 5)}.")
        _, prompts, name = self._smallest
        require_groups(sample, name, np.isin(np.arange(sample.units.n_rows), prompts))
        counts = np.ma.masked_equal(self._n_prompts, 0)
        if uneven := np.compress(counts.ptp(axis=1).filled(0) > 0, self._names).tolist():
            sample.note(
                f"Not all prompts of {listing(uneven)} have a value at every strength. Compare "
                "shifts, which are paired, and not means. A slope uses the prompts that have all."
            )

    def _check_answer_mass(self) -> None:
        if "answer_mass" not in self._estimates:
            return
        mass = Estimate.stack(self._estimates["answer_mass"]).value
        cells = np.argwhere(mass < BROKEN_MASS * mass[:, [self._places[0.0]]])
        if broken := [f"{self._names[row]} at {self._strengths[place]:g}" for row, place in cells]:
            self._sample.caution(
                f"Steering by {listing(broken, 5)} more than halves the probability of the two "
                "answers: it has broken the model, and its shift is not a change of mind."
            )

    def _dose_response(self) -> dict[str, Any]:
        """Fit each prompt's moves by a line through 0, and average the slopes."""
        estimates = unknown(self._shape[:1])
        for number, own in enumerate(self._directions):
            runs = {s: run for s, run in own.runs.items() if self._units(run.prompts) is not None}
            prompts = in_all(list(runs.values())) if len(runs) > 1 else np.empty(0)
            if baseline := self._baseline(own, prompts):
                values = np.array([run.at(prompts)[0] for run in runs.values()])
                estimates[number] = baseline.slope(np.array(list(runs)), values).tested(self._level)
        adjusted = ("direction", with_tests(estimates)["pvalue_adjusted"])
        return side_estimate("slope", "direction", estimates) | {"slope_pvalue_adjusted": adjusted}

    def _references(self, against: Names) -> list[int]:
        """Return the directions that all others are compared with."""
        given = [] if against is None else np.ravel(against).tolist()
        names = with_commas(map(as_text, given), self._names)
        for name in names:
            check_choice("against", name, self._names)
        if against is None and len(self._names) > MOST_PAIRED:
            self._sample.note(
                f"The {len(self._names):,} directions were compared only with the first, "
                f"{excerpt(self._names[0])}, where they share prompts with it. Name others with "
                "against= (--against)."
            )
            return [0]
        chosen = dict.fromkeys(self._names if against is None else names)
        return [self._names.index(name) for name in chosen]

    def _comparisons(self, references: list[int]) -> dict[str, Metric]:
        """Test each pair once. A pair of references is shown from both sides."""
        differences = unknown((len(references), *self._shape))
        for place, second in enumerate(references):
            for first in set(range(len(self._names))) - set(references[: place + 1]):
                pair = self._directions[first], self._directions[second]
                for strength in pair[0].runs.keys() & pair[1].runs.keys():
                    if gap := self._difference(*pair, strength):
                        differences[place, first, self._places[strength]] = gap
        values, mirrored = with_tests(differences), both_ways(differences[:, references])
        # The family is that of all pairs, and not only of those between references.
        adjusted = values["pvalue_adjusted"][:, references]
        mirrored["pvalue_adjusted"] = np.fmin(adjusted, adjusted.swapaxes(0, 1))
        for key, table in values.items():
            table[:, references] = mirrored[key]
        return {
            f"shift_minus_{self._names[second]}": replace(
                _COMPARISON, values={key: table[place] for key, table in values.items()}
            )
            for place, second in enumerate(references)
            if not np.isnan(values["estimate"][place]).all()
        }

    def _difference(self, first: Steered, second: Steered, strength: float) -> Estimate | None:
        prompts = first.runs[strength].among(second.runs[strength]).prompts
        one, other = (self._baseline(own, prompts) for own in (first, second))
        if one is None or other is None:
            return None
        a, b = (own.runs[strength].at(prompts)[0] for own in (first, second))
        return one.difference(a, other, b).tested(self._level)
