"""Everything that runs a model. Needs the ``[extract]`` extra: torch and transformers."""

from importlib.util import find_spec as _find_spec

if _absent := [name for name in ("torch", "transformers", "accelerate") if not _find_spec(name)]:
    raise ModuleNotFoundError(
        f"Running a model needs {', '.join(_absent)}. In a clone of probestats, run: "
        'pip install ".[extract]"',
        name=_absent[0],
    )

from .elicitation.elicit import elicit
from .elicitation.train_head import train_head
from .extraction.extract import extract
from .extraction.import_torch import import_torch
from .extraction.likely import likely
from .interventions.intervene import intervene
from .interventions.patch import patch
from .steering.steer import steer

__all__ = [
    "elicit",
    "extract",
    "import_torch",
    "intervene",
    "likely",
    "patch",
    "steer",
    "train_head",
]
