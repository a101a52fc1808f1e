"""Time CKA between all of 32 layers against loops over pairs, and its growth with the rows."""

import itertools
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from timing import CACHE, Line, timed

from probestats import analysis, stores

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
N_LAYERS, REPEATS, TOLERANCE = 32, 2, 1e-4
#: The rows, layers and features of the large store, and the gigabytes that it is allowed.
LARGE, MEMORY = (100_000, 8, 256), 0.5


def centred_layers(store: xr.Dataset) -> list[np.ndarray]:
    """Return each layer in float32, less its mean."""
    return [x - x.mean(axis=0) for x in store["activations"].to_numpy().swapaxes(0, 1)]


def over_pairs(hsic: Callable[[int, int], float], count: int) -> np.ndarray:
    """Call ``hsic`` once for each unordered pair and each layer with itself, and normalise."""
    products = np.empty((count, count))
    for a, b in itertools.combinations_with_replacement(range(count), 2):
        products[a, b] = products[b, a] = hsic(a, b)
    return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))


def by_covariances(store: xr.Dataset) -> np.ndarray:
    """The plug-in CKA from each pair's cross-covariance, as is usual with many rows."""
    layers = centred_layers(store)
    return over_pairs(lambda a, b: np.square(layers[a].T @ layers[b]).sum(), len(layers))


def by_kept_grams(store: xr.Dataset) -> np.ndarray:
    """The plug-in CKA from Gram matrices that are made once and all kept, with no intervals."""
    grams = [x @ x.T for x in centred_layers(store)]
    return over_pairs(lambda a, b: np.vecdot(grams[a], grams[b]).sum(dtype=float), len(grams))


def all_layers(store: xr.Dataset) -> Iterator[Line]:
    """Time the sides in turn, from activations in memory. Only ours is debiased and bounded."""
    baselines = {
        "A loop over pairs, plug-in only": (by_covariances, 5),
        "The same on Gram matrices made once": (by_kept_grams, None),
    }
    sides = [analysis.similarity, *(function for function, _ in baselines.values())]
    rounds = [[timed(partial(side, store)) for side in sides] for _ in range(REPEATS)]
    ours, *theirs = np.min([[seconds for seconds, _ in own] for own in rounds], axis=0)
    result, *answers = (value for _, value in rounds[0])
    raw = result["estimate"].sel(metric="raw_cka").to_numpy()
    work = f"CKA between all of {store.sizes['layer']} layers, with intervals"
    for (name, (_, target)), seconds, answer in zip(
        baselines.items(), theirs, answers, strict=True
    ):
        yield Line(work, name, seconds, ours, target, np.abs(raw - answer).max(), TOLERANCE)


def growth() -> Line:
    """Time ten times the rows. What is quadratic would take a hundred times as long."""
    rng, rows = np.random.default_rng(0), np.arange(LARGE[0])
    x = rng.standard_normal(LARGE, dtype=np.float32).cumsum(axis=1)
    x += (rows % 2)[:, None, None] * rng.standard_normal(LARGE[1:], dtype=np.float32) / 4
    table = pd.DataFrame({"text": rows.astype(str), "label": rows % 2, "group": rows // 2})
    large = stores.from_arrays(x, table)
    run = partial(analysis.similarity, target="label", memory=MEMORY)
    # With a tenth of the memory, a tenth of the rows goes through temporary files too.
    tenth = large.isel(statement=slice(len(rows) // 10))
    small, _ = timed(partial(run, tenth, memory=MEMORY / 10), REPEATS)
    seconds, _ = timed(partial(run, large))
    tracemalloc.start()
    run(large)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    work = f"CKA and cosines on {len(rows):,} rows, in {peak:.2f} GB"
    return Line(work, f"13 times its time on {len(rows) // 10:,}", 13 * small, seconds, 1)


def lines(path: str | None = None) -> Iterator[Line]:
    """Measure on the cities of a store of 32 layers; without one, they are extracted."""
    if path is None:
        from probestats import activations

        path = str(CACHE / "cities.zarr")
        activations.extract(MODEL, "cities", path, device="cpu")  # Resumes, if it is there.
    store = stores.open_store(path, finished_only=True)
    store = store.isel(statement=store["dataset"] == store["dataset"][0], layer=slice(N_LAYERS))
    with warnings.catch_warnings(action="ignore", category=stores.ProbestatsWarning):
        yield from all_layers(store.load())
    yield growth()
