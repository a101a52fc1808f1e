"""Measure time and peak memory on large simulated stores. docs/performance.md has the method.

Each figure comes from a process of its own. The stores need 4 GB of temporary disk.
"""

import argparse
import contextlib
import io
import multiprocessing
import resource
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import SMALL_MODEL, machine, timed

from probestats import analysis, cli
from probestats.core.schema import header
from probestats.core.table import as_table
from probestats.stores.io.row_writer import StoreWriter, chunk_spans

STUDY_LAYERS, STUDY_WIDTH = 40, 5120
#: Statements per topic; each also has as many negations.
STUDY_TOPICS = (1500, 350, 650)
SIZES, WIDTH = (10_000, 100_000), 1024
SMALL_BUDGET = 0.25


def make_table(topics: tuple[int, ...], *, pooled: bool) -> pd.DataFrame:
    """Return true and false pairs with their negations, as one data set or two per topic."""
    parts, rng = [], np.random.default_rng(0)
    for number, size in enumerate(topics):
        rows, topic = np.arange(size), f"topic{number}"
        for negated in (0, 1):
            columns = {
                "text": [f"Claim {row} of {topic} is {'not ' * negated}so." for row in rows],
                "label": rows % 2 ^ negated,
                "group": [f"{topic} {row // 2}" for row in rows],
                "dataset": "all" if pooled else "neg_" * negated + topic,
                "topic": topic,
                "negated": negated,
                "n_tokens": rng.integers(8, 14, size),
                "logprob": rng.normal(-30, 4, size),
            }
            parts.append(pd.DataFrame(columns))
    return as_table(pd.concat(parts, ignore_index=True))


def write_store(path: Path, table: pd.DataFrame, n_layers: int, width: int) -> None:
    """Write noise with a power-law spectrum, and a direction for each of four columns."""
    rng = np.random.default_rng(0)
    spread = (np.arange(1, width + 1) ** -0.5).astype(np.float32)
    values = table[["label", "negated", "n_tokens", "logprob"]].to_numpy(dtype=np.float32)
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    planted = 0.1 * rng.standard_normal((4, n_layers, width), dtype=np.float32)
    attributes = {**header("activations"), "model": "simulation"}
    writer = StoreWriter.create(
        path, table, layers=range(n_layers), width=width, attributes=attributes
    )
    for rows in chunk_spans(writer.committed, len(writer.table)):
        x = rng.standard_normal((len(values[rows]), n_layers, width), dtype=np.float32)
        writer.append((x + np.tensordot(values[rows], planted, 1)) * spread, {})


def analyze(store: Path, output: Path) -> None:
    """Run the command with its defaults."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["analyze", str(store), "-o", str(output)])
    except SystemExit as stop:
        if stop.code:
            raise


def extract(path: Path, n_rows: int) -> None:
    """Extract with a random model that is wide and otherwise tiny, so that only the rows weigh."""
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    from probestats import activations

    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=16,
        num_hidden_layers=4,
        num_attention_heads=1,
        head_dim=16,
        tie_word_embeddings=True,
    )
    table = pd.DataFrame({"text": [f"The number is {row}." for row in range(n_rows)]})
    model = LlamaForCausalLM(config)
    activations.extract(model, table, path, tokenizer=tokenizer, logprob=False, progress=False)


def measured(function: Callable[[], object], repeats: int = 1) -> tuple[float, float]:
    """Return the seconds that a call takes in a new process, and its peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, function, repeats).result()


def _measure(function: Callable[[], object], repeats: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    seconds = timed(function, repeats)[0]
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def study() -> Iterator[str]:
    """`analyze` on a store shaped like a study of a 13B model, all in one data set."""
    yield "| `analyze` on 5,000 × 40 × 5,120 | Time | Peak memory |\n|---|--:|--:|"  # noqa: RUF001
    with tempfile.TemporaryDirectory() as folder:
        path, table = Path(folder, "store"), make_table(STUDY_TOPICS, pooled=True)
        measured(partial(write_store, path, table, STUDY_LAYERS, STUDY_WIDTH))
        seconds, memory = measured(partial(analyze, path, Path(folder, "report")))
    yield f"| One data set | {seconds / 60:.1f} min | {memory:.2f} GB |"


def growth() -> Iterator[str]:
    """Analyses of one layer, and extraction, at ten times the statements."""
    yield (
        f"| At width {WIDTH:,} | {SIZES[0]:,} rows | {SIZES[1]:,} rows | Growth | Peak memory |\n"
        "|---|--:|--:|--:|--:|"
    )
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(size)) for size in SIZES]
        for path, size in zip(paths, SIZES, strict=True):
            measured(partial(write_store, path, make_table((size // 2,), pooled=False), 1, WIDTH))
        for memory in (None, SMALL_BUDGET):
            for function in (analysis.probe, analysis.cosine, analysis.pca):
                calls = [partial(function, path, memory=memory) for path in paths]
                name = f"`{function.__name__}`" + (f", `memory={memory}`" if memory else "")
                yield _growth(name, *(measured(call, repeats=3) for call in calls))
        calls = [partial(extract, Path(folder, f"extracted{size}"), size) for size in SIZES]
        yield _growth("`extract`, 4 layers", *map(measured, calls))


def steering() -> Iterator[str]:
    """`effects` of a judged outcome at 10 strengths, with ten times the prompts or directions."""
    yield (
        f"| `effects --outcome` | {SIZES[0]:,} rows | {SIZES[1]:,} rows | Growth | Peak memory |\n"
        "|---|--:|--:|--:|--:|"
    )
    for name, prompts in (("One direction", None), ("Directions of 10 prompts each", 10)):
        calls = []
        for size in SIZES:
            prompt, strength = np.divmod(np.arange(size), 10)
            columns = {"text": prompt, "direction": prompt // (prompts or size)}
            columns |= {"strength": strength, "score": np.random.default_rng(0).random(size)}
            calls.append(partial(analysis.effects, pd.DataFrame(columns), outcome="score"))
        yield _growth(name, *map(measured, calls))


def _growth(name: str, small: tuple[float, float], large: tuple[float, float]) -> str:
    return (
        f"| {name} | {small[0]:.1f} s | {large[0]:.1f} s | {large[0] / small[0]:.1f} | "
        f"{small[1]:.2f} to {large[1]:.2f} GB |"
    )


def main() -> None:
    """Print the tables that were asked for."""
    tables = {"study": study, "growth": growth, "steering": steering}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    names = parser.parse_args().only
    print(machine("numpy", "scipy", "zarr"))
    for name in names:
        print()
        for line in tables[name]():
            print(line, flush=True)


if __name__ == "__main__":
    main()
