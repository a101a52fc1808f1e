"""The named worlds of the audit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import ProbestatsError, check_choice

SPECTRA = ("real", "flat", "power", "spike")
GROUPINGS = ("rows", "pairs", "fours", "twins", "uneven", "nested", "crossed")
TAIL_DF = 5


@dataclass(frozen=True)
class World:
    """A population of activations: noise of total variance 1, plus two planted directions.

    Parameters
    ----------
    rows, width
        Statements and features.
    spectrum
        "real" (measured on a small model, cut to the width), "flat", "power" (1/k), or "spike"
        (a power law, and one feature with 90% of the variance).
    tails
        "gaussian", or "t" with 5 degrees of freedom.
    groups
        "rows" (independent), "pairs" (one true, one false), "fours" (one label), "twins" (a row
        in each of two data sets, with opposite labels), "uneven", "nested" (three facts, one true,
        in four paraphrases each), or "crossed" (ordered pairs of entities).
    balance
        The share of true statements, where the grouping leaves it free.
    signal, cosine
        The length of each planted direction, and the cosine between them.
    agreement
        How often the second binary feature equals the label; 0.5 is independence.
    shared
        The share of their noise that related rows have in common.

    Examples
    --------
    >>> from probestats import analysis
    >>> world = analysis.World(rows=400, width=32, groups="pairs", signal=0.5)
    >>> analysis.simulate(world)["activations"].shape
    (400, 1, 32)
    """

    rows: int = 200
    width: int = 576
    spectrum: str = "real"
    tails: str = "gaussian"
    groups: str = "rows"
    balance: float = 0.5
    signal: float = 0.4
    cosine: float = 0.0
    agreement: float = 0.5
    shared: float = 0.5

    def __post_init__(self) -> None:
        """Refuse a world that cannot be drawn."""
        check_choice("spectrum", self.spectrum, SPECTRA)
        check_choice("tails", self.tails, ("gaussian", "t"))
        check_choice("groups", self.groups, GROUPINGS)
        shares = 0 < self.balance < 1 and 0 <= self.agreement <= 1 and 0 <= self.shared <= 1
        directions = self.signal >= 0 and abs(self.cosine) <= 1
        if not (shares and directions and self.rows >= 8 and self.width >= 2):
            raise ProbestatsError(
                f"{self} needs at least 8 rows and 2 features, a signal of 0 or more, a cosine "
                "from -1 to 1, and balance, agreement and shared between 0 and 1."
            )

    @property
    def n_groups(self) -> int:
        """The number of independent groups; for uneven ones, the expected number."""
        if self.groups == "crossed":
            return round(0.5 + math.sqrt(self.rows + 0.25))
        sizes = {"rows": 1, "pairs": 2, "twins": 2, "fours": 4, "uneven": 5, "nested": 12}
        return self.rows // sizes[self.groups]

    def variances(self) -> np.ndarray:
        """Return the noise variance of each feature."""
        if self.spectrum == "real":
            measured = np.loadtxt(Path(__file__).with_name("spectrum.txt")).ravel()
            values = np.pad(measured, (0, max(self.width - len(measured), 0)), "edge")[: self.width]
        else:
            values = np.arange(1.0, self.width + 1) ** -float(self.spectrum != "flat")
        if self.spectrum == "spike":
            values[0] = 9 * values[1:].sum()
        return np.asarray(values / values.sum())


def noise_scales(world: World, shape: int | tuple[int, ...], rng: np.random.Generator) -> Any:
    """Draw the factors that turn Gaussian noise into the world's, of the same variance."""
    return np.sqrt((TAIL_DF - 2) / rng.chisquare(TAIL_DF, shape)) if world.tails == "t" else 1


#: The methods were tuned on these.
DEVELOPMENT = {
    "confounded": World(agreement=0.8),
    "confounded-strong": World(agreement=0.8, signal=1.0),
    "aligned": World(cosine=0.9),
    "weak": World(signal=0.25, cosine=0.5),
    "clustered": World(240, groups="fours", signal=0.6, cosine=0.5, agreement=0.7),
    "noise": World(width=128, groups="pairs", signal=0.0),
    "tiny": World(60, 64, "power", signal=0.9, cosine=0.5),
    "tiny-wide": World(60, 2048, "flat", groups="pairs", signal=0.25, cosine=0.3),
    "wide": World(200, 2048, "power", signal=0.5, cosine=-0.5, agreement=0.7),
    "large": World(2000, 64, groups="pairs", signal=0.2, cosine=0.3, agreement=0.7),
    "flat": World(200, 256, "flat", signal=0.2, agreement=0.7),
    "spike": World(200, 256, "spike", signal=0.6, cosine=0.5),
    "heavy-tails": World(200, 256, tails="t", signal=0.6, cosine=0.5, agreement=0.7),
    "heavy-clustered": World(240, 128, "power", "t", "fours", signal=0.8),
    "pairs": World(200, 256, groups="pairs", signal=0.5, cosine=0.8, agreement=0.7),
    "twins": World(300, 256, groups="twins", signal=0.6, cosine=-0.7),
    "uneven": World(400, 128, groups="uneven", signal=0.6, cosine=0.3, agreement=0.7),
    "nested": World(360, 128, groups="nested", signal=0.6, cosine=0.3),
    "crossed": World(380, 128, groups="crossed", signal=0.8, cosine=0.5),
    "rare": World(300, 256, balance=0.1, signal=0.7, cosine=0.3),
    "rare-clustered": World(600, 64, "power", groups="fours", balance=0.1, signal=0.9),
    "separable": World(120, 128, "power", groups="fours", signal=2.0, cosine=0.95),
    "dozen-pairs": World(24, 128, groups="pairs", signal=0.8, cosine=0.5),
    "dozen-fours": World(48, 128, "power", groups="fours", signal=1.2, cosine=0.3),
    "dozen-nested": World(144, 64, "power", "t", "nested", signal=0.9, cosine=0.8),
    "loose-uneven": World(300, 192, "spike", "t", "uneven", 0.3, 0.5, -0.3, 0.6, shared=0.2),
    "twenty-nested": World(240, 80, "real", groups="nested", signal=0.7, cosine=0.4, shared=0.3),
}
#: No method was tuned on these. A world that prompts a change of method moves to `DEVELOPMENT`.
HELD_OUT = {
    "near-copies": World(200, 96, "power", "gaussian", "fours", 0.4, 0.7, 0.6, 0.6, shared=0.9),
    "tight-uneven": World(250, 112, "real", "gaussian", "uneven", 0.6, 0.8, 0.4, 0.7, shared=0.7),
    "strong-pairs": World(160, 160, "real", "t", "pairs", signal=1.3, cosine=0.7, shared=0.7),
    "skewed-rows": World(150, 48, "flat", balance=0.25, signal=0.35, cosine=-0.4, agreement=0.65),
    "thirty-nested": World(360, 72, "power", groups="nested", signal=0.8, cosine=-0.2, shared=0.6),
}
WORLDS = DEVELOPMENT | HELD_OUT
