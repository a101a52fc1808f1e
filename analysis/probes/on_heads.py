"""A probe on every attention head, with the search over heads treated as one over layers is."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.schema import HEAD_WIDTH, N_HEADS
from ...core.text.messages import spell_heads
from ..engine.cluster import Workers
from ..engine.parallel import map_layers
from ..engine.sample import StoreSample
from ..kernels.learners.layer_probe import LayerProbe
from .method import Method
from .on_split import SplitFitting
from .probe_run import Fitting, ProbeRun


@dataclass(frozen=True)
class HeadSample(StoreSample):
    """A sample in which each head of each layer stands where a layer would, under a number."""

    n_heads: int
    searched: ClassVar[str] = "heads"

    @property
    def layers(self) -> list[int]:
        """The heads' numbers: the layer times the heads in it, plus the head."""
        heads = range(self.n_heads)
        return [layer * self.n_heads + head for layer in self.activations.layers for head in heads]

    def _spelled(self, layers: list[int]) -> str:
        return spell_heads(divmod(number, self.n_heads) for number in layers)


def has_heads(store: xr.Dataset) -> bool:
    """Say whether a store's features are attention heads side by side."""
    if N_HEADS not in store.attrs:
        return False
    n_heads, width = store.attrs[N_HEADS], store.sizes["feature"]
    if n_heads * store.attrs.get(HEAD_WIDTH, width // max(n_heads, 1)) != width:
        raise ProbestatsError(
            f"The store's {width} features are not those of its {n_heads} heads. Use it whole, and "
            "select heads from the result."
        )
    return True


def probe_heads(
    sample: StoreSample,
    method: Method,
    n_resamples: int,
    workers: Workers,
    memory: float | None,
    baselines: bool,
    split: str | None = None,
) -> xr.Dataset:
    """Return the result of `probe`, over ``layer`` and ``head``."""
    run = run_heads(sample, method, n_resamples, workers, memory, split=split)
    flat, layers = run.result(baselines=baselines), sample.layers
    heads = list(range(sample.origin[N_HEADS]))

    def unstacked(variable: Any) -> Any:
        if "layer" not in variable.dims:
            return variable
        axis, dims, shape = variable.dims.index("layer"), list(variable.dims), list(variable.shape)
        dims[axis : axis + 1], shape[axis : axis + 1] = ("layer", "head"), (len(layers), len(heads))
        return dims, variable.to_numpy().reshape(shape), variable.attrs

    variables = {name: unstacked(flat.variables[name]) for name in flat.data_vars}
    if "chosen_layer" in variables:
        chosen = np.divmod(flat["chosen_layer"].to_numpy(), len(heads))
        variables |= {
            f"chosen_{k}": ("statement", v) for k, v in zip(("layer", "head"), chosen, strict=True)
        }
    coords = {**flat.drop_vars("layer").coords.variables, "layer": layers, "head": heads}
    labels = flat.attrs["labels"] | {"layer": layers, "head": heads}
    return type(flat)(variables, coords, flat.attrs | {"labels": labels, N_HEADS: len(heads)})


def run_heads(
    sample: StoreSample,
    method: Method,
    n_resamples: int,
    workers: Workers,
    memory: float | None = None,
    *,
    spread: bool = True,
    split: str | None = None,
) -> ProbeRun:
    """Read each layer once, and fit each of its heads on the same draws."""
    n_heads = sample.origin[N_HEADS]
    shared = {field.name: getattr(sample, field.name) for field in fields(StoreSample)}
    by_head = HeadSample(**shared, n_heads=n_heads)
    if split is None:
        fitting = Fitting.make(by_head, method, n_resamples, spread=spread)
    else:
        fitting = SplitFitting.on(by_head, method, n_resamples, split)
    sample = replace(sample, activations=fitting.sample.activations)

    def probe_each(x: np.ndarray) -> list[LayerProbe]:
        heads = map(np.ascontiguousarray, np.split(x, n_heads, axis=1))
        return [fitting.layer(head) for head in heads]

    footprint = replace(method.footprint, copies=2, streams=False)
    layers = map_layers(probe_each, sample, workers, memory, footprint, scaled=True)
    return fitting.run([head for one in layers for head in one])
