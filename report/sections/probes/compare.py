"""The section on `analysis.compare`: where one probe scores above another."""

import xarray as xr

from ...display_names import lead_metric, method_of, name_of, subject
from ..context import Context
from ..differences import POINTWISE, difference
from ..record import Finding, Record, each
from ..wording import limits


def _findings(result: xr.Dataset, context: Context) -> list[Finding]:
    sides = [result.attrs["parameters"][side] for side in ("first", "second")]
    # An applied probe's own parameters lie one level down.
    applied = [side["parameters"].get("probe", {}) | side["parameters"] for side in sides]
    names = [method_of({"parameters": parameters}) for parameters in applied]
    if sides[0]["model"] != sides[1]["model"]:
        names = [f"{name} on {side['model']}" for name, side in zip(names, sides, strict=True)]
    metric = lead_metric(result)
    sentence = (
        f"On {subject(result)}, the {name_of(metric)} of the first probe ({names[0]}) "
        f"minus that of the second ({names[1]}) {difference(result, metric)}."
    )
    return [Finding(sentence, limits([result], POINTWISE))]


RECORD = Record(
    order=70,
    title="Which probe scores higher?",
    method="Probes were compared by their paired difference on the same statements",
    findings=each(_findings),
    columns=("layer_second", "first", "second"),
)
