"""A methods paragraph, from what the results record about themselves."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import xarray as xr

from ...core.computation import corrections_of
from ...core.result import Metric
from ...core.text.messages import inert, spell_layers
from ...core.upgrades import upgraded
from ..display_names import about_target, level, method_of
from ..sections.registry import record_of
from ..sections.selection import grouped
from ..sections.wording import series

_TOKENS = {
    "mean": "the mean over the tokens",
    "max": "each feature's maximum over the tokens",
    "min": "each feature's minimum over the tokens",
    "last": "the last token",
    "all": "every token",
}
_SPANS = {
    "assistant": "the assistant's messages",
    "last_turn": "the assistant's last message",
    "user": "the user's messages",
    "all": "all messages",
}
_CENTRING = {
    "dataset": "each data set centred on its own mean",
    "train": "centred on training data",
}


def paragraph(results: Sequence[xr.Dataset]) -> str:
    """Describe the models, data, analyses, seeds and versions of results."""
    by_store = grouped(results, lambda r: (r.attrs.get("model"), r.attrs.get("store_fingerprint")))
    levels = _unique(map(level, results))
    units = _unique(f"'{result['unit'].item()}'" for result in results if "unit" in result.coords)
    seeds = _unique(result.attrs.get("seed") for result in results)
    sentences = [
        *filter(None, map(_source, by_store)),
        f"Intervals are at the {series(levels)} level"
        + (f", with groups of statements as the units (by {series(units)})" if units else ""),
        *map(_analysis, grouped(results, record_of)),
        *([f"Random draws used the seed{'s' * (len(seeds) > 1)} {series(seeds)}"] if seeds else []),
        *_software(results),
    ]
    return inert(" ".join(f"{sentence}." for sentence in dict.fromkeys(sentences)))


def _source(results: list[xr.Dataset]) -> str:
    attrs = results[0].attrs
    datasets = _unique(name for result in results for name in result.attrs.get("datasets", ()))
    if not datasets or not (attrs.get("model") or attrs.get("store_fingerprint")):
        return ""
    numbered = (r[dim] for r in results for dim in ("layer", "layer_a") if dim in r.coords)
    layers = {k for numbers in numbered for k in np.ravel(numbers) if k >= 0}
    token = _TOKENS.get(attrs.get("token", ""), f"token {attrs.get('token')}")
    span = _SPANS.get(attrs.get("span", ""), f"the {attrs.get('span')}")
    settings = {
        "revision": f"revision {attrs.get('revision')}",
        "dtype": f"run in {attrs.get('dtype')}",
        "template": f"prompt {attrs.get('template')!r}",
        "chat_template": "in the model's chat template",
        "site": f"{attrs.get('site')} activations",
        "token": token + f" of {span}" * bool(attrs.get("span")),
    }
    details = [words for key, words in settings.items() if attrs.get(key)]
    details += corrections_of(attrs)
    details += [f"{name} {number}" for name, number in attrs.get("run_with", {}).items()]
    if layers:
        spelled = spell_layers(layers).replace(",", ", ")
        details.append(f"layer{'s' * (len(layers) > 1)} {spelled}, counted from 0")
    model = (attrs.get("model") or "a model") + f" ({'; '.join(details)})" * bool(details)
    return f"We analysed {model} on {series(datasets)}"


def _analysis(results: list[xr.Dataset]) -> str:
    record = record_of(results[0])
    done = record.method or f"We ran the analysis '{record.name}'"
    if settings := _unique(map(_settings, results)):
        done += f" ({'; '.join(settings)})"
    intervals, nulls = (
        _unique(text for result in results for text in np.ravel(upgraded(result)[name]))
        for name in ("interval", "null")
    )
    # A descriptive metric keeps the field's default.
    if intervals := [text for text in intervals if text != Metric.interval]:
        done += f". The intervals were: {'; '.join(intervals)}"
    if nulls:
        done += f". The null hypotheses were: {'; '.join(nulls)}"
    return done


def _settings(result: xr.Dataset) -> str:
    parameters = result.attrs.get("parameters", {})
    resamples, most = parameters.get("n_resamples"), parameters.get("tokens_per_row")
    words = [
        method_of(result.attrs),
        about_target(result, "target '{}'"),
        f"scored only on the test rows of the fixed split '{parameters.get('split')}'"
        * ("split" in parameters and record_of(result).name == "probe"),
        f"leaving out each '{parameters.get('leave_out')}' in turn" * ("leave_out" in parameters),
        f"fitted to {parameters.get('probe_model') or 'another model'}"
        * ("other_model" in parameters),
        _second_store(result),
        "features scaled to unit variance" * bool(parameters.get("standardize")),
        _CENTRING.get(parameters.get("center", ""), ""),
        f"fitted to the spans in '{parameters.get('spans')}'" * ("spans" in parameters),
        f"fitted to at most {most} tokens of each row" if most else "",
        f"{resamples:,} resamples" if resamples else "",
        "twins of test statements allowed in training" * (not parameters.get("hold_out_groups", 1)),
    ]
    return ", ".join(filter(None, words))


def _second_store(result: xr.Dataset) -> str:
    if not (second := result.attrs.get("second")):
        return ""
    revision = f" at revision {second['revision']}" if second.get("revision") else ""
    return f"against {second.get('model') or 'a second store'}{revision}"


def _software(results: Sequence[xr.Dataset]) -> list[str]:
    stacks = _unique(
        series(f"{name} {version}" for name, version in versions.items())
        for result in results
        if (versions := result.attrs.get("versions"))
    )
    return [f"Statistics were computed with {'; in part with '.join(stacks)}"] if stacks else []


def _unique(values: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(str(value) for value in values if value is not None and value != ""))
