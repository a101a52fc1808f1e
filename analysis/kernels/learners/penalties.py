"""What the methods with a ridge penalty share."""

from __future__ import annotations

import numpy as np

#: Used where nothing may be tuned: the permutation test, and samples too small to split again.
FIXED_PENALTY = 1e-2
_OUTLYING_AXES = 3
#: A penalty is a rival if its loss is within this many standard errors of the best one's.
_RIVAL_ERRORS = 2.0


def untuned_penalty(variances: np.ndarray) -> float:
    """Return a penalty that no label has chosen, given the variance on each principal axis."""
    # A few huge features must not set the penalty for all others.
    spectrum = np.sort(variances)
    usual = np.minimum(spectrum, spectrum[-_OUTLYING_AXES - 1 :][:1]).sum() or 1.0
    return FIXED_PENALTY * float(usual)


def near_best(losses: np.ndarray, best: int) -> np.ndarray:
    """Mark the penalties beside the ``best`` whose (penalty, row) losses are not clearly higher."""
    excess = losses - losses[best]
    error = excess.std(axis=1) * np.sqrt(excess.shape[1])
    is_beside = np.abs(np.arange(len(losses)) - best) == 1
    return np.asarray(is_beside & (excess.sum(axis=1) < _RIVAL_ERRORS * error))
