"""Statistics on stored activations. Needs no model and no torch."""

from ..stores.result import summary
from .applying import apply_probe
from .auditing.running import audit
from .auditing.simulation import simulate
from .auditing.worlds import World
from .bridging import p_ik_alignment
from .calibrating import calibration
from .causal import effects
from .comparing import compare
from .components import pca
from .contexts import context_effects
from .cosines import alignment, cosine
from .decomposing import decompose
from .disagreeing import disagreement
from .erasing import erase
from .estimators import CCSProbe, LDAProbe, LinearProbe, LogisticProbe, MassMeanProbe, TTPDProbe
from .knowing import p_ik
from .planning import power
from .predictors import compare_predictors, self_knowledge
from .probing import probe
from .transferring import transfer
from .unsteered import few_shot

__all__ = [
    "CCSProbe",
    "LDAProbe",
    "LinearProbe",
    "LogisticProbe",
    "MassMeanProbe",
    "TTPDProbe",
    "World",
    "alignment",
    "apply_probe",
    "audit",
    "calibration",
    "compare",
    "compare_predictors",
    "context_effects",
    "cosine",
    "decompose",
    "disagreement",
    "effects",
    "erase",
    "few_shot",
    "p_ik",
    "p_ik_alignment",
    "pca",
    "power",
    "probe",
    "self_knowledge",
    "simulate",
    "summary",
    "transfer",
]
