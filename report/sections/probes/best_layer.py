"""The one layer that a report's answers on a model are about: where its probes score highest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ....core.result import kept_all
from ...display_names import chance, lead_metric, method_of, target_of
from ...number import BAND, Number
from ...selection import grouped, passes, with_dims

if TYPE_CHECKING:
    from ..context import Context

#: A layer, or a layer and a head.
Place = tuple[int, ...]
_NESTED = ("best_layer_estimate", "best_layer_low", "best_layer_high")


@dataclass(frozen=True, eq=False)
class Reading:
    """One probe's leading score in each place, with intervals that hold for all places at once."""

    result: xr.Dataset

    @cached_property
    def dims(self) -> list[str]:
        """The dimensions that a place has a label on."""
        return [dim for dim in ("layer", "head") if dim in self.result.coords]

    @cached_property
    def scores(self) -> xr.Dataset:
        """The cells of the leading metric."""
        own = with_dims(self.result.drop_dims(["statement", "token"], errors="ignore"), "metric")
        return own.sel(metric=lead_metric(self.result))

    @cached_property
    def numbers(self) -> dict[Place, Number]:
        """The score in each place."""
        places = product(*(np.atleast_1d(self.scores[dim]).tolist() for dim in self.dims))
        columns = (np.ravel(self.scores[name]).tolist() for name in BAND)
        return dict(zip(places, map(Number, *columns), strict=True))

    @cached_property
    def readable(self) -> list[Place]:
        """The places where the adjusted test and the interval both show more than chance."""
        shown = np.ravel(passes(self.scores) & (self.scores["band_low"] > chance(self.scores)))
        return [place for place, is_shown in zip(self.numbers, shown, strict=True) if is_shown]

    @cached_property
    def nested(self) -> Number | None:
        """The score of the place that each fold's training rows chose, unless places were cut."""
        is_whole = _NESTED[0] in self.scores and kept_all(self.result, *self.dims)
        return Number.of(self.scores, _NESTED) if is_whole else None

    @cached_property
    def tied(self) -> list[Place]:
        """The places that no other is shown to beat."""
        marks = np.ravel(self.scores.get("tied_for_best", [False] * len(self.numbers)))
        return [place for place, is_tied in zip(self.numbers, marks, strict=True) if is_tied]

    @cached_property
    def best(self) -> Place:
        """The place with the highest score; among the readable ones, if there are any."""
        return max(self.readable or self.numbers, key=lambda place: self._score(place))

    def at(self, place: Place) -> xr.Dataset:
        """Select a place in the whole result."""
        labels = zip(self.dims, place, strict=True)
        return self.result.sel({dim: label for dim, label in labels if dim in self.result.dims})

    def _score(self, place: Place) -> float:
        return float(np.nan_to_num(self.numbers[place].value, nan=-np.inf))


@dataclass(frozen=True)
class Probes:
    """All probes of one target in one store."""

    readings: list[Reading]

    @cached_property
    def by_method(self) -> list[list[Reading]]:
        """The readings of each method. Those that were run in more places come first."""
        methods = grouped(self.readings, lambda reading: method_of(reading.result.attrs))
        return sorted(methods, key=lambda own: -len(own[0].numbers))

    @cached_property
    def leading(self) -> list[Reading]:
        """Those of the first method; or, if it reads nothing, of the first that does."""
        reading = (own for own in self.by_method if any(r.readable for r in own))
        return next(reading, self.by_method[0])

    @cached_property
    def quoted(self) -> tuple[Reading, Place]:
        """The first probe that is shown to read where the mean score is highest, and that place."""
        among = [reading for reading in self.leading if reading.readable] or self.leading
        shared = [p for p in among[0].numbers if all(p in reading.numbers for reading in among)]
        if shared:
            place = max(shared, key=lambda p: sum(reading._score(p) for reading in among))
            for reading in among:
                if place in reading.readable or not reading.readable:
                    return reading, place
        return among[0], among[0].best

    def place_of(self, reading: Reading) -> Place:
        """Return the quoted place; or a probe's own best, if it was run or reads only elsewhere."""
        place = self.quoted[1]
        return place if place in (reading.readable or reading.numbers) else reading.best


def probes_in(results: list[xr.Dataset]) -> list[Probes]:
    """Group results of `analysis.probe`, leaving out selections that lack the leading score."""
    usable = [
        result
        for result in results
        if {"band_low", "pvalue_adjusted", "layer"} <= set(result.variables)
        and lead_metric(result) in np.atleast_1d(result["metric"])
    ]
    alike = grouped(usable, lambda result: (source_of(result), lead_metric(result)))
    return [Probes([Reading(result) for result in own]) for own in alike]


def best_layer(result: xr.Dataset, context: Context) -> int | None:
    """Return the layer in which the probes beside a result score highest, if the result has it."""
    # Components have no target, so any probe of their model and store will do.
    shared = slice(2 if result.attrs["analysis"] == "pca" else None)
    for probes in context.probes:
        reading, (layer, *_) = probes.quoted
        is_own = source_of(reading.result)[shared] == source_of(result)[shared]
        if is_own and layer in np.atleast_1d(result["layer"]):
            return layer
    return None


def source_of(result: xr.Dataset) -> tuple[object, ...]:
    """Return a result's model, store and target."""
    return result.attrs.get("model"), result.attrs.get("store_fingerprint"), target_of(result)
