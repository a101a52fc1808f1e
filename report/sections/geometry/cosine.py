"""The section on `analysis.cosine`: how the target's direction lies to other features'."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ...display_names import about_target, datasets_of, name_of, subject, target_of
from ...figures.geometry.plot_cosine import plot_cosine
from ...figures.pictures import Picture, small_multiples
from ...figures.style import plain
from ..context import Context
from ..record import Finding, Record
from ..selection import grouped, with_dims
from .relations import COLUMNS, cosine_caption, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _findings(results: list[xr.Dataset], context: Context) -> Iterator[Finding]:
    cases = [
        with_dims(result, "layer", "against").sel(metric="cosine", against=name)
        for result in results
        for name in np.atleast_1d(result["against"])
    ]
    for alike in grouped(cases, lambda c: (context.prefix(c), target_of(c), c["against"].item())):
        first = alike[0]
        target, feature = about_target(first, "'{}'", "the label"), name_of(first["against"].item())
        names = [f"in {datasets_of(case)}" for case in alike]
        names = [f"{n} (result {k + 1})" if names.count(n) > 1 else n for k, n in enumerate(names)]
        yield from describe(
            {"selections of data": dict(zip(names, alike, strict=True))},
            f"{context.prefix(first)}The directions of {target} and of {feature}",
            alike,
            "layers and features" + ", but not over data sets" * (len(alike) > 1),
        )


def _pictures(results: list[xr.Dataset], context: Context) -> Iterator[Picture]:
    def draw(result: xr.Dataset, ax: Axes) -> None:
        plot_cosine(result, ax=ax).set_title(plain(subject(result)))

    for own in grouped(results, context.origin):
        caption = context.prefix(own[0]) + cosine_caption(own[0])
        yield small_multiples([partial(draw, result) for result in own], caption)


RECORD = Record(
    order=60,
    title="The target against correlated features",
    text="All directions are fitted together, so that each is free of the others. The raw cosine "
    "also reflects how the columns happen to go together in these statements.",
    method="The directions of the target and of other features were fitted in one regression, and "
    "their cosines corrected for estimation noise",
    findings=_findings,
    pictures=_pictures,
    columns=COLUMNS,
)
