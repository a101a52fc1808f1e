"""The section on `analysis.erase`: whether the target is still readable without another feature."""

from collections.abc import Iterator

import xarray as xr

from ...display_names import datasets_of, name_of, names_of
from ...number import Number
from ...selection import passes, with_dims
from ..answer import CONFOUND, Answer, Curve, Curves, Row, Tone, Verdict, most_alarming
from ..context import Context
from ..record import Record, each
from ..wording import evidence, series, spans
from .best_layer import best_layer

#: By whether the score is shown to fall, and to stay above chance.
_VERDICTS = {
    (True, False): Verdict("falls, and is no longer shown to be readable", Tone.BAD),
    (True, True): Verdict("falls, but stays readable", Tone.MIXED),
    (False, False): Verdict("is not shown to fall, nor to be readable", Tone.OPEN),
    (False, True): Verdict("stays readable, and is not shown to fall", Tone.GOOD),
}


def _layer(result: xr.Dataset, context: Context) -> int:
    if (layer := best_layer(result, context)) is not None:
        return layer
    return int(with_dims(result, "layer")["estimate"].sel(metric="auroc").idxmax("layer"))


def _answers(result: xr.Dataset, context: Context) -> Iterator[Answer]:
    layer, by_layer = _layer(result, context), with_dims(result, "layer")
    cells, changes = by_layer.sel(layer=layer), by_layer.sel(metric="auroc_change")
    before, after = (Number.of(cells.sel(metric=name)) for name in ("auroc", "auroc_erased"))
    falling = changes["layer"].values[passes(changes) & (changes["estimate"].values < 0)]
    change, verdict = changes.sel(layer=layer), _VERDICTS[layer in falling, after.low > 0.5]
    erased = series(f"'{name_of(name)}'" for name in result.attrs["parameters"]["concept"])
    more = {"before": before, "change": Number.of(change), "falls in layers": spans(falling)}
    labels = {"data": datasets_of(result), "erased": erased, "layer": layer}
    row, alarm, rank = most_alarming([Row(labels, after, verdict, more | evidence(change))])
    yield Answer(
        question=CONFOUND,
        verdict=alarm,
        sentence=f"With {erased} erased, the score for {names_of(result).concept} "
        f"{verdict.word}: AUROC {after} in {labels['data']} at layer {layer}.",
        measure="AUROC after erasure",
        null=0.5,
        rows=[row],
        notes=[
            "What the target shares with the erased feature goes too, so a fall is no proof.",
            "This is the layer that scores highest before erasure."
            * (best_layer(result, context) is None),
            "Tests are adjusted over layers.",
        ],
        about=context.about(result),
        rank=rank + 0.1,
        curves=Curves(Curve.of(by_layer.sel(metric="auroc_erased")), layer)
        if by_layer.sizes["layer"] > 1
        else None,
    )


RECORD = Record(
    order=80,
    title="What does erasure change?",
    text="Erasure removes all that a linear probe could read of another feature.",
    method="Probes were refitted after linear erasure by LEACE (Belrose et al., 2023), which was "
    "fitted on the training folds.",
    inference="Scores before and after were paired, with Holm's adjustment over layers.",
    answers=each(_answers),
    focus=lambda result, context: {"layer": _layer(result, context), "metric": "auroc_change"},
)
