"""What interventions did to a model's answers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.result import BROKEN_MASS, Metric, make_result
from ...core.schema import Kind, kind_of
from ...core.text.messages import excerpt
from ..engine.checks import require_classes
from ..engine.metrics import (
    BOUNDED_T,
    FIELLER_MEANS,
    SKEWED_T,
    WILSON,
    both_ways,
    side_estimate,
    with_tests,
)
from ..engine.options import Names, fill_docstring
from ..engine.sample import Sample
from ..engine.select import select_rows
from ..inputs.outcomes import Condition, OutcomeTable, read_outcomes
from ..inputs.sources import Outcomes, attributes_of, opened
from ..inputs.steering_rows import ColumnNames
from ..kernels.causal.controls import against_controls
from ..kernels.causal.moves import slopes_through_zero
from ..kernels.inference.estimate import unknown
from ..kernels.inference.means import Mean
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.probabilities import share
from ..kernels.inference.resampling import N_FOLDS
from .caveats import check_controls, note_small_shift
from .patch_map import patch_map
from .steering_effects import steering_effects
from .unsteered_gap import UnsteeredGap

GOALS = ("to_true", "to_false", "both")
#: Each metric, as yet without its values.
_METRICS = {
    "shift": Metric(
        {},
        "the mean move of p_true - p_false towards the goal",
        BOUNDED_T,
        "the shift is 0 (Holm over directions, strengths and goals)",
        null_value=0,
    ),
    "nie": Metric(
        {},
        "the shift, as a share of the unsteered gap between true and false statements",
        FIELLER_MEANS + ", reaching as far as the shift's interval",
        null_value=0,
    ),
    "flip_rate": Metric(
        {}, "of the answers that were not at the goal, the share that reach it", WILSON, "", 0
    ),
    "wrong_way": Metric(
        {}, "the share of statements that move away from the goal", WILSON, "", 0.5
    ),
    "answer_mass": Metric({}, "the mean of p_true + p_false", SKEWED_T),
    "specificity": Metric(
        {},
        "the shift, less the mean shift of directions drawn like the controls",
        BOUNDED_T + ", with the controls' own spread",
        "the direction is no better than one drawn like the controls (rank test; Holm within a "
        "goal)",
        null_value=0,
    ),
}

Cell = tuple[int, int, int]


@fill_docstring
def effects(
    outcomes: Outcomes,
    *,
    outcome: str | None = None,
    text: str | None = None,
    direction: str | None = None,
    strength: str | None = None,
    outcome_range: Sequence[float] | None = None,
    reverse: bool = False,
    against: Names = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
) -> xr.Dataset:
    """Test what steering or patching did to a model's answers, or to any other outcome.

    With ``outcome``, or a store from `activations.steer`, no labels are needed. Each prompt is
    paired with itself at strength 0, and its samples are averaged.

    Otherwise the answers are true or false. With PD = p_true - p_false, the shift is the mean
    change of PD towards the opposite label, and the normalised indirect effect (NIE) divides it by
    the unsteered gap in PD between true and false statements. Intervals are for these directions
    and this prompt on new groups; they are paired by statement. If the model cannot do the task
    unsteered, the NIE is unbounded.

    Parameters
    ----------
    {outcomes}
        A store from `activations.patch` or `activations.steer` works too.
    outcome
        The numeric or binary column to test; of a steering store, by default ``score``. A table
        then needs only ``text``, ``direction`` and ``strength`` besides, and may have ``group``,
        ``dataset``, ``control_for`` and side effects. A direction's baseline is its own rows of
        strength 0, or else those of a direction that has no others, such as "none".
    text, direction, strength
        With ``outcome``: what the table calls these columns, if not that.
    outcome_range
        The least and the greatest possible outcome, such as ``(0, 10)``. Intervals allow for
        unseen prompts that move this far. By default a store's own range, or else one that
        reaches somewhat beyond the values seen.
    reverse
        A positive strength is meant to lower the outcome. This decides what is the wrong way, and
        on which side a direction must beat its controls. Shifts keep their signs.
    against
        With ``outcome``: the directions that all others are compared with. By default all, or of
        more than 8 the first.
    {groups, confidence_level}

    Returns
    -------
    xarray.Dataset
        Over ``direction``, ``strength`` and ``goal``: ``shift``, ``nie``, ``flip_rate``,
        ``wrong_way``, ``answer_mass``, ``specificity`` where there are controls, and
        ``shift_minus_<direction>``, the paired comparisons. ``slope`` is the dose-response.
        For patches, ``change`` and ``recovered`` over ``layer`` and ``token`` instead.

        With ``outcome``, over ``direction`` and ``strength``: ``mean``, ``shift`` (from strength
        0, with its sign), ``wrong_way``, ``specificity``, ``shift_minus_<direction>``, and the
        side effects ``kl``, ``reply_logprob``, ``token_logprob`` and ``answer_mass``, as far as
        they were recorded; and ``slope``.

    Notes
    -----
    The NIE is ``mean(PD steered - PD unsteered) / (mean PD of true - mean PD of false)`` for false
    statements, with the sign reversed for true ones. At 1, steering makes the model treat false
    statements as it treats true ones. Its interval is Fieller's.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Fieller (1954). Some problems in interval estimation. Journal of the Royal Statistical
    Society B 16(2), 175-185.

    Examples
    --------
    Steering that moves each answer a third of the way to its opposite:

    >>> import numpy as np, pandas as pd
    >>> from probestats import analysis
    >>> rng = np.random.default_rng(0)
    >>> label = np.arange(100) % 2
    >>> p = 0.2 + 0.6 * label + rng.uniform(-0.15, 0.15, 100)
    >>> rows = pd.DataFrame({"text": [f"Statement {n}." for n in range(100)], "label": label})
    >>> before = rows.assign(direction="none", strength=0, p_true=p)
    >>> after = rows.assign(direction="truth", strength=1, p_true=p + (1 - 2 * p) / 3)
    >>> table = pd.concat([before, after]).eval("p_false = 1 - p_true")
    >>> result = analysis.effects(table)
    >>> chosen = result.sel(metric="nie")
    >>> analysis.summary(chosen)[["goal", "estimate", "ci_low", "ci_high"]].round(2)
           goal  estimate  ci_low  ci_high
    0   to_true      0.32    0.30     0.36
    1  to_false      0.35    0.33     0.39
    2      both      0.33    0.33     0.34

    A judge's scores, which steering raises by 0.08 for each unit of strength:

    >>> rows = pd.DataFrame({"text": rows["text"], "unsteered": rng.uniform(0.3, 0.7, 100)})
    >>> table = rows.merge(pd.DataFrame({"strength": [-1, 0, 1]}), how="cross")
    >>> table["score"] = table.eval("unsteered + 0.08 * strength") + rng.normal(0, 0.03, 300)
    >>> result = analysis.effects(table.assign(direction="kind"), outcome="score")
    >>> chosen = result.sel(metric="shift")
    >>> analysis.summary(chosen)[["strength", "estimate", "ci_low", "ci_high"]].round(2)
       strength  estimate  ci_low  ci_high
    0      -1.0     -0.08   -0.09    -0.07
    1       0.0      0.00    0.00     0.00
    2       1.0      0.08    0.07     0.09
    """
    source = opened(outcomes)
    kind = kind_of(source) if isinstance(source, xr.Dataset) else None
    names = ColumnNames(outcome, text, direction, strength)
    options: dict[str, Any] = {"outcome_range": outcome_range, "against": against}
    if outcome is not None or kind is Kind.STEERING:
        options |= {"groups": groups, "confidence_level": confidence_level}
        return steering_effects(source, names, reverse=reverse, **options)
    for name, value in (names._asdict() | options | {"reverse": reverse or None}).items():
        if value is not None:
            raise ProbestatsError(
                f"{name}= (--{name.replace('_', '-')}) is for testing a column with no labels. "
                "Name that column with outcome= (--outcome)."
            )
    if isinstance(source, xr.Dataset) and kind is Kind.PATCHES:
        return patch_map(source, groups=groups, confidence_level=confidence_level)
    table = read_outcomes(source)
    if not table.conditions:
        raise ProbestatsError(
            "All rows have strength 0, so there is no effect. few_shot() scores them."
        )
    origin = attributes_of(source)
    sample = select_rows(table.statements, origin, groups, confidence_level, target="label")
    require_classes(sample, "The baseline")
    return _Effects(table, sample).result()


class _Effects:
    def __init__(self, table: OutcomeTable, sample: Sample) -> None:
        self._table, self._sample = table, sample
        self._gaps: dict[bytes, UnsteeredGap] = {}
        self._level, y = self._sample.confidence_level, self._sample.y
        self._towards = 1 - 2.0 * y
        #: How far each statement's PD, which lies in [-1, 1], can move from the goal and to it.
        self._limits = np.subtract.outer([-1, 1], self._towards * table.baseline.difference)
        self._goals = (y == 0, y == 1, np.ones(len(y), dtype=bool))
        self._directions = list(dict.fromkeys(name for name, _ in table.conditions))
        self._strengths = sorted({strength for _, strength in table.conditions})
        self._shape = (len(self._directions), len(self._strengths), len(GOALS))
        self._estimates = {name: unknown(self._shape) for name in _METRICS}
        most = max(len(condition.controls) for condition in table.conditions.values())
        self._control_shifts = np.full((*self._shape, most), np.nan)
        self._moves = np.full((*self._shape[:2], len(y)), np.nan)

    def result(self) -> xr.Dataset:
        for (name, strength), condition in self._table.conditions.items():
            place = (self._directions.index(name), self._strengths.index(strength))
            self._moves[place] = self._towards * (
                condition.difference - self._table.baseline.difference
            )
            for goal, rows in self._usable(self._moves[place]):
                self._measure((*place, goal), condition, rows)
            if np.nanmean(condition.mass) < BROKEN_MASS * self._table.baseline.mass.mean():
                self._sample.caution(
                    f"{excerpt(name)} at strength {strength:g} more than halves p_true + p_false: "
                    "the steering has broken the model, and its shift is not a change of mind."
                )
        metrics = {name: self._metric(name) for name in _METRICS}
        metrics |= self._comparisons()
        self._check_controls()
        extras = (
            self._dose_response() | self._gap(~np.isnan(self._moves).all(axis=(0, 1))).variables()
        )
        extras["baseline_mass"] = self._table.baseline.mass.mean()
        extras["n_controls"] = (
            ("direction", "strength"),
            np.isfinite(self._control_shifts).sum(axis=3).max(axis=2),
        )
        if self._control_shifts.size:
            extras["control_shift"] = (
                ("direction", "strength", "goal", "control"),
                self._control_shifts,
            )
        groups = np.apply_along_axis(self._sample.units.count, 2, ~np.isnan(self._moves))
        counts = {"n_groups": (("direction", "strength"), groups)}
        dims = {"direction": self._directions, "strength": self._strengths, "goal": list(GOALS)}
        result = make_result("effects", metrics, dims, self._sample.provenance(counts), extras)
        edited = self._sample.origin.get("layers")
        return result.assign_attrs(edited_layers=edited) if edited else result

    def _gap(self, run: np.ndarray) -> UnsteeredGap:
        """Measure the gap on the statements that were run; if on one label, on their data sets."""
        sample, key = self._sample, run.tobytes()
        if key not in self._gaps:
            if min(sample.units.count(run & rows) for rows in self._goals[:2]) < N_FOLDS:
                run = np.isin(sample.dataset_codes, sample.dataset_codes[run])
            rows = run if np.ptp(sample.y[run]) else self._goals[2]
            self._gaps[key] = UnsteeredGap(
                sample, sample.y, sample.units, self._table.baseline.difference, rows
            )
        return self._gaps[key]

    def _usable(self, values: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Return the goals that were run on enough groups for an interval, with their rows."""
        masks = [(goal, rows & ~np.isnan(values)) for goal, rows in enumerate(self._goals)]
        counts = [self._sample.units.count(rows) for _, rows in masks]
        if any(0 < count < N_FOLDS for count in counts):
            self._sample.caution(
                f"Goals that were run on fewer than {N_FOLDS} groups are left out."
            )
        return [mask for mask, count in zip(masks, counts, strict=True) if count >= N_FOLDS]

    def _measure(self, cell: Cell, condition: Condition, rows: np.ndarray) -> None:
        units, level, estimates = self._sample.units, self._level, self._estimates
        moves, before = self._moves[cell[:2]], self._table.baseline.difference
        shift = Mean.within(moves, rows, units, self._limits)
        estimates["shift"][cell] = shift.tested(level)
        if shift.could_be_cancelled(level):
            note_small_shift(self._sample, [self._directions[cell[0]]])
        estimates["nie"][cell] = self._gap(~np.isnan(moves)).normalised(shift)
        mass = Mean.of(condition.mass, rows, units).estimate(level)
        estimates["answer_mass"][cell] = np.clip(mass, 0, 1)
        estimates["wrong_way"][cell] = share(moves[rows] < 0, units.subset(rows), level)
        if (short_of_goal := rows & (self._towards * before <= 0)).any():
            reached = (self._towards * condition.difference > 0)[short_of_goal]
            estimates["flip_rate"][cell] = share(reached, units.subset(short_of_goal), level)
        if n_controls := len(condition.controls):
            others = self._towards * (condition.controls - before)
            shifts = self._control_shifts[cell][:n_controls] = others[:, rows].mean(axis=1)
            usual = others.mean(axis=0)
            beyond = Mean.within(moves - usual, rows, units, self._limits - usual)
            estimates["specificity"][cell] = against_controls(shift.value, beyond, shifts, level)

    def _metric(self, name: str) -> Metric:
        values = with_tests(self._estimates[name])
        if name == "specificity":
            # The rank test has few p-values to give, so the three goals are not made one family.
            by_goal = [holm(values["pvalue"][..., goal]) for goal in range(len(GOALS))]
            values["pvalue_adjusted"] = np.stack(by_goal, axis=-1)
        return replace(_METRICS[name], values=values)

    def _comparisons(self) -> dict[str, Metric]:
        """Compare each pair of directions once, and show it from both sides."""
        size = len(self._directions)
        differences = unknown((size, *self._shape))
        for first, second in zip(*np.triu_indices(size, 1), strict=True):
            for strength, gaps in enumerate(self._moves[first] - self._moves[second]):
                for goal, rows in self._usable(gaps):
                    limits = self._limits - self._moves[first, strength] + gaps
                    gap = Mean.within(gaps, rows, self._sample.units, limits)
                    differences[second, first, strength, goal] = gap.tested(self._level)
        values = both_ways(differences)
        return {
            f"shift_minus_{name}": Metric(
                {key: table[number] for key, table in values.items()},
                "the paired difference between two directions' shifts",
                BOUNDED_T,
                "the difference between two shifts is 0 (Holm over pairs, strengths and goals)",
                null_value=0,
            )
            for number, name in enumerate(self._directions)
            if not np.isnan(values["estimate"][number]).all()
        }

    def _dose_response(self) -> dict[str, Any]:
        """Fit each statement's moves by a line through 0, and average the slopes."""
        dims, estimates = ("direction", "goal"), unknown((len(self._directions), len(GOALS)))
        for number, moves in enumerate(self._moves):
            run = ~np.isnan(moves).all(axis=1)
            doses = np.compress(run, self._strengths)
            slopes, limits = slopes_through_zero(doses, moves[run], self._limits)
            for goal, rows in self._usable(slopes) if len(doses) > 1 else ():
                slope = Mean.within(slopes, rows, self._sample.units, limits)
                estimates[number, goal] = slope.tested(self._level)
        adjusted = with_tests(estimates)["pvalue_adjusted"]
        return side_estimate("slope", dims, estimates) | {"slope_pvalue_adjusted": (dims, adjusted)}

    def _check_controls(self) -> None:
        counts = {
            key: len(c.controls) for key, c in self._table.conditions.items() if len(c.controls)
        }
        bare = [name for name in self._directions if name not in dict(list(counts))]
        check_controls(self._sample, bare, len(counts) / (1 + max(counts.values(), default=0)))
