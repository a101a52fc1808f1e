"""Which checks there are, how many trials each gets, and where it runs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ....core.methods import CONTINUOUS, MULTICLASS
from ..steered_population import SteeredPopulation
from ..store_sampling import Real
from ..store_world import StoreWorld
from ..target_population import TargetPopulation
from ..worlds import HELD_OUT, WORLDS
from . import (
    causal,
    geometry,
    knowledge,
    monitor,
    outcomes,
    probes,
    rare_groups,
    similarity,
    targets,
    tokens,
    transfer,
)
from .batch import Batch

_CLOSED_FORM, _REFITTED, _SLOWEST = 400, 200, 100
#: Where the truth is a mean over the other trials of a batch, no batch may be smaller.
_AVERAGED = 50
_DOZEN = ("dozen-pairs", "dozen-fours", "dozen-nested")
#: Worlds that mix several hardships. The cheaper checks run in all of them.
_MIXED = ("loose-uneven", "twenty-nested", *HELD_OUT)
_LAYERED = (
    *("confounded", "clustered", "noise", "tiny", "twins"),
    *("uneven", "crossed", "rare", "separable", *_DOZEN, *_MIXED),
)
_FEW = ("tiny", "heavy-clustered", "pairs", "separable", *_DOZEN[:2])
#: The mixed worlds of the costlier checks, and of the costliest.
_THREE, _ONE = ("near-copies", "loose-uneven", "tight-uneven"), ("strong-pairs",)
_ANSWERED = (
    *("noise", "tiny", "weak", "heavy-clustered"),
    *("crossed", "rare", "separable", _DOZEN[0], *_THREE),
)
_FORECAST = (
    *("noise", "weak", "tiny", "large", "heavy-clustered"),
    *("uneven", "crossed", "rare-clustered", "separable", _DOZEN[0], *_MIXED),
)
# CCS needs each statement's negation in its group.
_PAIRED = ("noise", "heavy-clustered", "pairs", "twins", "uneven", "crossed", _DOZEN[0], *_ONE)
_NARROW = ("tiny", "heavy-clustered", "dozen-nested", "loose-uneven", "near-copies", "skewed-rows")
_MONITORED = (
    *("tiny", "pairs", "heavy-clustered", "nested", "uneven", "rare-clustered"),
    *("near-copies", "tight-uneven", "strong-pairs"),
)
_TARGETED = (
    *("tiny", "dozen-fours", "heavy-clustered", "loose-uneven"),
    *("near-copies", "skewed-rows", "strong-pairs", "tight-uneven"),
)
# In a dozen groups, one of three classes is mostly so rare that the product warns.
_CLASSED = ("tiny", "twenty-nested", *_TARGETED[2:])


def _has(design: str) -> Callable[[StoreWorld], bool]:
    return lambda world: bool(world.datasets(design))


def _has_negations(world: StoreWorld) -> bool:
    rows = world.table["dataset"].isin(world.datasets("twins"))
    return bool(world.table["negated"][rows].nunique() == 2)


def _any_store(world: StoreWorld) -> bool:
    return True


@dataclass(frozen=True)
class Check:
    """A function that runs a batch of trials, which share their statements, folds and resamples."""

    run: Callable[[Batch], None]
    #: The method that its cells are summed up under, unless `_METHODS` names another.
    method: str
    trials: int = _CLOSED_FORM
    worlds: Sequence[str] = tuple(WORLDS)
    batch_size: int = 20
    #: Whether an ordinary store can serve it; None if it needs more than activations and labels.
    serves: Callable[[StoreWorld], bool] | None = _any_store
    #: It reads a second column, which differs between the trials that a store gives.
    needs_own_table: bool = False
    #: Its truth is a mean over the trials of a batch.
    averages: bool = False
    #: The trials on a store, if its wider activations make it too slow for all of them.
    store_trials: int | None = None
    #: The kind of store that serves it, "tokens", "heads" or "steering", if that is no ordinary
    #: one, or a kind of target other than binary; and the most groups that it is run with there.
    needs: str | None = None
    most_groups: float = math.inf

    def runs_on(self, real: Real | SteeredPopulation) -> bool:
        """Say whether samples from a real store can serve it."""
        if isinstance(real, StoreWorld):
            return self.serves is not None and self.serves(real)
        if isinstance(real, SteeredPopulation):
            return self.needs == "steering"
        if isinstance(real, TargetPopulation):
            return self.needs == real.kind and real.n_groups <= self.most_groups
        kind = "heads" if real.n_heads else "tokens"
        return self.needs == kind and real.n_groups <= self.most_groups

    def method_of(self, quantity: str) -> str:
        """Name the method that one of its quantities is summed up under."""
        name = quantity.partition(",")[0]
        return _METHODS.get(self.method, {}).get(name, self.method)


def _transfer(
    method: str,
    trials: int,
    worlds: Sequence[str],
    paired: bool = False,
    most_groups: float = math.inf,
) -> Check:
    def serves(world: StoreWorld) -> bool:
        if world.n_groups > most_groups:
            return False
        return not paired or (_has_negations(world) and "topic1" in world.datasets("transfer"))

    run = partial(transfer.check_transfer, method=method)
    return Check(run, "Transfer", trials, worlds, _AVERAGED, serves, averages=True)


def _refitted(method: str, worlds: Sequence[str], paired: bool = False) -> Check:
    run = partial(probes.check_refitted, method=method)
    check = Check(run, _AUROC, _REFITTED, worlds)
    return replace(check, serves=_has_negations, store_trials=_SLOWEST) if paired else check


def _targeted(
    run: Callable[..., None], kind: str, trials: int, worlds: Sequence[str], **options: str
) -> Check:
    """Make the check of a kind of target. Each batch simulates its own population."""
    method = "Continuous targets" if kind == CONTINUOUS else "Many classes"
    averages = run is targets.check_target_transfer
    run = partial(run, kind=kind, **options)
    return Check(run, method, trials, worlds, _SLOWEST, None, averages=averages, needs=kind)


_AUROC, _ACCURACY, _DIRECTIONS = "Probe AUROC", "Probe accuracy", "Directions and cones"
_PAIRS, _MANY, _COSINES = "Paired differences", "Many layers", "Cosines and lengths"
_EFFECTS, _SCORES = "Interventions", "Scores of probabilities"
_MONITORS, _TOKENS = "Monitors", "Probes on tokens"
#: Within a check's own method, the quantities that belong to another.
_METHODS = {
    _TOKENS: {"recall": _MONITORS}
    | dict.fromkeys(("accuracy difference", "auroc difference"), _PAIRS),
    _AUROC: dict.fromkeys(
        ("accuracy", "accuracy at chance", "balanced_accuracy", "balanced_accuracy at chance"),
        _ACCURACY,
    )
    | dict.fromkeys(("features", "cone"), _DIRECTIONS),
    _MANY: dict.fromkeys(("accuracy difference", "auroc difference"), _PAIRS),
    _PAIRS: dict.fromkeys(("accuracy", "accuracy erased"), _ACCURACY)
    | dict.fromkeys(("auroc", "auroc erased"), _AUROC)
    | {"brier": _SCORES},
    _COSINES: dict.fromkeys(
        ("accuracy held out", "auroc held out", "test of held-out auroc"), "Transfer"
    ),
    _SCORES: dict.fromkeys(
        ("ece", "rms", "miscalibration", "discrimination", "test by ece", "test by rms"),
        "Calibration errors",
    ),
}

CHECKS = {
    "mass_mean": Check(probes.check_mass_mean, _AUROC),
    "logistic": _refitted("logistic", tuple(WORLDS)),
    "lda": _refitted("lda", tuple(WORLDS)),
    "ttpd": _refitted("ttpd", _LAYERED, paired=True),
    "ccs": _refitted("ccs", _PAIRED, paired=True),
    "cones": Check(
        probes.check_cones, _DIRECTIONS, _REFITTED, (*_FEW, *_THREE), _AVERAGED, averages=True
    ),
    "layers": Check(
        probes.check_layers, _MANY, worlds=_LAYERED, serves=lambda world: len(world.layers) > 3
    ),
    "many_layers": Check(
        probes.check_many_layers,
        _MANY,
        worlds=("noise", "tiny", "rare", "skewed-rows"),
        batch_size=4,
        serves=None,
    ),
    "compare": Check(probes.check_comparison, _PAIRS, _REFITTED, _LAYERED),
    "failing_groups": Check(
        rare_groups.check_failing_groups,
        _PAIRS,
        worlds=("tiny", "clustered", "pairs", "separable", *_DOZEN[:2], *_MIXED),
        batch_size=_CLOSED_FORM,
        serves=None,
    ),
    "erase": Check(
        probes.check_erasure, _PAIRS, _REFITTED, serves=_has("features"), needs_own_table=True
    ),
    "transfer": _transfer("mass_mean", _CLOSED_FORM, tuple(WORLDS)),
    "transfer_logistic": _transfer("logistic", _REFITTED, (*_FEW, *_THREE, *_ONE)),
    "transfer_lda": _transfer("lda", _REFITTED, (*_FEW, *_THREE, *_ONE)),
    "transfer_ttpd": _transfer("ttpd", _SLOWEST, (*_FEW[1:], *_ONE), paired=True),
    "transfer_ccs": _transfer("ccs", _SLOWEST, (*_FEW[1:], *_ONE), paired=True, most_groups=40),
    "pca": Check(geometry.check_components, "PCA"),
    "cosine": Check(geometry.check_cosine, _COSINES, serves=_has("features"), needs_own_table=True),
    "alignment": Check(geometry.check_alignment, _COSINES, serves=_has("twins")),
    "decompose": Check(
        geometry.check_decomposition,
        _COSINES,
        batch_size=_AVERAGED,
        serves=lambda world: _has("shared")(world) and _has_negations(world),
        averages=True,
    ),
    "similarity": Check(
        similarity.check_similarity,
        "Similarity of layers",
        worlds=(
            *("noise", "tiny", "spike", "heavy-clustered", "uneven"),
            *("crossed", "rare", "separable", *_DOZEN, *_MIXED),
        ),
        batch_size=50,
        serves=lambda world: len(world.layers) > 1,
    ),
    "effects": Check(causal.check_effects, _EFFECTS, worlds=_ANSWERED, batch_size=50, serves=None),
    "rare_effects": Check(
        rare_groups.check_rare_effects,
        _EFFECTS,
        worlds=("separable", "pairs", *_DOZEN[:2], *_THREE),
        serves=None,
    ),
    "outcomes": Check(
        outcomes.check_outcomes,
        "Steering any outcome",
        worlds=(
            "tiny",
            "heavy-clustered",
            *_DOZEN[:2],
            "loose-uneven",
            "near-copies",
            "skewed-rows",
        ),
        batch_size=50,
        serves=None,
        needs="steering",
    ),
    "patching": Check(
        causal.check_patching,
        _EFFECTS,
        worlds=("tiny", "clustered", "heavy-clustered", "uneven", "crossed", _DOZEN[0], *_THREE),
        serves=None,
    ),
    "calibration": Check(knowledge.check_calibration, _SCORES, worlds=_FORECAST),
    "predictors": Check(
        knowledge.check_predictors, _PAIRS, worlds=_FORECAST[1:], batch_size=100, serves=None
    ),
    "p_ik": Check(
        knowledge.check_p_ik,
        "P(IK)",
        _REFITTED,
        ("noise", "tiny", "heavy-clustered", "separable", *_THREE),
        serves=lambda world: _has("twins")(world) and len(world.layers) > 1,
        store_trials=_SLOWEST,
    ),
    "monitor": Check(
        monitor.check_monitor,
        _MONITORS,
        worlds=_MONITORED,
        batch_size=100,
        serves=None,
        needs="tokens",
    ),
    "monitor_tied": Check(
        partial(monitor.check_monitor, tied=True),
        _MONITORS,
        worlds=("tiny", "pairs", "heavy-clustered", "near-copies"),
        batch_size=100,
        serves=None,
        needs="tokens",
    ),
    "tokens": Check(
        partial(tokens.check_tokens, method="mass_mean", variants=("max", "last", "spans", "mean")),
        _TOKENS,
        _REFITTED,
        _NARROW,
        _AVERAGED,
        serves=None,
        needs="tokens",
    ),
    "tokens_logistic": Check(
        partial(tokens.check_tokens, method="logistic", variants=("mean",)),
        _TOKENS,
        _SLOWEST,
        ("tiny", "dozen-nested", "skewed-rows"),
        _AVERAGED,
        serves=None,
        needs="tokens",
        most_groups=40,
    ),
    "heads": Check(
        tokens.check_heads,
        "Many heads",
        _SLOWEST,
        ("tiny", "dozen-nested", "near-copies", "skewed-rows"),
        _AVERAGED,
        serves=None,
        needs="heads",
    ),
    "ridge": _targeted(targets.check_target, CONTINUOUS, _REFITTED, _TARGETED, method="ridge"),
    "ridge_layers": _targeted(targets.check_target_layers, CONTINUOUS, _SLOWEST, _TARGETED[1::2]),
    "ridge_split": _targeted(targets.check_target_split, CONTINUOUS, _REFITTED, _TARGETED[1::2]),
    "ridge_transfer": _targeted(
        targets.check_target_transfer, CONTINUOUS, _SLOWEST, _TARGETED[::2]
    ),
    **{
        f"classes_{method}": _targeted(targets.check_target, MULTICLASS, *run, method=method)
        for method, run in (
            ("mass_mean", (_REFITTED, _CLASSED)),
            ("lda", (_SLOWEST, _CLASSED[::2])),
            ("logistic", (_SLOWEST, _CLASSED[::2])),
        )
    },
    "classes_layers": _targeted(targets.check_target_layers, MULTICLASS, _SLOWEST, _CLASSED[1::2]),
    "classes_split": _targeted(targets.check_target_split, MULTICLASS, _REFITTED, _CLASSED[1::2]),
    "classes_transfer": _targeted(
        targets.check_target_transfer, MULTICLASS, _SLOWEST, _CLASSED[::2]
    ),
    "power": Check(
        probes.check_power,
        "Planning",
        worlds=("noise", "pairs", "clustered", "heavy-clustered", "near-copies", *_ONE),
        batch_size=100,
        serves=lambda world: world.n_groups >= 40,
        averages=True,
    ),
}
