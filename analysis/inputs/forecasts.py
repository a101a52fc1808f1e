"""Arrange a table of probabilities into splits, and into questions with their options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import ProbestatsError
from ..engine.options import Names, as_list
from .prediction_layouts import RIGHT_ANSWERS, USUAL_COLUMNS, Layout, one_row_per_option, recognise
from .predictions import NUMBERED, Predictions, read_predictions
from .sources import Outcomes

_SUM_WITHIN = 0.02


@dataclass(frozen=True)
class Forecasts:
    """Checked rows, in an order that depends on their content alone."""

    predictions: Predictions
    p: np.ndarray
    y: np.ndarray
    split: np.ndarray
    #: The same number in a question's options; -1 in a row that stands alone.
    question: np.ndarray
    #: The splits, as they came in the data.
    order: Sequence[str]
    parameters: dict[str, Any]

    @classmethod
    def read(
        cls,
        data: Outcomes,
        probability: Names,
        outcome: str,
        options: str | None,
        by: Names,
        datasets: Names,
    ) -> Forecasts:
        """Read what `calibration` was given, leaving out rows and questions with gaps."""
        named, splitters = as_list(probability), as_list(by)
        headers = [outcome, *(named or USUAL_COLUMNS), *RIGHT_ANSWERS]
        predictions = read_predictions(data, headers, datasets, [*splitters, *as_list(options)])
        layout = recognise(Layout(predictions, named, outcome, options))
        for name in ("format", "condition") if predictions.origin else ():
            if (
                name not in splitters
                and predictions.has(name)
                and predictions.column(name).nunique() > 1
            ):
                splitters.append(name)
        parameters = {
            "probability": layout.probability,
            "outcome": layout.outcome,
            "by": splitters,
            "options": options,
        }
        if len(layout.probability) > 1:
            layout = one_row_per_option(layout)
        predictions, column = layout.predictions, layout.probability[0]
        outcome, options = layout.outcome, layout.options
        split = pd.Series("", index=predictions.table.index)
        for number, name in enumerate(splitters):
            split += ", " * bool(number) + predictions.words(name).replace("", "(missing)")
        asked = pd.Series("", index=predictions.table.index)
        if predictions.origin.get("mode") == "choice":
            if options not in (None, "question_id"):
                raise ProbestatsError(
                    "This store says itself which rows are one question's options. Leave "
                    "options= (--options) out."
                )
            asked = predictions.words("question_id").mask(
                predictions.words("format") == "true_false", ""
            )
        elif options is not None:
            asked = predictions.words(options)
            predictions.refuse(
                asked == "", options, "is empty, so this option belongs to no question."
            )
            own = predictions.table["group"].str.fullmatch(NUMBERED)
            predictions = predictions.assign(group=predictions.table["group"].mask(own, asked))
        keys = pd.MultiIndex.from_arrays([split, predictions.table["dataset"], asked])
        question = np.where(asked == "", -1, keys.factorize(sort=True)[0])
        p, y = predictions.probabilities(column), predictions.outcomes(outcome)
        missing = np.isnan(p + y)
        missing |= np.isin(question, question[missing & (question >= 0)])
        keep, predictions = ~missing, predictions.without(missing, "a probability or an outcome")
        p, y, question, splits = p[keep], y[keep], question[keep], split.to_numpy()[keep]
        _check_options(predictions, column, p, y, question)
        # Rows that are their own group are named afresh, so that folds ignore the rows' order.
        alone = predictions.table["group"].str.fullmatch(NUMBERED).to_numpy() & (question < 0)
        group = pd.factorize(predictions.table["group"].mask(alone, ""), sort=True)[0]
        order = np.lexsort([y, p, question, group, pd.factorize(splits, sort=True)[0]])
        table = predictions.table.iloc[order]
        fresh = [f"row {number}" for number in range(len(order))]
        table = table.assign(group=np.where(alone[order], fresh, table["group"]))
        predictions, first_seen = replace(predictions, table=table), list(dict.fromkeys(splits))
        return cls(
            predictions, p[order], y[order], splits[order], question[order], first_seen, parameters
        )


def _check_options(
    predictions: Predictions, column: str, p: np.ndarray, y: np.ndarray, question: np.ndarray
) -> None:
    total, right = (np.bincount(question + 1, values)[question + 1] for values in (p, y))
    predictions.refuse(
        (question >= 0) & (np.abs(total - 1) > _SUM_WITHIN),
        column,
        "belongs to a question whose options do not add up to 1. Renormalise them, and give each "
        "question its own value in the options column.",
    )
    predictions.refuse(
        (question >= 0) & (right < 1), column, "belongs to a question without one right option."
    )
