"""What can be predicted without the activations."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression, Ridge

from ...core.methods import BINARY, CONTINUOUS
from ..engine.sample import Sample
from ..kernels.inference.scores import Score
from .method import Method

#: Words give the target away if they go this share of the way from chance to a perfect score.
_GIVEAWAY = 0.2
_SPELLED = {"auroc": "an AUROC", "balanced_accuracy": "a balanced accuracy", "r2": "an R²"}


def baseline_predictions(sample: Sample, masks: np.ndarray) -> dict[str, np.ndarray]:
    """Predict every row from word n-grams, and from any log-probability, once per training mask."""
    y, kind = sample.y, sample.target.kind
    # Hashing fits no vocabulary, so nothing of a test row reaches the training.
    hashed = HashingVectorizer(
        ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", alternate_sign=False
    )
    words = hashed.transform(sample.table["text"])
    # Scaling the words divides the penalty by 10; scikit-learn is renaming its own option for that.
    words = words[:, np.unique(words.indices)] * np.sqrt(10)
    predictions = {"text": np.array([_by_words(words, y, rows, kind) for rows in masks])}
    logprob = sample.table.get("logprob") if sample.target.name != "logprob" else None
    if logprob is not None and logprob.dtype.kind in "fi" and np.isfinite(logprob).all():
        x = logprob.to_numpy(dtype=float)[:, None]
        learner = Method.of("mass_mean", kind=kind).bind(sample)(x)
        predictions["logprob"] = learner.fit(y, masks).score(x)
    return predictions


def _by_words(words: Any, y: np.ndarray, rows: np.ndarray, kind: str) -> np.ndarray:
    if kind == CONTINUOUS:
        return np.asarray(Ridge(alpha=10).fit(words[rows], y[rows]).predict(words))
    model = LogisticRegression(class_weight="balanced", solver="newton-cg")
    return np.asarray(model.fit(words[rows], y[rows]).decision_function(words))


def caution_about_words(sample: Sample, by_words: dict[str, Score], metric: str) -> None:
    """Caution if the words alone do well by the leading ``metric``."""
    score = by_words[metric]
    if score.interval(sample.confidence_level)[0] > score.chance + _GIVEAWAY * (1 - score.chance):
        what = "label" if sample.target.kind == BINARY else "target"
        sample.caution(
            f"The text's surface gives the {what} away: word n-grams alone reach "
            f"{_SPELLED[metric]} of {score.value:.2f}. A probe that does no better may only be "
            "reading those words."
        )
