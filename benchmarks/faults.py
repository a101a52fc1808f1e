"""Kill writers, fill their disk, damage stores and break servers, and count what comes of it.

    python benchmarks/faults.py [--kills 20] [--trials 100] [--small-disk FOLDER] [--no-model]

Prints a Markdown table. The exit status is 1 if any trial lost a committed row or gave a wrong
number. A folder given as --small-disk, such as a tmpfs of 32 MB, is filled to the brim; without
one, a limit on the size of files stands in for a full disk.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from probestats import stores
from probestats.core.schema import header, table_of
from probestats.stores import StoreError
from probestats.stores.backends import local, remote
from probestats.stores.io import checkpoint_writer
from probestats.stores.io.open_store import read_store
from probestats.stores.io.row_writer import StoreWriter, chunk_spans

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import serving

ROWS, OLD_ROWS = 1100, 300
FAILURE = "LOST OR WRONG"
PROCESSES = multiprocessing.get_context("forkserver")
Tell = Callable[[int], object]


@cache
def truth() -> xr.Dataset:
    """Return two data sets whose border lies inside a chunk."""
    rng, rows = np.random.default_rng(0), np.arange(ROWS)
    table = {
        "text": [f"statement {row}" for row in rows],
        "label": rng.integers(2, size=ROWS),
        "dataset": np.where(rows < OLD_ROWS, "old", "new"),
        "logprob": rng.normal(size=ROWS),
    }
    return stores.from_arrays(rng.normal(size=(ROWS, 3, 64)), pd.DataFrame(table), model="test")


def old() -> xr.Dataset:
    """Return the first data set."""
    return truth().isel(statement=slice(OLD_ROWS))


def fill(path: Path, tell: Tell) -> None:
    """Write or resume as extraction does, but with no model, so that all the time is writing."""
    x, table = truth()["activations"].to_numpy(), table_of(truth())
    with local.locked(path):
        if path.exists():
            writer = StoreWriter(path)
            known = writer.table["logprob"].reindex(table.index)
            writer.plan(table.assign(logprob=known))
        else:
            planned = table.assign(logprob=np.nan)
            shape: dict[str, Any] = {"layers": range(3), "width": 64, "attributes": truth().attrs}
            writer = StoreWriter.create(path, planned, **shape)
        for rows in chunk_spans(writer.committed, len(writer.table)):
            writer.append(x[rows], {"logprob": table["logprob"].to_numpy()[rows]})
            tell(rows.stop)


def extract(path: Path, tell: Tell, token: str = "last") -> None:
    """Run the real thing, on a tiny random model."""
    import tiny_models

    from probestats import activations
    from probestats.activations.extraction import job

    job._MOST_TOKENS = 1500  # Several commits, each of which ends inside a chunk.
    model, tokenizer = tiny_models.model("llama"), tiny_models.tokenizer()
    table = table_of(truth()).drop(columns="logprob")
    activations.extract(model, table, path, tokenizer=tokenizer, token=token, progress=False)


def answer(path: Path, tell: Tell) -> None:
    """Fill in outcomes, and save them after each step."""
    planned = xr.Dataset({"p_true": ("row", np.full(6, np.nan))}, attrs=header("outcomes"))
    with checkpoint_writer.filling(
        path, planned.assign_attrs(job="test"), overwrite=False
    ) as writer:
        for row in np.flatnonzero(np.isnan(writer.data["p_true"])):
            writer.data["p_true"][row] = row / 10
            writer.save(complete=False)
            tell(row + 1)


def merge(path: Path, tell: Tell) -> None:
    """Merge the two data sets, over an older store."""
    stores.merge([old(), truth().isel(statement=slice(OLD_ROWS, None))], path, overwrite=True)


#: The operation, and what it finds at its path.
OPERATIONS: dict[str, tuple[Callable[[Path, Tell], object], Callable[..., object] | None]] = {
    "creation": (fill, None),
    "append": (fill, stores.save),
    "merge": (merge, stores.save),
    "save": (lambda path, _: stores.save(truth(), path, overwrite=True), stores.save),
    "pack": (lambda path, _: stores.pack(truth(), path, overwrite=True), stores.pack),
    "add-columns": (
        lambda path, _: stores.add_columns(path, {"label": 1 - old()["label"]}, overwrite=True),
        stores.save,
    ),
    "outcomes": (answer, None),
    "extract": (extract, None),
    "tokens": (lambda path, tell: extract(path, tell, "all"), None),
}


def child(name: str, path: Path, pipe: Connection, file_limit: int | None) -> None:
    """Run an operation, and report its start, each commit, and its end."""
    truth()
    if file_limit is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    pipe.send(0)
    pipe.recv()
    try:
        OPERATIONS[name][0](path, pipe.send)
        pipe.send("done")
    except (OSError, StoreError) as error:
        pipe.send(type(error).__name__)


class Run:
    """An operation in a process of its own."""

    def __init__(self, name: str, path: Path, file_limit: int | None = None) -> None:
        self.pipe, theirs = PROCESSES.Pipe()
        self.process = PROCESSES.Process(target=child, args=(name, path, theirs, file_limit))
        self.process.start()
        theirs.close()
        self.messages = [self.pipe.recv()]

    def start(self) -> Run:
        """Let it begin; it has finished its imports."""
        self.started = time.monotonic()
        self.pipe.send("go")
        return self

    def wait(self) -> str | None:
        """Return how it ended; None if it never said."""
        try:
            while True:
                self.messages.append(self.pipe.recv())
                self.ended = time.monotonic()
        except (EOFError, ConnectionResetError):
            self.process.join()
        return self.messages[-1] if isinstance(self.messages[-1], str) else None

    @property
    def acknowledged(self) -> int:
        """The rows that it has reported as committed."""
        return max(message for message in self.messages if not isinstance(message, str))


@contextmanager
def prepared(name: str, room: Path | None = None) -> Iterator[Path]:
    """Yield the path of an operation, with what it expects to find there."""
    with tempfile.TemporaryDirectory(dir=room) as directory:
        path = Path(directory) / ("store.zip" if name == "pack" else "store.zarr")
        if prepare := OPERATIONS[name][1]:
            prepare(old(), path)
        yield path


@cache
def undisturbed(name: str) -> tuple[xr.Dataset, float]:
    """Return what an operation writes, and how long it takes."""
    with prepared(name) as path:
        run = Run(name, path).start()
        if run.wait() != "done":
            raise SystemExit(f"{name} fails even when it is left alone: {run.messages}")
        return stores.open_store(path).load(), run.ended - run.started


def judge(name: str, path: Path, acknowledged: int) -> str:
    """Say what an interruption left, and that running again ends as an undisturbed run does."""
    wanted, had_old = undisturbed(name)[0], OPERATIONS[name][1] is not None
    left = path if path.exists() else path.with_name(f".{path.name}.replaced")
    if not left.exists():
        sound, state = not had_old and not acknowledged, "nothing yet"
    else:
        stored, committed = read_store(left)
        committed = int(stored["p_true"].count()) if committed is None else committed
        rows = {"row" if name == "outcomes" else "statement": slice(committed)}
        if "token" in stored.dims:
            rows["token"] = slice(int(stored["n_tokens"][:committed].sum()))
        is_old = had_old and stored.sizes == old().sizes and stored.equals(old())
        sound = is_old or stored.isel(rows).equals(wanted.isel(rows))
        sound &= committed >= max(acknowledged, OLD_ROWS * had_old)
        sound &= not stores.verify(left).damage
        try:
            opened = stores.open_store(path)
            sound &= is_old or opened.equals(wanted)
            state = "old store" if is_old else "new store"
        except StoreError:
            state = "refused as unfinished"
    sound &= Run(name, path).start().wait() == "done" and stores.open_store(path).equals(wanted)
    sound &= bool(stores.verify(path)) and list(path.parent.iterdir()) == [path]
    return state if sound else FAILURE


def kill(name: str, rng: np.random.Generator) -> str | None:
    """Send signal 9 at a uniformly random moment; None if it came too late."""
    delay = rng.uniform(0, undisturbed(name)[1])
    with prepared(name) as path:
        run = Run(name, path).start()
        time.sleep(delay)
        run.process.kill()
        if run.wait() is not None:
            return None
        killed = run.process.exitcode == -signal.SIGKILL
        return judge(name, path, run.acknowledged) if killed else FAILURE


def full_disk(name: str, rng: np.random.Generator, disk: Path | None) -> str | None:
    """Leave a random amount of room; None if it was enough."""
    room = int(np.exp(rng.uniform(np.log(200), np.log(2e6))))
    with prepared(name, disk) as path, tempfile.TemporaryFile(dir=disk) as ballast:
        if disk is not None:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(disk).free - room)
        run = Run(name, path, None if disk else room).start()
        ending = run.wait()
        ballast.close()
        state = judge(name, path, run.acknowledged)
        return (
            FAILURE if ending is None else None if ending == "done" and state != FAILURE else state
        )


def two_writers(rng: np.random.Generator) -> str | None:
    """Start a second append while the first runs; None if they did not meet."""
    delay = rng.uniform(0, undisturbed("append")[1] / 2)
    with prepared("append") as path:
        first, second = Run("append", path), Run("append", path)
        first.start()
        time.sleep(delay)
        endings = {second.start().wait(), first.wait()}
        if not (endings <= {"done", "StoreError"} and stores.open_store(path).equals(truth())):
            return FAILURE
        return "one refused" if len(endings) == 2 else None


def reading(location: Path | str, named: list[str]) -> str:
    """Read everything; an error, and `verify`, must name the files that were harmed."""
    try:
        return "read correctly" if stores.open_store(location).identical(truth()) else FAILURE
    except StoreError as error:
        if not named:
            return "refused"
        damage = "\n".join(stores.verify(location).damage)
        in_error = any(key in str(error) for key in named)
        in_verdict = all(key in damage for key in named)
        return "refused by name" if in_error and in_verdict else FAILURE


def flipped(content: bytes, rng: np.random.Generator, start: int = 0) -> bytes:
    """Flip one bit."""
    changed = bytearray(content)
    changed[rng.integers(start, len(content))] ^= 1 << int(rng.integers(8))
    return bytes(changed)


def harms(store: Path, packed: Path, rng: np.random.Generator) -> dict[str, Callable[[], str]]:
    """Return the ways to damage a finished store. Each puts the files back afterwards."""
    chunks = sorted(file for file in store.glob("*/c/**/*") if file.is_file())
    big, root = [file for file in chunks if "activations" in file.parts], store / "zarr.json"

    def harm(files: list[Path], change: Callable[..., list[bytes | None]]) -> str:
        originals = [file.read_bytes() for file in files]
        for file, content in zip(files, change(*originals), strict=True):
            file.unlink() if content is None else file.write_bytes(content)
        named = [file.relative_to(store).as_posix() for file in files if file in chunks]
        outcome = reading(packed if files == [packed] else store, named)
        for file, content in zip(files, originals, strict=True):
            file.write_bytes(content)
        return outcome

    def some(files: list[Path], n: int = 1) -> list[Path]:
        return [files[i] for i in rng.choice(len(files), n, replace=False)]

    def edited(**attributes: Any) -> Callable[[bytes], list[bytes | None]]:
        return lambda raw: [json.dumps({**json.loads(raw), "attributes": attributes}).encode()]

    return {
        "Flipped bit in a chunk": lambda: harm(some(chunks), lambda c: [flipped(c, rng)]),
        "Flipped bit in `zarr.json`": lambda: harm([root], lambda c: [flipped(c, rng)]),
        "Flipped bit in a zip": lambda: harm([packed], lambda c: [flipped(c, rng)]),
        "Flipped bit in a zip's directory": lambda: harm(
            [packed], lambda c: [flipped(c, rng, c.index(b"PK\x01\x02"))]
        ),
        "Deleted chunk": lambda: harm(some(chunks), lambda _: [None]),
        "Truncated chunk": lambda: harm(some(chunks), lambda c: [c[: rng.integers(len(c))]]),
        "Truncated zip": lambda: harm([packed], lambda c: [c[: rng.integers(len(c))]]),
        "Two chunks swapped": lambda: harm(some(big, 2), lambda a, b: [b, a]),
        "Newer format version": lambda: harm(
            [root], edited(**truth().attrs | {"format_version": int(rng.integers(3, 100))})
        ),
        "A Zarr group that is not ours": lambda: harm(
            [root], edited(**[{}, {"format": "other"}, {"kind": "activations"}][rng.integers(3)])
        ),
    }


def bad_server(room: Path, fault: int | str, rng: np.random.Generator) -> str | None:
    """Fail from a random request on, once or for good; None if the reader needed fewer."""
    first, length = rng.integers(24), rng.choice([1, 10**6])
    requests = iter(range(10**6))
    with serving(room) as server:
        server.fault = lambda _: fault if first <= next(requests) < first + length else None
        outcome = reading(f"{server.url}/store.{rng.choice(['zarr', 'zip'])}", [])
    return outcome if next(requests) > first else None


def main() -> None:
    """Run every kind of trial until it has struck as often as asked."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, help="for each operation")
    parser.add_argument("--trials", type=int, default=100, help="for each kind of damage")
    parser.add_argument("--small-disk", type=Path)
    parser.add_argument("--no-model", action="store_true", help="leave out what needs torch")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > 2**30:
        parser.error("--small-disk is filled to the brim, so it may hold 1 GB at most.")
    names = [
        name for name in OPERATIONS if not (options.no_model and name in ("extract", "tokens"))
    ]
    os.environ |= {"OMP_NUM_THREADS": "1", "no_proxy": "127.0.0.1"}
    # Packages load their names lazily, so each child would import the modules behind them anew.
    used = (stores.from_arrays, stores.add_columns, stores.merge, stores.pack, StoreWriter)
    model = ["probestats.activations.extraction.job", "transformers.models.llama.modeling_llama"]
    # xarray imports Dask, if it is there, for the first Dataset of each process.
    common = [*(one.__module__ for one in used), remote.__name__, "dask.array"]
    PROCESSES.set_forkserver_preload(common if options.no_model else common + model)
    remote._PAUSES = (0.0,) * len(remote._PAUSES)
    rng, few = np.random.default_rng(options.seed), -(-options.kills // 4)
    tally: dict[str, Counter[str]] = defaultdict(Counter)

    def repeat(fault: str, times: int, trial: Callable[..., str | None], *arguments: Any) -> None:
        goal = tally[fault].total() + times
        while tally[fault].total() < goal:
            tally[fault].update(filter(None, [trial(*arguments)]))
        print(f"{fault}: {dict(tally[fault])}", file=sys.stderr, flush=True)

    for name in names:
        repeat(f"`kill -9` during {name}", options.kills, kill, name, rng)
    for name in names:
        repeat("Full disk", few, full_disk, name, rng, options.small_disk)
    repeat("Two writers", options.kills, two_writers, rng)
    with prepared("creation") as store:
        stores.pack(stores.save(truth(), store), store.with_suffix(".zip"))
        for fault, trial in harms(store, store.with_suffix(".zip"), rng).items():
            repeat(fault, options.trials, trial)
        faults = {
            "HTTP 404": 404,
            "HTTP 500": 500,
            "Connection dropped": "drop",
            "Answer cut": "cut",
        }
        for fault, answer in faults.items():
            repeat(fault, options.trials, bad_server, store.parent, answer, rng)

    print("| Fault | Trials | Lost or wrong | What followed |\n|---|--:|--:|---|")
    for fault, counts in tally.items():
        followed = ", ".join(
            f"{state} {n}" for state, n in counts.most_common() if state != FAILURE
        )
        print(f"| {fault} | {counts.total()} | {counts[FAILURE]} | {followed} |")
    sys.exit(any(counts[FAILURE] for counts in tally.values()))


if __name__ == "__main__":
    main()
