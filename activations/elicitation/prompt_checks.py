"""Find questions and prompts on which a model would fail for reasons other than ignorance."""

from __future__ import annotations

import pandas as pd
import xarray as xr

from ...core.errors import ProbestatsError, warn
from ...statements.questions.grading import as_number
from ..runtime.models import Model
from .asker import Asker
from .question_plan import QuestionPlan, Task

_LOW_MASS = 0.1
_OFTEN_CUT = 0.25


def check_answers(asker: Asker, plan: QuestionPlan) -> None:
    """Find questions that no sampled answer could get right."""
    tokenizer = asker.model.tokenizer
    written = [task for task in plan.tasks if not task.options]

    def fits(task: Task) -> bool:
        spelled = [f" {answer}" for answer in task.answers if "\n" not in answer]
        lengths = (len(tokenizer.tokenize(answer)) for answer in spelled)
        return any(length <= asker.max_tokens for length in lengths)

    for task in written if asker.grading == "numeric" else ():
        if all(as_number(answer) is None for answer in task.answers):
            raise ProbestatsError(f"{task.name} has no number for an answer. Leave grading= out.")
    if not callable(asker.grading) and (long := [t for t in written if not fits(t)]):
        warn(
            f"{len(long)} questions have no accepted answer of one line and up to "
            f"{asker.max_tokens} tokens, so they may be graded wrong whatever the model knows. "
            f"{long[0].name} is one. Raise max_tokens= (--max-tokens), or shorten the answers."
        )


def check_worked(plan: QuestionPlan) -> None:
    """Refuse shots that have no reasoning to show."""
    if bare := [shot for own in plan.shots.values() for shot in own if not shot.context]:
        raise ProbestatsError(
            f"{bare[0].name} is a shot, and has no context to show as its reasoning. Give worked "
            "steps in a column 'context', or pass shots=0 (--shots 0)."
        )


def warn_of_bad_prompts(store: xr.Dataset, model: Model) -> None:
    """Say if the model seldom gave an allowed answer, or was often cut off."""
    thinks = ""
    if store.attrs["chat"] and "<think>" in str(model.tokenizer.chat_template):
        thinks = (
            " This model may think first. Raise max_thinking= (--max-thinking) for samples, or "
            "turn thinking off, often by --chat-option enable_thinking=false."
        )
    for name in map(str, store.variables):
        if name.startswith("answer_mass") and store[name].dtype.kind == "f":
            by_format = store["format"].to_numpy() if store.attrs["mode"] == "choice" else None
            masses = pd.Series(store[name].to_numpy())
            typical = (
                masses.median() if by_format is None else masses.groupby(by_format).median().min()
            )
            if typical < _LOW_MASS:
                warn(
                    f"The model gives the allowed answers only {typical:.1%} of its probability "
                    f"(median {name}), so it may not follow the prompt. Try more shots, or other "
                    f"templates.{thinks}"
                )
    if "share_cut" in store.variables and (cut := float(store["share_cut"].mean())) > _OFTEN_CUT:
        cause = (
            f"were cut off after {store.attrs['max_tokens']} tokens. Show short answers with "
            "shots= (--shots), or raise max_tokens= (--max-tokens)."
        )
        if store.attrs.get("reasoning"):
            cause = (
                'were cut off, or never wrote "Answer:", and count as wrong. Show worked answers '
                "with shots= (--shots), or raise max_thinking= (--max-thinking)."
            )
        warn(f"{cut:.0%} of the sampled answers {cause}{thinks}")
