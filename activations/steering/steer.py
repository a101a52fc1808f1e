"""Add a direction to a model's activations while it replies, and record what it then says."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from ...core.errors import ProbestatsError
from ...core.files import PathLike, resolve
from ...core.limits import check_limits
from ...core.progress import progress_bar
from ...core.schema import OUTCOME_RANGE, Kind, job_fingerprint
from ...core.table import header_key
from ...core.text.conversations import has_conversations
from ...core.text.messages import excerpt, spell_layers
from ...statements.readers.subsets import first_groups
from ...stores import open_store
from ...stores.backends import local
from ...stores.io.checkpoint_writer import filling
from ...stores.operations.add_scores import JUDGE, check_name, check_range, write_scores
from ...stores.operations.replies import REPLY_ID, replies
from .. import identity
from ..interventions.steering_vectors import DirectionSources, steering_vectors
from ..parameters import documented
from ..runs import ChatOptions, for_run
from ..runtime.loading import DeviceMap, Loading, ModelSource
from ..runtime.runner import Runner
from ..runtime.sites import choose_layers, find_blocks
from .contrast_pairs import pair_activations, take_pairs
from .job import OF_ANSWERS, OF_REPLIES, Job, list_conditions
from .judges import Judge, JudgeSource, load_judge
from .prompt_table import Prompts, answer_columns, load_prompts
from .prompter import check_room, open_prompts, with_answers

_NO_TASK = (
    "Say what to measure: the length of the replies with generate= (--generate), or the columns "
    "of two answers with answers= (--answers)."
)


@documented
def steer(
    model: ModelSource,
    prompts: Prompts,
    path: PathLike,
    *,
    directions: DirectionSources | np.ndarray = None,
    store: xr.Dataset | PathLike | None = None,
    pairs: int | Prompts | None = None,
    layer: int | None = None,
    layers: int | Iterable[int] | None = None,
    strengths: Sequence[float] = (-1.0, 1.0),
    controls: int | Mapping[str, int] = 39,
    control_strengths: Sequence[float] | None = None,
    isotropic: bool = False,
    answers: Sequence[str] | None = None,
    generate: int | None = None,
    samples: int = 1,
    temperature: float | None = None,
    judge: JudgeSource | None = None,
    judge_label: str | None = None,
    judge_prompt: bool | None = None,
    judge_as: str = "score",
    outcome_range: Sequence[float] | None = None,
    template: str | None = None,
    chat: bool = False,
    chat_options: ChatOptions = None,
    max_prompts: int | None = None,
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
    """Steer a model along directions, and save its replies or its choice between two answers.

    The steering vector is added at each prompt's last token and at every token after it. Each
    prompt is run unsteered, at every strength, and under random controls. `analysis.effects` with
    ``outcome=`` tests the result. Calling this again resumes an interrupted run.

    Parameters
    ----------
    {model}
    prompts
        A list of prompts or of chats, a table, or anything that `statements.load` loads. They
        need no labels, and their column may also be ``prompt``, ``question`` or ``instruction``.
    {path}
    directions
        A result of `analysis.probe` or a file of directions; a plain vector; or a dictionary of
        those by name. By default the mass-mean direction of the label of ``store``.
    store
        The store of activations that the directions came from, or its path. It gives the scale
        of the steering vectors and the covariance of the controls. Without one, plain vectors
        are added at their own length.
    pairs
        Contrast pairs, in place of ``directions`` and ``store``: prompts with a matching and
        another answer each, or how many of ``prompts`` to set aside as such. The direction is
        the mean difference of the answers' activations, at the last token in which they differ.
    layer
        The layer whose direction is used. By default the last of ``layers``, or the only layer
        that the store and the directions all have.
    layers
        The blocks whose outputs are edited. By default ``layer`` alone.
    strengths
        The multiples of the steering vector to add, of either sign. 0 is always run, once.
    controls
        How many random vectors of the same length to run: one number for every direction, or
        numbers by name. They take most of the time.
    control_strengths
        The strengths at which the controls are run, and their direction too. By default, of the
        ``strengths`` of each sign, the one that is nearest to 1 in size.
    isotropic
        Whether controls point equally in all directions, which is too easy a test. By default
        they have the activations' within-class covariance.
    answers
        The two columns that hold each prompt's own answers: the one that matches the behaviour,
        and the other. Each is tokenised in context and scored whole. By default those of CAA's
        files, or ``matching`` and ``other``.
    generate
        In place of scoring answers, generate replies of at most this many tokens.
    samples
        How many replies to generate for each prompt and condition.
    temperature
        0 takes the likeliest token, and more samples from the whole distribution. By default 0
        for one sample and 1 for several.
    judge
        What scores the replies: a function of ``(reply)`` or of ``(prompt, reply)`` that gives a
        number, True or False, or None; or a Hugging Face classifier, as a name, a folder or a
        pipeline. Without one, see `stores.replies`.
    judge_label
        The classifier's label whose probability is the score. By default the second of two.
    judge_prompt
        Whether the classifier reads the prompt too, and not only the reply. By default it does
        if the reply continues a plain text, and not in a chat.
    judge_as
        The variable that takes the judge's scores. Run again with another name and judge, and
        the saved replies get a second score.
    outcome_range
        The least and the most that the judge can give, which intervals make use of. It is known
        for probabilities, and for True and False.
    template
        A wording with ``{statement}`` for the prompt, and any other ``{column}``.
    chat
        Whether to send each prompt as a user's message in the model's chat format.
        Conversations always are.
    {chat_options}
    max_prompts
        About how many prompts of each data set to steer, in whole groups. By default all.
    rng
        The seed for the samples, the controls, and any prompts that are drawn.
    {tokenizer, revision, device, device_map, dtype, trust_remote_code}
    {blocks, batch_tokens, share_prefixes, overwrite, progress}

    Returns
    -------
    xarray.Dataset
        One ``row`` for each condition, prompt and sample. Its coordinates are the prompts'
        columns, ``direction``, ``strength``, ``sample``, and ``control_for``, which names the
        direction that a control belongs to. ``kl`` is the KL divergence of the steered next-token
        distribution from the unsteered one, in nats, as a mean over the reply or the answers.
        Replies have ``reply``, ``reply_tokens``, their total ``reply_logprob`` under the
        unsteered model, and the judge's ``score``. Answers have ``answer_mass``, the probability
        of either, and as ``score`` the matching one's share of that.

    Notes
    -----
    Strength 1 is the gap between the class means along the direction, as for `intervene`, so
    positive strengths steer towards class 1 or the matching answer. For a probe of a number, it
    is one standard deviation of the store's activations along the direction, towards more.

    A sample's random numbers depend on the seed, its prompt and its number alone. So resuming or
    other batches change no text, unless rounding decides between two tokens that are all but tied.

    References
    ----------
    Panickssery et al. (2023). Steering Llama 2 via Contrastive Activation Addition.
    arXiv:2312.06681.

    Examples
    --------
    >>> from probestats import activations, statements
    >>> model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    >>> store = activations.extract(model, statements.load("cities").head(40), "run.zarr", layers=1)
    >>> steered = activations.steer(
    ...     model,
    ...     ["Paris is in", "The sky is"],
    ...     "steered.zarr",
    ...     store=store,
    ...     controls=1,
    ...     generate=4,
    ...     judge=lambda reply: "not" in reply,
    ... )
    >>> steered.to_dataframe()["direction"].unique().tolist()
    ['none', 'mass_mean', 'mass_mean control 1']
    """
    strengths, control_strengths = _strengths(strengths, control_strengths)
    temperature = _temperature(generate, samples, temperature, answers, pairs)
    check_limits(controls=sum(controls.values()) if isinstance(controls, Mapping) else controls)
    _check_sources(directions, store, pairs, layer, layers)
    judge_as = header_key(judge_as)
    _check_judging(judge, generate, judge_label, judge_prompt, judge_as, outcome_range)
    target = resolve(path)
    local.check_replaceable(target, Kind.STEERING, overwrite=True)
    table, contrasts = load_prompts(prompts), None
    if pairs is not None:
        contrasts, table = take_pairs(table, pairs, rng)
        contrasted = answer_columns(contrasts, answers, "Contrast pairs need two answers each.")
    table = first_groups(table, max_prompts, rng)
    columns = None if generate else answer_columns(table, answers, _NO_TASK)

    loading = Loading(tokenizer, revision, device, device_map, dtype, trust_remote_code)
    in_chat, scorer = chat or has_conversations(table), None
    if judge is not None:
        scorer = load_judge(judge, judge_label, judge_prompt, loading, in_chat=in_chat)
    loaded = for_run(loading.load(model), target, overwrite, in_chat, chat_options)
    loaded.check_predicts("be steered")
    block_list = find_blocks(loaded, blocks)
    edited = None if layers is None else choose_layers(layers, len(block_list))
    if layer is not None or edited:
        (layer,) = choose_layers(edited[-1] if layer is None and edited else layer, len(block_list))
    if generate:
        opened = open_prompts(loaded, table, template, chat)
        check_room(loaded, table, opened, generate)
        asked: list[Any] = [tuple(prompt.open_ids) for prompt in opened]
    else:
        asked = with_answers(loaded, table, template, chat, columns or ())
    attributes = identity.answering_attributes(loaded, Kind.STEERING, samples=bool(generate))
    attributes["n_blocks"] = len(block_list)
    new_runner = partial(Runner, loaded, batch_tokens=batch_tokens, share_prefixes=share_prefixes)

    if contrasts is not None and layer is not None:
        questions = with_answers(loaded, contrasts, template, chat, contrasted)
        with loaded.evaluating():
            runner = new_runner(caches=False)
            store = pair_activations(runner, block_list[layer], layer, questions, progress)
    vectors, layer = steering_vectors(
        {"direction": directions} if isinstance(directions, np.ndarray) else directions,
        store,
        layer=layer,
        origin=attributes | {"site": "residual"},
        width=loaded.config.hidden_size,
        scored=table,
        controls=controls,
        isotropic=isotropic,
        seed=rng,
        any_behaviour=True,
    )
    if contrasts is not None:  # Their activations are rounded otherwise in other batches.
        vectors = [replace(vectors[0], identity=list(map(vars, questions)))]
    edited = edited or choose_layers(layer or 0, len(block_list))
    conditions, added = list_conditions(vectors, strengths, control_strengths)
    job = Job(table, conditions, added, samples, block_list, edited, progress)

    settings: dict[str, Any] = {"layer": layer, "layers": spell_layers(edited)}
    settings |= {"isotropic": isotropic}
    settings |= {"template": template, "chat": chat, "seed": rng, "answers": columns}
    settings |= {"generate": generate, "samples": samples, "temperature": temperature}
    settings["pairs"] = None if contrasts is None else len(contrasts)
    attributes["job"] = job_fingerprint(
        attributes["weights_fingerprint"],
        identity.head_and_config(loaded, attributes),
        settings,
        [steering.identity for steering in vectors],
        conditions.to_numpy(),
        asked if generate else list(map(vars, asked)),
        table[["text", "dataset", "group"]].to_numpy(),
    )
    lengths = {steering.name: float(np.linalg.norm(steering.vector)) for steering in vectors}
    planned = job.planned(OF_REPLIES if generate else OF_ANSWERS, judge_as)
    planned.attrs = attributes | settings | {"vector_lengths": lengths}
    if not generate:
        planned.attrs[OUTCOME_RANGE] = planned["score"].attrs[OUTCOME_RANGE] = [0.0, 1.0]
        planned["answer_mass"].attrs[OUTCOME_RANGE] = [0.0, 1.0]
    with filling(target, planned, overwrite) as writer, loaded.evaluating():
        if scorer:
            _check_same_judge(writer.data, judge_as, scorer)
        if writer.data["kl"].isnull().any():
            runner = new_runner()
            runner.until_it_fits(
                partial(job.generate, writer, runner, asked, generate, temperature, rng)
                if generate
                else partial(job.score, writer, runner, asked)
            )
    return (
        _judged(target, scorer, judge_as, outcome_range, progress) if scorer else open_store(target)
    )


def _strengths(
    strengths: Sequence[float], of_controls: Sequence[float] | None
) -> tuple[list[float], list[float]]:
    """Return the distinct strengths besides 0, of the directions and of their controls."""

    def distinct(name: str, given: Sequence[float]) -> list[float]:
        numbers = np.atleast_1d(given)
        if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
            raise ProbestatsError(f"{name} must be finite numbers: got {given}.")
        return sorted(set(map(float, numbers)) - {0.0})

    own = distinct("strengths", strengths)
    if of_controls is not None:
        return own, distinct("control_strengths", of_controls)
    sides = ([s for s in own if s < 0], [s for s in own if s > 0])
    return own, [min(side, key=lambda s: (abs(abs(s) - 1), abs(s))) for side in sides if side]


def _temperature(
    generate: int | None, samples: int, temperature: float | None, answers: object, pairs: object
) -> float:
    """Check the options of generation, and return the temperature."""
    check_limits(generate=generate, samples=samples)
    for name, count in (("generate", 1 if generate is None else generate), ("samples", samples)):
        if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
            raise ProbestatsError(f"{name} must be a whole number from 1 on: got {count!r}.")
    if generate is None and (samples > 1 or temperature is not None):
        raise ProbestatsError("samples and temperature need generate= (--generate).")
    if generate is not None and answers is not None and pairs is None:
        raise ProbestatsError(
            "A run scores answers= (--answers) or generates replies with generate= (--generate). "
            "Leave one out."
        )
    temperature = float(samples > 1 if temperature is None else temperature)
    if not 0 <= temperature < np.inf or (samples > 1 and not temperature):
        raise ProbestatsError(
            f"temperature must be 0 or more, and above 0 for several samples: got {temperature}."
        )
    return temperature


def _check_sources(
    directions: object, store: object, pairs: object, layer: object, layers: object
) -> None:
    if (pairs is None) == (directions is None and store is None):
        raise ProbestatsError(
            "The direction comes either from store= (--store), with any directions= "
            "(--direction), or from contrast pairs= (--pairs). Pass one of the two."
        )
    if store is None and layer is None and layers is None:
        advice = "" if pairs is not None else ", or pass the directions' store= (--store)"
        raise ProbestatsError(f"Name the block to steer with layers= (--layers){advice}.")


def _check_judging(
    judge: object,
    generate: int | None,
    label: str | None,
    prompt: bool | None,
    name: str,
    bounds: Sequence[float] | None,
) -> None:
    given = {"judge_label": label, "judge_prompt": prompt, OUTCOME_RANGE: bounds}
    given["judge_as"] = None if name == "score" else name
    if judge is None and (stray := [key for key, value in given.items() if value is not None]):
        raise ProbestatsError(f"{stray[0]} needs a judge= (--judge).")
    if judge is not None and generate is None:
        raise ProbestatsError("A judge scores replies, so it needs generate= (--generate).")
    check_name(name, "judge_as")
    check_range(bounds)


def _check_same_judge(stored: xr.Dataset, name: str, judge: Judge) -> None:
    """Refuse to put one judge's scores in the place of another's, or of a column."""
    if name in stored.variables and stored[name].attrs.get(JUDGE) != judge.name:
        raise ProbestatsError(
            f"The store already has {excerpt(name)}, and not from this judge. Give these scores "
            "another name with judge_as= (--judge-as); the saved replies are used."
        )


def _judged(
    path: Path, judge: Judge, name: str, bounds: Sequence[float] | None, show: bool
) -> xr.Dataset:
    """Score each distinct reply. The run is saved by now, so a judge that fails loses nothing."""
    table = replies(path)
    with progress_bar("Judging", len(table), show=show) as advance:
        scores = judge.score(table["text"].tolist(), table["reply"].tolist(), advance)
    judged = table[[REPLY_ID]].assign(**{name: scores})
    known = judge.bounds if bounds is None else bounds
    return write_scores(path, judged, known, judge.name, overwrite=True)
