"""Judge the claims on the studies' folders, and rewrite docs/findings.csv and its page.

For example: python docs/scripts/findings.py --truth FOLDER --knowledge FOLDER --chats FOLDER
A study that is not named keeps its rows.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from claim import Claim
from findings_page import DOCS, write_page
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
    parser = argparse.ArgumentParser(description=__doc__)
    for study in STUDIES:
        parser.add_argument(f"--{study}", type=Path, metavar="FOLDER")
    folders = vars(parser.parse_args())
    # The studies' reports carry the caveats.
    warnings.simplefilter("ignore", stores.ProbestatsWarning)
    path = DOCS / "findings.csv"
    kept = pd.read_csv(path)
    parts = [
        pd.DataFrame(cells(folders[study], claims)).assign(study=study)
        if folders[study]
        else kept[kept["study"] == study]
        for study, claims in STUDIES.items()
    ]
    table = pd.concat(part for part in parts if len(part)).reindex(columns=kept.columns)
    table.to_csv(path, index=False, float_format="%.6g")
    write_page()
