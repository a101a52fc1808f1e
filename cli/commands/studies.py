"""Commands that end in a report."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import probestats

from .. import options as o
from ..bundles import Computing, Selection
from ..family import Bundle, Family
from ..output import emit, emit_table, note

if TYPE_CHECKING:
    import pandas as pd

family = Family("Studies: many steps and models from one file")

_DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_DEMO_STATEMENTS = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans")

Folder = Annotated[Path, o.output("The folder to write.", "DIR")]


@dataclass
class Monitoring(Bundle):
    """How scores are turned into a monitor."""

    control: o.Control = None
    probe: Annotated[
        str | None,
        Option(help="A saved probe to monitor with, instead of fitting one.", metavar="PATH"),
    ] = None
    pool: o.Pool = None
    fpr: o.Rates = None
    flag: o.Flag = None
    reverse: o.Reverse = False


@family.command
def analyze(
    store: o.Store,
    output: Folder,
    *,
    target: o.AnyTarget = "label",
    kind: o.Kind = None,
    split: o.Split = None,
    leave_out: o.LeaveOut = None,
    full: Annotated[
        bool, Option("--full", help="Add resampling with refits, and the other probing methods.")
    ] = False,
    outcomes: Annotated[
        list[str] | None,
        Option(
            help="From steer, intervene, patch, elicit or train-head. Repeatable.", metavar="PATH"
        ),
    ] = None,
    monitoring: Monitoring,
    selection: Selection,
    n_resamples: o.Resamples = None,
    computing: Computing,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the standard analyses and write a report.

    DIR gets report.html, results/ (Zarr), tables/ (CSV and LaTeX), figures/ (PDF and SVG) and a
    methods paragraph. STORE is from extract, elicit or steer. Needs no model.
    """
    done = probestats.studies.analyze(
        store,
        output,
        target=target,
        kind=kind,
        split=split,
        leave_out=leave_out,
        full=full,
        outcomes=outcomes or (),
        n_resamples=n_resamples,
        overwrite=overwrite,
        **monitoring,
        **selection,
        **computing,
    )
    emit(f"{done.report}\n")


@family.command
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
    from ... import activations
    from ...studies.suite.report_folder import check_folder

    store = output / "activations.zarr"
    again = overwrite or store.exists()
    check_folder(output, again)
    note(f"Running {model} on {', '.join(_DEMO_STATEMENTS)}.")
    activations.extract(model, _DEMO_STATEMENTS, store, device=device, overwrite=overwrite)
    emit(f"{probestats.studies.analyze(store, output, overwrite=again).report}\n")


@family.command
def run(
    study: Annotated[Path, Argument(help="A TOML file.", metavar="STUDY")],
    output: Annotated[Path | None, o.output("In place of the file's output.", "DIR")] = None,
    model: Annotated[
        list[str] | None, Option(help="In place of the file's models. Repeatable.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only estimate the time and disk of what is left.")
    ] = False,
    analyze: Annotated[bool, Option(help="Analyse the stores and write the reports.")] = True,
    trust_remote_code: o.TrustRemoteCode = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Start afresh each step that is not done.")
    ] = False,
) -> None:
    """Run a study file: extraction, interventions, questions, analysis and reports.

    What is done is skipped, and the rest resumed. Once the stores exist, no torch is needed.
    """
    done = probestats.studies.run(
        study,
        output=output,
        model=model,
        dry_run=dry_run,
        analyze=analyze,
        trust_remote_code=trust_remote_code,
        overwrite=overwrite,
    )
    if dry_run:
        _show_estimate(done.steps)
    emit("".join(f"{page}\n" for page in done.reports))


def _show_estimate(steps: "pd.DataFrame") -> None:
    from ...core.progress import duration

    table = steps.drop(columns="store")
    table.loc[len(table)] = ["all", "", "", steps["seconds"].sum(), steps["bytes"].sum()]
    table["time"] = table.pop("seconds").map(duration)
    table["MB"] = (table.pop("bytes") / 1e6).round().astype(int)
    emit_table(table, "table")
    note(
        "Times are rough, and leave out downloads and analysis. A step that has begun counts whole."
    )
