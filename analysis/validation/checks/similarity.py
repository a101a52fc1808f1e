"""Audit CKA between layers, and the cosine between their directions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from ...geometry.layer_pairs import PairPlan
from ...geometry.similarity import direction_of
from ...kernels.inference.estimate import Estimate
from ..draws import Draw
from ..store_world import StoreWorld
from ..tally import FALSE_POSITIVES
from ..worlds import World
from . import textbook
from .batch import Batch

#: In a simulated near layer, the correlation of its noise with the first's, and of its direction.
_NEAR = 0.95
#: Samples of this many rows are also dealt into three batches, as those of thousands are.
_BATCHED_FROM = 150
#: The rival's bootstrap of a CKA takes most of the time, so it has fewer resamples than others.
_RESAMPLES = 80
#: These layers are made for a null hypothesis on the cosine alone.
_FOR_COSINES = ("orthogonal", "same")


class _Layer(NamedTuple):
    """A layer to compare with the first, with the population's CKA and cosine, where audited."""

    name: str
    x: np.ndarray
    cka: float | None
    cosine: float | None


def check_similarity(batch: Batch) -> None:
    """A layer against others that are near, far or unrelated, or whose direction is set."""
    world = batch.world
    depth = len(world.layers) if isinstance(world, StoreWorld) else 2
    drawn, sample = batch.draw(batch.request("label", profile=(1.0,) * depth))
    plan, n_rows = PairPlan(sample, direction_of(sample, "label")), len(sample.y)
    batched = PairPlan(sample, n_batches=3) if n_rows >= _BATCHED_FROM else None
    weights = textbook.row_weights(n_rows, batch.rng)[: 1 + _RESAMPLES]
    trials = _real(world, drawn) if isinstance(world, StoreWorld) else _simulated(world, drawn)
    for first, others in trials:
        held = [plan.hold(x) for x in (first, *(other.x for other in others))]
        ckas, cosines = plan.ckas(held).debiased, plan.cosines(held)
        resampled = textbook.mean_differences(first, sample.y, weights)
        for place, other in enumerate(others, start=1):
            if other.cka is not None:
                usual = textbook.percentile_interval(_plug_in(first, other.x, weights))
                batch.tally.interval(f"cka, {other.name}", _cell(ckas, place), other.cka, usual)
            if other.cosine is not None:
                own = textbook.mean_differences(other.x, sample.y, weights)
                _record_cosine(
                    batch, other, _cell(cosines, place), textbook.cosines(resampled, own)
                )
        if batched and (truth := others[0].cka) is not None:
            ckas = batched.ckas([batched.hold(first), batched.hold(others[0].x)]).debiased
            batch.tally.interval("cka, in batches", _cell(ckas, 1), truth)


def _record_cosine(batch: Batch, other: _Layer, cosine: Estimate, raw: np.ndarray) -> None:
    """Record a cosine beside the ``raw`` ones of the sample and of its resampled rows."""
    if other.name == "orthogonal":
        random_vectors = 2 * special.ndtr(-abs(raw[0]) * np.sqrt(other.x.shape[1]))
        batch.tally.null("test against 0", cosine.pvalue, random_vectors)
    elif other.name == "same":
        batch.tally.add("same directions shown to differ", FALSE_POSITIVES, rate=cosine.high < 1)
    elif batch.has_signal and other.cosine is not None:
        usual = textbook.percentile_interval(raw)
        batch.tally.interval(f"cosine, {other.name}", cosine, other.cosine, usual)
        if other.name == "far" and other.cosine:
            batch.tally.alternative("test against 0", cosine.pvalue)


def _cell(pairs: Estimate, place: int) -> Estimate:
    """Return the estimate for the first layer and another."""
    return Estimate(*(field[0, place] for field in pairs if np.ndim(field)))


def _simulated(world: World, drawn: Draw) -> Iterator[tuple[np.ndarray, list[_Layer]]]:
    """Mix each trial's two layers, whose noise has a correlation of a half, into new ones."""
    y, variances = drawn.y, world.variances()

    def hsic(a: np.ndarray, b: np.ndarray, shared: float) -> float:
        """Return the squared norm of shared * diag(variances) + var(y) * outer(a, b)."""
        noise = shared * variances
        return float(noise @ (noise + 2 * y.var() * a * b) + y.var() ** 2 * (a @ a) * (b @ b))

    for layer in range(0, len(drawn.effects), 2):
        u, v = drawn.effects[layer]
        noise, related = (drawn.x(layer + step) - np.outer(y, u) for step in (0, 1))
        fresh, across = (related - noise / 2) / np.sqrt(0.75), _across(v, u)
        near = _NEAR * u + np.sqrt(1 - _NEAR**2) * across
        others = []
        for name, shared, direction, cosine in (
            ("far", 0.5, v, world.cosine),
            ("near", _NEAR, near, _NEAR),
            ("faint", 0.2, 0 * u, None),
            ("unrelated", 0, 0 * u, None),
            ("orthogonal", _NEAR, across, 0),
            ("same", 0.5, u, 1),
        ):
            x = shared * noise + np.sqrt(1 - shared**2) * fresh + np.outer(y, direction)
            cka = hsic(u, direction, shared) / np.sqrt(
                hsic(u, u, 1) * hsic(direction, direction, 1)
            )
            others.append(_Layer(name, x, None if name in _FOR_COSINES else cka, cosine))
        yield drawn.x(layer), others


def _real(world: StoreWorld, drawn: Draw) -> Iterator[tuple[np.ndarray, list[_Layer]]]:
    """Take the audited layer with its neighbours. The unrelated layer is another trial's."""
    depth, y, directions = len(world.layers), drawn.y, drawn.effects[:, 0]
    first = world.population("topic0")[0]
    truths = {
        name: (
            source,
            _plug_in(first, world.population("topic0", source)[0], np.ones((1, len(first))))[0],
            float(textbook.cosines(directions[0], directions[source])),
        )
        for name, source in (("far", depth - 1), ("near", 1))
    }
    # A neighbour that is a copy of the layer has no part at a right angle to it.
    is_copy = np.array_equal(directions[1], directions[0])
    apart = np.roll(directions[0], 1) if is_copy else directions[1]
    replaced = ((_across(apart, directions[0]), 0), (directions[0], 1))
    for layer in range(0, len(directions), depth):
        others = [
            _Layer(name, drawn.x(layer + source), *truth)
            for name, (source, *truth) in truths.items()
        ]
        for name, (direction, cosine) in zip(_FOR_COSINES, replaced, strict=True):
            turned = drawn.x(layer + 1) + np.outer(y, direction - directions[1])
            others.append(_Layer(name, turned, None, cosine))
        if len(directions) > depth:
            # Trials share their labels, so the direction is taken out.
            unrelated = drawn.x(layer - 1) - np.outer(y, directions[-1])
            others.append(_Layer("unrelated", unrelated, 0, None))
        yield drawn.x(layer), others


def _across(direction: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Turn a direction to a right angle with the first, keeping its length."""
    if not first.any():
        return direction
    rest = direction - (direction @ first) / (first @ first) * first
    return np.asarray(rest * np.linalg.norm(direction) / np.linalg.norm(rest))


def _plug_in(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the plug-in CKA for each row of weights."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    grams = [z @ z.T for x in (first, second) for z in [(x - x.mean(axis=0)).astype(shares.dtype)]]
    means = [shares @ gram for gram in grams]

    def hsic(a: int, b: int) -> np.ndarray:
        paired = np.vecdot(shares @ (grams[a] * grams[b]) - 2 * means[a] * means[b], shares)
        return np.asarray(paired + np.vecdot(means[a], shares) * np.vecdot(means[b], shares))

    return np.asarray(hsic(0, 1) / np.sqrt(hsic(0, 0) * hsic(1, 1)))
