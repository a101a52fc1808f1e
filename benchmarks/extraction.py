"""Time extraction against plain batches, lmprobe and nnsight.

Every side has its model loaded and warm, and is timed from text to the last token's activations
of all layers, on disk.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pandas as pd
import torch
from timing import SMALL_MODEL, Line, load_model, timed
from transformers import AutoTokenizer

from probestats import activations, statements
from probestats.activations.runtime import products

TOLERANCE, REPEATS = 1e-4, 2
PAPERS_BATCH, BATCHES = 25, (12, 25, 50, 100, 200, 400)
#: From a batch of texts to its (statement, layer, feature) activations.
Reader = Callable[[list[str]], torch.Tensor]


class Bench:
    """The model, and the two ways to run it without another library."""

    def __init__(self, name: str = SMALL_MODEL, device: str = "cpu") -> None:
        self.model = load_model(name, device)
        self.tokenizer = AutoTokenizer.from_pretrained(name, padding_side="right")

    def ours(self, table: pd.DataFrame) -> tuple[float, np.ndarray]:
        """Time the whole of `extract`, with its checks, fingerprint and compression."""
        with tempfile.TemporaryDirectory() as folder:
            run = partial(
                activations.extract,
                self.model,
                path=Path(folder, "store"),
                tokenizer=self.tokenizer,
                logprob=False,
                overwrite=True,
                progress=False,
            )
            run(table.head(8))
            seconds, store = timed(partial(run, table), REPEATS)
            return seconds, store["activations"].to_numpy()

    def hooks(self, texts: list[str], *, head: bool) -> torch.Tensor:
        """Read one batch with forward hooks."""
        inputs = self.tokenizer(texts, padding=True, return_tensors="pt").to(self.model.device)
        states = []
        last = (torch.arange(len(texts)), inputs["attention_mask"].sum(dim=1) - 1)
        handles = [
            block.register_forward_hook(lambda _, __, hidden: states.append(hidden[last]))
            for block in self.model.model.layers
        ]
        with torch.inference_mode():
            (self.model if head else self.model.model)(**inputs, use_cache=False)
        for handle in handles:
            handle.remove()
        return torch.stack(states, dim=1).cpu()

    def batched(self, read: Reader, texts: list[str], *, tuned: bool) -> tuple[float, np.ndarray]:
        """Time batches of 25 in the file's order; or sorted by length, at the fastest size."""
        size = PAPERS_BATCH
        read(texts[:size])
        if tuned:
            typical = sorted(texts, key=self._length)[len(texts) // 2 :]
            size = min(BATCHES, key=lambda n: self._time_per_token(read, typical[:n]))

        def run(folder: str) -> np.ndarray:
            lengths = map(len, self.tokenizer(texts).input_ids)
            order = np.argsort(list(lengths), kind="stable") if tuned else np.arange(len(texts))
            for start in range(0, len(texts), size):
                values = read([texts[row] for row in order[start : start + size]])
                np.save(Path(folder, f"{start:09}.npy"), values.numpy())
            return order

        with tempfile.TemporaryDirectory() as folder:
            seconds, order = timed(partial(run, folder), REPEATS)
            saved = np.concatenate([np.load(path) for path in sorted(Path(folder).iterdir())])
        return seconds, saved[np.argsort(order)]

    def _length(self, text: str) -> int:
        return len(self.tokenizer.encode(text))

    def _time_per_token(self, read: Reader, texts: list[str]) -> float:
        return timed(partial(read, texts))[0] / sum(map(self._length, texts))


def lines(source: str, model: str, device: str) -> Iterator[Line]:
    """Measure free text, and then ``source`` against each baseline."""
    bench, table = Bench(model, device), pd.DataFrame({"text": free_text()})
    ours, values = bench.ours(table)
    yield from _against_plain(bench, "free text", table["text"].tolist(), ours, values, 1.6)

    table, name = statements.load(source), Path(source).stem
    ours, values = bench.ours(table)
    yield from _against_plain(bench, name, table["text"].tolist(), ours, values, None)
    # The libraries come last, because importing nnsight patches others.
    baselines = [
        ("The paper's way", lambda: partial(bench.hooks, head=True), False, 6),
    ]
    if (model, device) == (SMALL_MODEL, "cpu"):
        baselines += [
            ("lmprobe, sorted by length", _lmprobe, True, 3),
            ("nnsight, sorted by length, no head", _nnsight, True, 3.5),
        ]
    for baseline, make, tuned, target in baselines:
        theirs, expected = bench.batched(make(), table["text"].tolist(), tuned=tuned)
        gap = largest_gap(values, expected)
        yield Line(f"Extraction of {name}", baseline, theirs, ours, target, gap, TOLERANCE)


def _against_plain(
    bench: Bench, name: str, texts: list[str], ours: float, values: np.ndarray, target: float | None
) -> Iterator[Line]:
    """Set our time against sorted batches, with and without our kernel, and against the peak."""
    work, headless = f"Extraction of {name}", partial(bench.hooks, head=False)
    on_cpu = bench.model.device.type == "cpu"
    if target is not None or not on_cpu:
        theirs, expected = bench.batched(headless, texts, tuned=True)
        gap = largest_gap(values, expected)
        yield Line(work, "Sorted by length, no head", theirs, ours, target, gap, TOLERANCE)
    if not on_cpu:
        return
    with products.fast_products(bench.model):
        theirs, expected = bench.batched(headless, texts, tuned=True)
    baseline = "Sorted by length, no head, given our kernel"
    yield Line(work, baseline, theirs, ours, None, largest_gap(values, expected), TOLERANCE)
    ids = bench.tokenizer(texts).input_ids
    prefixes = {tuple(own[: k + 1]) for own in ids for k in range(len(own))}
    weights = sum(p.numel() for p in bench.model.model.layers.parameters() if p.ndim == 2)
    peak = peak_speed()
    baseline = f"Its products alone, at the peak of {peak / 1e9:.0f} GFLOP/s"
    yield Line(work, baseline, 2 * weights * len(prefixes) / peak, ours)


@cache
def peak_speed(size: int = 2048) -> float:
    """Return the operations a second of the faster kernel, on a large float32 product."""
    x = torch.ones(size, size)
    kernels = [
        torch.nn.functional.linear,
        *[products.onednn] * torch.backends.mkldnn.is_available(),
    ]
    return 2 * size**3 / min(timed(partial(kernel, x, x), 10)[0] for kernel in kernels)


def free_text() -> list[str]:
    """Shuffle the plain sentences of the language reference that comes with Python."""
    prose = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,()-]{30,200}\.(?= [A-Z])", prose)))
    return np.random.default_rng(0).permutation(sentences).tolist()


def _lmprobe() -> Reader:
    """Use the call beneath lmprobe's cache, which spares it its files; it always runs the head."""
    from lmprobe.extraction import ActivationExtractor

    extractor = ActivationExtractor(SMALL_MODEL, device="cpu", layers="all", backend="local")
    extractor.tokenizer.padding_side = "right"
    layers = extractor.layer_indices

    def read(texts: list[str]) -> torch.Tensor:
        hidden, mask = extractor.extract_batch(texts, layers)
        return hidden[torch.arange(len(texts)), mask.sum(dim=1) - 1].unflatten(1, (len(layers), -1))

    return read


def _nnsight() -> Reader:
    import nnsight

    model = nnsight.TransformersModel(
        SMALL_MODEL, task="text-generation", dispatch=True, dtype=torch.float32, device="cpu"
    )
    model.tokenizer.padding_side = "left"

    def read(texts: list[str]) -> torch.Tensor:
        states = []
        with torch.no_grad(), model.trace(texts, use_cache=False) as tracer:
            for block in model.model.layers:
                states.append(block.output[:, -1].clone())
            tracer.stop()
        return torch.stack(states, dim=1)

    return read


def largest_gap(values: np.ndarray, expected: np.ndarray) -> float:
    """Return the largest distance between two activations, as a share of their length."""
    distances = np.linalg.norm(values - expected, axis=-1)
    return float((distances / np.linalg.norm(expected, axis=-1)).max())
