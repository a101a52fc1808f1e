"""Set a direction's shift against those of random directions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..inference.estimate import Estimate
from ..inference.means import Mean
from ..inference.multiplicity import permutation_pvalues
from ..inference.scores import joint_df


def against_controls(
    shift: float,
    beyond: Mean,
    control_shifts: np.ndarray,
    confidence_level: float,
    *,
    skewed: bool = False,
) -> Estimate:
    """Bound the shift ``beyond`` the controls' mean. The p-value is its rank among them.

    With ``skewed``, each control counts as one more unit, so that the interval allows for the skew
    of their shifts too. An outcome that starts near an end of its range needs that.
    """
    count, specificity = len(control_shifts), Estimate(beyond.value, -np.inf, np.inf)
    if count > 1:
        # The controls are a sample too; Satterthwaite's rule joins the two errors.
        spread = control_shifts.var(ddof=1) / count
        df = joint_df((beyond.error**2, beyond.df), (spread, count - 1))
        joined = replace(beyond, other_variance=spread, df=df)
        if skewed:
            terms = (control_shifts.mean() - control_shifts) / (count - 1)
            joined = replace(beyond, influence=np.append(beyond.influence, terms), df=df)
        specificity = joined.estimate(confidence_level)
    return specificity._replace(pvalue=(1 + (control_shifts >= shift - 1e-12).sum()) / (1 + count))


def ranks_over_strengths(shifts: np.ndarray) -> np.ndarray:
    """Adjust the rank tests of (strength, direction) shifts, where all but the first are controls.

    Each control counts with its best strength, so more strengths do not need more controls.
    """
    # Rounded, or the rounding errors of equal shifts would be standardised and ranked.
    scaled = np.round(shifts / (np.abs(shifts).max() or 1), 10)
    return permutation_pvalues(scaled - scaled[:, :1])[1]
