"""The data of the page's scripts, made to fit the room that the rest of the page leaves."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from ..sections.context import Context
from ..sections.probes.scored import Scored
from . import explorer
from .downloads import Download, packed
from .statement_table import LONGEST, MOST_ROWS, SHORTEST, StatementTable, Texts

#: The table's share of the room, where there is an explorer too.
_TABLE_SHARE = 0.4
_FEWEST_ROWS = 100


class Payload(NamedTuple):
    """Compressed JSON, and the downloads of each probe's statements."""

    data: str
    downloads: list[list[Download]]


def payload(probes: Sequence[Scored], context: Context, room: int) -> Payload:
    """Fit the table by cutting long texts and then the easiest rows; the explorer gets the rest."""
    share = _TABLE_SHARE if context.results_of("pca") else 1
    table = StatementTable(probes, MOST_ROWS, LONGEST if probes else SHORTEST)
    while True:
        texts, downloads = Texts(table.longest), table.downloads()
        data = {"probes": table.data(texts)}
        offered = sum(len(link.url) for links in downloads for link in links)
        size = offered + len(_packed({**data, "texts": texts.shown()}))
        if size <= share * room or table.most <= _FEWEST_ROWS * len(probes):
            break
        count = min(table.most, sum(len(probe.rows) for probe in probes))
        most = table.most if table.longest > SHORTEST else int(0.9 * count * share * room / size)
        table = StatementTable(probes, max(most, _FEWEST_ROWS * len(probes)), SHORTEST)
    for points, known in explorer.ever_smaller(context, texts, room - size):
        text = _packed({**data, "texts": known.shown(), "explorer": points})
        if offered + len(text) <= room:
            break
    return Payload(text, downloads)


def _packed(data: dict[str, object]) -> str:
    return packed(json.dumps(data, separators=(",", ":"), allow_nan=False).encode())
