"""A paper's section on methods, from what the results record about themselves."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...core.computation import corrections_of
from ...core.result import Metric
from ...core.text.messages import inert, spell_layers
from ..display_names import level, method_of, names_of
from ..export import latex
from ..sections.registry import record_of
from ..sections.wording import series
from ..selection import grouped
from .references import cited_in

_TOKENS = {
    "mean": "as the mean over the tokens",
    "max": "as each feature's maximum over the tokens",
    "min": "as each feature's minimum over the tokens",
    "last": "at the last token",
    "-1": "at the last token",
    "all": "at every token",
}
_SPANS = {
    "assistant": "the assistant's messages",
    "last_turn": "the assistant's last message",
    "user": "the user's messages",
    "all": "all messages",
}
_SITES = {"residual": "the residual stream", "heads": "the attention heads"}
_PROBES = {
    "mass-mean": "the difference of the class means (mass-mean)",
    "logistic": "ridge logistic regression",
    "lda": "linear discriminant analysis with a shrunk covariance",
    "ccs": "contrast-consistent search (Burns et al., 2022)",
    "ttpd": "truth and polarity directions (Bürger et al., 2024)",
    "ridge": "ridge regression (Gurnee and Tegmark, 2024)",
}
_CENTRING = {"dataset": "Each data set was centred on its own mean."}


class Methods(NamedTuple):
    """Short paragraphs, and the works that they cite."""

    paragraphs: list[str]
    references: list[str]

    def text(self) -> str:
        """Write them as plain text."""
        return (
            "\n\n".join(
                [*self.paragraphs, *["References"] * bool(self.references), *self.references]
            )
            + "\n"
        )

    def latex(self) -> str:
        """Write them as LaTeX that needs no package."""
        heading = [r"\paragraph{References}"] * bool(self.references)
        parts = [*map(latex.text, self.paragraphs), *heading, *map(latex.text, self.references)]
        return "\n\n".join(parts) + "\n"


def methods_of(results: Sequence[xr.Dataset]) -> Methods:
    """Describe the models and data, each analysis, and what all intervals have in common."""
    by_store = grouped(results, lambda r: (r.attrs.get("model"), r.attrs.get("store_fingerprint")))
    by_analysis = grouped(sorted(results, key=lambda r: record_of(r).order), record_of)
    parts = [
        *([s for own in stores for s in _source(own)] for stores in grouped(by_store, _model)),
        *map(_analysis, by_analysis),
        _common(results),
    ]
    paragraphs = [inert(" ".join(_unique(sentences))) for sentences in parts]
    return Methods([*filter(None, paragraphs)], cited_in(" ".join(paragraphs)))


def _model(results: list[xr.Dataset]) -> str | None:
    return results[0].attrs.get("model")


def _source(results: list[xr.Dataset]) -> Iterator[str]:
    attrs = results[0].attrs
    datasets = _unique(name for result in results for name in result.attrs.get("datasets", ()))
    if not datasets or not (attrs.get("model") or attrs.get("store_fingerprint")):
        return
    details = _revision(attrs)
    details += [*filter(None, [attrs.get("dtype")]), *corrections_of(attrs)]
    yield f"We studied {attrs.get('model') or 'a model'}{_bracketed(details)}."
    if record_of(results[0]).of_interventions or not (attrs.get("site") or attrs.get("token")):
        yield f"It was run on {series(datasets)}."
    else:
        site, token, span = (attrs.get(key) for key in ("site", "token", "span"))
        read = [f"from {_SITES.get(str(site), f'the site {site!r}')}"] * bool(site)
        read += [_TOKENS.get(str(token), f"at token {token}")] * bool(token)
        read += [f"of {_SPANS.get(str(span), f'the {span}')}"] * bool(span)
        yield f"Activations for {series(datasets)} were read {' '.join(read)}."
    if attrs.get("template") not in (None, "", "{statement}"):
        yield f"The prompt was {attrs['template']!r}."
    if attrs.get("chat_template"):
        yield "Texts were put into the model's chat template."
    numbered = (r[dim] for r in results for dim in ("layer", "layer_a") if dim in r.coords)
    if layers := {k for numbers in numbered for k in np.ravel(numbers) if k >= 0}:
        spelled = spell_layers(layers).replace(",", ", ")
        yield f"We analysed layer{'s' * (len(layers) > 1)} {spelled}, counted from 0."


def _analysis(results: list[xr.Dataset]) -> Iterator[str]:
    record = record_of(results[0])
    yield record.method or f"We ran the analysis '{record.name}'."
    # The record describes today's intervals. Results of version 0.1.0, which lack null values,
    # and those of other programs, have only their own words.
    recorded = (text for result in results for text in np.ravel(result["interval"]))
    if record.inference and all("null_value" in result for result in results):
        yield record.inference(results) if callable(record.inference) else record.inference
    elif intervals := _unique(text for text in recorded if text != Metric.interval):
        yield f"The intervals were: {'; '.join(intervals)}."
    if probes := _unique(map(_probe, results)):
        yield f"As {'probes' if len(probes) > 1 else 'the probe'} we used {series(probes)}."
    for result in results:
        yield from _settings(result)


def _probe(result: xr.Dataset) -> str:
    given = result.attrs.get("parameters", {})
    name = method_of({"parameters": {"method": given.get("method")}})
    count = given.get("n_resamples") if name and record_of(result).name == "probe" else 0
    return _PROBES.get(name, name) + (f" with {count:,} resamples" if count else "")


def _settings(result: xr.Dataset) -> Iterator[str]:
    given, name = result.attrs.get("parameters", {}), record_of(result).name
    if name == "probe" and (names := names_of(result)).column:
        yield f"The target was {names.opening}."
    if name == "probe" and "split" in given:
        yield f"Probes were scored only on the test rows of the fixed split '{given['split']}'."
    if "leave_out" in given:
        yield f"Each value of '{given['leave_out']}' was left out in turn."
    if "other_model" in given:
        yield f"It had been fitted to {given.get('probe_model') or 'another model'}."
    if second := result.attrs.get("second"):
        model = second.get("model") or "a second store"
        yield f"The comparison was with {model}{_bracketed(_revision(second))}."
    if layers := result.attrs.get("edited_layers"):
        yield f"The edit was made in layer{'s' * (not str(layers).isdigit())} {layers}."
    if judge := result.attrs.get("judge"):
        yield f"Replies were judged by {judge}."
    if given.get("pool"):
        yield f"The scores of a row's tokens were pooled by their {given['pool']}."
    if "spans" in given:
        yield f"Probes were fitted to the spans in '{given['spans']}'."
    if most := given.get("tokens_per_row"):
        yield f"At most {most} tokens of each row were used."
    if given.get("standardize"):
        yield "Features were scaled to unit variance."
    if not given.get("hold_out_groups", True):
        yield "Twins of test statements were allowed in training."
    yield _CENTRING.get(given.get("center", ""), "")


def _common(results: Sequence[xr.Dataset]) -> Iterator[str]:
    yield f"All intervals are at the {series(_unique(map(level, results)))} level."
    if units := _unique(f"'{r['unit'].item()}'" for r in results if "unit" in r.coords):
        yield f"The independent units were groups of statements, by {series(units)}."
    yield "Tests were adjusted within each analysis, and not across analyses."
    if seeds := _unique(result.attrs.get("seed") for result in results):
        yield f"Random draws used the seed{'s' * (len(seeds) > 1)} {series(seeds)}."
    for key, start in (("run_with", "Models were run"), ("versions", "Statistics were computed")):
        stacks = _unique(
            series(f"{name} {version}" for name, version in versions.items())
            for result in results
            if (versions := result.attrs.get(key))
        )
        if stacks:
            yield f"{start} with {'; in part with '.join(stacks)}."


def _revision(attrs: Mapping[str, Any]) -> list[str]:
    """Cut a commit's hash, which LaTeX cannot break, to the length in which it is usually cited."""
    short = re.sub(r"^([0-9a-f]{12})[0-9a-f]{28}$", r"\1", str(attrs.get("revision") or ""))
    return [f"revision {short}"] * bool(short)


def _bracketed(details: list[str]) -> str:
    return f" ({', '.join(details)})" * bool(details)


def _unique(values: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(str(value) for value in values if value is not None and value != ""))
