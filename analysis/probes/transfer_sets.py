"""Which rows train and which test in `transfer`: data sets, unions, or all but one topic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.cells import as_text
from ...core.errors import ProbestatsError
from ...core.methods import CONTINUOUS
from ...core.table import with_commas
from ...core.text.messages import excerpt, listing
from ..engine.checks import require_centrable, require_target
from ..engine.sample import StoreSample, union_of

#: Data sets, lists of them for unions, or a mapping from names to those.
Sets = str | Sequence[str | Sequence[str]] | Mapping[str, str | Sequence[str]] | None
_MOST_LEFT_OUT = 200


@dataclass(frozen=True)
class TransferSets:
    """The masks of the training sets and the test sets, by name."""

    train: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    #: (train, cell): the test sets on which each training set is scored.
    scored_on: np.ndarray
    #: What a result records of them.
    parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of_datasets(cls, sample: StoreSample, train: Sets, test: Sets) -> TransferSets:
        """Score every training set on every test set."""
        mixed = [name for name in sample.datasets if sample.target.varies(sample.mask(name))]
        if mixed != sample.datasets:
            require_centrable(sample)
            one = "value" if sample.target.kind == CONTINUOUS else "class"
            sample.caution(f"Data sets with one {one} only cannot be scored alone, and were not.")
        default = mixed or sample.datasets
        sides = [unions(given, default, sample.datasets) for given in (train, test)]
        trains, tests = ({k: sample.mask(union) for k, union in side.items()} for side in sides)
        named = {k: union for k, union in _joined(*sides).items() if k != "+".join(union)}
        for name, rows in (trains | tests).items():
            require_target(sample, excerpt(name), rows, trains=name in trains)
        every = np.tile(np.arange(len(tests)), (len(trains), 1))
        return cls(trains, tests, every, {"unions": named} if named else {})

    @classmethod
    def leaving_out(cls, sample: StoreSample, column: str) -> TransferSets:
        """Score each value of a column by a probe from all the others."""
        require_centrable(sample)
        values = sample.column(column).map(as_text)
        names = values.unique().tolist()
        if not 1 < len(names) <= _MOST_LEFT_OUT:
            raise ProbestatsError(
                f"leave_out needs a column with 2 to {_MOST_LEFT_OUT} values, such as topics, and "
                f"{excerpt(column)} has {len(names):,}. To keep a value's rows in one fold, name "
                "the column with groups= (--group)."
            )
        trains, tests, reasons = {}, {}, {}
        for name in names:
            rows, rest = np.asarray(values == name), f"all but {name}"
            try:
                require_target(sample, excerpt(name), rows, trains=False)
                require_target(sample, f"All but {excerpt(name)}", ~rows)
            except ProbestatsError as error:
                reasons[name] = str(error)
            else:
                trains[rest], tests[name] = ~rows, rows
        first = next(iter(reasons.values()), "")
        if not tests:
            raise ProbestatsError(f"No value of {excerpt(column)} can be left out. {first}")
        if reasons:
            sample.caution(
                f"{listing(reasons, 6)} helped to train, but could not be scored. {first}"
            )
        return cls(trains, tests, np.arange(len(tests))[:, None], {"leave_out": column})


def unions(given: Sets, default: list[str], available: list[str]) -> dict[str, list[str]]:
    """Return the data sets of each union, by its name. "English=cities+facts" names one."""
    entries: list[tuple[Any, Any]]
    if isinstance(given, Mapping):
        entries = list(given.items())
    else:
        listed = default if given is None else [given] if isinstance(given, str) else given
        entries = [_named(entry, available) for entry in with_commas(listed, available)]
    if not entries:
        raise ProbestatsError("train and test must each name a data set, or be left out.")
    members = [(name, union_of(entry, available)) for name, entry in entries]
    return _joined(*({"+".join(own) if name is None else str(name): own} for name, own in members))


def _named(entry: Any, available: list[str]) -> tuple[str | None, Any]:
    if not isinstance(entry, str) or entry in available or set(entry.split("+")) <= set(available):
        return None, entry
    name, equals, members = entry.partition("=")
    return (name, members) if equals else (None, entry)


def _joined(*parts: dict[str, list[str]]) -> dict[str, list[str]]:
    joined: dict[str, list[str]] = {}
    for name, members in (item for part in parts for item in part.items()):
        if set(joined.setdefault(name, members)) != set(members):
            raise ProbestatsError(
                f"{excerpt(name)} names both {listing(joined[name])} and {listing(members)}. "
                "Give each union a name of its own."
            )
    return joined


def named_datasets(train: Sets, test: Sets, available: list[str]) -> list[str]:
    """Return the data sets that ``train`` and ``test`` use."""
    sides = (unions(given, available, available) for given in (train, test))
    return [name for side in sides for union in side.values() for name in union]
