"""Options that say where an analysis runs, and in how much memory."""

from typing import Annotated, Any

from typer import BadParameter, Option

Scheduler = Annotated[
    str | None,
    Option(help="Run on this Dask cluster; its workers read the store.", metavar="ADDRESS"),
]
Memory = Annotated[
    float | None,
    Option(help="Memory for activations; larger layers are streamed. By default 2.", metavar="GB"),
]


def resources(workers: int | None, scheduler: str | None, memory: float | None) -> dict[str, Any]:
    """Return the arguments by which every analysis is told where to run."""
    if workers is not None and scheduler is not None:
        raise BadParameter(
            "A cluster has its own number of workers. Leave --workers out.",
            param_hint="--scheduler",
        )
    return {"workers": workers if scheduler is None else scheduler, "memory": memory}
