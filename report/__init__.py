"""Figures and the HTML report. Nothing here computes a statistic."""

from .figures import (
    plot_alignment,
    plot_cosine,
    plot_decomposition,
    plot_pca,
    plot_probe,
    plot_transfer,
)
from .page import write

__all__ = [
    "plot_alignment",
    "plot_cosine",
    "plot_decomposition",
    "plot_pca",
    "plot_probe",
    "plot_transfer",
    "write",
]
