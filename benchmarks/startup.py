"""Time `probestats --help` against the help of an empty program built on the same library."""

import subprocess
import sys
from pathlib import Path

from timing import machine, timed

REPEATS = 20


def seconds(*command: str | Path) -> float:
    """Return the shortest time in which a command prints its help."""
    return timed(
        lambda: subprocess.run([*command, "--help"], check=True, capture_output=True), REPEATS
    )[0]


def main() -> None:
    """Print both times and their ratio."""
    ours = seconds(Path(sys.executable).with_name("probestats"))
    empty = seconds(sys.executable, "-c", "import typer; typer.run(lambda: None)")
    print(machine("typer"))
    print(f"probestats: {ours:.2f} s; an empty program: {empty:.2f} s; ratio: {ours / empty:.1f}")


if __name__ == "__main__":
    main()
