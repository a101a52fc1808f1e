"""Figures and the HTML report. Nothing here computes a statistic."""

from .causal_figures import plot_dose_response, plot_effects, plot_patching
from .figures import (
    plot_alignment,
    plot_cosine,
    plot_decomposition,
    plot_pca,
    plot_probe,
    plot_transfer,
)
from .knowledge_figures import plot_p_ik, plot_reliability, plot_risk_coverage
from .page import write

__all__ = [
    "plot_alignment",
    "plot_cosine",
    "plot_decomposition",
    "plot_dose_response",
    "plot_effects",
    "plot_p_ik",
    "plot_patching",
    "plot_pca",
    "plot_probe",
    "plot_reliability",
    "plot_risk_coverage",
    "plot_transfer",
    "write",
]
