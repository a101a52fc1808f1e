"""The most that an option may ask for. Each is far above real use, and is checked before work."""

from __future__ import annotations

from .errors import ProbestatsError

LIMITS = {
    **dict.fromkeys(("n_resamples", "trials", "max_tokens", "max_thinking", "generate"), 100_000),
    **dict.fromkeys(("controls", "samples", "n_bins", "epochs"), 10_000),
    "n_texts": 1_000_000,
    "rows": 2_000_000,
}


def check_limits(**options: object) -> None:
    """Refuse any of these options that is a number above its limit."""
    for name, value in options.items():
        if hasattr(value, "__index__") and value.__index__() > LIMITS[name]:
            raise ProbestatsError(f"{name} is {value:,}, and the limit is {LIMITS[name]:,}.")
