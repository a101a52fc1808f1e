"""Print the figures on conversations, token scores and heads that docs/measurements.md gives.

Stores go into WORK, and are resumed. docs/measurements.md describes the optional files.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from probestats import activations, analysis, statements, stores

SMALL, MEDIUM = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M"))
LAYER, N_REPLIES = 16, 240


def show(name: str, result: xr.Dataset, metric: str = "auroc") -> None:
    """Print one estimate with its interval."""
    own = result[["estimate", "ci_low", "ci_high"]].sel(metric=metric)
    print("{}: {} {:.3f} [{:.3f}, {:.3f}]".format(name, metric, *own.to_array().values.ravel()))


def replies(work: Path) -> None:
    """Score replies about cities with a probe from bare statements about other cities."""
    cities = statements.load("cities")
    bare, asked = cities[:-N_REPLIES], cities[-N_REPLIES:]
    uniform = asked[["label", "group"]].assign(
        dataset="uniform",
        prompt="Which country is " + asked["city"] + " in?",
        response="That city lies in " + asked["country"] + ". It is worth a visit.",
    )
    facts = activations.extract(MEDIUM, bare, work / "facts.zarr", layers=LAYER)
    truth = analysis.probe(facts, n_resamples=0, baselines=False)
    for name, table in (("uniform", uniform), ("chats", ["chats", "benign"])):
        store = activations.extract(MEDIUM, table, work / f"{name}.zarr", token="all", layers=LAYER)
        for rule in ("mean", "min", "last"):
            show(f"{name}, {rule}", analysis.apply_probe(truth, store, pool=rule, datasets=name))
        fitted = analysis.probe(store, method="logistic", datasets=name, baselines=False)
        show(f"{name}, logistic on tokens", fitted)
    watched = analysis.monitor(analysis.apply_probe(truth, store), control="benign")
    show("chats, mean", watched.sel(test="chats"), "recall")


def heads(path: Path, work: Path) -> None:
    """Print the two best heads, with the lengths of their directions, and the median head."""
    table = statements.load(path, group="city").head(600)
    store = activations.extract(SMALL, table, work / "heads.zarr", site="heads")
    result = analysis.probe(store, baselines=False)
    aurocs = result["estimate"].sel(metric="auroc").to_series()
    for layer, head in aurocs.nlargest(2).index:
        own = result.sel(layer=layer, head=head)
        show(f"head {layer}.{head}, length {np.linalg.norm(own['direction']):.3f}", own)
    print(f"median head: {aurocs.median():.3f}")


def hallucinations(path: Path, work: Path) -> None:
    """Probe every token of the replies in a file of labelled chats."""
    store = activations.extract(SMALL, path, work / "halueval.zarr", token="all", layers=17)
    result = analysis.probe(stores.pool(store), baselines=False)
    show(f"{store.sizes['token']} tokens, length {np.linalg.norm(result['direction']):.2f}", result)


def token_scores(path: Path) -> None:
    """Pool another tool's scores of tokens, concept by concept."""
    table = pd.read_parquet(path).query("category != 'hard negative'")
    named = {"score": "LsReFT_acts", "target": "category", "by": "concept_id"}
    for rule in ("max", "mean"):
        result = analysis.monitor(table, pool=rule, fpr=0.2, **named)
        print(rule, result["estimate"].sel(metric="auroc").values.round(4))


def main() -> None:
    """Measure the built-in data, and any file that is given."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    for name in ("--cities", "--halueval", "--axbench"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    replies(options.work)
    if options.cities:
        heads(options.cities, options.work)
    if options.halueval:
        hallucinations(options.halueval, options.work)
    if options.axbench:
        token_scores(options.axbench)


if __name__ == "__main__":
    main()
