"""Commands about the error bars themselves."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Exit, Option, echo

import probestats

from .. import options as o
from ..bundles import Selection
from ..family import Family
from ..output import check_file, emit, emit_table, note, show

family = Family("Error bars: plan them, and check them")

#: The columns of the audit that fit a terminal; CSV and JSON have them all.
_SHOWN = [
    *("check", "world", "quantity", "kind", "trials", "rate", "mc_error", "width_or_power"),
    *("textbook", "passed", "warned", "width_ratio", "cluster_t", "verdict"),
]


@family.command
def power(
    store: o.Store,
    *,
    width: Annotated[
        float | None, Option(help="The wanted distance between an interval's ends.")
    ] = None,
    power: Annotated[float | None, Option(help="The wanted power. Without --width, 0.8.")] = None,
    effect: Annotated[
        float | None, Option(help="The distance from the null. By default the pilot's.")
    ] = None,
    metric: Annotated[
        str | None,
        Option(help="Such as accuracy. By default auroc, r2, balanced_accuracy or cosine."),
    ] = None,
    against: Annotated[
        list[str] | None, o.names("Plan the cosine with these columns, not a probe.")
    ] = None,
    target: o.AnyTarget = "label",
    kind: o.Kind = None,
    method: o.Method = "mass_mean",
    selection: Selection,
    rng: o.Seed = 0,
    format: o.ResultFormat = o.ResultFormats.table,
) -> None:
    """How many groups a wanted interval width or power needs.

    STORE is a pilot: its activations, or the saved result of any analysis on them.
    """
    analysis, pilot = probestats.analysis, probestats.stores.open_store(store)
    options = {"target": target, "rng": rng, **selection}
    if against and method != "mass_mean":
        raise BadParameter("A cosine has no probing method.", param_hint="--method")
    if against and kind:
        raise BadParameter("A cosine needs a target of two classes.", param_hint="--kind")
    if "activations" not in pilot:
        usual = {"target": "label", "rng": 0, **Selection()}
        if options != usual or against or kind or method != "mass_mean":
            raise BadParameter(
                "A saved result takes only --width, --power, --effect, --metric and --format. For "
                "the other options, give the store of activations."
            )
    elif against:
        pilot = analysis.cosine(pilot, against=against, **options)
    else:
        pilot = analysis.probe(
            pilot, kind=kind, method=method, n_resamples=0, baselines=False, **options
        )
    show(analysis.power(pilot, metric=metric, width=width, power=power, effect=effect), format)


@family.command
def audit(
    store: Annotated[
        str | None,
        Option("--store", help="Draw groups from this store, not from worlds.", metavar="STORE"),
    ] = None,
    checks: Annotated[list[str] | None, o.names("The checks to run. By default all.")] = None,
    worlds: Annotated[list[str] | None, o.names("The simulated worlds. By default all.")] = None,
    target: o.AnyTarget = "label",
    kind: o.Kind = None,
    datasets: Annotated[
        list[str] | None, o.names("Of the store; probes are fitted to the first. By default all.")
    ] = None,
    layers: Annotated[Any, o.parsed("Of the store. By default the best, and a weak one.")] = None,
    sizes: Annotated[Any, o.parsed("Groups to draw from the store. By default 12,40,100.")] = None,
    group: Annotated[str, o.column("The store's column of groups.")] = "group",
    trials: Annotated[
        int | None, Option(help="Per cell. By default 400, or fewer with refits.")
    ] = None,
    ignore_groups: Annotated[
        bool, Option("--ignore-groups", help="Take rows as independent, to see the cost.")
    ] = False,
    rng: o.Seed = 0,
    workers: o.Workers = None,
    format: o.Format = o.Formats.table,
    output: Annotated[Path | None, o.output("Write to a file.", "FILE")] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Check every interval and test, by simulation or on your own store.

    The exit status is 1 if a cell fails without the product having warned.
    """
    from ...report.export.audit_page import audit_page, overview
    from ...report.export.tables import render

    check_file(output, overwrite)
    if ignore_groups and group != "group":
        raise BadParameter("Groups cannot be named and ignored.", param_hint="--ignore-groups")
    options: dict[str, Any] = {"store": store, "checks": checks, "worlds": worlds}
    options |= {"datasets": datasets, "layers": layers, "sizes": sizes, "trials": trials}
    table = probestats.analysis.audit(
        **options,
        target=target,
        kind=kind,
        groups=None if ignore_groups else group,
        rng=rng,
        workers=workers,
        progress=True,
    )
    if format == "markdown":
        options |= {"target": target != "label" and target, "group": group != "group" and group}
        options |= {"kind": kind}
        words = ["probestats", "audit", "--format", "markdown"]
        for name, value in (options | {"seed": rng}).items():
            parts = value if isinstance(value, list) else [value]
            words += [f"--{name}", ",".join(map(str, parts))] if value else []
        command = shlex.join(words + ["--ignore-groups"] * ignore_groups)
        emit(audit_page(table, command), output, overwrite)
    else:
        emit_table(table[_SHOWN] if format == "table" else table, format, output, overwrite)
        echo(render(overview(table), "table"), err=True)
    failed = ~table["passed"]
    silent, excused = failed & ~table["excused"], table["excused"].sum()
    note(f"{(~failed).sum()} of {len(table)} cells passed; {silent.sum()} failed unwarned.")
    if excused:
        note(
            f"{excused} cells vouch for nothing: most of their samples were warned of or refused, "
            "as too few groups or too rare a class are."
        )
    raise Exit(int(silent.any()))
