"""Judge the papers' claims on the folders of the three studies, and write docs/findings.csv.

Usage: python docs/scripts/findings.py TRUTH_FOLDER KNOWLEDGE_FOLDER CHATS_FOLDER
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from claim import Claim
from knowledge_claims import knowledge_claims
from truth_claims import chat_claims, truth_claims

from probestats import stores

Claims = Callable[[Path, Path | None], Iterator[Claim]]
STUDIES: dict[str, Claims] = {
    "truth": truth_claims,
    "knowledge": knowledge_claims,
    "chats": chat_claims,
}


def width(model: Path) -> int:
    """Return the width of a model's activations, by which the models are put in order."""
    return max(stores.open_store(path).sizes.get("feature", 0) for path in model.glob("*.zarr"))


def cells(folder: Path, claims: Claims) -> Iterator[dict[str, Any]]:
    """Yield each claim's row for each model of a study, the smallest model first."""
    models = sorted((path.parent for path in folder.glob("*/analysis.txt")), key=width)
    for model, smaller in zip(models, [None, *models], strict=False):
        yield from ({"model": model.name, **claim.row()} for claim in claims(model, smaller))


if __name__ == "__main__":
    if len(sys.argv) != 1 + len(STUDIES):
        sys.exit(__doc__)
    # The studies' reports carry the caveats.
    warnings.simplefilter("ignore", stores.ProbestatsWarning)
    table = pd.DataFrame(
        {"study": study, **row}
        for (study, claims), folder in zip(STUDIES.items(), sys.argv[1:], strict=True)
        for row in cells(Path(folder), claims)
    )
    table.to_csv(Path(__file__).parents[1] / "findings.csv", index=False, float_format="%.6g")
