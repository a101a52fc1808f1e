"""The data of the table of statements: each one's text, and each probe's score of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...core.methods import CONTINUOUS
from ...core.schema import UNLABELLED
from ...core.text.messages import inert, shorten
from ..export.exhibits import Table
from ..export.grid import Grid
from ..export.tables import render
from ..sections.probes.scored import Scored
from .downloads import Download, download

#: A browser sorts and searches this many rows at a keystroke.
MOST_ROWS = 20_000
#: The characters that a statement keeps if there is room, and the fewest.
LONGEST, SHORTEST = 2000, 300
_IN_A_PAPER, _CHARACTERS_IN_A_PAPER = 12, 120
_KEY = ["dataset", "text", "label"]


class Texts:
    """Numbers the statements, so that the table and the explorer share them."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self._numbers: dict[tuple[Any, ...], int] = {}

    def numbers(self, table: pd.DataFrame) -> list[int]:
        """Return the number of each row of a table."""
        keys = table[_KEY].itertuples(index=False, name=None)
        return [self._numbers.setdefault(key, len(self._numbers)) for key in keys]

    def shown(self) -> list[str]:
        """Return the texts in the order of their numbers."""
        return [_visible(text, self.longest) for _, text, _ in self._numbers]

    def copy(self) -> Texts:
        """Return one that can grow without changing this one."""
        other = Texts(self.longest)
        other._numbers = dict(self._numbers)
        return other


@dataclass(frozen=True)
class StatementTable:
    """Of more than ``most`` rows in all, each probe keeps its worst errors."""

    probes: Sequence[Scored]
    most: int
    longest: int

    def data(self, texts: Texts) -> list[dict[str, Any]]:
        """Return each probe's columns for the page's script."""
        return [self._columns(probe, texts) for probe in self.probes]

    def downloads(self) -> list[list[Download]]:
        """Offer each probe's rows as CSV, and its worst errors as LaTeX."""
        offered = []
        for number, probe in enumerate(self.probes, start=1):
            frame, stem = self._frame(probe), "statements" + f"_{number}" * (number > 1)
            worst = frame.head(_IN_A_PAPER)[["statement", "actual", "predicted", "score"]]
            rows = [
                [shorten(text, _CHARACTERS_IN_A_PAPER), *(_spelled(cell) for cell in cells)]
                for text, *cells in worst.itertuples(index=False)
            ]
            grid = Grid.of([worst.columns, *rows], 1, f"The worst errors of the {probe.probe}.")
            offered.append(
                [
                    download(
                        "LaTeX of the worst",
                        f"{stem}.tex",
                        Table(stem, "", probe, grid).latex().encode(),
                    ),
                    download("CSV", f"{stem}.csv", render(frame, "csv").encode()),
                ]
            )
        return offered

    def _rows(self, probe: Scored) -> pd.DataFrame:
        ranked = probe.rows.sort_values("error", ascending=False, kind="stable")
        return ranked.head(self.most // len(self.probes))

    def _frame(self, probe: Scored) -> pd.DataFrame:
        rows = self._rows(probe)
        columns = {
            "statement": [shorten(text, self.longest) for text in rows["text"]],
            "dataset": rows["dataset"].to_numpy(),
            "layer": rows["place"].to_numpy(),
        }
        for name in ("actual", "predicted"):
            values = rows[name].to_numpy()
            columns[name] = _rounded(values) if probe.kind == CONTINUOUS else _named(values, probe)
        return pd.DataFrame(columns | {name: _rounded(rows[name]) for name in ("score", "error")})

    def _columns(self, probe: Scored, texts: Texts) -> dict[str, Any]:
        rows = self._rows(probe)
        datasets, names = pd.factorize(rows["dataset"])
        classes = None if probe.kind == CONTINUOUS else list(map(inert, probe.names.classes))
        places = rows.groupby("dataset", sort=False)["place"].first()
        return {
            "origin": inert(probe.origin),
            "name": inert(probe.probe),
            "kind": probe.kind,
            "classes": classes,
            "total": len(probe.rows),
            "labelled": int(probe.rows["error"].notna().sum()),
            "wrong": int(
                (
                    probe.rows["error"].notna() & (probe.rows["actual"] != probe.rows["predicted"])
                ).sum()
            ),
            "datasets": [[inert(name), places[name]] for name in names],
            "dataset": datasets.tolist(),
            "statement": texts.numbers(rows),
            **{name: _rounded(rows[name]) for name in ("actual", "predicted", "score", "error")},
        }


def _named(values: np.ndarray, probe: Scored) -> list[str]:
    return ["" if value == UNLABELLED else probe.names.classes[value] for value in values]


def _rounded(values: Any) -> list[float | None]:
    return [float(f"{v:.6g}") if np.isfinite(v) else None for v in np.asarray(values, dtype=float)]


def _spelled(cell: object) -> str:
    if isinstance(cell, float):
        return (
            ""
            if np.isnan(cell)
            else np.format_float_positional(cell, 3, fractional=False, trim="-")
        )
    return str(cell or "")


def _visible(text: str, longest: int) -> str:
    return "\n".join(map(inert, shorten(text, longest).split("\n")))
