"""Time the extraction of every token, the probes of all heads, and a probe on a million tokens."""

import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import xarray as xr
from extraction import BATCHES, REPEATS, TOLERANCE, Bench, largest_gap
from joblib import Parallel, delayed
from resampling import MeanDifference
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, permutation_test_score
from timing import CACHE, SMALL_MODEL, Line, timed

from probestats import activations, analysis, statements, stores
from probestats.core.schema import header
from probestats.core.table import as_table
from probestats.core.text.conversations import Message, conversations_of
from probestats.stores.io.row_writer import StoreWriter, chunk_spans

LAYERS = [9, 19, 29]
N_HEAD_ROWS, PERMUTATIONS, TIMED_PERMUTATIONS, TIMED_HEADS = 600, 1000, 100, 8
N_TOKENS, LENGTH, WIDTH, MOST_GROWTH = (100_000, 1_000_000), 100, 576, 13


def lines() -> Iterator[Line]:
    """Measure all three."""
    yield extraction()
    yield heads()
    yield growth()


def extraction() -> Line:
    """Every token of the replies in the built-in chats, against sorted batches with hooks."""
    bench, table = Bench(), statements.load("chats")
    chats = [chat for chat in conversations_of(table) if chat]
    with tempfile.TemporaryDirectory() as folder:
        options = {"token": "all", "layers": LAYERS, "logprob": False, "progress": False}
        run = partial(activations.extract, bench.model, tokenizer=bench.tokenizer, **options)
        run = partial(run, path=Path(folder, "store"), overwrite=True)
        run(table.head(8))
        ours, store = timed(partial(run, table), REPEATS)
        values = store["activations"].to_numpy()
        # The baseline is told where the replies are, which spares it the search.
        places = np.split(
            store["token_position"].to_numpy(), np.cumsum(store["n_tokens"].values)[:-1]
        )
        plain = partial(plain_tokens, bench, Path(folder, "plain.npy"))
        size = min(BATCHES, key=lambda n: timed(partial(plain, chats[:100], places, n))[0])
        theirs, expected = timed(partial(plain, chats, places, size), REPEATS)
    gap = largest_gap(values, expected)
    work, baseline = "Extraction of every token of chats", "Sorted by length, no head"
    return Line(work, baseline, theirs, ours, 1.5, gap, TOLERANCE)


def plain_tokens(
    bench: Bench, path: Path, chats: list[list[Message]], places: list[np.ndarray], size: int
) -> np.ndarray:
    """Run padded batches with hooks, and save the (token, layer, feature) values at ``places``."""
    ids = bench.tokenizer.apply_chat_template(chats, return_dict=True)["input_ids"]
    order, by_row, states = np.argsort([len(own) for own in ids], kind="stable"), {}, []
    blocks = (bench.model.model.layers[layer] for layer in LAYERS)
    handles = [one.register_forward_hook(lambda _, __, out: states.append(out)) for one in blocks]
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        inputs = bench.tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt")
        with torch.inference_mode():
            bench.model.model(**inputs, use_cache=False)
        for number, row in enumerate(rows):
            by_row[row] = torch.stack([one[number, places[row]] for one in states], dim=1).numpy()
        states.clear()
    for handle in handles:
        handle.remove()
    values = np.concatenate([by_row[row] for row in range(len(ids))])
    np.save(path, values)
    return values


def heads() -> Line:
    """The whole of `probe` on every head, against scikit-learn's permutation test of each."""
    table = statements.load("cities").head(N_HEAD_ROWS)
    path = CACHE / "heads.zarr"
    store = activations.extract(SMALL_MODEL, table, path, site="heads", progress=False).load()
    ours, result = timed(partial(analysis.probe, store, n_resamples=PERMUTATIONS, baselines=False))
    x = store["activations"].to_numpy().reshape(len(table), -1, store.attrs["head_width"])
    y, folds = table["label"].to_numpy(), PredefinedSplit(result["fold"].to_numpy())
    picked = np.linspace(0, x.shape[1] - 1, TIMED_HEADS).astype(int)
    some = [np.ascontiguousarray(x[:, head] - x[:, head].mean(axis=0)) for head in picked]
    test = partial(permutation_test_score, MeanDifference(), y=y, cv=folds, scoring="roc_auc")
    with Parallel(2) as parallel:
        parallel(delayed(test)(own, n_permutations=1) for own in some)
        jobs = [delayed(test)(own, n_permutations=TIMED_PERMUTATIONS) for own in some]
        seconds = timed(partial(parallel, jobs))[0]
    theirs = seconds * x.shape[1] / TIMED_HEADS * (PERMUTATIONS + 1) / (TIMED_PERMUTATIONS + 1)
    predict = partial(
        cross_val_predict, MeanDifference(), y=y, cv=folds, method="decision_function"
    )
    expected = [roc_auc_score(y, predict(own)) for own in some]
    gap = np.abs(result["estimate"].sel(metric="auroc").to_numpy().ravel()[picked] - expected).max()
    work = f"Probes of {x.shape[1]} heads, with permutation tests"
    return Line(work, "`permutation_test_score` for each, on 2 cores", theirs, ours, 100, gap, 1e-4)


def growth() -> Line:
    """A mass-mean probe on ten times the tokens, from disk, against 13 times its time on few."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        paths = [Path(folder, str(size)) for size in N_TOKENS]
        probes = [
            partial(analysis.probe, write_tokens(*pair))
            for pair in zip(paths, N_TOKENS, strict=True)
        ]
        few, many = (timed(probe, 3)[0] for probe in probes)
    baseline = f"{MOST_GROWTH} times its time on {N_TOKENS[0]:,}"
    return Line(f"Mass-mean probe on {N_TOKENS[1]:,} tokens", baseline, MOST_GROWTH * few, many, 1)


def write_tokens(path: Path, n_tokens: int) -> xr.Dataset:
    """Write one layer of noise with a faint direction, in rows of equal length."""
    rng, rows = np.random.default_rng(0), np.arange(n_tokens // LENGTH)
    columns = {"text": [f"reply {row}" for row in rows], "label": rows % 2, "group": rows // 2}
    table = as_table(pd.DataFrame(columns)).assign(n_tokens=LENGTH)
    tokens = pd.DataFrame({"token_position": np.tile(np.arange(LENGTH), len(rows))})
    layout = {"layers": [0], "width": WIDTH, "attributes": header("tokens"), "tokens": tokens}
    writer = StoreWriter.create(path, table, **layout)
    for span in chunk_spans(writer.committed, len(writer.table)):
        x = rng.standard_normal((len(rows[span]) * LENGTH, 1, WIDTH), dtype=np.float32)
        x[:, 0, 0] += 0.3 * np.repeat(rows[span] % 2, LENGTH)
        writer.append(x, {})
    return stores.open_store(path)
