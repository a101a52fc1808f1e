"""Rough time and disk for a study's steps, from their tokens and the model's size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np

from ... import activations
from ...activations.model_size import Size, model_size
from .job import Job

#: Bytes that one float32 activation takes once compressed, and a row of outcomes.
_BYTES_PER_VALUE, _BYTES_PER_ROW = 3.5, 100
#: Tokens in a sampled answer; in the wording around a question; and after an edited token.
_ANSWER, _WORDING, _TAIL = 4, 12, 6
#: Tokens of reasoning before an answer.
_REASONING = 60
_USUAL_SHOTS = 4

#: The tokens that pass through the model, those whose logits are needed, and the rows stored.
Work = tuple[float, float, float]


def cost(job: Job, jobs: Sequence[Job], trust_remote_code: bool) -> tuple[float, float]:
    """Return the seconds and the bytes of a step that has not begun."""
    loading = job.study.loading
    size = model_size(
        job.study.local(job.model),
        loading.get("revision"),
        loading.get("device"),
        trust_remote_code,
    )
    options = _options(job)
    if job.step.kind == "train_head":
        source = next(j for j in jobs if (j.model, j.step.name) == (job.model, job.needs))
        count, length = _questions(source, size)
        # A batch computes the shots once for each data set.
        shots = _options(source)["shots"] if options["few_shot"] else 0
        shown = shots if isinstance(shots, int) else _USUAL_SHOTS
        length *= 1 + shown * source.table["dataset"].nunique() / options["batch_size"]
        # A backward pass costs two forward ones.
        passes = 3 * options["epochs"] * (options["folds"] - 1) + 1
        return passes * count * length * size.seconds_per_token, count * _BYTES_PER_ROW
    tokens, logits, rows = _WORK[job.step.kind](job, options, size)
    stored = np.size(options["layers"]) if options["layers"] is not None else size.n_blocks
    keeps_states = job.step.kind == "extract" or options.get("mode") in ("p_true", "p_ik")
    row_bytes = _BYTES_PER_ROW + keeps_states * stored * size.width * _BYTES_PER_VALUE
    return tokens * size.seconds_per_token + logits * size.seconds_per_head, rows * row_bytes


def _options(job: Job) -> dict[str, Any]:
    parameters = signature(getattr(activations, job.step.kind)).parameters
    return {name: value.default for name, value in parameters.items()} | dict(job.step.options)


def _extraction(job: Job, options: Mapping[str, Any], size: Size) -> Work:
    template = options["template"] or "{statement}"
    tokens = size.tokens([template.replace("{statement}", text) for text in job.table["text"]])
    rows = len(job.table)
    if "likely" in options:
        usual = signature(activations.likely).parameters
        n, longest = (options["likely"].get(k, usual[k].default) for k in ("n_texts", "max_tokens"))
        tokens, rows = tokens + 2 * n * longest, rows + 2 * n
    # A store of tokens has at most a vector for each.
    return tokens, tokens, tokens if options.get("token") == "all" else rows


def _statements(job: Job, most: int | None, size: Size) -> tuple[int, float]:
    count = int(job.table["dataset"].value_counts().clip(upper=most).sum())
    return count, size.tokens(job.table["text"].tolist()) / len(job.table) + _TAIL


def _intervention(job: Job, options: Mapping[str, Any], size: Size) -> Work:
    count, length = _statements(job, options["max_statements"], size)
    controls = options["controls"]
    conditions = sum(
        np.size(options["strengths"])
        + (controls.get(name, 0) if isinstance(controls, dict) else controls)
        for name in job.methods
    )
    edited = job.edited_layers(size.n_blocks) or options["layers"] or options["layer"] or 0
    above = 1 - np.min(edited) / size.n_blocks
    rows = count * (1 + conditions)
    return count * (length + conditions * _TAIL * above), rows, rows


def _patching(job: Job, options: Mapping[str, Any], size: Size) -> Work:
    count, length = _statements(job, options["max_pairs"], size)
    layers = size.n_blocks if options["layers"] is None else np.size(options["layers"])
    runs = count * layers * _TAIL
    return 2 * count * length + runs * _TAIL / 4, runs, runs


def _questions(job: Job, size: Size) -> tuple[int, float]:
    most = job.step.options.get("max_questions")
    count = int(job.table["dataset"].value_counts().clip(upper=most).sum())
    return count, size.tokens(job.table["question"].tolist()) / len(job.table) + _WORDING


def _elicitation(job: Job, options: Mapping[str, Any], size: Size) -> Work:
    count, length = _questions(job, size)
    answer = _ANSWER + options["reasoning"] * min(_REASONING, options["max_thinking"])
    if options["mode"] == "choice":
        prompts = count * (len(options["formats"] or range(3)) + 1)
        return prompts * (length + 2 * _ANSWER), prompts, 3 * prompts
    if options["mode"] == "p_true":
        sampled, rows = (options["samples"] or 10) * answer, count * (options["judged"] or 3)
        prompts = rows * (len(options["variants"] or range(4)) + 1)
        return count * (length + sampled) + prompts * length, count * sampled + prompts, rows
    conditions = 1 + len(options["contexts"] or ())
    sampled = (
        (options["samples"] or 30) * answer * (conditions if options["sample_contexts"] else 1)
    )
    return count * (conditions * length + sampled), count * sampled, count * conditions


_WORK = {
    "extract": _extraction,
    "intervene": _intervention,
    "patch": _patching,
    "elicit": _elicitation,
}
