"""The data of the interactive explorer: the scores that results of `analysis.pca` hold."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import as_text, is_missing
from ...core.text.messages import inert, shorten
from ..display_names import label_names
from ..figures.geometry.aligned_signs import with_aligned_signs
from ..figures.style import COLOURS, GREY, label_key
from ..sections.context import Context
from ..sections.geometry.pca import basis_of, colour_column, shown_layer
from ..selection import with_dims
from .statement_table import SHORTEST, Texts

#: Points on one basis, beyond which a browser redraws too slowly for a slider.
_MOST_POINTS = 8000
_FEWEST_POINTS = 10
#: The basis's own data sets get this many times the points of the others, if not all fit.
_OWN_SHARE = 16


@dataclass(frozen=True)
class _Block:
    """One data set on one basis, in random order, so that any first rows are a fair sample."""

    view: int
    dataset: str
    is_own: bool
    table: pd.DataFrame
    #: (layer, component, statement)
    scores: np.ndarray

    def size(self, most: int) -> int:
        return min(len(self.table), most * _OWN_SHARE if self.is_own else most)


def ever_smaller(
    context: Context, texts: Texts, room: int
) -> Iterator[tuple[dict[str, Any] | None, Texts]]:
    """Yield the explorer's data, with the texts that it needs, until the caller finds that it fits.

    First all statements are tried, then scores rounded to one byte, and then ever smaller samples.
    """
    if not (results := context.results_of("pca")):
        yield None, texts
        return
    names = [(context.origin(result), "+".join(basis_of(result))) for result in results]
    views = [
        {
            "origin": inert(name[0]),
            "basis": inert(name[1]) + f" ({names[: k + 1].count(name)})" * (names.count(name) > 1),
            "layers": np.atleast_1d(result["layer"]).tolist(),
            "best": shown_layer(result, context),
            "components": min(np.size(result["component"]), 3),
            "centred": result.attrs["parameters"]["center"] == "dataset",
        }
        for k, (result, name) in enumerate(zip(results, names, strict=True))
    ]
    aligned = (with_aligned_signs(result, colour_column(result, context)) for result in results)
    blocks = [block for view, result in enumerate(aligned) for block in _blocks(view, result)]
    colour = inert(colour_column(results[0], context))
    most, width = max(len(block.table) for block in blocks), 2
    while True:
        points = np.bincount([b.view for b in blocks], [b.size(most) for b in blocks]).max()
        # The scores alone are about the least that the data can take, and cheap to count.
        size = sum(b.size(most) * b.scores[:, :, 0].size for b in blocks) * width * 4 / 3
        is_least = most <= _FEWEST_POINTS
        if is_least or (size <= room and points <= _MOST_POINTS):
            known = texts.copy()
            encoded = _encode(blocks, most, width, known, results[0])
            yield {"views": views, "colour": colour, **encoded}, known
        if is_least:
            return
        if width == 2 and points <= _MOST_POINTS:
            width = 1
        else:
            most = max(int(0.9 * most), _FEWEST_POINTS)


def _blocks(view: int, result: xr.Dataset) -> list[_Block]:
    columns = {
        inert(name): values.to_numpy()
        for name, values in result.coords.items()
        if values.dims == ("statement",) and name != "statement"
    }
    table = pd.DataFrame(columns)
    scores = with_dims(result[["score"]], "layer", "component")["score"]
    values = scores.transpose("layer", "component", "statement").to_numpy()[:, :3]
    blocks = []
    for name in table["dataset"].unique():
        # The same seed for every basis, so that a change of basis keeps the statements.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(table["dataset"] == name))
        is_own = name in basis_of(result)
        blocks.append(_Block(view, inert(name), is_own, table.iloc[rows], values[:, :, rows]))
    return blocks


def _encode(
    blocks: list[_Block], most: int, width: int, texts: Texts, first: xr.Dataset
) -> dict[str, Any]:
    """Write each statement once, and each block's scores as steps between their extremes."""
    sizes = [block.size(most) for block in blocks]
    table = pd.concat(
        [block.table.head(size).astype(object) for block, size in zip(blocks, sizes, strict=True)],
        ignore_index=True,
    )
    codes = pd.factorize(pd.util.hash_pandas_object(table, index=False))[0]
    table = table.iloc[np.unique(codes, return_index=True)[1]]
    encoded = []
    for block, rows in zip(blocks, np.split(codes, np.cumsum(sizes)[:-1]), strict=True):
        scores = block.scores[:, :, : len(rows)]
        low = scores.min(axis=2, keepdims=True)
        step = np.ptp(scores, axis=2, keepdims=True) / np.float32(256**width - 1)
        steps = np.round((scores - low) / np.where(step > 0, step, 1)).astype(f"<u{width}")
        encoded.append(
            {
                "view": block.view,
                "dataset": block.dataset,
                "own": block.is_own,
                "total": len(block.table),
                "rows": rows.tolist(),
                "low": _base64(low.astype("<f4")),
                "step": _base64(step.astype("<f4")),
                "steps": _base64(steps),
            }
        )
    return {
        "width": width,
        "blocks": encoded,
        "statement": texts.numbers(table),
        "columns": [_column(str(name), table[name], first) for name in table if name != "text"],
        "palette": COLOURS,
        "grey": GREY,
    }


def _column(name: str, values: pd.Series, first: xr.Dataset) -> dict[str, Any]:
    """Encode a column as numbers for a colour scale, or as codes of its distinct values."""
    numbers = values.infer_objects()
    if numbers.dtype.kind in "fiu" and numbers.nunique() > len(COLOURS):
        rounded = [
            (v if isinstance(v, int) else float(f"{v:.7g}")) if np.isfinite(v) else None
            for v in numbers.tolist()
        ]
        return {"name": name, "numbers": rounded}
    if name == "label":
        key, own = label_key(first), label_names(first)
        words, colours = zip(*key.values(), strict=True)
        return {
            "name": name,
            "title": inert(f"label ({own.column})" if own.column else "label"),
            "values": list(map(inert, words)),
            "colours": colours,
            "codes": pd.Index(list(key)).get_indexer(values).tolist(),
        }
    texts = pd.Series([None if is_missing(v) else _shown(v) for v in values], dtype=object)
    codes, seen = pd.factorize(texts)
    return {"name": name, "values": list(seen), "codes": codes.tolist()}


def _shown(value: object) -> str:
    return inert(shorten(as_text(value), SHORTEST))


def _base64(values: np.ndarray) -> str:
    return base64.b64encode(values.tobytes()).decode()
