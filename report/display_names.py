"""What figures, sentences and tables call the things that a result records."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.methods import BINARY, CONTINUOUS, MULTICLASS, target_kind
from ..statements.builtin.builtin_names import builtin_files

COLUMN_NAMES = {"auroc": "AUROC", "logprob": "log-probability", "n_tokens": "length in tokens"}
COLUMN_NAMES |= {"cka": "CKA", "raw_cka": "raw CKA"}
COLUMN_NAMES |= {"r2": "R²", "spearman": "Spearman correlation"}
COLUMN_NAMES |= {"ece": "ECE", "nie": "NIE", "kl": "KL divergence"}
_LEADING = {BINARY: "auroc", MULTICLASS: "balanced_accuracy", CONTINUOUS: "r2"}
BASELINES = {"text": "wording alone", "logprob": "log-probability alone"}
GOALS = {"to_true": "false to true", "to_false": "true to false", "both": "both"}


def name_of(metric: str) -> str:
    """Spell a metric or a stored column for a reader."""
    return COLUMN_NAMES.get(metric, metric.replace("_", " ").replace("auroc", "AUROC"))


def lead_metric(result: xr.Dataset) -> str:
    """Return the metric on which claims about a result's kind of target rest."""
    return _LEADING[target_kind(result.attrs)]


def shown_metric(result: xr.Dataset, asked: str) -> str:
    """Return the metric that was asked for, or the leading one for a default that it lacks."""
    is_default = asked in ("accuracy", "auroc") and asked not in np.ravel(result["metric"])
    return lead_metric(result) if is_default else asked


def chance(cells: xr.Dataset) -> Any:
    """Return the score of a probe that knows nothing; results of version 0.1.0 do not hold it."""
    return cells["null_value"].to_numpy() if "null_value" in cells else np.float64(0.5)


def level(result: xr.Dataset) -> str:
    """Spell the confidence level."""
    return f"{100 * float(result['confidence_level'].min()):g}%"


def method_of(attributes: Mapping[str, Any]) -> str:
    """Spell the probing method that a result's attributes record, if any."""
    parameters = attributes.get("parameters", {})
    method, pool = str(parameters.get("method") or "").replace("_", "-"), parameters.get("pool")
    return f"{pool}-pooled {method}".strip() if pool else method


def target_of(result: xr.Dataset) -> str:
    """Return the column that a result is about."""
    return str(result.attrs.get("parameters", {}).get("target", "label"))


def about_target(result: xr.Dataset, words: str, label: str = "") -> str:
    """Put a result's target into the braces of ``words``; or return ``label`` if it is that."""
    target = target_of(result)
    return label if target == "label" else words.format(target)


def datasets_of(result: xr.Dataset) -> str:
    """Name a result's data sets as their union."""
    return "+".join(result.attrs.get("datasets", ()))


def subject(result: xr.Dataset) -> str:
    """Name a result by its data sets, and by its target if that is not the label."""
    return datasets_of(result) + about_target(result, " ({})")


class Names(NamedTuple):
    """The user's own words for what a result is about."""

    #: The column that holds the target; empty if it is only the label.
    column: str
    #: By the target's value. Numbers have none.
    classes: tuple[str, ...]
    is_truth: bool = False

    @property
    def concept(self) -> str:
        """The target, as a sentence names it."""
        return f"'{self.column}'" if self.column else "truth" if self.is_truth else "the label"

    @property
    def opening(self) -> str:
        """The target at the start of a sentence, with its classes if it has two of its own."""
        if not self.column:
            return self.concept.capitalize()
        has_words = len(self.classes) == 2 and self.classes != ("0", "1")
        return self.concept + f" ({' or '.join(self.classes[::-1])})" * has_words

    def of_class(self, value: int) -> str:
        """Name a class so that it can be read alone."""
        if self.column:
            return f"{self.column} = {self.classes[value]}"
        return f"label = {self.classes[value] if self.is_truth else value}"


_PLAIN = Names("", ("false", "true"))


def names_of(result: xr.Dataset) -> Names:
    """Return what a result's target and its classes are called."""
    if (target := target_of(result)) != "label":
        words = () if target_kind(result.attrs) == CONTINUOUS else ("0", "1")
        return Names(target, tuple(result.attrs["parameters"].get("class_names", words)))
    return label_names(result)


def label_names(result: xr.Dataset) -> Names:
    """Return what the column ``label`` and its classes are called."""
    if own := result.attrs.get("label_names"):
        is_plain = own["column"] == "label" and own["classes"] == ["0", "1"]
        return _PLAIN if is_plain else Names(own["column"], tuple(own["classes"]))
    # The label of the text that `activations.likely` writes is not truth, but is set beside it.
    datasets = set(result.attrs.get("datasets", ())) - {"likely"}
    return _PLAIN._replace(is_truth=bool(datasets) and datasets <= _builtin())


@cache
def _builtin() -> set[str]:
    return set(builtin_files(".csv"))
