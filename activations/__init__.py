"""Everything that runs a model. Needs the ``[extract]`` extra: torch and transformers."""

from importlib.util import find_spec as _find_spec

if _absent := [name for name in ("torch", "transformers", "accelerate") if not _find_spec(name)]:
    raise ModuleNotFoundError(
        f"Running a model needs {', '.join(_absent)}. In a clone of probestats, run: "
        'pip install ".[extract]"',
        name=_absent[0],
    )

from .eliciting import elicit
from .extraction import extract
from .importing import import_torch
from .intervening import intervene
from .patching import patch
from .value_head import train_head
from .writing import likely

__all__ = ["elicit", "extract", "import_torch", "intervene", "likely", "patch", "train_head"]
