"""Why the directions of statements and their negations disagree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ...core.cells import binary, truth_value
from ...core.errors import ProbestatsError
from ...core.result import Metric, make_result
from ...core.text.messages import excerpt, listing
from ..engine.checks import require_classes
from ..engine.cluster import Workers
from ..engine.metrics import RETRAINED, expected_scores, with_tests
from ..engine.options import Layers, Names, Seed, Store, check_level, fill_docstring
from ..engine.parallel import STREAMING, map_layers
from ..engine.sample import StoreSample
from ..engine.select import select
from ..kernels.inference.debiased_products import JointDesign, centre_within
from ..kernels.inference.estimate import Estimate
from ..kernels.inference.multiplicity import holm
from ..kernels.inference.ratios import Cosine, cosine_of, length_of
from ..kernels.inference.resampling import can_fit, jackknife_within
from ..kernels.inference.retraining import Retrained, TrainingBlocks, retrained
from ..kernels.inference.scores import CHANCE
from ..kernels.learners.base import class_weights
from ..kernels.linalg.out_of_core import Matrix, take_rows, transformed
from .angles import FIELLER, cosine_values

_POLARITIES = ("affirmative", "negated")
_SIZES = ("general_size", "polarity_size")


@fill_docstring
def decompose(
    store: Store,
    *,
    by: str = "negated",
    topic: str = "topic",
    target: str = "label",
    shared_above: float = 0.3,
    datasets: Names = None,
    layers: Layers = None,
    groups: Names = "group",
    confidence_level: float = 0.95,
    rng: Seed = 0,
    workers: Workers = None,
    memory: float | None = None,
) -> xr.Dataset:
    """Split each topic's direction into a general and a polarity-dependent part.

    The general direction is half the sum of the mean differences in affirmative and negated
    statements; the polarity-dependent one is half their difference. That split always exists.
    The evidence for one shared direction is that the general direction of the other topics
    aligns with a held-out topic's, and classifies that topic in both polarities.

    Parameters
    ----------
    {store}
    by
        The binary column of polarity: 0 is affirmative and 1 negated.
    topic
        The column that joins a data set with its negation. Topics of one polarity are left out.
    {target}
    shared_above
        The held-out cosine that divides the verdicts "shared" and "topic-specific".
    {datasets, layers, groups, confidence_level, rng, workers, memory}

    Returns
    -------
    xarray.Dataset
        Over ``layer`` and ``topic``: the debiased lengths ``general_size`` and ``polarity_size``;
        and with that topic held out, ``held_out_cosine``, and ``auroc_`` and ``accuracy_``
        ``affirmative`` and ``negated``. ``verdict(layer)`` is "shared", "topic-specific",
        "no direction found" or "undecided". ``direction`` is the mean general direction.

    References
    ----------
    Bürger, Hamprecht and Nadler (2024). Truth is Universal: Robust Detection of Lies in LLMs.
    arXiv:2407.12831.

    Examples
    --------
    The general direction of two topics aligns in part with that of the third:

    >>> from probestats import analysis, statements
    >>> store = statements.example_store()
    >>> result = analysis.decompose(store, layers=[20])
    >>> chosen = result.sel(metric="held_out_cosine")
    >>> analysis.summary(chosen)[["topic", "estimate", "ci_low", "ci_high"]].round(2)
              topic  estimate  ci_low  ci_high
    0        cities      0.48    0.43     0.53
    1   sp_en_trans      0.39    0.33     0.45
    2  element_symb      0.35    0.29     0.42
    """
    check_level(shared_above, "shared_above")
    sample = select(
        store, datasets, layers, groups, confidence_level, rng, target=target, complete=[by]
    )
    plan = DecompositionPlan(sample, by, topic)
    return plan.result(map_layers(plan.run_layer, sample, workers, memory, STREAMING), shared_above)


@dataclass(frozen=True)
class LayerDecomposition:
    """One layer's lengths by (part, topic), and its evidence by held-out topic."""

    lengths: list[list[Estimate]]
    cosines: list[Cosine]
    #: By polarity, then topic; None where no other topic is left to train on.
    scores: list[list[Retrained | None]]
    #: (topic, feature): the general direction fitted without that topic.
    held_out: np.ndarray
    #: (part, feature): the means over topics.
    directions: np.ndarray


class DecompositionPlan:
    """One truth column for each topic and polarity, and the contrasts between them."""

    def __init__(self, sample: StoreSample, by: str, topic: str) -> None:
        self.sample, self._names = sample, {"by": by, "topic": topic}
        if not {truth_value(value) for value in sample.column(by).unique()} <= {0, 1}:
            raise ProbestatsError(
                f"{excerpt(by)} must be 1 or true for negated statements, and 0 or false for "
                f"affirmative ones; it holds {listing(sample.column(by).unique(), 5)}."
            )
        polarity, _ = binary(sample.column(by))
        if topic == "topic" and topic not in sample.table:
            topics = pd.Series("all", index=sample.table.index)
        else:
            topics = sample.column(topic).fillna(sample.table["dataset"]).astype(str)
        both = pd.Series(polarity).groupby(topics).transform("nunique").eq(2).to_numpy()
        if not both.any():
            raise ProbestatsError(
                f"No {topic} has both values of {excerpt(by)}. Extract statements with their "
                "negations; twin files get both columns when loaded with pair=True (--pair)."
            )
        if not both.all():
            sample.note(f"Topics with one value of {excerpt(by)} only were left out.")
        codes, names = pd.factorize(topics[both])
        self.topics, self._rows = list(names), both
        target = sample.target.subset(both)
        self._y, self._units = target.values, sample.units.subset(both)
        self._cells = 2 * codes + polarity[both]
        self._members = np.arange(2 * len(names))[:, None] == self._cells
        for cell, members in enumerate(self._members):
            rows = both.copy()
            rows[both] = members
            require_classes(sample, f"{excerpt(names[cell // 2])}, {_POLARITIES[cell % 2]},", rows)
        # A data set keeps its own intercept even where several make up one topic and polarity.
        self._blocks = np.unique(
            np.column_stack([self._cells, sample.dataset_codes[both]]), axis=0, return_inverse=True
        )[1]
        if not (self._members @ centre_within(self._y[:, None], self._blocks) ** 2).all():
            self._blocks = self._cells  # True and false statements came in separate files.
        self._design = JointDesign(
            self._members.T * self._y[:, None], self._blocks, self._units, sample.rng("jackknife")
        )
        self._scorers = [
            target.subset(rows).scorer(self._units.subset(rows)) for rows in self._members
        ]
        each = np.eye(len(names))
        general, flipping = np.kron(each, [0.5, 0.5]), np.kron(each, [0.5, -0.5])
        self._contrasts = np.vstack([general, flipping, (1 - each) @ general])
        trainings = {number: self._without(codes == number) for number in range(len(names))}
        self._training = {number: one for number, one in trainings.items() if one is not None}
        if len(names) == 1:
            sample.caution(
                "With one topic the two parts can be measured, but nothing shows that the general "
                "one is shared. Add another topic with its negations."
            )

    def run_layer(self, x: Matrix) -> LayerDecomposition:
        """Fit one layer."""
        x = transformed(take_rows(x, self._rows), lambda part: centre_within(part, self._blocks))
        n, level, df = len(self.topics), self.sample.confidence_level, self._design.df
        inner = self._design.inner_products(x).combined(self._contrasts)
        own_df = np.tile(df.reshape(n, 2).min(axis=1), 2).tolist()
        lengths = [length_of(inner, k, own_df[k], level) for k in range(2 * n)]
        held_out, scores = np.zeros((n, x.shape[1])), list[Retrained | None]([None] * 2 * n)
        for topic, (weights, blocks) in self._training.items():
            replicates = weights @ x
            held_out[topic] = replicates[0]
            for cell in (2 * topic, 2 * topic + 1):
                rows, scorer = self._members[cell], self._scorers[cell]
                projected = (take_rows(x, rows) @ replicates.T).T
                scores[cell] = retrained(
                    scorer(projected[0]), projected, blocks, rows, scorer, level
                )
        directions = self._contrasts[: 2 * n] @ self._design.directions(x)
        return LayerDecomposition(
            [lengths[:n], lengths[n:]],
            [cosine_of(inner, k, 2 * n + k, float(df.min()), level) for k in range(n)],
            [scores[0::2], scores[1::2]],
            held_out,
            directions.reshape(2, n, -1).mean(axis=1),
        )

    def result(self, layers: list[LayerDecomposition], shared_above: float) -> xr.Dataset:
        """Label all layers, and weigh the evidence in each."""
        sample, level = self.sample, self.sample.confidence_level
        metrics = {}
        for part, name in enumerate(_SIZES):
            metrics[name] = Metric(
                with_tests([layer.lengths[part] for layer in layers]),
                "the length of the topic's true direction",
                "t, with a jackknife over blocks of groups",
                "the length is 0 (Holm over layers and topics)",
                null_value=0,
            )
        cosines = [layer.cosines for layer in layers]
        above = np.array([[cosine.pvalue_above(shared_above) for cosine in row] for row in cosines])
        below = np.array([[cosine.pvalue_below(shared_above) for cosine in row] for row in cosines])
        metrics["held_out_cosine"] = Metric(
            {**cosine_values(cosines), "pvalue": above, "pvalue_adjusted": holm(above)},
            "the cosine between the true general directions of this topic and of the others",
            FIELLER,
            f"the cosine is {shared_above} or less (Holm over layers and topics)",
            null_value=shared_above,
        )
        evidence = [above]
        estimand = (
            "the score of the other topics' general direction on this topic, on average over "
            "training samples this large"
        )
        for side, polarity in enumerate(_POLARITIES):
            scores = [layer.scores[side] for layer in layers]
            pvalue = np.array([[s.pvalue_above if s else np.nan for s in row] for row in scores])
            evidence.append(np.nan_to_num(pvalue, nan=1))
            test = {"pvalue": pvalue, "pvalue_adjusted": holm(pvalue)}
            metrics[f"auroc_{polarity}"] = Metric(
                expected_scores(scores, "auroc", level) | test,
                estimand,
                RETRAINED,
                "what the other topics teach does not part this topic's classes the right way "
                "(Holm over layers and topics)",
                null_value=CHANCE,
            )
            accuracy = expected_scores(scores, "accuracy", level)
            metrics[f"accuracy_{polarity}"] = Metric(
                accuracy, estimand, RETRAINED, null_value=CHANCE
            )
        lengths = Estimate.stack([layer.lengths for layer in layers])
        # "Shared" needs every piece of evidence, so its p-value is the largest of theirs.
        verdict = np.select(
            [
                holm(np.max(evidence, axis=(0, 2))) < 1 - level,
                (holm(below) < 1 - level).any(axis=1),
                (holm(lengths.pvalue) >= 1 - level).all(axis=(1, 2)),
            ],
            ["shared", "topic-specific", "no direction found"],
            "undecided",
        )
        directions = np.array([layer.directions for layer in layers])
        extras = {
            "verdict": ("layer", verdict.astype(object)),
            "direction": (("layer", "feature"), directions[:, 0]),
            "polarity_direction": (("layer", "feature"), directions[:, 1]),
        }
        by_topic = self._members.reshape(len(self.topics), 2, -1).any(axis=1)
        coords = {
            "n_groups": ("topic", [self._units.count(rows) for rows in by_topic]),
            "n_statements": ("topic", by_topic.sum(axis=1)),
        }
        provenance = sample.provenance(coords, **self._names, shared_above=shared_above)
        return make_result(
            "decompose", metrics, {"layer": sample.layers, "topic": self.topics}, provenance, extras
        )

    def _without(self, held_out: np.ndarray) -> tuple[np.ndarray, TrainingBlocks] | None:
        """Train on the groups outside a topic, if there are any.

        Return (1 + block, row) weights that give the general direction and its jackknife.
        """
        y, free = self._y, self._units.row_weights((self._units.sums(held_out) == 0)[None])[0] > 0
        cells = self._members & free
        usable = can_fit(cells, y)
        cells = cells[np.repeat(usable.reshape(-1, 2).all(axis=1), 2)]
        if not len(cells):
            return None
        rng = self.sample.rng("jackknife")
        blocks = TrainingBlocks.draw(self._units, cells.any(axis=0), 2 * self._cells + y, rng)
        masks = (jackknife_within(rows, blocks.kept, y) for rows in cells)
        weights = sum(np.subtract(*class_weights(y, one)) for one in masks)
        return np.asarray(weights) / len(cells), blocks
