"""Linear probes as safetensors files that say where they came from."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save as serialise

from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve, write_file
from ...core.methods import BINARY, MULTICLASS, target_kind
from ...core.schema import FORMAT, FORMAT_VERSIONS, json_attributes, table_of
from ..backends.locate import is_store
from ..operations.origin import training_record
from .open_store import open_store

Directions = xr.Dataset | PathLike
#: The attribute in which the results of `apply_probe` and `monitor` keep their probe's own.
OF_PROBE = "probe_attributes"
#: The attributes that say which tokens of which prompt a store has.
READING = ("token", "span", "template", "chat_template")
_VARIABLES = ("direction", "intercept", "threshold")
_CLASS = "class_name"


def save_directions(probe: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Export a probe's directions and intercepts as a safetensors file that names their origin.

    Parameters
    ----------
    probe
        The result of `analysis.probe` with a linear method. Or that of `analysis.monitor` on
        the scores of `analysis.apply_probe`: the file then carries the pooling rule and the
        threshold, and `analysis.apply_probe` flags rows by them.
    path
        The file to write.
    overwrite
        Replace a file at ``path``.

    Notes
    -----
    The file holds ``direction`` (layer, feature), ``intercept`` and ``layer``, which any reader
    of safetensors can load. The result's attributes are JSON under the metadata key "probestats",
    with hashes of the statements that trained the probe, but not their text. A monitor adds
    ``threshold``. A probe on heads adds ``head``, which is then the second axis of the others.
    A probe for many classes has an axis for them before ``feature``, in the order of the
    parameter ``class_names``.

    Examples
    --------
    >>> from probestats import analysis, statements, stores
    >>> probe = analysis.probe(statements.example_store(), layers=14, n_resamples=0)
    >>> stores.save_directions(probe, "truth.safetensors")
    >>> from safetensors.numpy import load_file
    >>> sorted(load_file("truth.safetensors"))
    ['direction', 'intercept', 'layer']
    """
    directions = load_directions(probe)
    names = [str(name) for name in directions.variables if name != _CLASS]
    tensors = {name: np.ascontiguousarray(directions[name]) for name in names}
    version = 2 if "head" in directions.dims or target_kind(directions.attrs) != BINARY else 1
    own = {"format": FORMAT, "format_version": version, "kind": "directions"}
    content = serialise(tensors, {FORMAT: json.dumps(json_attributes(directions.attrs | own))})
    write_file(resolve(path), content, overwrite=overwrite, kind=".safetensors")


def load_directions(source: Directions) -> xr.Dataset:
    """Return the directions and intercepts of a linear probe, from a result or a file.

    Parameters
    ----------
    source
        The result of `analysis.probe` with a linear method; the folder, zip or URL of a saved
        one; or a file from `save_directions`.

    Returns
    -------
    xarray.Dataset
        ``direction(layer, feature)`` and ``intercept(layer)``; a probe for many classes also has
        the dimension ``class_name``. The attributes say which model and site they came from, so
        that they are not applied to another by mistake.

    Examples
    --------
    >>> from probestats import analysis, statements, stores
    >>> probe = analysis.probe(statements.example_store(), layers=14, n_resamples=0)
    >>> stores.save_directions(probe, "truth.safetensors")
    >>> directions = stores.load_directions("truth.safetensors")
    >>> directions["direction"].dims, directions["layer"].values.tolist()
    (('layer', 'feature'), [14])
    """
    if isinstance(source, str | os.PathLike):
        source = open_store(source) if is_store(source) else _read_file(resolve(source))
    if not isinstance(source, xr.Dataset) or not {"direction", "intercept"} <= {*source.data_vars}:
        raise ProbestatsError(
            "This holds no probe directions. Pass the result of analysis.probe() with a linear "
            "method, that of analysis.monitor() on the scores of analysis.apply_probe(), or a file "
            "from stores.save_directions()."
        )
    if not kept_all_classes(source):
        raise ProbestatsError(
            "A probe for many classes needs the directions of them all. For one class against the "
            "rest, probe a column that marks it."
        )
    directions = source[[name for name in _VARIABLES if name in source]]
    if OF_PROBE in source.attrs:
        directions = _of_applied(directions, source)
    elif "text" in source.coords and "split" not in source.attrs.get("parameters", {}):
        table = table_of(source)
        units = [name.removeprefix("by_") for name in table if name.startswith("by_")]
        table = table.rename(columns={f"by_{name}": name for name in units})
        directions = directions.assign_attrs(training_record(table, units))
    dims = ["layer", *["head"] * ("head" in directions.coords)]
    directions = directions.expand_dims([dim for dim in dims if dim not in directions.dims])
    directions = directions.transpose(*dims, ...)
    if not all(np.isfinite(variable).all() for variable in directions.data_vars.values()):
        raise ProbestatsError(
            "The directions hold values that are not finite. Fit the probe again."
        )
    return directions.reset_coords(drop=True)


def kept_all_classes(probe: xr.Dataset) -> bool:
    """Say whether a probe for many classes still has each, in its own order."""
    if target_kind(probe.attrs) != MULTICLASS:
        return True
    return _CLASS in probe.dims and probe[_CLASS].values.tolist() == [
        *probe.attrs["parameters"]["class_names"]
    ]


def _of_applied(directions: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Return the probe that a result was scored by, with any threshold that the result has set."""
    attributes, parameters = dict(result.attrs[OF_PROBE]), result.attrs["parameters"]
    if result.attrs["analysis"] == "monitor":
        if "metric" not in result.dims or "threshold" not in result["metric"]:
            raise ProbestatsError("The threshold is one of the monitor's metrics. Keep them all.")
        found = result["estimate"].sel(metric="threshold", drop=True)
        others = [dim for dim in found.dims if dim != "layer"]
        if (found.min(others) != found.max(others)).any():
            raise ProbestatsError(
                "This monitor has several thresholds for a layer, and a probe carries one. Name "
                "the controls with control=, and give or select one fpr."
            )
        directions = directions.assign(threshold=found.max(others).variable)
        rule = {key: parameters[key] for key in ("pool", "flags", "flag", "control")}
        attributes["monitor"] = rule | {"fpr": result["fpr"].max().item()}
        attributes["monitor"] |= {key: result.attrs.get(key) for key in READING}
    return directions.drop_attrs().assign_attrs(attributes)


def _read_file(path: Path) -> xr.Dataset:
    try:
        with safe_open(path, framework="numpy") as file:
            attributes = json.loads((file.metadata() or {})[FORMAT])
            if attributes["format_version"] not in FORMAT_VERSIONS:
                raise ValueError(
                    f"format version {attributes['format_version']}; upgrade probestats"
                )
            names = set(file.keys())
            dims = ("layer", "head") if "head" in names else ("layer",)
            coords: dict[str, Any] = {dim: file.get_tensor(dim) for dim in dims}
            if target_kind(attributes) == MULTICLASS:
                coords[_CLASS] = attributes["parameters"]["class_names"]
            shapes = {"direction": (*coords, "feature"), "intercept": (*coords,)}
            shapes |= {"threshold": dims} if "threshold" in names else {}
            return xr.Dataset(
                {name: (own, file.get_tensor(name)) for name, own in shapes.items()},
                coords=coords,
                attrs=attributes,
            )
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ProbestatsError(
            f"{path} is damaged, or is not a file from stores.save_directions() ({error})."
        ) from None
