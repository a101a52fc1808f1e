"""Score replies with a Python function or a Hugging Face classifier."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
import transformers

from ...core.errors import ProbestatsError, warn
from ...core.progress import Advance
from ...core.text.messages import excerpt, listing
from ..runtime.loading import Loading, choose_device, explained, public_name

JudgeSource = str | os.PathLike[str] | Callable[..., Any]
_BATCH_TOKENS = 2048


class Judge(Protocol):
    """Gives each reply a number, or NaN. ``bounds`` are those of its scores, if it knows them."""

    name: str
    bounds: tuple[float, float] | None

    def score(self, prompts: Sequence[str], replies: Sequence[str], advance: Advance) -> np.ndarray:
        """Score each reply to its prompt, and tell ``advance`` of those that are done."""


def load_judge(
    source: JudgeSource, label: str | None, prompt: bool | None, loading: Loading, *, in_chat: bool
) -> Judge:
    """Return the judge that a name, a pipeline or a function stands for."""
    whole = not in_chat if prompt is None else prompt
    if isinstance(source, str | os.PathLike):
        return Classifier(*_load_classifier(os.path.expanduser(source), loading), label, whole)
    if isinstance(source, transformers.TextClassificationPipeline):
        name = public_name(str(source.model.config.name_or_path), None)[0] or "classifier"
        return Classifier(source.model, source.tokenizer, name, label, whole)
    if not callable(source) or isinstance(source, torch.nn.Module):
        raise ProbestatsError(
            "judge must be a function, a text-classification pipeline, or the name or folder of "
            f"a classifier: got a {type(source).__name__}."
        )
    if label is not None or prompt is not None:
        raise ProbestatsError(
            "judge_label and judge_prompt are for a classifier. A function of (prompt, reply) is "
            "given the prompt."
        )
    return Function(source)


class Function:
    """A function of a reply, or of a prompt and its reply."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = str(getattr(function, "__name__", type(function).__name__))
        self.bounds: tuple[float, float] | None = None
        self._function, self._takes_prompt = function, not _accepts(function, 1)
        if self._takes_prompt and not _accepts(function, 2):
            raise ProbestatsError(
                f"The judge {excerpt(self.name)} must take (reply) or (prompt, reply)."
            )

    def score(self, prompts: Sequence[str], replies: Sequence[str], advance: Advance) -> np.ndarray:
        """Call the function on each reply. One that gives only True and False is bounded."""
        scores = []
        for prompt, reply in zip(prompts, replies, strict=True):
            given = self._function(*(prompt, reply)[not self._takes_prompt :])
            scores.append(self._checked(given, reply))
            advance(1)
        if all(isinstance(score, bool | None) for score in scores):
            self.bounds = (0.0, 1.0)
        return np.array(scores, dtype=float)

    def _checked(self, given: Any, reply: str) -> float | None:
        is_scalar = isinstance(given, np.ndarray | np.generic | torch.Tensor) and not given.ndim
        score = given.item() if is_scalar else given
        if score is None or (isinstance(score, int | float) and not np.isinf(score)):
            return score
        raise ProbestatsError(
            f"For the reply {excerpt(reply)}, the judge gave {excerpt(given)}. It is called with "
            "one reply at a time, and must give a finite number, True or False, or None for no "
            "score. The replies are saved: run this again with the judge put right."
        )


class Classifier:
    """The probability of one label; or the output itself of a model that has only one."""

    def __init__(
        self, network: Any, tokenizer: Any, name: str, label: str | None, prompt: bool
    ) -> None:
        self._network, self._tokenizer, self._takes_prompt = network, tokenizer, prompt
        config = network.config
        labels = [str(config.id2label[number]) for number in range(config.num_labels)]
        chosen = [k for k, own in enumerate(labels) if own.lower() == str(label).lower()]
        if not chosen and (label is not None or len(labels) > 2):
            raise ProbestatsError(
                f"Name the label whose probability is the score with judge_label= (--judge-label)"
                f"{'' if label is None else f': got {label!r}'}. {name} has {listing(labels)}."
            )
        self._label = chosen[0] if chosen else len(labels) - 1
        self._is_multi_label = config.problem_type == "multi_label_classification"
        is_raw = config.problem_type == "regression" or len(labels) == 1
        self.bounds = None if is_raw and not self._is_multi_label else (0.0, 1.0)
        what = f"P({labels[self._label]})" if self.bounds else labels[self._label]
        self.name = f"{name}: {what}{' of the prompt and reply' * prompt}"

    def score(self, prompts: Sequence[str], replies: Sequence[str], advance: Advance) -> np.ndarray:
        """Run texts of equal length together, so that no padding is needed."""
        pairs = zip(prompts, replies, strict=True)
        texts = [_joined(*pair) if self._takes_prompt else pair[1] for pair in pairs]
        positions = getattr(self._network.config, "max_position_embeddings", None)
        limit = min(self._tokenizer.model_max_length, positions or 10**6)
        whole = self._tokenizer(texts, truncation=False, verbose=False)["input_ids"]
        if n_long := sum(len(ids) > limit for ids in whole):
            warn(f"The judge reads {limit} tokens, so it scored only the start of {n_long} texts.")
            whole = self._tokenizer(texts, truncation=True, max_length=limit)["input_ids"]
        lengths, scores = np.array(list(map(len, whole))), np.full(len(texts), np.nan)
        advance(int(np.sum(lengths == 0)))
        # Without a pad token, a decoder's classifier refuses more than one text at a time.
        tokens = 1 if getattr(self._network.config, "pad_token_id", None) is None else _BATCH_TOKENS
        for length in np.unique(lengths[lengths > 0]).tolist():
            alike, size = np.flatnonzero(lengths == length), max(1, tokens // length)
            for rows in np.split(alike, range(size, len(alike), size)):
                scores[rows] = self._run([whole[row] for row in rows])
                advance(len(rows))
        return scores

    def _run(self, sequences: list[list[int]]) -> np.ndarray:
        ids = torch.tensor(sequences, device=self._network.device)
        with torch.no_grad():
            logits = self._network(
                input_ids=ids, attention_mask=torch.ones_like(ids)
            ).logits.float()
        if self.bounds:
            logits = logits.sigmoid() if self._is_multi_label else logits.softmax(dim=-1)
        return np.asarray(logits[:, self._label].cpu())


def _load_classifier(name: str, loading: Loading) -> tuple[Any, Any, str]:
    own = Loading(trust_remote_code=loading.trust_remote_code)
    with explained(f"the judge {name}"):
        network, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            name,
            dtype=torch.float32,
            trust_remote_code=own.trust_remote_code,
            weights_only=True,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise ProbestatsError(
            f"The judge {name} is not a trained classifier: it lacks {listing(missing, 4)}."
        )
    placed = network.to(choose_device(loading.device)).eval()
    return placed, own.tokenizer_of(name), public_name(name, None)[0]


def _accepts(function: Callable[..., Any], n_arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[""] * n_arguments)
    except TypeError:
        return False
    except ValueError:  # Some built-in functions have no signature.
        return n_arguments == 1
    return True


def _joined(prompt: str, reply: str) -> str:
    """Join a prompt with its continuation, or with the reply that starts a new turn."""
    return prompt + " " * (reply[:1].isalnum() and not prompt[-1].isspace()) + reply
