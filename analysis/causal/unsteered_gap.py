"""Whether a model can do the task unsteered, without which no effect can be normalised."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine.metrics import side_estimate
from ..engine.sample import Sample
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.means import Mean
from ..kernels.inference.scores import Scorer, t_quantile
from ..kernels.inference.units import Units

_LEAST_AUROC = 0.7


class UnsteeredGap:
    """The unsteered gap between true and false statements, in the ``answers`` of some ``rows``."""

    def __init__(
        self, sample: Sample, y: np.ndarray, units: Units, answers: np.ndarray, rows: np.ndarray
    ) -> None:
        self.sample = sample
        true, false = (Mean.of(answers, rows & (y == label), units) for label in (1, 0))
        self.gap = true - false
        self.auroc = Scorer(y[rows], units.subset(rows))(answers[rows])["auroc"].value
        gap = self.gap.estimate(sample.confidence_level)
        self.possible = bool(gap.low > 0 and self.auroc >= _LEAST_AUROC)
        if not self.possible:
            sample.caution(
                "The model cannot do the task unsteered: its answers tell true from false with an "
                f"AUROC of {self.auroc:.2f} (at least {_LEAST_AUROC} is needed) and a gap of "
                f"{gap.value:.3f} [{gap.low:.3f}, {gap.high:.3f}]. Effects as a share of that gap "
                "mean nothing, and are unbounded. Use a larger model or a better prompt."
            )

    def normalised(self, effect: Mean) -> Estimate:
        """Return an effect as a share of the gap, with its bounds."""
        level = self.sample.confidence_level
        value = effect.value / self.gap.value if self.gap.value else np.nan
        if not self.possible:
            return Estimate(value, -np.inf, np.inf)
        low, high = effect.over(self.gap).interval(level)
        # Fieller's interval is symmetric in the effect, whose own bounds may reach further.
        beyond = np.subtract(effect.estimate(level).interval, effect.value)
        quantile = t_quantile(level, effect.df)
        beyond -= np.array([-1, 1]) * quantile * effect.error
        error = (high - low) / (2 * quantile)
        low, high = [low, high] + beyond / self.gap.value
        return Estimate(value, low, high, error=error)

    def variables(self) -> dict[str, Any]:
        """Return what a result keeps of this."""
        gap = side_estimate("baseline_gap", (), self.gap.estimate(self.sample.confidence_level))
        return {**gap, "baseline_auroc": self.auroc, "can_do_task": self.possible}
