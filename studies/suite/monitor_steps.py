"""The standard analyses of a store of tokens: a probe, its monitor, and the pooling rules."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ... import analysis
from ...analysis.engine.columns import missing
from ...analysis.engine.options import Names
from ...analysis.engine.sample import StoreSample, known_datasets
from ...analysis.engine.select import select
from ...analysis.engine.target import Target
from ...analysis.kernels.inference.resampling import halves
from ...analysis.monitoring.monitor import check_rates, class_to_catch
from ...analysis.probes.on_heads import has_heads
from ...analysis.probes.tokens.token_scores import pooling_rule
from ...core.errors import ProbestatsError
from ...core.methods import require_binary
from ...stores import load_directions
from ...stores.io.directions import Directions
from ...stores.operations.origin import check_origin
from .activation_steps import Choice, Steps


class Watch(NamedTuple):
    """What the user has said about the monitor."""

    control: Names = None
    probe: Directions | None = None
    pool: str | None = None
    fpr: float | Sequence[float] | None = None
    flag: Any = None
    reverse: bool = False

    @property
    def is_asked(self) -> bool:
        """Whether anything was said."""
        return self.reverse or any(value is not None for value in self[:-1])


def monitor_steps(
    store: xr.Dataset, chosen: Choice, watch: Watch, options: Mapping[str, Any]
) -> Steps:
    """Plan the monitor; and for tokens the probes, which an ordinary store gets anyway."""
    units = {name: options[name] for name in ("groups", "confidence_level")}
    sample = select(store, chosen.datasets, chosen.layers, rng=options["rng"], tokens=True, **units)
    # Refused here, since the analyses that met these mistakes would only be skipped.
    pool, fpr = pooling_rule(store, watch.pool), 0.01 if watch.fpr is None else watch.fpr
    check_rates(fpr)
    controls = [] if watch.control is None else known_datasets(watch.control, sample.datasets)
    if watch.flag is not None and watch.probe is None:
        class_to_catch(_labelled(sample, chosen.target), watch.flag, controls)
    tested = [name for name in sample.datasets if name not in controls] or controls
    watching = partial(
        analysis.monitor, control=controls or None, fpr=fpr, flag=watch.flag, reverse=watch.reverse
    )
    own: dict[str, Any] = {
        "target": chosen.target,
        "layers": sample.layers,
        "datasets": tested,
        "pool": pool,
    }
    fitting = partial(analysis.probe, **own, **options)
    fitted = cache(partial(fitting, store, n_resamples=chosen.n_resamples))
    applying: Any = partial(
        analysis.apply_probe, datasets=sample.datasets, pool=watch.pool, **units
    )

    if watch.probe is not None:
        given = load_directions(watch.probe)
        check_origin(given, store.attrs, store.sizes["feature"])
        labels: dict[str, Any] = {"target": chosen.target, "layers": chosen.layers}
        steps: Steps = {"monitor": lambda: watching(applying(given, store, **labels))}
    elif controls or has_heads(store):
        steps = {
            "monitor": lambda: watching(_held_out(sample, chosen, controls, fitting, applying))
        }
    else:
        steps = {"monitor": lambda: watching(fitted())}
    if pool is None or (watch.probe is not None and missing(sample.column(chosen.target)).all()):
        return steps
    other = "mean"
    if pool == "mean":
        caught = class_to_catch(_labelled(sample, chosen.target), watch.flag, controls)
        other = "min" if caught == 0 else "max"
    rival = partial(fitting, store, n_resamples=0, baselines=False)
    steps[f"probe mass_mean {pool}"] = fitted
    steps[f"compare {pool} {other}"] = lambda: analysis.compare(
        fitted(), rival(pool=other), confidence_level=units["confidence_level"]
    )
    if chosen.full:
        steps[f"probe logistic {pool}"] = partial(rival, method="logistic")
    return steps


def _labelled(sample: StoreSample, target: str) -> StoreSample:
    return sample.with_target(Target.of_column(target, sample.column(target)))


def _held_out(
    sample: StoreSample, chosen: Choice, controls: list[str], fitting: Any, applying: Any
) -> xr.Dataset:
    """Fit a probe and choose its layer on half of the groups, and score all that it never saw."""
    store, rows, is_control = (
        sample.activations.store,
        sample.activations.rows,
        sample.table["dataset"].isin(controls).to_numpy(),
    )
    if is_control.all():
        raise ProbestatsError("All data sets are controls, so none is left to fit a probe to.")
    first, second = halves(sample.units, 1, sample.rng("halves"))[0]
    training = first & ~is_control
    seen = sample.units.row_weights(sample.units.sums(training)[None] == 0)[0] == 0
    probe = fitting(store.isel(statement=rows[training]), n_resamples=0, baselines=False)
    require_binary(probe.attrs, "A monitor")
    best = probe["estimate"].sel(metric="auroc")
    place = {str(dim): [best[dim][at].item()] for dim, at in best.argmax(...).items()}
    kept = rows[second | (is_control & ~seen)]
    scores: xr.Dataset = applying(
        probe.sel(place), store.isel(statement=kept), target=chosen.target
    )
    note = (
        f"The monitor's probe and its layer come from {int(np.sum(training)):,} rows, half of the "
        "groups that are not controls. It is tested on the others."
    )
    origin = {"store_fingerprint": sample.provenance().attributes["store_fingerprint"]}
    return scores.assign_attrs(origin, caveats=[note, *scores.attrs["caveats"]])
