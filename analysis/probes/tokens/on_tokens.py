"""A probe that is fitted to tokens and scored by row. Long and short rows weigh the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from ....core.errors import ProbestatsError
from ....core.methods import METHODS
from ....stores.format.ragged import Ragged, offsets
from ....stores.io.token_reader import TokenReader
from ...engine.cluster import Workers
from ...engine.options import resample_count
from ...engine.parallel import budget, check_memory, run_layers, strip_width, threads_for
from ...engine.sample import StoreSample
from ...kernels.inference.resampling import Splits
from ...kernels.learners.base import Fits, Learner, class_weights
from ...kernels.learners.layer_probe import LayerProbe, probe_layer
from ...kernels.linalg.out_of_core import Matrix, Strips
from ..method import Method
from ..probe_run import ProbeRun, make_plan
from .span_labels import token_labels
from .token_scores import caution_about_tokens, pooling_rule, reader, used_tokens, with_token_scores

#: The solver holds about this many float64 numbers for each token, besides its features.
_SOLVER_CELLS = 400


@dataclass(frozen=True)
class Parts:
    """What a probe is fitted to. A part is the tokens of one row that have one label.

    Every part weighs the same. A method that needs only means is given each part's mean, and any
    other is given up to ``most`` of its tokens, evenly spaced.
    """

    tokens: Ragged
    #: For each token, the number of its part; and for each part, its row and its label.
    part: np.ndarray
    owners: np.ndarray
    y: np.ndarray
    most: int | None = None

    @classmethod
    def of(cls, tokens: Ragged, labels: np.ndarray) -> Parts:
        """Find the parts, given each token's label."""
        keys, part = np.unique(2 * tokens.owners + labels, return_inverse=True)
        return cls(tokens, part, keys // 2, (keys % 2).astype(np.int8))

    @property
    def sizes(self) -> np.ndarray:
        """The number of vectors that each part gives."""
        sizes = np.bincount(self.part)
        return np.ones_like(sizes) if self.most is None else np.minimum(sizes, self.most)

    def within(self, n_vectors: float) -> Parts:
        """Take as many tokens of each part as keep their total within a limit; at least one."""
        sizes = np.bincount(self.part)
        limits = np.arange(1, sizes.max() + 1)
        totals = np.cumsum(len(sizes) - np.searchsorted(np.sort(sizes), limits))
        return replace(self, most=max(int(np.searchsorted(totals, n_vectors, "right")), 1))

    def vectors(self, layer: TokenReader, norms: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the vectors block by block, in the parts' order, and log the tokens' norms."""
        done = 0
        for _, values in layer.blocks():
            own = self.part[done : done + len(values)] - self.part[done : done + len(values)].min()
            done += len(values)
            norms.append(np.sqrt(np.vecdot(values, values)))
            order, sizes = np.argsort(own, kind="stable"), np.bincount(own)
            if self.most is None:
                ordered = values[order] if (np.diff(own) < 0).any() else values
                yield Ragged(order, offsets(sizes)).pool(ordered, "mean")
                continue
            taken = np.minimum(sizes, self.most)
            step = Ragged.adjacent(taken).places + 0.5
            places = np.repeat(offsets(sizes)[:-1], taken) + step * np.repeat(sizes / taken, taken)
            yield values[order[places.astype(int)]]


class TokenLearner(Learner):
    """Fits a method to the `Parts` of a layer, and scores rows by pooling their tokens' scores.

    Its fits score the rows of that layer alone. Each intercept puts 0 midway between the mean
    pooled scores of the two classes of its training rows, since a maximum shifts them all.
    """

    def __init__(
        self, x: Matrix, splits: Splits, method: Method, parts: Parts, layer: TokenReader, pool: str
    ) -> None:
        super().__init__(x, splits)
        self._layer, self._pool, sizes = layer, pool, parts.sizes
        self._rows, self._y = np.repeat(parts.owners, sizes), np.repeat(parts.y, sizes)
        own = replace(splits, train=splits.train[:, self._rows], test=splits.test[:, self._rows])
        self._inner = method.on_tokens(x, own, np.repeat(1 / sizes, sizes))
        #: Out of fold, once `fit` has run.
        self.token_scores = np.empty(0)

    def fit(self, y: np.ndarray, masks: np.ndarray) -> Fits:
        """Fit one probe per mask. The first is that of all rows, and the folds' come next."""
        self._fitted = self._inner.fit(self._y, masks[:, self._rows])
        directions = np.asarray(self._fitted.directions)
        # Centred first, so that float32 loses nothing of note.
        origin, folds = (
            self.origin.astype(np.float32),
            1 + self.splits.fold[self._layer.tokens.owners],
        )
        pooled, by_token = [], np.empty(len(folds))
        done = 0
        for rows, values in self._layer.blocks():
            scores = (values - origin) @ directions.T.astype(np.float32)
            pooled.append(rows.pool(scores, self._pool))
            own = slice(done, done := done + len(values))
            by_token[own] = scores[np.arange(len(values)), folds[own]]
        by_row = np.concatenate(pooled).T
        shifts = -np.vecdot(np.add(*class_weights(y, masks)), by_row) / 2
        self.token_scores = by_token + shifts[folds]
        by_row = by_row + shifts[:, None]
        return Fits(
            lambda _: by_row, directions, shifts - directions @ origin, self._fitted.details
        )

    def refit(self, y: np.ndarray, weights: np.ndarray, full: Fits) -> np.ndarray:
        """Return the directions of resampled rows."""
        return self._inner.refit(self._y, weights[:, self._rows], self._fitted)

    def leave_out(self, y: np.ndarray, masks: np.ndarray, fitted: Fits, number: int) -> Fits:
        """Fit a jackknife, of which only the directions are meant."""
        return self._inner.leave_out(self._y, masks[:, self._rows], self._fitted, number)

    def null_scores(self, labels: np.ndarray) -> np.ndarray:
        """Refit on permutations. That holds only where both fitting and pooling take the mean."""
        return self._inner.null_scores(labels)


def token_options(
    store: xr.Dataset, pool: str | None, spans: str | None
) -> tuple[str, str | None] | None:
    """Return the pooling rule and the spans for a store of tokens; refuse them for any other."""
    rule = pooling_rule(store, pool)
    if rule is None and spans is not None:
        raise ProbestatsError("spans= (--spans) needs a store of tokens. Extract with token='all'.")
    return None if rule is None else (rule, spans)


def probe_tokens(
    sample: StoreSample,
    method: Method,
    pool: str,
    spans: str | None,
    n_resamples: int | None,
    workers: Workers,
    memory: float | None,
    baselines: bool,
) -> xr.Dataset:
    """Return the result of `probe`, with each token's score."""
    run, parts, token_scores = run_tokens(sample, method, pool, spans, n_resamples, workers, memory)
    recorded: dict[str, object] = {"pool": pool} | ({"spans": spans} if spans else {})
    if parts.most is not None and parts.sizes.sum() < len(parts.part):
        recorded["tokens_per_row"] = parts.most
        sample.caution(
            f"To stay within the memory budget, the probe was fitted to at most {parts.most} "
            f"evenly spaced tokens of each row{' and label' * bool(spans)}: {parts.sizes.sum():,} "
            f"of {len(parts.part):,}. All were scored. memory= (--memory) allows more."
        )
    result = run.result(baselines=baselines, **recorded)
    result = with_token_scores(result, sample, parts.tokens, token_scores)
    return result.assign_coords(token_target=("token", parts.y[parts.part])) if spans else result


def run_tokens(
    sample: StoreSample,
    method: Method,
    pool: str,
    spans: str | None,
    n_resamples: int | None,
    workers: Workers,
    memory: float | None = None,
) -> tuple[ProbeRun, Parts, list[np.ndarray]]:
    """Fit every layer; return the run, what it was fitted to, and each layer's token scores."""
    check_memory(memory)
    _check_method(sample, method)
    store, tokens = sample.activations.store, used_tokens(sample)
    labels = token_labels(sample, tokens, spans) if spans else sample.y[tokens.owners]
    parts, width = Parts.of(tokens, labels), store.sizes["feature"]
    vector_bytes = 8 * method.footprint.copies * width
    if method.traits.on_tokens == "each":
        vector_bytes += 8 * _SOLVER_CELLS
        parts = parts.within(budget(memory) / vector_bytes)
    # Only there do the rows' means stand for their tokens, which makes resampling cheap.
    by_means = parts.most is None and not spans
    if n_resamples and not by_means:
        raise ProbestatsError(
            "On tokens, only a mass-mean probe without spans is resampled. Leave n_resamples out."
        )
    n_resamples = resample_count(n_resamples, method.traits.n_resamples * by_means)
    plan = make_plan(sample, method, n_resamples, nested=True, spread=True)
    plan = plan if pool == "mean" else replace(plan, permuted=None)
    shape = (int(parts.sizes.sum()), width)
    streams = method.traits.streams and shape[0] * vector_bytes > budget(memory)

    def fit(number: int) -> tuple[LayerProbe, np.ndarray, np.ndarray]:
        layer, norms = reader(store, tokens, number, memory), list[np.ndarray]()
        blocks = parts.vectors(layer, norms)
        x: Matrix
        if streams:
            x = Strips.from_blocks(blocks, shape, strip_width(shape[0], memory), float)
        else:
            x = np.concatenate(list(blocks), dtype=float)
        learner = TokenLearner(x, plan.splits, method, parts, layer, pool)
        fitted = probe_layer(learner, plan)
        return fitted, learner.token_scores.astype(np.float32), layer.massive(np.concatenate(norms))

    threads = threads_for(shape[0] * vector_bytes + budget(memory) / 8, memory)
    layers, scores, massive = zip(
        *run_layers(fit, sample.activations, workers, threads), strict=True
    )
    caution_about_tokens(sample, massive)
    return ProbeRun(sample, method, plan, list(layers), n_resamples), parts, list(scores)


def _check_method(sample: StoreSample, method: Method) -> None:
    way_out = "Make an ordinary store for it with stores.pool(), or 'probestats pool'."
    if not method.traits.on_tokens:
        able = " and ".join(name for name, traits in METHODS.items() if traits.on_tokens)
        raise ProbestatsError(
            f"Only {able} are fitted to tokens, not {method.traits.name}. {way_out}"
        )
    if sample.center == "dataset":
        raise ProbestatsError(f"Tokens cannot be fitted with center='dataset'. {way_out}")
