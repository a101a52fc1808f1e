"""The small figure beside an answer, as shapes for an SVG of `WIDTH` by `HEIGHT`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from ...core.text.messages import inert
from ..sections.answer import Answer, Curve, Curves, Row

WIDTH, HEIGHT = 176, 58
#: The plot's edges. Labels stand to its left and under it.
_LEFT, _RIGHT, _TOP, _BOTTOM = 26, 168, 5, 45
_MOST_ROWS, _MOST_NAMED, _LONGEST = 40, 3, 28

Scale = Callable[[ArrayLike], np.ndarray]


@dataclass
class Thumbnail:
    """Paths with their CSS classes, and labels with their places and anchors."""

    caption: str
    paths: list[tuple[str, str]] = field(default_factory=list)
    labels: list[tuple[float, float, str, str]] = field(default_factory=list)

    def line(self, kind: str, x: Iterable[float], y: Iterable[float], end: str = "") -> None:
        """Join points; one that is not a number leaves a gap."""
        runs = groupby(zip(x, y, strict=True), lambda point: bool(np.isfinite(point).all()))
        parts = ["M" + " ".join(f"{a:.1f},{b:.1f}" for a, b in run) + end for ok, run in runs if ok]
        self.paths.append((kind, "".join(parts)))

    def dot(self, kind: str, x: float, y: float) -> None:
        """Draw a line of no length, whose round cap is the dot."""
        self.line(f"dot {kind}", [x, x], [y, y])


def thumbnail(answer: Answer) -> Thumbnail:
    """Draw an answer's curves if it has any, and otherwise the intervals of its rows."""
    return _of_curves(answer, answer.curves) if answer.curves else _of_rows(answer)


def _of_curves(answer: Answer, curves: Curves) -> Thumbnail:
    own, tone = curves.quoted, answer.verdict.tone.name.lower()
    drawn = Thumbnail(f"{answer.measure} by {curves.axis}")
    values = [own.low, own.high, *(curve.value for curve in (own, *curves.others))]
    low, high = _range(np.concatenate([*values, [answer.null]]), at_least=answer.null - 1)
    x, y = _scale(own.x.min(), own.x.max(), _LEFT, _RIGHT), _scale(low, high, _BOTTOM, _TOP)
    drawn.line("null", [_LEFT, _RIGHT], y([answer.null] * 2))
    for other in curves.others:
        drawn.line("other", x(other.x), y(other.value))
    band = Curve(*(part[np.isfinite(own.low) & np.isfinite(own.high)] for part in own))
    drawn.line(f"band {tone}", x([*band.x, *band.x[::-1]]), y([*band.low, *band.high[::-1]]), "Z")
    drawn.line(f"curve {tone}", x(own.x), y(own.value))
    at = int(np.abs(own.x - curves.at).argmin())
    drawn.dot(tone, x(own.x)[at], y(own.value)[at])
    for value, place in _ticks([curves.at, own.x.min(), own.x.max()], x, 16):
        drawn.labels.append((place, HEIGHT - 2, "middle", value))
    for value, place in _ticks([answer.null, high, low], y, 10):
        drawn.labels.append((_LEFT - 3, place + 3, "end", value))
    return drawn


def _of_rows(answer: Answer) -> Thumbnail:
    rows = answer.counted
    caption = answer.measure + ", case by case" * (len(rows) > 1)
    if len(rows) > _MOST_ROWS:
        ranked = sorted(rows, key=lambda row: -np.nan_to_num(row.number.value))
        rows = [ranked[k] for k in np.linspace(0, len(rows) - 1, _MOST_ROWS).astype(int)]
    numbers = np.array([[row.number.value, row.number.low, row.number.high] for row in rows])
    # Scores above chance share one axis, so that models can be compared by eye.
    perfect = 1 if answer.null == 0.5 and np.nanmax(numbers, initial=0) > 0.5 else np.nan
    low, high = _range(np.append(numbers, [answer.null, perfect]))
    drawn, x = Thumbnail(caption), _scale(low, high, _LEFT / 2, _RIGHT - 6)
    names = _names(rows)
    drawn.line("null", x([answer.null] * 2), [0, _BOTTOM + 2])
    for number, (row, (value, *bounds)) in enumerate(zip(rows, x(numbers), strict=True)):
        y = (number + (0.85 if names else 0.5)) * _BOTTOM / len(rows)
        tone = (row if len(rows) > 1 else answer).verdict.tone.name.lower()
        drawn.line(f"{'other' if len(rows) > 15 else 'curve'} {tone}", bounds, [y, y])
        drawn.dot(f"{tone} {'small' * (len(rows) > 7)}", value, y)
        if names:
            drawn.labels.append((_RIGHT, y - 4, "end", names[number]))
    for label, place in _ticks([answer.null, high, low], x, 26):
        drawn.labels.append((place, HEIGHT - 2, "middle", label))
    return drawn


def _names(rows: Sequence[Row]) -> list[str]:
    """Name a few rows by the labels in which they differ, if there is room."""
    differing = [key for key in rows[0].labels if len({str(r.labels.get(key)) for r in rows}) > 1]
    names = [inert(", ".join(str(row.labels.get(key, "")) for key in differing)) for row in rows]
    return names if 1 < len(rows) <= _MOST_NAMED and max(map(len, names)) <= _LONGEST else []


def _range(values: np.ndarray, at_least: float = -np.inf) -> tuple[float, float]:
    """Return round ends that hold the values."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low, high = known.min(), known.max()
    # R² has no lower limit, and one layer far below 0 would flatten the others.
    low = at_least if low < at_least and 0 < high <= 1 else low
    step = 10 ** np.floor(np.log10((high - low) or abs(high) or 1) - 0.3)
    return np.floor(low / step + 1e-9) * step, max(
        np.ceil(high / step - 1e-9), np.floor(low / step) + 1
    ) * step


def _scale(low: float, high: float, start: float, stop: float) -> Scale:
    def scale(values: ArrayLike) -> np.ndarray:
        share = (np.clip(np.asarray(values, dtype=float), low, high) - low) / (high - low or 1)
        return np.asarray(start + share * (stop - start))

    return scale


def _ticks(values: list[float], scale: Scale, room: float) -> list[tuple[str, float]]:
    """Label the values in their order, but none that would run into an earlier one."""
    ticks: list[tuple[str, float]] = []
    for value, place in zip(values, scale(values), strict=True):
        if np.isfinite(value) and all(abs(place - other) > room for _, other in ticks):
            ticks.append((f"{value:z.3g}" if abs(value) < 100 else f"{value:.0f}", round(place, 1)))
    return ticks
