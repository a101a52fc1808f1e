"""The one result type: an xarray Dataset of estimates with their intervals and tests."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from .errors import ProbestatsError
from .schema import header, json_attributes

LEADING = ("estimate", "ci_low", "ci_high", "pvalue", "pvalue_adjusted")
WORDS = ("interval", "estimand", "null")
_SAMPLE = ("confidence_level", "unit", "n_groups", "n_statements")
#: The names that every result has, which a user's column must not take.
COMMON_NAMES = (*LEADING[:3], *WORDS, *_SAMPLE, "metric", "null_value")
#: Steering that leaves less than this share of the answers' probability has broken the model.
BROKEN_MASS = 0.5
#: The first release would misread a result with one of these parameters.
_OF_VERSION_2 = {"kind", "split", "leave_out"}
_PRINTED = (*LEADING[:3], "metric", "confidence_level")


class Dataset(xr.Dataset):
    """A result: xarray's Dataset, which prints as its answer, and whose attributes netCDF holds."""

    __slots__ = ()

    def __repr__(self) -> str:
        return self._printed("as_text") or super().__repr__()

    def _repr_html_(self) -> str:
        variables = super()._repr_html_()
        return self._printed("as_html", variables) or variables

    def _printed(self, function: str, *arguments: str) -> str:
        """Ask the report for its words. What a user has reshaped too far prints as in xarray."""
        if not set(_PRINTED) <= set(self.variables) or "analysis" not in self.attrs:
            return ""
        # The one call into a higher layer: a notebook asks the object, and the words are there.
        printing = import_module("..report.printing", __package__)
        try:
            return str(getattr(printing, function)(self, *arguments))
        except (LookupError, TypeError, ValueError):
            return ""

    def to_netcdf(self, *arguments: Any, **options: Any) -> Any:
        """Write netCDF, with every attribute but plain text as JSON."""
        attributes = json_attributes(self.attrs)
        flat = {k: v if isinstance(v, str) else json.dumps(v) for k, v in attributes.items()}
        return xr.Dataset(self.data_vars, self.coords, flat).to_netcdf(*arguments, **options)


@dataclass(frozen=True)
class Metric:
    """One quantity, with what a reader needs to interpret it.

    ``values`` maps ``estimate``, and any of ``ci_low``, ``ci_high``, ``pvalue`` and further
    variables, to arrays over the result's dimensions. A metric without an interval is descriptive.
    """

    values: Mapping[str, ArrayLike]
    estimand: str
    interval: str = "none: descriptive"
    #: The null hypothesis of its test, as a clause that can be read alone.
    null: str = ""
    #: Its value where there is no effect, such as 0.5 for an AUROC; NaN if it has none.
    null_value: ArrayLike = np.nan


@dataclass(frozen=True)
class Provenance:
    """What an analysis was run on, and how."""

    attributes: Mapping[str, Any]
    parameters: Mapping[str, Any]
    caveats: Iterable[str] = ()
    coords: Mapping[str, Any] = field(default_factory=dict)


def make_result(
    analysis: str,
    metrics: Mapping[str, Metric],
    dims: Mapping[str, Any],
    provenance: Provenance,
    extras: Mapping[str, Any] | None = None,
) -> xr.Dataset:
    """Assemble a result. What qualifies a number is a coordinate, so it survives `xr.concat`."""
    shape = tuple(len(np.asarray(labels)) for labels in dims.values())
    names = dict.fromkeys([*LEADING[:3], *(name for m in metrics.values() for name in m.values)])

    def stacked(by_metric: Iterable[ArrayLike]) -> tuple[tuple[str, ...], np.ndarray]:
        arrays = [np.broadcast_to(values, shape) for values in by_metric]
        return ("metric", *dims), np.array(arrays, dtype=float)

    variables = {n: stacked(m.values.get(n, np.nan) for m in metrics.values()) for n in names}
    variables["null_value"] = stacked(m.null_value for m in metrics.values())
    words = {word: ("metric", [getattr(m, word) for m in metrics.values()]) for word in WORDS}
    attributes = {
        **header("result", ("scipy", "scikit-learn")),
        **({"format_version": 2} if _OF_VERSION_2 & set(provenance.parameters) else {}),
        "analysis": analysis,
        **provenance.attributes,
        # Tells a whole result from a selection, whose findings would not be its own.
        "labels": {"metric": list(metrics), **{d: np.asarray(v).tolist() for d, v in dims.items()}},
        "parameters": dict(provenance.parameters),
        "caveats": list(dict.fromkeys(provenance.caveats)),
    }
    return Dataset(
        {**variables, **(extras or {})},
        coords={"metric": list(metrics), **dims, **words, **provenance.coords},
        attrs=json_attributes(attributes),
    )


def kept_all(result: xr.Dataset, *dims: str) -> bool:
    """Say whether a result still has every label that it was made with along some dimensions."""
    labels = result.attrs.get("labels", {})
    return all(np.size(result[dim]) == len(labels[dim]) for dim in dims if dim in labels)


def is_out_of_fold(result: xr.Dataset) -> bool:
    """Say whether a result's scores of rows come from cross-validation, and not from one probe."""
    return result.attrs.get("analysis") == "probe" and "split" not in result.attrs["parameters"]


def rows_of_tests(result: xr.Dataset) -> xr.Dataset:
    """Leave out the statements of any data sets that were selected away along ``test``."""
    if kept_all(result, "test"):
        return result
    return result.isel(statement=np.isin(result["dataset"], result["test"]))


def check_result(result: object, analysis: str | None = None) -> xr.Dataset:
    """Return ``result`` if it is a result, of the given analysis where one is named."""
    if not isinstance(result, xr.Dataset) or "estimate" not in result:
        raise ProbestatsError(
            "This is not a result. Pass what an analysis such as analysis.probe(store) returns."
        )
    if analysis is not None and result.attrs.get("analysis") != analysis:
        raise ProbestatsError(
            f"This needs a result of analysis.{analysis}, not of {result.attrs.get('analysis')}."
        )
    return result
