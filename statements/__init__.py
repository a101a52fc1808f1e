"""Built-in sets of true and false statements, and a tolerant reader for your own."""

from .loading import builtin_names, load

__all__ = ["builtin_names", "load"]
