"""Time `analyze` and `info` against the first release, each as a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from subprocess import PIPE, STDOUT

import numpy as np
import scale
from timing import CACHE, Line, timed

from probestats import stores

RELEASE = "d7e4efe"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DEMO_STATEMENTS = ("cities", "neg_cities", "sp_en_trans", "neg_sp_en_trans")
TOLERANCE = 1e-3


def released(folder: Path) -> dict[str, str]:
    """Take the release out of git, and return an environment in which it is the one imported."""
    (folder / "probestats").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x", "-C", folder / "probestats"], input=archive, check=True)
    return {**os.environ, "PYTHONPATH": str(folder)}


def command(environment: dict[str, str] | None, *words: str | Path) -> tuple[str, float]:
    """Run a command; return what it prints, and the peak GB of its largest process."""
    line = [sys.executable, "-m", "probestats.cli", *words]
    process = subprocess.Popen(line, env=environment, stdout=PIPE, stderr=STDOUT, text=True)
    with process.stdout as output:
        printed = output.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(printed)
    return printed, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def analyze_line(name: str, store: Path, folder: Path, release: dict[str, str]) -> Line:
    """Time one `analyze` on each side, and compare the estimates of all results that both have."""
    (theirs, _), (ours, (_, memory)) = (
        timed(partial(command, side, "analyze", store, "-o", folder / place, "--overwrite"))
        for side, place in ((release, "theirs"), (None, "ours"))
    )
    gaps = []
    for path in folder.glob("theirs/results/*.zarr"):
        old, new = map(stores.open_store, (path, folder / "ours" / "results" / path.name))
        gaps.append(np.nanmax(abs(old["estimate"] - new["estimate"]) / (1 + abs(old["estimate"]))))
    work = f"`analyze`, {name}, in {memory:.1f} GB"
    return Line(work, f"Release {RELEASE}", theirs, ours, 2, max(gaps), TOLERANCE)


def lines(demo: Path | None = None) -> Iterator[Line]:
    """Measure on the demo's store, and on a simulated one that is shaped like a 13B study's."""
    if demo is None:
        from probestats import activations

        demo = CACHE / "stores" / f"{Path(DEMO_MODEL).name}.zarr"
        activations.extract(DEMO_MODEL, DEMO_STATEMENTS, demo)  # Resumes, if it is there.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        release = released(folder)
        (theirs, (expected, _)), (ours, (printed, _)) = (
            timed(partial(command, side, "info", demo), 7) for side in (release, None)
        )
        differing = len(set(expected.splitlines()[-4:]) - set(printed.splitlines()))
        yield Line("`info`", f"Release {RELEASE}", theirs, ours, 2.5, differing, 0)
        yield analyze_line("the demo's store", demo, folder, release)
        table = scale.make_table(scale.STUDY_TOPICS, pooled=False)
        shape = scale.STUDY_LAYERS, scale.STUDY_WIDTH
        scale.measured(partial(scale.write_store, folder / "large.zarr", table, *shape))
        yield analyze_line("a 13B-shaped store", folder / "large.zarr", folder, release)
