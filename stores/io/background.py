"""Write in another thread, so that the model does not wait for compression and commits."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

#: Starts a write, once the one before it has ended. That one's error is raised here.
Submit = Callable[[Callable[[], object]], None]


@contextmanager
def writing_behind() -> Iterator[Submit]:
    """Run writes in order, one at a time. None starts after one has failed.

    The last write ends before the block does, even on Ctrl-C, so the caller's lock covers it.
    """
    with ThreadPoolExecutor(1, "probestats-writer") as thread:
        last: Future[object] = thread.submit(object)

        def submit(write: Callable[[], object]) -> None:
            nonlocal last
            last.result()
            last = thread.submit(write)

        try:
            yield submit
        finally:
            last.result()
