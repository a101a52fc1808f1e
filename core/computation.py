"""Decide whether two stores, or a store and a model, come from the same computation.

Equal weights are not enough. A store's attribute ``computation`` records the rest, and
docs/store-format.md specifies it. Stores of version 0.1.0 and imported ones have none.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .text.messages import listing

COMPUTATION = "computation"
#: The parts that decide what a direction means. The others only decide which text is run, and
#: what is made of the last layer.
NETWORK = ("buffers", "adapters")
_PARTS = (*NETWORK, "tokenizer", "head", "stop tokens")
#: Casting the weights moves the outputs further than another batch layout or device does.
_ACROSS_DTYPES = 3


def differences(
    first: Mapping[Any, Any], second: Mapping[Any, Any], *, network_only: bool = False
) -> list[str]:
    """Name what two sets of attributes show to differ, besides the weights and the options."""
    ours, theirs = _record(first), _record(second)
    if not (ours and theirs):
        newer = () if network_only else corrections_of(first if ours else second)
        return [f"a rule that version 0.1.0 lacked ({rule})" for rule in newer]
    cast = first.get("dtype") != second.get("dtype")
    parts = [
        f"the {part}"
        for part in _differing(ours, theirs)
        if part in (NETWORK if network_only else _PARTS) and not (cast and part == "buffers")
    ]
    # Only shared settings count, since each version of transformers lists others.
    if settings := _differing(ours.get("configuration"), theirs.get("configuration")):
        parts.append(f"the configuration ({listing(settings, 4)})")
    outputs = ["witness"] + ["logits"] * (
        "logits" in ours and "logits" in theirs and not network_only
    )
    slack = _ACROSS_DTYPES if cast else 1
    if not parts and any(_outputs_differ(ours, theirs, key, slack) for key in outputs):
        parts.append("the output for a fixed input, which a hook or changed code can cause")
    return parts


def corrections_of(attributes: Mapping[Any, Any]) -> list[str]:
    """Return the rules that version 0.1.0 lacked, and that changed a store's values."""
    rules = _record(attributes).get("corrections")
    return [str(rule) for rule in rules] if isinstance(rules, list) else []


def exact_parts(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return the record without what rounding can change."""
    return {k: value for k, value in _record(attributes).items() if k not in ("witness", "logits")}


def joint_record(parts: Sequence[Mapping[Any, Any]]) -> dict[str, Any]:
    """Return the attribute of stores that are joined; nothing if any of them lacks it."""
    records = [_record(attributes) for attributes in parts]
    if not all(records):
        return {}
    corrections = sorted({rule for part in parts for rule in corrections_of(part)})
    return {COMPUTATION: {**records[0], "corrections": corrections}}


def _record(attributes: Mapping[Any, Any]) -> Mapping[str, Any]:
    record = attributes.get(COMPUTATION)
    return record if isinstance(record, Mapping) else {}


def _differing(ours: Any, theirs: Any) -> list[str]:
    if not (isinstance(ours, Mapping) and isinstance(theirs, Mapping)):
        return []
    return [key for key, value in ours.items() if theirs.get(key, value) != value]


def _outputs_differ(
    ours: Mapping[str, Any], theirs: Mapping[str, Any], key: str, slack: float
) -> bool:
    """Compare the median position, because rounding can send one token to another expert."""
    try:
        one, other = (np.array(record[key], dtype=float) for record in (ours, theirs))
        allowed = slack * max(float(ours["tolerance"]), float(theirs["tolerance"]))
        excess = np.linalg.norm(one - other, axis=1) - allowed * np.linalg.norm(one, axis=1)
    except (KeyError, TypeError, ValueError):  # A damaged record vouches for nothing.
        return True
    return bool(np.median(excess) > 0)
