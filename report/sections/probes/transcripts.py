"""Conversations with each token shaded by its score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ....core.schema import UNLABELLED, table_of
from ....core.text.conversations import Message, conversations_of, text_of
from ....core.text.messages import inert, shorten
from ....stores.format.ragged import Ragged, tokens_of
from ...display_names import names_of
from .best_layer import best_layer

if TYPE_CHECKING:
    from ..context import Context

#: How many rows a list shows, how many tokens of each, and how much of a message that has none.
_ROWS, _MOST_TOKENS, _MOST_CHARACTERS = 6, 1500, 500
#: The share of the tokens that are not shaded in full.
_SCALE = 0.95


class Run(NamedTuple):
    """A token; or, without a score, text around the tokens. ``shade`` runs from -1 to 1."""

    text: str
    score: float | None = None
    shade: float = 0.0
    is_marked: bool = False


class Chat(NamedTuple):
    """One row: a line about it, and the role and runs of each message."""

    heading: str
    turns: list[tuple[str, list[Run]]]


class Listing(NamedTuple):
    """Rows that were picked for one reason."""

    title: str
    key: str
    chats: list[Chat]


@dataclass(frozen=True)
class Shader:
    """Shades the tokens of a result that has one layer. ``sign`` is that of the orange side."""

    result: xr.Dataset
    sign: int = 1

    def listing(self, title: str, rows: np.ndarray, notes: np.ndarray, side: str) -> list[Listing]:
        """Show the first of some rows, each with its note. No rows give no list."""
        if not len(rows) or "token_text" not in self.result.coords:
            return []
        scores = self.result["token_score"].to_numpy()
        middle = float(np.median(scores))
        reach = float(np.quantile(np.abs(scores - middle), _SCALE)) or 1.0
        shown, table = self._unlike(rows), table_of(self.result)
        tokens = tokens_of(self.result).assign(shade=self.sign * (scores - middle) / reach)
        own, chats = Ragged.of(self.result, shown), []
        pairs = zip(shown, conversations_of(table.iloc[shown]), strict=True)
        for number, (row, messages) in enumerate(pairs):
            heading = f"{table['dataset'][row]} · {notes[row]} · score {table['score'][row]:.3g}"
            some = tokens.iloc[own.part(slice(number, number + 1)).index]
            # Where spans set tokens apart, the marked ones are those of the row's own class.
            labels = some.get("token_target", pd.Series(0, index=some.index))
            some = some.assign(
                is_marked=labels.eq(table.get("target", {}).get(row)) & (labels.nunique() > 1)
            )
            chats.append(Chat(inert(heading), list(_turns(some, messages))))
        key = (
            f"Orange tokens score towards {side}, and blue ones away from it, measured from the "
            "median token. Grey text has no score. Point at a token to see its score."
            + " Spans that the labels mark are underlined."
            * ("token_target" in tokens)
        )
        count = f" ({len(shown)} of {len(rows):,})" * (len(rows) > len(shown))
        return [Listing(title + count, key, chats)]

    def _unlike(self, rows: np.ndarray) -> np.ndarray:
        """Return the first rows whose scored tokens differ, since a repeat would show nothing."""
        tokens, texts = Ragged.of(self.result, rows), self.result["token_text"].to_numpy()
        first: dict[tuple[str, ...], int] = {}
        for number, row in enumerate(rows):
            first.setdefault(tuple(texts[tokens.part(slice(number, number + 1)).index]), row)
            if len(first) == _ROWS:
                break
        return np.array(list(first.values()))


def of_probes(results: list[xr.Dataset], context: Context) -> Iterator[Listing]:
    """Show what the first probe on tokens scores highest, and what it misses, in its best layer.

    A monitor's own lists take their place.
    """
    scored = [result for result in results if "token_score" in result]
    if not scored or context.results_of("monitor"):
        return
    result = scored[0]
    if "layer" in result.dims:
        aurocs = result["estimate"].sel(metric="auroc").fillna(0)
        best = aurocs.max([dim for dim in aurocs.dims if dim != "layer"])
        layer = best_layer(result, context)
        result = result.sel(layer=best.idxmax("layer").item() if layer is None else layer)
    scores, y = result["score"].to_numpy(), result["target"].to_numpy()
    names = [names_of(result).of_class(value) for value in (0, 1)]
    notes = np.where(y == UNLABELLED, "unlabelled", np.take(names, y))
    order, where = np.argsort(-scores, kind="stable"), f"in layer {result['layer'].item()}"
    shader = Shader(result)
    yield from shader.listing(f"The highest scores {where}", order, notes, names[1])
    lowest = order[::-1][y[order[::-1]] == 1]
    yield from shader.listing(f"The lowest scores of {names[1]} {where}", lowest, notes, names[1])


def _turns(tokens: pd.DataFrame, messages: list[Message] | None) -> Iterator[tuple[str, list[Run]]]:
    """Yield each message: its tokens if it has any, and otherwise the start of its text."""
    cut = [Run(f" … and {len(tokens) - _MOST_TOKENS:,} more tokens")] * (len(tokens) > _MOST_TOKENS)
    tokens = tokens[:_MOST_TOKENS]
    columns = tokens["token_text"].fillna("").astype(str).map(_visible), tokens["token_score"]
    runs = list(map(Run, *columns, tokens["shade"].clip(-1, 1), tokens["is_marked"]))
    if messages is None or "token_message" not in tokens:
        yield "", runs + cut
        return
    numbered, done = zip(tokens["token_message"], runs, strict=True), 0
    for number, members in groupby(numbered, key=lambda pair: pair[0]):
        yield from map(_unscored, messages[done : max(number, done)])
        yield "" if number < 0 else messages[number]["role"], [run for _, run in members]
        done = max(number + 1, done)
    yield from [("", cut)] if cut else map(_unscored, messages[done:])


def _unscored(message: Message) -> tuple[str, list[Run]]:
    return message["role"], [Run(_visible(shorten(text_of(message), _MOST_CHARACTERS)))]


def _visible(text: str) -> str:
    return "\n".join(inert(line.replace("\t", "    ")) for line in text.split("\n"))
