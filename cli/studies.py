"""Commands that end in a report."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from . import options as o
from .output import emit, note
from .resources import Memory, Scheduler, resources

_DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_DEMO_STATEMENTS = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans")

Folder = Annotated[Path, Option("-o", "--output", help="The folder to write.", metavar="DIR")]


def analyze(
    store: o.Store,
    output: Folder,
    target: o.Target = "label",
    full: Annotated[
        bool, Option("--full", help="Add resampling with refits, LDA, CCS and TTPD.")
    ] = False,
    outcomes: Annotated[
        list[Path] | None,
        Option(help="Outcomes of intervene or patch to include. Repeatable.", metavar="PATH"),
    ] = None,
    datasets: o.Datasets = None,
    layers: o.Layers = None,
    group: o.Group = None,
    confidence_level: o.Level = 0.95,
    n_resamples: o.Resamples = None,
    seed: o.Seed = 0,
    workers: o.Workers = None,
    scheduler: Scheduler = None,
    memory: Memory = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the standard analyses and write a report.

    DIR gets results/ (Zarr), tables/ (CSV) and report.html. Needs no model.
    """
    from .. import report, stores
    from ..analysis import summary
    from ..analysis.suite import run_suite
    from ..report.tables import render
    from ..stores.encoding import array_names

    earlier = _earlier_outputs(output, overwrite)
    suite = run_suite(
        store,
        target=target,
        full=full,
        outcomes=outcomes or (),
        n_resamples=n_resamples,
        rng=seed,
        progress=True,
        **resources(workers, scheduler, memory),
        **o.selection(datasets, layers, group, confidence_level),
    )
    for name, stem in array_names(suite.results).items():
        saved = output / "results" / f"{stem}.zarr"
        stores.save(suite.results[name], saved, overwrite=overwrite)
        emit(render(summary(suite.results[name]), "csv"), _table_of(saved), overwrite)
        earlier.discard(saved)
    report.write(suite.results, output / "report.html", notes=suite.skipped, overwrite=overwrite)
    # Left beside the new results, those of other data sets would pass for current.
    for stale in earlier:
        shutil.rmtree(stale)
        _table_of(stale).unlink(missing_ok=True)
    emit(f"{output / 'report.html'}\n")


def demo(
    output: Folder = Path("demo"),
    model: Annotated[str, Option(help="A Hugging Face name or a folder.")] = _DEMO_MODEL,
    device: o.Device = None,
    overwrite: o.Overwrite = False,
) -> None:
    """The main job, end to end, on a small model.

    Cities, translations and their negations go into DIR/activations.zarr, and are analysed into
    DIR/report.html. Running it again resumes.
    """
    from .. import activations

    store = output / "activations.zarr"
    again = overwrite or store.exists()
    _earlier_outputs(output, again)
    note(f"Running {model} on {', '.join(_DEMO_STATEMENTS)}.")
    activations.extract(model, _DEMO_STATEMENTS, store, device=device, overwrite=overwrite)
    analyze(str(store), output, overwrite=again)


def _earlier_outputs(output: Path, overwrite: bool) -> set[Path]:
    """Return the results that an earlier run left, refusing to go on over them unasked."""
    from ..stores import ProbestatsError, StoreError
    from ..stores.folder import check_free, read_root

    if output.is_file() or (output / "zarr.json").exists():
        raise ProbestatsError(f"{output} is a file or a store. Name a folder for the report.")
    check_free(output / "report.html", overwrite)
    found = set()
    for path in output.glob("results/*.zarr"):
        try:
            if read_root(path)["attributes"]["kind"] == "result" and _table_of(path).exists():
                found.add(path)
        except StoreError:
            continue
    for path in found:
        check_free(_table_of(path), overwrite)
    return found


def _table_of(result: Path) -> Path:
    return result.parent.parent / "tables" / f"{result.stem}.csv"
