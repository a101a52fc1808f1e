"""Figures and the HTML report. Nothing here computes a statistic."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names

if TYPE_CHECKING:
    from .export.table import table
    from .figures.causal.plot_dose_response import plot_dose_response
    from .figures.causal.plot_effects import plot_effects
    from .figures.causal.plot_patching import plot_patching
    from .figures.causal.plot_side_effects import plot_side_effects
    from .figures.geometry.plot_alignment import plot_alignment
    from .figures.geometry.plot_cosine import plot_cosine
    from .figures.geometry.plot_decomposition import plot_decomposition
    from .figures.geometry.plot_pca import plot_pca
    from .figures.geometry.plot_similarity import plot_similarity
    from .figures.knowledge.plot_p_ik import plot_p_ik
    from .figures.knowledge.plot_reliability import plot_reliability
    from .figures.knowledge.plot_risk_coverage import plot_risk_coverage
    from .figures.plot_forest import plot_forest
    from .figures.probes.plot_heads import plot_heads
    from .figures.probes.plot_predictions import plot_predictions
    from .figures.probes.plot_probe import plot_probe
    from .figures.probes.plot_roc import plot_roc
    from .figures.probes.plot_transfer import plot_transfer
    from .page.write import write
else:
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "plot_alignment",
    "plot_cosine",
    "plot_decomposition",
    "plot_dose_response",
    "plot_effects",
    "plot_forest",
    "plot_heads",
    "plot_p_ik",
    "plot_patching",
    "plot_pca",
    "plot_predictions",
    "plot_probe",
    "plot_reliability",
    "plot_risk_coverage",
    "plot_roc",
    "plot_side_effects",
    "plot_similarity",
    "plot_transfer",
    "table",
    "write",
]
