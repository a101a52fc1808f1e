"""Draw stores from a world, and know what any linear probe would truly score there."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from ...core.errors import check_choice
from ...core.schema import GROUP_COLUMNS
from ...stores import from_arrays
from ..engine.options import Seed, as_seed
from ..kernels.inference.scores import METRICS
from .draws import DATASETS, Draw, Request
from .worlds import TAIL_DF, WORLDS, World, noise_scales

#: What is planted. "label": one direction. "features": also that of a second column, `other`.
#: "twins": a data set and its negation, each with its own direction. The last three have three
#: topics with their negations, under each explanation of why their directions disagree.
DESIGNS = ("label", "features", "twins", "no_direction", "per_kind", "shared")
_N_TOPICS = 3
#: A faint signal is this many standard errors of a test statistic.
_FAINT = 2.5


def simulate(
    world: str | World = "confounded", *, design: str = "features", n_layers: int = 1, rng: Seed = 0
) -> xr.Dataset:
    """Draw a store with planted directions, to try an analysis where the answer is known.

    Parameters
    ----------
    world
        A `World`, or the name of one that docs/audit.md lists.
    design
        "label" plants one direction, and "features" also that of a column ``other``. "twins" gives
        a data set and its negation a direction each. "no_direction", "per_kind" and "shared" give
        three topics and their negations no direction, one each, or a common one plus a feature
        whose sign flips with polarity.
    n_layers
        Layers are independent draws on the same statements.
    rng
        A seed, a NumPy Generator, or None for a fresh seed.

    Returns
    -------
    xarray.Dataset
        A store that also holds the directions, as ``planted(layer, effect, feature)``.

    Examples
    --------
    Two directions are planted at a right angle, for features that mostly agree:

    >>> from probestats import analysis
    >>> store = analysis.simulate("confounded-strong")
    >>> result = analysis.cosine(store, against="other")
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
           metric  estimate  ci_low  ci_high
    0      cosine     -0.02   -0.11     0.09
    1  raw_cosine      0.81     NaN      NaN
    """
    if isinstance(world, str):
        check_choice("world", world, WORLDS)
        world = WORLDS[world]
    check_choice("design", design, DESIGNS)
    drawn = draw(world, Request(design, n_layers), np.random.default_rng(as_seed(rng)))
    return drawn.store.assign(planted=(("layer", "effect", "feature"), drawn.effects))


@dataclass(frozen=True)
class SimulatedDraw(Draw):
    """A store whose expected activations in a layer are ``loadings @ effects[layer]``."""

    world: World
    loadings: np.ndarray

    @cached_property
    def variances(self) -> np.ndarray:
        """The noise variance of each feature."""
        return self.world.variances()

    def true_shares(self, layer: int, axes: np.ndarray) -> np.ndarray:
        """Add the planted direction's variance to the noise's."""
        planted, spread = self.effects[layer, 0], self.y[self._first].var()
        along = axes**2 @ self.variances + spread * (axes @ planted) ** 2
        return np.asarray(along / (1 + spread * planted @ planted))

    def new_rows(
        self, layer: int, direction: np.ndarray, size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw the projections themselves, whose distribution is known."""
        like = np.resize(self._first, size)
        noise = rng.standard_normal(size) * noise_scales(self.world, size, rng)
        means = self.loadings[like] @ (self.effects[layer] @ direction)
        return means + noise * np.sqrt(direction**2 @ self.variances), self.y[like]

    def true_scores(
        self,
        layer: int,
        directions: np.ndarray,
        intercepts: np.ndarray,
        tests: np.ndarray,
        *,
        centred: bool = False,
    ) -> dict[str, float]:
        """Compute the scores from the world's distribution."""
        rows = tests.any(axis=0)
        loadings = self.loadings[rows] - centred * self.loadings[rows].mean(axis=0)
        cells, sizes = np.unique(
            np.column_stack([self.y[rows], loadings]), axis=0, return_counts=True
        )
        means = (directions @ self.effects[layer].T @ cells[:, 1:].T + intercepts[:, None])[
            ..., None
        ]
        spreads = np.sqrt(directions**2 @ self.variances)[:, None, None] * self._scales + 1e-300
        means, spreads = np.broadcast_arrays(means, spreads)
        shares = np.broadcast_to(np.outer(tests.mean(axis=1), sizes)[..., None], means.shape)
        (m0, s0, w0), (m1, s1, w1) = (
            [values[:, cells[:, 0] == label].ravel() for values in (means, spreads, shares)]
            for label in (0, 1)
        )
        recalls = [
            np.average(special.ndtr(z), weights=w) for z, w in ((-m0 / s0, w0), (m1 / s1, w1))
        ]
        ordered = special.ndtr((m1[:, None] - m0) / np.hypot(s1[:, None], s0))
        accuracy = np.average(recalls, weights=[w0.sum(), w1.sum()])
        auroc = w1 @ ordered @ w0 / (w0.sum() * w1.sum())
        return dict(zip(METRICS, map(float, (accuracy, np.mean(recalls), auroc)), strict=True))

    @cached_property
    def _first(self) -> np.ndarray:
        return np.flatnonzero(self.store["dataset"].to_numpy() == "topic0")

    @cached_property
    def _scales(self) -> np.ndarray:
        """Equally likely scales of the noise: a t variable is a Gaussian one of random scale."""
        if self.world.tails == "gaussian":
            return np.ones(1)
        return np.asarray(
            np.sqrt((TAIL_DF - 2) / stats.chi2.ppf((np.arange(32) + 0.5) / 32, TAIL_DF))
        )


def draw(world: World, request: Request, rng: np.random.Generator) -> SimulatedDraw:
    """Draw a table of statements, and a layer or a run of related layers for each trial."""
    design, profile = request.design, request.profile
    table, sharing = _table(world, design, rng)
    loadings, deviations = _loadings(table, design), np.sqrt(world.variances())
    if request.null or request.faint:
        world = replace(world, signal=request.faint * _faint(world, table, sharing))
    loose, units = table["dataset"].isin(request.scrambled).to_numpy(), sharing[0][1]
    n_layers = request.n_trials * (len(profile) or 1)
    x = np.empty((len(table), n_layers, world.width), dtype=np.float32)
    effects = np.empty((n_layers, loadings.shape[1], world.width))
    for first in range(0, n_layers, len(profile) or 1):
        if not (request.alike and first):
            planted = _effects(world, design, deviations, rng)
        common = _noise(sharing, world.width, rng) if profile else 0
        scales = (noise_scales(world, (len(table), 1), rng) * deviations).astype(np.float32)
        carried = loadings
        if loose.any():
            flips = rng.integers(2, size=units.max() + 1)[units].reshape(len(table), -1).sum(axis=1)
            carried = _loadings(table.assign(label=table["label"] ^ (flips % 2 * loose)), design)
        for layer, strength in enumerate(profile or (1.0,), start=first):
            noise = (common + _noise(sharing, world.width, rng)) / np.sqrt(1 + bool(profile))
            effects[layer] = strength * planted
            x[:, layer] = carried @ effects[layer] + noise * scales
    return SimulatedDraw(from_arrays(x, table, model="simulation"), effects, world, loadings)


def _loadings(table: pd.DataFrame, design: str) -> np.ndarray:
    y, dataset = table["label"].to_numpy(), pd.factorize(table["dataset"])[0]
    if design in ("label", "features"):
        return np.column_stack([y, table["other"] * (design == "features")]).astype(float)
    own = np.eye(dataset.max() + 1)[dataset] * (y - 0.5)[:, None]
    return np.column_stack([own, table["negated"]])


def _faint(world: World, table: pd.DataFrame, sharing: list[tuple[float, np.ndarray]]) -> float:
    """Return the length at which a direction's squared length is `_FAINT` standard errors."""
    y = table["label"].where(table["dataset"] == "topic0").to_numpy()
    contrast = (y == 1) / (y == 1).sum() - (y == 0) / (y == 0).sum()
    noise = 0.0
    for weight, codes in sharing:
        signed = np.outer(contrast, [1, -1][: codes.ndim])
        noise += weight**2 * (np.bincount(codes.ravel(), signed.ravel()) ** 2).sum()
    # With L the squared length, that variance is about s (2 noise^2 + noise L).
    s = _FAINT**2 * (world.variances() ** 2).sum()
    return float(np.sqrt(noise * (s + np.sqrt(s**2 + 8 * s)) / 2))


def _effects(
    world: World, design: str, deviations: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    vectors = rng.standard_normal((2 * _N_TOPICS + 3, world.width)) * deviations
    if world.spectrum == "spike":
        vectors[:, 0] = 0  # Otherwise every direction would be that one feature.
    u, *others = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    across = others[0] - (others[0] @ u) * u
    across /= np.linalg.norm(across)
    v = world.cosine * u + np.sqrt(1 - world.cosine**2) * across
    offset, own = 0.5 * others[1], np.array(others[2:])
    # On features of their own, directions are at right angles under every method's metric.
    if design == "orthogonal":
        places = rng.integers(3) == (np.arange(world.width) + np.arange(3)[:, None]) % 3
        apart = own[:3] * places
        apart /= np.linalg.norm(apart, axis=1, keepdims=True)
        return np.vstack([world.signal * apart, offset * places[0]])
    directions = {
        "transfer": np.array([u, v, 0.8 * u + 0.6 * own[0]]),
        "no_direction": 0 * own,
        "per_kind": own,
        "shared": u + np.outer(np.tile([1.2, -1.2], _N_TOPICS), across) + 0.5 * own,
    }.get(design, np.array([u, v]))
    scaled = world.signal * directions
    return scaled if design in ("label", "features") else np.vstack([scaled, offset])


def _noise(
    sharing: list[tuple[float, np.ndarray]], width: int, rng: np.random.Generator
) -> np.ndarray:
    parts = (
        np.float32(weight) * rng.standard_normal((codes.max() + 1, width), dtype=np.float32)[codes]
        if codes.ndim == 1
        else weight * np.subtract(*rng.standard_normal((codes.max() + 1, width))[codes.T])
        for weight, codes in sharing
    )
    return np.asarray(sum(parts))


def _table(
    world: World, design: str, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[tuple[float, np.ndarray]]]:
    """Return the statements, and the sources of their noise as (weight, who shares it)."""
    twinned = design not in ("label", "features") or world.groups == "twins"
    wanted = DATASETS.get("twins" if twinned and design in DESIGNS[:3] else design)
    wanted = wanted or DATASETS["shared"]
    n_topics = sum(not name.startswith("neg_") for name in wanted)
    linked = world.groups != "rows"
    parts, units, facts = [], [], []
    for topic in range(n_topics):
        size = world.rows // 2 if twinned and world.groups != "crossed" else world.rows
        codes, y, other = _facts(world, size, rng)
        for negated in range(1 + (f"neg_topic{topic}" in wanted)):
            block = 2 * topic + negated * (not linked)
            units.append(codes + block * world.rows)
            facts.append(
                np.arange(len(y)) // (4 if world.groups == "nested" else 1) + block * 2 * world.rows
            )
            columns = {"label": y ^ negated, "other": other ^ negated, "negated": negated}
            names = {"topic": f"topic{topic}", "dataset": "neg_" * negated + f"topic{topic}"}
            parts.append(pd.DataFrame(columns | names))
    table, unit = pd.concat(parts, ignore_index=True), np.concatenate(units)
    table["text"] = [f"statement {row}" for row in range(len(table))]
    table["group"] = [" & ".join(map(str, codes)) for codes in np.sort(unit.reshape(len(unit), -1))]
    if world.groups == "crossed":
        table = table.assign(
            n1=unit[:, 0], n2=unit[:, 1], **{GROUP_COLUMNS: json.dumps(["n1", "n2"])}
        )
    unit = np.unique(unit, return_inverse=True)[1].reshape(unit.shape)
    fact = np.unique(np.concatenate(facts), return_inverse=True)[1]
    own = np.arange(len(table))
    if not linked:
        return table, [(1.0, own)]
    # A crossed row has two units, which split the shared variance.
    shared = ((world.shared / unit.ndim) ** 0.5, unit)
    rest = [fact, own] if twinned or world.groups == "nested" else [own]
    return table, [shared, *((((1 - world.shared) / len(rest)) ** 0.5, codes) for codes in rest)]


def _facts(
    world: World, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's unit or units, its label, and its second feature."""

    def labels(n: int) -> np.ndarray:
        return rng.permutation(np.arange(n) < round(world.balance * n)).astype(int)

    rows: np.ndarray = np.arange(size)
    codes, y, together = rows, labels(size), rows
    if world.groups == "pairs":
        codes, y = rows // 2, rows % 2
    elif world.groups == "fours":
        codes = together = rows // 4
        y = labels(codes.max() + 1)[codes]
    elif world.groups == "uneven":
        # Sizes from 1 to about 25. Every other group has one label, and the rest are mixed.
        codes = np.repeat(rows, rng.geometric(1 / 5, size))[:size]
        y = np.where(codes % 2, labels(codes.max() + 1)[codes], y)
    elif world.groups == "nested":
        codes, together = rows // 12, rows // 4
        y = (together % 3 == 0).astype(int)
    elif world.groups == "crossed":
        codes = np.argwhere(~np.eye(round(0.5 + np.sqrt(size + 0.25)), dtype=bool))
        y, together = (codes[:, 0] > codes[:, 1]).astype(int), np.arange(len(codes))
    return codes, y, y ^ (rng.random(len(y)) >= world.agreement)[together]
