"""Bring the tables that other tools write into the form that `calibration` reads."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...core.errors import ProbestatsError
from ...core.numbers import parse_numbers
from ...core.table import header_key
from ...core.text.messages import excerpt, listing
from .predictions import NUMBERED, Predictions

USUAL_COLUMNS = ("p_true", "p_ik", "probability", "confidence")
#: The names of a column that holds the right answer, and of one that holds the model's.
RIGHT_ANSWERS = ("true_label", "y_true", "answer", "gold", "target", "label")
_PREDICTED = ("pred_label", "predicted_label", "y_pred", "prediction", "predicted", "pred")
_OF_AN_OPTION = re.compile(r"(p|prob|probability)_([a-z]|\d\d?)")


@dataclass(frozen=True)
class Layout:
    """A table, with the columns of its probabilities, outcomes and, if it has them, questions."""

    predictions: Predictions
    probability: Sequence[str]
    outcome: str
    options: str | None


def recognise(given: Layout) -> Layout:
    """Find the columns that the user did not name, by the first layout that fits."""
    for read in (_harness_samples, _option_columns, _predicted_labels):
        if not given.predictions.origin and (found := read(given)):
            return found
    usual = given.probability or _present(given.predictions, USUAL_COLUMNS)[:1]
    if not usual:
        raise ProbestatsError(
            f"{given.predictions.source} has no column {', '.join(USUAL_COLUMNS)}. Name the one "
            "that holds the probabilities with probability= (--probability)."
        )
    return replace(given, probability=usual)


def one_row_per_option(layout: Layout) -> Layout:
    """Turn a column per option, and a column that names the right one, into rows."""
    predictions, names = layout.predictions, layout.probability
    right = _right_columns(predictions, names, layout.outcome)
    return _as_rows(predictions, np.array([predictions.probabilities(n) for n in names]), right)


def _present(predictions: Predictions, names: Sequence[str]) -> list[str]:
    return [name for name in names if predictions.has(name)]


def _lacks_outcome(given: Layout) -> bool:
    """Say whether ``outcome`` was left at its default, and the table has no such column."""
    return given.outcome == "correct" and not given.predictions.has("correct")


def _option_columns(given: Layout) -> Layout | None:
    """Read ``p_A, p_B, answer``."""
    predictions, names = given.predictions, given.probability
    if not names and not _present(predictions, USUAL_COLUMNS):
        names = [name for name in predictions.table if _OF_AN_OPTION.fullmatch(name)]
    if len(names) < 2:
        return None
    answers = _present(predictions, RIGHT_ANSWERS) if _lacks_outcome(given) else []
    return replace(given, probability=names, outcome=_only(predictions, answers) or given.outcome)


def _predicted_labels(given: Layout) -> Layout | None:
    """Read ``true_label, pred_label, confidence``: a prediction is right if the labels agree."""
    predictions = given.predictions
    names = given.probability or _present(predictions, USUAL_COLUMNS)[:1]
    found = [_present(predictions, usual) for usual in (RIGHT_ANSWERS, _PREDICTED)]
    if not (_lacks_outcome(given) and names and all(found)):
        return None
    columns = [_only(predictions, own) for own in found]
    right, said = (_labels(predictions, name) for name in columns)
    classes = (set(right) | set(said)) - {""}
    advice = "Add a column 'correct', or name the outcome with outcome= (--outcome)."
    if not (set(right) & set(said)) - {""}:
        raise ProbestatsError(f"{predictions.source}: {listing(columns)} share no value. {advice}")
    # Of two classes, the one predicted has at least half.
    low = predictions.probabilities(names[0]) < 0.5
    if (
        len(classes) == 2
        and said[low].nunique() == 1
        and (low == (said == said[low].iloc[0])).all()
    ):
        raise ProbestatsError(
            f"{predictions.source}: {excerpt(names[0])} looks like the probability of one class, "
            f"and not of the predicted one. {advice}"
        )
    correct = np.where((right == "") | (said == ""), np.nan, right == said)
    return replace(given, predictions=predictions.assign(correct=correct), probability=names)


def _labels(predictions: Predictions, name: str) -> pd.Series:
    return predictions.words(name).str.strip().str.casefold().str.replace(r"\.0+$", "", regex=True)


def _only(predictions: Predictions, names: Sequence[str]) -> str:
    if len(names) > 1:
        raise ProbestatsError(
            f"{predictions.source} has the columns {listing(names)}, and either could be meant. "
            "Remove one, or name the outcome with outcome= (--outcome)."
        )
    return names[0] if names else ""


def _harness_samples(given: Layout) -> Layout | None:
    """Read what lm-evaluation-harness writes with --log_samples for a multiple-choice task."""
    predictions = given.predictions
    if given.probability or not _lacks_outcome(given) or not predictions.has("filtered_resps"):
        return None
    shares = [_shares(cell) for cell in predictions.column("filtered_resps")]
    sizes = np.array([len(own) for own in shares])
    predictions.refuse(
        sizes < 2,
        "filtered_resps",
        "is not the log-likelihoods of several options. Only multiple-choice tasks have them.",
    )
    p = np.full((sizes.max(), len(sizes)), np.nan)
    for row, own in enumerate(shares):
        p[: len(own), row] = own
    targets = predictions.words("target").str.strip().str.lower()
    places = {key: n for n in range(len(p)) for key in (str(n), ascii_lowercase[n : n + 1]) if key}
    right = targets.map(places).to_numpy(dtype=float)
    unplaced = ~(right < sizes)
    if predictions.has("acc"):
        # Some tasks give the right option's text as the target, and that text may be a number.
        correct = predictions.outcomes("acc")
        if unplaced.any() or ((np.nanargmax(p, axis=0) == right) != correct).any():
            top = predictions.assign(p_true=np.nanmax(p, axis=0), correct=correct)
            return Layout(top, ["p_true"], "correct", None)
    predictions.refuse(unplaced, "target", "is not the index of an option, and there is no 'acc'.")
    rows = _as_rows(predictions, p, right)
    return replace(rows, predictions=rows.predictions.rows(~np.isnan(p).ravel()))


def _shares(responses: Any) -> np.ndarray:
    """Return the options' shares, from pairs that begin with a log-likelihood; or nothing."""
    try:
        logs = np.array([float(first) for first, _ in responses])
    except (TypeError, ValueError):
        return np.empty(0)
    return np.asarray(softmax(logs)) if np.isfinite(logs.max(initial=-np.inf)) else np.empty(0)


def _right_columns(predictions: Predictions, names: Sequence[str], answer: str) -> np.ndarray:
    """Return the place among ``names`` of each row's right option; NaN where none is given."""
    keys = [header_key(name) for name in names]
    stems = (keys[0][: mark.end()] for mark in re.finditer(r"[\W_]", keys[0]))
    shared = max((s for s in stems if all(key.startswith(s) for key in keys)), key=len, default="")
    endings = [key.removeprefix(shared) for key in keys]
    letters = list(ascii_lowercase[: len(keys)])
    # Columns that are named by letters keep them, in whichever order they were given.
    order = [endings.index(e) for e in letters] if sorted(endings) == letters else range(len(keys))
    places = dict(zip(letters, order, strict=False))
    places |= {key: place for own in (endings, keys) for place, key in enumerate(own)}
    spelled = _labels(predictions, answer)
    numbers = parse_numbers(spelled[spelled != ""])
    if len(numbers) and np.isfinite(numbers).all() and not any(map(str.isdigit, endings)):
        first = 0 if 0 in numbers else 1
        predictions.refuse(
            (spelled != "") & (0 not in numbers and len(keys) not in numbers),
            answer,
            "could count the options from 0 or from 1. Write the right option's letter.",
        )
        places = {str(number): place for number, place in enumerate(order, start=first)}
    predictions.refuse(
        (spelled != "") & ~spelled.isin(places),
        answer,
        f"names no option. Use a letter from A, a number from 0, or one of {listing(names)}.",
    )
    return np.asarray(spelled.map(places).to_numpy(dtype=float))


def _as_rows(predictions: Predictions, p: np.ndarray, right: np.ndarray) -> Layout:
    """Give each option a row, from ``p`` over options and questions."""
    # Questions are numbered by their content, so that the rows' order cannot break ties.
    groups = predictions.table["group"].mask(predictions.table["group"].str.fullmatch(NUMBERED), "")
    asked = np.argsort(np.lexsort([right, *p, pd.factorize(groups, sort=True)[0]]))
    parts = [
        predictions.table.assign(
            p_true=row, correct=np.where(np.isnan(right), np.nan, right == number), asked=asked
        )
        for number, row in enumerate(p)
    ]
    return Layout(replace(predictions, table=pd.concat(parts)), ["p_true"], "correct", "asked")
