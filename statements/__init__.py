"""Built-in sets of statements and of questions, and tolerant readers for your own."""

from .loading import builtin_names, load
from .questions import load_questions

__all__ = ["builtin_names", "load", "load_questions"]
