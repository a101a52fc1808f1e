"""Set a model up for one run: its chat options, and the rules of a store that it continues."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from ..core.computation import COMPUTATION
from ..core.errors import ProbestatsError
from ..core.schema import json_attributes
from ..core.text.messages import excerpt
from ..stores.backends import local
from ..stores.io.open_store import read_store
from .runtime.models import TODAY, Model

ChatOptions = Mapping[str, Any] | None
_SUPPLIED = ("messages", "add_generation_prompt")


def for_run(
    model: Model, target: Path, overwrite: bool, chat: bool, chat_options: ChatOptions
) -> Model:
    """Return the model as it must run to write ``target``."""
    stored = read_store(target)[0].attrs if local.is_occupied(target) and not overwrite else None
    uncorrected = stored is not None and COMPUTATION not in stored
    options, template = json_attributes(chat_options or {}), str(model.tokenizer.chat_template)
    if options and not chat:
        raise ProbestatsError("chat_options needs chat=True (--chat).")
    for name in options:
        variable = "strftime_now" if name == TODAY else re.escape(name)
        if name in _SUPPLIED or not re.search(rf"\b{variable}\b", template):
            raise ProbestatsError(
                f"The chat template of {model.name} has no option {excerpt(name)}. Leave it out."
            )
    if chat and "strftime_now" in template and not uncorrected:
        earlier = (stored or {}).get("chat_options", {}).get(TODAY)
        options[TODAY] = _day(options.get(TODAY) or earlier or date.today())
    return replace(model, chat_options=options, uncorrected=uncorrected, corrections=set())


def _day(given: object) -> str:
    try:
        return date.fromisoformat(str(given)).isoformat()
    except ValueError:
        raise ProbestatsError(
            f"The chat option {TODAY} must be a date such as 2026-01-31: got {excerpt(given)}."
        ) from None
