"""The rows that an analysis works on, with their groups and what the result will say of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ...core.computation import COMPUTATION
from ...core.errors import ProbestatsError, warn
from ...core.result import COMMON_NAMES, Provenance
from ...core.schema import CORE_COLUMNS, IDENTITY, fingerprint
from ...core.table import free_name, with_commas
from ...core.text.conversations import IS_CONVERSATION, MESSAGES, has_conversations
from ...core.text.label_names import label_names
from ...core.text.messages import excerpt, listing, spell_layers
from ..kernels.inference.resampling import Splits, cross_validation
from ..kernels.inference.scores import Scorer
from ..kernels.inference.units import Units
from . import columns
from .options import Names, as_list
from .selected_activations import SelectedActivations
from .target import Target

_STREAMS = ("folds", "bootstrap", "permutations", "halves", "bands", "jackknife")


@dataclass(frozen=True)
class Sample:
    """Selected rows with their independent units. `select` and `select_rows` make one."""

    table: pd.DataFrame
    units: Units
    #: The units' name, for messages; and the columns that the user named as the units.
    unit: str
    groups: Names
    confidence_level: float
    #: The attributes of the store that the rows came from; empty for a file or a DataFrame.
    origin: Mapping[str, Any]
    #: None in an analysis that draws nothing.
    seed: int | None
    #: None in an analysis that has no target.
    labels: Target | None
    #: The one thing that grows: a log of what the reader of the result should know.
    caveats: list[str]

    @property
    def target(self) -> Target:
        """What is to be predicted."""
        if self.labels is None:
            raise ProbestatsError("This analysis needs a target. Name its column with target=.")
        return self.labels

    @property
    def y(self) -> np.ndarray:
        """The target's values."""
        return self.target.values

    @cached_property
    def datasets(self) -> list[str]:
        """The data sets' names, in the store's order."""
        return list(self.table["dataset"].unique())

    @cached_property
    def dataset_codes(self) -> np.ndarray:
        """Each row's position in `datasets`."""
        return np.asarray(pd.factorize(self.table["dataset"])[0])

    @cached_property
    def splits(self) -> Splits:
        """Folds that keep units whole, and are alike in data set and target."""
        codes = self.dataset_codes
        strata = codes if self.labels is None else self.labels.strata(codes)
        return cross_validation(self.units, strata, self.rng("folds"))

    def with_target(self, target: Target) -> Self:
        """Return the same rows with another target. The two share their caveats."""
        return replace(self, labels=target)

    def subset(self, rows: np.ndarray) -> Self:
        """Return the rows of a mask as a sample. The two share their caveats."""
        return replace(
            self,
            table=self.table[rows].reset_index(drop=True),
            units=self.units.subset(rows),
            labels=None if self.labels is None else self.labels.subset(rows),
        )

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a random stream that no other purpose, and no number of draws, disturbs."""
        return np.random.default_rng([self.seed or 0, _STREAMS.index(purpose)])

    def column(self, name: str) -> pd.Series:
        """Return a column of the selected rows."""
        return columns.column(self.table, name)

    def mask(self, datasets: Names) -> np.ndarray:
        """Mark the rows of the named data sets."""
        return np.asarray(self.table["dataset"].isin(known_datasets(datasets, self.datasets)))

    def union(self, entry: str | Sequence[str]) -> list[str]:
        """Return the data sets of a list, or of a name such as "cities+neg_cities"."""
        return union_of(entry, self.datasets)

    def scorer(self, rows: np.ndarray | None = None) -> Scorer:
        """Return what scores predictions of the target, in a mask of rows or in all."""
        if rows is None:
            return self.target.scorer(self.units)
        return self.target.subset(rows).scorer(self.units.subset(rows))

    def sizes(self, dim: str, masks: Collection[np.ndarray]) -> dict[str, Any]:
        """Return the coordinates that count the groups and rows of each mask along ``dim``."""
        return {
            "n_groups": (dim, [self.units.count(rows) for rows in masks]),
            "n_statements": (dim, [int(rows.sum()) for rows in masks]),
        }

    def note(self, message: str) -> None:
        """Record a caveat in the result."""
        self.caveats.append(message)

    def caution(self, message: str) -> None:
        """Record a caveat in the result, and warn of it now."""
        if message not in self.caveats:
            self.note(message)
            warn(message)

    def provenance(
        self, coords: Mapping[str, Any] | None = None, /, **parameters: Any
    ) -> Provenance:
        """Describe the sample for `make_result`, with the analysis's own coords and parameters."""
        keys = ("model", "revision", "n_blocks", *IDENTITY, COMPUTATION)
        identity = {key: self.origin.get(key) for key in keys}
        versions = self.origin.get("versions") or {}
        names = label_names(self.table) or self.origin.get("label_names")
        return Provenance(
            attributes={
                **{key: value for key, value in identity.items() if value is not None},
                "store_fingerprint": self._fingerprint(),
                "run_with": {k: versions[k] for k in ("torch", "transformers") if k in versions},
                "datasets": self.datasets,
                "seed": self.seed,
                **({"label_names": names} if names else {}),
            },
            parameters=self._options() | parameters,
            caveats=self.caveats,
            coords={
                "confidence_level": float(self.confidence_level),
                "unit": self.unit,
                "n_groups": self.units.n_units,
                "n_statements": self.units.n_rows,
                **(coords or {}),
            },
        )

    def _fingerprint(self) -> str | None:
        return self.origin.get("job")

    def _options(self) -> dict[str, Any]:
        return {
            "groups": self.groups,
            "confidence_level": self.confidence_level,
            **({} if self.seed is None else {"rng": self.seed}),
            **({} if self.labels is None else self.labels.record()),
        }


@dataclass(frozen=True)
class StoreSample(Sample):
    """A sample whose rows have activations."""

    activations: SelectedActivations
    #: None in an analysis that has no such option.
    center: str | None

    #: What a probe is tried on, one after another, and its tests are adjusted over.
    searched: ClassVar[str] = "layers"

    @property
    def layers(self) -> list[int]:
        """The selected layers' numbers."""
        return self.activations.layers

    def with_target(self, target: Target) -> Self:
        """Return the same rows with another target, which is centred if their activations are."""
        if self.center == "dataset" and (own := target.centred(self.dataset_codes)) is not target:
            self.note(
                f"In each data set, {excerpt(target.name)} was centred on its own mean, as the "
                "activations were. Scores and predictions are of the distance from that mean."
            )
            target = own
        return super().with_target(target)

    def subset(self, rows: np.ndarray) -> Self:
        """Return the rows of a mask as a sample. The two share their caveats."""
        return replace(super().subset(rows), activations=self.activations.subset(rows))

    def caution_about_layers(
        self, affected: ArrayLike, message: str, *, quiet: bool = False
    ) -> None:
        """Caution about the layers marked in ``affected``, if any; ``quiet`` only records it."""
        if layers := np.compress(np.asarray(affected), self.layers).tolist():
            record = self.note if quiet else self.caution
            record(f"In {self._spelled(layers)}, {message}")

    def _spelled(self, layers: list[int]) -> str:
        return f"layer{'s' * (len(layers) > 1)} {spell_layers(layers)}"

    def statement_coords(self, taken: Collection[str] | None = None) -> dict[str, Any]:
        """Return the core columns as coordinates; or all, renamed where a name is ``taken``."""
        coords: dict[str, Any] = {"statement": self.activations.rows}
        used = {*COMMON_NAMES, *(taken or ())}
        for name in CORE_COLUMNS if taken is None else self.table.columns:
            shown = free_name(name, {*used, *self.table}) if name in used else name
            coords[shown] = ("statement", self.table[name].to_numpy())
        return coords

    def scored_coords(self) -> dict[str, Any]:
        """Return the coordinates by which other analyses take up a result's scores of rows."""
        chats = (MESSAGES, IS_CONVERSATION) if has_conversations(self.table) else ()
        return self.statement_coords() | {
            **{name: ("statement", self.table[name].to_numpy()) for name in chats},
            "target": ("statement", self.y),
            "unit_code": (("statement", "slot"), self.units.codes),
        }

    def _fingerprint(self) -> str:
        return fingerprint(self.activations.store)

    def _options(self) -> dict[str, Any]:
        return super()._options() | ({"center": self.center} if self.center else {})


def union_of(entry: str | Sequence[str], available: list[str]) -> list[str]:
    """Return the data sets of a list, or of a name such as "cities+neg_cities"."""
    if isinstance(entry, str) and entry not in available:
        entry = entry.split("+")
    return list(dict.fromkeys(known_datasets(entry, available)))


def known_datasets(wanted: Names, available: list[str]) -> list[str]:
    """Return the data sets that were asked for, by default all, and refuse unknown ones."""
    names = available if wanted is None else with_commas(as_list(wanted), available)
    unknown = [name for name in names if name not in available]
    if unknown or not names:
        raise ProbestatsError(
            f"There is no data set {listing(unknown) or 'in an empty list'} with usable "
            f"statements. There are {listing(available, 30)}."
        )
    return names
