"""Built-in sets of statements and of questions, and tolerant readers for your own."""

from .example import example_store
from .loading import builtin_names, load
from .questions import load_questions

__all__ = ["builtin_names", "example_store", "load", "load_questions"]
