"""The kinds of target, and the built-in probing methods: their names, and what each can do.

The analyses, the study files, the command line's help and the report all read this table. It
imports nothing heavy, so that ``--help`` stays fast; the estimators are in `analysis.estimators`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import ProbestatsError

#: The kinds of target: two classes, more than two, and numbers.
KINDS = BINARY, MULTICLASS, CONTINUOUS = "binary", "multiclass", "continuous"


@dataclass(frozen=True)
class Traits:
    """What a probing method is called, what it needs, and what it can do."""

    #: As it is given to ``method=`` and recorded in results.
    name: str
    #: The name of its scikit-learn class.
    estimator: str
    #: A few words for the help.
    summary: str
    #: It can work on a few features at a time, so a layer need not fit in memory.
    streams: bool = False
    #: Its direction has no penalty, so the bootstrap gives true intervals for the direction.
    unbiased_direction: bool = False
    #: Its direction is a smooth function of the rows, so a jackknife gives it a confidence cone.
    has_cone: bool = False
    #: The default number of resamples. Methods that are refitted for each one get fewer.
    n_resamples: int = 200
    #: The default number of probes that `transfer` fits to shuffled labels.
    n_shuffles: int = 100
    #: It must be trained on affirmative and negated statements together.
    needs_negations: bool = False
    #: It must be trained on contrast pairs: two statements of which exactly one is true.
    needs_pairs: bool = False
    #: What it is fitted to in a store of tokens: each row's "mean", "each" token, or nothing.
    on_tokens: str = ""
    #: The kinds of target that it can be fitted to.
    kinds: tuple[str, ...] = (BINARY,)


METHODS = {
    traits.name: traits
    for traits in (
        Traits(
            "mass_mean",
            "MassMeanProbe",
            "the difference of the class means",
            streams=True,
            unbiased_direction=True,
            has_cone=True,
            n_resamples=1000,
            on_tokens="mean",
            kinds=(BINARY, MULTICLASS),
        ),
        Traits(
            "lda",
            "LDAProbe",
            "mass-mean corrected for the covariance",
            has_cone=True,
            kinds=(BINARY, MULTICLASS),
        ),
        Traits(
            "logistic",
            "LogisticProbe",
            "ridge logistic regression",
            has_cone=True,
            on_tokens="each",
            kinds=(BINARY, MULTICLASS),
        ),
        Traits("ccs", "CCSProbe", "contrast-consistent search", needs_pairs=True),
        Traits("ttpd", "TTPDProbe", "truth and polarity directions", needs_negations=True),
    )
}
#: What a continuous target gets in the place of mass-mean, the default.
RIDGE = Traits(
    "ridge", "RidgeProbe", "ridge regression, for numbers", n_resamples=1000, kinds=(CONTINUOUS,)
)
ALL_METHODS = METHODS | {RIDGE.name: RIDGE}


def describe_methods() -> str:
    """List the methods in words, for help texts."""
    return "; ".join(f"{name}, {traits.summary}" for name, traits in ALL_METHODS.items())


def target_kind(attributes: Mapping[Any, Any]) -> str:
    """Return the kind of target that the attributes of a result, or of a saved probe, record."""
    return str(attributes.get("parameters", {}).get("kind", BINARY))


def require_binary(attributes: Mapping[Any, Any], what: str) -> None:
    """Refuse a result or a saved probe whose target is not two classes."""
    if (kind := target_kind(attributes)) != BINARY:
        raise ProbestatsError(f"{what} needs a probe for two classes, and this one is {kind}.")
