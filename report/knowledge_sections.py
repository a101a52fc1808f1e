"""The report's sections on calibration and self-knowledge."""

from .parts import Builder

BUILDERS: dict[str, Builder] = {}
