"""Run every check in every world."""

from __future__ import annotations

import os
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from ...core.errors import ProbestatsError, ProbestatsWarning, check_choice, warn
from ...core.limits import check_limits
from ...core.progress import progress_bar
from ...core.schema import Kind, kind_of
from ...core.text.messages import listing
from ...stores import open_store
from ..engine.options import Layers, Names, Seed, Store, as_list, as_seed, fill_docstring
from ..engine.select import select
from .checks.batch import Batch
from .checks.catalogue import CHECKS
from .steered_population import SteeredPopulation, steered_worlds
from .store_sampling import Real, store_worlds
from .store_world import StoreWorld
from .tally import COVERAGE, Tally, WarningLog
from .verdicts import judge
from .worlds import WORLDS, World

#: The fewest trials whose mean can stand for an expected value.
_LEAST_AVERAGED = 20


@fill_docstring
def audit(
    *,
    checks: Sequence[str] | None = None,
    worlds: Sequence[str] | None = None,
    store: Store | None = None,
    target: str = "label",
    kind: str | None = None,
    datasets: Names = None,
    layers: Layers = None,
    sizes: Sequence[int] | None = None,
    trials: int | None = None,
    groups: Names = "group",
    rng: Seed = 0,
    workers: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Measure how often each 95% interval covers and how wide it is, and how often each test fires.

    Samples come from simulated worlds, or from your own ``store``. Its groups are drawn with
    replacement, so that the value on the whole store is the truth.

    Parameters
    ----------
    checks, worlds
        Names from docs/audit.md; by default all, which takes long. A check runs one analysis, and
        a world is a simulated population.
    store
        Real activations to draw from in place of the worlds, or their path or URL. A store of
        tokens, of heads or from `activations.steer` serves the checks of those.
    target
        The store's column to probe. Many classes, or numbers, serve the checks of those. Of a
        steering store, the outcome.
    {kind}
    datasets
        Of the store; by default all. Probes are fitted to the first. Transfer and cosines also use
        its twin, which shares its groups, and the next data set that shares none.
    layers
        Of the store; by default the best for a mass-mean probe, and a weak one.
    sizes
        The numbers of groups to draw from the store; by default 12, 40 and 100.
    trials
        Per cell: by default 400 for closed-form methods, and 100 or 200 for refitted ones.
    groups
        The store's column of groups. None makes the analyses ignore the groups that were drawn,
        to show what that costs.
    rng
        The seed. A cell's numbers depend on it alone.
    workers
        The number of processes; by default one for each core.
    progress
        Show a progress bar.

    Returns
    -------
    pandas.DataFrame
        One row, or cell, per check, world and quantity. It has the ``rate`` of coverage or of false
        positives, with its ``mc_error``; the mean width or the power; ``width_ratio``, the width
        over the least that would cover; the rates of two rivals, ``textbook`` and ``cluster_t``;
        the share of trials in which the product ``warned``, and ``excused`` if that is most of
        them; and whether it ``passed``, with a ``verdict`` in words. docs/audit.md gives the rules.

    Examples
    --------
    >>> from probestats import analysis
    >>> table = analysis.audit(checks=["pca"], worlds=["tiny"], trials=100, workers=1)
    >>> table[["quantity", "rate", "width_ratio", "passed"]].round(2)
          quantity  rate  width_ratio  passed
    0  component 1  0.97         1.08    True
    1  component 3  0.98         1.11    True
    2  first three  0.99         1.30    True
    """
    for option, names, known in (("checks", checks, CHECKS), ("worlds", worlds, WORLDS)):
        for name in as_list(names):
            check_choice(option, name, known)
    check_limits(trials=trials)
    if trials is not None and trials < 1:
        raise ProbestatsError(f"trials must be at least 1: got {trials}.")
    seed, wanted = as_seed(rng), as_list(checks) or list(CHECKS)
    populations: Mapping[str, World | Real | SteeredPopulation] = WORLDS
    if store is None:
        if target != "label" or any(one is not None for one in (kind, datasets, layers, sizes)):
            raise ProbestatsError(
                "target, kind, datasets, layers and sizes need a store= (--store)."
            )
        chosen = as_list(worlds) or WORLDS
        cells = [(one, name) for one in wanted for name in CHECKS[one].worlds if name in chosen]
    else:
        if worlds:
            raise ProbestatsError("A store takes the place of the worlds. Pass one or the other.")
        store = open_store(store) if isinstance(store, str | os.PathLike) else store
        real: Mapping[str, Real | SteeredPopulation]
        if isinstance(store, xr.Dataset) and kind_of(store) is Kind.STEERING:
            if any(one is not None for one in (kind, datasets, layers)):
                raise ProbestatsError(
                    "A steering store is audited whole: omit kind, datasets and layers."
                )
            outcome = None if target == "label" else target
            real = steered_worlds(store, outcome, groups or "group", sizes)
        else:
            sample = select(
                store,
                datasets,
                None,
                groups or "group",
                rng=seed,
                target=target,
                kind=kind,
                tokens=True,
            )
            real = store_worlds(sample, layers, sizes)
        populations = real
        cells = [(one, name) for one in wanted for name in real if CHECKS[one].runs_on(real[name])]
        groups = groups and "group"
    place = "in these worlds" if store is None else "on this store"
    if not cells:
        raise ProbestatsError(
            f"None of these checks runs {place}. docs/audit.md lists their needs."
        )
    if skipped := [name for name in as_list(checks) if name not in dict(cells)]:
        warn(f"{listing(skipped)} cannot run {place}. docs/audit.md lists what each check needs.")
    rows = []
    jobs = (
        delayed(_run_cell)(check, name, populations[name], trials, groups, seed)
        for check, name in cells
    )
    with progress_bar("Auditing", len(cells), show=progress) as advance:
        for cell_rows in Parallel(
            min(workers, len(cells)) if workers else -1, return_as="generator", batch_size=1
        )(jobs):
            rows += cell_rows
            advance(1)
    return judge(pd.DataFrame(rows))


def _run_cell(
    name: str,
    place: str,
    world: World | Real | SteeredPopulation,
    trials: int | None,
    groups: Any,
    seed: int,
) -> list[dict[str, Any]]:
    check, tally = CHECKS[name], Tally()
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {place}".encode())])
    usual = (isinstance(world, StoreWorld) and check.store_trials) or check.trials
    total, refused = max(trials or usual, _LEAST_AVERAGED * check.averages), 0
    alone = isinstance(world, StoreWorld) and (check.needs_own_table or not world.is_uniform)
    most = 1 if alone and not check.averages else check.batch_size
    with threadpool_limits(1), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ProbestatsWarning)
        log = WarningLog(caught)
        for part in np.array_split(np.arange(total), -(-total // most)):
            try:
                check.run(Batch(world, len(part), rng, tally, groups, log))
            except ProbestatsError as refusal:
                # A small sample from a store can lack a class. To refuse it is to warn.
                warnings.warn(str(refusal), ProbestatsWarning, stacklevel=1)
                refused += len(part)
    mostly_refused = 2 * refused > total
    if mostly_refused or not tally.rows():
        tally.add("refused samples" if mostly_refused else "anything", COVERAGE)
    about = {"warned": max(log.share(), refused / total), "n_groups": world.n_groups}
    return [
        {"check": name, "world": place, **row, **about, "method": check.method_of(row["quantity"])}
        for row in tally.rows()
    ]
