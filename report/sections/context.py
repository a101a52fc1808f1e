"""All the results of a report, among which each must be told from the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from ..display_names import method_of, names_of
from .probes.best_layer import Probes, probes_in, source_of
from .registry import record_of
from .wording import short_subject


@dataclass(frozen=True)
class Context:
    """The results that one report holds."""

    results: list[xr.Dataset]

    def results_of(self, analysis: str) -> list[xr.Dataset]:
        """Return the results of one analysis."""
        return [result for result in self.results if record_of(result).name == analysis]

    @cached_property
    def probes(self) -> list[Probes]:
        """The results of `analysis.probe`, by store and target."""
        return probes_in(self.results_of("probe"))

    def model(self, result: xr.Dataset) -> str:
        """Name a result's model, if there are several."""
        model = result.attrs.get("model") or ""
        models = {other.attrs.get("model") or "" for other in self.results} - {""}
        is_clear = len({name.rpartition("/")[2] for name in models}) == len(models)
        return (model.rpartition("/")[2] if is_clear else model) * (len(models) > 1)

    def about(self, result: xr.Dataset) -> str:
        """Name the model, store and target of an analysis of activations, if there are others."""
        # All results on one target of one store take the name that its first probe has.
        probed = {source_of(one): one for one in (p.readings[0].result for p in self.probes)}
        concept = names_of(probed.get(source_of(result), result)).concept
        concepts = {concept, *(names_of(one).concept for one in probed.values())}
        return ", ".join(filter(None, [self.origin(result), concept * (len(concepts) > 1)]))

    def origin(self, result: xr.Dataset) -> str:
        """Name a result's model and store, as far as is needed to tell it from the others."""
        model, store = result.attrs.get("model") or "", result.attrs.get("store_fingerprint")
        datasets: dict[str | None, set[str]] = {}
        for other in self.results:
            # Nobody mistakes a store of outcomes for one of activations.
            is_alike = record_of(other).of_interventions == record_of(result).of_interventions
            if is_alike and (other.attrs.get("model") or "") == model:
                names = datasets.setdefault(other.attrs.get("store_fingerprint"), set())
                names.update(other.attrs.get("datasets", ()))
        own = datasets.pop(store, set())
        has_rival = any(own & names for other, names in datasets.items() if other)
        parts = [self.model(result), f"store {store[:6]}" if store and has_rival else ""]
        return ", ".join(filter(None, parts))

    def prefix(self, result: xr.Dataset) -> str:
        """Return what a sentence begins with in a report on several models or stores."""
        name = self.origin(result)
        return f"{name}: " if name else ""

    def label(self, result: xr.Dataset) -> str:
        """Name a result for its table and its caveats."""
        record = record_of(result)
        if record.label:
            return record.label(result, self)
        data = short_subject(result)
        analysis = f"{method_of(result.attrs)} {record.name}".strip()
        return self.prefix(result) + analysis + f" on {data}" * bool(data)
