"""Statistics on stored activations. Needs no model and no torch."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

if TYPE_CHECKING:
    from ..core.summary import summary
    from .causal.effects import effects
    from .causal.few_shot import few_shot
    from .estimators import (
        CCSProbe,
        LDAProbe,
        LinearProbe,
        LogisticProbe,
        MassMeanProbe,
        RidgeProbe,
        TTPDProbe,
    )
    from .geometry.alignment import alignment
    from .geometry.cosine import cosine
    from .geometry.decompose import decompose
    from .geometry.pca import pca
    from .geometry.similarity import similarity
    from .knowledge.calibration import calibration
    from .knowledge.compare_predictors import compare_predictors
    from .knowledge.context_effects import context_effects
    from .knowledge.disagreement import disagreement
    from .knowledge.p_ik import p_ik
    from .knowledge.p_ik_alignment import p_ik_alignment
    from .knowledge.self_knowledge import self_knowledge
    from .monitoring.monitor import monitor
    from .probes.apply_probe import apply_probe
    from .probes.compare import compare
    from .probes.erase import erase
    from .probes.probe import probe
    from .probes.transfer import transfer
    from .validation.audit import audit
    from .validation.power import power
    from .validation.simulate import simulate
    from .validation.worlds import World
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "CCSProbe",
    "LDAProbe",
    "LinearProbe",
    "LogisticProbe",
    "MassMeanProbe",
    "RidgeProbe",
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
    "monitor",
    "p_ik",
    "p_ik_alignment",
    "pca",
    "power",
    "probe",
    "self_knowledge",
    "similarity",
    "simulate",
    "summary",
    "transfer",
]
