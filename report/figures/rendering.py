"""Figures as bytes: small PNGs for the page, and PDF and SVG for a paper."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib
from joblib import Parallel, cpu_count, delayed
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import fontManager
from PIL import Image

VECTOR_FORMATS = ("pdf", "svg")
_DPI, _SCREEN_DPI = 130, 96
# Without dates and random ids, the same results give the same files.
_METADATA: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
#: Fewer panels than this take less time than a new process needs to start.
_PANELS_A_PROCESS = 16


class Panel(NamedTuple):
    """A PNG as a data URL, with the size in which a page shows it."""

    url: str
    width: int
    height: int


class Rendered(NamedTuple):
    """A figure's panels for a page, and by format the whole of it for a paper."""

    panels: list[Panel]
    files: dict[str, bytes]


def render(figures: Sequence[Figure]) -> dict[Figure, Rendered]:
    """Render figures, in other processes if they are many."""
    panels = sum(len(figure.axes) for figure in figures)
    workers = min(cpu_count(), len(figures), panels // _PANELS_A_PROCESS)
    settings = {key: value for key, value in matplotlib.rcParams.copy().items() if key != "backend"}
    # Many publishers refuse the Type 3 fonts that are the default.
    settings |= {"pdf.fonttype": 42, "svg.hashsalt": "probestats"}
    fonts = {font.fname for font in fontManager.ttflist}
    jobs = (delayed(_render)(figure, settings, fonts) for figure in figures)
    # Never threads, which would share matplotlib's settings.
    rendered = Parallel(max(workers, 1), backend="loky", batch_size=1, max_nbytes=None)(jobs)
    return dict(zip(figures, rendered, strict=True))


def _render(figure: Figure, settings: Any, fonts: set[str]) -> Rendered:
    for path in sorted(fonts - {font.fname for font in fontManager.ttflist}):
        fontManager.addfont(path)
    with matplotlib.rc_context(settings):
        drawn = Image.open(io.BytesIO(_save(figure, "png"))).convert("RGB")
        parts: Sequence[Figure | SubFigure] = figure.subfigs
        panels = [_panel(drawn, figure, part) for part in parts or [figure]]
        return Rendered(panels, {name: _save(figure, name) for name in VECTOR_FORMATS})


def _panel(drawn: Image.Image, figure: Figure, part: Figure | SubFigure) -> Panel:
    left, bottom, right, top = (side / figure.dpi * _DPI for side in part.bbox.extents)
    cut, buffer = drawn.crop((left, drawn.height - top, right, drawn.height - bottom)), io.BytesIO()
    # A palette saves most of the space, but would put steps into a heat map's colours.
    if not any(ax.images for ax in part.axes):
        cut = cut.quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
        # The background has been averaged with the palest colours.
        cut.putpalette([255 if value > 252 else value for value in cut.getpalette() or ()])
    cut.save(buffer, "png")
    url = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    return Panel(url, *(round(side * _SCREEN_DPI / _DPI) for side in cut.size))


def _save(figure: Figure, format: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The box that stands for such a letter says as much, and captions spell names in full.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        figure.savefig(buffer, format=format, dpi=_DPI, metadata=_METADATA.get(format))
    # The layout is now settled, and working it out is half the cost of each further format.
    figure.set_layout_engine(None)
    return buffer.getvalue()
