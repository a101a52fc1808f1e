"""Run the standard analyses of a store, and write their report."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xarray as xr

from ...analysis.engine.cluster import ClusterError, Workers
from ...analysis.engine.one_pass import in_one_pass
from ...analysis.engine.options import (
    Layers,
    Names,
    Seed,
    Store,
    as_seed,
    check_level,
    resample_count,
)
from ...analysis.engine.parallel import check_memory
from ...analysis.engine.read_target import target_name
from ...analysis.engine.select import select
from ...analysis.inputs.sources import opened
from ...analysis.probes.tokens.token_scores import POOL_FIRST
from ...core.errors import ProbestatsError, StoreError, warn
from ...core.files import PathLike, resolve
from ...core.progress import progress_bar
from ...core.schema import Kind, kind_of
from ...core.text.messages import listing
from ...stores import open_store
from ...stores.io.directions import Directions
from ...stores.io.open_store import CACHE_VARIABLE
from .activation_steps import Choice, Steps, activation_steps
from .causal_steps import causal_steps, holds_steering, steering_steps
from .knowledge_steps import chosen_answers, holds_answers, knowledge_steps
from .monitor_steps import Watch, monitor_steps
from .report_folder import check_folder, write_folder

Outcomes = PathLike | Sequence[PathLike] | Mapping[str, PathLike]
NUMBERS = ("confidence_level", "n_resamples", "memory")


@dataclass(frozen=True)
class Analysed:
    """What `analyze` returns."""

    #: The path of the HTML report.
    report: Path
    #: Each analysis's result, by name.
    results: dict[str, xr.Dataset] = field(repr=False)
    #: The reason for each analysis that the data did not allow.
    skipped: list[str]


def analyze(
    store: Store | None,
    output: PathLike,
    *,
    target: str = "label",
    kind: str | None = None,
    split: str | None = None,
    leave_out: str | None = None,
    full: bool = False,
    outcomes: Outcomes = (),
    control: Names = None,
    probe: Directions | None = None,
    pool: str | None = None,
    fpr: float | Sequence[float] | None = None,
    flag: Any = None,
    reverse: bool = False,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Analysed:
    """Run the standard analyses of a store, and write their report.

    This is the command ``probestats analyze``. It needs no model and no torch.

    Parameters
    ----------
    store
        Activations or tokens from `activations.extract`, answers from `activations.elicit`, or
        outcomes from `activations.steer`: a Dataset, or the folder, zip or URL of one. None
        analyses only the ``outcomes``.
    output
        The folder to write. It gets ``report.html``, ``results/`` (Zarr), ``tables/`` (CSV and
        LaTeX), ``figures/`` (PDF and SVG) and a methods paragraph.
    target
        The column to probe: two classes, more, or numbers. Of a steering store, the outcome; by
        default all.
    kind
        "binary", "multiclass" or "continuous", where the target's values leave that open.
    split
        A column such as ``is_test``, on whose fixed split the probes are fitted and scored.
    leave_out
        A column such as ``topic``, each value of which is also scored by a probe from the others.
    full
        Add the other probing methods, and resample the methods that must be refitted each time.
    outcomes
        The same model's stores from `activations.intervene`, `activations.patch`,
        `activations.elicit` or `activations.train_head`, to analyse in the same report: a path,
        a list of paths, or a dictionary from names to paths.
    control, pool, fpr, flag, reverse
        For `analysis.monitor`: the data sets of harmless rows, the pooling rule, the false-positive
        rate (by default 0.01), the class to catch, and whether the scores run the other way. A
        store of tokens always gets a monitor, and another store if one of these is given.
    probe
        A fitted probe, or its path, to monitor with. By default one is fitted to ``store``.
    datasets
        The data sets of ``store`` to use. By default all.
    layers
        The layers of ``store`` to use. By default all.
    groups
        The column of independent units, whose rows stay together in folds and resamples. Several
        columns mean crossed units, and None takes every row as independent.
    confidence_level
        The level of every interval.
    n_resamples
        The number of bootstrap resamples and permutations for each probe. By default each
        method's own; 0 skips them. Calibration takes this many too, but at least 100.
    rng
        The seed of every analysis, or a NumPy Generator to draw it from.
    workers
        How many layers are analysed at once, by default one per core; or a Dask scheduler's
        address or Client. The results are the same.
    memory
        Gigabytes for activations, by default 2. Larger layers are streamed.
    overwrite
        Replace the report and results that are in ``output``. Other files there are kept.
    progress
        Show progress on standard error.

    Returns
    -------
    Analysed
        With the attributes ``report``, the path of the page; ``results``, a dictionary of the
        results by name; and ``skipped``, a sentence for each analysis that could not run.

    Notes
    -----
    Activations get `analysis.pca` and a mass-mean `analysis.probe` for each data set, and
    `analysis.transfer`, `analysis.alignment`, `analysis.decompose` and `analysis.cosine` where
    the data allow them. The other probes are fitted on at most four evenly spaced layers. Many
    classes, and numbers, get the components, their probes and `analysis.transfer`.

    Tokens get a mass-mean probe and its monitor. With ``control``, the monitor's probe and layer
    come from half of the other groups, and are tested on the rest. Without, every row is scored
    out of fold, and the threshold is set on the harmless ones.

    An analysis that the data do not allow is skipped with a warning, and the report says why.
    It is an error if none can run.

    Examples
    --------
    >>> from probestats import statements, studies
    >>> store = statements.example_store()
    >>> done = studies.analyze(store, "out", datasets="cities", layers=20, n_resamples=0)
    >>> done.report.as_posix()
    'out/report.html'
    >>> list(done.results)
    ['pca cities', 'probe mass_mean cities', 'probe logistic cities', 'transfer', 'cosine cities']
    """
    # Refused here, since the analyses that met these mistakes would only be skipped.
    check_folder(resolve(output), overwrite)
    check_numbers(confidence_level, n_resamples, memory)

    units: dict[str, Any] = {"groups": groups, "confidence_level": confidence_level}
    seed = as_seed(rng)
    common = {
        "confidence_level": confidence_level,
        "rng": seed,
        "workers": workers,
        "memory": memory,
    }
    with TemporaryDirectory(prefix="probestats-") as scratch:
        main = store
        if isinstance(store, str | os.PathLike):
            # Analyses of answers, and those of layers too large to hold, read the layers again.
            on_threads = workers is None or isinstance(workers, int)
            cache = os.environ.get(CACHE_VARIABLE) or (scratch if on_threads else None)
            main = open_store(store, cache=cache)
        chosen = Choice(target, full, datasets, layers, n_resamples, kind, split, leave_out)
        watch = Watch(control, probe, pool, fpr, flag, reverse)
        of_layers, others = _plan(main, outcomes, chosen, watch, common | units)
        results, skipped = _run_steps(
            in_one_pass(of_layers, workers, memory, progress), others, progress
        )
    page = write_folder(results, Path(output).expanduser(), skipped, overwrite)
    return Analysed(page, results, skipped)


def check_numbers(
    confidence_level: float = 0.95, n_resamples: int | None = None, memory: float | None = None
) -> None:
    """Refuse those values of `analyze`'s options that are wrong for any store."""
    check_level(confidence_level)
    resample_count(n_resamples, 0)
    check_memory(memory)


def _plan(
    main: Any, outcomes: Outcomes, chosen: Choice, watch: Watch, common: Mapping[str, Any]
) -> tuple[Steps, Steps]:
    """Return the analyses of the statements' activations, and the others, which may use them."""
    units = {name: common[name] for name in ("groups", "confidence_level")}
    sources: dict[str, Any] = {}
    if main is None and chosen._replace(n_resamples=None) != Choice():
        warn(
            "Options such as target, full, datasets and layers are for a store of statements, "
            "and none is given."
        )
    if holds_answers(main):
        sources["answers"] = chosen_answers(main, chosen, common)
    sources |= {name: opened(path) for name, path in _named(outcomes).items()}
    answers = {name: source for name, source in sources.items() if holds_answers(source)}

    steps: Steps = {}
    truth, others = None, dict[str, Any]()
    has_tokens = isinstance(main, xr.Dataset) and kind_of(main) is Kind.TOKENS
    has_statements = not (main is None or holds_answers(main) or holds_steering(main))
    if watch.is_asked and not has_statements:
        raise ProbestatsError(
            "control, probe, pool, fpr, flag and reverse are for a monitor, which needs a store of "
            "statements or conversations from extract()."
        )
    if has_tokens and (idle := [name for name, given in chosen.design.items() if given]):
        raise ProbestatsError(f"Tokens are probed without {listing(idle)}. {POOL_FIRST}")
    if has_tokens or watch.is_asked:
        others = monitor_steps(main, chosen, watch, common)
    if holds_steering(main):
        others = steering_steps(main, chosen, common)
    if has_statements and not has_tokens:
        sample = select(main, chosen.datasets, chosen.layers, rng=common["rng"], **units)
        steps = activation_steps(main, sample, chosen, common)
        if target_name(sample.table, chosen.target) == "label":
            truth = main.isel(statement=sample.activations.rows).sel(layer=sample.layers)
    for name, source in sources.items():
        if name not in answers:
            others |= causal_steps(name, source, {} if truth is None else steps, units)
    return steps, others | knowledge_steps(answers, truth, common, chosen.n_resamples)


def _named(outcomes: Outcomes) -> Mapping[str, PathLike]:
    if isinstance(outcomes, Mapping):
        return outcomes
    paths = [outcomes] if isinstance(outcomes, str | os.PathLike) else outcomes
    return {f"{number} {Path(path).stem}": path for number, path in enumerate(paths, start=1)}


def _run_steps(
    done: Steps, steps: Steps, progress: bool
) -> tuple[dict[str, xr.Dataset], list[str]]:
    results, skipped = {}, []
    with progress_bar("Analysing", len(steps), show=progress and bool(steps)) as advance:
        for name, step in (done | steps).items():
            try:
                results[name] = step()
            except (StoreError, ClusterError):
                raise
            except ProbestatsError as error:
                skipped.append(f"Skipped {name}: {error}")
            advance(name in steps)
    if not results:
        reason = skipped[0] if skipped else "Give a store, or outcomes."
        raise ProbestatsError(f"No analysis could be run. {reason}")
    for reason in skipped:
        warn(reason)
    return results, skipped
