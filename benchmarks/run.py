"""Time each fast path beside its baseline, check that the answers agree, and print the table.

`make bench` runs this with lmprobe and nnsight installed. docs/performance.md has the method.
"""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import commands
import extraction
import interventions
import resampling
import ridge
import sampling
import similarity
import steering
import tokens
import transformers
from timing import CACHE, SMALL_MODEL, Line, machine, publish

from probestats import activations, statements, stores
from probestats.activations.runtime.products import onednn_sizes

MODEL, LAYER, N_ROWS = "HuggingFaceTB/SmolLM2-1.7B-Instruct", 12, 1500
PARTS = ("resampling", "ridge", "similarity", "commands", "interventions", "sampling", "steering")
PARTS += ("tokens", "extraction")


def resampling_lines(
    path: str | None, layer: int, measure: Callable[..., Iterator[Line]], column: str
) -> Iterator[Line]:
    """Measure on a store's first rows; without one, on cities and their first negations."""
    if path is None:
        path = CACHE / f"layer{layer}.zarr"
        table = statements.load(["cities", "neg_cities"]).head(N_ROWS)
        activations.extract(
            MODEL, table, path, layers=layer, device="cpu"
        )  # Resumes, if it is there.
    store = stores.open_store(path, finished_only=True).isel(statement=slice(N_ROWS))
    x = store["activations"].sel(layer=layer).to_numpy()
    print(f"Resampling {x.shape} from {store.attrs['model']}, layer {layer}", file=sys.stderr)
    yield from measure(x, store[column].to_numpy())


def main() -> None:
    """Run the parts that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--store", help=f"activations to resample; by default extracted to {CACHE}")
    parser.add_argument("--layer", type=int, default=LAYER)
    parser.add_argument("--demo", type=Path, help="the demo's store, if you have it")
    parser.add_argument("--statements", default="cities", help="what to extract")
    models = parser.add_argument_group("for interventions, sampling, steering and extraction")
    models.add_argument("--model", default=SMALL_MODEL, help="a model of the Llama family")
    models.add_argument("--device", default="cpu")
    parser.add_argument("--peers", default=CACHE / "peers", help="where lmprobe and nnsight are")
    options = parser.parse_args()
    sys.path.append(str(options.peers))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    subject = options.model, options.device
    parts = {
        "resampling": resampling_lines(options.store, options.layer, resampling.lines, "label"),
        "ridge": resampling_lines(options.store, options.layer, ridge.lines, "logprob"),
        "commands": commands.lines(options.demo),
        "interventions": interventions.lines(*subject),
        "sampling": sampling.lines(*subject),
        "steering": steering.lines(*subject),
        "tokens": tokens.lines(),
        "similarity": similarity.lines(options.demo),
        "extraction": extraction.lines(options.statements, *subject),
    }
    print(machine("numpy", "scipy", "scikit-learn", "torch", "transformers"))
    print(f"oneDNN is used for products of {' or '.join(onednn_sizes()) or 'no'} rows.\n")
    publish(itertools.chain(*(lines for name, lines in parts.items() if name in options.only)))


if __name__ == "__main__":
    main()
