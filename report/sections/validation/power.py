"""The section on `analysis.power`: how many groups a study needs."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ...cells import cells_of, choose, label_of
from ...display_names import name_of
from ...number import Number
from ...selection import grouped
from ..answer import Answer, Row, Tone, Verdict
from ..context import Context
from ..record import Record, each

_ESTIMATE = Verdict("Estimate", Tone.PLAIN)


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    """Give the middle one of the cells' needs, since the lowest is flattered by chance."""
    if result["estimate"].isnull().all():
        return
    asked, rows, clauses = result.attrs["parameters"], [], []
    goals = {
        "groups_for_width": f"an interval {asked['width'] or 0:g} wide",
        "groups_for_power": f"a power of {asked['power'] or 0:g}",
    }
    for own in grouped(cells_of(choose(result, {})), lambda cell: cell.labels["metric"]):
        ranked = sorted(own, key=lambda cell: cell.number.value)
        cell, goal = ranked[len(own) // 2], goals[own[0].labels["metric"]]
        where = ", ".join(
            label_of(d, v, alone=True) for d, v in cell.labels.items() if d != "metric"
        )
        more = {"fewest": ranked[0].number, "most": ranked[-1].number} if len(own) > 1 else {}
        rows.append(Row({"for": goal, "middle cell": where}, Number(cell.number.value), more=more))
        need = (
            f"about {cell.number} groups" if np.isfinite(cell.number.value) else "countless groups"
        )
        clauses.append(f"{goal} takes {need}" + f" ({where})" * bool(where))
    yield Answer(
        verdict=_ESTIMATE,
        sentence=f"For the {name_of(asked['metric'])}, {', and '.join(clauses)}.",
        measure="groups",
        rows=rows,
        notes=["This holds if new groups are like the pilot's. A small pilot is a rough guide."],
        about=context.origin(result),
    )


RECORD = Record(
    order=190,
    title="How many groups are needed?",
    method="The number of groups needed was extrapolated from a pilot's standard error.",
    inference="It is descriptive.",
    answers=each(_answers),
    columns=("pilot_estimate", "pilot_width"),
)
