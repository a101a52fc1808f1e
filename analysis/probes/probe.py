"""Linear probes by layer."""

from __future__ import annotations

from typing import Any

import xarray as xr

from ...core.errors import ProbestatsError
from ...core.methods import BINARY
from ..engine.cluster import Workers
from ..engine.options import Layers, Names, Seed, Store, as_list, fill_docstring, resample_count
from ..engine.select import select
from .method import Method
from .on_heads import has_heads, probe_heads
from .on_split import SplitFitting
from .probe_run import Fitting
from .tokens.on_tokens import probe_tokens, token_options
from .tokens.token_scores import POOL_FIRST


@fill_docstring
def probe(
    store: Store,
    *,
    target: str = "label",
    kind: str | None = None,
    split: str | None = None,
    method: Any = "mass_mean",
    standardize: bool = False,
    pool: str | None = None,
    spans: str | None = None,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    center: str = "train",
    baselines: bool = True,
    confidence_level: float = 0.95,
    n_resamples: int | None = None,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Measure, layer by layer, how well a linear probe reads a column of classes or numbers.

    Scores come from 5-fold cross-validation that keeps groups whole, or from the test rows of a
    ``split``. Their intervals are for the fitted probes on new groups, and assume that groups are
    independent.

    Parameters
    ----------
    store
        A store of activations, or the path or URL of one. On a store of tokens, the probe is
        fitted to tokens and scored by row. On a store of heads, each head gets its own probe.
    target
        The column to read from the activations: two classes, more, or numbers. Rows where it is
        missing are left out. Of two words that are not truth values, the later in the alphabet
        counts as 1.
    {kind, split, method, standardize}
    pool
        For tokens: how their scores become a row's. "mean" (the default), "max", "min" or "last".
    spans
        For tokens: a column that lists the parts of the last reply to which the label applies, as
        texts or as [start, stop] characters; or a coordinate on ``token`` that marks them. The
        probe is fitted to tell those tokens from all others.
    datasets
        The names of the data sets to use; by default all. Several are pooled into one probe.
    {layers, groups, center}
    baselines
        Also score word n-grams and the log-probability on the same folds, to show what can be
        predicted without the activations.
    {confidence_level}
    n_resamples
        Bootstrap resamples and permutations: by default 1,000 for ridge and for mass-mean on two
        classes, and otherwise 200. 0 keeps the scores and their intervals, and skips the rest.
    {rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        ``accuracy``, ``balanced_accuracy`` and ``auroc`` by layer, with the AUROC's test against
        chance, simultaneous bands, the layers tied for best, and the nested best-layer score.
        ``direction`` and ``intercept`` are fitted on all rows; ``score`` is out of fold.
        Mass-mean, logistic and LDA probes add ``cone``, the angle within which the method's
        expected direction lies. Mass-mean adds ``direction_low`` and ``direction_high``, and other
        methods the descriptive ``stability``. docs/results.md lists every variable. Tokens add
        ``token_score``, which is out of fold, and heads add the dimension ``head``.

        A continuous target has the metrics ``r2`` and ``spearman``. More than two classes have
        ``accuracy`` and ``balanced_accuracy``, the counts ``confusion``, and a direction and a
        score for each ``class_name``. With a ``split``, the directions are those of its training
        rows, and the result's statements are its test rows.

    Notes
    -----
    A mass-mean probe scores ``(x - (m1 + m0) / 2) @ (m1 - m0)``, where m1 and m0 are the means
    of the two classes. An interval is Wilson's, on the number of independent rows that would be
    as informative as the grouped ones. The test against chance refits the probe to permuted
    labels, and is adjusted over layers by the largest statistic. docs/methods.md says when not to
    trust these.

    References
    ----------
    Marks and Tegmark (2023). The Geometry of Truth. arXiv:2310.06824.

    Examples
    --------
    Truth is not shown to be readable in layer 8, and is in layers 14 and 20:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.probe(store, datasets="cities")
    >>> auroc = analysis.summary(result.sel(metric="auroc"))
    >>> auroc[["layer", "estimate", "ci_low", "ci_high"]].round(2)
       layer  estimate  ci_low  ci_high
    0      8      0.54    0.45     0.62
    1     14      0.94    0.84     0.98
    2     20      0.93    0.83     0.98

    A number gets ridge regression:

    >>> result = analysis.probe(store, target="logprob", datasets="cities", layers=20)
    >>> analysis.summary(result)[["metric", "estimate", "ci_low", "ci_high"]].round(2)
         metric  estimate  ci_low  ci_high
    0        r2      0.75    0.62     0.85
    1  spearman      0.86    0.75     0.92
    """
    options: dict[str, Any] = {"target": target, "kind": kind, "center": center, "tokens": True}
    options["complete"] = as_list(split)
    sample = select(store, datasets, layers, groups, confidence_level, rng, **options)
    chosen = Method.of(method, standardize, sample.target.kind)
    if tokens := token_options(sample.activations.store, pool, spans):
        if split is not None or sample.target.kind != BINARY:
            raise ProbestatsError(f"Tokens are probed for two classes, in folds. {POOL_FIRST}")
        return probe_tokens(sample, chosen, *tokens, n_resamples, workers, memory, baselines)
    n_resamples = resample_count(n_resamples, chosen.traits.n_resamples)
    if has_heads(sample.activations.store):
        return probe_heads(sample, chosen, n_resamples, workers, memory, baselines, split)
    if split is None:
        fitting = Fitting.make(sample, chosen, n_resamples)
    else:
        fitting = SplitFitting.on(sample, chosen, n_resamples, split)
    return fitting.all_layers(workers, memory).result(baselines=baselines)
