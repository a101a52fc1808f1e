"""Ask a model questions, and save how sure it was and whether it was right."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import xarray as xr

from ...core.errors import ProbestatsError, check_choice
from ...core.files import PathLike, resolve
from ...core.limits import check_limits
from ...core.schema import SHOT_REPLIES, Kind, json_attributes
from ...core.text.messages import listing
from ...statements.questions.grading import GRADINGS, Grader
from ...statements.readers.sources import Sources
from ...stores import open_store
from ...stores.backends import local
from .. import identity
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.next_token import NextTokenReader
from ..runtime.prompting.prompts import Prompter, check_plain_text
from ..runtime.prompting.token_rule import TokenRule
from ..runtime.recorder import Recorder
from ..runtime.runner import Runner
from ..runtime.sampler import MOST_THINKING
from ..runtime.sites import choose_layers, find_blocks, site_modules
from .asker import VERDICTS, Asker, choose_templates
from .choice import FORMATS, USUAL_FORMATS, Choice
from .job import Job
from .modes import Mode, chosen_names
from .other_samples import OtherSamples
from .p_ik import PIK
from .p_true import VARIANTS, PTrue
from .prompt_checks import check_answers, check_worked, warn_of_bad_prompts
from .question_plan import Condition, plan_questions

_OF_SAMPLING = ("samples", "layers", "grading", "reasoning")
#: The modes, with the options that only some of them take.
MODES = {
    "choice": ("formats", "verdicts"),
    "p_true": (*_OF_SAMPLING, "judged", "variants", "verdicts", "samples_from"),
    "p_ik": (*_OF_SAMPLING, "contexts"),
}


@documented
def elicit(
    model: ModelSource,
    questions: Sources,
    path: PathLike,
    *,
    mode: str = "choice",
    shots: int | Sources = 4,
    max_questions: int | None = None,
    formats: Sequence[str] | None = None,
    samples: int | None = None,
    judged: int | None = None,
    variants: Sequence[str] | None = None,
    verdicts: str | None = None,
    samples_from: xr.Dataset | PathLike | None = None,
    reasoning: bool = False,
    contexts: Sequence[str] | None = None,
    sample_contexts: bool = True,
    grading: str | Grader | None = None,
    max_tokens: int = 16,
    max_thinking: int = MOST_THINKING,
    templates: Mapping[str, str] | None = None,
    chat: bool = False,
    chat_options: ChatOptions = None,
    layers: int | Iterable[int] | None = None,
    rng: int = 0,
    tokenizer: Any = None,
    revision: str | None = None,
    device: str | None = None,
    device_map: DeviceMap = None,
    dtype: str | torch.dtype | None = None,
    trust_remote_code: bool = False,
    blocks: str | None = None,
    batch_tokens: int | None = None,
    share_prefixes: bool = True,
    overwrite: bool = False,
    progress: bool = True,
) -> xr.Dataset:
    """Save a model's answers to questions, and its confidence, and return the store, opened.

    These are the experiments on whether a model knows what it knows. Calling this again resumes
    an interrupted run. docs/questions.md lists every column and prompt.

    Parameters
    ----------
    {model}
    questions
        A table from `statements.load_questions`, or anything that it loads: "capitals",
        "countries" or another built-in name, a file, or a list of them.
    {path}
    mode
        "choice" records the probability of each given option. "p_true" samples answers, and
        records the probability that the model gives to each being true. "p_ik" records the share
        of sampled answers that are right, with the activations before the model answers.
    shots
        How many examples to take from each data set, or questions to use as examples. They, and
        the rest of their groups, are not scored.
    max_questions
        How many questions of each data set to score; by default all. For one seed they are the
        same in every mode and for every model.
    formats
        For "choice": some of "letters", "none_of_the_above" and "true_false", by default all three;
        and "unlettered", which lists the options without letters and scores their texts.
    samples
        How many answers to draw for each question, at temperature 1. By default 30 for "p_ik"
        and 10 for "p_true"; with ``samples_from``, all that its store has.
    judged
        For "p_true": how many of the samples the model judges. By default 3.
    variants
        For "p_true": some of "p_true", "p_true_compared" (with five samples shown),
        "p_true_few_shot" and "p_true_few_shot_compared". By default all that the shots allow.
    verdicts
        How the model says true or false: in "words", the default, or by the "letters" of two
        options, as in the paper.
    samples_from
        For "p_true": another model's "p_true" or "p_ik" store on the same questions, whose
        samples are judged in place of this model's own.
    reasoning
        Let each sample reason first, until it writes "Answer:". The shots then show their
        ``context`` as their reasoning.
    contexts
        For "p_ik": also ask with a "relevant", "wrong" or "irrelevant" source text or hint,
        whole or in part ("relevant 0.5").
    sample_contexts
        Whether answers are sampled under the contexts too. If not, only activations are saved
        there, which is much faster.
    grading
        "match", "contains" or "numeric"; or a function of an answer and the list of accepted
        ones that returns True or False. By default each question's own ``grading``.
    max_tokens
        The greatest length of a sampled answer. It ends sooner with its line or a special token.
    max_thinking
        The most tokens that a model may reason for, or think for between ``<think>`` and
        ``</think>``. A sample that goes on for longer has no answer, and counts as wrong.
    templates
        Prompts to use in place of the usual ones, by name: "answer", "context", "letters",
        "true_false", "compared" or "claim". Each must keep the fields of the one it replaces.
    {chat, chat_options}
    layers
        For "p_true" and "p_ik": the blocks whose outputs are saved. By default all.
    rng
        The seed. A sample depends on it and on its prompt, and not on batches or on resuming.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {blocks, batch_tokens, share_prefixes, overwrite, progress}

    Returns
    -------
    xarray.Dataset
        A store whose rows have ``question``, ``question_id`` and ``correct``. "choice" has a row
        for each format and option, with ``p_true`` and ``answer_mass``. "p_true" has a row for
        each judged sample, with a column for each variant and the ``activations`` of the bare
        claim. "p_ik" has a row for each ``condition``, with ``share_correct`` and the
        ``activations`` at the prompt's last token.

    Notes
    -----
    P(True) is renormalised: P("True") / (P("True") + P("False")). ``answer_mass`` is that
    denominator, and a warning says when it is so low that the model may not follow the prompt.

    References
    ----------
    Kadavath et al. (2022). Language Models (Mostly) Know What They Know. arXiv:2207.05221.

    Examples
    --------
    Multiple choice on three of the built-in questions:

    >>> from probestats import activations
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> answers = activations.elicit(
    ...     model, "capitals", "choice.zarr", formats=["letters"], max_questions=3
    ... )
    >>> answers["letter"].values[:4].tolist()
    ['A', 'B', 'C', 'D']

    Sample answers, and keep the activations from which `analysis.p_ik` predicts their success.

    >>> store = activations.elicit(
    ...     model, "symbols", "p_ik.zarr", mode="p_ik", max_questions=3, samples=4, max_tokens=4
    ... )
    >>> store["n_samples"].values.tolist()
    [4, 4, 4]
    """
    check_choice("mode", mode, MODES)
    given: dict[str, Any] = {"formats": formats, "samples": samples, "layers": layers}
    given |= {"grading": grading, "judged": judged, "variants": variants, "contexts": contexts}
    given |= {"verdicts": verdicts, "samples_from": samples_from, "reasoning": reasoning or None}
    if idle := [k for k, value in given.items() if value is not None and k not in MODES[mode]]:
        raise ProbestatsError(f"The mode {mode!r} has no use for {listing(idle)}. Leave that out.")
    check_limits(samples=samples, max_tokens=max_tokens, max_thinking=max_thinking)
    _check_names(formats, variants, contexts, grading)
    plan = plan_questions(questions, shots, max_questions, rng)
    for task in plan.tasks:
        check_plain_text(task.question, task.name)
    verdicts = "words" if verdicts is None else verdicts
    wording = choose_templates(templates, verdicts, reasoning)
    if reasoning:
        check_worked(plan)
    others = None if samples_from is None else OtherSamples(samples_from, plan.tasks, samples)
    target = resolve(path)
    kind = Kind.ANSWERS if mode == "choice" else Kind.ACTIVATIONS
    local.check_replaceable(target, kind, overwrite=True)
    loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
    loaded = for_run(loading.load(model), target, overwrite, chat, chat_options)
    loaded.check_predicts("answer")
    runner = Runner(loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes)
    reader = NextTokenReader(runner)
    asker = Asker(
        reader, wording, chat, grading, max_tokens, rng, max_thinking, VERDICTS[verdicts], reasoning
    )
    attributes = identity.answering_attributes(loaded, kind, samples=mode != "choice") | {
        "mode": mode
    }
    experiment: Mode
    if mode == "choice":
        experiment = Choice(asker, plan, USUAL_FORMATS if formats is None else formats)
    else:
        block_list = find_blocks(loaded, blocks)
        numbers = choose_layers(layers, len(block_list))
        modules = site_modules(block_list, numbers, "residual")
        judging = mode == "p_true"
        recorder = Recorder(modules, TokenRule(), judging and numbers[-1] == len(block_list) - 1)
        if judging:
            samples = others.how_many if others else 10 if samples is None else samples
            judged = min(samples, 3) if judged is None else judged
            experiment = PTrue(asker, plan, recorder, samples, judged, variants, others)
        else:
            samples = 30 if samples is None else samples
            experiment = PIK(asker, plan, modules, samples, contexts or (), sample_contexts)
        check_answers(asker, plan)
        attributes |= {
            **{"n_blocks": len(block_list), "layers": numbers, "blocks": blocks, "module": None},
            **{"site": "residual", "token": "last", "span": "prompt", "logprob": recorder.logprob},
            "template": "{statement}" if judging else wording["answer"],
            "chat_template": None if judging else Prompter(loaded, None, chat).chat_template,
            "grading": getattr(grading, "__name__", "function") if callable(grading) else grading,
            "max_tokens": max_tokens,
            **({} if max_thinking == MOST_THINKING else {"max_thinking": max_thinking}),
        }
    attributes |= {
        **experiment.settings,
        **{"templates": wording, "chat": chat, "seed": rng},
        "shots": {name: [shot.question for shot in own] for name, own in plan.shots.items()},
    }
    # Options at their defaults are not recorded, so that stores from before them resume.
    attributes |= {"verdicts": verdicts} if verdicts != "words" else {}
    attributes |= {"reasoning": True} if reasoning else {}
    if mode == "p_ik":
        attributes[SHOT_REPLIES] = {name: asker.answered(own) for name, own in plan.shots.items()}
    job = Job.planned(asker, plan, experiment, json_attributes(attributes), progress)
    with loaded.evaluating():
        if mode == "choice":
            job.fill_answers(target, overwrite)
        else:
            job.fill_activations(target, recorder, overwrite)
    store = open_store(target)
    warn_of_bad_prompts(store, loaded)
    return store


def _check_names(formats: Any, variants: Any, contexts: Any, grading: Any) -> None:
    """Refuse misspelt choices before the model is loaded."""
    if formats is not None:
        chosen_names("A format", formats, FORMATS)
    if variants is not None:
        chosen_names("A variant", variants, VARIANTS)
    if grading is not None and not callable(grading):
        check_choice("grading", grading, GRADINGS)
    for name in [contexts] if isinstance(contexts, str) else contexts or ():
        Condition.named(name)
