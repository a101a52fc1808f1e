"""Run a page of the manual, and check that it shows what its examples print.

A page's Python blocks and ``probestats`` commands run in order, in a folder that has ``docs/`` and
``mine.csv``. A ``text`` block is the output of the block before it, with "…" for what is left out.
A comment on the line before a block changes what happens to it:

    <!-- not run: needs a cluster -->
    <!-- file: study.toml -->
    <!-- recorded: reviews.zarr -->
    <!-- recorded, not run: steered.zarr -->

The tests have only tiny random models. So the store that a recorded block makes is then replaced
by the one that it made with the real model, from ``docs/recorded``. A block that is itself inside
a comment runs too, and can set up what a page takes for granted.

``python docs/scripts/run_page.py docs/PAGE.md`` runs a page with the real models, up to its last
output or figure, and rewrites its recorded stores and its figures. With ``--replay`` it takes the
stores as they are recorded.
"""

from __future__ import annotations

import argparse
import io
import re
import shlex
import shutil
import tempfile
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from probestats import stores
from probestats.cli import main

DOCS = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"(?:^ *<!-- (?P<marker>not run|file|recorded|recorded, not run): (?P<value>[^\n]+?) -->\n+)?"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
FIGURE = re.compile(r"\]\(figures/([\w-]+\.png)\)")
Mode = Literal["test", "record", "replay"]


class PageError(Exception):
    """A page's command failed, or printed something else than the page shows."""


class _Terminal(io.StringIO):
    def isatty(self) -> bool:
        return True


def prepare_folder() -> None:
    """Put into the working directory what every page takes for granted."""
    Path("docs").symlink_to(DOCS)
    reviews = pd.read_csv(DOCS / "reviews.csv")
    mine = {"statement": reviews["review"], "label": reviews["mood"] == "pleased"}
    pd.DataFrame(mine).to_csv("mine.csv", index=False)


def run_page(text: str, name: str, mode: Mode = "test") -> int:
    """Run a page's examples in the working directory, and return how many blocks ran."""
    namespace: dict[str, Any] = {}
    count, printed, wrong = 0, "", []
    for block in BLOCK.finditer(text):
        code, marker = textwrap.dedent(block["code"]), block["marker"] or ""
        skipped = {"test": "not run" in marker, "replay": marker, "record": marker == "not run"}
        if marker == "file":
            Path(block["value"]).write_text(code, encoding="utf-8")
        elif block["language"] == "text" and not marker:
            if not _shows(code, printed):
                wrong.append(f"{name}, line {_line(text, block)}: it prints this:\n{printed}")
        elif block["language"] in ("python", "sh") and not skipped[mode]:
            with redirect_stdout(_Terminal()) as output:
                if block["language"] == "python":
                    # The blank lines make a traceback point into the page.
                    exec(compile("\n" * _line(text, block) + code, name, "exec"), namespace)
                else:
                    _run_commands(code, name)
            count, printed = count + 1, output.getvalue()
        if marker.startswith("recorded"):
            _exchange(Path(block["value"]), Path(name).stem, mode)
    if wrong:
        raise PageError("\n".join(wrong))
    return count


def _line(text: str, block: re.Match[str]) -> int:
    return text.count("\n", 0, block.start("code"))


def _run_commands(code: str, name: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] != ["probestats"]:
            continue
        with redirect_stderr(io.StringIO()) as errors:
            try:
                main(words[1:])
            except SystemExit as stop:
                if stop.code:
                    raise PageError(f"{name}: {line}\n{errors.getvalue()}") from None


def _shows(shown: str, printed: str) -> bool:
    """Compare without regard to white space, so that a page may wrap long lines."""
    pattern = ".*".join(map(re.escape, " ".join(shown.split()).split("…")))
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


def _exchange(store: Path, page: str, mode: Mode) -> None:
    """Record the store that a block has made, or put the recorded one in its place."""
    recorded = DOCS / "recorded" / f"{page}-{store.stem}.zip"
    if mode == "record":
        stores.pack(store, recorded, overwrite=True)
    else:
        shutil.rmtree(store, ignore_errors=True)
        shutil.unpack_archive(recorded, store)


def rewrite(page: Path, mode: Mode) -> None:
    """Run a page up to its last output or figure, and keep the figures that it shows."""
    text = page.read_text(encoding="utf-8")
    outputs = [block for block in BLOCK.finditer(text) if block["language"] == "text"]
    shown = [*(block for block in outputs if not block["marker"]), *FIGURE.finditer(text)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare_folder()
        try:
            run_page(text[: max(match.end() for match in shown)], str(page), mode)
        finally:
            for figure in filter(Path.exists, map(Path, FIGURE.findall(text))):
                shutil.copy(figure, DOCS / "figures")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--replay", action="store_true", help="run no model")
    options = parser.parse_args()
    for page in options.pages:
        rewrite(page.resolve(), "replay" if options.replay else "record")
