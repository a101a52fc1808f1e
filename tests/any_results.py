"""Results that no analysis made, for what must suit every result."""

import numpy as np

from probestats.core.result import Metric, Provenance, make_result

SAMPLE = {"confidence_level": 0.95, "unit": "prompt", "n_groups": 32, "n_statements": 64}


def made(dims, metrics=("shift",), *, half_width=0.104, null_value=0, **values):
    """A result whose estimates rise from -0.5 to 0.5; those above 0 pass their test."""
    shape = [len(labels) for labels in dims.values()]
    estimate = np.linspace(-0.5, 0.5, int(np.prod(shape))).reshape(shape)
    values = {
        "estimate": estimate,
        "ci_low": estimate - half_width,
        "ci_high": estimate + half_width,
        "pvalue_adjusted": np.where(estimate > 0, 0.01, 0.5),
        **values,
    }
    metrics = {name: Metric(values, "a number", "t", "it is 0", null_value) for name in metrics}
    return make_result("made", metrics, dims, Provenance({}, {}, coords=SAMPLE))


STEERING = {"direction": ["joy", "anger"], "strength": [-1.0, 0.5]}
