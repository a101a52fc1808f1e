"""Rewrite the example store that the package ships: ``python docs/scripts/example_store.py``."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from probestats import activations, statements, stores
from probestats.statements.builtin.example_store import EXAMPLE

MODEL, REVISION = "HuggingFaceTB/SmolLM2-360M-Instruct", "a10cc1512eabd3dde888204e902eca88bddb4951"
LAYERS = [8, 14, 20]
GROUPS = {"cities": 20, "sp_en_trans": 16, "element_symb": 14}
STEPS_PER_DEVIATION = 32


def sample(topic: str, n_groups: int) -> pd.DataFrame:
    """Draw whole groups of a topic, with their negations."""
    table = statements.load([topic, f"neg_{topic}"])
    chosen = np.random.default_rng(0).choice(sorted(set(table["group"])), n_groups, replace=False)
    columns = ["text", "label", "dataset", "group", "topic", "negated"]
    return table.loc[table["group"].isin(chosen), columns]


def rounded(store: xr.Dataset) -> xr.Dataset:
    """Round each feature to a power of two that suits its spread, so that zeros compress away.

    This halves the file, like float16, but also keeps a feature whose mean dwarfs its spread.
    """
    x, datasets = store["activations"].to_numpy(), store["dataset"].to_numpy()
    spread = np.sqrt(np.mean([x[datasets == name].var(axis=0) for name in np.unique(datasets)], 0))
    step = 2 ** np.floor(np.log2(spread / STEPS_PER_DEVIATION))
    note = f"to at most 1/{STEPS_PER_DEVIATION} of each feature's deviation within data sets"
    values = store["activations"].copy(data=np.round(x / step) * step)
    return store.assign(activations=values).assign_attrs(rounded=note)


if __name__ == "__main__":
    table = pd.concat([sample(*entry) for entry in GROUPS.items()], ignore_index=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "exact.zarr")
        exact = activations.extract(
            MODEL, table, path, layers=LAYERS, logprob=True, revision=REVISION, device="cpu"
        )
        stores.pack(rounded(exact.load()), EXAMPLE, overwrite=True)
    print(f"{EXAMPLE.name}: {len(table)} statements, {EXAMPLE.stat().st_size / 1e6:.2f} MB")
