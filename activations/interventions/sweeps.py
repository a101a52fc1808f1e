"""Run the steps of a sweep, with its progress and its checkpoints."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...core.progress import progress_bar
from ...stores.io.checkpoint_writer import OutcomeWriter

#: How many (statement, condition) cells a step fills, and the function that fills them.
Step = tuple[int, Callable[[], None]]


def run_steps(
    what: str, steps: Sequence[Step], total: int, writer: OutcomeWriter, show: bool
) -> None:
    """Run the steps that are left of ``total`` cells, and save now and then."""
    done = total - sum(size for size, _ in steps)
    with progress_bar(what, total, done=done, show=show) as advance:
        for size, step in steps:
            step()
            advance(size)
            writer.checkpoint()
