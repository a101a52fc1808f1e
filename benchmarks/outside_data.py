"""Run a model on the data sets of Marks and Tegmark, and print the figures of docs/measurements.md.

FOLDER holds cities.csv, sp_en_trans.csv and their neg_ twins, as published by Bürger, Hamprecht
and Nadler (github.com/sciai-lab/Truth_is_Universal). Stores go into WORK, and are resumed.
"""

import argparse
from pathlib import Path

import numpy as np
import xarray as xr

from probestats import activations, analysis, statements
from probestats.report.export.long_table import long_table
from probestats.report.export.tables import render

NAMES = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans")
BOTH = ["cities", "neg_cities"]


def print_geometry(store: xr.Dataset, layers: list[int]) -> None:
    """Print each layer's direction length, raw cosine and three transfer AUROCs."""
    direction = analysis.probe(store, datasets="cities", layers=layers, n_resamples=0)["direction"]
    cosines = analysis.alignment(store, datasets=BOTH, layers=layers)["estimate"]
    aurocs = analysis.transfer(store, train=["cities", BOTH], layers=layers)["estimate"]
    cells = (("cities", NAMES[2]), ("cities", NAMES[3]), ("cities+neg_cities", NAMES[3]))
    for layer in layers:
        figures = [
            np.linalg.norm(direction.sel(layer=layer)),
            cosines.sel(layer=layer, metric="raw_cosine", dataset_a=BOTH[0], dataset_b=BOTH[1]),
            *(aurocs.sel(layer=layer, metric="auroc", train=a, test=b) for a, b in cells),
        ]
        print(layer, *(f"{float(value):.3f}" for value in figures))


def main() -> None:
    """Extract, and intervene if asked."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "folder", "work"):
        parser.add_argument(name)
    parser.add_argument("--layers", type=int, nargs="+", required=True)
    parser.add_argument("--intervene", type=int, metavar="LAYER", help="edit it and the five below")
    parser.add_argument("--statements", type=int, default=60)
    parser.add_argument("--controls", type=int, default=99)
    options = parser.parse_args()
    folder, work, layer = Path(options.folder), Path(options.work), options.intervene

    table = statements.load([folder / f"{name}.csv" for name in NAMES], group="city", pair=True)
    needed = options.layers + ([] if layer is None else [layer])
    store = activations.extract(options.model, table, work / "activations.zarr", layers=needed)
    print_geometry(store, options.layers)
    if layer is None:
        return
    words = statements.load(folder / "sp_en_trans.csv")
    directions = {
        method: analysis.probe(
            store, datasets=BOTH, layers=layer, method=method, center="dataset", n_resamples=0
        )
        for method in ("mass_mean", "logistic")
    }
    outcomes = activations.intervene(
        options.model,
        words.head(options.statements),
        work / "outcomes.zarr",
        directions=directions,
        store=store,
        layers=range(layer - 5, layer + 1),
        shots=words.tail(60).groupby("label").head(3),
        controls={"mass_mean": options.controls},
    )
    print(render(long_table(analysis.effects(outcomes).sel(strength=[1])), "table"))


if __name__ == "__main__":
    main()
