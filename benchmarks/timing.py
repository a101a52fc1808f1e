"""What the benchmarks share: timing, checks of agreement, and the table."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from joblib import cpu_count

T = TypeVar("T")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "probestats-bench")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADER = (
    "| Work | Baseline | Its time | Ours | Ratio | Target | Met | Answers differ by |\n"
    "|---|---|--:|--:|--:|--:|---|--:|"
)


@dataclass(frozen=True)
class Line:
    """One row of the table. Times are in seconds, and ``target`` is the least ratio wanted."""

    work: str
    baseline: str
    theirs: float
    ours: float
    target: float | None = None
    gap: float | None = None
    tolerance: float = 0.0

    def __str__(self) -> str:
        ratio = self.theirs / self.ours
        verdict = ("", "")
        if self.target is not None:
            verdict = f"{self.target:g}", "yes" if ratio >= self.target else "**no**"
        cells = (
            *(self.work, self.baseline, f"{self.theirs:.3g} s", f"{self.ours:.3g} s"),
            *(f"{ratio:.3g}", *verdict),
            "" if self.gap is None else f"{self.gap:.0e}" if self.gap else "0",
        )
        return f"| {' | '.join(cells)} |"


def load_model(name: str, device: str) -> Any:
    """Load a language model in float32."""
    from transformers import AutoModelForCausalLM  # The benchmarks of analyses do without it.

    return AutoModelForCausalLM.from_pretrained(name, dtype="float32").to(device).eval()


def timed(function: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """Return the shortest wall time of some calls, and the last one's value."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - started)
    return min(times), value


def publish(lines: Iterable[Line]) -> None:
    """Print each row as it is measured, and fail at the end if any answers disagreed."""
    print(HEADER, flush=True)
    wrong = []
    for line in lines:
        print(line, flush=True)
        if line.gap is not None and not line.gap <= line.tolerance:
            wrong.append(f"{line.work}, {line.baseline}: more than {line.tolerance:g} apart.")
    if wrong:
        raise SystemExit("\n".join(["The answers disagree.", *wrong]))


def machine(*libraries: str) -> str:
    """Name the processor and the libraries' versions."""
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in libraries)
    return (
        f"{cpu_count()} cores of {named[1] if named else platform.processor()}; "
        f"Python {platform.python_version()}, {versions}"
    )
