"""Statistics on stored activations. Needs no model and no torch."""

from ..stores.result import summary
from .applying import apply_probe
from .auditing.running import audit
from .auditing.simulation import simulate
from .auditing.worlds import World
from .causal import effects
from .comparing import compare
from .components import pca
from .cosines import alignment, cosine
from .decomposing import decompose
from .erasing import erase
from .estimators import CCSProbe, LDAProbe, LinearProbe, LogisticProbe, MassMeanProbe, TTPDProbe
from .planning import power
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
    "compare",
    "cosine",
    "decompose",
    "effects",
    "erase",
    "few_shot",
    "pca",
    "power",
    "probe",
    "simulate",
    "summary",
    "transfer",
]
