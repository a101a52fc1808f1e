"""Import a package's public names when they are first used, so a command loads only its own."""

import ast
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return a package's ``__getattr__`` and ``__dir__``.

    They make the relative imports that its ``__init__`` lists under ``if TYPE_CHECKING``.
    """
    module = sys.modules[package]
    homes = {
        alias.name: "." * node.level + (node.module or "")
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }

    def load(name: str) -> Any:
        if name not in module.__all__:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        vars(module)[name] = getattr(import_module(homes[name], package), name)
        return vars(module)[name]

    return load, lambda: sorted({*vars(module), *module.__all__})
