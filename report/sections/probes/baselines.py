"""Whether what needs no activations predicts the target as well as the probe does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from ...display_names import BASELINES, chance, datasets_of, lead_metric, name_of, names_of
from ...number import Number
from ..answer import CONFOUND, Answer, Row, Tone, Verdict, having, most_alarming
from ..wording import MOST_LISTED, capital, series
from .best_layer import Probes, Reading

if TYPE_CHECKING:
    from ..context import Context

_AS_GOOD, _WEAKER = Verdict("may match the probe", Tone.BAD), Verdict("weaker", Tone.MIXED)
_VAGUE, _NOTHING = Verdict("undecided", Tone.OPEN), Verdict("not above chance", Tone.GOOD)


def against_baselines(probes: Probes, context: Context) -> Iterator[Answer]:
    """Set each baseline against its probe, on the data where the probe reads something."""
    rows = [row for own in probes.leading if own.readable for row in _rows(own, probes)]
    if not rows:
        return
    reading = probes.quoted[0]
    row, verdict, rank = most_alarming(rows)
    concept, metric = names_of(reading.result).concept, name_of(lead_metric(reading.result))
    data, predictor = row.labels["data"], row.labels["predictor"]
    alike = [
        str(own.labels["data"])
        for own in having(rows, row.verdict)
        if own.labels["predictor"] == predictor
    ]
    tried = series(dict.fromkeys(str(own.labels["predictor"]) for own in rows), "or by")
    baseline = f"{predictor} ({metric} {row.number})"
    probe = f"the probe ({str(row.more['the probe']).partition(' ')[0]})"
    sentence = {
        _AS_GOOD: f"In {data}, {baseline} may be as good as {probe}.",
        _WEAKER: f"In {data}, {baseline} predicts {concept} too, but {probe} does better.",
        _VAGUE: f"In {data}, {baseline} is not shown to predict {concept}, nor to be worse than "
        f"{probe}.",
        _NOTHING: f"{capital(concept)} is not shown to be predicted by {tried}. In {data}, {probe} "
        f"does better than {baseline}.",
    }[row.verdict]
    if row.verdict == _AS_GOOD and (further := alike[1:]):
        named = series(further) if len(further) < MOST_LISTED else "several other data sets"
        sentence += f" So too in {named}."
    elsewhere = [own for own in rows if own.labels["data"] not in alike]
    if (
        row.verdict == _AS_GOOD
        and elsewhere
        and not having(elsewhere, _AS_GOOD) + having(elsewhere, _VAGUE)
    ):
        sentence += " Elsewhere the probe does better."
    yield Answer(
        question=CONFOUND,
        verdict=verdict,
        sentence=sentence,
        measure=metric,
        null=float(np.max(chance(reading.scores))),
        rows=rows,
        notes=[
            "A baseline predicts the target without activations, on the same folds: from its words "
            "and word pairs, or from how probable the model finds the text. The probe is said to "
            "do better only if its interval, or with several layers that of its nested score, lies "
            "above the baseline's.",
            "A good baseline shows that the probe could rest on that feature, and not that it "
            "does. Features that were not tried may be confounds too.",
        ],
        about=context.about(reading.result),
        rank=rank,
    )


def _rows(reading: Reading, probes: Probes) -> Iterator[Row]:
    probe = reading.numbers[probes.place_of(reading)]
    data = datasets_of(reading.result)
    more = {"the probe": probe, "its nested score": reading.nested or ""}
    beside = [own.scores for own in probes.readings if datasets_of(own.result) == data]
    for key, words in BASELINES.items():
        names = [f"{key}_baseline_{part}" for part in ("estimate", "low", "high")]
        scores = next((own for own in (reading.scores, *beside) if names[0] in own), None)
        if scores is None or not (number := Number.of(scores, names)).is_known:
            continue
        predicts = number.low > np.max(chance(scores))
        is_worse = number.high < (reading.nested or probe).low
        verdict = [[_VAGUE, _NOTHING], [_AS_GOOD, _WEAKER]][bool(predicts)][is_worse]
        yield Row({"data": data, "predictor": words}, number, verdict, more)
