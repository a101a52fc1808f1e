"""The works that a report's methods cite."""

from __future__ import annotations

import re

#: By the names and the year that the text gives.
_WORKS = {
    ("Belrose et al.", 2023): "LEACE: Perfect linear concept erasure in closed form. "
    "arXiv:2306.03819",
    ("Bürger et al.", 2024): "Truth is Universal: Robust Detection of Lies in LLMs. "
    "arXiv:2407.12831",
    ("Burns et al.", 2022): "Discovering Latent Knowledge in Language Models Without Supervision. "
    "arXiv:2212.03827",
    ("Fieller", 1954): "Some problems in interval estimation. Journal of the Royal Statistical "
    "Society B 16(2), 175-185",
    ("Gurnee and Tegmark", 2024): "Language Models Represent Space and Time. arXiv:2310.02207",
    ("Kadavath et al.", 2022): "Language Models (Mostly) Know What They Know. arXiv:2207.05221",
    ("Kornblith et al.", 2019): "Similarity of neural network representations revisited. "
    "arXiv:1905.00414",
    ("Marks and Tegmark", 2023): "The Geometry of Truth. arXiv:2310.06824",
    ("Panickssery et al.", 2023): "Steering Llama 2 via Contrastive Activation Addition. "
    "arXiv:2312.06681",
    ("Zou and Donner", 2008): "Construction of confidence limits about effect measures: a general "
    "approach. Statistics in Medicine 27, 1693-1702",
}


def cited_in(text: str) -> list[str]:
    """List the works that a text cites, as "Names (year)" or as "(Names, year)"."""
    return [
        f"{names} ({year}). {work}."
        for (names, year), work in _WORKS.items()
        if re.search(rf"{re.escape(names)}('s)?(, | \(){year}", text)
    ]
