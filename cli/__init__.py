"""The command line. Heavy imports wait until a command runs, so that ``--help`` is instant."""

from .app import main

__all__ = ["main"]
